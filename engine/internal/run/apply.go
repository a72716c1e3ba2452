package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// apply takes a whole turn on its own.
func (r *runner) apply(ctx context.Context, t *turn) *finished {
	o := r.admit(ctx, t)
	if !o.ended() {
		o = r.attemptWithRetries(ctx, t, o)
	}
	return r.conclude(ctx, t, o)
}

func (r *runner) attemptWithRetries(ctx context.Context, t *turn, o outcome) outcome {
	unlock := r.lockEdits(t)
	defer unlock()
	retry := t.node.Retry
	o = r.attempt(ctx, t, o)
	for tries := 1; o.err != nil && !errors.Is(o.err, errUnplanned) && tries < retry.Attempts && !host.Stopping(ctx); tries++ {
		problem, _, _ := strings.Cut(o.err.Error(), "\n")
		event.Note(r.listening(ctx, t), fmt.Sprintf("attempt %d of %d failed, trying again in %s: %s",
			tries, retry.Attempts, retry.Interval, strings.TrimSuffix(problem, ":")))
		if host.Wait(ctx, retry.Interval) != nil {
			break
		}
		o.attempts = tries + 1
		o = r.attempt(ctx, t, o)
	}
	return o
}

// attempt asks the guards, makes the changes and checks them, within the resource's timeout.
func (r *runner) attempt(ctx context.Context, t *turn, o outcome) outcome {
	limited, cancel := r.bounded(ctx, t)
	defer cancel()
	o = r.assess(limited, t, o)
	if o.ended() {
		return o
	}
	if t.awaitEarlier != nil && slices.ContainsFunc(o.changes(), lacksSomething) {
		t.awaitEarlier() // one of them may make it, as makedirs does a directory
		t.awaitEarlier = nil
		return r.attempt(ctx, t, o)
	}
	if o.hasWork() && r.announce(ctx) {
		// That wait is no part of its timeout, and the machine may have changed meanwhile.
		return r.attempt(ctx, t, o)
	}
	return r.carryOut(limited, t, o)
}

func lacksSomething(c resource.Change) bool { return c.Missing != nil }

// carryOut makes the changes that were proposed, and checks them.
func (r *runner) carryOut(ctx context.Context, t *turn, o outcome) outcome {
	o = r.executeFirstPart(ctx, t, o)
	o = r.executeTogether(ctx, []*turn{t}, []outcome{o})[0]
	o = r.startAgain(ctx, t, o)
	if o.ended() {
		return o
	}
	return r.confirm(ctx, t, o)
}

// executeFirstPart makes the changes up to one that has the rest planned again, and proposes those.
func (r *runner) executeFirstPart(ctx context.Context, t *turn, o outcome) outcome {
	last := slices.IndexFunc(o.changes(), func(c resource.Change) bool { return c.PlanAgain })
	if last < 0 || o.ended() {
		return o
	}
	o.proposal = &proposal{changes: o.changes()[:last+1]}
	o = r.executeTogether(ctx, []*turn{t}, []outcome{o})[0]
	if o.ended() {
		return o
	}
	return o.then(r.propose(ctx, t))
}

// confirm checks that the resource works, and that its changes got it there.
func (r *runner) confirm(ctx context.Context, t *turn, o outcome) outcome {
	if err := r.checkUnread(ctx, t, o); err != nil {
		return o.fail(err)
	}
	if verifier, ok := t.resource.(resource.Verifier); ok && !r.Baking {
		if err := verifier.Verify(ctx, r.Host); err != nil {
			return o.fail(err)
		}
	}
	if t.node.Traits.RunsOnRefresh {
		r.noteUncreated(ctx, t)
	}
	isLasting := func(c resource.Change) bool { return !c.Action && !r.leavesOut(c) }
	if !slices.ContainsFunc(o.changes(), isLasting) {
		return o
	}
	left, err := t.resource.Plan(ctx, r.Host)
	if err != nil {
		return o.fail(err)
	}
	if i := slices.IndexFunc(left, isLasting); i >= 0 {
		return o.fail(fmt.Errorf("it is still not as declared after the change; left to do: %s", left[i].Summary))
	}
	return o
}

// conclude settles the debts, the outputs and the status of an apply.
func (r *runner) conclude(ctx context.Context, t *turn, o outcome) *finished {
	if o.err == nil && o.reached() {
		o = o.fail(errors.Join(r.settle(ctx, t, o), r.publish(r.listening(ctx, t), t), r.addToImage(ctx, t)))
	}
	switch {
	case errors.Is(o.err, host.ErrStopped):
		o = o.then(r.interruption(ctx))
	case errors.Is(o.err, errUnplanned): // it has not been tried, so there is nothing to roll back
	case o.err != nil:
		o = r.rollBack(ctx, t, o)
	case o.ended():
		o = o.fail(r.passOver(t, o))
	case len(o.made) > 0:
		o = o.end(event.Changed, o.heldBack())
	case o.withheld() != nil:
		o = o.end(event.Deferred, o.heldBack())
	default:
		o = o.end(event.OK, "")
	}
	f := r.close(t, o)
	f.deed = deedOf(t, o)
	f.overridable = overridableOf(t, o)
	return f
}
