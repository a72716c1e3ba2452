package datasource

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/mode/boot/network"
)

type vultrInstance struct {
	ID         string `json:"instance-v2-id"`
	Hostname   string
	Region     struct{ RegionCode, CountryCode string }
	Keys       json.RawMessage `json:"public-keys"`
	UserData   string          `json:"user-data"`
	VendorData json.RawMessage `json:"vendor-data"`
	Interfaces []vultrCard
	// Network is there for bare metal with bonds or VLANs, in version 1.
	Network *struct{ Config []map[string]json.RawMessage } `json:"cloud_interfaces"`
}

type vultrCard struct {
	MAC          string
	MTU          json.Number
	Unconfigured bool
	AcceptRA     json.RawMessage `json:"accept-ra"`
	Routes       json.RawMessage
	IPv4, IPv6   vultrAddress
}

type vultrAddress struct {
	Address, Netmask, Network string
	// Prefix is a number, with or without quotes.
	Prefix     json.RawMessage
	Routes     json.RawMessage
	Additional []vultrAddress
}

func (m *Machine) isVultr() bool {
	return m.dmi("sys_vendor") == "Vultr" || m.hasWord("vultr") || (m.exists("/etc/vultr") && !m.inContainer())
}

func (m *Machine) vultr() *Source { return &Source{Remote: true, Fetch: m.fetchVultr} }

func (m *Machine) fetchVultr(ctx context.Context, _ *Data) (*Data, error) {
	settings := m.setting("Vultr")
	s := &service{
		Machine:  m,
		bases:    []string{strings.TrimSuffix(cmp.Or(settings.Get("url").Str(), linkLocal), "/")},
		headers:  map[string]string{"Metadata-Token": "cloudinit"},
		timeout:  10,
		pause:    2,
		patience: 150,
		retryOn:  []int{404}, // there is only the one document
	}
	f := &files{read: s.configure(settings).reader(ctx, "/")}
	text := f.required("v1.json")
	instance := decodeJSON[vultrInstance](f, "v1.json", text)
	data := newData(host.Cloud{
		Provider:   "vultr",
		InstanceID: f.identity(instance.ID),
		Hostname:   cmp.Or(instance.Hostname, "guest"),
		Region:     strings.ToLower(cmp.Or(instance.Region.CountryCode, instance.Region.RegionCode)),
	})
	withYAML(f, "public-keys", instance.Keys, func(n *yaml11.Node) { data.Keys = linesOf(strings.Join(keysIn(n), "\n")) })
	data.UserData = []byte(instance.UserData)
	data.VendorData = vendorData(instance.VendorData)
	data.MetaData = withNames(text, data)
	data.Network = m.vultrNetwork(instance)
	return data, f.err
}

// withNames adds the keys under which templates look for any platform's id and host name.
func withNames(metadata []byte, data *Data) []byte {
	names, _ := json.Marshal(map[string]string{"instance-id": data.InstanceID, "local-hostname": data.Hostname}) // strings always encode
	return overlay(metadata, names)
}

// vultrNetwork returns version 1, with the names that the cards have.
func (m *Machine) vultrNetwork(instance vultrInstance) []byte {
	if instance.Network != nil {
		for _, entry := range instance.Network.Config {
			if card, found := m.card(strings.Trim(string(entry["mac_address"]), `"`)); found && string(entry["type"]) == `"physical"` && entry["name"] == nil {
				entry["name"], _ = json.Marshal(card.Name) // a string always encodes
			}
		}
		return versionOne(instance.Network.Config)
	}
	var entries []json.RawMessage
	for i, given := range instance.Interfaces {
		card, found := m.card(given.MAC)
		if i == 0 && !found {
			return nil
		}
		if found && (i == 0 || !given.Unconfigured) {
			entries = append(entries, given.physical(card, i == 0).encode())
		}
	}
	if entries == nil {
		return nil
	}
	return versionOne(append(entries, []byte(`{"type": "nameserver", "address": ["108.61.10.10", "2001:19f0:300:1704::6"]}`)))
}

func (v vultrCard) physical(card network.Interface, primary bool) physical {
	link := physical{Type: "physical", Name: card.Name, MAC: card.MAC, MTU: v.MTU, AcceptRA: v.AcceptRA}
	if primary {
		link.Subnets = []subnet{{Type: "dhcp", Routes: v.Routes}, {Type: "ipv6_slaac"}}
	} else if v.IPv4.Address != "" {
		link.Subnets = []subnet{{Type: "static", Address: v.IPv4.Address + "/" + v.IPv4.Netmask, Routes: v.Routes}}
	}
	for _, a := range v.IPv4.Additional {
		link.Subnets = append(link.Subnets, subnet{Type: "static", Address: a.Address + "/" + a.Netmask, Routes: a.Routes})
	}
	for _, a := range v.IPv6.Additional {
		link.Subnets = append(link.Subnets, subnet{Type: "static6", Address: a.Network + "/" + strings.Trim(string(a.Prefix), `"`), Routes: a.Routes})
	}
	return link
}
