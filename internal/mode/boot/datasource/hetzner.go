package datasource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/mode/boot/network"
)

func (m *Machine) hetzner() *Source { return &Source{Remote: true, Fetch: m.fetchHetzner} }

func (m *Machine) fetchHetzner(ctx context.Context, last *Data) (*Data, error) {
	// It answers 204 where there is no user-data, so a 404 is a passing fault of the service.
	s := &service{Machine: m, bases: linkLocals(), timeout: 2, pause: 2, patience: 120, retryOn: []int{404}}
	settings := m.setting("Hetzner")
	s.configure(settings)
	// read gets a document from the URL that the image has for it, or else from the service.
	read := func(s *service, setting, path, below string) ([]byte, error) {
		if url := settings.Get(setting).Str(); url != "" {
			own := *s
			own.bases = []string{url}
			return own.reader(ctx, "")(below)
		}
		return s.reader(ctx, "/hetzner/v1/")(path + below)
	}
	text, err := read(s, "metadata_url", "metadata", "")
	f := &files{err: err}
	var data *Data
	withYAML(f, "metadata", text, func(n *yaml11.Node) {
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
	text, err = read(s, "userdata_url", "userdata", "")
	if err != nil {
		return nil, err
	}
	data.UserData = perhapsBase64(text)
	text, f.err = read(s.briefly(), "metadata_url", "metadata", "/private-networks")
	withYAML(f, "private-networks", text, func(n *yaml11.Node) { data.Network = m.withPrivateNetworks(data.Network, n) })
	if f.err != nil && !errors.Is(f.err, errAbsent) {
		data.keepNetwork(last, f.err)
	}
	return data, nil
}

// withPrivateNetworks adds to a configuration of version 1 the cards that it lacks. They get their main
// address and their routes by DHCP, which does not hand out their aliases.
func (m *Machine) withPrivateNetworks(config []byte, networks *yaml11.Node) []byte {
	var public struct{ Config []json.RawMessage }
	if json.Unmarshal(config, &public) != nil {
		return config
	}
	var added []json.RawMessage
	var private []network.Interface
	for _, n := range networks.List() {
		card, found := m.card(n.Get("mac_address").Str())
		if !found || strings.Contains(strings.ToLower(string(config)), card.MAC) {
			continue
		}
		link := physical{Type: "physical", Name: card.Name, MAC: card.MAC, Subnets: []subnet{{Type: "dhcp"}}}
		for _, alias := range n.Get("alias_ips").Strs() {
			link.Subnets = append(link.Subnets, subnet{Type: "static", Address: alias + "/32"})
		}
		added = append(added, link.encode())
		private = append(private, card)
	}
	if added == nil {
		return config
	}
	others := slices.DeleteFunc(m.cards(), func(card network.Interface) bool { return slices.Contains(private, card) })
	if card := network.FirstCard(others); len(public.Config) == 0 && card.Name != "" { // it would have had the fallback
		added = append(added, physical{Type: "physical", Name: card.Name, MAC: card.MAC, Subnets: []subnet{{Type: "dhcp"}}}.encode())
	}
	return versionOne(append(public.Config, added...))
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
