package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"trueup/engine/internal/config"
	"trueup/engine/internal/journal"
	"trueup/engine/internal/run"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

// Undoing says what to undo.
type Undoing struct {
	Dir statedir.Dir
	// Run is an id, as Pick takes it.
	Run string
	// Force also restores what has changed since.
	Force bool
	Types []*resource.Type
	// Afterwards returns the resources to run last, given the paths that are restored and their watchers.
	Afterwards func(restored []string, watchers []resource.Declaration) []resource.Declaration
}

// Undo puts back the files that a run altered, and refreshes their watchers. It is a run itself, which
// can be undone. Of the settings it respects Plan and Allow. Whatever goes wrong is in the report.
func Undo(ctx context.Context, what Undoing, settings Settings, hooks Hooks) *event.Report {
	return unlessOverrun(ctx, settings, hooks, func(hooks Hooks) Outcome { return Outcome{Report: undoRun(ctx, what, settings, hooks)} }).Report
}

func undoRun(ctx context.Context, what Undoing, settings Settings, hooks Hooks) *event.Report {
	u := &undoer{session: newSession(settings, hooks, false), what: what, standalone: map[string]resource.Declaration{}}
	defer u.Host.Close()
	if !u.Plan {
		u.Report.Command = "undo"
	}
	if err := u.undo(ctx); err != nil {
		u.Report.Fail("Cannot undo", err)
	}
	u.conclude(ctx)
	return u.Report
}

type undoer struct {
	*session
	what Undoing
	// restored are the paths that have been put back, and standalone has their watchers by the key of each.
	restored   []string
	standalone map[string]resource.Declaration
}

func (u *undoer) undo(ctx context.Context) (err error) {
	// This comes before the lock, which would make a state directory where there is none.
	kept, err := History(u.what.Dir)
	if err != nil {
		return err
	}
	if _, err := Pick(kept, u.what.Run); err != nil {
		return fmt.Errorf("%w; that is of the runs in %s, and each user has their own", err, u.what.Dir)
	}
	if err := u.openJournal(ctx, u.what.Dir, "undo"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, u.Journal.Close()) }()
	past, err := u.pick()
	if err != nil {
		return err
	}

	started := event.New(event.RunStarted)
	started.Command = u.Report.Command
	u.Events(started)
	u.Events(event.NewProgress("the run to undo is " + past.ID + ", of " + cmp.Or(past.Path, "unknown states")))
	u.Journal.Undoing(past.ID)

	// The latest first, so that a new directory is empty by the time that it goes.
	for _, a := range slices.Backward(alterations(past)) {
		u.tell(past, a.address, u.restore(ctx, a))
	}
	for _, step := range past.Steps {
		if step.Beyond != nil {
			u.tell(past, step.Address, skippedResult("only files can be restored, and this stays: "+strings.Join(step.Beyond, "; ")))
		}
	}
	err = u.refresh(ctx)
	u.conclude(ctx)
	return errors.Join(err, u.Journal.Finish(past.ID, *u.Report))
}

func (u *undoer) pick() (journal.Run, error) {
	runs, err := u.Journal.Runs()
	if err != nil {
		return journal.Run{}, err
	}
	i, err := Pick(summarize(runs), u.what.Run)
	if err != nil {
		return journal.Run{}, err
	}
	return runs[i], nil
}

func skippedResult(reason string) event.Result {
	return event.Result{Status: event.Skipped, Reason: reason}
}

func failedResult(err error) event.Result {
	return event.Result{Status: event.Failed, Error: err.Error()}
}

// tell completes a result, and adds it to the report.
func (u *undoer) tell(past journal.Run, address string, result event.Result) {
	result.Address = address
	result.File = "run " + past.ID
	if result.Changes == nil {
		result.Changes = []event.ChangeReport{}
	}
	u.Report.Resources = append(u.Report.Resources, result)
	u.Events(event.NewResult(&result))
}

// restore puts one path back, unless it is as it was already, or has changed since.
func (u *undoer) restore(ctx context.Context, a *alteration) event.Result {
	path := a.before.Path
	target := journal.Target{Path: path, AttrsOnly: a.before.AttrsOnly}
	now, err := u.Journal.Describe(target)
	switch {
	case err != nil:
		return failedResult(err)
	case now.Same(a.before):
		return event.Result{Status: event.OK}
	case host.Stopping(ctx):
		return failedResult(host.ErrStopped)
	case a.before.Kind == host.Special && now.Kind != host.Special:
		return skippedResult(path + " was a pipe, a socket or a device, which cannot be restored")
	}
	if err := a.checkUntouched(now); err != nil && !u.what.Force {
		return failedResult(err)
	}
	if now.Kind == host.Directory && a.before.Kind != host.Directory {
		if names, err := u.Host.List(path); err != nil || len(names) > 0 {
			return skippedResult(path + " stays, since it is not empty")
		}
	}
	if err := u.change(ctx, a, target); err != nil {
		return failedResult(err)
	}
	u.restored = append(u.restored, path)
	return event.Result{Status: event.Changed, Changes: []event.ChangeReport{{Summary: a.summary(now)}}}
}

// checkUntouched fails unless the path is as the run left it.
func (a *alteration) checkUntouched(now journal.Snapshot) error {
	if a.after == nil {
		return fmt.Errorf("the run was cut off before it recorded what it wrote to %s, so that may have changed since; "+
			"--force restores it all the same", now.Path)
	}
	if !now.Same(*a.after) {
		return fmt.Errorf("%s has changed since; --force restores it all the same, after backing it up, and a run's id leads past this one", now.Path)
	}
	return nil
}

func (a *alteration) summary(now journal.Snapshot) string {
	switch {
	case a.before.Kind == host.Absent:
		return "remove " + now.Path
	case now.Kind == a.before.Kind && now.Mode != a.before.Mode:
		return fmt.Sprintf("restore %s (mode %04o -> %04o)", now.Path, now.Mode, a.before.Mode)
	}
	return "restore " + now.Path
}

// change journals what a restored path owes before it restores it, as any change does.
func (u *undoer) change(ctx context.Context, a *alteration, target journal.Target) error {
	intent := journal.Intent{Paths: []string{target.Path}, Secret: a.before.Secret}
	for _, w := range a.watchers {
		w.Cause = "the undoing of " + a.address
		w.Paths = intent.Paths
		intent.Debts = append(intent.Debts, w.Debt)
		if w.Standalone != nil {
			u.standalone[w.Key] = *w.Standalone
		}
	}
	if u.Plan {
		if a.before.Kind == host.Absent {
			u.Forecast.Expect(target.Path, host.Planned{By: a.address, Kind: host.Absent})
		}
		_, err := u.Journal.Begin(intent)
		return err
	}
	targets := []journal.Target{target}
	if _, err := u.Journal.Keep(a.address, targets); err != nil {
		return err
	}
	change, err := u.Journal.Begin(intent)
	if err != nil {
		return err
	}
	err = u.Journal.Restore(ctx, host.NewWriter(u.Host, u.Journal), a.before)
	return errors.Join(err, u.Journal.End(change), u.Journal.Record(a.address, targets, journal.Made{Watchers: a.watchers}))
}

// refresh runs the watchers, which find their debts in the journal.
func (u *undoer) refresh(ctx context.Context) error {
	var watchers []resource.Declaration
	for _, key := range slices.Sorted(maps.Keys(u.standalone)) {
		watchers = append(watchers, u.standalone[key])
	}
	declared := append([]resource.Declaration{}, u.what.Afterwards(u.restored, watchers)...)
	opts := config.Options{Path: "/watchers.hcl", Declarations: declared, Files: os.DirFS("/"), Types: u.what.Types, Host: u.Host}
	states, diags := build(opts, "")
	u.Report.Diagnostics = append(u.Report.Diagnostics, diags...)
	if states == nil {
		return nil
	}
	setup := u.Setup
	setup.Config = states.config
	setup.Graph = states.graph
	setup.Nodes = states.graph.Nodes
	setup.Events = u.relay
	before := len(u.Report.Resources)
	run.Run(ctx, setup, u.Report)

	var err error
	for i, result := range u.Report.Resources[before:] {
		if hasNothingToRefresh(result) {
			key := setup.Nodes[i].Key
			err = errors.Join(err, u.Journal.Pay(u.Journal.Debts(key)))
			u.Report.Owed = slices.DeleteFunc(u.Report.Owed, func(o event.Owed) bool { return o.Thing == key })
		}
	}
	for i, owed := range u.Report.Owed {
		if _, ok := u.standalone[owed.Thing]; !ok {
			u.Report.Owed[i].Reason = "only its states can refresh it, at their next apply"
		}
	}
	return err
}

// hasNothingToRefresh reports whether a watcher was skipped by its guard.
func hasNothingToRefresh(result event.Result) bool {
	return result.Status == event.Skipped && !result.Blocked
}

// relay passes on the events of the watchers' run, as part of the undo's.
func (u *undoer) relay(e event.Event) {
	if e.Result != nil && hasNothingToRefresh(*e.Result) {
		e.Result.Reason = "it is stopped, or its unit file is gone"
	}
	if e.Type != event.RunStarted {
		u.Events(e)
	}
}
