package resource

import (
	"context"
	"encoding/json"
	"fmt"

	"trueup/internal/host"
)

// The engine keeps a record of what each set of states holds on a machine, so that it can take back what
// they no longer declare. By then the block is gone: all that a type will need must be in the record.

// Holder is what every type is. One that leaves nothing lasting on the machine embeds HoldsNothing.
type Holder interface {
	// Holdings lists the real things that the resource manages, those first that the others rest on. Every run
	// asks, also of a resource that has had no turn, so it must be cheap and cannot fail.
	Holdings(ctx context.Context, h *host.Reader, known Known) []Holding
}

// HoldsNothing makes a Holder of a type that only reads, or whose work cannot be named.
type HoldsNothing struct{}

// Holdings implements Holder.
func (HoldsNothing) Holdings(context.Context, *host.Reader, Known) []Holding { return nil }

// NeverHolds marks the type, and is never called.
func (HoldsNothing) NeverHolds() {}

// Way is how a thing is taken back. Its values are stored, so they never change.
type Way string

// The ways.
const (
	// Remove takes away what trueup has made, and leaves what it has found.
	Remove Way = "remove"
	// RemoveIfEmpty is Remove for a file whose lines are things of their own, and may be other people's.
	RemoveIfEmpty Way = "remove if empty"
	// PutBack also returns what it has found to how that was.
	PutBack Way = "put back"
	// Revoke takes it away even if it was found, since it lets somebody in.
	Revoke Way = "revoke"
	// Leave is for what holds data or membership, or cannot be reversed.
	Leave Way = "leave"
)

// Provenance says whether trueup has made a thing. Its values are stored, so they never change.
type Provenance string

// The provenances. A thing is Unproven if it was managed before there was a record, and the history does not tell.
const (
	Made     Provenance = "made"
	Found    Provenance = "found"
	Unproven Provenance = "unknown"
)

// Holding is one thing that a resource manages. Nothing in it may be a secret, or help to guess one.
//
// The engine itself takes back a Thing of the kind Path, from its backups. For any other it asks a Reclaimer.
type Holding struct {
	// Thing must be the same whatever the block's label, and whichever type declares it.
	Thing Thing
	// Words name it for the user, where the Thing does not.
	Words string
	Way   Way
	// Why says why it is left, if that is its Way, as in "it holds data".
	Why string
	// By names the type that takes it back, if that is not the resource's own.
	By string
	// Terms is what that type will need to know, as Encode gives it. Each run replaces it.
	Terms json.RawMessage

	// Ends means that the block declares it absent. Once it is, it is nobody's, and nothing brings it back.
	Ends bool
	// Unnamed stands for things whose names are late: any of the Thing's Kind, and of its Path and User where it has those.
	// With Tree, it stands for any path below the Thing.
	Unnamed bool
	// Part marks one of the many files of a tree.
	Part bool
	// Tree, for a path, also makes a Part of each path below it that the resource's changes write.
	Tree bool
	// Spares, for a Tree, reports whether the block leaves a path below it alone. Such a path is not pruned either.
	Spares func(path string) bool
	// IsEdit marks a part of the content of the file at the Thing's Path.
	IsEdit bool
	// AttrsOnly, for a path, means that its content is not managed.
	AttrsOnly bool

	// Sighted, if set, is Made or Found as the resource's own Plan has just seen it, for a thing of which Exists cannot tell that.
	Sighted Provenance

	// CameAlong is asked of a thing that is there when it is first seen. It reports whether trueup has made it all
	// the same, as it does a package that comes as another's dependency.
	CameAlong func(ctx context.Context) (bool, error)
	// Note returns how the thing was found, for Held.Was. If that is an object with a member "sealed", a sealed image
	// keeps only that member, in its place. It is called before each turn with changes, and
	// after a turn without any if the thing is new to the record. A plan never calls it.
	Note func(ctx context.Context, h *host.Reader, sight Sight) (json.RawMessage, error)
	// Mark returns how the thing has been left, for Held.Mark. It is called at the end of a run that has changed
	// the resource, or in which the thing is new to the record.
	Mark func(ctx context.Context, h *host.Reader) (json.RawMessage, error)
}

// Sight is what a Note has to go by.
type Sight struct {
	// Held is what the record has so far. IsNew means that this is the first sight, and it has no Was yet.
	Held
	IsNew bool
	// Changes are about to be made. They are all of the resource's, and may leave this thing alone.
	Changes []Change
	// Original returns a file as it was before trueup first changed it, if that was before there was a record and the history
	// proves it. It is nil for a file that was not there.
	Original func(path string) (content *host.Content, isProven bool)
	// IsSecret reports whether some text that was found has a secret of the states in it.
	IsSecret func(text string) bool
}

// Held is what the record has of a thing.
type Held struct {
	Thing      Thing
	Provenance Provenance
	// Terms, Was and Mark are stored formats of the type's own. Was and Mark are nil where a run did not get that far.
	Terms, Was, Mark json.RawMessage
	// IsOrphan means that it is no longer declared, and that no run has begun to take it back.
	IsOrphan bool
	// Neighbours returns the other things of the record that have the same Thing.Path. Their own is nil.
	Neighbours func() []Held
}

// Encode returns a value as the record keeps it.
func Encode[T any](value T) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("a %T cannot be stored: %v", value, err))
	}
	return data
}

// Decoded undoes Encode. For nil it returns the zero T.
func Decoded[T any](data json.RawMessage) (value T, err error) {
	if data != nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// Reclaimer is a type that takes things back. It is asked through a resource with no arguments set, which
// has been given the declarations if it is Considerate.
type Reclaimer interface {
	// Exists reports whether the thing is on the machine. Before a resource's first change, that tells Made from Found.
	// Once nothing declares the thing, one that is gone is forgotten without a word.
	Exists(ctx context.Context, h *host.Reader, held Held) (bool, error)
	// TakeBack is Plan for a thing that is no longer declared, and is called only if its Way and its Provenance allow.
	// No changes means that it is as it should be left. A *StaysError is no failure.
	TakeBack(ctx context.Context, h *host.Reader, held Held, pruning Pruning) ([]Change, error)
}

// Pruning is the rest of what a run takes back.
type Pruning interface {
	// IsGoing reports whether the run is to take a thing back, sooner or later.
	IsGoing(t Thing) bool
	// IsGone reports whether it has done so, or in a plan would have by now.
	IsGone(t Thing) bool
	// Keeper names a block that keeps a thing on the machine without being among the declarations: one of another set
	// of states, or one that had keep = true. For any other thing it returns "".
	Keeper(t Thing) string
	// Objector names a declared block that would change a file again, or fail, if that were left as planned. Otherwise it returns "".
	Objector(ctx context.Context, path string, next host.Planned) string
	// HoldsSecret reports whether trueup has put a secret into a file.
	HoldsSecret(path string) bool
}

// LineMinder is an edit that depends on only some of its file's lines, which spares Objector from planning it.
type LineMinder interface {
	// Minds reports whether its plan may be another with a line than without.
	Minds(line string) bool
}

// StaysError says why a thing is not taken back.
type StaysError struct {
	// Why follows "it stays, since".
	Why string
	// ForGood has it dropped from the record. Otherwise each run that prunes asks again.
	ForGood bool
	// Quietly has it reported only the first time.
	Quietly bool
	// MayPass means that the reason rests on what a plan does not foresee, such as accounts. One with earlier changes defers the thing.
	MayPass bool
}

func (e *StaysError) Error() string { return "it stays, since " + e.Why }

// Stays returns the error for a thing that cannot go yet.
func Stays(format string, args ...any) error { return &StaysError{Why: fmt.Sprintf(format, args...)} }

// StaysForGood returns the error for a thing that is left to the machine's owner.
func StaysForGood(format string, args ...any) error {
	return &StaysError{Why: fmt.Sprintf(format, args...), ForGood: true}
}

// Protector is a type that knows of things which the machine cannot do without. Before anything is taken
// back, one resource of each such type is asked, with no arguments set.
type Protector interface {
	// Protect returns a *StaysError if the changes, which take back the thing, must not be made.
	Protect(ctx context.Context, h *host.Reader, thing Thing, changes []Change, pruning Pruning) error
}

// Deed is what a resource did in a run from before there was a record, as the history has it.
type Deed struct {
	// Label is that of its block, or its key if that has for_each.
	Label string
	// Summaries are those of its changes that were not to files.
	Summaries []string
	// Paths are those that it has altered, and Unit is the unit that it stood for, if any.
	Paths []string
	Unit  *Thing
}

// Proof is a thing that a Deed shows the resource to have held. Its Provenance is not needed for a path.
//
// If its Thing has no Name, it stands for whatever of that Kind a block at the same address still declares.
type Proof struct {
	Holding
	Provenance Provenance
	Was        json.RawMessage
}

// Prover is a type whose things the history can tell of. It is asked through a resource with no arguments set.
type Prover interface {
	Prove(deed Deed) []Proof
}
