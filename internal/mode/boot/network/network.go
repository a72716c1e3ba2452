// Package network reads cloud-init's and OpenStack's network configurations, and writes them for
// netplan, systemd-networkd, NetworkManager or ifupdown.
package network

import (
	"cmp"
	"fmt"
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
	// netplan is the text of a version 2 configuration that is passed on to netplan.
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
	// members are the ids of the links in a bond or a bridge.
	members []string
	// parent is the id of the link that a VLAN is on, and tag is the VLAN's number.
	parent                 string
	tag                    int
	options                []setting
	rules                  []rule
	overrides4, overrides6 dhcpOverrides
	// guessed means that nobody has asked for its DHCP, and absent that no card has its name.
	guessed, absent bool
	// resolved means that a card has been matched to it.
	resolved bool
	// card is set if the configuration has given that card its name.
	card *Interface
}

// dhcpOverrides limit what is taken from a lease.
type dhcpOverrides struct {
	metric          int
	noDNS, noRoutes bool
}

// rule sends the packets from or to a network to a routing table.
type rule struct {
	from, to        netip.Prefix
	table, priority int
}

// address returns an address of the rule's family.
func (r rule) address() netip.Addr { return cmp.Or(r.from, r.to).Addr() }

// selector returns the rule in the words of ip rule, which NetworkManager also takes. The latter needs
// a priority, so one that is not given is just before the main table's.
func (r rule) selector() string {
	return strings.Join(strings.Fields(fmt.Sprintln(
		"priority", cmp.Or(r.priority, 32765), labelled("from", prefixText(r.from)), labelled("to", prefixText(r.to)), "table", r.table)), " ")
}

// prefixText returns a prefix as text, or "" if there is none.
func prefixText(p netip.Prefix) string { return when(p.IsValid(), p.String()) }

type route struct {
	to            netip.Prefix
	via           netip.Addr
	metric, table int
	onLink        bool
}

// gateway returns the route's next hop, or "" if it has none.
func (r route) gateway() string { return when(r.via.IsValid(), r.via.String()) }

// scope returns "link" for a route without a gateway, and otherwise "".
func (r route) scope() string { return when(!r.via.IsValid(), "link") }

// Parse reads version 1, version 2 or OpenStack's format, for a renderer, which may be nil. It returns nil for an
// empty text, and after an error.
func Parse(findings *yaml11.Findings, name string, data []byte, r *Renderer) *Config {
	if text, diags := lang.Normalize(name, data); diags == nil {
		data = text
	}
	document := findings.Parse(yaml11.Source{Name: name, Text: data})
	root := document
	text := belowNetworkKey(string(data))
	if inner := document.Get("network"); inner.Given() {
		root = inner
		text = when(len(document.Pairs) == 1, string(data))
	}
	c := FromNode(findings, root, r)
	// The text keeps its comments, unless it has what netplan's reader does not take: merge keys or tabs.
	if c != nil && c.netplan != nil && text != "" && !strings.Contains(text, "<<") && !strings.Contains(text, "\t") {
		c.netplan = []byte(strings.TrimRight(text, " "))
	}
	return c
}

// belowNetworkKey indents a document below the key "network", as netplan needs it.
func belowNetworkKey(document string) string {
	document = regexp.MustCompile(`(?m)^(---|\.\.\.|%YAML.*)\s*$`).ReplaceAllString(document, "")
	return "network:\n  " + strings.ReplaceAll(document, "\n", "\n  ")
}

// FromNode is like Parse for YAML that has been read already, with the same findings.
func FromNode(findings *yaml11.Findings, root *yaml11.Node, r *Renderer) *Config {
	if r == Netplan && root.Is(yaml11.Map) && root.Get("version").Str() == "2" && root.Get("config") == nil {
		return passOn(root)
	}
	before := len(findings.Diagnostics)
	c := read(root)
	if diag.HasErrors(findings.Diagnostics[before:]) {
		return nil
	}
	return c
}

func read(root *yaml11.Node) *Config {
	c := &Config{root: root}
	version := root.Get("version").Str()
	config := root.Get("config")
	switch {
	case !root.Is(yaml11.Map) || len(root.Pairs) == 0:
		return nil
	case config.Is(yaml11.String) && config.Text == "disabled":
		c.Disabled = true
	case root.Get("links") != nil:
		c.readOpenStack(root)
		root.Take() // a program wrote it, so its other keys deserve no warning
	case version == "1":
		c.readV1(config)
	case version == "2":
		c.readV2(root)
	default:
		root.Errorf("It needs version: 1 or version: 2.")
	}
	for _, l := range c.links {
		c.addImpliedLinks(l)
		if l.kind == vlan && (l.parent == "" || l.tag < 0 || l.tag > 4094) {
			l.from.Errorf("A VLAN needs its link, and an id up to 4094.")
		}
	}
	return c
}

// addImpliedLinks adds an ethernet for each member or parent of a link that is not declared itself.
func (c *Config) addImpliedLinks(l *link) {
	for _, id := range append(slices.Clone(l.members), l.parent) {
		if id != "" && c.find(id) == nil {
			c.links = append(c.links, &link{from: l.from, kind: ethernet, id: id, name: checkName(l.from, id)})
		}
	}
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

// readMAC reads a MAC address from the node's text, since YAML may have taken it for a number in base 60.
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

// readAddress reads an IP address. The result is not valid if there is none.
func readAddress(n *yaml11.Node) netip.Addr {
	if n.Str() == "" {
		return netip.Addr{}
	}
	address, err := netip.ParseAddr(n.Str())
	if err != nil {
		n.Errorf("It must be an IP address.")
	}
	return address.WithZone("")
}

// readPrefix reads an address whose length is behind a slash or in mask, as a number or as a netmask.
// Without either, the length is the default for the address's family.
func readPrefix(n, mask *yaml11.Node, otherwise4, otherwise6 string) netip.Prefix {
	text, length, has := strings.Cut(n.Str(), "/")
	switch {
	case has:
	case mask.Given():
		length = mask.Str()
	case strings.Contains(text, ":"):
		length = otherwise6
	default:
		length = otherwise4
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

// defaultRoute returns 0.0.0.0/0 or ::/0, whichever has the family of an address.
func defaultRoute(via netip.Addr) netip.Prefix { return netip.PrefixFrom(via, 0).Masked() }

func (l *link) addGateway(n *yaml11.Node) {
	if via := readAddress(n); via.IsValid() {
		l.addRoute(route{to: defaultRoute(via), via: via})
	}
}

// addRoute adds a route, and marks it as on-link if its gateway is outside the link's networks. The
// link's addresses must have been read before.
func (l *link) addRoute(r route) {
	if r.via.IsUnspecified() {
		r.via = netip.Addr{}
	}
	if r.via.IsValid() && !l.reaches(r.via) {
		r.onLink = true
	}
	if !slices.Contains(l.routes, r) {
		l.routes = append(l.routes, r)
	}
}

// reaches reports whether a gateway needs no route of its own. With DHCP, any gateway may be in the link's network.
func (l *link) reaches(gateway netip.Addr) bool {
	return l.dhcp4 || l.contains(gateway) || (gateway.Is6() && gateway.IsLinkLocalUnicast())
}

// contains reports whether an address is in one of the link's static networks.
func (l *link) contains(address netip.Addr) bool {
	return slices.ContainsFunc(l.addresses, func(p netip.Prefix) bool { return p.Contains(address) })
}

// addResolvers adds name servers and search domains, each of which may be a list or a text with spaces.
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
