package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// admit decides, from the turns before it, whether the resource has its turn. If so, it evaluates
// the late values.
func (t *turn) admit(ctx context.Context) bool {
	switch {
	case t.node.Unshaped:
		t.leaveUnshaped()
		return false
	case t.node.Off:
		t.end(event.Skipped, "when is false")
		return false
	case t.stopping() || ctx.Err() != nil:
		t.interrupt()
		return false
	}
	t.inherit()
	if t.over() {
		return false
	}
	t.debts, t.err = t.owed(ctx)
	if t.err != nil {
		return false
	}
	for _, gate := range t.node.Gates {
		t.pass(ctx, gate)
		if t.over() {
			return false
		}
	}
	t.resolve()
	if !t.over() {
		t.leaveIfLive()
	}
	return !t.over()
}

func (t *turn) interrupt() {
	t.result.Blocked = true
	if t.rebootFor() != "" && !t.stopRequested() {
		t.end(event.Skipped, "it runs after the reboot")
		return
	}
	t.end(event.Skipped, "the run was interrupted")
	t.interrupted = true
}

// inherit takes on the failure of a dependency, and in a plan what is pending before it.
func (t *turn) inherit() {
	for _, edge := range t.node.After {
		before := t.outcome(edge.Node)
		if before == nil { // only when a prereq looks ahead
			continue
		}
		t.pending = cmp.Or(t.pending, before.pending)
		t.opaque = cmp.Or(t.opaque, before.opaque)
		t.unbaked.follow(before.unbaked)
		t.afterLeft = t.afterLeft || before.left
		switch {
		case before.culprit != "" && !edge.OrderOnly:
			reason := fmt.Sprintf("needs %s, which failed", before.culprit)
			if before.culprit != edge.Node.Address {
				reason = fmt.Sprintf("needs %s, which was skipped because %s failed", edge.Node.Address, before.culprit)
			}
			t.end(event.Skipped, reason)
			t.result.Blocked = true
			t.culprit = before.culprit
			return
		case before.awaited != "" && !edge.OrderOnly:
			t.end(event.Skipped, "needs "+before.awaited+", which has not happened")
			t.result.Blocked = true
			t.awaited = before.awaited
			return
		case edge.Reads && before.pending == edge.Node.Address:
			t.unsure = "its source waits on " + edge.Node.Address
		}
	}
}

func (t *turn) resolve() {
	resolved, err := t.node.Resolve()
	t.res = resolved.Resource
	t.sensitive = resolved.Sensitive
	t.err = err
	if aware, ok := t.res.(resource.Aware); ok && t.node.Late {
		aware.See(t.Graph.Declared())
	}
	if err == nil && resolved.Resource == nil && !t.leaveUnknown(resolved.Unknowable, resolved.Waits) {
		t.end(event.Deferred, "a value waits on "+resolved.Waits)
	}
}

func (t *turn) pass(ctx context.Context, gate graph.Gate) {
	switch gate.Kind {
	case config.OnChanges:
		t.passOnChanges(gate)
	case config.OnFail:
		if !slices.ContainsFunc(gate.Nodes, func(n *graph.Node) bool { o := t.outcome(n); return o != nil && o.err != nil }) {
			t.end(event.Skipped, "nothing in onfail failed")
		}
	case config.Prereq:
		t.passPrereq(ctx, gate)
	}
}

func (t *turn) passOnChanges(gate graph.Gate) {
	opens := func(d journal.Debt) bool {
		if !d.OnChanges {
			return gate.ID == "" && t.runsOnRefresh()
		}
		// A debt for a gate that is gone, because a module was renamed, must not be lost.
		return d.Gate == gate.ID ||
			!slices.ContainsFunc(t.node.Gates, func(g graph.Gate) bool { return g.Kind == config.OnChanges && g.ID == d.Gate })
	}
	switch i := slices.IndexFunc(t.debts, opens); {
	case i < 0:
		t.end(event.Skipped, "nothing in onchanges changed")
	case !slices.ContainsFunc(t.debts, func(d journal.Debt) bool { return opens(d) && !d.Unsure }):
		t.unsure = "runs if " + t.debts[i].Cause + " changes"
	}
}

// runsOnRefresh reports whether a refresh means "run", as for a command, rather than "react".
func (t *turn) runsOnRefresh() bool {
	_, anonymous := t.node.Early.(resource.Anonymous)
	return anonymous
}

// passPrereq takes each target through the start of its turn, to see whether it is about to change.
func (t *turn) passPrereq(ctx context.Context, gate graph.Gate) {
	maybe := ""
	for _, target := range gate.Nodes {
		if !t.selected[target] {
			continue
		}
		ahead := t.newTurn(target)
		if ahead.admit(ctx) {
			limited, cancel := ahead.bounded(ctx)
			ahead.assess(limited)
			cancel()
		}
		switch {
		case ahead.interrupted:
			t.interrupt()
			return
		case ahead.err != nil:
			t.err = fmt.Errorf("see whether %s is about to change: %w", target.Address, ahead.err)
			return
		case len(ahead.changes) > 0 && ahead.unsure == "":
			return
		case len(ahead.changes) > 0 || ahead.result.Status == event.Deferred:
			maybe = target.Address
		}
	}
	if maybe == "" {
		t.end(event.Skipped, "nothing in prereq is about to change")
	} else if t.Plan {
		t.unsure = "runs if " + maybe + " changes"
	}
}
