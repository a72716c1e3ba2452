// Package network reads cloud-init's and OpenStack's network configurations, and writes them for
// netplan, systemd-networkd or NetworkManager.
package network

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang"
)

// The kinds of link, as netplan names their sections.
const (
	ethernet = "ethernets"
	bond     = "bonds"
	bridge   = "bridges"
	vlan     = "vlans"
)

// Config is a machine's links.
type Config struct {
	// Disabled means that the network is someone else's to configure.
	Disabled bool
	links    []*link
	// netplan is the text of a version 2, which netplan knows more of than we do.
	netplan []byte
	root    *yaml11.Node
}

type link struct {
	from *yaml11.Node
	// id is what other links call it. name is the kernel's, or "" until a match has been resolved.
	kind, id, name string
	// An ethernet is found by its mac, pattern or driver. Other kinds are given their mac.
	mac, pattern, driver string
	mtu                  int
	dhcp4, dhcp6         bool
	acceptRA             *bool
	linkLocal, optional  bool
	addresses            []netip.Prefix
	routes               []route
	dns                  []netip.Addr
	search               []string
	// members are a bond's or a bridge's, and parent and tag a VLAN's.
	members []string
	parent  string
	tag     int
	options []setting
}

type route struct {
	to            netip.Prefix
	via           netip.Addr
	metric, table int
	onLink        bool
}

// Parse reads any of the three formats. It returns nil for an empty text, and after an error.
func Parse(findings *yaml11.Findings, name string, data []byte) *Config {
	before := len(findings.Diagnostics)
	if text, diags := lang.Normalize(name, data); diags == nil {
		data = text
	}
	root := findings.Parse(yaml11.Source{Name: name, Text: data})
	text := "network:\n  " + strings.ReplaceAll(regexp.MustCompile(`(?m)^(---|\.\.\.|%YAML.*)\s*$`).ReplaceAllString(string(data), ""), "\n", "\n  ")
	if inner := root.Get("network"); inner.Given() {
		root = inner
		text = string(data)
	}
	c := FromNode(root)
	if c != nil && root.Get("version").Str() == "2" {
		c.netplan = []byte(strings.TrimRight(text, " "))
	}
	if diag.HasErrors(findings.Diagnostics[before:]) {
		return nil
	}
	return c
}

// FromNode is Parse for what has been read already.
func FromNode(root *yaml11.Node) *Config {
	c := &Config{root: root}
	switch version, config := root.Get("version").Str(), root.Get("config"); {
	case !root.Is(yaml11.Map) || len(root.Pairs) == 0:
		return nil
	case config.Is(yaml11.String) && config.Text == "disabled":
		c.Disabled = true
	case root.Get("links") != nil:
		c.readOpenStack(root)
		root.Take() // it is a program's, with much that is of no concern here
	case version == "1":
		c.readV1(config)
	case version == "2":
		c.readV2(root)
	default:
		root.Errorf("It needs version: 1 or version: 2.")
	}
	for _, l := range c.links {
		for _, id := range append(slices.Clone(l.members), l.parent) {
			if id != "" && c.find(id) == nil {
				c.links = append(c.links, &link{from: l.from, kind: ethernet, id: id, name: checkName(l.from, id)})
			}
		}
		if l.kind == vlan && (l.parent == "" || l.tag < 0 || l.tag > 4094) {
			l.from.Errorf("A VLAN needs its link, and an id up to 4094.")
		}
	}
	return c
}

func (c *Config) find(id string) *link {
	if i := slices.IndexFunc(c.links, func(l *link) bool { return l.id == id }); i >= 0 {
		return c.links[i]
	}
	return nil
}

// master returns the bond or the bridge that a link is in, or nil.
func (c *Config) master(member *link) *link {
	if i := slices.IndexFunc(c.links, func(l *link) bool { return slices.Contains(l.members, member.id) }); i >= 0 {
		return c.links[i]
	}
	return nil
}

// word returns text that goes into a configuration file, where it must stay one word.
func word(n *yaml11.Node, text string) string {
	if !regexp.MustCompile(`^[\w.,:+*?@~\[\]-]*$`).MatchString(text) {
		n.Errorf("It must be one word, of letters, digits and a few signs.")
		return ""
	}
	return text
}

func checkName(n *yaml11.Node, name string) string {
	if !regexp.MustCompile(`^\w[\w.-]{0,14}$`).MatchString(name) {
		n.Errorf("An interface's name has up to 15 letters, digits, dots and hyphens.")
	}
	return name
}

// readMAC goes by the text, which YAML may have taken for a number in base 60.
func readMAC(n *yaml11.Node) string {
	if n.Str() == "" {
		return ""
	}
	mac, err := net.ParseMAC(n.Str())
	if err != nil {
		n.Errorf("It must be a MAC address.")
	}
	return mac.String()
}

func readAddress(n *yaml11.Node) (address netip.Addr) {
	var err error
	if n.Str() != "" {
		address, err = netip.ParseAddr(n.Str())
		if err != nil {
			n.Errorf("It must be an IP address.")
		}
	}
	return address.WithZone("")
}

// readPrefix reads an address whose length is behind a slash or in mask, as a number or as a netmask.
func readPrefix(n, mask *yaml11.Node, otherwise4, otherwise6 string) netip.Prefix {
	text, length, has := strings.Cut(n.Str(), "/")
	if !has && mask.Given() {
		length = mask.Str()
	} else if !has {
		length = map[bool]string{false: otherwise4, true: otherwise6}[strings.Contains(text, ":")]
	}
	address, _ := netip.ParseAddr(text) // then the prefix is not valid either
	prefix, _ := netip.ParsePrefix(text + "/" + length)
	if netmask, err := netip.ParseAddr(length); err == nil {
		if ones, bits := net.IPMask(netmask.AsSlice()).Size(); bits > 0 {
			prefix = netip.PrefixFrom(address, ones)
		}
	}
	if !prefix.IsValid() && n != nil {
		n.Errorf("It must be an address with its length, such as 192.0.2.10/24.")
	}
	return prefix
}

func everywhere(via netip.Addr) netip.Prefix { return netip.PrefixFrom(via, 0).Masked() }

func (l *link) addGateway(n *yaml11.Node) {
	if via := readAddress(n); via.IsValid() {
		l.addRoute(route{to: everywhere(via), via: via})
	}
}

// addRoute follows the addresses, to tell whether a gateway lies outside them.
func (l *link) addRoute(r route) {
	if r.via.IsUnspecified() {
		r.via = netip.Addr{}
	}
	near := slices.ContainsFunc(l.addresses, func(p netip.Prefix) bool { return p.Contains(r.via) })
	r.onLink = r.onLink || (r.via.IsValid() && !near && !l.dhcp4 && (r.via.Is4() || !r.via.IsLinkLocalUnicast()))
	if !slices.Contains(l.routes, r) {
		l.routes = append(l.routes, r)
	}
}

func (l *link) addResolvers(addresses, search *yaml11.Node) {
	for _, item := range addresses.List() {
		for text := range strings.FieldsSeq(item.Str()) {
			if address := readAddress(item.Like(yaml11.String, text)); !slices.Contains(l.dns, address) {
				l.dns = append(l.dns, address)
			}
		}
	}
	for text := range strings.FieldsSeq(strings.Join(search.Strs(), " ")) {
		if !slices.Contains(l.search, text) {
			l.search = append(l.search, word(search, text))
		}
	}
}
