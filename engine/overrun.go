package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"trueup/internal/event"
	"trueup/internal/host"
)

// unlessOverrun returns the outcome of a run. If that hangs where no cancellation reaches, as in a read
// from a dead mount, it is left behind once its time limit is long past, and the outcome has what is known.
// The process is then about to end, and the next run clears up as after a kill.
func unlessOverrun(ctx context.Context, settings Settings, hooks Hooks, run func(Hooks) Outcome) Outcome {
	if host.Overrun(ctx) == nil {
		return run(hooks)
	}
	began := time.Now()
	seen := &witness{send: hooks.Events}
	hooks.Events = seen.take
	var outcome Outcome
	if host.Await(host.Overrun(ctx), func() { outcome = run(hooks) }) {
		return outcome
	}
	report := settings.NewReport()
	report.Resources = append(report.Resources, seen.close()...)
	report.Diagnostics = host.NoteOverdue(ctx, report.Diagnostics)
	report.Fail("The run was cut off", errors.New("it did not end when it was asked to; the next run completes the job"))
	report.DurationMS = time.Since(began).Milliseconds()
	report.Conclude()
	return Outcome{Report: report}
}

// witness passes a run's events on, and keeps what they tell of its resources.
type witness struct {
	mu       sync.Mutex
	send     func(event.Event)
	finished []event.Result
	// busy are the addresses of the resources whose turns have begun and not ended.
	busy []string
}

func (w *witness) take(e event.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.send(e)
	if e.Type == event.ResourceStarted {
		w.busy = append(w.busy, e.Address)
	}
	if e.Type == event.ResourceFinished {
		w.busy = slices.DeleteFunc(w.busy, func(address string) bool { return address == e.Address })
		w.finished = append(w.finished, *e.Result)
	}
}

// close fails the resources that are still busy, and returns all results. No later event is passed on.
func (w *witness) close() []event.Result {
	w.mu.Lock()
	defer w.mu.Unlock()
	results := slices.Clone(w.finished)
	for _, address := range w.busy {
		result := event.Result{Address: address, Status: event.Failed, Changes: []event.ChangeReport{}, Error: "its turn had not ended when the run was cut off"}
		w.send(event.NewResult(&result))
		results = append(results, result)
	}
	w.send = func(event.Event) {}
	return results
}
