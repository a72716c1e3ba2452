// Package resource is the contract between a resource type and the engine, and a type's schema.
//
// A type implements Resource. What is simply true of it goes in its Traits, and whatever more it can
// do is one of the small interfaces in abilities.go, which its file asserts at compile time. No type
// knows of dry runs, retries, logging or redaction; the engine does each of those once.
//
// A method is given the machine as a host.Reader or a host.Writer, and the run as a context, which
// carries the stop request, the progress notes and the memos.
package resource

import (
	"context"
	"errors"

	"trueup/internal/host"
)

// Resource is one declared thing, decoded from its block.
type Resource interface {
	// Plan looks at the machine and returns what would bring it to the declared state. None means
	// that it is there. Being unable to look is an error, never "absent".
	Plan(ctx context.Context, h *host.Reader) ([]Change, error)
}

// Change is one step towards the declared state.
type Change struct {
	Summary string
	// Outline is the Summary that a plan has in its place if it cannot see the details, as of an archive
	// that is yet to be downloaded. A saved plan with that summary allows this change.
	Outline string
	// Text is the user's own text that goes with the summary, such as a script. Like a diff, it is
	// hidden if the resource is sensitive.
	Text string
	// Diff shows a change to something other than a file, in lines that start with - and +. It is
	// shown even if the resource is sensitive, so it must hold no secret.
	Diff string
	// Files are the paths that Apply alters. The engine shows their diffs and backs them up.
	Files []FileChange
	// Makes names what this change brings about beyond Files, so that a plan can count on it.
	Makes []Thing
	// Removes names what it takes away beyond Files and the resource's claims.
	Removes []Thing
	// Renumbers names the users and groups that get another id, so that a plan cannot tell whose a file will be.
	Renumbers []Thing
	// Missing names what must exist before Apply and does not. It fails an apply. A plan passes
	// if an earlier change would supply it.
	Missing []Requirement
	// DeferReason says why only apply can tell whether this change will happen. A plan defers it.
	DeferReason string
	// Consent names the permission that the user must give this run, as in --allow-restart.
	// Without it the change is held back and stays owed.
	Consent Consent
	// Meanwhile, if set, is made while this change is held back, as a reload is for a restart. The debts
	// stay owed, and their causes are then Eased.
	Meanwhile *Change
	// Check, if set, must pass before any of the resource's changes is made. An apply runs it even if this
	// change is held back, and a plan does not.
	Check func(ctx context.Context, h *host.Writer) error
	// Ends names what this change brings to an end without touching a file, such as a unit's process.
	Ends []Thing
	// Retires names, in a Follower's change, the things that cease to exist, and so are owed nothing.
	Retires []Thing
	// Action marks a command or a restart, which leaves nothing to check afterwards.
	Action bool
	// Refresh marks a change that only follows from a change to something else, as a restart does.
	Refresh bool
	// Inert marks a change to what is only noted of a thing, which no watcher needs to react to.
	Inert bool
	// NeedsRunningMachine marks a change to the running machine, not to its files. A bake leaves it out.
	NeedsRunningMachine bool
	// PlanAgain means that the later changes are planned anew once this one is made, since it may alter what they find.
	PlanAgain bool
	// Disrupts marks a change that a Kubernetes node should be drained for.
	Disrupts bool
	// Opaque marks a change that may do anything to the machine, as a package or a command can.
	Opaque bool

	// One of Apply and Batch does the work.
	Apply func(ctx context.Context, h *host.Writer) error
	Batch Batch
}

// Consent is a permission that a run can be given. Its value is the flag that gives it.
type Consent string

const (
	// AllowRestart lets a service with restart = "manual" be restarted.
	AllowRestart Consent = "--allow-restart"
	// AllowReboot is asked for by a change that needs a reboot, and has no work of its own. With it,
	// the run stops there and its caller reboots. Without it, the dependants are skipped.
	AllowReboot Consent = "--allow-reboot"
	// AllowPrune lets a run take back what may have been dropped from the states by mistake.
	AllowPrune Consent = "--allow-prune"
)

// FileChange is one path that a Change alters.
type FileChange struct {
	Path string
	// Kind is what will be at the path: host.Absent if it goes away. Target is where a symlink will
	// point, and Attrs are the owner and mode that are set. Later resources of a plan see all three.
	Kind   host.Kind
	Target string
	Attrs  host.Attrs
	// Old and New are the contents to compare. Old is nil for a new file, and New is nil when
	// there is no content to show.
	Old, New *host.Content
	// AttrsOnly means that only the owner or mode changes, so the content needs no backup.
	AttrsOnly bool
	// Partial means that most of the old content stays, and with it any secret.
	Partial bool
}

// Requirement is something that must exist before a change can be made.
type Requirement struct {
	Thing Thing
	// Problem is the error to show if it does not, with what to do about it.
	Problem string
}

// Batch is work that merges with that of neighbours of the same Lane.
type Batch interface {
	// Run does the work of all, which includes the receiver, and returns an error or nil for each.
	Run(ctx context.Context, h *host.Writer, all []Batch) []error
}

// ErrPutBack is wrapped by the error of a change that failed and then undid itself.
var ErrPutBack = errors.New("the node was put back as it was")

// ErrUnchanged is what an Action returns that has turned out to change nothing. It is no failure.
var ErrUnchanged = errors.New("nothing has changed")

// CannotLookError is the error of a Plan whose program has failed. A plan defers the resource if an earlier change may mend that.
type CannotLookError struct{ Err error }

func (e *CannotLookError) Error() string { return e.Err.Error() }

func (e *CannotLookError) Unwrap() error { return e.Err }
