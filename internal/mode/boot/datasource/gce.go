package datasource

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"path"
	"strings"
	"time"

	"trueup/internal/host"
)

func (m *Machine) isGCE() bool {
	product := m.dmi("product_name")
	return product == "Google Compute Engine" || product == "Google" || strings.HasPrefix(m.dmi("product_serial"), "GoogleCloud-")
}

func (m *Machine) gce() *Source {
	return &Source{Remote: true, Fetch: m.fetchGCE, PublishHostKey: m.publishToGCE}
}

// gceService returns the metadata service, and what its paths start with.
func (m *Machine) gceService() (s *service, prefix string) {
	s = &service{
		Machine:  m,
		bases:    []string{"http://metadata.google.internal", linkLocal},
		headers:  map[string]string{"Metadata-Flavor": "Google"},
		timeout:  10,
		pause:    1,
		patience: 120,
	}
	prefix = "/computeMetadata/v1/"
	if url := m.setting("GCE").Get("metadata_url").Str(); url != "" {
		s.bases = []string{strings.TrimSuffix(url, "/")}
		prefix = "/"
	}
	return s.configure(m.setting("GCE")), prefix
}

// publishToGCE makes a guest attribute of a host key. Most projects have those turned off, so a refusal is no error.
func (m *Machine) publishToGCE(ctx context.Context, kind, key string) error {
	s, prefix := m.gceService()
	_, err := s.briefly().ask(ctx, http.MethodPut, prefix+"instance/guest-attributes/hostkeys/"+kind, key)
	if statusOf(err) != 0 {
		return nil
	}
	return err
}

func (m *Machine) fetchGCE(ctx context.Context, _ *Data) (*Data, error) {
	s, prefix := m.gceService()
	f := &files{read: s.reader(ctx, prefix)}
	data := newData(host.Cloud{
		Provider:     "gce",
		InstanceID:   f.identity(string(f.required("instance/id"))),
		Zone:         path.Base(string(f.required("instance/zone"))),
		Hostname:     strings.TrimSpace(string(f.required("instance/hostname"))),
		InstanceType: strings.Trim(path.Base("/"+f.text("instance/machine-type")), "/"),
	})
	if i := strings.LastIndexByte(data.Zone, '-'); i >= 0 {
		data.Region = data.Zone[:i]
	}
	instance := decodeJSON[map[string]string](f, "the instance's attributes", f.optional("instance/attributes/?recursive=True"))
	project := decodeJSON[map[string]string](f, "the project's attributes", f.optional("project/attributes/?recursive=True"))
	data.Keys = m.gceKeys(instance, project)
	data.UserData = []byte(instance["user-data"])
	if instance["user-data-encoding"] == "base64" && f.err == nil {
		data.UserData, f.err = base64.StdEncoding.DecodeString(instance["user-data"])
	}
	attributes := map[string]map[string]string{"instance-data": instance, "project-data": project}
	data.MetaData, _ = json.Marshal(attributes) // strings always encode
	return data, f.err
}

// gceKeys returns the default user's keys from the attributes of the instance and of its project. The
// instance shuts the project's keys out with block-project-ssh-keys, or by having the older sshKeys.
func (m *Machine) gceKeys(instance, project map[string]string) (keys []string) {
	lines := instance["sshKeys"] + "\n" + instance["ssh-keys"]
	if !strings.EqualFold(instance["block-project-ssh-keys"], "true") && instance["sshKeys"] == "" {
		lines += "\n" + project["ssh-keys"] + "\n" + project["sshKeys"]
	}
	for line := range strings.Lines(lines) {
		user, key, _ := strings.Cut(strings.TrimSpace(line), ":")
		if (user == "cloudinit" || user == m.DefaultUser) && key != "" && !expired(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// expired reports whether a key's comment has an expiry date, as Google's tools write it, that has passed.
func expired(key string) bool {
	var note struct{ ExpireOn string }
	if _, text, ok := strings.Cut(key, " google-ssh "); !ok || json.Unmarshal([]byte(text), &note) != nil {
		return false
	}
	end, err := time.Parse("2006-01-02T15:04:05-0700", note.ExpireOn)
	return err == nil && time.Now().After(end)
}
