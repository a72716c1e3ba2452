package resource

import (
	"context"

	"trueup/internal/host"
)

// Aspects is a set of the things about a path that can be managed.
type Aspects uint8

// The aspects.
const (
	// Presence is whether the path is there.
	Presence Aspects = 1 << iota
	// Content is all that a file holds, and SomeContent a part of it.
	Content
	SomeContent
	// Owner includes the group.
	Owner
	Permissions
	// Relied means that a resource relies on the path as it is found, so a purge that has no source for it leaves it whole.
	Relied

	// Everything is what the owner of a whole path manages.
	Everything = Presence | Content | Owner | Permissions
)

// Has reports whether any of the others is in the set.
func (a Aspects) Has(others Aspects) bool { return a&others != 0 }

// Managed is a path that a purge, a recursive change and an archive must leave to a resource.
type Managed struct {
	Path string
	// Own is what is managed of the path itself, and Below of all that is in it.
	Own, Below Aspects
	// Top is set if the path is only one of a tree that the resource supplies, and is the top of that.
	Top string
}

// Implier manages more than its Relations tell, or less: a service has the links that enable it, and a
// file without content has only its mode. Otherwise a claim counts for Everything, an edit for
// SomeContent, and an offer for the Presence of all in it.
type Implier interface {
	// Manages takes the place of what the Relations say of the same paths. It may be called before, during
	// and after the resource's turn. It errs on the side of more, and leaves any fault for Plan to report.
	Manages(ctx context.Context, h *host.Reader) []Managed
}

// Keeper is a resource that manages a path.
type Keeper struct {
	Managed
	Address, Type string
	// Claims means that the path is among its claims, and Removal that it takes things away.
	Claims, Removal bool
	// Later means that its turn comes after that of the resource which has asked.
	Later bool
}

// Survey is what the other resources manage. Its paths have no links in them, except as the last name.
type Survey interface {
	Keepers(path string) []Keeper
	// Holds reports whether anything below dir is managed, and is to be there.
	Holds(dir string) bool
}
