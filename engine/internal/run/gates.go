package run

import (
	"context"
	"fmt"
	"slices"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
)

// pass decides whether a turn gets through one of its gates.
func (r *runner) pass(ctx context.Context, t *turn, gate graph.Gate) outcome {
	switch gate.Kind {
	case config.OnChanges:
		return r.passOnChanges(t, gate)
	case config.RequireAny:
		return r.passRequireAny(gate)
	case config.OnFail:
		return r.passOnFail(gate)
	default:
		return r.passPrereq(ctx, gate)
	}
}

// passRequireAny lets a turn through unless all of the gate's nodes have failed, or are skipped for a failure.
func (r *runner) passRequireAny(gate graph.Gate) outcome {
	failed := r.failedAmong(gate.Nodes)
	if failed == nil || len(failed) < len(gate.Nodes) {
		return outcome{}
	}
	return skipped("all of require_any failed", failed[0].skip)
}

func (r *runner) failedAmong(nodes []*graph.Node) (failed []*finished) {
	for _, n := range nodes {
		if f := r.finishedTurn(n); f != nil && f.culprit != "" {
			failed = append(failed, f)
		}
	}
	return failed
}

func (r *runner) passOnChanges(t *turn, gate graph.Gate) outcome {
	var maybe string
	failed := r.failedAmong(gate.Nodes) // which only require_any lets get this far
	for _, debt := range t.debts {
		switch {
		case !opens(debt, gate, t.node):
		case slices.ContainsFunc(failed, func(f *finished) bool { return f.node.Address == debt.Cause }):
		case !debt.Deferred:
			return outcome{}
		case maybe == "":
			maybe = debt.Cause
		}
	}
	if maybe == "" && failed != nil {
		return skipped("nothing in onchanges changed, and "+failed[0].culprit+" failed", failed[0].skip)
	}
	if maybe == "" {
		return ended(event.Skipped, "nothing in onchanges changed")
	}
	return outcome{deferReason: "runs if " + maybe + " changes"}
}

// opens reports whether a debt opens an onchanges gate of n.
func opens(debt journal.Debt, gate graph.Gate, n *graph.Node) bool {
	if !debt.OnChanges {
		return gate.ID == "" && n.Traits.RunsOnRefresh
	}
	// A debt for a gate that is gone, because a module was renamed, must not be lost.
	isOwn := func(g graph.Gate) bool { return g.Kind == config.OnChanges && g.ID == debt.Gate }
	return debt.Gate == gate.ID || !slices.ContainsFunc(n.Gates, isOwn)
}

func (r *runner) passOnFail(gate graph.Gate) outcome {
	for _, n := range gate.Nodes {
		if f := r.finishedTurn(n); f != nil && (f.failed() || (r.Config.AsSalt && f.culprit != "")) {
			return outcome{}
		}
	}
	return ended(event.Skipped, "nothing in onfail failed")
}

func (r *runner) passPrereq(ctx context.Context, gate graph.Gate) outcome {
	maybe := ""
	for _, target := range gate.Nodes {
		if !r.selected[target] {
			continue
		}
		ahead := r.lookAheadAt(ctx, newTurn(target))
		switch {
		case ahead.skip.interrupted:
			return r.interruption(ctx)
		case ahead.skip.culprit != "" && r.Config.AsSalt:
			return ahead
		case ahead.err != nil:
			return failure(fmt.Errorf("see whether %s is about to change: %w", target.Address, ahead.err))
		case len(ahead.changes()) > 0 && ahead.deferReason == "":
			return outcome{}
		case len(ahead.changes()) > 0 || ahead.status == event.Deferred || (!ahead.ended() && r.mayChangeUnseen(target) != ""):
			maybe = target.Address
		}
	}
	if maybe == "" {
		return ended(event.Skipped, "nothing in prereq is about to change")
	}
	if r.Plan {
		return outcome{deferReason: "runs if " + maybe + " changes"}
	}
	return outcome{}
}

// lookAheadAt takes a node through the start of its turn, to see whether it is about to change.
func (r *runner) lookAheadAt(ctx context.Context, t *turn) outcome {
	t.looksAhead = true
	o := r.admit(ctx, t)
	if o.ended() {
		return o
	}
	ctx, cancel := r.bounded(ctx, t)
	defer cancel()
	return r.assess(ctx, t, o)
}
