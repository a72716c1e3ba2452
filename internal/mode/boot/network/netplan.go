package network

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"trueup/internal/compat/yaml11"
)

const netplanPath = "/etc/netplan/50-cloud-init.yaml"

// passOn takes a version 2 configuration as it is. netplan knows more keys and values than are read here,
// so it alone judges them. Only the cards are kept, to be renamed and looked for.
func passOn(root *yaml11.Node) *Config {
	text, _ := yaml.Marshal(map[string]*yaml.Node{"network": toYAML(root.Take())}) // every such node encodes
	var ignored yaml11.Findings
	c := &Config{netplan: text}
	c.readV2(ignored.Parse(yaml11.Source{Text: text}).Get("network"))
	c.links = slices.DeleteFunc(c.links, func(l *link) bool { return l.kind != ethernet })
	return c
}

// toYAML keeps each scalar's spelling, so that a MAC address or a password stays what it was.
func toYAML(n *yaml11.Node) *yaml.Node {
	out := &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text}
	switch n.Kind {
	case yaml11.Map:
		out = &yaml.Node{Kind: yaml.MappingNode}
		for _, pair := range n.Pairs {
			out.Content = append(out.Content, toYAML(pair.Key), toYAML(pair.Value))
		}
	case yaml11.List:
		out = &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range n.Items {
			out.Content = append(out.Content, toYAML(item))
		}
	case yaml11.Null:
		out.Value = "null"
	case yaml11.String:
		out.Tag = "!!str"
	default:
	}
	return out
}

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
