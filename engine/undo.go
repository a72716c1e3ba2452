package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/engine/internal/graph"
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
	// Run is an id or its start, or "" for the latest run.
	Run string
	// Force also restores what has changed since, and what can be read of a damaged record.
	Force bool
	Types []*resource.Type
	// Afterwards returns the resources to run last, given the watchers of the paths that are restored.
	Afterwards func(watchers []resource.Declaration) []resource.Declaration
}

// Undo puts back the files that a run altered, and refreshes their watchers. It is a run itself, which
// can be undone. Of the settings it respects Plan and Allow. Whatever goes wrong is in the report.
func Undo(ctx context.Context, what Undoing, settings Settings, hooks Hooks) *event.Report {
	return unlessOverrun(ctx, settings, hooks, func(hooks Hooks) Outcome { return Outcome{Report: undoRun(ctx, what, settings, hooks)} }).Report
}

func undoRun(ctx context.Context, what Undoing, settings Settings, hooks Hooks) *event.Report {
	u := &undoer{session: newSession(settings, hooks, false), what: what, standalone: map[string]resource.Declaration{}}
	defer u.Host.Close()
	u.Types = what.Types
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
	past journal.Run
	// resumes means that an earlier undo of the run was cut off, and midway has the paths that it may have been at.
	resumes bool
	midway  map[string]bool

	differ    run.Differ
	followers *run.Followers
	// restored is all that has been put back, and standalone has its watchers by the key of each.
	restored   resource.Restoring
	standalone map[string]resource.Declaration
}

func (u *undoer) undo(ctx context.Context) (err error) {
	// This comes before the lock, which would make a state directory where there is none.
	kept, err := History(u.what.Dir)
	if err != nil {
		return err
	}
	if _, err := pickToUndo(kept, u.what.Run); err != nil {
		return fmt.Errorf("%w\nthat is of the runs in %s, and each user has their own", err, u.what.Dir)
	}
	if err := u.openJournal(ctx, u.what.Dir, "undo"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, u.Journal.Close()) }()
	if err := u.pick(); err != nil {
		return err
	}
	u.announce()
	if err := u.Journal.Undoing(u.past.ID); err != nil {
		return err
	}
	u.differ = run.Differ{Host: u.Host}
	u.followers = run.NewFollowers(u.Setup)

	u.restoreAll(ctx)
	u.follow(ctx)
	u.tellWhatStays()
	err = errors.Join(u.ownAgain(), u.refresh(ctx))
	if host.Stopping(ctx) {
		u.Journal.MarkStopped()
	}
	u.conclude(ctx)
	return errors.Join(err, u.Journal.Finish(u.past.ID, *u.Report))
}

// pick finds the run to undo, and what earlier undos of it have left half done.
func (u *undoer) pick() error {
	runs, err := u.Journal.Runs()
	if err != nil {
		return err
	}
	kept := summarize(runs)
	i, err := pickToUndo(kept, u.what.Run)
	if err != nil {
		return err
	}
	u.past = runs[i]
	if u.past.Damage != nil && !u.what.Force {
		return fmt.Errorf("the record of the run %s cannot be read whole: %w; --force restores the files that it still lists%s",
			u.past.ID, u.past.Damage, offerEarlier(kept[i+1:]))
	}
	u.midway = map[string]bool{}
	for _, later := range runs[:i] {
		if later.Undid != u.past.ID || !isUnfinishedUndo(later) {
			continue
		}
		u.resumes = true
		for _, a := range alterations(later) {
			u.midway[a.before.Path] = u.midway[a.before.Path] || a.after == nil
		}
	}
	return nil
}

func (u *undoer) announce() {
	started := event.New(event.RunStarted)
	started.Command = u.Report.Command
	u.Events(started)
	note := "the run to undo is " + u.past.ID + ", of " + cmp.Or(u.past.Path, "unknown states")
	if u.resumes {
		note += "; this finishes an undo that was cut off"
	}
	u.Events(event.NewProgress(note))
}

// followUp is the address of the changes that follow from all restored files together.
const followUp = "undo"

// follow redoes what follows from the restored files, such as the trust store.
func (u *undoer) follow(ctx context.Context) {
	for _, step := range u.past.Steps {
		u.restored.Ended = append(u.restored.Ended, step.Ended...)
	}
	made, err := u.followers.After(ctx, followUp, u.restored)
	u.tellChanges(followUp, made, err)
}

// ownAgain puts back in the record what the run has pruned, so that it is still known how that was first found.
func (u *undoer) ownAgain() error {
	if u.past.Pruned == nil {
		return nil
	}
	register, err := u.Journal.Register()
	for _, o := range u.past.Pruned {
		if err != nil {
			return err
		}
		if _, isOwned := register.Get(o.Thing); !isOwned {
			o.Going = true
			err = register.Put(o)
		}
	}
	return err
}

// tellWhatStays lists the changes that were not to files, unless they have been reversed along with a file.
func (u *undoer) tellWhatStays() {
	reversed := slices.Concat(u.followers.Retired, u.followers.Revived)
	for _, step := range u.past.Steps {
		if step.Beyond != nil && (step.Thing == nil || !slices.Contains(reversed, *step.Thing)) {
			u.tell(step.Address, skippedResult("only files with a backup can be restored, and this stays: "+strings.Join(step.Beyond, "; ")))
		}
	}
}

func skippedResult(reason string) event.Result {
	return event.Result{Status: event.Skipped, Reason: reason}
}

func failedResult(err error) event.Result {
	return event.Result{Status: event.Failed, Error: err.Error()}
}

// tell completes a result, and adds it to the report.
func (u *undoer) tell(address string, result event.Result) {
	result.Address = address
	result.File = "run " + u.past.ID
	if result.Changes == nil {
		result.Changes = []event.ChangeReport{}
	}
	u.Report.Resources = append(u.Report.Resources, result)
	u.Events(event.NewResult(&result))
}

// tellChanges reports some changes and the error that they ended in, if there is either.
func (u *undoer) tellChanges(address string, made []event.ChangeReport, err error) {
	result := event.Result{Status: event.Changed}
	if err != nil {
		result = failedResult(err)
	}
	result.Changes = made
	if made != nil || err != nil {
		u.tell(address, result)
	}
}

// refresh runs the watchers, which find their debts in the journal.
func (u *undoer) refresh(ctx context.Context) error {
	for _, thing := range u.followers.Retired {
		delete(u.standalone, thing.String())
		if err := u.Journal.Pay(u.Journal.Debts(thing.String())); err != nil {
			return err
		}
	}
	var watchers []resource.Declaration
	for _, key := range slices.Sorted(maps.Keys(u.standalone)) {
		watchers = append(watchers, u.standalone[key])
	}
	states, diags := loadWatchers(u.what.Afterwards(watchers), u.what.Types, u.Host)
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

	err := u.excuseIdle(setup.Nodes, u.Report.Resources[before:])
	for i, owed := range u.Report.Owed {
		if _, ok := u.standalone[owed.Thing]; !ok {
			u.Report.Owed[i].Reason = "only its states can refresh it, at their next apply"
		}
	}
	return err
}

// excuseIdle drops the debts of the watchers that had nothing to refresh, given the result of each.
func (s *session) excuseIdle(watchers []*graph.Node, results []event.Result) (err error) {
	for i, result := range results {
		if hasNothingToRefresh(result) {
			key := watchers[i].Key
			err = errors.Join(err, s.Journal.Pay(s.Journal.Debts(key)))
			s.Report.Owed = slices.DeleteFunc(s.Report.Owed, func(o event.Owed) bool { return o.Thing == key })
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
