package datasource

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"trueup/internal/host"
)

func (m *Machine) configDrive() *Source {
	return &Source{Fetch: func(context.Context, *Data) (data *Data, err error) {
		err = m.Mount(m.volume("config-2"), func(dir string) (err error) {
			data, err = readOpenStack(directory(dir))
			return err
		})
		return data, err
	}}
}

func (m *Machine) openStack() *Source {
	return &Source{Remote: true, Fetch: func(ctx context.Context, _ *Data) (*Data, error) {
		return readOpenStack((&service{Machine: m, bases: linkLocals(), timeout: 10, pause: 1, patience: 120}).reader(ctx, "/"))
	}}
}

func readOpenStack(read reader) (*Data, error) {
	// The newest version that is known here, and then whatever there is.
	f := &files{read: read}
	dir := "openstack/2018-08-27/"
	text := f.optional(dir + "meta_data.json")
	if text == nil {
		dir = "openstack/latest/"
		text = f.required(dir + "meta_data.json")
	}
	meta := decodeJSON[struct {
		UUID, Hostname string
		Zone           string            `json:"availability_zone"`
		Keys           map[string]string `json:"public_keys"`
		Files          []struct{ Path string }
	}](f, "meta_data.json", text)
	data := newData(host.Cloud{Provider: "openstack", InstanceID: f.identity(meta.UUID), Hostname: meta.Hostname, Zone: meta.Zone})
	data.MetaData = text
	data.UserData = f.optional(dir + "user_data")
	data.Network = f.optional(dir + "network_data.json")
	data.VendorData = vendorData(f.optional(dir + "vendor_data.json"))
	data.VendorData2 = vendorData(f.optional(dir + "vendor_data2.json"))
	for _, name := range slices.Sorted(maps.Keys(meta.Keys)) {
		data.Keys = append(data.Keys, meta.Keys[name])
	}
	for _, file := range meta.Files {
		data.Warnings = append(data.Warnings, "The injected file "+file.Path+" is not written")
	}
	return data, f.err
}

// vendorData finds the payload, which is a string, a list of parts, or either under "cloud-init". All else is some other agent's.
func vendorData(text []byte) []byte {
	var (
		payload string
		object  map[string]json.RawMessage
	)
	switch {
	case json.Unmarshal(text, &payload) == nil:
		return []byte(payload)
	case json.Unmarshal(text, &object) == nil:
		return vendorData(object["cloud-init"])
	case strings.HasPrefix(strings.TrimSpace(string(text)), "["):
		return append([]byte("#cloud-config-archive\n"), text...)
	}
	return nil
}
