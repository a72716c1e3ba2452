package render

import (
	"cmp"
	"encoding/hex"
	"math/bits"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
)

// networkFunctions returns the functions that look at the machine's links and routes.
func (m *Minion) networkFunctions() map[string]Func {
	ofLink := func(key string, otherwise Value) Func {
		return func(a Args) Value { return Traverse(interfaces(), Text(a.Need(0, "iface"))+"/"+key, "/", otherwise) }
	}
	return map[string]Func{
		"network.default_route": func(a Args) Value {
			return NewList(slices.DeleteFunc(routes(a).Items, func(route Value) bool { return !isDefaultRoute(route) })...)
		},
		"network.get_fqdn":     func(Args) Value { return Str(m.Grain("fqdn")) },
		"network.hw_addr":      ofLink("hwaddr", Str("")),
		"network.hwaddr":       ofLink("hwaddr", Str("")),
		"network.in_subnet":    func(a Args) Value { return Bool(m.matchAddress(Text(a.Need(0, "cidr")))) },
		"network.interface":    ofLink("inet", Bool(false)),
		"network.interface_ip": ofLink("inet/0/address", Str("")),
		"network.interfaces":   func(Args) Value { return interfaces() },
		"network.ipaddrs6":     m.ipAddresses("6"),
		"network.routes":       func(a Args) Value { return routes(a) },
		"network.subnets":      func(a Args) Value { return subnets(32, a.Get(0, "interfaces", None)) },
		"network.subnets6":     func(Args) Value { return subnets(128, None) },
	}
}

func prefixesOf(link net.Interface) (prefixes []netip.Prefix) {
	addresses, _ := link.Addrs() // after an error, the link has none
	for _, address := range addresses {
		prefixes = append(prefixes, parseInterface(address.String()))
	}
	return prefixes
}

func interfaces() *Dict {
	all := &Dict{}
	for _, link := range must(net.Interfaces()) {
		own := (&Dict{}).Put("up", Bool(link.Flags&net.FlagUp != 0)).Put("hwaddr", Str(cmp.Or(link.HardwareAddr.String(), "00:00:00:00:00:00")))
		for _, prefix := range prefixesOf(link) {
			family := "inet"
			entry := (&Dict{}).Put("address", Str(prefix.Addr().String()))
			if prefix.Addr().Is6() {
				family = "inet6"
				entry.Put("prefixlen", Str(strconv.Itoa(prefix.Bits()))).Put("scope", scopeOf(prefix.Addr()))
			} else {
				entry.Put("netmask", netmask(prefix)).Put("broadcast", None).Put("label", Str(link.Name))
				if link.Flags&net.FlagBroadcast != 0 {
					entry.Put("broadcast", broadcast(prefix))
				}
			}
			own.Put(family, extended(cmp.Or(own.Get(Str(family)), None), entry))
		}
		all.Put(link.Name, own)
	}
	return all
}

func scopeOf(address netip.Addr) Str {
	switch {
	case address.IsLoopback():
		return "host"
	case address.IsLinkLocalUnicast():
		return "link"
	}
	return "global"
}

func subnets(size int, links Value) Value {
	var found []netip.Prefix
	for _, link := range must(net.Interfaces()) {
		for _, prefix := range prefixesOf(link) {
			if prefix.Addr().BitLen() == size && !prefix.Addr().IsLoopback() && (links == None || Contains(listOf(links), Str(link.Name))) {
				found = append(found, prefix.Masked())
			}
		}
	}
	slices.SortFunc(found, netip.Prefix.Compare)
	list := NewList()
	for _, network := range slices.Compact(found) {
		list.Items = append(list.Items, Str(network.String()))
	}
	return list
}

// kernelAddress reads an address of the kernel's tables of routes, which have those of IPv4 backwards.
func kernelAddress(digits string) Str {
	address, _ := hex.DecodeString(digits) // the kernel writes only digits
	if len(address) == net.IPv4len {
		slices.Reverse(address)
	}
	return Str(net.IP(address).String())
}

// routes is network.routes.
func routes(a Args) *List {
	all := NewList()
	add := func(family string, destination, gateway, mask Str, flags, link string) {
		set, _ := strconv.ParseUint(flags, 16, 32) // the kernel writes only digits
		letters := ""
		for set &= 7; set != 0; set &= set - 1 {
			letters += string("UGH"[bits.TrailingZeros64(set)])
		}
		if letters != "" && a.Text(0, "family", family) == family {
			all.Items = append(all.Items, (&Dict{}).Put("addr_family", Str(family)).Put("destination", destination).
				Put("gateway", gateway).Put("netmask", mask).Put("flags", Str(letters)).Put("interface", Str(link)))
		}
	}
	for line := range strings.Lines(readTrimmed("/proc/net/route")) {
		if f := strings.Fields(line); len(f) > 7 && f[0] != "Iface" {
			add("inet", kernelAddress(f[1]), kernelAddress(f[2]), kernelAddress(f[7]), f[3], f[0])
		}
	}
	for line := range strings.Lines(readTrimmed("/proc/net/ipv6_route")) {
		if f := strings.Fields(line); len(f) > 9 {
			length, _ := strconv.ParseInt(f[1], 16, 0) // the kernel writes only digits
			add("inet6", kernelAddress(f[0])+"/"+Str(Text(Int(length))), kernelAddress(f[4]), "", f[8], f[9])
		}
	}
	return all
}

func isDefaultRoute(route Value) bool {
	destination := AsDict(route).Get(Str("destination"))
	return destination == Str("::/0") || (destination == Str("0.0.0.0") && AsDict(route).Get(Str("netmask")) == destination)
}
