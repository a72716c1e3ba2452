package render

import (
	"fmt"
	"math/big"
	"math/bits"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
)

// parseInterface reads an address, alone or with a length or a netmask. After an error the result is not valid.
func parseInterface(text string) netip.Prefix {
	host, length, hasLength := strings.Cut(text, "/")
	address, _ := netip.ParseAddr(host)
	ones, err := strconv.Atoi(length)
	if mask, maskErr := netip.ParseAddr(length); maskErr == nil && mask.Is4() {
		ones = 0
		for _, part := range mask.AsSlice() {
			ones += bits.OnesCount8(part)
		}
	} else if !hasLength {
		ones = address.BitLen()
	} else if err != nil {
		ones = -1
	}
	return netip.PrefixFrom(address, ones)
}

// subnet returns the network of an address, or fails.
func subnet(text string) netip.Prefix {
	parsed := parseInterface(text)
	if !parsed.IsValid() {
		Fail("%s is no address or network", text)
	}
	return parsed.Masked()
}

func compareAddresses(x, y string) int {
	return parseInterface(x).Addr().Compare(parseInterface(y).Addr())
}

func within(networks string) func(netip.Addr) bool {
	return func(address netip.Addr) bool {
		return slices.ContainsFunc(strings.Fields(networks), func(network string) bool { return subnet(network).Contains(address) })
	}
}

// isPrivate is Python's idea of that: all that the internet does not route.
var isPrivate = within("0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/29 192.0.0.170/31 192.0.2.0/24 192.168.0.0/16 " +
	"198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 ::/127 ::ffff:0:0/96 100::/64 2001::/23 2001:db8::/32 fc00::/7 fe80::/10")

// hasOption reports whether an address is of a kind. As in Salt, any address is of an unknown kind.
func hasOption(address netip.Addr, option string) bool {
	switch option {
	case "global", "public":
		return !isPrivate(address)
	case "private":
		return isPrivate(address)
	case "link-local", "linklocal", "ll", "link_local":
		return address.IsLinkLocalUnicast()
	case "loopback", "lo":
		return address.IsLoopback()
	case "multicast":
		return address.IsMulticast()
	case "unspecified":
		return address.IsUnspecified()
	case "site-local", "sl", "site_local":
		return within("fec0::/10")(address)
	case "reserved":
		return within("240.0.0.0/4")(address) || (address.Is6() && !within("2000::/3 fc00::/7 fe80::/9 ff00::/8")(address))
	}
	return true
}

// fitting returns an address in its usual spelling if it has some size in bits and all the options, or else "".
func fitting(text string, size int, options string) string {
	parsed := parseInterface(text)
	lacks := func(option string) bool { return !hasOption(parsed.Addr(), strings.TrimSpace(option)) }
	switch {
	case !parsed.IsValid() || parsed.Addr().BitLen() != size || slices.ContainsFunc(strings.Split(options, ","), lacks):
		return ""
	case strings.Contains(text, "/"):
		return parsed.String()
	}
	return parsed.Addr().String()
}

// addressFilter makes a filter that converts the addresses of a list that fit. A single one that does not fit gives None.
func addressFilter(convert func(string) Value, sizes ...int) Func {
	return func(a Args) Value {
		kept := NewList()
		for _, size := range sizes {
			if version := a.Int(2, "version", 0); version != 0 && (version == 4) != (size == 32) {
				continue
			}
			for _, text := range Texts(listOf(a.List[0])) {
				if address := fitting(text, size, a.Text(1, "options", "")); address != "" {
					kept.Items = append(kept.Items, convert(address))
				}
			}
		}
		if isList(a.List[0]) {
			return kept
		}
		return append(kept.Items, None)[0]
	}
}

func addressTest(sizes ...int) Func {
	return func(a Args) Value {
		return Bool(slices.ContainsFunc(sizes, func(size int) bool { return fitting(Text(a.List[0]), size, a.Text(1, "options", "")) != "" }))
	}
}

func asIs(text string) Value { return Str(text) }

var addressFilters = map[string]Func{
	"filter_by_networks": filterByNetworks,
	"ip_host":            addressFilter(func(text string) Value { return Str(parseInterface(text).String()) }, 32, 128),
	"ipaddr":             addressFilter(asIs, 32, 128),
	"ipv4":               addressFilter(asIs, 32),
	"ipv6":               addressFilter(asIs, 128),
	"ipwrap":             func(a Args) Value { return wrapIPv6(a.List[0]) },
	"is_ip":              addressTest(32, 128),
	"is_ipv4":            addressTest(32),
	"is_ipv6":            addressTest(128),
	"network_hosts":      addressFilter(networkHosts, 32, 128),
	"network_size": addressFilter(func(text string) Value {
		return FromBig(new(big.Int).Lsh(big.NewInt(1), uint(hostBits(subnet(text)))))
	}, 32, 128),
}

func hostBits(network netip.Prefix) int { return network.Addr().BitLen() - network.Bits() }

func networkHosts(text string) Value {
	network := subnet(text)
	if hostBits(network) > 19 {
		Fail("%s has too many hosts to list", text)
	}
	var hosts []string
	for address := network.Addr(); network.Contains(address); address = address.Next() {
		isSpecial := address == network.Addr() || (address.Is4() && !network.Contains(address.Next()))
		if !isSpecial || hostBits(network) < 2 {
			hosts = append(hosts, address.String())
		}
	}
	return Strs(hosts...)
}

func wrapIPv6(v Value) Value {
	if isList(v) {
		return mapItems(v, wrapIPv6)
	}
	if fitting(Text(v), 128, "") != "" {
		return Str("[" + Text(v) + "]")
	}
	return v
}

func filterByNetworks(a Args) Value {
	if a.Need(1, "networks") == None {
		return a.List[0]
	}
	isInside := within(strings.Join(Texts(a.Need(1, "networks")), " "))
	keep := func(list Value) Value {
		return Strs(slices.DeleteFunc(Texts(list), func(text string) bool { return !isInside(subnet(text).Addr()) })...)
	}
	if !isDict(a.List[0]) {
		return keep(a.List[0])
	}
	kept := &Dict{}
	for link, list := range AsDict(a.List[0]).All() {
		kept.Set(link, keep(list))
	}
	return kept
}

func netmask(network netip.Prefix) Str {
	return Str(net.IP(net.CIDRMask(network.Bits(), network.Addr().BitLen())).String())
}

func broadcast(network netip.Prefix) Str {
	address := network.Addr().AsSlice()
	for i, part := range net.CIDRMask(network.Bits(), network.Addr().BitLen()) {
		address[i] |= ^part
	}
	return Str(net.IP(address).String())
}

func reverseName(text string) string {
	address := subnet(text).Addr()
	name := "ip6.arpa"
	if address.Is4() {
		name = "in-addr.arpa"
	}
	for _, part := range address.AsSlice() {
		if address.Is4() {
			name = fmt.Sprintf("%d.%s", part, name)
		} else {
			name = fmt.Sprintf("%x.%x.%s", part&15, part>>4, name)
		}
	}
	return name
}

// addressFunctions calculate with addresses.
var addressFunctions = map[string]Func{
	"network.calc_net": func(a Args) Value {
		text := Text(a.Need(0, "ip_addr")) + "/" + a.Text(1, "netmask", "")
		return Str(subnet(strings.TrimSuffix(text, "/")).String())
	},
	"network.convert_cidr": func(a Args) Value {
		network := subnet(Text(a.Need(0, "cidr")))
		return (&Dict{}).Put("network", Str(network.Addr().String())).Put("netmask", netmask(network)).Put("broadcast", broadcast(network))
	},
	"network.ip_in_subnet": func(a Args) Value {
		return Bool(subnet(Text(a.Need(1, "cidr"))).Contains(parseInterface(Text(a.Need(0, "ip_addr"))).Addr()))
	},
	"network.is_loopback": func(a Args) Value { return Bool(subnet(Text(a.Need(0, "ip_addr"))).Addr().IsLoopback()) },
	"network.is_private":  func(a Args) Value { return Bool(isPrivate(subnet(Text(a.Need(0, "ip_addr"))).Addr())) },
	"network.reverse_ip":  onText(reverseName),
}
