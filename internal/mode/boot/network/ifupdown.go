package network

import (
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"
	"time"

	"trueup/internal/diag"
	"trueup/internal/host"
)

const ifupdownPath = "/etc/network/interfaces.d/50-cloud-init"

// stanza is one "iface" of interfaces(5).
type stanza struct {
	family, method string
	lines          []string
}

func (s *stanza) add(words ...string) {
	s.lines = append(s.lines, strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " "))
}

// set adds an option, unless its value is empty.
func (s *stanza) set(option, value string) {
	if value != "" {
		s.add(option, value)
	}
}

func (c *Config) forIfupdown() map[string]string {
	var file strings.Builder
	hasGateway := map[netip.Prefix]bool{}
	for _, l := range c.lowerLinksFirst() {
		if l.overrides4.noDNS || l.overrides4.noRoutes || l.overrides6.noDNS || l.overrides6.noRoutes {
			l.from.Note(diag.Warning, "use-dns and use-routes of "+l.id+" are not carried out", "ifupdown has no such settings.")
		}
		// A card that is marked auto and is not there would fail networking.service.
		class := "auto"
		if l.absent {
			class = "allow-hotplug"
		}
		fmt.Fprintf(&file, "\n%s %s\n", class, l.name)
		for _, s := range c.stanzas(l, hasGateway) {
			fmt.Fprintf(&file, "iface %s %s %s\n", l.name, s.family, s.method)
			for _, line := range s.lines {
				file.WriteString("    " + line + "\n")
			}
		}
	}
	return map[string]string{ifupdownPath: file.String()}
}

// lowerLinksFirst puts each link after those that it is built on, since ifup follows the file's order.
func (c *Config) lowerLinksFirst() (ordered []*link) {
	seen := map[*link]bool{}
	var visit func(l *link)
	visit = func(l *link) {
		if l == nil || seen[l] {
			return
		}
		seen[l] = true
		if l.kind == vlan {
			visit(c.find(l.parent))
		}
		for _, id := range l.members {
			visit(c.find(id))
		}
		ordered = append(ordered, l)
	}
	for _, l := range c.links {
		visit(l)
	}
	return ordered
}

// stanzas returns a link's stanzas. hasGateway records the default routes that an earlier link has taken.
func (c *Config) stanzas(l *link, hasGateway map[netip.Prefix]bool) []*stanza {
	ipv4 := l.ipv4Stanzas()
	ipv6 := l.ipv6Stanzas()
	if ipv4 == nil && ipv6 == nil {
		ipv4 = []*stanza{{family: "inet", method: "manual"}}
	}
	all := slices.Concat(ipv4, ipv6)
	first := all[0]
	first.set("dns-nameservers", strings.Join(texts(l.dns, nil), " "))
	first.set("dns-search", strings.Join(l.search, " "))
	c.addDevice(first, l)
	if ipv6 == nil && l.acceptRA != nil {
		first.add("pre-up echo 0 > /proc/sys/net/ipv6/conf/" + l.name + "/accept_ra")
	}
	// A route needs the addresses of its family, and must not wait for those of the other.
	lastFor := func(address netip.Addr) *stanza {
		if address.Is4() && ipv4 != nil {
			return ipv4[len(ipv4)-1]
		}
		return all[len(all)-1]
	}
	for _, r := range l.directRoutesFirst() {
		s := lastFor(r.to.Addr())
		isPlainDefault := r.to.Bits() == 0 && r.via.IsValid() && r.metric == 0 && r.table == 0
		if isPlainDefault && s.method == "static" && (s.family == "inet") == r.via.Is4() && !hasGateway[r.to] {
			hasGateway[r.to] = true
			s.add("gateway", r.gateway())
			continue
		}
		s.add("post-up ip route append", r.to.String(), labelled("via", r.gateway()), "dev", l.name,
			labelled("metric", number(r.metric)), labelled("table", number(r.table)), when(r.onLink && r.via.IsValid(), "onlink"))
	}
	for _, r := range l.rules {
		s := lastFor(r.address())
		s.add("post-up ip", when(r.address().Is6(), "-6"), "rule add", r.selector())
		s.add("pre-down ip", when(r.address().Is6(), "-6"), "rule del", r.selector(), "|| true")
	}
	return all
}

// directRoutesFirst puts the routes without a gateway first, since the others may depend on them.
func (l *link) directRoutesFirst() []route {
	direct := slices.DeleteFunc(slices.Clone(l.routes), func(r route) bool { return r.via.IsValid() })
	others := slices.DeleteFunc(slices.Clone(l.routes), func(r route) bool { return !r.via.IsValid() })
	return append(direct, others...)
}

func (l *link) ipv4Stanzas() (all []*stanza) {
	if l.dhcp4 {
		s := &stanza{family: "inet", method: "dhcp"}
		s.set("metric", number(l.overrides4.metric))
		all = append(all, s)
	}
	addresses := texts(l.addresses, func(p netip.Prefix) bool { return p.Addr().Is4() })
	if l.linkLocal {
		// ifupdown's own method for this needs avahi. The range is that of RFC 3927.
		sum := crc32.ChecksumIEEE([]byte(l.mac))
		addresses = append(addresses, fmt.Sprintf("169.254.%d.%d/16", 1+sum>>8%168, sum%256))
	}
	for _, address := range addresses {
		all = append(all, &stanza{family: "inet", method: "static", lines: []string{"address " + address}})
	}
	return all
}

func (l *link) ipv6Stanzas() (all []*stanza) {
	acceptsRA := l.acceptRA != nil && *l.acceptRA
	for _, address := range texts(l.addresses, func(p netip.Prefix) bool { return p.Addr().Is6() }) {
		s := &stanza{family: "inet6", method: "static", lines: []string{"address " + address}}
		s.set("autoconf", when(acceptsRA, "1"))
		all = append(all, s)
	}
	switch {
	case l.dhcp6 && !l.guessed: // without a server, ifup would wait for a minute and then fail
		all = append(all, &stanza{family: "inet6", method: "dhcp"})
	case acceptsRA && all == nil:
		all = append(all, &stanza{family: "inet6", method: "auto"})
	}
	for _, s := range all {
		if acceptsRA {
			s.add("accept_ra 2")
		} else if l.acceptRA != nil {
			s.add("accept_ra 0")
		}
	}
	return all
}

// addDevice adds the commands that make a link. They use ip, which ifupdown depends on: its own options
// for bonds, bridges and VLANs are silently ignored unless further packages are installed.
func (c *Config) addDevice(s *stanza, l *link) {
	kind := strings.TrimSuffix(l.kind, "s")
	if l.kind != ethernet {
		create := []string{"pre-up [ -e /sys/class/net/" + l.name + " ] || ip link add name", l.name}
		if l.kind == vlan {
			create = append(create, "link", c.find(l.parent).name, "type vlan id", fmt.Sprint(l.tag))
		} else {
			create = append(create, "type", kind)
		}
		for _, o := range l.options {
			if o.kernel != "primary" {
				create = append(create, o.forIP())
			}
		}
		s.add(create...)
		s.set("pre-up ip link set dev "+l.name+" address", l.mac)
		s.add("post-down [ ! -e /sys/class/net/"+l.name+" ] || ip link del dev", l.name)
	}
	for _, id := range l.members {
		member := c.find(id)
		set := "ip link set dev " + member.name
		// A bond takes only a link that is down.
		join := set + " down && " + set + " master " + l.name + " && " + set + " up"
		if member.absent {
			join = "[ ! -e /sys/class/net/" + member.name + " ] || { " + join + "; }"
		}
		s.add("pre-up", join)
		if primary := l.option("primary"); (primary == id || primary == member.name) && !member.absent {
			s.add("pre-up ip link set dev", l.name, "type bond primary", member.name)
		}
	}
	s.set("pre-up ip link set dev "+l.name+" mtu", number(l.mtu))
}

// ipBridgeOptions has ip's name for each option of a bridge.
var ipBridgeOptions = map[string]string{
	"stp": "stp_state", "fd": "forward_delay", "hello": "hello_time", "maxage": "max_age", "ageing": "ageing_time", "bridgeprio": "priority",
}

// forIP returns the setting as arguments of ip link, which counts a bond's times in thousandths of a
// second and a bridge's in hundredths.
func (s setting) forIP() string {
	name := s.kernel
	tick := time.Millisecond
	if s.kind == bridge {
		name = ipBridgeOptions[s.kernel]
		tick = 10 * time.Millisecond
	}
	switch {
	case s.kernel == "stp" && s.value == "true":
		return name + " 1"
	case s.kernel == "stp":
		return name + " 0"
	case s.unit != "":
		for _, text := range []string{s.value + s.unit, s.value} {
			if span, err := time.ParseDuration(text); err == nil {
				return fmt.Sprint(name, " ", int64(span/tick))
			}
		}
	}
	return name + " " + host.ShellQuote(s.value)
}
