package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// answer is what a block's guards say. Unless its outcome has ended, the resource goes ahead.
type answer struct {
	outcome
	// waits and unknowable are set for guards whose values are not known, as in config.Guards.
	waits, unknowable string
}

// checkGuards asks the guards of the modules around the resource, and then its own.
func (r *runner) checkGuards(ctx context.Context, t *turn) outcome {
	o := r.awaitCommand(ctx, t.node)
	if o.ended() || o.deferReason != "" {
		return o
	}
	for _, g := range t.node.Guards {
		var a answer
		if g.Address == t.node.Address {
			a = r.askOwn(ctx, t, g)
		} else {
			a = r.askModule(ctx, t, g)
		}
		if a.waits != "" {
			if left := r.leaveUnknown(t, a.unknowable, a.waits); left.ended() {
				return left
			}
		}
		o = o.then(a.outcome)
		if o.ended() {
			break
		}
	}
	if o.err == nil && o.ended() { // guards that can be trusted say that there is nothing to do
		return o.fail(r.Journal.Settle(t.node.Address))
	}
	return o
}

// askModule asks a module's guards only once, or its own first step could satisfy them.
func (r *runner) askModule(ctx context.Context, t *turn, g *config.Guard) answer {
	once := sync.OnceValue(func() answer {
		attempted := r.attemptedWithin(g)
		for _, n := range attempted {
			if o := r.awaitCommand(ctx, n); o.ended() || o.deferReason != "" {
				return answer{outcome: o}
			}
		}
		return r.ask(ctx, t, g, host.Command{}, attempted)
	})
	first, _ := r.moduleGuards.LoadOrStore(g, once)
	a := first.(func() answer)()
	if a.reason != "" {
		a.reason = g.Address + ": " + a.reason
	}
	return a
}

// askOwn lets a watched change overrule the guards of a resource that runs on a refresh.
func (r *runner) askOwn(ctx context.Context, t *turn, g *config.Guard) answer {
	maybe := ""
	for _, debt := range t.debts {
		if debt.OnChanges || !t.node.Traits.RunsOnRefresh {
			continue
		}
		if !debt.Deferred {
			return answer{}
		}
		maybe = cmp.Or(maybe, debt.Cause)
	}
	a := r.ask(ctx, t, g, guardSettings(t), []*graph.Node{t.node})
	if a.status != "" && maybe != "" {
		return answer{outcome: outcome{deferReason: "runs if " + maybe + " changes"}}
	}
	return a
}

func guardSettings(t *turn) host.Command {
	if lender, ok := t.resource.(resource.GuardRunner); ok {
		return lender.GuardSettings()
	}
	return host.Command{}
}

// ask asks one block's guards. They are not believed if a failed command of one of the nodes may have deceived them.
func (r *runner) ask(ctx context.Context, t *turn, g *config.Guard, settings host.Command, nodes []*graph.Node) answer {
	guards, err := g.Resolve()
	if err != nil {
		return answer{outcome: failure(err)}
	}
	if guards.Waits != "" {
		waiting := outcome{deferReason: "a guard waits on " + guards.Waits}
		return answer{outcome: waiting, waits: guards.Waits, unknowable: guards.Unknowable}
	}
	o := r.askEach(ctx, t, guards, settings)
	if o.status == "" {
		return answer{outcome: o}
	}
	if a := r.deceiver(nodes, guards); a != nil {
		onlyIf := func() outcome { return r.askEach(ctx, t, config.Guards{OnlyIf: guards.OnlyIf}, settings) }
		o = r.overrule(ctx, t, a, o, onlyIf)
	}
	return answer{outcome: o}
}

// askEach asks the guards in turn, until one of them ends the turn.
func (r *runner) askEach(ctx context.Context, t *turn, guards config.Guards, settings host.Command) outcome {
	o := r.checkCreates(t, guards.Creates)
	if !o.ended() && guards.OnlyIf != nil {
		o = o.then(r.checkOnlyIf(ctx, t, guards.OnlyIf, settings))
	}
	if !o.ended() && guards.Unless != nil {
		o = o.then(r.checkUnless(ctx, t, guards.Unless, settings))
	}
	return o
}

// checkCreates ends the turn if all of the paths exist.
func (r *runner) checkCreates(t *turn, paths []string) outcome {
	if len(paths) == 0 {
		return outcome{}
	}
	dependsOn := cmp.Or(t.trail.removal, r.forecast.latestUninstall())
	for _, path := range paths {
		found, err := r.Host.Exists(path)
		if err != nil {
			return failure(fmt.Errorf("check creates: %w", err))
		}
		doubt := r.forecast.lookUp(resource.Path.Named(path)).DependsOn
		if !found && doubt == "" {
			return outcome{}
		}
		dependsOn = cmp.Or(doubt, dependsOn)
	}
	if dependsOn != "" {
		return outcome{deferReason: "creates waits on " + dependsOn}
	}
	return ended(event.OK, strings.Join(paths, ", ")+" exists")
}

func (r *runner) checkOnlyIf(ctx context.Context, t *turn, test *config.Test, settings host.Command) outcome {
	holds, o := r.test(ctx, t, "onlyif", test, settings)
	if o.err != nil || o.deferReason != "" {
		return o
	}
	if holds {
		return outcome{}
	}
	// What it looks for may be what an earlier change is about to bring.
	if earlier := r.forecast.latestChange(); earlier != "" && test.Program != nil {
		return outcome{deferReason: "onlyif fails now, but may not after " + earlier}
	}
	return ended(event.Skipped, o.reason)
}

func (r *runner) checkUnless(ctx context.Context, t *turn, test *config.Test, settings host.Command) outcome {
	holds, o := r.test(ctx, t, "unless", test, settings)
	if holds {
		return ended(event.OK, o.reason)
	}
	return outcome{deferReason: o.deferReason, err: o.err}
}

// test runs one guard. The outcome has no status, and its reason describes the answer.
func (r *runner) test(ctx context.Context, t *turn, name string, test *config.Test, settings host.Command) (bool, outcome) {
	if test.Program == nil {
		return test.Holds, outcome{reason: fmt.Sprintf("%s is %t", name, test.Holds)}
	}
	if t.trail.pending != "" {
		return false, outcome{deferReason: name + " waits on " + t.trail.pending}
	}
	out, err := r.Host.Run(ctx, test.Program.In(settings))
	earlier := r.forecast.latestChange()
	switch {
	case err != nil && earlier != "" && ctx.Err() == nil:
		return false, outcome{deferReason: name + " cannot run before " + earlier}
	case errors.Is(err, exec.ErrNotFound):
		return false, failure(fmt.Errorf("%s: %w; if that should count as false, write the guard as a string", name, err))
	case err != nil:
		return false, failure(fmt.Errorf("%s: %w", name, err))
	case out.Code == 0:
		return true, outcome{reason: name + " succeeded"}
	}
	reason := fmt.Sprintf("%s exited with code %d", name, out.Code)
	if said, _, _ := strings.Cut(strings.TrimSpace(out.Stderr), "\n"); said != "" && !t.sensitive {
		reason += ": " + said
	}
	// That may be just what the guard asks, but it may as well be a typo.
	if out.Code == 126 || out.Code == 127 {
		event.Note(ctx, "a program could not be run, which counts as false: "+reason)
	}
	return false, outcome{reason: reason}
}

// noteUncreated warns of a command that will run again, since it did not make what it was said to.
func (r *runner) noteUncreated(ctx context.Context, t *turn) {
	for _, g := range t.node.Guards {
		if g.Address != t.node.Address {
			continue
		}
		guards, err := g.Resolve()
		if err == nil && guards.Creates != nil && !r.checkCreates(t, guards.Creates).ended() {
			event.Note(ctx, "it did not create "+strings.Join(guards.Creates, ", ")+", so it will run again next time")
		}
	}
}
