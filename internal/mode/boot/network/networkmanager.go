package network

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const managerPrefix = "/etc/NetworkManager/system-connections/cloud-init-"

func (c *Config) forNetworkManager() map[string]string {
	files := map[string]string{}
	for _, l := range c.links {
		files[managerPrefix+l.name+".nmconnection"] = c.connectionFile(l)
	}
	return files
}

func (c *Config) connectionFile(l *link) string {
	var f ini
	kind := strings.TrimSuffix(l.kind, "s")
	master := c.master(l)
	f.section("connection").
		set("id", "cloud-init "+l.name).
		set("type", kind).
		set("interface-name", l.name).
		set("autoconnect-priority", "120")
	if master != nil {
		f.set("master", master.name).set("slave-type", strings.TrimSuffix(master.kind, "s"))
	}
	f.section("ethernet").set("mtu", number(l.mtu)).set("cloned-mac-address", when(l.kind != ethernet, l.mac))
	if l.kind == vlan {
		f.section(kind).set("id", fmt.Sprint(l.tag)).set("parent", c.find(l.parent).name)
	} else if l.kind != ethernet {
		// Unlike the kernel, NetworkManager turns STP on by default.
		f.section(kind).set("stp", when(l.kind == bridge && l.option("stp") == "", "false"))
	}
	for _, s := range l.options {
		if primary := c.find(s.value); s.kernel == "primary" && primary != nil {
			s.value = primary.name
		}
		f.set(s.networkManager, s.value)
	}
	if master == nil {
		l.writeFamily(f.section("ipv4"), true)
		l.writeFamily(f.section("ipv6"), false)
	}
	return f.String()
}

// writeFamily fills the section ipv4 or ipv6.
func (l *link) writeFamily(f *ini, is4 bool) {
	addresses := texts(l.addresses, func(p netip.Prefix) bool { return p.Addr().Is4() == is4 })
	automatic := l.dhcp4
	overrides := l.overrides4
	if !is4 {
		overrides = l.overrides6
		automatic = l.dhcp6 || (l.acceptRA != nil && *l.acceptRA)
	}
	switch {
	case automatic:
		f.set("method", "auto")
		f.set("route-metric", number(overrides.metric))
		f.set("ignore-auto-dns", when(overrides.noDNS, "true"))
		f.set("ignore-auto-routes", when(overrides.noRoutes, "true"))
	case addresses != nil:
		f.set("method", "manual")
	case is4 && l.linkLocal:
		f.set("method", "link-local")
		return
	case is4:
		f.set("method", "disabled")
		return
	default:
		f.set("method", "ignore")
		return
	}
	for i, address := range addresses {
		f.set(fmt.Sprint("address", i+1), address)
	}
	servers := texts(l.dns, func(a netip.Addr) bool { return a.Is4() == is4 })
	f.set("dns", strings.Join(servers, ";"))
	f.set("dns-search", strings.Join(l.search, ";"))
	n := 0
	for _, r := range l.routes {
		if r.to.Addr().Is4() != is4 {
			continue
		}
		n++
		r.writeForManager(f, fmt.Sprint("route", n))
	}
	rules := slices.DeleteFunc(slices.Clone(l.rules), func(r rule) bool { return r.address().Is4() != is4 })
	for i, r := range rules {
		f.set(fmt.Sprint("routing-rule", i+1), r.selector())
	}
}

func (r route) writeForManager(f *ini, key string) {
	via := r.via
	if !via.IsValid() {
		via = defaultRoute(r.to.Addr()).Addr() // 0.0.0.0 or ::
	}
	value := r.to.String() + "," + via.String()
	if r.metric != 0 {
		value += "," + number(r.metric)
	}
	f.set(key, value)
	var options []string
	if r.onLink {
		options = append(options, "onlink=true")
	}
	if r.table != 0 {
		options = append(options, "table="+number(r.table))
	}
	f.set(key+"_options", strings.Join(options, ","))
}
