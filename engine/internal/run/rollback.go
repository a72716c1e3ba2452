package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// rollBack gives a failed resource the watched files that it was last healthy on, if it asks for
// that, and refreshes it. The turn stays failed whatever happens. Like any change in hand, it is
// finished even if the run is asked to stop.
func (t *turn) rollBack(ctx context.Context) {
	if !t.reached || t.repairing || t.Host.IsImage() || !rollsBack(t.res) || ctx.Err() != nil {
		return
	}
	files := t.Journal.LastHealthy(t.node.Key, t.debts)
	if files == nil {
		return
	}
	t.Host.Touch()
	t.rollbackMu.Lock()
	defer t.rollbackMu.Unlock()
	failure := t.err
	t.err = nil
	t.repairing = true
	if err := t.restore(t.noting(ctx), files); err != nil {
		t.err = fmt.Errorf("%w\nthe rollback failed too: %w", failure, err)
		return
	}
	t.result.RolledBack = true
	t.refreshStale(ctx)

	ctx, cancel := t.bounded(ctx)
	defer cancel()
	t.debts, t.err = t.owed(ctx)
	if t.err == nil {
		t.survey(ctx)
	}
	if t.err == nil {
		t.execute(ctx, []*turn{t})
		t.confirm(ctx)
	}
	if t.err != nil {
		t.err = fmt.Errorf("%w\nits watched files were rolled back, but it does not pass its checks, as they are declared now: %w", failure, t.err)
		return
	}
	t.err = errors.Join(fmt.Errorf("%w\nits watched files were rolled back, and it is healthy again", failure), t.settle())
}

// restore puts files back, as a change that is owed to all their watchers.
func (t *turn) restore(ctx context.Context, files []journal.Snapshot) error {
	var (
		wanted  []journal.Snapshot
		targets []journal.Target
	)
	for _, file := range files {
		target := journal.Target{Path: file.Path, AttrsOnly: file.AttrsOnly}
		now, err := t.Journal.Snapshot(target)
		if err != nil {
			return err
		}
		now.Secret = file.Secret
		if now != file { // a neighbour may have rolled it back already
			wanted = append(wanted, file)
			targets = append(targets, target)
		}
	}
	before, err := t.Journal.Keep(t.node.Address, targets)
	if err != nil || wanted == nil {
		return err
	}
	intent := journal.Intent{Secret: slices.ContainsFunc(wanted, func(s journal.Snapshot) bool { return s.Secret })}
	for i, file := range wanted {
		edges := t.watchersOfPath(file.Path)
		for _, edge := range edges {
			t.stale[edge.Node] = edge.Node != t.node
		}
		template := journal.Debt{Cause: "the rollback of " + t.node.Address, Paths: []string{file.Path}, Before: before[i : i+1]}
		intent.Debts = append(intent.Debts, debtsTo(edges, template)...)
		intent.Paths = append(intent.Paths, file.Path)
	}
	change, err := t.Journal.Begin(intent)
	if err != nil {
		return err
	}
	// Latest first, so that a new directory is empty by the time that it goes.
	for _, file := range slices.Backward(wanted) {
		if restoreErr := t.Journal.Restore(ctx, t.writer, file); restoreErr != nil {
			err = errors.Join(err, restoreErr)
		} else {
			t.result.Changes = append(t.result.Changes, event.ChangeReport{Summary: "roll back " + file.Path})
		}
	}
	return errors.Join(err, t.Journal.End(change), t.Journal.Record(t.node.Address, targets, journal.Made{}))
}

// watchersOfPath returns the edges to everything that watches path. The turn's own node is always
// among them, even if it has stopped watching since the change.
func (t *turn) watchersOfPath(path string) []graph.Edge {
	sources := slices.Clone(t.Graph.Claimants(resource.Path.Named(path)))
	for _, debt := range t.debts {
		if n := t.ledger.byAddress[debt.Cause]; n != nil && slices.Contains(debt.Paths, path) {
			sources = append(sources, n)
		}
	}
	// The process is in an unknown state, so it gets a full refresh whichever way it watches.
	return append(watchersOf(sources), graph.Edge{Node: t.node, Kind: config.Watch, Why: "rollback"})
}

// refreshStale gives a second turn to the watchers of rolled-back files whose first is over. The
// others will find their debts when theirs comes. The caller holds rollbackMu.
func (r *runner) refreshStale(ctx context.Context) {
	if len(r.stale) == 0 {
		return
	}
	for _, n := range r.Nodes {
		first := r.outcome(n)
		if !r.stale[n] || first == nil {
			continue
		}
		delete(r.stale, n)
		if first.err != nil || first.result.Blocked || r.Journal.Debts(n.Key) == nil {
			continue
		}
		again := r.begin(n)
		again.repairing = true
		again.apply(ctx)
		again.finish()
		// The event told of the second turn alone; the report has both.
		both := *again
		both.result.Changes = slices.Concat(first.result.Changes, again.result.Changes)
		if both.err == nil && first.result.Status == event.Changed {
			both.result.Status = event.Changed
		}
		r.finished[n.Position].Store(&both)
	}
}
