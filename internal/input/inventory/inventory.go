// Package inventory says which hosts there are, how to reach each, and which values it gets. It
// reads its own HCL or the same as JSON, a Salt roster, a plain list of hosts, what a Format
// translates, and a directory of those.
package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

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

	// groupAt and hostAt are indexes into groups and hosts, by name.
	groupAt, hostAt map[string]int
	// names are those of all listed hosts, and listed has the same.
	names  []string
	listed map[string]bool
	// matchedByName has the groups that match a name, in lower case, without a wildcard. globs has the other matches.
	matchedByName map[string][]int
	globs         []globMatch
	waits         []wait
	// byName and byAddress have the listed hosts by the normalAddress of each.
	byName, byAddress map[string][]string

	// foreign is nil unless a Format has read a part.
	foreign Foreign
	// decryptsNothing means that no Layers will follow, to find a setting in an encrypted file.
	decryptsNothing bool
	// dirs are the directories that belong to it whole, and files all that is in them.
	dirs, files    []string
	commandTimeout time.Duration
}

func newInventory(path string) *Inventory {
	return &Inventory{Path: path, top: layer{origin: "the top level"}, groupAt: map[string]int{}, hostAt: map[string]int{}}
}

func (inv *Inventory) layers() []layer { return slices.Concat([]layer{inv.top}, inv.groups, inv.hosts) }

// Reach is how ssh gets to a host. What is empty is left to ssh's own configuration.
type Reach struct {
	Address, User, Port, IdentityFile string
	// Sudo is nil unless the inventory sets it.
	Sudo *bool
	// LoginCheck is nil unless the inventory sets it. With false, a push does not try a new login.
	LoginCheck *bool
}

// over fills the gaps in r from a weaker layer.
func (r Reach) over(under Reach) Reach {
	return Reach{
		Address:      cmp.Or(r.Address, under.Address),
		User:         cmp.Or(r.User, under.User),
		Port:         cmp.Or(r.Port, under.Port),
		IdentityFile: cmp.Or(r.IdentityFile, under.IdentityFile),
		Sudo:         cmp.Or(r.Sudo, under.Sudo),
		LoginCheck:   cmp.Or(r.LoginCheck, under.LoginCheck),
	}
}

// layer is the top level, a group or a host.
type layer struct {
	// name is empty at the top level, and origin is what messages call the layer.
	name, origin string
	Reach
	// groups are those that a host or a group is in, besides any that match it.
	groups []string
	// match, children, after and batch are a group's.
	match, children, after []string
	batch                  string
	exports                []lang.Entry
	// sources give its values, the weakest first.
	sources []source
	level   Level
	rng     hcl.Range
}

func groupLayer(name string, at hcl.Range) layer {
	return layer{name: name, origin: "the group " + name, level: Level{Group: name}, rng: at}
}

func hostLayer(name string, at hcl.Range) layer {
	return layer{name: name, origin: "the host " + name, level: Level{IsHost: true}, rng: at}
}

// source is values that are written out, or a file of them, or a command.
type source struct {
	entries []lang.Entry
	file    valueFile
	command *valueCommand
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
	// Groups are all that it is in, directly or by nesting, the weakest first.
	Groups []string
	// Exports is what other hosts may read of it. It is an object, never null, and has nothing sensitive.
	Exports cty.Value
	// Listed means that the inventory names the host. Listing is the name that it has there.
	Listed  bool
	Listing string

	// SSHOptions are further options for ssh, each as its -o takes it.
	SSHOptions []string
	// Unreachable says why the inventory's way to the host cannot be followed. It is "" if it can.
	Unreachable string

	// HasNoAddress means that its address cannot be worked out, so that Address is only its name.
	HasNoAddress bool
	// IsSupposed means that it stands for hosts that are not known, in a check.
	IsSupposed bool

	// key is the name that it was looked up by.
	key            string
	layers         []*layer
	foreign        Foreign
	commandTimeout time.Duration
}

// Check returns an error if ssh cannot be run for the host. Select returns only hosts that pass.
func (h Host) Check() error {
	if h.Unreachable != "" {
		return fmt.Errorf("the host %q: %w", h.Name, errors.New(h.Unreachable))
	}
	if err := h.check(); err != nil {
		return fmt.Errorf("the host %q: %w", h.Name, err)
	}
	return nil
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
	h := Host{Name: name, Groups: []string{}, layers: []*layer{&inv.top}, key: name, foreign: inv.foreign, commandTimeout: inv.commandTimeout}
	for _, i := range inv.groupsOf(name) {
		h.Groups = append(h.Groups, inv.groups[i].name)
		h.layers = append(h.layers, &inv.groups[i])
	}
	if i, ok := inv.hostAt[name]; ok {
		h.layers = append(h.layers, &inv.hosts[i])
	} else {
		h.layers = append(h.layers, new(hostLayer(name, hcl.Range{})))
	}
	var foreign Settings
	if inv.foreign != nil {
		foreign = inv.foreign.Settings(name, h.Groups)
	}
	h.SSHOptions = foreign.SSHOptions
	h.Unreachable = foreign.Unreachable
	if inv.decryptsNothing {
		h.Unreachable = cmp.Or(h.Unreachable, foreign.doubt())
	}
	if inv.listed[name] {
		h.Listed = true
		h.Listing = name
	}
	h.Address = name
	exports := map[string]cty.Value{}
	for _, l := range h.layers {
		h.Reach = l.over(foreign.Reach[l.level].over(h.Reach))
		for _, entry := range slices.Concat(foreign.Exports[l.level], l.exports) {
			if under, ok := exports[entry.Name]; ok {
				entry.Value = lang.DeepMerge(under, entry.Value)
			}
			exports[entry.Name] = entry.Value
		}
	}
	h.HasNoAddress = foreign.HasNoAddress && h.Address == name
	h.Exports = cty.ObjectVal(exports)
	return h
}

// All returns the listed hosts, in the order of Names.
func (inv *Inventory) All() []Host {
	hosts := make([]Host, len(inv.names))
	for i, name := range inv.names {
		hosts[i] = inv.Named(name)
	}
	return hosts
}

// Knows reports whether the inventory says anything of this host, or else treats all hosts alike.
func (inv *Inventory) Knows(h Host) bool {
	return h.Listed || len(h.Groups) > 0 || len(inv.hosts)+len(inv.groups) == 0
}

// Names lists the hosts that have a block, and then those that only a group names.
func (inv *Inventory) Names() []string { return slices.Clone(inv.names) }

// Files lists the inventory's own files and its files of values, which hold what is meant for other hosts too.
func (inv *Inventory) Files() (paths []string) {
	if inv.Path != "" {
		paths = append(paths, inv.Path)
	}
	for _, l := range inv.layers() {
		for _, s := range l.sources {
			if s.file.path != "" {
				paths = append(paths, s.file.path)
			}
		}
	}
	return append(paths, inv.files...)
}

// Dirs lists the directories that hold nothing but the inventory's Files.
func (inv *Inventory) Dirs() []string { return inv.dirs }
