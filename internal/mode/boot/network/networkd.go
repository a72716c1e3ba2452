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
		if l.kind == ethernet {
			continue
		}
		var f ini
		f.section("NetDev").set("Name", l.name).set("Kind", strings.TrimSuffix(l.kind, "s")).set("MACAddress", l.mac).set("MTUBytes", number(l.mtu))
		f.section(map[string]string{bond: "Bond", bridge: "Bridge", vlan: "VLAN"}[l.kind]).set("Id", when(l.kind == vlan, fmt.Sprint(l.tag)))
		for _, s := range l.options {
			if s.networkd != "" {
				f.set(s.networkd, strings.ReplaceAll(s.value, ",", " ")+s.unit)
			}
		}
		files[networkdPrefix+l.name+".netdev"] = f.String()
	}
	return files
}

func (c *Config) networkFile(l *link) string {
	var f ini
	master := c.master(l)
	f.section("Match").set("Name", l.name)
	// The boot waits only for links that are to have an address.
	f.section("Link").set("MTUBytes", number(l.mtu)).set("RequiredForOnline", when(l.optional || (!l.configured() && !l.linkLocal), "no"))
	f.section("Network").set("DHCP", map[[2]bool]string{{true, true}: "yes", {true, false}: "ipv4", {false, true}: "ipv6"}[[2]bool{l.dhcp4, l.dhcp6}])
	f.set("LinkLocalAddressing", when(l.linkLocal, "yes")+when(master != nil, "no")).set("ConfigureWithoutCarrier", when(l.kind == bridge, "yes"))
	if l.acceptRA != nil {
		f.set("IPv6AcceptRA", fmt.Sprint(*l.acceptRA))
	}
	for _, address := range l.addresses {
		f.set("Address", address.String())
	}
	f.set("DNS", strings.Join(texts(l.dns, nil), " ")).set("Domains", strings.Join(l.search, " "))
	if master != nil {
		f.set(map[string]string{bond: "Bond", bridge: "Bridge"}[master.kind], master.name).set("PrimarySlave", when(master.option("primary") == l.id, "true"))
	}
	for _, other := range c.links {
		f.set("VLAN", when(other.parent == l.id, other.name))
	}
	if l.dhcp4 {
		f.section("DHCPv4").set("UseMTU", when(l.mtu == 0, "true")).set("UseDomains", "true").set("ClientIdentifier", "mac")
	}
	for _, r := range l.routes {
		f.section("Route").set("Destination", r.to.String()).set("Gateway", when(r.via.IsValid(), r.via.String())).set("Scope", when(!r.via.IsValid(), "link"))
		f.set("GatewayOnLink", when(r.onLink, "yes")).set("Metric", number(r.metric)).set("Table", number(r.table))
	}
	return f.String()
}
