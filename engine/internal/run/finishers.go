package run

import (
	"context"
	"errors"
	"slices"

	"trueup/engine/internal/graph"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// finishTypes makes, or in a plan lists, what follows from the run's changes as a whole. It does so also
// if the run has failed or is stopping, since those changes have been made all the same.
func (r *runner) finishTypes(ctx context.Context) {
	if len(r.Nodes) == 0 || (r.Host.Untouched() && r.forecast.latestChange() == "") {
		return
	}
	ctx, done := pastTimeLimit(ctx)
	defer done()
	for _, kind := range r.Types {
		finisher, ok := kind.New().Resource().(resource.Finisher)
		if !ok {
			continue
		}
		changes, err := finisher.PlanFinish(ctx, r.Host)
		changes = slices.DeleteFunc(changes, r.leavesOut)
		if errors.Is(err, host.ErrPending) || (err == nil && len(changes) == 0) {
			continue
		}
		t := newTurn(r.answerableFor(kind))
		t.repairing = true
		o := outcome{proposal: &proposal{changes: changes}, err: err}
		if r.Plan {
			o.made = r.describe(t, changes)
		} else {
			o = r.executeTogether(ctx, []*turn{t}, []outcome{o})[0]
		}
		r.amend(t.node, outcome{made: o.made, err: o.err})
	}
}

// answerableFor returns the node under which a type's last changes are reported: the last of that type
// which has had its turn, or else the last that has changed something.
func (r *runner) answerableFor(kind *resource.Type) *graph.Node {
	var changed *graph.Node
	for _, n := range slices.Backward(r.Nodes) {
		result := r.finishedTurn(n).result
		if n.Type == kind && result.Status != event.Skipped {
			return n
		}
		if changed == nil && len(result.Changes) > 0 {
			changed = n
		}
	}
	if changed == nil {
		return r.Nodes[len(r.Nodes)-1]
	}
	return changed
}
