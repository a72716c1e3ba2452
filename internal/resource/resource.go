// Package resource says what a resource is: the contract between a type and the engine, the schema
// that a type's struct spells out, and the events that a run sends.
//
// A type implements Resource. Everything more is one of the small optional interfaces here. No type
// knows of dry runs, retries, logging or redaction; the engine does those once.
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
	// Text is the user's own text that goes with the summary, such as a script. Like a diff, it is
	// hidden if the resource is sensitive.
	Text string
	// Files are the paths that Apply alters. The engine shows their diffs and backs them up.
	Files []FileChange
	// Makes names what this change brings about beyond Files, so that a plan can count on it.
	Makes []Thing
	// Lacks names what must exist before Apply and does not. It fails an apply. A plan passes
	// if an earlier change would supply it.
	Lacks []Lack
	// Unsure says why only apply can tell whether this change will happen. A plan defers it.
	Unsure string
	// Consent names the permission that the user must give this run, as in --allow-restart.
	// Without it the change is held back and stays owed.
	Consent Consent
	// Action marks a command or a restart, which leaves nothing to check afterwards.
	Action bool
	// Refresh marks an Action that only follows from a change to something else, as a restart does.
	Refresh bool
	// Live marks a change to the running machine rather than to its files. A bake leaves it out.
	Live bool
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
)

// FileChange is one path that a Change alters.
type FileChange struct {
	Path string
	// Old and New are the contents to compare. Old is nil for a new file, and New is nil when
	// there is no content to show.
	Old, New *host.Content
	// AttrsOnly means that only the owner or mode changes, so the content needs no backup.
	AttrsOnly bool
	// Partial means that most of the old content stays, and with it any secret.
	Partial bool
	// Removed means that the path goes away.
	Removed bool
}

// Lack is a missing precondition.
type Lack struct {
	Thing Thing
	// Problem is the error to show, with what to do about it.
	Problem string
}

// Batch is work that merges with that of neighbours of the same Lane.
type Batch interface {
	// Run does the work of all, which includes the receiver, and returns an error or nil for each.
	Run(ctx context.Context, h *host.Writer, all []Batch) []error
}

// Validator checks its arguments together, once all of them are known. It may also put them in a
// canonical form. An *ArgError points the message at one argument; errors.Join reports several.
type Validator interface {
	Validate() error
}

// Expectant must know at load which arguments it has, although some of their values are late.
type Expectant interface {
	// Written is given the names of the arguments that are not null.
	Written(args []string)
}

// Preparer has housekeeping to do before apply plans it, such as refreshing package indexes.
// This is no change: it is not reported and it refreshes nothing.
type Preparer interface {
	Prepare(ctx context.Context, h *host.Writer) error
}

// Verifier checks, after every apply, that the thing works.
type Verifier interface {
	Verify(ctx context.Context, h *host.Reader) error
}

// Rollbacker can ask for its watched files back when it fails.
type Rollbacker interface {
	RollsBack() bool
}

// Anticipator asks another program something slow, and can do so ahead of its turn, while others have theirs.
type Anticipator interface {
	Anticipate(ctx context.Context, h *host.Reader)
}

// Standalone can be refreshed without the states that declare it, as an undo needs.
type Standalone interface {
	// Block returns HCL that does that and no more, and holds no secret; or "".
	Block() string
}

// ErrPutBack is wrapped by the error of a change that failed and then undid itself.
var ErrPutBack = errors.New("the node was put back as it was")

// ErrUnchanged is what an Action returns that has turned out to change nothing. It is no failure.
var ErrUnchanged = errors.New("nothing has changed")

// Refresher reacts to a change in what it watches.
type Refresher interface {
	// PlanRefresh takes the place of Plan while a refresh is owed.
	PlanRefresh(ctx context.Context, h *host.Reader, causes []Cause) ([]Change, error)
}

// Cause is a change that a watcher has yet to react to.
type Cause struct {
	// Via is the argument that drew the edge: "watch", or one of the type's own.
	Via   string
	Paths []string
	// Done is when the change ended. It is nil for one that is only planned.
	Done *host.Instant
}

// Aliased is a resource whose thing goes by other names on the machine, any of which may be owed.
type Aliased interface {
	Aliases(ctx context.Context, h *host.Reader) ([]Thing, error)
}

// Anonymous is a resource that claims nothing, but can be recognised after its label changes.
type Anonymous interface {
	Fingerprint() string
}

// Producer has outputs that other resources can read.
type Producer interface {
	// Produce fills in the struct's `out` fields.
	Produce(ctx context.Context, h *host.Reader) error
}

// Concealer can declare what it handles secret, even when no argument is a sensitive value.
type Concealer interface {
	Conceals() bool
}

// GuardRunner lends its user, directory and environment to its guards.
type GuardRunner interface {
	GuardSettings() host.Command
}

// Liver can say that none of it can be done, or even planned, without the running machine.
type Liver interface {
	Live() bool
}

// Supplier brings more than it claims, or brings it from somewhere. A bake asks, for its manifest.
type Supplier interface {
	Supplied(ctx context.Context, h *host.Reader) (Origins, error)
}

// Origins is what a Supplier has brought. Its JSON is part of a manifest.
type Origins struct {
	Address string `json:"address"`
	// URL is empty if nothing was fetched. Digest is "sha256:…" or the like, or "git:" and a commit.
	URL    string   `json:"url"`
	Digest string   `json:"digest"`
	Path   string   `json:"path"`
	Files  []string `json:"-"`
}

// Image is what a bake has put in an image.
type Image struct {
	// Files has the paths that resources have seen to, each with whether it holds a secret.
	Files   map[string]bool
	Fetched []Origins
	// Unready are the units that must not start before what the bake has skipped is done.
	Unready []string
	// Stranded are the skipped resources that also hold a secret, which a clone will not have.
	Stranded []string
}
