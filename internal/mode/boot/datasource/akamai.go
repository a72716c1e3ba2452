package datasource

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"trueup/internal/host"
)

func (m *Machine) akamai() *Source { return &Source{Remote: true, Fetch: m.fetchAkamai} }

// akamaiAllows reads a switch. The platform sets it in the board's serial number, which wins over the image.
func (m *Machine) akamaiAllows(short, setting string) bool {
	flags := strings.Split(m.dmi("board_serial"), ";")
	return slices.Contains(flags, short+"=1") || (!slices.Contains(flags, short+"=0") && m.setting("Akamai").Get(setting).Flag(true))
}

// akamaiBases returns the addresses at which the service may be asked. A region without one allows none.
func (m *Machine) akamaiBases() (bases []string) {
	if !m.akamaiAllows("als", "allow_local_stage") && !m.akamaiAllows("ais", "allow_init_stage") {
		return nil
	}
	urls := m.setting("Akamai").Get("base_urls")
	if m.akamaiAllows("v4", "allow_ipv4") {
		bases = append(bases, cmp.Or(urls.Get("ipv4").Str(), linkLocal))
	}
	if m.akamaiAllows("v6", "allow_ipv6") {
		bases = append(bases, cmp.Or(urls.Get("ipv6").Str(), "http://[fd00:a9fe:a9fe::1]"))
	}
	return bases
}

func (m *Machine) fetchAkamai(ctx context.Context, _ *Data) (*Data, error) {
	settings := m.setting("Akamai")
	path := func(name, otherwise string) string { return cmp.Or(settings.Get("paths").Get(name).Str(), otherwise) }
	s := &service{Machine: m, bases: m.akamaiBases(), timeout: 30, pause: 2, patience: 120}
	f := &files{read: s.configure(settings).reader(ctx, "")}
	data := newData(host.Cloud{Provider: "akamai", InstanceID: m.dmi("product_serial")})
	if s.bases == nil {
		data.InstanceID = f.identity(data.InstanceID)
		return data, f.err
	}
	s.denied = func(ctx context.Context) error {
		s.headers = map[string]string{"Metadata-Token-Expiry-Seconds": "300"}
		token, err := s.ask(ctx, http.MethodPut, path("token", "/v1/token"), "")
		s.headers = map[string]string{"Metadata-Token": strings.TrimSpace(string(token)), "Accept": "application/json"}
		if err != nil {
			return fmt.Errorf("get a token: %v", err) //nolint:errorlint // its 404 must not pass for that of a file
		}
		return nil
	}
	f.err = s.denied(ctx)
	text := f.required(path("metadata", "/v1/instance"))
	instance := decodeJSON[struct {
		ID           json.Number
		Region, Type string
	}](f, "the instance's metadata", text)
	data.InstanceID = f.identity(cmp.Or(instance.ID.String(), data.InstanceID))
	data.Region = instance.Region
	data.InstanceType = instance.Type
	data.MetaData = text
	delete(s.headers, "Accept")
	data.UserData = perhapsBase64(f.optional(path("userdata", "/v1/user-data")))
	return data, f.err
}
