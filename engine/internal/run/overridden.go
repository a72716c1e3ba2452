package run

import (
	"context"
	"errors"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// failOverridden fails the resources whose settings lose to another file, now that every block has had its turn.
func (r *runner) failOverridden(ctx context.Context) {
	if r.rollbacks.done != nil || r.rebootFor() != "" {
		return
	}
	mayHaveChanged := !r.Host.Untouched() || (r.Plan && r.forecast.latestChange() != "")
	for _, n := range r.Nodes {
		f := r.finishedTurn(n)
		if host.Stopping(ctx) || ctx.Err() != nil {
			return
		}
		if f.overridable == nil || f.failed() || n.Shared {
			continue
		}
		if err := f.overridable.CheckInEffect(r.Host, mayHaveChanged); err != nil && !errors.Is(err, host.ErrPending) {
			r.amend(n, failure(err))
		}
	}
}

// overridableOf returns the resource of a turn that has brought it to its declared state, if it is one that can lose.
func overridableOf(t *turn, o outcome) resource.Overridable {
	overridable, _ := t.resource.(resource.Overridable)
	if !o.reached() || o.err != nil || o.status == event.Deferred {
		return nil
	}
	return overridable
}
