package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// planAll takes one turn at a time, so that what counts as pending before each does not depend on timing.
func (r *runner) planAll(ctx context.Context) {
	for _, n := range r.Nodes {
		r.pruneBefore(ctx, []*graph.Node{n})
		r.finish(r.plan(ctx, r.begin(n)))
	}
	r.finishTypes(ctx)
	r.failOverridden(ctx)
}

// plan takes a turn without changing anything.
func (r *runner) plan(ctx context.Context, t *turn) *finished {
	o := r.admit(ctx, t)
	if !o.ended() {
		o = r.foresee(ctx, t, o)
	}
	o = r.noteInputs(t, o)
	switch {
	case o.err != nil:
	case o.status == event.Changed || o.status == event.Deferred:
		o = o.fail(r.expect(ctx, t, o))
	case !o.reached():
		o = o.fail(r.passOver(t, o))
	}
	f := r.close(t, o)
	f.overridable = overridableOf(t, o)
	return f
}

// foresee works out what apply would do with a turn that has been admitted.
func (r *runner) foresee(ctx context.Context, t *turn, o outcome) outcome {
	ctx, cancel := r.bounded(ctx, t)
	defer cancel()
	observes := t.node.Traits.Observes
	if observes && t.trail.pending != "" {
		return o.end(event.Deferred, "waits on "+t.trail.pending)
	}
	o = r.assess(ctx, t, o)
	earlier := r.forecast.latestChange()
	if o.err != nil && o.reached() && observes && earlier != "" && ctx.Err() == nil {
		return o.then(ended(event.Deferred, "it fails now, but may not after "+earlier))
	}
	if mender := r.mender(t, o); mender != "" && ctx.Err() == nil {
		problem := strings.ReplaceAll(strings.Replace(o.err.Error(), ":\n", ": ", 1), "\n", "; ")
		return o.then(ended(event.Deferred, "it cannot be read before "+mender+": "+problem))
	}
	if o.ended() {
		return o
	}
	if t.node.Traits.RunsPrograms && t.trail.install != "" {
		o.deferReason = cmp.Or(o.deferReason, "what its type reads waits on "+t.trail.install)
	}
	o.proposal.changes = r.forecast.withoutRepeats(t, o.changes())
	o = r.checkCertainty(ctx, t, o)
	if !o.ended() {
		o = o.fail(r.Journal.CheckRoom(r.toKeep(t, o.changes())))
	}
	if o.ended() {
		return o
	}
	o.made = append(o.made, r.describe(t, o.changes())...)
	return r.decide(ctx, t, o)
}

// mender names a pending change after which a resource's programs may give the answer that they fail to give now, or "".
func (r *runner) mender(t *turn, o outcome) string {
	if o.err == nil || !o.reached() || !t.node.Traits.RunsPrograms {
		return ""
	}
	if _, hasFailed := errors.AsType[*resource.CannotLookError](o.err); hasFailed {
		return cmp.Or(t.trail.pending, r.forecast.latestChange())
	}
	return t.trail.pending
}

// awaitContent is the outcome of a resource that has had to read a file which an earlier one is yet to bring.
func (r *runner) awaitContent(t *turn, o outcome, path string) outcome {
	if r.forecast.isRepeat(t.node) {
		return o
	}
	writer := r.forecast.lookUp(resource.Path.Named(path)).ChangedBy
	return o.end(event.Deferred, "the content of "+path+" waits on "+writer)
}

// pendingSource names, in a plan, an earlier resource that changes a file which n copies from.
func (r *runner) pendingSource(n *graph.Node) string {
	if !r.Plan {
		return ""
	}
	for _, edge := range n.After {
		if f := r.finishedTurn(edge.Node); edge.Reads && f != nil && f.trail.pending == edge.Node.Address {
			return edge.Node.Address
		}
	}
	for _, need := range n.Needs {
		if supplier := r.deferredSupplier(n, need); supplier != "" {
			return supplier
		}
		if !need.Reads || n.Removal {
			continue
		}
		prospect := r.forecast.lookUp(need.Thing)
		if writer := cmp.Or(prospect.ChangedBy, prospect.DependsOn); writer != "" {
			return writer
		}
	}
	return ""
}

// deferredSupplier names a deferred resource whose changes n gathers, or returns "".
func (r *runner) deferredSupplier(n *graph.Node, need resource.Need) string {
	if !need.Gathers {
		return ""
	}
	for _, edge := range n.After {
		f := r.finishedTurn(edge.Node)
		if f != nil && f.result.Status == event.Deferred && slices.Contains(edge.Node.Offers, need.Thing) {
			return edge.Node.Address
		}
	}
	return ""
}

// mayChangeUnseen says, in a plan, why n may have changes in apply although it has none now, or "".
func (r *runner) mayChangeUnseen(n *graph.Node) string {
	if writer := r.pendingSource(n); writer != "" {
		return "its source waits on " + writer
	}
	if by := r.forecast.renumberer(n); by != "" {
		return "its owner waits on " + by
	}
	for _, path := range ownPaths(n) {
		if by := r.forecast.lookUp(path).DependsOn; by != "" {
			return "what is at " + path.Name + " waits on " + by
		}
	}
	return ""
}

// checkCertainty decides whether the changes are sure to happen, might, or cannot.
func (r *runner) checkCertainty(ctx context.Context, t *turn, o outcome) outcome {
	for _, change := range o.changes() {
		o.deferReason = cmp.Or(o.deferReason, change.DeferReason)
		for _, missing := range change.Missing {
			prospect := r.forecast.lookUp(missing.Thing)
			if prospect.Supplied {
				continue
			}
			maker := cmp.Or(t.trail.opaque, r.forecast.opaque, prospect.DependsOn)
			if maker == "" {
				return o.fail(errors.New(missing.Problem))
			}
			o.deferReason = cmp.Or(o.deferReason, missing.Thing.String()+" does not exist yet, but "+maker+" may make it")
		}
	}
	i := slices.IndexFunc(t.debts, func(d journal.Debt) bool { return d.Deferred && !d.OnChanges })
	if i < 0 || o.deferReason != "" || o.changes() == nil {
		return o
	}
	// It has changes only because of a deferred one, if it has none without the debts of those.
	sureDebts := slices.DeleteFunc(slices.Clone(t.debts), func(d journal.Debt) bool { return d.Deferred })
	sure, err := r.changesFor(ctx, t, sureDebts)
	if len(slices.DeleteFunc(sure, r.leavesOut)) == 0 {
		o.deferReason = "depends on whether " + t.debts[i].Cause + " changes"
	}
	return o.fail(err)
}

// decide gives its status to a turn whose changes are known.
func (r *runner) decide(ctx context.Context, t *turn, o outcome) outcome {
	n := t.node
	hasChanges := o.changes() != nil
	switch {
	case o.deferReason != "" && (hasChanges || n.Traits.Observes):
		return o.end(event.Deferred, o.deferReason)
	case hasChanges:
		return o.end(event.Changed, o.heldBack())
	case o.withheld() != nil:
		return o.end(event.Deferred, o.heldBack())
	case n.Thing != nil && r.forecast.disturbed[*n.Thing] != "":
		return o.end(event.Deferred, "it is as declared now, and will be made so again after "+r.forecast.disturbed[*n.Thing])
	}
	if reason := r.mayChangeUnseen(n); reason != "" {
		return o.end(event.Deferred, cmp.Or(o.deferReason, reason))
	}
	// What is absent now may be brought by a package, or by a command that this one follows.
	bringer := cmp.Or(t.trail.opaque, r.forecast.install)
	if bringer != "" && n.Removal && n.Lane != resource.Packages {
		return o.end(event.Deferred, "nothing to do now, but "+bringer+" may bring it")
	}
	if err := errors.Join(r.settle(ctx, t, o), r.publish(ctx, t)); err != nil {
		return o.fail(err)
	}
	return o.end(event.OK, "")
}

// expect adds a changed or deferred turn to the forecast, to its trail, and to what its watchers are owed.
func (r *runner) expect(ctx context.Context, t *turn, o outcome) error {
	if o.withheld() != nil && o.changes() == nil {
		return nil
	}
	deferred := o.status == event.Deferred
	t.trail.pending = t.node.Address
	if r.Baking && deferred && mayLeaveSomething(t, o) {
		t.trail.maybeUnbaked = t.node.Address
	}
	if r.forecast.add(t.node, o.changes(), deferred) {
		t.trail.opaque = t.node.Address
		if t.node.Lane == resource.Packages {
			t.trail.install = t.node.Address
		}
		if t.node.Removal {
			t.trail.removal = t.node.Address
		}
	}
	if err := r.settle(ctx, t, o); err != nil {
		return err
	}
	_, err := r.Journal.Begin(r.intent(t, o.changes(), journal.Debt{Deferred: deferred}))
	return err
}
