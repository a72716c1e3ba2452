package resource

import (
	"context"
	"iter"
	"path/filepath"

	"trueup/internal/host"
)

// Relations is how one resource stands to things.
type Relations struct {
	// Claims are the things that it owns. What it is owed is kept under the first.
	Claims []Claim
	// Offers are things that it supplies without owning them, as a user supplies a home.
	Offers []Thing
	// Edits are things that it changes part of. It comes after whoever claims one, which must not be
	// a claim on the whole.
	Edits []Thing
	// Needs are the things that it comes after. A claimed path needs its parent without saying so.
	Needs []Need
	// LinksTo is the absolute path that its own path is a symlink to, if it is one.
	LinksTo string
	// Removal means that it takes things away, which reverses its inferred edges.
	Removal bool
	Lane    Lane
	// ShapesParents means that it gives the directories which it makes an owner or a mode, so it matters who comes first.
	ShapesParents bool
	// Sweep is set if it removes a path, or changes all that is in one.
	Sweep Sweep
	// Wants are the parts that it puts into things, and Bans say what it takes out of things.
	// A ban on another's part is a conflict.
	Wants []Part
	Bans  []Ban
	// Admits are the ways to log in that it declares: things of the kinds Password and AuthorizedKey, each with its User.
	Admits []Thing
}

// Part is something within a thing, such as a line of a file or a member of a group. One without
// a name only needs the thing to be there. The name may be a secret.
type Part struct {
	Of   Thing
	Name string
}

// Ban is the parts that a resource takes out of a thing.
type Ban struct {
	Of     Thing
	Covers func(name string) bool
	// Remedy is a sentence that says how to settle a conflict.
	Remedy string
}

// Claim is a resource's hold on a thing. Two claims on one thing must agree.
type Claim struct {
	Thing Thing
	// Terms, if set, is what must agree. Otherwise all arguments must.
	Terms string
	// TermsLate means that the terms are not known yet, so the claim cannot be compared until they are.
	TermsLate bool
	// Whole means that it says all that the thing holds, so an edit by another would be undone.
	Whole bool
}

// Need is a reason to come after whoever claims or offers a thing.
type Need struct {
	Thing Thing
	Why   string
	// Reads means that the thing's content is an input, so a plan must wait if it will change.
	Reads bool
	// Watch means that a change by the supplier refreshes this resource, as if it were watched.
	Watch bool
	// Weak means that it is a guess, which carries no failure and gives way to every other edge.
	Weak bool
	// Gathers means that its own changes are made of what the suppliers do, so a plan defers it along with any of them.
	Gathers bool
	// Below means that the need is for all the paths inside Thing, and not for Thing itself.
	Below bool
}

// Lane names what a resource can overlap with: consecutive, independent resources of one lane.
type Lane string

// The lanes.
const (
	// Alone overlaps with nothing.
	Alone Lane = ""
	// Paths is for resources that touch only the paths that they claim. They run side by side.
	Paths Lane = "paths"
	// These merge their Batch work.
	UnitFiles Lane = "unit files"
	Packages  Lane = "packages"
	Services  Lane = "services"
)

// Declared is every claim of the loaded states, whether or not this run is limited to some.
type Declared interface {
	// Claimant returns the first resource that claims t.
	Claimant(t Thing) (Claimant, bool)
	// All yields the claimed things of one kind, in written order.
	All(k Kind) iter.Seq2[Thing, Claimant]
	// Editor returns the address of a resource that edits path, or "".
	Editor(path string) string
	// Needed yields the things of one kind that resources need, each with the address of the first.
	// What only a removal needs is left out.
	Needed(k Kind) iter.Seq2[Thing, string]
	// Survey finds out which paths the other resources manage on this machine. The first call asks them all.
	Survey(ctx context.Context, h *host.Reader) Survey
	// MayName reports whether a block that this run skips, for lack of a clone's facts or of a secret,
	// may have path or something below it in arg, the argument that its label stands for.
	MayName(arg, path string) bool
	// Later yields the resources that claim a thing of one kind, and come after the one that asks.
	Later(k Kind) iter.Seq[Upcoming]
}

// Upcoming is a resource whose turn is yet to come.
type Upcoming struct {
	Address string
	// Resource has the arguments that were known at load. Late means that those are not all.
	Resource Resource
	Late     bool
	// Conditional means that a guard or a gate may keep it from its turn, and Unselected that the run is limited to others.
	Conditional, Unselected bool
}

// Claimant is the resource behind a claim.
type Claimant struct {
	Address string
	Removal bool
	// Resource has the arguments that are known at load, so that neighbours can share a query. It must only be read.
	Resource Resource
}

// Ancestors yields the directories above an absolute path, nearest first.
func Ancestors(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for parent := filepath.Dir(path); parent != path && yield(parent); {
			path = parent
			parent = filepath.Dir(parent)
		}
	}
}
