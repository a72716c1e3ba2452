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

	"trueup/internal/diag"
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
	// Sudo is nil unless it has been said.
	Sudo *bool
}

func (r Reach) over(under Reach) Reach {
	return Reach{
		cmp.Or(r.Address, under.Address), cmp.Or(r.User, under.User), cmp.Or(r.Port, under.Port),
		cmp.Or(r.IdentityFile, under.IdentityFile), cmp.Or(r.Sudo, under.Sudo),
	}
}

// layer is the top level, a group or a host.
type layer struct {
	// name is empty at the top level, and origin is how people would call it.
	name, origin string
	Reach
	// match is a group's globs, and groups those that a host names itself.
	match, groups []string
	values        []lang.Entry
	files         []valueFile
	rng           hcl.Range
}

type valueFile struct {
	path string
	rng  hcl.Range
}

// Host is one machine.
type Host struct {
	Name string
	Reach
	Groups []string
	// Listed means that the inventory names it, as Listing.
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
	switch port, err := strconv.Atoi(cmp.Or(r.Port, "22")); {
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
	if i := slices.IndexFunc(inv.hosts, func(l layer) bool { return l.name == name }); i >= 0 {
		own = inv.hosts[i]
		h.Listed = true
	}
	for _, group := range inv.groups {
		if slices.Contains(own.groups, group.name) || slices.ContainsFunc(group.match, func(glob string) bool { return matches(glob, name) }) {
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

func matches(glob, name string) bool {
	matched, _ := path.Match(strings.ToLower(glob), strings.ToLower(name)) // globs are checked when they are read
	return matched
}

// Here returns the host that a machine is, by the first of its names that the inventory lists, or else that a group matches.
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

// Knows reports whether the inventory says anything of this host, or else tells no hosts apart.
func (inv *Inventory) Knows(h Host) bool {
	return h.Listed || len(h.Groups) > 0 || len(inv.hosts)+len(inv.groups) == 0
}

// plainMatches lists what groups match that is no glob, and so names a host.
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

// Select returns the hosts that were given as [user@]host[:port], or with none all of the inventory's.
// Each limit is a list of globs and groups, with commas; one after a ! takes hosts away.
func (inv *Inventory) Select(given, limits []string) ([]Host, error) {
	if len(given) == 0 {
		given = inv.Names()
	}
	var hosts []Host
	for _, text := range given {
		h := inv.Named(text)
		if !h.Listed {
			written, err := parseReach(text)
			if err != nil {
				return nil, err
			}
			if slices.ContainsFunc(inv.groups, func(g layer) bool { return g.name == text }) {
				return nil, fmt.Errorf("%s is a group; to pick its hosts, use --limit %s", text, text)
			}
			h = inv.Named(written.Address)
			written.Address = ""
			h.Name = text
			h.Reach = written.over(h.Reach)
		}
		if err := h.check(); err != nil {
			return nil, fmt.Errorf("the host %q: %w", text, err)
		}
		if !slices.ContainsFunc(hosts, func(other Host) bool { return other.Name == h.Name }) {
			hosts = append(hosts, h)
		}
	}
	if hosts == nil {
		return nil, errors.New("there are no hosts; name some, or give an --inventory that lists them")
	}
	return inv.limit(hosts, limits)
}

func (inv *Inventory) limit(hosts []Host, limits []string) ([]Host, error) {
	wanted := map[string]bool{}
	unwanted := map[string]bool{}
	for _, term := range strings.Split(strings.Join(limits, ","), ",") {
		if limits == nil {
			return hosts, nil
		}
		pattern, negated := strings.CutPrefix(strings.TrimSpace(term), "!")
		names := inv.Names()
		found := false
		for _, h := range hosts {
			names = append(names, h.Groups...)
			if !matches(pattern, h.Name) && !matches(pattern, h.Address) && !slices.Contains(h.Groups, pattern) {
				continue
			}
			found = true
			if negated {
				unwanted[h.Name] = true
			} else {
				wanted[h.Name] = true
			}
		}
		// A misspelt exclusion would push to just the hosts that were to be spared.
		if !found {
			return nil, fmt.Errorf("--limit %q matches no host, and no group that has one.%s", term, diag.Suggest(pattern, names))
		}
	}
	hosts = slices.DeleteFunc(hosts, func(h Host) bool { return unwanted[h.Name] || (len(wanted) > 0 && !wanted[h.Name]) })
	if len(hosts) == 0 {
		return nil, errors.New("--limit leaves no host")
	}
	return hosts, nil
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
