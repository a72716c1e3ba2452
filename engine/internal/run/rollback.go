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
	// mu lets one happen at a time, and guards the rest.
	mu sync.Mutex
	// stale has the watchers of files that were rolled back.
	stale map[*graph.Node]bool
	done  []*rollback
}

// rollback is one resource's way back.
type rollback struct {
	turn *turn
	// files are the watched ones, as it was last healthy on them.
	files []journal.Snapshot
	// since is the id of the run that first changed one of them, if that is known.
	since string
	// debts has those that the changes of each file left, oldest first.
	debts map[string][]journal.Debt
	// edited marks the files that were not so any more when their first change came, because of an edit by hand.
	edited map[string]bool
	// restored is when the files were back.
	restored host.Instant
}

func newRollback(t *turn, files []journal.Snapshot) *rollback {
	b := &rollback{turn: t, files: files, debts: map[string][]journal.Debt{}, edited: map[string]bool{}}
	for i, was := range journal.Oldest(t.debts) {
		b.debts[was.Path] = nil
		b.edited[was.Path] = !was.Same(files[i])
	}
	for _, debt := range t.debts {
		if debt.Run != "" && (b.since == "" || debt.Run < b.since) {
			b.since = debt.Run
		}
		for _, path := range debt.Paths {
			if earlier, ok := b.debts[path]; ok && !debt.OnChanges {
				b.debts[path] = append(earlier, debt)
			}
		}
	}
	return b
}

// rollBack gives a failed resource the watched files that it was last healthy on, if it asks for
// that, and refreshes it. The turn stays failed whatever happens. Like any change in progress, it is
// finished even if the run is asked to stop.
func (r *runner) rollBack(ctx context.Context, t *turn, o outcome) outcome {
	if !o.reached() || t.repairing || !r.mayRollBack(ctx, t.node) {
		return o
	}
	ways := r.waysBack(t)
	if ways == nil {
		return o
	}
	r.Host.Touch()
	r.rollbacks.mu.Lock()
	defer r.rollbacks.mu.Unlock()
	t.repairing = true
	ctx, done := pastTimeLimit(ctx)
	defer done()
	cause := o.err
	for _, b := range ways {
		var isOver bool
		o, isOver = r.goBack(ctx, b, o, cause)
		if isOver || b == ways[len(ways)-1] || r.canRun(ctx, t) {
			break
		}
	}
	return o
}

// canRun reports whether a resource takes its files and has started on them, healthy or not.
func (r *runner) canRun(ctx context.Context, t *turn) bool {
	if checker, ok := t.resource.(resource.FileChecker); ok && checker.CheckFiles(ctx, r.writer) != nil {
		return false
	}
	left, err := t.resource.Plan(ctx, r.Host)
	return err == nil && left == nil
}

func (r *runner) mayRollBack(ctx context.Context, n *graph.Node) bool {
	return !r.Baking && n.Traits.RollsBack && (ctx.Err() == nil || host.IsOverdue(ctx))
}

// waysBack returns the rollbacks to try, in order. What someone has put by hand into a file that the
// states only edit is theirs, so it goes only if the resource cannot run with it.
func (r *runner) waysBack(t *turn) []*rollback {
	healthy := r.Journal.LastHealthy(t.node.Key, t.debts)
	if healthy == nil {
		return nil
	}
	found := journal.Oldest(t.debts)
	for i, file := range found {
		if r.Graph.IsDeclaredWhole(resource.Path.Named(file.Path)) {
			found[i] = healthy[i]
		}
	}
	if slices.EqualFunc(found, healthy, journal.Snapshot.Same) {
		return []*rollback{newRollback(t, healthy)}
	}
	return []*rollback{newRollback(t, found), newRollback(t, healthy)}
}

// goBack restores the files of one rollback, and refreshes their watchers. It is not over if the resource still fails.
func (r *runner) goBack(ctx context.Context, b *rollback, o outcome, cause error) (_ outcome, isOver bool) {
	t := b.turn
	r.rollbacks.done = append(r.rollbacks.done, b)
	followers := NewFollowers(r.Setup)
	o = o.then(r.restore(r.listening(ctx, t), b, followers))
	if o.err != nil {
		return o.fail(fmt.Errorf("%w\nthe rollback failed too: %w", cause, o.err)), true
	}
	o.rolledBack = true
	b.restored = host.Now()
	for _, thing := range followers.Retired {
		cause = errors.Join(cause, r.Journal.Pay(r.Journal.Debts(thing.String())))
	}
	r.refreshStale(ctx)
	if t.node.Thing != nil && slices.Contains(followers.Retired, *t.node.Thing) {
		return o.fail(fmt.Errorf("%w\nits watched files were rolled back; its unit file was new, so it is stopped and disabled", cause)), true
	}

	o = r.refreshAgain(ctx, b, o)
	if o.err != nil {
		const failing = "its watched files were rolled back, but it does not pass its checks, as they are declared now"
		return o.fail(errors.Join(fmt.Errorf("%w\n%s: %w", cause, failing, o.err), o.stillOwed())), false
	}
	healthy := fmt.Errorf("%w\nits watched files were rolled back, and it is healthy again", cause)
	return o.fail(errors.Join(healthy, o.stillOwed(), r.settle(ctx, t, o))), true
}

// stillOwed is heldBack as a line of an error.
func (o outcome) stillOwed() error {
	if o.withheld() == nil {
		return nil
	}
	return errors.New(o.heldBack())
}

// refreshAgain has a resource react to the files that it has got back, and checks it.
func (r *runner) refreshAgain(ctx context.Context, b *rollback, o outcome) outcome {
	t := b.turn
	ctx, cancel := r.bounded(ctx, t)
	defer cancel()
	debts, err := r.owed(ctx, t.node)
	if err != nil {
		return o.fail(err)
	}
	t.debts = debts
	t.rollback = b
	o = o.then(r.propose(ctx, t))
	if o.ended() {
		return o
	}
	return r.carryOut(ctx, t, o)
}

// revise turns the cause of a change that has been rolled back into the cause of its rollback, so that
// the resource is refreshed in the same way.
func (b *rollback) revise(c resource.Cause) resource.Cause {
	var first *journal.Debt
	for _, path := range c.Paths {
		debts, isBack := b.debts[path]
		if !isBack {
			return c
		}
		if len(debts) > 0 && (first == nil || debts[0].Change < first.Change) {
			first = &debts[0]
		}
	}
	if first == nil {
		return c
	}
	c.Done = &b.restored
	c.Eased = false
	// The resource may be running on an edit by hand, which the rollback has taken away too.
	if !slices.ContainsFunc(c.Paths, func(path string) bool { return b.edited[path] }) {
		c.Reverts = first.Done
	}
	return c
}

// restore puts the files back, and what they point to, as a change that is owed to all their watchers.
func (r *runner) restore(ctx context.Context, b *rollback, followers *Followers) outcome {
	address := b.turn.node.Address
	pointees, err := r.pointees(b.files, b.since)
	if err != nil {
		return failure(err)
	}
	wanted, restoring, err := r.notYetRestored(slices.Concat(b.files, pointees))
	if err != nil || wanted == nil {
		return failure(err)
	}
	var o outcome
	o.made, o.err = followers.Before(ctx, address, restoring)
	if o.err != nil {
		return o
	}
	o = o.then(r.putBack(ctx, b, wanted))
	made, err := followers.After(ctx, address, restoring)
	return o.then(outcome{made: made, err: errors.Join(o.err, err)})
}

func (r *runner) putBack(ctx context.Context, b *rollback, wanted []journal.Snapshot) outcome {
	address := b.turn.node.Address
	var targets []journal.Target
	for _, file := range wanted {
		targets = append(targets, file.ToRestore())
	}
	before, err := r.Journal.Keep(address, targets)
	if err != nil {
		return failure(err)
	}
	if err := r.Journal.KeepSecret(wanted); err != nil {
		return failure(err)
	}
	change, err := r.Journal.Begin(r.rollbackIntent(b, wanted, before))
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
	return o.fail(errors.Join(o.err, r.Journal.End(change), r.Journal.Record(address, before, journal.Made{})))
}

// notYetRestored leaves out the files that a neighbour has rolled back already.
func (r *runner) notYetRestored(files []journal.Snapshot) (wanted []journal.Snapshot, restoring resource.Restoring, _ error) {
	for _, file := range files {
		now, err := r.Journal.Describe(file.ToRestore())
		if err != nil {
			return nil, restoring, err
		}
		if !now.Same(file) {
			wanted = append(wanted, file)
			AddRestored(&restoring, now.Kind, file)
		}
	}
	return wanted, restoring, nil
}

// rollbackIntent says what restoring the wanted files will owe, and marks their other watchers as stale.
func (r *runner) rollbackIntent(b *rollback, wanted, before []journal.Snapshot) journal.Intent {
	own := b.turn.node
	var intent journal.Intent
	for i, file := range wanted {
		edges := r.watchersOfPath(b, file.Path)
		for _, edge := range edges {
			r.rollbacks.stale[edge.Node] = edge.Node != own
		}
		template := journal.Debt{Cause: "the rollback of " + own.Address, Paths: []string{file.Path}, Before: before[i : i+1]}
		intent.Debts = append(intent.Debts, debtsTo(edges, template)...)
		intent.Paths = append(intent.Paths, file.Path)
	}
	return intent
}

// watchersOfPath returns the edges to everything that watches path. The resource that is rolled back
// watches it as it did at the change, even if it has stopped since.
func (r *runner) watchersOfPath(b *rollback, path string) []graph.Edge {
	own := b.turn.node
	sources := slices.Clone(r.Graph.Claimants(resource.Path.Named(path)))
	var edges []graph.Edge
	for _, debt := range b.debts[path] {
		if n := r.ledger.byAddress[debt.Cause]; n != nil {
			sources = append(sources, n)
		}
		edges = append(edges, graph.Edge{Node: own, Kind: config.Watch, Why: debt.Via})
	}
	return append(edges, slices.DeleteFunc(watchersOf(sources), func(e graph.Edge) bool { return e.Node == own })...)
}

// restoreLatePointees brings back what rolled-back files point to, and was removed after their rollback.
// The caller holds the rollbacks' lock.
func (r *runner) restoreLatePointees(ctx context.Context) {
	for _, b := range r.rollbacks.done {
		pointees, err := r.pointees(b.files, b.since)
		o := failure(err)
		if len(pointees) > 0 {
			o = r.putBack(ctx, b, pointees)
		}
		if o.made != nil || o.err != nil {
			r.amend(b.turn.node, o)
		}
	}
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
		r.takeSecondTurn(ctx, t)
	}
}

// takeSecondTurn runs a node again. The event tells of the second turn alone; the report has both.
func (r *runner) takeSecondTurn(ctx context.Context, t *turn) {
	first := r.finishedTurn(t.node)
	var second *finished
	if r.Plan {
		second = r.plan(ctx, t)
	} else {
		second = r.apply(ctx, t)
	}
	r.finish(second)

	both := *second
	both.result.Changes = append(slices.Clone(first.result.Changes), second.result.Changes...)
	if !both.failed() && first.result.Status == event.Changed {
		both.result.Status = event.Changed
	}
	r.finished[t.node.Position].Store(&both)
}

// pastTimeLimit lets a rollback go on, for a while, after the run's time limit has ended the changes.
func pastTimeLimit(run context.Context) (context.Context, func()) {
	const extra = 5 * time.Minute
	ctx, done := host.Recovering(run)
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(run, func() {
		if host.IsOverdue(run) {
			_ = host.Sleep(ctx, extra) // the rollback's end cuts it short
		}
		cancel(context.Cause(run))
	})
	return ctx, func() {
		unhook()
		cancel(nil)
		done()
	}
}
