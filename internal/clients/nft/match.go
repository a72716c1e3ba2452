package nft

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// SSH is the port that stands for all of sshd's.
const SSH = "ssh"

// portRange includes both ends.
type portRange struct{ first, last int }

func parsePorts(text string) (portRange, error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	low, errLow := strconv.ParseUint(first, 10, 16)
	high, errHigh := strconv.ParseUint(last, 10, 16)
	if errLow != nil || errHigh != nil || low == 0 || low > high {
		return portRange{}, fmt.Errorf(`%q is not a port from 1 to 65535, a range such as "8000-8100", or "ssh"`, text)
	}
	return portRange{int(low), int(high)}, nil
}

func (p portRange) String() string {
	if p.first == p.last {
		return strconv.Itoa(p.first)
	}
	return fmt.Sprintf("%d-%d", p.first, p.last)
}

// portSet spells the numbers among some valid ports. Ranges that overlap are joined, since nft refuses them.
func portSet(ports []string) []string {
	var ranges []portRange
	for _, text := range ports {
		if one, err := parsePorts(text); err == nil {
			ranges = append(ranges, one)
		}
	}
	slices.SortFunc(ranges, func(a, b portRange) int { return cmp.Compare(a.first, b.first) })
	var items []string
	for len(ranges) > 0 {
		joined := ranges[0]
		for len(ranges) > 0 && ranges[0].first <= joined.last {
			joined.last = max(joined.last, ranges[0].last)
			ranges = ranges[1:]
		}
		items = append(items, joined.String())
	}
	return items
}

// addressRange includes both ends.
type addressRange struct{ first, last netip.Addr }

func parseAddresses(text string) (addressRange, error) {
	if prefix, err := netip.ParsePrefix(text); err == nil && !prefix.Addr().Is4In6() {
		if prefix != prefix.Masked() {
			return addressRange{}, fmt.Errorf("%q could be one address or its network; write %q or %q", text, prefix.Addr(), prefix.Masked())
		}
		return addressRange{prefix.Addr(), lastOf(prefix)}, nil
	}
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	low, errLow := netip.ParseAddr(first)
	high, errHigh := netip.ParseAddr(last)
	found := addressRange{low.Unmap(), high.Unmap()}
	if errLow != nil || errHigh != nil || low.Zone()+high.Zone() != "" || found.first.Is4() != found.last.Is4() || found.last.Less(found.first) {
		return found, fmt.Errorf(`%q is not an IP address, a network such as "10.0.0.0/8", or a range such as "10.0.0.5-10.0.0.9"`, text)
	}
	return found, nil
}

func lastOf(prefix netip.Prefix) netip.Addr {
	raw := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < len(raw)*8; bit++ {
		raw[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(raw) // its length is an address's
	return last
}

func (a addressRange) String() string {
	if a.first == a.last {
		return a.first.String()
	}
	for bits := range a.first.BitLen() {
		if prefix := netip.PrefixFrom(a.first, bits); prefix == prefix.Masked() && lastOf(prefix) == a.last {
			return prefix.String()
		}
	}
	return a.first.String() + "-" + a.last.String()
}

// addressSet spells those of some valid addresses that are of one family, "ip" or "ip6". Ranges that overlap are joined.
func addressSet(addresses []string, family string) []string {
	var ranges []addressRange
	for _, text := range addresses {
		if one, err := parseAddresses(text); err == nil && one.first.Is4() == (family == "ip") {
			ranges = append(ranges, one)
		}
	}
	slices.SortFunc(ranges, func(a, b addressRange) int { return a.first.Compare(b.first) })
	var items []string
	for len(ranges) > 0 {
		joined := ranges[0]
		for len(ranges) > 0 && ranges[0].first.Compare(joined.last) <= 0 {
			if joined.last.Less(ranges[0].last) {
				joined.last = ranges[0].last
			}
			ranges = ranges[1:]
		}
		items = append(items, joined.String())
	}
	return items
}

// protocolNumbers spares the rules from /etc/protocols, which a machine may lack.
func protocolNumbers(name string) ([]int, error) {
	known := map[string][]int{
		"icmp": {1, 58}, "igmp": {2}, "ipip": {4}, "tcp": {6}, "udp": {17}, "gre": {47}, "esp": {50}, "ah": {51}, "ospf": {89}, "vrrp": {112}, "sctp": {132},
	}
	if numbers := known[name]; numbers != nil {
		return numbers, nil
	}
	number, err := strconv.ParseUint(name, 10, 8)
	if err != nil {
		return nil, fmt.Errorf("%q is not tcp, udp, sctp, icmp, igmp, ipip, gre, esp, ah, ospf, vrrp or a protocol's number", name)
	}
	return []int{int(number)}, nil
}

// set spells one or more values as nft prints them.
func set(items []string) string {
	if len(items) == 1 {
		return items[0]
	}
	return "{ " + strings.Join(items, ", ") + " }"
}

func spellNumbers(numbers []int) []string {
	var items []string
	for _, number := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		items = append(items, strconv.Itoa(number))
	}
	return items
}
