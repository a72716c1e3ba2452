package watch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/lang"
	"trueup/internal/mode/resume"
	"trueup/internal/resource"
)

// nextRun is the way to the next full run. Its states are fetched and loaded while repairs go on.
type nextRun struct {
	// due is when to start loading. Then loading is set, and after that loaded.
	due     time.Time
	loading chan load
	loaded  *load
	// isDistrusted means that the load has begun too early to be of use.
	isDistrusted bool
	// isUrgent means that the present states may be out of date, and must repair nothing.
	isUrgent bool
	// followsApply means that somebody has just applied the states, and so run their commands.
	followsApply bool
	// hasOldOutputs means that a repair may have changed outputs, so the present states are to run in full.
	hasOldOutputs bool
	// failures counts the loads that have failed before the first that has not.
	failures int
}

// load is states, or why there are none.
type load struct {
	states *job.Resident
	diags  []diag.Diagnostic
}

// startAgain has the states loaded now, in place of any load that has begun.
func (n *nextRun) startAgain() {
	n.due = time.Time{}
	n.isDistrusted = n.loading != nil
	n.discard()
}

func (n *nextRun) distrust() { n.isDistrusted = n.loading != nil || n.loaded != nil }

func (n *nextRun) discard() {
	if n.loaded != nil && n.loaded.states != nil {
		n.loaded.states.Close()
	}
	n.loaded = nil
}

func (w *watch) startLoadIfDue(ctx context.Context) {
	if w.next.loading != nil || w.next.loaded != nil || w.next.due.After(time.Now()) {
		return
	}
	loading := make(chan load, 1)
	w.next.loading = loading
	go func() {
		ctx, release := host.StartTimeLimit(ctx, w.Settings.Timeout)
		defer release()
		fetching, cancel := host.UntilStopped(ctx)
		defer cancel()
		states, diags := host.UnlessStopped(ctx, func() (*job.Resident, []diag.Diagnostic) { return job.LoadResident(fetching, w.Spec, w.Settings) })
		loading <- load{states: states, diags: host.NoteOverdue(ctx, diags)}
	}()
}

// failFirstLoad ends a watch of local states. A URL is tried again, since its source may come back or be mended.
func (w *watch) failFirstLoad() error {
	w.faults = w.next.loaded.diags
	w.refuse(w.faults)
	if !lang.IsURL(w.Spec.Path) {
		w.writeMetrics()
		return ErrReported
	}
	failures := w.next.failures + 1
	w.next = nextRun{failures: failures, due: time.Now().Add(min(5*delayAfter(failures), w.Interval))}
	return w.exitIfChanged()
}

// version tells one version of the states from another.
type version struct {
	// Edited is when their latest file was changed, in nanoseconds since 1970.
	Edited    int64  `json:"edited"`
	Revisions string `json:"revisions"`
}

func versionOf(states *job.Resident) version {
	return version{Edited: states.LastEdit().UnixNano(), Revisions: strings.Join(states.Revisions(), " ")}
}

// isApplied reports whether states that have just been loaded are the version that was applied last.
func (w *watch) isApplied(states *job.Resident) bool {
	now := versionOf(states)
	if w.states != nil { // of the files to copy, only those of the earlier states are known yet
		now.Edited = max(now.Edited, versionOf(w.states).Edited)
	}
	return now.Edited <= w.applied.Edited && now.Revisions == w.applied.Revisions
}

// ending is how an attempt at a full run has ended.
type ending int

const (
	// ran means that the resources have had their turns, whatever came of that.
	ran ending = iota
	// putOff means that a pause or another run has come between.
	putOff
	// refused means that it could not begin, as on a full disk.
	refused
	// gaveWay means that the states are watched without having run, since somebody's apply overrides them.
	gaveWay
)

// retryTime is the longest wait after a full run that could not begin.
const retryTime = time.Minute

// runInFull applies the states that have been loaded, or if they are broken the last good ones.
func (w *watch) runInFull(ctx context.Context) (err error) {
	next := w.next
	states := next.loaded.states
	w.next = nextRun{}
	w.faults = next.loaded.diags
	clear(w.warned)
	var end ending
	switch {
	case states != nil:
		end, err = w.applyLoaded(ctx, states, next.followsApply)
	case next.isUrgent && !lang.IsURL(w.Spec.Path):
		w.faults = append(w.faults, warning("Nothing is repaired until the states load again",
			"Somebody has applied a later version than the watch has, which it must not repair back."))
		w.refuse(w.faults)
		end = refused
	default:
		w.faults = append(w.faults, warning("The last good states are kept", "They are applied and watched until these load again."))
		end, err = w.applyLastGood(ctx)
	}
	if end == gaveWay {
		w.next.due = w.fullDue
		return err
	}
	if end != ran {
		w.next.isUrgent = w.next.isUrgent || next.isUrgent
		w.next.followsApply = next.followsApply
	}
	if end == ran {
		w.fullDue = time.Now().Add(w.Interval + rand.N(w.Splay+1)) //nolint:gosec // it only spreads a fleet's runs
	}
	if end == refused {
		w.next.due = time.Now().Add(min(retryTime, w.Interval))
	} else if end == ran && !w.next.isUrgent {
		w.next.due = w.fullDue
	}
	return err
}

// runAgain applies the present states in full, without a look at their source.
func (w *watch) runAgain(ctx context.Context) error {
	end, err := w.applyLastGood(ctx)
	w.next.hasOldOutputs = end == putOff
	return err
}

func (w *watch) applyLastGood(ctx context.Context) (end ending, _ error) {
	states, diags := w.states.Reload(w.Settings)
	if states == nil { // a fact that they need has gone
		w.refuse(slices.Concat(w.faults, diags))
		return ran, nil
	}
	w.memory.judge(states)
	return w.apply(ctx, states, engine.Pass{Again: true, Unfinished: w.states.Unfinished()})
}

func (w *watch) applyLoaded(ctx context.Context, states *job.Resident, followsApply bool) (end ending, err error) {
	old := w.states
	pass := engine.Pass{Again: followsApply || w.isApplied(states) || (w.Settings.Plan && old != nil)}
	if old != nil && !followsApply {
		pass.Unfinished = old.Unfinished()
	}
	err = w.prepareMemory(states)
	if err == nil {
		pass.FollowsUndo = w.memory.Undone.After(states.LastEdit())
		end, err = w.apply(ctx, states, pass)
	}
	if w.states != states {
		states.Close()
	} else if old != nil {
		old.Close()
	}
	return end, err
}

// apply runs states in full, and from then on watches them.
func (w *watch) apply(ctx context.Context, states *job.Resident, pass engine.Pass) (end ending, _ error) {
	if o := w.memory.Override; o != nil {
		pass.GivesWay = true
		pass.Again = true
		if o.Declared == "" {
			return w.giveWay(ctx, states, pass)
		}
	}
	pass.Retries = w.memory.releaseRepairs() != nil
	passed, err := w.run(ctx, states, pass)
	isPaused := passed.Report.Paused != nil
	if passed.Declined || (isPaused && !passed.HasBegun) {
		w.senses.stirred.Store(true)
		return putOff, err
	}
	w.noteFullRun(passed.Report)
	if !passed.HasBegun {
		return refused, err
	}
	w.states = states
	w.ahead = nil
	if err != nil || host.Stopping(ctx) {
		return ran, err
	}
	if isPaused {
		end = putOff
	}
	return end, w.followAll(ctx, passed)
}

// refuse reports a full run that could not begin.
func (w *watch) refuse(diags []diag.Diagnostic) {
	refusal := w.Settings.Refuse(diags)
	w.show(func(func(event.Event)) *event.Report { return refusal })
	w.noteFullRun(refusal)
}

// prepareMemory makes the holds those that bear on states which are about to run.
func (w *watch) prepareMemory(states *job.Resident) (err error) {
	if w.memory != nil && w.memory.dir != states.Dir {
		w.memory.close()
		w.memory = nil
	}
	if w.memory == nil {
		w.memory, err = openMemory(states.Dir, w.Spec, w.Settings.Plan)
		if err != nil {
			return err
		}
	}
	if w.states == nil || w.states.Dir != states.Dir {
		if _, err := w.memory.catchUp(states); err != nil {
			return fmt.Errorf("read the history: %w", err)
		}
	}
	w.memory.hold(states, w.ahead)
	w.memory.judge(states)
	if w.memory.Override != nil {
		edited := states.LastEdit()
		if w.states != nil { // of the files to copy, only those of the earlier states are known yet
			edited = later(edited, w.states.LastEdit())
		}
		w.memory.endOutdatedOverride(states, edited)
	}
	w.memory.releaseEdited(states)
	w.memory.save()
	return nil
}

// followAll checks every resource after a full run, which has each subscribe to what it looks at.
func (w *watch) followAll(ctx context.Context, passed engine.Passed) error {
	if err := w.senses.reset(w.states.CanDrift()); err != nil {
		return err
	}
	clear(w.drift)
	clear(w.missing)
	w.memory.announce(w.states)
	if err := w.catchUp(ctx, passed.ID); err != nil || w.next.isUrgent {
		return err
	}
	drifted, err := w.check(ctx, w.senses.addresses)
	if err != nil {
		return err
	}
	if !w.states.IsCopy() {
		// The check has read the files to copy, so that an edit of one is known now. It may be later than
		// the load, so what it releases is not repaired with these states.
		o := w.memory.Override
		if w.memory.releaseEdited(w.states) != nil || (o != nil && o.Since.Before(w.states.LastEdit())) {
			w.next.startAgain()
			w.next.isUrgent = true
			w.next.followsApply = o == nil
			return nil
		}
		w.applied = versionOf(w.states)
	}
	// What the run itself has not got right is no new drift, and what it has just run would only run again.
	unfinished := w.states.Unfinished()
	for _, address := range drifted {
		if !w.Settings.Plan && !w.states.IsCommand(address) && !slices.Contains(unfinished, address) {
			w.senses.checkAt(address, time.Now())
		} else if b := w.backoffs[address]; b.failures > 0 { // the retries of its repair go on
			w.senses.checkAt(address, b.until)
		}
	}
	if !w.hasAnnounced {
		w.hasAnnounced = true
		w.note(fmt.Sprintf("watching %d resources", len(w.senses.addresses)))
	}
	return nil
}

func (w *watch) noteFullRun(report *event.Report) {
	brief := *report
	brief.Resources = nil
	w.tally.full = &brief
	w.tally.fullEnded = time.Now()
}

// run has the engine do a full run or a repair, and shows it.
func (w *watch) run(ctx context.Context, states *job.Resident, pass engine.Pass) (passed engine.Passed, _ error) {
	limited, release := host.StartTimeLimit(ctx, w.Settings.Timeout)
	defer release()
	w.hasRunSinceIdle = true
	pass.Held = w.memory.reasons()
	pass.OwnUnit = w.self.unit
	pass.Started = w.self.started
	// Another run may have had the lock since the last look, and have undone something or applied other states.
	pass.Proceed = w.memory.isUpToDate
	settings := w.Settings
	if pass.Drifted != nil {
		settings.Allow = slices.DeleteFunc(slices.Clone(settings.Allow), func(c resource.Consent) bool { return c == resource.AllowReboot })
	}
	w.show(func(send func(event.Event)) *event.Report {
		passed = states.Run(limited, pass, settings, engine.Hooks{Events: send, BeforeReboot: resume.Arrange(w.Spec, settings)})
		if passed.Declined {
			return nil
		}
		if pass.Drifted != nil {
			return passed.Report
		}
		passed.Report.Prepend(w.faults)
		if pass.GivesWay {
			passed.Report.Diagnostics = append(passed.Report.Diagnostics, warning("The watch gives way to an apply",
				"Since "+w.memory.Override.String()+", what differs is left alone and nothing is pruned, "+untilOver+"."))
		}
		if slices.ContainsFunc(w.memory.held(), func(address string) bool { return w.memory.Holds[address].Override == "" }) {
			passed.Report.Diagnostics = append(passed.Report.Diagnostics, warning("Some resources are left alone",
				"An undo or a rollback has taken back their work, or what they depend on. That lasts until the states change or are applied."))
		}
		return passed.Report
	})
	switch {
	case passed.Dir == "": // it hangs, and may hold the lock for as long as this process lives
		return passed, ErrReported
	case passed.Report.Reboot != "":
		if err := resume.Reboot(); err != nil {
			return passed, err
		}
		return passed, errDone
	case w.Settings.Plan:
		return passed, nil
	}
	if err := w.self.settleOwnUnit(ctx, passed.Report); err != nil {
		w.warnOnce(warning("The watch's own unit is not as declared", diag.Sentence(err)))
	}
	return passed, nil
}
