package watch

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"trueup/engine"
	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
)

func isDrift(result event.Result) bool {
	return result.Status == event.Changed || result.Status == event.Failed
}

// check looks at some resources, and returns those that are not as declared and are not held.
func (w *watch) check(ctx context.Context, addresses []string) (drifted []string, _ error) {
	limited, release := host.StartTimeLimit(ctx, w.Settings.Timeout)
	defer release()
	limited, cancel := host.UntilStopped(limited)
	defer cancel()
	results, err := w.states.Check(limited, w.states.Dir, addresses, w.senses.observe)
	if host.Stopping(ctx) {
		return nil, errDone
	}
	if err != nil {
		return nil, fmt.Errorf("check the resources: %w", err)
	}
	h := host.NewReader()
	defer h.Close()
	// systemd signals when it is done with a unit, as at the end of its own restart.
	isUnsettled := func(unit string) bool { return systemd.For(h).IsUnsettled(limited, unit) }
	results = slices.DeleteFunc(results, func(r event.Result) bool {
		return isDrift(r) && slices.ContainsFunc(w.senses.units(r.Address), isUnsettled)
	})
	w.memory.releaseSound(results)
	for _, result := range results {
		delete(w.drift, result.Address)
		if _, isHeld := w.memory.Holds[result.Address]; isDrift(result) && !isHeld {
			w.drift[result.Address] = result
			drifted = append(drifted, result.Address)
		}
	}
	return drifted, nil
}

// repairDue checks the resources that events have cast doubt on, and repairs or reports those that have drifted.
// looked is when there was no obstacle. A later event may be the work of one, and waits for the next look.
func (w *watch) repairDue(ctx context.Context, looked time.Time) error {
	due := w.senses.takeDue(looked)
	if due == nil {
		return nil
	}
	before := map[string]event.Result{}
	for _, address := range due {
		if result, known := w.drift[address]; known {
			before[address] = result
		}
	}
	drifted, err := w.check(ctx, due)
	if err != nil {
		return err
	}
	if w.Settings.Plan {
		w.reportDrift(due, before)
		return nil
	}
	drifted = slices.DeleteFunc(drifted, w.backsOff)
	if len(drifted) == 0 {
		return nil
	}
	// A check may take a while, and what it has found may be the work of whatever has begun since.
	if time.Since(looked) > settleTime && findObstacle(ctx, w.states.Dir, false).message != "" {
		w.checkAgain(drifted)
		return nil
	}
	return w.repair(ctx, drifted)
}

func (w *watch) checkAgain(addresses []string) {
	for _, address := range addresses {
		w.senses.checkAt(address, time.Now())
	}
}

// backsOff reports whether a resource that has drifted must wait for its repair.
func (w *watch) backsOff(address string) bool {
	b := w.backoffs[address]
	if b.isFight() && !b.isReported && !b.isCalm(time.Now()) {
		b.isReported = true
		w.backoffs[address] = b
		w.warn(warning("Something else keeps changing "+address,
			fmt.Sprintf("It has been repaired %d times in a row, so each further repair waits twice as long, up to %s. trueup history shows the changes.",
				b.repairs, maxDelay)))
	}
	if !b.until.After(time.Now().Add(settleTime)) {
		return false
	}
	w.senses.putOff(address, b.until)
	return true
}

func (w *watch) repair(ctx context.Context, drifted []string) error {
	passed, err := w.run(ctx, w.states, engine.Pass{Drifted: drifted, Again: true, Unfinished: w.states.Unfinished()})
	if err != nil {
		return err
	}
	report := passed.Report
	if passed.Declined || report.Paused != nil {
		w.senses.stirred.Store(true)
		w.checkAgain(drifted)
		return nil
	}
	now := time.Now()
	switch {
	case !report.Success:
		w.tally.failed++
		w.tally.lastRepair = now
	case report.Summary.Changed > 0:
		w.tally.repaired++
		w.tally.lastRepair = now
	}
	if !passed.HasBegun { // as on a full disk
		for _, address := range drifted {
			w.noteRepair(event.Result{Address: address, Status: event.Failed}, now)
		}
	}
	for _, result := range report.Resources {
		w.noteRepair(result, now)
	}
	return w.catchUp(ctx, passed.ID)
}

// noteRepair decides what follows from one resource's part in a repair.
func (w *watch) noteRepair(result event.Result, now time.Time) {
	address := result.Address
	_, hadDrifted := w.drift[address]
	switch {
	case result.Status == event.Failed || result.Blocked:
		w.backoffs[address] = w.backoffs[address].after(true, now)
		w.senses.checkAt(address, w.backoffs[address].until)
		return
	case result.Status == event.Changed && hadDrifted:
		w.backoffs[address] = w.backoffs[address].after(false, now)
	}
	delete(w.drift, address)
	if result.Status != event.Changed {
		return
	}
	// It may look at other paths now, as into a directory that is back.
	if !w.states.IsCommand(address) {
		w.senses.checkAt(address, now)
	}
	if w.states.IsRead(address) {
		w.next.hasOldOutputs = true
	}
}

// reportDrift tells what is new since the resources were last checked.
func (w *watch) reportDrift(checked []string, before map[string]event.Result) {
	report := w.Settings.NewReport()
	slices.Sort(checked)
	for _, address := range checked {
		now, differs := w.drift[address]
		was, differed := before[address]
		if differs && (now.Error != was.Error || !reflect.DeepEqual(now.Changes, was.Changes)) {
			report.Resources = append(report.Resources, now)
		} else if differed && !differs {
			w.note(address + " is as declared again")
		}
	}
	if len(report.Resources) == 0 {
		return
	}
	w.show(func(send func(event.Event)) *event.Report {
		started := event.New(event.RunStarted)
		started.Command = report.Command
		started.Total = len(report.Resources)
		send(started)
		for i := range report.Resources {
			send(event.NewResult(&report.Resources[i]))
		}
		return report
	})
}
