package resource

import (
	"fmt"
	"strings"
)

// Kind is a class of things on a machine. Its values are stored, so they never change.
type Kind string

// The kinds that the engine refers to, that more than one type does, or that have a wording of their own.
const (
	Path          Kind = "path"
	Package       Kind = "package"
	Unit          Kind = "unit"
	UnitFile      Kind = "unit file"
	User          Kind = "user"
	Group         Kind = "group"
	Mount         Kind = "mount point"
	Reboot        Kind = "reboot"
	Alternative   Kind = "alternative"
	Archive       Kind = "archive"
	Block         Kind = "block"
	AuthorizedKey Kind = "authorized key"
	Password      Kind = "password"
	// UserDefined is the kind of all that the types of type blocks manage.
	UserDefined Kind = "thing"
)

// RefreshedByBoot reports whether booting the machine does all that a refresh of such a thing would.
func (k Kind) RefreshedByBoot() bool { return k == Unit || k == Reboot }

// Thing is the identity of something on the machine, under its real name and not a block's label.
// Two things are the same if they are ==. It is a stored format.
type Thing struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"`
	// Path is the file or directory that the thing is in, if its name alone does not tell it from others.
	Path string `json:"path,omitempty"`
	// User is whose it is, likewise.
	User string `json:"user,omitempty"`
	// Type is the name of the type block, for a thing that is UserDefined.
	Type string `json:"type,omitempty"`
}

// Named returns the thing of this kind with the given name.
func (k Kind) Named(name string) Thing { return Thing{Kind: k, Name: name} }

// In returns the thing as one that is within a file or a directory.
func (t Thing) In(path string) Thing {
	t.Path = path
	return t
}

// String words the thing for messages and for --forget. Debts are filed under it, so a wording
// never changes. Nothing reads it back.
func (t Thing) String() string {
	switch {
	case t.Kind == UserDefined:
		return strings.TrimSpace(t.Type + " " + t.Name)
	case t.Kind == Archive:
		return fmt.Sprintf("archive named %q in %s", t.Name, t.Path)
	case t.Kind == Block:
		return fmt.Sprintf("block %q in %s", t.Name, t.Path)
	case t.Kind == AuthorizedKey:
		return "key " + t.Name + " of " + t.User + t.Path
	case t.Kind == Alternative && t.Path != "":
		return "alternative " + t.Name + " " + t.Path
	case t.Path != "":
		return string(t.Kind) + " " + t.Name + " in " + t.Path
	}
	return strings.TrimSuffix(string(t.Kind)+" "+t.Name, " ")
}
