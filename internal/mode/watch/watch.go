// Package watch applies states and stays, to repair what drifts.
//
// A check is a plan of one resource. It subscribes the resource to all that it looks at, so an event
// only ever leads to another check, and a check that finds nothing ends there. That is all it takes to
// ignore the watch's own writes. What a check finds is repaired by a run of the engine.
//
// One goroutine does all of this in turn. Others only collect events, and load the states for the next full run.
package watch

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/statedir"
	"trueup/internal/ui/report"
)

// Options say what to watch, and how.
type Options struct {
	Spec     job.Spec
	Settings engine.Settings
	// Interval is the time from one full run to the next, and Splay the longest random delay that is added to it.
	Interval, Splay time.Duration
	// ExitOnChange has the absolute paths of files whose change ends the watch, so that systemd starts it anew.
	ExitOnChange []string
	// RunNow asks for a full run.
	RunNow <-chan struct{}
	// NewReporter returns the Reporter for one run, or one note.
	NewReporter func() report.Reporter
}

// ErrReported means that the watch has ended for a fault which its report has told of.
var ErrReported = errors.New("the watch cannot go on")

// errDone ends the watch with success.
var errDone = errors.New("the watch is over")

// idleTime is how long after its last work the watch gives back the memory that this has taken.
const idleTime = 2 * time.Second

type watch struct {
	Options
	self   *self
	senses *senses
	// states are those of the latest full run, and memory is that of their state directory. Both are nil at first.
	states *job.Resident
	memory *memory
	next   nextRun
	// fullDue is when the next full run is due, whatever is loaded before that.
	fullDue time.Time
	// applied tells the version of the states that has been applied from any other.
	applied version
	// ahead are the runs that may have been of later states than these. What they took back is held in those too.
	ahead []engine.Recent
	// faults are those of the latest load, if that has failed.
	faults []diag.Diagnostic

	// drift has what is known not to be as declared.
	drift    map[string]event.Result
	backoffs map[string]backoff
	// missing has the commands whose guards have been found to let them run, and since when.
	missing map[string]time.Time
	tally   tally
	// metrics, waiting and warned are what has been written and said, which is not done again.
	metrics, waiting string
	warned           map[string]bool
	toldHolds        map[string]string
	hasAnnounced     bool
	// hasRunSinceIdle means that a run has left memory to give back.
	hasRunSinceIdle bool
}

// Run watches until a stop request in ctx, which lets the changes in progress finish.
func Run(ctx context.Context, opts Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &watch{
		Options: opts, self: newSelf(ctx, opts.ExitOnChange), senses: newSenses(ctx), applied: inheritedVersion(),
		drift: map[string]event.Result{}, backoffs: map[string]backoff{}, missing: map[string]time.Time{}, warned: map[string]bool{},
	}
	defer w.close()
	err := w.senses.reset(nil)
	for err == nil && !host.Stopping(ctx) {
		var retry time.Time
		retry, err = w.step(ctx)
		if err == nil {
			w.tellOfHolds()
			w.tellOfGaps()
			w.writeMetrics()
			w.sleep(ctx, retry)
		}
	}
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

func (w *watch) close() {
	w.senses.close()
	w.next.discard()
	if w.states != nil {
		w.states.Close()
	}
	if w.memory != nil {
		w.memory.close()
	}
}

// step does what is due, and returns when to take the next if no event comes first. Zero is never.
func (w *watch) step(ctx context.Context) (retry time.Time, err error) {
	w.startLoadIfDue(ctx)
	ctx, release := host.WithStop(ctx)
	defer release() // or the parent would keep each run's context for good
	if w.states == nil && w.next.loaded != nil && w.next.loaded.states == nil {
		return time.Now(), w.failFirstLoad()
	}
	if !w.hasWork() {
		w.waiting = ""
		return w.nextDue(), nil
	}
	dir := w.dir()
	isStirred := w.senses.stirred.Swap(false)
	if isStirred || w.next.loaded != nil {
		w.followHousekeeping(dir)
	}
	looked := time.Now()
	if found := findObstacle(ctx, dir, w.Settings.Plan); w.waitFor(found) {
		// What has been loaded may be out of date by the end of the wait.
		w.next.distrust()
		w.senses.stirred.Store(true)
		return found.retry, nil
	}
	if err := w.followOwnBinary(ctx); err != nil {
		return retry, err
	}
	if err := w.catchUp(ctx, ""); err != nil {
		return retry, err
	}
	switch {
	case w.next.isDistrusted && w.next.loaded != nil:
		w.next.startAgain()
	case w.next.loaded != nil:
		err = w.runInFull(ctx)
	case w.next.hasOldOutputs && !w.next.isUrgent:
		err = w.runAgain(ctx)
	case !w.next.isUrgent:
		err = w.repairDue(ctx, looked)
	}
	// An edit by hand of one of those files may be about to be repaired.
	due, checksWait := w.senses.schedule.next()
	if err == nil && (!checksWait || time.Until(due) > writeTime || w.next.isUrgent) {
		err = w.exitIfChanged()
	}
	return w.nextDue(), err
}

func (w *watch) hasWork() bool {
	if w.next.loaded != nil || (w.next.hasOldOutputs && !w.next.isUrgent) {
		return true
	}
	due, checksWait := w.senses.schedule.next()
	checksAreDue := checksWait && !due.After(time.Now()) && !w.next.isUrgent
	return w.states != nil && (w.senses.stirred.Load() || checksAreDue)
}

// nextDue returns when there will be work, if nothing happens until then.
func (w *watch) nextDue() time.Time {
	if w.hasWork() {
		return time.Now()
	}
	var due time.Time
	if w.next.loading == nil {
		due = later(w.next.due, time.Now())
	}
	if check, found := w.senses.schedule.next(); found && !w.next.isUrgent && (due.IsZero() || check.Before(due)) {
		due = check
	}
	return due
}

// dir is the state directory of the states that are about to run, or else of those that have.
func (w *watch) dir() statedir.Dir {
	if loaded := w.next.loaded; loaded != nil && loaded.states != nil {
		return loaded.states.Dir
	}
	return w.states.Dir
}

func (w *watch) followHousekeeping(dir statedir.Dir) {
	paths := append(w.self.paths(), dir.Path(statedir.Runs))
	for _, candidate := range (statedir.Choice{Flag: string(dir)}).All() {
		paths = append(paths, candidate.Path(statedir.Pause))
	}
	for _, path := range paths {
		w.senses.files.Subscribe(housekeeping, path, true)
	}
}

// waitFor tells the user of an obstacle that is new, and reports whether there is one.
func (w *watch) waitFor(found obstacle) bool {
	if found.message != w.waiting && found.message != "" {
		w.note(found.message)
	} else if found.message == "" && w.tally.paused {
		w.note("the pause is over")
	}
	w.waiting = found.message
	w.tally.paused = found.paused
	return found.message != ""
}

// sleep waits for the given time, or for an event. While there is an obstacle that ends at a known
// time, or soon, events only gather.
func (w *watch) sleep(ctx context.Context, until time.Time) {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	wake := w.senses.schedule.wake
	if w.waiting != "" && !w.tally.paused {
		wake = nil
	}
	idle := time.After(idleTime)
	for {
		select {
		case <-idle:
			w.giveBackMemory()
			continue
		case loaded := <-w.next.loading:
			w.next.loading = nil
			w.next.loaded = &loaded
		case <-w.RunNow:
			w.fullDue = time.Time{}
			w.next.startAgain()
		case <-due:
		case <-wake:
		case <-host.Stopped(ctx):
		}
		return
	}
}

// giveBackMemory is for after a run. A mere check leaves too little to be worth a collection.
func (w *watch) giveBackMemory() {
	if w.hasRunSinceIdle {
		w.hasRunSinceIdle = false
		debug.FreeOSMemory()
	}
}

// catchUp reads what other runs have done, and the watch's own with the given id.
func (w *watch) catchUp(ctx context.Context, own string) error {
	if w.states == nil {
		return nil
	}
	runs, err := w.memory.catchUp(w.states)
	if err != nil {
		return fmt.Errorf("read the history: %w", err)
	}
	for _, run := range runs {
		if run.ID != own && (w.states.IsOverriddenBy(run) || w.states.Outdates(run)) {
			w.note("the run " + run.ID + " may have applied other states; loading them again")
			w.next.startAgain()
			w.next.isUrgent = true
			w.next.followsApply = run.Report != nil && run.Report.Success
		}
	}
	if w.next.isUrgent {
		w.ahead = append(w.ahead, runs...)
	}
	if len(runs) == 0 || len(w.memory.Holds) == 0 || w.next.isUrgent {
		return nil
	}
	_, err = w.check(ctx, w.memory.held())
	return err
}

// tellOfHolds names those that are new. It waits for the check, which ends the holds of what is as declared.
func (w *watch) tellOfHolds() {
	if w.states == nil || w.next.isUrgent {
		return
	}
	reasons := w.memory.reasons()
	for _, address := range w.memory.held() {
		if reasons[address] != w.toldHolds[address] {
			w.note(address + " is left alone, since " + reasons[address] + "; that lasts " + w.memory.Holds[address].lasts())
		}
	}
	w.toldHolds = reasons
}

func (w *watch) followOwnBinary(ctx context.Context) error {
	replaced, err := w.self.isReplaced(ctx)
	if err != nil {
		w.warn(warning("The new binary cannot take over", diag.Sentence(err)+" The old one goes on."))
	}
	if !replaced {
		return nil
	}
	if err := w.exitIfChanged(); err != nil {
		return err
	}
	w.note(w.self.binary + " has been replaced; starting the new one")
	if w.states != nil {
		w.states.Close()
	}
	if w.tally.full != nil && !w.tally.full.Success { // its commands may not all have run
		w.applied = version{}
	}
	return w.self.restart(w.applied)
}

func (w *watch) exitIfChanged() error {
	path := w.self.changedFile()
	if path == "" {
		return nil
	}
	w.note(path + " has changed; ending, to be started anew")
	return errDone
}

func (w *watch) tellOfGaps() {
	if w.senses.overflowed.Swap(false) {
		w.note("the kernel has dropped events; checking all resources")
	}
	if w.memory != nil && w.memory.saveErr != nil {
		w.warnOnce(warning("What was taken back cannot be recorded", diag.Sentence(w.memory.saveErr)+" A restart of the watch may make it again."))
	}
	for _, gap := range w.senses.gaps() {
		w.warnOnce(gap)
	}
}

// note tells the user something between runs.
func (w *watch) note(message string) {
	reporter := w.NewReporter()
	reporter.Event(event.NewProgress(message))
	_ = reporter.Close() // a log that cannot be written must not end the repairs
}

func (w *watch) warn(d diag.Diagnostic) { w.note("Warning: " + d.Summary + ". " + d.Detail) }

// warnOnce gives a warning once between two full runs.
func (w *watch) warnOnce(d diag.Diagnostic) {
	if !w.warned[d.Summary] {
		w.warned[d.Summary] = true
		w.warn(d)
	}
}

// show has a reporter show the events of some work, and then its report unless that is nil.
func (w *watch) show(work func(send func(event.Event)) *event.Report) {
	reporter := w.NewReporter()
	events := event.NewStream(reporter.Event)
	if result := work(events.Send); result != nil {
		events.Finish(result)
	}
	_ = reporter.Close() // as in note
}
