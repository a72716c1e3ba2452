package datasource

import (
	"context"
	"fmt"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
)

func (m *Machine) hetzner() *Source { return &Source{Remote: true, Fetch: m.fetchHetzner} }

func (m *Machine) fetchHetzner(ctx context.Context, _ *Data) (*Data, error) {
	// It answers 204 where there is no user-data, so a 404 is a passing fault of the service.
	s := &service{Machine: m, bases: linkLocals(), timeout: 2, pause: 2, patience: 120, retryOn: []int{404}}
	f := &files{read: s.reader(ctx, "/hetzner/v1/")}
	var data *Data
	withYAML(f, "metadata", f.required("metadata"), func(n *yaml11.Node) {
		data = newData(host.Cloud{
			Provider:   "hetzner",
			InstanceID: f.identity(n.Get("instance-id").Str()),
			Hostname:   n.Get("hostname").Str(),
			Region:     n.Get("region").Str(),
			Zone:       n.Get("availability-zone").Str(),
		})
		data.Keys = keysIn(n.Get("public-keys"))
		data.VendorData = []byte(n.Get("vendor_data").Str())
		data.MetaData = []byte(jinja.JSON(jinja.FromYAML(n, false), jinja.JSONStyle{}))
		data.Network = []byte(jinja.JSON(asWritten(n.Get("network-config")), jinja.JSONStyle{}))
	})
	if f.err != nil {
		return nil, f.err
	}
	if serial := m.dmi("product_serial"); serial != data.InstanceID {
		return nil, fmt.Errorf("the metadata is that of the server %s, and this is %s", data.InstanceID, serial)
	}
	data.UserData = perhapsBase64(f.required("userdata"))
	return data, f.err
}

// asWritten converts a document and keeps every scalar as text, so that no MAC address turns into a number.
func asWritten(n *yaml11.Node) jinja.Value {
	switch {
	case !n.Given():
		return jinja.None
	case n.Is(yaml11.List):
		list := jinja.NewList()
		for _, item := range n.Items {
			list.Items = append(list.Items, asWritten(item))
		}
		return list
	case n.Is(yaml11.Map):
		d := &jinja.Dict{}
		for _, pair := range n.Pairs {
			d.Put(pair.Key.Text, asWritten(pair.Value))
		}
		return d
	}
	return jinja.Str(n.Text)
}
