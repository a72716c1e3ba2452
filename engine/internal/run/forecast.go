package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// forecast is what the changes that a plan has listed so far will bring. It lets later resources
// count on a user or a directory that does not exist yet. Its queries work on a nil forecast, for
// which nothing is pending.
type forecast struct {
	supplied map[resource.Thing]bool
	claimed  map[resource.Thing]bool
	// disturbed names, for a thing, the step that is about to take it out of its declared state.
	disturbed map[resource.Thing]string
	// The latest pending resource: of any sort, that may do anything, and that installs things.
	change, opaque, install string
}

func newForecast() *forecast {
	return &forecast{supplied: map[resource.Thing]bool{}, claimed: map[resource.Thing]bool{}, disturbed: map[resource.Thing]string{}}
}

func (f *forecast) supplies(t resource.Thing) bool { return f != nil && f.supplied[t] }

func (f *forecast) anyChange() string {
	if f == nil {
		return ""
	}
	return f.change
}

// plan takes the turn without changing anything.
func (t *turn) plan(ctx context.Context) {
	if t.admit(ctx) {
		limited, cancel := t.bounded(ctx)
		defer cancel()
		t.foresee(limited)
	}
	switch t.result.Status {
	case event.Changed, event.Deferred:
		t.err = t.expect()
	case event.OK, event.Skipped:
		if !t.reached {
			t.err = t.passOver()
		}
	}
	t.result.DurationMS = time.Since(t.started).Milliseconds()
}

func (t *turn) foresee(ctx context.Context) {
	f := t.forecast
	if t.node.Type.Observes && t.pending != "" {
		t.end(event.Deferred, "waits on "+t.pending)
		return
	}
	t.assess(ctx)
	if t.err != nil && t.reached && t.node.Type.Observes && f.change != "" && ctx.Err() == nil {
		t.err = nil
		t.end(event.Deferred, "it fails now, but may not after "+f.change)
	}
	if t.over() {
		return
	}
	t.dropRepeats()
	t.weigh(ctx)
	if t.over() {
		return
	}
	for _, change := range t.changes {
		t.result.Changes = append(t.result.Changes, t.describe(change))
	}

	// What is absent now may be brought by a package, or by a command that this one follows.
	bringer := ""
	if t.node.Removal && t.node.Lane != resource.Packages && t.changes == nil {
		bringer = cmp.Or(t.opaque, f.install)
	}
	switch {
	case t.unsure != "" && (t.changes != nil || t.node.Type.Observes || t.readsPending()):
		t.end(event.Deferred, t.unsure)
	case t.changes != nil:
		t.end(event.Changed, t.heldBack())
	case t.withheld != nil:
		t.end(event.Deferred, t.heldBack())
	case len(t.node.Claims) > 0 && f.disturbed[t.node.Claims[0].Thing] != "":
		t.end(event.Deferred, "it is as declared now, and will be made so again after "+f.disturbed[t.node.Claims[0].Thing])
	case bringer != "":
		t.end(event.Deferred, "nothing to do now, but "+bringer+" may bring it")
	default:
		t.err = errors.Join(t.settle(), t.publish(ctx))
		if t.err == nil {
			t.end(event.OK, "")
		}
	}
}

func (t *turn) readsPending() bool {
	for _, edge := range t.node.After {
		if edge.Reads && t.outcome(edge.Node).pending == edge.Node.Address {
			return true
		}
	}
	return false
}

// dropRepeats leaves out what an earlier resource with the same claim has already planned.
func (t *turn) dropRepeats() {
	claimed := func(thing resource.Thing) bool { return t.forecast.claimed[thing] }
	all := len(t.node.Claims) > 0 && !slices.ContainsFunc(t.node.Claims, func(c resource.Claim) bool { return !claimed(c.Thing) })
	t.changes = slices.DeleteFunc(t.changes, func(c resource.Change) bool {
		if c.Action && t.debts != nil {
			return false
		}
		return all || (t.node.Lane == resource.Packages && slices.ContainsFunc(c.Makes, claimed))
	})
	if len(t.changes) == 0 {
		t.changes = nil
	}
}

// weigh decides whether the changes are sure to happen, might, or cannot.
func (t *turn) weigh(ctx context.Context) {
	for _, change := range t.changes {
		t.unsure = cmp.Or(t.unsure, change.Unsure)
		for _, lack := range change.Lacks {
			switch maker := cmp.Or(t.opaque, t.forecast.opaque); {
			case t.forecast.supplied[lack.Thing]:
			case maker != "":
				t.unsure = cmp.Or(t.unsure, lack.Thing.String()+" does not exist yet, but "+maker+" may make it")
			default:
				t.err = errors.New(lack.Problem)
				return
			}
		}
	}
	i := slices.IndexFunc(t.debts, func(d journal.Debt) bool { return d.Unsure && !d.OnChanges })
	if i < 0 || t.unsure != "" || t.changes == nil {
		return
	}
	sure, err := t.changesFor(ctx, slices.DeleteFunc(slices.Clone(t.debts), func(d journal.Debt) bool { return d.Unsure }))
	t.err = err
	if len(sure) == 0 {
		t.unsure = "depends on whether " + t.debts[i].Cause + " changes"
	}
}

// expect adds a changed or deferred turn to the forecast, and to what its watchers are owed.
func (t *turn) expect() error {
	if t.withheld != nil && t.changes == nil {
		return nil
	}
	f := t.forecast
	address := t.node.Address
	f.change = address
	t.pending = address
	unseen := t.result.Status == event.Deferred && t.changes == nil
	if unseen {
		t.unsure = t.result.Reason
	}
	// Without its changes to go by, a resource may do anything that its type can.
	if unseen && !t.node.Removal && !t.node.Type.Observes && (t.node.Lane == resource.Packages || t.runsOnRefresh()) {
		f.opaque = address
		t.opaque = address
	}
	for _, change := range t.changes {
		for _, thing := range change.Makes {
			f.supplied[thing] = true
		}
		for _, file := range change.Files {
			f.supplied[resource.Path.Named(file.Path)] = !file.Removed
			if file.New != nil {
				t.Host.Suppose(file.Path, file.New)
			}
		}
		if change.Opaque {
			f.opaque = address
			t.opaque = address
		}
	}
	if f.opaque == address && t.node.Lane == resource.Packages {
		f.install = address
	}
	for _, claim := range t.node.Claims {
		f.claimed[claim.Thing] = true
		f.supplied[claim.Thing] = !t.node.Removal
	}
	for _, claim := range t.node.Disturbs {
		f.disturbed[claim.Thing] = address
	}
	for _, thing := range t.node.Offers {
		if thing.Kind == resource.UnitFile || unseen {
			f.supplied[thing] = !t.node.Removal
		}
	}
	if err := t.settle(); err != nil {
		return err
	}
	_, err := t.Journal.Begin(t.intent(nil))
	return err
}
