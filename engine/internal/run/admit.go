package run

import (
	"context"
	"fmt"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// admit decides, from the turns before it, whether a resource has its turn. If so, it evaluates the
// late values.
func (r *runner) admit(ctx context.Context, t *turn) outcome {
	switch {
	case t.node.Unshaped:
		return r.leaveUnshaped()
	case t.node.Off:
		return ended(event.Skipped, "when is false")
	case r.stopping(ctx, t) || ctx.Err() != nil:
		return r.interruption(ctx)
	case r.exposures.first != "":
		return r.exposures.outcomeFor(t.node)
	}
	o := r.inherit(t)
	if o.ended() {
		return o
	}
	debts, err := r.owed(ctx, t.node)
	if err != nil {
		return failure(err)
	}
	t.debts = debts
	if left := r.leave(t); left.ended() {
		return left
	}
	for _, gate := range t.node.Gates {
		o = o.then(r.pass(ctx, t, gate))
		if o.ended() {
			return o
		}
	}
	o = o.then(r.resolve(t))
	if err := r.checkImage(t); err != nil {
		return o.fail(err)
	}
	if !r.Baking || (o.ended() && o.status != event.Deferred) {
		return o
	}
	// What a bake must leave is left, even if a plan does not know all of its values.
	live := r.leaveIfLive(t)
	if o.ended() && !live.ended() {
		return o
	}
	return o.then(live)
}

// interruption is the outcome of a turn that is not taken because the run is ending.
func (r *runner) interruption(ctx context.Context) outcome {
	if r.rebootFor() != "" && !host.Stopping(ctx) {
		return skipped("it runs after the reboot", skip{rebooting: true})
	}
	return skipped("the run was interrupted", skip{interrupted: true})
}

// inherit takes on the trails of a turn's dependencies, and ends it if one of them has failed.
func (r *runner) inherit(t *turn) outcome {
	var o outcome
	for _, edge := range t.node.After {
		before := r.finishedTurn(edge.Node)
		if before == nil { // only when a prereq looks ahead
			continue
		}
		t.trail.join(before.trail)
		address := edge.Node.Address
		switch {
		case edge.OrderOnly:
		case before.culprit == address:
			return skipped(fmt.Sprintf("needs %s, which failed", address), skip{culprit: address})
		case before.culprit != "":
			reason := fmt.Sprintf("needs %s, which was skipped because %s failed", address, before.culprit)
			return skipped(reason, skip{culprit: before.culprit})
		case before.awaited != "":
			return skipped("needs "+before.awaited+", which has not happened", skip{awaited: before.awaited})
		}
	}
	if writer := r.pendingSource(t.node); writer != "" {
		o.deferReason = "its source waits on " + writer
	}
	return o
}

// resolve gives the turn its resource, with the late arguments checked as the others were at load.
func (r *runner) resolve(t *turn) outcome {
	resolved, err := t.node.Resolve()
	t.resource = resolved.Resource
	t.sensitive = resolved.Sensitive
	switch {
	case err != nil:
		return failure(err)
	case resolved.Resource == nil:
		if o := r.leaveUnknown(t, resolved.Unknowable, resolved.Waits); o.ended() {
			return o
		}
		return ended(event.Deferred, "a value waits on "+resolved.Waits)
	case !t.node.IsLate():
		return failure(r.checkSweep(t))
	}
	if considerate, ok := t.resource.(resource.Considerate); ok {
		considerate.SetDeclared(r.Graph.Declared(t.node))
	}
	if err := r.Graph.CheckLate(t.node, t.resource); err != nil {
		return failure(err)
	}
	return failure(r.checkSweep(t))
}
