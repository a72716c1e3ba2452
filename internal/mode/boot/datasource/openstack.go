package datasource

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/host"
)

func (m *Machine) isOpenStack() bool {
	products := []string{"OpenStack Nova", "OpenStack Compute"}
	clouds := []string{"OpenTelekomCloud", "SAP CCloud VM", "HUAWEICLOUD", "Samsung Cloud Platform"}
	tag := m.dmi("chassis_asset_tag")
	return slices.Contains(products, m.dmi("product_name")) || slices.Contains(products, tag) || slices.Contains(clouds, tag)
}

func (m *Machine) configDrive() *Source {
	return &Source{Fetch: func(context.Context, *Data) (*Data, error) { return readVolume(m, m.volume("config-2"), readOpenStack) }}
}

// openStackMetadata is the content of meta_data.json.
type openStackMetadata struct {
	UUID, Hostname string
	Zone           string            `json:"availability_zone"`
	Keys           map[string]string `json:"public_keys"`
	Files          []struct{ Path string }
}

func (m *Machine) openStack() *Source {
	return &Source{
		Remote: true,
		Fetch: func(ctx context.Context, _ *Data) (*Data, error) {
			s := &service{Machine: m, bases: linkLocals(), timeout: 10, pause: 1, patience: 120}
			settings := m.setting("OpenStack")
			data, err := readOpenStack(s.configure(settings).reader(ctx, "/"))
			if !settings.Get("apply_network_config").Flag(true) {
				data.Network = nil
			}
			if err == nil {
				addBlockDevices(data, s.briefly().reader(ctx, "/latest/meta-data/"))
			}
			return data, err
		},
	}
}

// addBlockDevices adds the names of the disks to the metadata. Only the service's copy of EC2's interface has them,
// and a cloud may have turned that off.
func addBlockDevices(data *Data, read reader) {
	f := &files{read: read}
	disks := blockDevices(f, "")
	var meta map[string]json.RawMessage
	if disks == nil || f.err != nil || json.Unmarshal(data.MetaData, &meta) != nil {
		return
	}
	meta["block-device-mapping"] = json.RawMessage(jinja.JSON(disks, jinja.JSONStyle{}))
	data.MetaData, _ = json.Marshal(meta) // each value is valid JSON
}

func readOpenStack(read reader) (*Data, error) {
	// It prefers the newest version whose format is known here.
	f := &files{read: read}
	dir := "openstack/2018-08-27/"
	text := f.optional(dir + "meta_data.json")
	if text == nil {
		dir = "openstack/latest/"
		text = f.required(dir + "meta_data.json")
	}
	meta := decodeJSON[openStackMetadata](f, "meta_data.json", text)
	data := newData(host.Cloud{
		Provider:   "openstack",
		InstanceID: f.identity(meta.UUID),
		Hostname:   meta.Hostname,
		Zone:       meta.Zone,
	})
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

// vendorData returns the payload of vendor_data.json, which is a string, a list of parts, or either of
// those under "cloud-init". Anything else is for another agent.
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
