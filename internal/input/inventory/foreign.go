package inventory

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"trueup/internal/lang"
)

// File is one file of an inventory. Its text is normalised.
type File struct {
	Path string
	Text []byte
}

// Format translates inventories that follow another tool's rules, which is Ansible's.
type Format interface {
	// Claims reports whether a file is in this format.
	Claims(file File) bool
	// Read reads the claimed files, with the group_vars and host_vars that are in dir. It decrypts nothing.
	Read(files []File, dir string) Foreign
}

// Foreign is the part of an inventory that a Format has read. Its methods take a host by its name and all
// of its groups, since the other parts may add hosts and groups. What they return has each value once, at
// the level that has won by the other tool's rules.
type Foreign interface {
	// Groups are in the order of their precedence, the weakest first.
	Groups() []Declared
	Hosts() []Declared
	// Settings decrypts nothing.
	Settings(host string, groups []string) Settings
	// Values with noSecrets decrypts nothing, and reports whether it has left anything out for that.
	Values(host string, groups []string, noSecrets bool) (values []ForeignValue, hasUnopened bool)
	// Private lists further files that must not travel.
	Private() []string
	// Diagnostics returns all that has been found wrong since it was last called.
	Diagnostics() hcl.Diagnostics
}

// Declared is a group or a host of a Foreign.
type Declared struct {
	Name string
	// Groups are those that it is directly in.
	Groups []string
	// After and Batch are a group's.
	After []string
	Batch string
	Range hcl.Range
}

// Level is the top level, which is its zero value, or a group, or the host itself.
type Level struct {
	Group  string
	IsHost bool
}

// Settings is what a Foreign says of a host, besides its values.
type Settings struct {
	Reach   map[Level]Reach
	Exports map[Level][]lang.Entry
	// SSHOptions, HasNoAddress and Unreachable are as in Host.
	HasNoAddress bool
	SSHOptions   []string
	Unreachable  string
	// Unopened are the host's encrypted files. Values reports one that changes a setting.
	Unopened []Unopened
}

// Unopened is an encrypted file of a Foreign.
type Unopened struct {
	// Path is relative to the inventory's directory.
	Path string
	// IsForSecrets means that its name sets it apart from the files that have the settings.
	IsForSecrets bool
}

// doubt says why a command that decrypts nothing must not connect to the host, or is "".
func (s Settings) doubt() string {
	for _, file := range s.Unopened {
		if !file.IsForSecrets {
			return "the encrypted " + file.Path + " may say how to reach it, and this command decrypts nothing; " +
				"keep settings in a plain file, and secrets in group_vars/NAME/vault.yml or host_vars/NAME/vault.yml"
		}
	}
	return ""
}

// warnOfUnopened names the encrypted files that a command which decrypts nothing takes to have no settings.
func (r *Reader) warnOfUnopened(inv *Inventory) {
	if inv.foreign == nil {
		return
	}
	paths := map[string]bool{}
	for _, h := range inv.All() {
		for _, file := range inv.foreign.Settings(h.key, h.Groups).Unopened {
			paths[file.Path] = true
		}
	}
	const shown = 5
	names := slices.Sorted(maps.Keys(paths))
	if len(names) > shown {
		names = append(names[:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	if len(names) > 0 {
		r.report(hcl.Diagnostics{{
			Severity: hcl.DiagWarning, Summary: "Encrypted files are not read",
			Detail: "A setting such as ansible_host has no effect in " + strings.Join(names, ", ") + ". `trueup validate --all-hosts` checks that there is none.",
		}})
	}
}

// ForeignValue is one of a host's values.
type ForeignValue struct {
	lang.Entry
	Level Level
}

// adopt makes the groups and hosts of a Foreign the inventory's first.
func (r *Reader) adopt(inv *Inventory, foreign Foreign) {
	inv.foreign = foreign
	inv.files = append(inv.files, foreign.Private()...)
	for _, group := range foreign.Groups() {
		l := groupLayer(group.Name, group.Range)
		l.groups = group.Groups
		l.after = group.After
		if group.Batch != "" {
			l.batch = r.batch(group.Batch, group.Range)
		}
		r.addGroup(inv, l)
	}
	for _, h := range foreign.Hosts() {
		l := hostLayer(h.Name, h.Range)
		l.groups = h.Groups
		r.addHost(inv, l)
	}
}

// foreignValues returns a host's values from the Foreign, by level.
func (r *Reader) foreignValues(h Host) (byLevel map[Level][]lang.Entry, hasUnopened bool) {
	if h.foreign == nil {
		return nil, false
	}
	values, hasUnopened := h.foreign.Values(h.key, h.Groups, r.NoSecrets)
	r.report(h.foreign.Diagnostics())
	byLevel = map[Level][]lang.Entry{}
	for _, v := range values {
		r.secrets.Learn(v.Value)
		byLevel[v.Level] = append(byLevel[v.Level], v.Entry)
	}
	return byLevel, hasUnopened
}
