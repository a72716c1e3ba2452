package run

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"trueup/engine/internal/config"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// verdict is what a block's guards say. With no status, the resource goes ahead.
type verdict struct {
	status event.Status
	reason string
	// unsure is why a plan cannot ask the guards yet.
	unsure string
	// waits and unknowable are those of guards whose values are not known.
	waits, unknowable string
	err               error
}

// guard asks the guards of the modules around the resource, and then its own.
func (t *turn) guard(ctx context.Context) {
	for _, g := range t.node.Guards {
		var v verdict
		if g.Address != t.node.Address {
			// A module's guards are asked once, or its own first step could satisfy them.
			ask, _ := t.verdicts.LoadOrStore(g, sync.OnceValue(func() verdict { return t.ask(ctx, g, host.Command{}) }))
			v = ask.(func() verdict)()
			if v.reason != "" {
				v.reason = g.Address + ": " + v.reason
			}
		} else {
			v = t.askOwn(ctx, g)
		}
		if v.waits != "" && t.leaveUnknown(v.unknowable, v.waits) {
			return
		}
		if v.unsure != "" {
			t.unsure = v.unsure
		}
		t.err = v.err
		if v.status != "" {
			t.end(v.status, v.reason)
		}
		if t.over() {
			return
		}
	}
}

func (t *turn) askOwn(ctx context.Context, g *config.Guard) verdict {
	refresh := -1
	if t.runsOnRefresh() {
		if slices.ContainsFunc(t.debts, func(d journal.Debt) bool { return !d.OnChanges && !d.Unsure }) {
			return verdict{}
		}
		refresh = slices.IndexFunc(t.debts, func(d journal.Debt) bool { return !d.OnChanges })
	}
	var settings host.Command
	if lender, ok := t.res.(resource.GuardRunner); ok {
		settings = lender.GuardSettings()
	}
	v := t.ask(ctx, g, settings)
	if v.status != "" && refresh >= 0 {
		return verdict{unsure: "runs if " + t.debts[refresh].Cause + " changes"}
	}
	return v
}

func (t *turn) ask(ctx context.Context, g *config.Guard, settings host.Command) verdict {
	guards, err := g.Resolve()
	if err != nil {
		return verdict{err: err}
	}
	if guards.Waits != "" {
		return verdict{unsure: "a guard waits on " + guards.Waits, waits: guards.Waits, unknowable: guards.Unknowable}
	}
	if made, err := t.allExist(guards.Creates); err != nil {
		return verdict{err: fmt.Errorf("check creates: %w", err)}
	} else if made {
		return verdict{status: event.OK, reason: strings.Join(guards.Creates, ", ") + " exists"}
	}

	var v verdict
	if guards.OnlyIf != nil {
		var holds bool
		holds, v = t.test(ctx, "onlyif", guards.OnlyIf, settings)
		if v.err != nil {
			return v
		}
		if !holds && v.unsure == "" {
			// What it looks for may be what an earlier change is about to bring.
			if earlier := t.forecast.anyChange(); earlier != "" && guards.OnlyIf.Program != nil {
				return verdict{unsure: "onlyif fails now, but may not after " + earlier}
			}
			return verdict{status: event.Skipped, reason: v.reason}
		}
	}
	if guards.Unless != nil {
		holds, unless := t.test(ctx, "unless", guards.Unless, settings)
		if holds {
			return verdict{status: event.OK, reason: unless.reason}
		}
		if unless.err != nil || unless.unsure != "" {
			return verdict{unsure: unless.unsure, err: unless.err}
		}
	}
	return verdict{unsure: v.unsure}
}

func (t *turn) allExist(paths []string) (bool, error) {
	for _, path := range paths {
		if found, err := t.Host.Exists(path); err != nil || (!found && !t.forecast.supplies(resource.Path.Named(path))) {
			return false, err
		}
	}
	return len(paths) > 0, nil
}

// test runs one guard. The verdict's reason describes the answer.
func (t *turn) test(ctx context.Context, name string, test *config.Test, settings host.Command) (bool, verdict) {
	if test.Program == nil {
		return test.Holds, verdict{reason: fmt.Sprintf("%s is %t", name, test.Holds)}
	}
	if t.pending != "" {
		return false, verdict{unsure: name + " waits on " + t.pending}
	}
	out, err := t.Host.Run(ctx, test.Program.In(settings))
	switch earlier := t.forecast.anyChange(); {
	case err != nil && earlier != "" && ctx.Err() == nil:
		return false, verdict{unsure: name + " cannot run before " + earlier}
	case errors.Is(err, exec.ErrNotFound):
		return false, verdict{err: fmt.Errorf("%s: %w; if that should count as false, write the guard as a string", name, err)}
	case err != nil:
		return false, verdict{err: fmt.Errorf("%s: %w", name, err)}
	case out.Code == 0:
		return true, verdict{reason: name + " succeeded"}
	}
	reason := fmt.Sprintf("%s exited with code %d", name, out.Code)
	if said, _, _ := strings.Cut(strings.TrimSpace(out.Stderr), "\n"); said != "" && !t.sensitive {
		reason += ": " + said
	}
	// That may be just what the guard asks, but it may as well be a typo.
	if out.Code == 126 || out.Code == 127 {
		event.Note(ctx, "a program could not be run, which counts as false: "+reason)
	}
	return false, verdict{reason: reason}
}

// noteUncreated warns of a command that will run again, since it did not make what it was said to.
func (t *turn) noteUncreated(ctx context.Context) {
	for _, g := range t.node.Guards {
		if guards, err := g.Resolve(); err == nil && g.Address == t.node.Address && guards.Creates != nil {
			if made, err := t.allExist(guards.Creates); err == nil && !made {
				event.Note(ctx, "it did not create "+strings.Join(guards.Creates, ", ")+", so it will run again next time")
			}
		}
	}
}
