package resource

import (
	"context"

	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/host"
)

// Traits are the plain facts about a resource that the engine acts on. They may depend on `early`
// arguments, and on no others.
type Traits struct {
	// Observes marks a resource that only reads, and whose answer a pending change may alter.
	Observes bool
	// RunsOnRefresh means that a watched change makes it run in spite of its guards, as a command does.
	RunsOnRefresh bool
	// RunsPrograms means that it looks and changes through the user's own programs, which an earlier change may bring or alter.
	RunsPrograms bool
	// NeedsRunningMachine means that none of it can be done, or even planned, in an image.
	NeedsRunningMachine bool
	// Sensitive hides its diffs and its output, even when no argument is a sensitive value.
	Sensitive bool
	// MayDisrupt means that a change of its may have Disrupts set, which a plan assumes if it cannot see them.
	MayDisrupt bool
	// RollsBack asks for its watched files back when it fails.
	RollsBack bool
}

// HasTraits is a resource whose Traits are not all false.
type HasTraits interface {
	Traits() Traits
}

// TraitsOf returns the traits of r, which may be nil.
func TraitsOf(r Resource) Traits {
	if described, ok := r.(HasTraits); ok {
		return described.Traits()
	}
	return Traits{}
}

// Validator checks its arguments together, and may put them in a canonical form.
//
// It is called at load, and for a resource with late arguments once more when they have arrived.
// It must check all that is known, and report nothing that a late value could still put right. An
// *ArgError points the message at one argument, and errors.Join reports several.
type Validator interface {
	Validate(known Known) error
}

// Related is a resource that says how it stands to things on the machine.
//
// It is asked at load, after Validate, and that answer fixes the graph. It must claim all that the
// known arguments tell, and nothing that depends on a late one. A resource with late arguments is
// asked again when they have arrived, and its claims are then checked against the others once more.
type Related interface {
	Relations(known Known) Relations
}

// Considerate is a resource that must respect what others declare, as a purge spares declared files.
type Considerate interface {
	SetDeclared(d Declared)
}

// Preparer has housekeeping to do before apply plans it, such as refreshing package indexes.
// This is no change: it is not reported and it refreshes nothing.
type Preparer interface {
	Prepare(ctx context.Context, h *host.Writer) error
}

// Prefetcher asks another program something slow, and can do so while earlier resources have their turns.
type Prefetcher interface {
	Prefetch(ctx context.Context, h *host.Reader)
}

// Verifier checks, after every apply, that the thing works.
type Verifier interface {
	Verify(ctx context.Context, h *host.Reader) error
}

// Overridable is a setting that another file can override. It is asked once every resource has had its turn.
type Overridable interface {
	// CheckInEffect fails if the setting's program will not have it. mayHaveChanged is false after a run without changes.
	CheckInEffect(h *host.Reader, mayHaveChanged bool) error
}

// Finisher is a type whose things follow from what any resource may change, as a firewall does from
// sshd's ports. After a run with changes, one resource of each such type is asked, with no arguments set,
// whether or not the states use the type.
type Finisher interface {
	// PlanFinish returns what has to follow from the run's changes. It must be cheap where there is nothing.
	PlanFinish(ctx context.Context, h *host.Reader) ([]Change, error)
}

// ImageChecker is a resource that a bake skips, and whose thing must not be in the image either.
type ImageChecker interface {
	// CheckImage fails if it is there. Only the early arguments are set.
	CheckImage(h *host.Reader) error
}

// Refuser is a resource whose arguments alone can make it fail, so that a test of the states can tell.
type Refuser interface {
	Refusal() error
}

// FileChecker can tell whether it would take its watched files, without being disturbed.
type FileChecker interface {
	CheckFiles(ctx context.Context, w *host.Writer) error
}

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
	// Eased means that a change's Meanwhile has been made for it.
	Eased bool
	// Reverts is set if it is a rollback to the files as they were before an earlier change, and is when that ended.
	Reverts *host.Instant
}

// Follower is a type whose things follow from files, as a unit's process does from its unit file. An
// undo and a rollback ask one resource of each such type, with no arguments set, whatever wrote the files.
type Follower interface {
	// Follow returns the changes to make before the files are put back, and those to make afterwards.
	// It must return no harmful ones for files that are back already.
	Follow(ctx context.Context, h *host.Reader, r Restoring) (before, after []Change, err error)
}

// Restoring is what an undo or a rollback is about to put back.
type Restoring struct {
	// Removed are the paths that go, Revived those that come back from being absent, and Paths all of them.
	Paths, Removed, Revived []string
	// Ended are the things that the run which is being undone has brought to an end.
	Ended []Thing
}

// Judge is a resource that runs a command, and can say whether an exit code is a success.
type Judge interface {
	Succeeded(code int) bool
}

// Standalone can be refreshed without the states that declare it, as an undo needs.
type Standalone interface {
	// Standalone returns the arguments that say how it is refreshed, or nil if it is not. They are
	// stored in the run's record, so they must hold no secret.
	Standalone() *Declaration
}

// Repeatable is a watcher that an undo leaves to its states, but that must run again if a host is to be reached.
type Repeatable interface {
	// Repetition returns a resource with the given label that does the same at once. A sensitive one is not asked.
	Repetition(label string) *Declaration
}

// Declaration is a resource as data: what a block with literal arguments says. It is a stored format.
type Declaration struct {
	Type  string                             `json:"type"`
	Label string                             `json:"label"`
	Args  map[string]ctyjson.SimpleJSONValue `json:"args,omitempty"`
}

// Aliased is a resource whose thing goes by other names on the machine, any of which may be owed.
type Aliased interface {
	Aliases(ctx context.Context, h *host.Reader) ([]Thing, error)
}

// Fingerprinter is a resource that claims nothing, but can be recognised after its label changes.
type Fingerprinter interface {
	Fingerprint() string
}

// Producer has outputs that Plan does not set. It is asked only if another resource reads them.
type Producer interface {
	// Produce sets the resource's outputs.
	Produce(ctx context.Context, h *host.Reader) error
}

// GuardRunner lends its user, directory and environment to its guards.
type GuardRunner interface {
	GuardSettings() host.Command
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
