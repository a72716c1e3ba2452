// Package inventory says which hosts there are, how to reach each, and which values it gets. It
// reads its own HCL or the same as JSON, a Salt roster, and a plain list of hosts.
package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"

	"trueup/internal/lang"
)

// DefaultName is the inventory that a directory of states has without being told. It is never a state.
const DefaultName = "inventory.hcl"

// Inventory is a fleet. The zero Inventory has no hosts, and gives none any values.
type Inventory struct {
	Path string

	top    layer
	groups []layer
	hosts  []layer
}

// Reach is how ssh gets to a host. What is empty is left to ssh's own configuration.
type Reach struct {
	Address, User, Port, IdentityFile string
	// Sudo is nil unless the inventory sets it.
	Sudo *bool
}

// over fills the gaps in r from a weaker layer.
func (r Reach) over(under Reach) Reach {
	return Reach{
		Address:      cmp.Or(r.Address, under.Address),
		User:         cmp.Or(r.User, under.User),
		Port:         cmp.Or(r.Port, under.Port),
		IdentityFile: cmp.Or(r.IdentityFile, under.IdentityFile),
		Sudo:         cmp.Or(r.Sudo, under.Sudo),
	}
}

// layer is the top level, a group or a host.
type layer struct {
	// name is empty at the top level, and origin is what messages call the layer.
	name, origin string
	Reach
	// match is a group's globs, and groups those that a host names itself.
	match, groups []string
	values        []lang.Entry
	files         []valueFile
	rng           hcl.Range
}

// valueFile is a file of values, and the place that names it.
type valueFile struct {
	path string
	rng  hcl.Range
}

// Host is one machine.
type Host struct {
	Name string
	Reach
	Groups []string
	// Listed means that the inventory names the host. Listing is the name that it has there.
	Listed  bool
	Listing string

	layers []layer
}

// parseReach reads [user@]host[:port], where an IPv6 address is bare, or in brackets before a port.
func parseReach(text string) (r Reach, err error) {
	r.Address = text
	if at := strings.LastIndexByte(text, '@'); at >= 0 {
		r.User = text[:at]
		r.Address = text[at+1:]
	}
	if address, port, splitErr := net.SplitHostPort(r.Address); splitErr == nil {
		r.Address = address
		r.Port = port
		if port == "" {
			return r, fmt.Errorf("%q ends in a colon, but has no port", text)
		}
	}
	r.Address = strings.TrimSuffix(strings.TrimPrefix(r.Address, "["), "]")
	return r, nil
}

// check refuses what ssh, or a ProxyCommand, could take for anything but a name.
func (r Reach) check() error {
	odd := func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("._-:%+/=@", c)
	}
	port, err := strconv.Atoi(cmp.Or(r.Port, "22"))
	switch {
	case r.Address == "":
		return errors.New("it has no host name")
	case r.Address[0] == '-' || strings.HasPrefix(r.User, "-"):
		return errors.New("a name that begins with - would be taken for an option of ssh; give the host an address in an inventory")
	case strings.ContainsFunc(r.Address, odd) || strings.ContainsFunc(strings.ReplaceAll(r.User, `\`, ""), odd):
		return errors.New("write it as [user@]host[:port]; to pick hosts of an inventory by a glob, use --limit")
	case err != nil || port < 1 || port > 65535:
		return fmt.Errorf("its port is %q, not a number from 1 to 65535", r.Port)
	}
	return nil
}

// Named returns a host under its bare name, whether or not the inventory lists it.
func (inv *Inventory) Named(name string) Host {
	h := Host{Name: name, Groups: []string{}, layers: []layer{inv.top}}
	var own layer
	if i := indexOf(inv.hosts, name); i >= 0 {
		own = inv.hosts[i]
		h.Listed = true
	}
	for _, group := range inv.groups {
		if slices.Contains(own.groups, group.name) || group.matches(name) {
			h.Groups = append(h.Groups, group.name)
			h.layers = append(h.layers, group)
		}
	}
	h.Listed = h.Listed || slices.Contains(inv.plainMatches(), name)
	if h.Listed {
		h.Listing = name
	}
	h.layers = append(h.layers, own)
	h.Address = name
	for _, l := range h.layers {
		h.Reach = l.over(h.Reach)
	}
	return h
}

// indexOf returns the index of the layer with a name, or -1.
func indexOf(layers []layer, name string) int {
	return slices.IndexFunc(layers, func(l layer) bool { return l.name == name })
}

// matches reports whether one of a group's globs matches a host's name.
func (l layer) matches(name string) bool {
	return slices.ContainsFunc(l.match, func(glob string) bool { return matches(glob, name) })
}

func matches(glob, name string) bool {
	matched, _ := path.Match(strings.ToLower(glob), strings.ToLower(name)) // globs are checked when they are read
	return matched
}

// Here returns the host that a machine is, by the first of its names that the inventory lists, or
// else that a group matches.
func (inv *Inventory) Here(names ...string) Host {
	best := inv.Named(names[0])
	for _, name := range names {
		h := inv.Named(name)
		if h.Listed {
			return h
		}
		if len(best.Groups) == 0 && len(h.Groups) > 0 {
			best = h
		}
	}
	return best
}

// Knows reports whether the inventory says anything of this host, or else treats all hosts alike.
func (inv *Inventory) Knows(h Host) bool {
	return h.Listed || len(h.Groups) > 0 || len(inv.hosts)+len(inv.groups) == 0
}

// plainMatches lists the entries of the groups' match that have no wildcard, and so name a host.
func (inv *Inventory) plainMatches() (names []string) {
	for _, group := range inv.groups {
		for _, glob := range group.match {
			if !strings.ContainsAny(glob, `*?[\`) {
				names = append(names, glob)
			}
		}
	}
	return names
}

// Names lists the hosts that have a block, and then those that only a group names.
func (inv *Inventory) Names() (names []string) {
	for _, h := range inv.hosts {
		names = append(names, h.name)
	}
	for _, name := range inv.plainMatches() {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Files lists the inventory's own file and its files of values, which hold what is meant for other hosts too.
func (inv *Inventory) Files() (paths []string) {
	if inv.Path != "" {
		paths = append(paths, inv.Path)
	}
	for _, l := range slices.Concat([]layer{inv.top}, inv.groups, inv.hosts) {
		for _, file := range l.files {
			paths = append(paths, file.path)
		}
	}
	return paths
}
