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
		if !isDrift(result) {
			w.noteSound(result.Address)
		}
		if _, isHeld := w.memory.Holds[result.Address]; isDrift(result) && !isHeld {
			w.drift[result.Address] = result
			drifted = append(drifted, result.Address)
		}
	}
	return drifted, nil
}

func (w *watch) noteSound(address string) {
	delete(w.missing, address)
	if b, known := w.backoffs[address]; known {
		w.backoffs[address] = b.mended(time.Now())
	}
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
	drifted = slices.DeleteFunc(drifted, w.awaitsGuard)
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

// guardTime is how long what a command creates must be missing before it runs again. Unlike a file's repair, that cannot be undone.
const guardTime = 3 * time.Second

// awaitsGuard reports whether a resource that has drifted is a command which must wait for that.
func (w *watch) awaitsGuard(address string) bool {
	if !w.states.IsCommand(address) {
		return false
	}
	if w.missing[address].IsZero() {
		w.missing[address] = time.Now()
	}
	due := w.missing[address].Add(guardTime)
	if time.Until(due) <= settleTime {
		return false
	}
	w.senses.checkAt(address, due)
	return true
}

// kindOf tells one drift of a resource from another, as a stopped service from one that is owed a restart.
func kindOf(drift event.Result) string {
	kind := string(drift.Status)
	for _, change := range drift.Changes {
		kind += "\n" + change.Summary
	}
	return kind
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
	const maxKinds = 5
	kind := kindOf(w.drift[address])
	isNewKind := len(b.tried) < maxKinds && !slices.Contains(b.tried, kind)
	if isNewKind {
		b.tried = append(b.tried, kind)
	}
	waits := b.until.After(time.Now().Add(settleTime)) && (b.isFight() || !isNewKind)
	if waits && !b.isDelayTold {
		b.isDelayTold = true
		w.note(address + " differs; its next repair waits until " + b.until.Format(time.TimeOnly))
	}
	w.backoffs[address] = b
	if waits && b.isFight() {
		w.senses.putOff(address, b.until)
	} else if waits { // events still lead to checks, which may find it mended
		w.senses.checkAt(address, b.until)
	}
	return waits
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
	hasFailed := func(r event.Result) bool { return w.backoffs[r.Address].failures > 0 }
	if report.Success && slices.ContainsFunc(report.Resources, hasFailed) { // what had a repair rolled back may be gone too
		w.checkAgain(w.memory.releaseRepairs())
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
		if hadDrifted {
			w.note(address + " is checked again in " + w.backoffs[address].until.Sub(now).String())
		}
		w.senses.checkAt(address, w.backoffs[address].until)
		return
	case result.Status == event.Changed && hadDrifted:
		w.backoffs[address] = w.backoffs[address].after(false, now)
	}
	delete(w.drift, address)
	w.noteSound(address)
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
