package push

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"trueup/engine"
	"trueup/internal/clients/kubelet"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/statedir"
	"trueup/internal/ui/report"
	"trueup/states"
)

// serveErrand does an errand on the target, and sends its answer.
func (a *agent) serveErrand(ctx context.Context, e *Errand) {
	over := make(chan struct{})
	defer close(over)
	if e.Command == nil {
		go a.in.watch(over, a.Ask)
		go a.listen()
	} else {
		go a.awaitStop()
	}
	var got answer
	switch {
	case e.Command != nil:
		got = e.Command.run(ctx)
	case e.Undo != nil:
		got = a.undo(ctx, e)
	default:
		got = e.answerUnlessStopped(ctx)
	}
	a.out.say(message{Answer: &got})
	a.out.close(silence)
}

// awaitStop is listen for a command, which a lost connection does not end: it may be an upgrade, or the
// very restart of the network that has cut us off.
func (a *agent) awaitStop() {
	for {
		m, err := a.in.next()
		if err != nil {
			return
		}
		if m.Stop != 0 {
			a.Ask()
		}
	}
}

func (a *agent) undo(ctx context.Context, e *Errand) answer {
	dir, err := e.StateDir.Resolve()
	if err != nil {
		return answer{Error: err.Error()}
	}
	ctx = host.WithTimeLimit(ctx, e.Undo.Settings.Timeout)
	what := engine.Undoing{Dir: dir, Run: e.Undo.Run, Force: e.Undo.Force, Types: states.Types(), Afterwards: states.AfterUndo}
	events := event.NewStream(func(e event.Event) { a.out.soon(message{Event: &e}) })
	r := engine.Undo(ctx, what, e.Undo.Settings, engine.Hooks{Events: events.Send})
	if !r.Success {
		r.Diagnostics = host.NoteOverdue(ctx, r.Diagnostics)
	}
	r.Conclude()
	return answer{Report: r}
}

// answerUnlessStopped leaves behind a read that hangs.
func (e *Errand) answerUnlessStopped(ctx context.Context) answer {
	var got answer
	ended := host.Await(host.Stopped(ctx), func() {
		if err := e.answer(ctx, &got); err != nil {
			got.Error = err.Error()
		}
	})
	if !ended {
		return answer{Error: "interrupted before it had answered"}
	}
	return got
}

func (e *Errand) answer(ctx context.Context, got *answer) (err error) {
	switch {
	case e.Facts != nil:
		got.Facts, err = readFacts(e.Facts)
		return err
	case e.Runtime != nil:
		parts, problems := kubelet.InspectUnit(ctx, e.Runtime.Unit, e.Runtime.FlagsFile)
		got.Found.Chain = new(report.NewChain(parts, problems))
		return nil
	}
	dir, err := e.StateDir.Resolve()
	switch {
	case err != nil:
		return err
	case e.History != nil:
		got.Found.Runs, err = engine.ListRuns(dir, e.History.Run, e.History.All)
	case e.Owned != nil:
		got.Found.Owned, err = engine.OwnedAt(dir, e.Owned.Path)
	case e.Pause != nil, e.Resume:
		err = e.setPause(dir, &got.Found)
	}
	return err
}

// setPause goes by this machine's clock, which is the one that decides when the pause has expired.
func (e *Errand) setPause(dir statedir.Dir, found *report.Answer) (err error) {
	var pause *event.Pause
	if e.Pause != nil {
		pause = &event.Pause{Reason: e.Pause.Reason, By: e.Pause.By, Since: time.Now()}
		if e.Pause.For > 0 {
			pause.Until = pause.Since.Add(e.Pause.For)
		}
	}
	old, err := dir.SetPause(pause)
	if err == nil {
		*found = report.Answer{Paused: pause, Lifted: old, NotRoot: os.Geteuid() != 0}
	}
	return err
}

func readFacts(names []string) (map[string]json.RawMessage, error) {
	facts := map[string]json.RawMessage{}
	for _, name := range names {
		value, diags := engine.Facts(name)
		if err := firstError(diags); err != nil {
			return nil, err
		}
		facts[name] = value
	}
	return facts, nil
}

// firstError returns the first error among diagnostics whose places do not matter, or nil.
func firstError(diags []diag.Diagnostic) error {
	for _, d := range diags {
		if d.Severity == diag.Error {
			return errors.New(strings.TrimSuffix(fmt.Sprint(d.Summary, ": ", d.Detail), ": "))
		}
	}
	return nil
}
