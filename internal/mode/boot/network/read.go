package network

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// v1Kinds has the kind of link for each type of version 1.
var v1Kinds = map[string]string{"physical": ethernet, "bond": bond, "bridge": bridge, "vlan": vlan}

// readV1 reads cloud-init's version 1.
func (c *Config) readV1(entries *yaml11.Node) {
	var global []*yaml11.Node
	for _, entry := range entries.List() {
		kind := v1Kinds[entry.Get("type").Str()]
		if slices.Contains([]string{"nameserver", "route", "loopback"}, entry.Get("type").Str()) {
			global = append(global, entry)
			continue
		}
		if kind == "" {
			entry.Errorf("Its type must be physical, bond, bridge, vlan, nameserver or route.")
			continue
		}
		name := checkName(entry, entry.Get("name").Str())
		l := &link{
			from:     entry,
			kind:     kind,
			id:       name,
			name:     name,
			mac:      readMAC(entry.Get("mac_address")),
			mtu:      entry.Get("mtu").Number(0),
			acceptRA: readChoice(entry.Get("accept-ra")),
			members:  entry.Get("bond_interfaces", "bridge_interfaces").Strs(),
			parent:   entry.Get("vlan_link").Str(),
			tag:      entry.Get("vlan_id").Number(-1),
		}
		l.readOptions(entry.Get("params"))
		for _, subnet := range entry.Get("subnets").List() {
			l.readSubnet(subnet)
		}
		c.links = append(c.links, l)
	}
	for _, entry := range global {
		c.readGlobal(entry)
	}
}

// readGlobal applies a route or a name server that version 1 lists outside any link to the links that it concerns.
func (c *Config) readGlobal(entry *yaml11.Node) {
	only := entry.Get("interface").Str()
	switch entry.Get("type").Str() {
	case "loopback":
		entry.Take()
	case "route":
		if l := c.linkTowards(readAddress(entry.Get("gateway"))); l != nil {
			l.readRoute(entry)
		}
	default:
		for _, l := range c.links {
			if l.id == only || (only == "" && l.configured()) {
				l.addResolvers(entry.Get("address"), entry.Get("search"))
			}
		}
	}
}

// linkTowards returns the link whose network has a gateway, or else the first that has an address, or nil.
func (c *Config) linkTowards(gateway netip.Addr) *link {
	for _, l := range c.links {
		if l.contains(gateway) {
			return l
		}
	}
	if i := slices.IndexFunc(c.links, (*link).configured); i >= 0 {
		return c.links[i]
	}
	return nil
}

// configured reports whether the link is to have an address.
func (l *link) configured() bool { return l.addresses != nil || l.dhcp4 || l.dhcp6 }

// readChoice reads a boolean, or returns nil if it is not given.
func readChoice(n *yaml11.Node) *bool {
	if !n.Given() {
		return nil
	}
	return new(n.Flag(false))
}

// readSubnet reads a subnet of version 1, or one of OpenStack's networks.
func (l *link) readSubnet(n *yaml11.Node) {
	n.Get("ipv4", "ipv6") // accepted and ignored: the type tells the family
	if control := n.Get("control"); control.Str() == "manual" {
		control.Note(diag.Warning, control.Path+" is not carried out", "The link is brought up at every boot.")
	}
	switch n.Get("type").Str() {
	case "dhcp", "dhcp4", "ipv4_dhcp":
		l.dhcp4 = true
	case "dhcp6", "ipv6_dhcp":
		l.dhcp6 = true
	case "ipv6_dhcpv6-stateful", "ipv6_dhcpv6-stateless":
		l.dhcp6 = true
		l.acceptRA = new(true)
	case "ipv6_slaac":
		l.acceptRA = new(true)
	case "static", "static6", "ipv4", "ipv6":
		if address := n.Get("address", "ip_address"); address.Given() {
			l.addresses = append(l.addresses, readPrefix(address, n.Get("netmask", "prefix"), "24", "64"))
		} else {
			n.Errorf("It needs an address.")
		}
	case "manual":
	default:
		n.Errorf("Its type must be static, static6, dhcp4, dhcp6, ipv6_slaac or the like.")
	}
	l.addGateway(n.Get("gateway"))
	l.addResolvers(n.Get("dns_nameservers"), n.Get("dns_search"))
	for _, entry := range n.Get("routes").List() {
		l.readRoute(entry)
	}
}

// readRoute reads a route in any of the formats.
func (l *link) readRoute(n *yaml11.Node) {
	r := route{
		via:    readAddress(n.Get("gateway", "via")),
		metric: n.Get("metric").Number(0),
		table:  n.Get("table").Number(0),
		onLink: n.Get("on-link").Flag(false),
	}
	if to := n.Get("to", "network", "destination"); to.Given() && to.Str() != "default" {
		r.to = readPrefix(to, n.Get("netmask", "prefix"), "32", "128").Masked()
	} else {
		r.to = defaultRoute(r.via)
		if !r.via.IsValid() {
			n.Errorf("A default route needs its gateway.")
		}
	}
	if scope := n.Get("scope"); scope.Given() && scope.Str() != "link" && scope.Str() != "global" {
		scope.Errorf("It must be link or global.")
	}
	l.addRoute(r)
}

func (c *Config) readV2(root *yaml11.Node) {
	root.Get("renderer") // ignored: the image decides which program is used
	for _, kind := range []string{ethernet, bond, bridge, vlan} {
		for _, pair := range root.Get(kind).Entries() {
			if pair.Key.Text != "renderer" {
				c.links = append(c.links, readV2Link(kind, pair.Key.Text, pair.Value))
			}
		}
	}
}

func readV2Link(kind, id string, n *yaml11.Node) *link {
	match := n.Get("match")
	l := &link{
		from:     n,
		kind:     kind,
		id:       id,
		name:     n.Get("set-name").Str(),
		mtu:      n.Get("mtu").Number(0),
		optional: n.Get("optional").Flag(false),
		mac:      readMAC(match.Get("macaddress")),
		pattern:  match.Get("name").Str(),
		driver:   match.Get("driver").Str(),
		dhcp4:    n.Get("dhcp4").Flag(false),
		dhcp6:    n.Get("dhcp6").Flag(false),
		acceptRA: readChoice(n.Get("accept-ra")),
		members:  n.Get("interfaces").Strs(),
		parent:   n.Get("link").Str(),
		tag:      n.Get("id").Number(-1),
	}
	if kind != ethernet {
		l.mac = readMAC(n.Get("macaddress"))
	}
	if !match.Given() || l.name != "" {
		l.name = checkName(n, cmp.Or(l.name, l.id))
	}
	for _, address := range n.Get("addresses").List() {
		if address.Is(yaml11.Map) && len(address.Pairs) == 1 { // an address with a label or a lifetime
			address = address.Entries()[0].Key
		}
		l.addresses = append(l.addresses, readPrefix(address, nil, "", ""))
	}
	l.addGateway(n.Get("gateway4"))
	l.addGateway(n.Get("gateway6"))
	for _, entry := range n.Get("routes").List() {
		l.readRoute(entry)
	}
	l.addResolvers(n.Get("nameservers").Get("addresses"), n.Get("nameservers").Get("search"))
	l.readOptions(n.Get("parameters"))
	l.overrides4 = readOverrides(n.Get("dhcp4-overrides"))
	l.overrides6 = readOverrides(n.Get("dhcp6-overrides"))
	for _, entry := range n.Get("routing-policy").List() {
		l.rules = append(l.rules, readRule(entry))
	}
	return l
}

func readOverrides(n *yaml11.Node) dhcpOverrides {
	return dhcpOverrides{
		metric:   n.Get("route-metric").Number(0),
		noDNS:    !n.Get("use-dns").Flag(true),
		noRoutes: !n.Get("use-routes").Flag(true),
	}
}

func readRule(n *yaml11.Node) rule {
	const mainTable = 254
	r := rule{
		from:     readPrefix(n.Get("from"), nil, "32", "128"),
		to:       readPrefix(n.Get("to"), nil, "32", "128"),
		table:    n.Get("table").Number(mainTable),
		priority: n.Get("priority").Number(0),
	}
	if !r.address().IsValid() {
		n.Errorf("A rule needs from or to.")
	}
	return r
}

func (c *Config) readOpenStack(root *yaml11.Node) {
	bonds := 0
	for _, n := range root.Get("links").List() {
		l := &link{
			from:    n,
			kind:    ethernet,
			id:      n.Get("id").Str(),
			mac:     readMAC(n.Get("ethernet_mac_address", "vlan_mac_address")),
			mtu:     n.Get("mtu").Number(0),
			members: n.Get("bond_links").Strs(),
			parent:  n.Get("vlan_link").Str(),
			tag:     n.Get("vlan_id").Number(-1),
		}
		switch n.Get("type").Str() {
		case "bond":
			l.kind = bond
			l.name = fmt.Sprint("bond", bonds)
			bonds++
			l.readOptions(n)
		case "vlan":
			l.kind = vlan
		}
		if name := n.Get("name"); name.Given() {
			l.name = checkName(name, name.Str())
		}
		c.links = append(c.links, l)
	}
	for _, n := range root.Get("networks").List() {
		l := c.find(n.Get("link").Str())
		if l == nil {
			n.Errorf("Its link is not among the links.")
			continue
		}
		l.readSubnet(n)
		l.readServices(n.Get("services"))
		l.readServices(root.Get("services"))
	}
}

// readServices adds the name servers among OpenStack's services.
func (l *link) readServices(services *yaml11.Node) {
	for _, service := range services.List() {
		if strings.EqualFold(service.Get("type").Str(), "dns") {
			l.addResolvers(service.Get("address"), nil)
		}
	}
}
