package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// rollbacks is the state that the rollbacks of one run share.
type rollbacks struct {
	// mu lets one happen at a time, and guards stale.
	mu sync.Mutex
	// stale has the watchers of files that were rolled back.
	stale map[*graph.Node]bool
}

// rollBack gives a failed resource the watched files that it was last healthy on, if it asks for
// that, and refreshes it. The turn stays failed whatever happens. Like any change in progress, it is
// finished even if the run is asked to stop.
func (r *runner) rollBack(ctx context.Context, t *turn, o outcome) outcome {
	if !o.reached() || t.repairing || r.Baking || !t.node.Traits.RollsBack || ctx.Err() != nil {
		return o
	}
	files := r.Journal.LastHealthy(t.node.Key, t.debts)
	if files == nil {
		return o
	}
	r.Host.Touch()
	r.rollbacks.mu.Lock()
	defer r.rollbacks.mu.Unlock()
	t.repairing = true
	ctx, done := pastTimeLimit(ctx)
	defer done()
	cause := o.err

	o = o.then(r.restore(r.listening(ctx, t), t, files))
	if o.err != nil {
		return o.fail(fmt.Errorf("%w\nthe rollback failed too: %w", cause, o.err))
	}
	o.rolledBack = true
	r.refreshStale(ctx)

	o = r.refreshAgain(ctx, t, o)
	if o.err != nil {
		const failing = "its watched files were rolled back, but it does not pass its checks, as they are declared now"
		return o.fail(fmt.Errorf("%w\n%s: %w", cause, failing, o.err))
	}
	healthy := fmt.Errorf("%w\nits watched files were rolled back, and it is healthy again", cause)
	return o.fail(errors.Join(healthy, r.settle(t, o)))
}

// refreshAgain has a resource react to the files that it has got back.
func (r *runner) refreshAgain(ctx context.Context, t *turn, o outcome) outcome {
	ctx, cancel := r.bounded(ctx, t)
	defer cancel()
	debts, err := r.owed(ctx, t.node)
	if err != nil {
		return o.fail(err)
	}
	t.debts = debts
	o = o.then(r.propose(ctx, t))
	if o.ended() {
		return o
	}
	return r.carryOut(ctx, t, o)
}

// restore puts files back, as a change that is owed to all their watchers.
func (r *runner) restore(ctx context.Context, t *turn, files []journal.Snapshot) outcome {
	wanted, err := r.notYetRestored(files)
	if err != nil || wanted == nil {
		return failure(err)
	}
	var targets []journal.Target
	for _, file := range wanted {
		targets = append(targets, journal.Target{Path: file.Path, AttrsOnly: file.AttrsOnly})
	}
	before, err := r.Journal.Keep(t.node.Address, targets)
	if err != nil {
		return failure(err)
	}
	change, err := r.Journal.Begin(r.rollbackIntent(t, wanted, before))
	if err != nil {
		return failure(err)
	}
	var o outcome
	// Latest first, so that a new directory is empty by the time that it goes.
	for _, file := range slices.Backward(wanted) {
		if err := r.Journal.Restore(ctx, r.writer, file); err != nil {
			o.err = errors.Join(o.err, err)
			continue
		}
		o.made = append(o.made, event.ChangeReport{Summary: "roll back " + file.Path})
	}
	return o.fail(errors.Join(o.err, r.Journal.End(change), r.Journal.Record(t.node.Address, targets, journal.Made{})))
}

// notYetRestored leaves out the files that a neighbour has rolled back already.
func (r *runner) notYetRestored(files []journal.Snapshot) ([]journal.Snapshot, error) {
	var wanted []journal.Snapshot
	for _, file := range files {
		now, err := r.Journal.Snapshot(journal.Target{Path: file.Path, AttrsOnly: file.AttrsOnly})
		if err != nil {
			return nil, err
		}
		now.Secret = file.Secret
		if now != file {
			wanted = append(wanted, file)
		}
	}
	return wanted, nil
}

// rollbackIntent says what restoring the wanted files will owe, and marks their other watchers as stale.
func (r *runner) rollbackIntent(t *turn, wanted, before []journal.Snapshot) journal.Intent {
	var intent journal.Intent
	for i, file := range wanted {
		edges := r.watchersOfPath(t, file.Path)
		for _, edge := range edges {
			r.rollbacks.stale[edge.Node] = edge.Node != t.node
		}
		template := journal.Debt{Cause: "the rollback of " + t.node.Address, Paths: []string{file.Path}, Before: before[i : i+1]}
		intent.Debts = append(intent.Debts, debtsTo(edges, template)...)
		intent.Paths = append(intent.Paths, file.Path)
		intent.Secret = intent.Secret || file.Secret
	}
	return intent
}

// watchersOfPath returns the edges to everything that watches path. The turn's own node is always
// among them, even if it has stopped watching since the change.
func (r *runner) watchersOfPath(t *turn, path string) []graph.Edge {
	sources := slices.Clone(r.Graph.Claimants(resource.Path.Named(path)))
	for _, debt := range t.debts {
		if n := r.ledger.byAddress[debt.Cause]; n != nil && slices.Contains(debt.Paths, path) {
			sources = append(sources, n)
		}
	}
	// The process is in an unknown state, so it gets a full refresh whichever way it watches.
	return append(watchersOf(sources), graph.Edge{Node: t.node, Kind: config.Watch, Why: "rollback"})
}

// refreshStale gives a second turn to the watchers of rolled-back files whose first is over. The
// others will find their debts when theirs comes. The caller holds the rollbacks' lock.
func (r *runner) refreshStale(ctx context.Context) {
	if len(r.rollbacks.stale) == 0 {
		return
	}
	for _, n := range r.Nodes {
		first := r.finishedTurn(n)
		if !r.rollbacks.stale[n] || first == nil {
			continue
		}
		delete(r.rollbacks.stale, n)
		if first.failed() || first.result.Blocked || r.Journal.Debts(n.Key) == nil {
			continue
		}
		t := r.begin(n)
		t.repairing = true
		second := r.apply(ctx, t)
		r.finish(second)

		// The event told of the second turn alone; the report has both.
		both := *second
		both.result.Changes = append(slices.Clone(first.result.Changes), second.result.Changes...)
		if !both.failed() && first.result.Status == event.Changed {
			both.result.Status = event.Changed
		}
		r.finished[n.Position].Store(&both)
	}
}

// pastTimeLimit lets a rollback go on, for a while, after the run's time limit has ended the change that it takes back.
func pastTimeLimit(ctx context.Context) (context.Context, func()) {
	const limit = 5 * time.Minute
	if !host.IsOverdue(ctx) {
		return ctx, func() {}
	}
	ctx, done := host.Recovering(ctx)
	ctx, cancel := context.WithTimeout(ctx, limit)
	return ctx, func() {
		cancel()
		done()
	}
}
