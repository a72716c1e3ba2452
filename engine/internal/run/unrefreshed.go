package run

import (
	"context"
	"fmt"
	"slices"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/resource"
)

// A service that is not refreshed still reads its new files at its next start, when nobody is there
// to roll them back. So one that asks for rollbacks has them checked all the same.

// checkUnread checks the changed files of a turn that has had no reason to act on them.
func (r *runner) checkUnread(ctx context.Context, t *turn, o outcome) error {
	checker, canCheck := t.resource.(resource.FileChecker)
	hasChecked := slices.ContainsFunc(slices.Concat(o.changes(), o.withheld()), func(c resource.Change) bool { return c.Check != nil })
	if !canCheck || hasChecked || r.Baking || !t.node.Traits.RollsBack || journal.Oldest(t.debts) == nil {
		return nil
	}
	return checker.CheckFiles(ctx, r.writer)
}

// checkBlocked puts back the files of each resource that has not had its turn, if it would refuse them.
// The caller holds the rollbacks' lock.
func (r *runner) checkBlocked(ctx context.Context) {
	for _, n := range r.Nodes {
		if !r.mayRollBack(ctx, n) || !r.finishedTurn(n).blocked() {
			continue
		}
		if o := r.takeBackRefused(ctx, n); o.err != nil {
			r.amend(n, o)
		}
	}
}

func (r *runner) takeBackRefused(ctx context.Context, n *graph.Node) outcome {
	checker, canCheck := n.Early.(resource.FileChecker)
	t := r.begin(n)
	t.debts = r.Journal.Debts(n.Key)
	ways := r.waysBack(t)
	if !canCheck || ways == nil {
		return outcome{}
	}
	ctx, done := pastTimeLimit(r.listening(ctx, t))
	defer done()
	r.Host.Touch()
	cause := checker.CheckFiles(ctx, r.writer)
	if cause == nil {
		return outcome{}
	}
	o := outcome{rolledBack: true}
	for _, b := range ways {
		r.rollbacks.done = append(r.rollbacks.done, b)
		o = o.then(r.restore(ctx, b, NewFollowers(r.Setup)))
		if o.err != nil {
			return o.fail(fmt.Errorf("%w\nthe rollback failed too: %w", cause, o.err))
		}
		if checker.CheckFiles(ctx, r.writer) == nil {
			break
		}
	}
	return o.fail(fmt.Errorf("%w\nits watched files were rolled back, since it could not start on them", cause))
}
