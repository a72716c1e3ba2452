package network

import (
	"fmt"
	"net/netip"
	"strings"
)

const managerPrefix = "/etc/NetworkManager/system-connections/cloud-init-"

func (c *Config) forNetworkManager() map[string]string {
	files := map[string]string{}
	for _, l := range c.links {
		var f ini
		kind := strings.TrimSuffix(l.kind, "s")
		master := c.master(l)
		f.section("connection").set("id", "cloud-init "+l.name).set("type", kind).set("interface-name", l.name).set("autoconnect-priority", "120")
		if master != nil {
			f.set("master", master.name).set("slave-type", strings.TrimSuffix(master.kind, "s"))
		}
		f.section("ethernet").set("mtu", number(l.mtu)).set("cloned-mac-address", when(l.kind != ethernet, l.mac))
		if l.kind == vlan {
			f.section(kind).set("id", fmt.Sprint(l.tag)).set("parent", c.find(l.parent).name)
		} else if l.kind != ethernet {
			// Unlike the kernel, it has STP on unless told.
			f.section(kind).set("stp", when(l.kind == bridge && l.option("stp") == "", "false"))
		}
		for _, s := range l.options {
			if primary := c.find(s.value); s.kernel == "primary" && primary != nil {
				s.value = primary.name
			}
			f.set(s.networkManager, s.value)
		}
		if master == nil {
			l.family(f.section("ipv4"), true)
			l.family(f.section("ipv6"), false)
		}
		files[managerPrefix+l.name+".nmconnection"] = f.String()
	}
	return files
}

func (l *link) family(f *ini, is4 bool) {
	addresses := texts(l.addresses, func(p netip.Prefix) bool { return p.Addr().Is4() == is4 })
	switch {
	case (is4 && l.dhcp4) || (!is4 && (l.dhcp6 || (l.acceptRA != nil && *l.acceptRA))):
		f.set("method", "auto")
	case addresses != nil:
		f.set("method", "manual")
	case is4 && l.linkLocal:
		f.set("method", "link-local")
		return
	default:
		f.set("method", map[bool]string{true: "disabled", false: "ignore"}[is4])
		return
	}
	for i, address := range addresses {
		f.set(fmt.Sprint("address", i+1), address)
	}
	f.set("dns", strings.Join(texts(l.dns, func(a netip.Addr) bool { return a.Is4() == is4 }), ";")).set("dns-search", strings.Join(l.search, ";"))
	n := 0
	for _, r := range l.routes {
		if r.to.Addr().Is4() != is4 {
			continue
		}
		n++
		if !r.via.IsValid() {
			r.via = everywhere(r.to.Addr()).Addr()
		}
		f.set(fmt.Sprint("route", n), r.to.String()+","+r.via.String()+when(r.metric != 0, ","+number(r.metric)))
		f.set(fmt.Sprint("route", n, "_options"), strings.Trim(when(r.onLink, "onlink=true")+","+when(r.table != 0, "table="+number(r.table)), ","))
	}
}
