package run

import (
	"context"
	"maps"
	"slices"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// stranger is a watcher that the states no longer declare, and that may still be running.
type stranger struct {
	config *config.Config
	graph  *graph.Graph
}

// watchersLeft returns the edges to what watched an orphan while it was declared.
func (r *runner) watchersLeft(o *orphan) (edges []graph.Edge) {
	for _, w := range o.hold.Watchers {
		n := r.ledger.byKey[w.Key]
		if n == nil {
			n = r.strangerFor(w)
		}
		if n == nil {
			continue
		}
		edge := graph.Edge{Node: n, Kind: config.Watch, Why: w.Via, Gate: w.Gate}
		if w.OnChanges {
			edge.Kind = config.OnChanges
		}
		edges = append(edges, edge)
	}
	return edges
}

func (r *runner) strangerFor(w journal.Watcher) *graph.Node {
	p := &r.owner.pruner
	if w.Standalone == nil || w.Thing == nil || p.ended[*w.Thing] || r.Baking {
		return nil
	}
	if p.strangers[w.Key] == nil {
		c, g := r.owner.LoadWatcher(*w.Standalone)
		if g == nil {
			return nil
		}
		p.strangers[w.Key] = &stranger{config: c, graph: g}
	}
	return p.strangers[w.Key].graph.Nodes[0]
}

// refreshAfterPruning gives another turn to what the pruning has left owed.
func (r *runner) refreshAfterPruning(ctx context.Context) {
	p := &r.owner.pruner
	causes := map[string]bool{}
	for _, result := range p.results {
		causes[result.Address] = true
	}
	for _, n := range r.Nodes {
		isNews := func(d journal.Debt) bool { return causes[d.Cause] }
		if first := r.finishedTurn(n); !first.failed() && !first.blocked() && slices.ContainsFunc(r.Journal.Debts(n.Key), isNews) {
			r.takeSecondTurn(ctx, r.begin(n))
			causes[n.Address] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.strangers)) {
		if r.Journal.Debts(key) != nil {
			r.refreshStranger(ctx, p.strangers[key])
		}
	}
	r.rollbacks.mu.Lock()
	defer r.rollbacks.mu.Unlock()
	r.refreshStale(ctx)
	r.finishTypes(ctx)
}

func (r *runner) refreshStranger(ctx context.Context, s *stranger) {
	setup := r.Setup
	setup.Config = s.config
	setup.Graph = s.graph
	setup.Nodes = s.graph.Nodes
	inner := r.innerRunner(ctx, setup)
	inner.owner = nil
	n := s.graph.Nodes[0]
	var f *finished
	if r.Plan {
		f = inner.plan(ctx, newTurn(n))
	} else {
		f = inner.apply(ctx, newTurn(n))
	}
	if f.result.Status == event.Skipped && !f.blocked() { // it is stopped, or has gone
		_ = r.Journal.Pay(r.Journal.Debts(n.Key)) // or else the report has it as still owed
		return
	}
	isPackage := func(t resource.Thing) bool { return t.Kind == resource.Package }
	if r.Plan && f.result.Status == event.Changed && slices.ContainsFunc(slices.Collect(maps.Keys(r.owner.pruner.gone)), isPackage) {
		f.result.Status = event.Deferred
		f.result.Reason = "it may go with a package that is pruned"
	}
	f.result.Address = "orphan." + f.result.Address
	f.result.File = ""
	f.result.Line = 0
	if f.result.Status != event.OK {
		r.tell(f)
	}
}

// isStillOwed reports whether a watcher of an orphan that has been taken back has failed on that, or is one
// that only the record knows and has yet to be refreshed.
func (r *runner) isStillOwed(o *orphan) bool {
	return slices.ContainsFunc(o.hold.Watchers, func(w journal.Watcher) bool {
		if n := r.ledger.byKey[w.Key]; n != nil {
			return r.finishedTurn(n).failed()
		}
		return r.owner.pruner.strangers[w.Key] != nil && r.Journal.Debts(w.Key) != nil
	})
}
