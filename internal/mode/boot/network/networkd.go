package network

import (
	"fmt"
	"strings"
)

const networkdPrefix = "/etc/systemd/network/10-cloud-init-"

func (c *Config) forNetworkd() map[string]string {
	files := map[string]string{}
	for _, l := range c.links {
		files[networkdPrefix+l.name+".network"] = c.networkFile(l)
		if l.kind != ethernet {
			files[networkdPrefix+l.name+".netdev"] = l.netdevFile()
		}
	}
	return files
}

// networkdSections has networkd's name for each kind of virtual link.
var networkdSections = map[string]string{bond: "Bond", bridge: "Bridge", vlan: "VLAN"}

func (l *link) netdevFile() string {
	var f ini
	f.section("NetDev")
	f.set("Name", l.name)
	f.set("Kind", strings.TrimSuffix(l.kind, "s"))
	f.set("MACAddress", l.mac)
	f.set("MTUBytes", number(l.mtu))
	f.section(networkdSections[l.kind])
	if l.kind == vlan {
		f.set("Id", fmt.Sprint(l.tag))
	}
	for _, s := range l.options {
		if s.networkd != "" {
			f.set(s.networkd, strings.ReplaceAll(s.value, ",", " ")+s.unit)
		}
	}
	return f.String()
}

func (l *link) networkdDHCP() string {
	switch {
	case l.dhcp4 && l.dhcp6:
		return "yes"
	case l.dhcp4:
		return "ipv4"
	case l.dhcp6:
		return "ipv6"
	}
	return ""
}

// masterKeys has the key by which a link joins each kind of master.
var masterKeys = map[string]string{bond: "Bond", bridge: "Bridge"}

// networkFile returns a link's .network file.
func (c *Config) networkFile(l *link) string {
	var f ini
	master := c.master(l)
	f.section("Match").set("Name", l.name)
	// The boot waits only for links that are to have an address.
	f.section("Link").
		set("MTUBytes", number(l.mtu)).
		set("RequiredForOnline", when(l.optional || (!l.configured() && !l.linkLocal), "no"))
	f.section("Network").set("DHCP", l.networkdDHCP())
	if master != nil {
		f.set("LinkLocalAddressing", "no")
	} else if l.linkLocal {
		f.set("LinkLocalAddressing", "yes")
	}
	f.set("ConfigureWithoutCarrier", when(l.kind == bridge, "yes"))
	if l.acceptRA != nil {
		f.set("IPv6AcceptRA", fmt.Sprint(*l.acceptRA))
	}
	for _, address := range l.addresses {
		f.set("Address", address.String())
	}
	f.set("DNS", strings.Join(texts(l.dns, nil), " ")).set("Domains", strings.Join(l.search, " "))
	if master != nil {
		f.set(masterKeys[master.kind], master.name)
		f.set("PrimarySlave", when(master.option("primary") == l.id, "true"))
	}
	for _, other := range c.links {
		f.set("VLAN", when(other.parent == l.id, other.name))
	}
	if l.dhcp4 {
		f.section("DHCPv4").
			set("UseMTU", when(l.mtu == 0, "true")).
			set("UseDomains", "true").
			set("ClientIdentifier", "mac").
			set("RouteMetric", number(l.overrides4.metric)).
			set("UseDNS", when(l.overrides4.noDNS, "false")).
			set("UseRoutes", when(l.overrides4.noRoutes, "false"))
	}
	if l.overrides6 != (dhcpOverrides{}) {
		f.section("DHCPv6").set("UseDNS", when(l.overrides6.noDNS, "false"))
		// IPv6 takes its routes from advertisements, and not from leases.
		f.section("IPv6AcceptRA").
			set("RouteMetric", number(l.overrides6.metric)).
			set("UseGateway", when(l.overrides6.noRoutes, "false"))
	}
	for _, r := range l.rules {
		f.section("RoutingPolicyRule")
		f.set("From", prefixText(r.from))
		f.set("To", prefixText(r.to))
		f.set("Table", number(r.table))
		f.set("Priority", number(r.priority))
	}
	for _, r := range l.routes {
		f.section("Route")
		f.set("Destination", r.to.String())
		f.set("Gateway", r.gateway())
		f.set("Scope", r.scope())
		f.set("GatewayOnLink", when(r.onLink, "yes"))
		f.set("Metric", number(r.metric))
		f.set("Table", number(r.table))
	}
	return f.String()
}
