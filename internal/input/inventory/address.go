package inventory

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// normalAddress returns the one spelling of a host name or an IP address.
func normalAddress(text string) string {
	if ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")); err == nil {
		return ip.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(text), ".")
}

// samePort takes a port that is left to ssh for its usual one.
func samePort(a, b string) bool { return cmp.Or(a, "22") == cmp.Or(b, "22") }

func (inv *Inventory) indexAddresses() {
	inv.byName = map[string][]string{}
	inv.byAddress = map[string][]string{}
	for _, h := range inv.All() {
		name := normalAddress(h.Name)
		address := normalAddress(h.Address)
		inv.byName[name] = append(inv.byName[name], h.Name)
		inv.byAddress[address] = append(inv.byAddress[address], h.Name)
	}
}

// Lookup returns the host that a text names: the one that is listed under exactly that, or else the text is
// [user@]host[:port], where host may be the name or the address of a listed one. A listed host gets its
// own name. A user or port that is written overrides the inventory's.
func (inv *Inventory) Lookup(text string) (Host, error) {
	if inv.listed[text] {
		return inv.Named(text), nil
	}
	written, err := parseReach(text)
	if err != nil {
		return Host{}, err
	}
	h, err := inv.at(written)
	if err != nil {
		return Host{}, fmt.Errorf("%s %w", text, err)
	}
	h.Reach = Reach{User: written.User, Port: written.Port}.over(h.Reach)
	return h, nil
}

// at finds the host for Lookup. Its error is the rest of a sentence about what was written.
func (inv *Inventory) at(written Reach) (Host, error) {
	address := normalAddress(written.Address)
	names := inv.byName[address]
	switch {
	case inv.listed[written.Address]:
		return inv.Named(written.Address), nil
	case len(names) == 1:
		return inv.Named(names[0]), nil
	case names == nil:
		names = inv.byAddress[address]
	}
	if names == nil {
		return inv.Named(written.Address), nil
	}
	var hosts []Host
	for _, name := range names {
		hosts = append(hosts, inv.Named(name))
	}
	if written.Port != "" {
		hosts = narrow(hosts, func(h Host) bool { return samePort(h.Port, written.Port) })
		// Another port of one address often leads to another machine, which must not get this one's values.
		if h := hosts[0]; !samePort(h.Port, written.Port) && (h.Port != "" || len(hosts) > 1) {
			return Host{}, fmt.Errorf("has the address of %s, but another port; if it is that host, write %s:%s, and if not, list it in the inventory",
				strings.Join(names, " and "), h.Name, written.Port)
		}
	}
	if written.User != "" {
		hosts = narrow(hosts, func(h Host) bool { return h.User == written.User })
	}
	if len(hosts) > 1 {
		return Host{}, fmt.Errorf("could be %s; give the name of the one that is meant", strings.Join(namesOf(hosts), " or "))
	}
	return hosts[0], nil
}

// narrow returns the hosts that fit, or all if none does.
func narrow(hosts []Host, fits func(Host) bool) []Host {
	if !slices.ContainsFunc(hosts, fits) {
		return hosts
	}
	return slices.DeleteFunc(hosts, func(h Host) bool { return !fits(h) })
}

func namesOf(hosts []Host) (names []string) {
	for _, h := range hosts {
		names = append(names, h.Name)
	}
	return names
}

// Here returns the host that a machine is, by the first of its names that the inventory lists, or else
// has as an address, or else that a group matches.
func (inv *Inventory) Here(names ...string) (Host, error) {
	if i := slices.IndexFunc(names, func(name string) bool { return inv.listed[name] }); i >= 0 {
		return inv.Named(names[i]), nil
	}
	var hosts []Host
	var doubt error
	for _, name := range names {
		h, err := inv.Lookup(name)
		if h.Listed {
			return h, nil
		}
		doubt = cmp.Or(doubt, err)
		hosts = append(hosts, h)
	}
	return narrow(hosts, func(h Host) bool { return len(h.Groups) > 0 })[0], doubt
}
