package network

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

const netplanPath = "/etc/netplan/50-cloud-init.yaml"

type netplanLink struct {
	MAC         string               `yaml:"macaddress,omitempty"`
	MTU         int                  `yaml:"mtu,omitempty"`
	DHCP4       bool                 `yaml:"dhcp4,omitempty"`
	DHCP6       bool                 `yaml:"dhcp6,omitempty"`
	AcceptRA    *bool                `yaml:"accept-ra,omitempty"`
	LinkLocal   []string             `yaml:"link-local,omitempty"`
	Optional    bool                 `yaml:"optional,omitempty"`
	Addresses   []string             `yaml:"addresses,omitempty"`
	Routes      []netplanRoute       `yaml:"routes,omitempty"`
	Nameservers map[string][]string  `yaml:"nameservers,omitempty"`
	Interfaces  []string             `yaml:"interfaces,omitempty"`
	Link        string               `yaml:"link,omitempty"`
	ID          *int                 `yaml:"id,omitempty"`
	Parameters  map[string]yaml.Node `yaml:"parameters,omitempty"`
}

type netplanRoute struct {
	To     string `yaml:"to"`
	Via    string `yaml:"via,omitempty"`
	Scope  string `yaml:"scope,omitempty"`
	OnLink bool   `yaml:"on-link,omitempty"`
	Metric int    `yaml:"metric,omitempty"`
	Table  int    `yaml:"table,omitempty"`
}

func (c *Config) forNetplan() map[string]string {
	var file struct {
		Network struct {
			Version int                               `yaml:"version"`
			Kinds   map[string]map[string]netplanLink `yaml:",inline"`
		} `yaml:"network"`
	}
	file.Network.Version = 2
	file.Network.Kinds = map[string]map[string]netplanLink{}
	for _, l := range c.links {
		if file.Network.Kinds[l.kind] == nil {
			file.Network.Kinds[l.kind] = map[string]netplanLink{}
		}
		file.Network.Kinds[l.kind][l.name] = c.netplanLink(l)
	}
	text, _ := yaml.Marshal(file) // it has only plain types
	return map[string]string{netplanPath: string(text)}
}

func (c *Config) netplanLink(l *link) netplanLink {
	n := netplanLink{
		MAC:        when(l.kind != ethernet, l.mac),
		MTU:        l.mtu,
		DHCP4:      l.dhcp4,
		DHCP6:      l.dhcp6,
		AcceptRA:   l.acceptRA,
		Optional:   l.optional,
		Addresses:  texts(l.addresses, nil),
		Parameters: map[string]yaml.Node{},
	}
	if l.linkLocal {
		n.LinkLocal = []string{"ipv4", "ipv6"}
	}
	if l.dns != nil || l.search != nil {
		n.Nameservers = map[string][]string{"addresses": texts(l.dns, nil), "search": l.search}
	}
	for _, r := range l.routes {
		n.Routes = append(n.Routes, netplanRoute{
			To:     r.to.String(),
			Via:    r.gateway(),
			Scope:  r.scope(),
			OnLink: r.onLink,
			Metric: r.metric,
			Table:  r.table,
		})
	}
	for _, id := range l.members {
		n.Interfaces = append(n.Interfaces, c.find(id).name)
	}
	if l.kind == vlan {
		n.Link = c.find(l.parent).name
		n.ID = &l.tag
	}
	for _, s := range l.options {
		value := yaml.Node{Kind: yaml.ScalarNode, Value: s.value}
		if primary := c.find(s.value); s.kernel == "primary" && primary != nil {
			value.Value = primary.name
		} else if s.netplan == "arp-ip-targets" {
			_ = value.Encode(strings.Split(s.value, ",")) // a list of strings always encodes
		}
		n.Parameters[s.netplan] = value
	}
	return n
}
