package datasource

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"path"
	"strings"
	"time"

	"trueup/internal/host"
)

func (m *Machine) gce() *Source {
	return &Source{Remote: true, Fetch: func(ctx context.Context, _ *Data) (*Data, error) {
		s := &service{
			Machine: m, bases: []string{"http://metadata.google.internal", linkLocal}, headers: map[string]string{"Metadata-Flavor": "Google"},
			timeout: 10, pause: 1, patience: 120,
		}
		f := &files{read: s.reader(ctx, "/computeMetadata/v1/")}
		data := newData(host.Cloud{
			Provider: "gce", InstanceID: f.identity(string(f.required("instance/id"))), Zone: path.Base(string(f.required("instance/zone"))),
			Hostname: strings.TrimSpace(string(f.required("instance/hostname"))), InstanceType: strings.Trim(path.Base("/"+f.text("instance/machine-type")), "/"),
		})
		data.Region = data.Zone[:max(strings.LastIndexByte(data.Zone, '-'), 0)]
		own := decodeJSON[map[string]string](f, "the instance's attributes", f.optional("instance/attributes/?recursive=True"))
		project := decodeJSON[map[string]string](f, "the project's attributes", f.optional("project/attributes/?recursive=True"))
		keys := own["sshKeys"] + "\n" + own["ssh-keys"]
		if !strings.EqualFold(own["block-project-ssh-keys"], "true") && own["sshKeys"] == "" {
			keys += "\n" + project["ssh-keys"] + "\n" + project["sshKeys"]
		}
		for line := range strings.Lines(keys) {
			if user, key, _ := strings.Cut(strings.TrimSpace(line), ":"); (user == "cloudinit" || user == m.DefaultUser) && key != "" && !expired(key) {
				data.Keys = append(data.Keys, key)
			}
		}
		data.UserData = []byte(own["user-data"])
		if own["user-data-encoding"] == "base64" && f.err == nil {
			data.UserData, f.err = base64.StdEncoding.DecodeString(own["user-data"])
		}
		data.MetaData, _ = json.Marshal(map[string]map[string]string{"instance-data": own, "project-data": project}) // they are strings
		return data, f.err
	}}
}

func expired(key string) bool {
	var note struct{ ExpireOn string }
	if _, text, ok := strings.Cut(key, " google-ssh "); !ok || json.Unmarshal([]byte(text), &note) != nil {
		return false
	}
	end, err := time.Parse("2006-01-02T15:04:05-0700", note.ExpireOn)
	return err == nil && time.Now().After(end)
}
