package run

import (
	"context"
	"slices"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// Leaver decides whether a run leaves a resource alone, given what that is owed. It returns the reason, or "".
type Leaver func(n *graph.Node, debts []journal.Debt) string

// leave ends a turn that the run's Leaver objects to. Its debts stay owed, and its outputs as they are.
func (r *runner) leave(t *turn) outcome {
	if r.Leave == nil {
		return outcome{}
	}
	if reason := r.Leave(t.node, t.debts); reason != "" {
		return skipped(reason, skip{untouched: true})
	}
	return outcome{}
}

// Check finds out, for each node by itself, whether it is as declared. The setup is that of a plan. Unlike
// in a plan, no node sees what an earlier one would change, and so it costs only what those nodes do.
// begin is called before each node looks at the machine.
func Check(ctx context.Context, setup Setup, begin func(*graph.Node)) (results []event.Result) {
	ctx = resource.WithMemos(ctx, setup.Journal)
	r := newRunner(setup, func() {})
	for _, n := range r.Nodes {
		begin(n)
		r.noticeDeclared(ctx, n)
		t := newTurn(n)
		results = append(results, r.resultOf(t, r.lookAt(ctx, t)))
	}
	return results
}

// noticeDeclared tells the Observer of the paths that a node says it manages. It may look at some of
// them only through a program, as at the links that enable a unit.
func (r *runner) noticeDeclared(ctx context.Context, n *graph.Node) {
	for _, thing := range slices.Concat(claimed(n), n.Edits) {
		if thing.Kind == resource.Path || thing.Kind == resource.Mount {
			r.Host.NoticePath(thing.Name, false)
		}
	}
	if implier, ok := n.Latest().(resource.Implier); ok {
		for _, managed := range implier.Manages(ctx, r.Host) {
			if managed.Own != resource.Relied {
				r.Host.NoticePath(managed.Path, managed.Own.Has(resource.Content|resource.SomeContent))
			}
		}
	}
}

// IsUnguarded reports whether a node is a command that nothing keeps from running again and again.
func IsUnguarded(n *graph.Node) bool {
	if !n.Traits.RunsOnRefresh || n.Gates != nil {
		return false
	}
	for _, g := range n.Guards {
		guards, _ := g.Resolve() // its turn reports the error
		asksMachine := guards.OnlyIf != nil && guards.OnlyIf.Program != nil
		if canSayDone(guards) || (g.Address == n.Address && (asksMachine || guards.Unless != nil || guards.Waits != "")) {
			return false
		}
	}
	return true
}

// CanDrift reports whether a node declares something that a look at the machine can find amiss. Of a
// command, that is only what it creates.
func CanDrift(n *graph.Node) bool {
	if n.Off || n.Traits.Observes {
		return false
	}
	if !n.Traits.RunsOnRefresh {
		return true
	}
	for _, g := range n.Guards {
		if guards, _ := g.Resolve(); guards.Creates != nil {
			return true
		}
	}
	return false
}
