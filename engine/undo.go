package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing/fstest"
	"time"

	"trueup/engine/internal/journal"
	"trueup/engine/internal/run"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// UndoOptions say what to undo. Of the Options, it heeds Plan, StateDir, Allow, Stop and Events.
type UndoOptions struct {
	Options
	Types []*resource.Type
	// Run is an id, as Pick takes it.
	Run string
	// Force also restores what has changed since.
	Force bool
	// Afterwards returns HCL to run before the watchers, given the paths that are restored.
	Afterwards func(paths []string) string
}

// Undo puts back the files that a run altered, and refreshes their watchers. It is a run itself, which
// can be undone. Whatever goes wrong is in the report.
func Undo(ctx context.Context, opts UndoOptions) *event.Report {
	u := &undoing{UndoOptions: opts, report: event.NewReport("undo"), host: host.NewReader(), started: time.Now(), blocks: map[string]string{}}
	defer u.host.Close()
	if opts.Plan {
		u.report.Command = "plan"
	}
	if err := u.run(untilClosed(ctx, opts.Stop)); err != nil {
		u.report.Diagnostics = append(u.report.Diagnostics, diag.Failure("Cannot undo", err)...)
	}
	u.report.Conclude()
	finished := event.New(event.RunFinished)
	finished.Report = u.report
	opts.Events(finished)
	return u.report
}

type undoing struct {
	UndoOptions
	report  *event.Report
	host    *host.Reader
	journal *journal.Journal
	started time.Time
	// blocks refresh the watchers, by the key of each.
	blocks   map[string]string
	restored []string
}

// alteration is all that a run did to one path.
type alteration struct {
	address string
	before  journal.Snapshot
	// after is nil if the run was cut off before it could tell.
	after    *journal.Snapshot
	watchers []journal.Watcher
}

func (u *undoing) run(ctx context.Context) (err error) {
	if runs, err := History(u.StateDir); err != nil {
		return err
	} else if _, err := Pick(runs, u.Run); err != nil {
		return fmt.Errorf("%w; that is of the runs in %s, and each user has their own", err, u.StateDir)
	}
	u.journal, err = openJournal(ctx, u.host, u.Options, u.StateDir, "undo")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, u.journal.Close()) }()
	u.host.Use(u.journal)
	runs, err := u.journal.Runs()
	if err != nil {
		return err
	}
	i, err := Pick(summarize(runs), u.Run)
	if err != nil {
		return err
	}
	past := runs[i]
	started := event.New(event.RunStarted)
	started.Command = u.report.Command
	u.Events(started)
	u.journal.Undoing(past.ID)
	note := event.New(event.Progress)
	note.Message = "the run to undo is " + past.ID + ", of " + cmp.Or(past.Path, "unknown states")
	u.Events(note)

	// The latest first, so that a new directory is empty by the time that it goes.
	for _, a := range slices.Backward(alterations(past)) {
		result := event.Result{Address: a.address, Status: event.OK, Changes: []event.ChangeReport{}}
		if err := u.restore(ctx, a, &result); err != nil {
			result.Status = event.Failed
			result.Error = err.Error()
		}
		u.tell(result, past)
	}
	for _, step := range past.Steps {
		if step.Beyond != nil {
			u.tell(event.Result{
				Address: step.Address, Status: event.Skipped, Changes: []event.ChangeReport{},
				Reason: "only files can be restored, and this stays: " + strings.Join(step.Beyond, "; "),
			}, past)
		}
	}
	err = u.refresh(ctx)
	u.report.DurationMS = time.Since(u.started).Milliseconds()
	u.report.Conclude()
	return errors.Join(err, u.journal.Finish(past.ID, *u.report))
}

func (u *undoing) tell(result event.Result, past journal.Run) {
	result.File = "run " + past.ID
	u.report.Resources = append(u.report.Resources, result)
	e := event.New(event.ResourceFinished)
	e.Address = result.Address
	e.Result = &result
	u.Events(e)
}

func alterations(past journal.Run) (all []*alteration) {
	byPath := map[string]*alteration{}
	for _, step := range past.Steps {
		for _, before := range step.Before {
			a := byPath[before.Path]
			if a == nil {
				a = &alteration{address: step.Address, before: before}
				byPath[before.Path] = a
				all = append(all, a)
			} else if a.before.AttrsOnly && before.Digest != "" {
				a.before.AttrsOnly = false
				a.before.Digest = before.Digest
			}
			a.after = nil
			a.watchers = append(a.watchers, step.Watchers...)
		}
		for _, after := range step.After {
			if a := byPath[after.Path]; a != nil {
				a.after = &after
			}
		}
	}
	return all
}

func (u *undoing) restore(ctx context.Context, a *alteration, result *event.Result) error {
	path := a.before.Path
	targets := []journal.Target{{Path: path, AttrsOnly: a.before.AttrsOnly}}
	now, err := u.journal.Describe(targets[0])
	switch {
	case err != nil || now.Same(a.before):
		return err
	case host.Stopping(ctx):
		return host.ErrStopped
	case a.before.Kind == host.Special && now.Kind != host.Special:
		result.Status = event.Skipped
		result.Reason = path + " was a pipe, a socket or a device, which cannot be restored"
		return nil
	case u.Force:
	case a.after == nil:
		return fmt.Errorf("the run was cut off before it recorded what it wrote to %s, so that may have changed since; --force restores it all the same", path)
	case !now.Same(*a.after):
		return fmt.Errorf("%s has changed since; --force restores it all the same, after backing it up, and a run's id leads past this one", path)
	}
	summary := "restore " + path
	if a.before.Kind == host.Absent {
		summary = "remove " + path
	} else if now.Kind == a.before.Kind && now.Mode != a.before.Mode {
		summary += fmt.Sprintf(" (mode %04o -> %04o)", now.Mode, a.before.Mode)
	}
	if now.Kind == host.Directory && a.before.Kind != host.Directory && !u.emptied(path) {
		result.Status = event.Skipped
		result.Reason = path + " stays, since it is not empty"
		return nil
	}
	if err := u.change(ctx, a, targets); err != nil {
		return err
	}
	u.restored = append(u.restored, path)
	result.Status = event.Changed
	result.Changes = []event.ChangeReport{{Summary: summary}}
	return nil
}

// emptied reports whether a directory holds nothing but what this run has removed, or in a plan would have.
func (u *undoing) emptied(dir string) bool {
	names, err := u.host.List(dir)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool {
		return !slices.ContainsFunc(u.report.Resources, func(r event.Result) bool {
			return len(r.Changes) > 0 && r.Changes[0].Summary == "remove "+dir+"/"+name
		})
	})
}

// change journals what a restored path owes before it restores it, as any change does.
func (u *undoing) change(ctx context.Context, a *alteration, targets []journal.Target) error {
	intent := journal.Intent{Paths: []string{a.before.Path}, Secret: a.before.Secret}
	for _, w := range a.watchers {
		w.Cause = "the undoing of " + a.address
		w.Paths = intent.Paths
		intent.Debts = append(intent.Debts, w.Debt)
		if w.Block != "" {
			u.blocks[w.Key] = w.Block
		}
	}
	if u.Plan {
		_, err := u.journal.Begin(intent)
		return err
	}
	if _, err := u.journal.Keep(a.address, targets); err != nil {
		return err
	}
	change, err := u.journal.Begin(intent)
	if err != nil {
		return err
	}
	err = u.journal.Restore(ctx, host.NewWriter(u.host, u.journal), a.before)
	return errors.Join(err, u.journal.End(change), u.journal.Record(a.address, targets, journal.Made{Watchers: a.watchers}))
}

// refresh runs the blocks of the watchers, which find their debts in the journal.
func (u *undoing) refresh(ctx context.Context) error {
	text := u.Afterwards(u.restored) + strings.Join(slices.Sorted(maps.Values(u.blocks)), "\n")
	states, diags := load(Source{Path: "/watchers.hcl", Types: u.Types, Files: fstest.MapFS{"watchers.hcl": {Data: []byte(text)}}}, u.host)
	u.report.Diagnostics = append(u.report.Diagnostics, diags...)
	if states == nil {
		return nil
	}
	before := len(u.report.Resources)
	run.Run(ctx, run.Options{
		Config: states.config, Graph: states.graph, Nodes: states.graph.Nodes, Host: u.host, Journal: u.journal, Plan: u.Plan, Allow: u.Allow,
		Emit: func(e event.Event) {
			if r := e.Result; r != nil && r.Status == event.Skipped && !r.Blocked {
				r.Reason = "it is stopped, or its unit file is gone"
			}
			if e.Type != event.RunStarted {
				u.Events(e)
			}
		},
	}, u.report)
	var err error
	for i, n := range states.graph.Nodes {
		// Its guard has found that there is nothing to refresh.
		if result := u.report.Resources[before+i]; result.Status == event.Skipped && !result.Blocked {
			err = errors.Join(err, u.journal.Pay(u.journal.Debts(n.Key)))
			u.report.Owed = slices.DeleteFunc(u.report.Owed, func(o event.Owed) bool { return o.Thing == n.Key })
		}
	}
	for i, owed := range u.report.Owed {
		if u.blocks[owed.Thing] == "" {
			u.report.Owed[i].Reason = "only its states can refresh it, at their next apply"
		}
	}
	return err
}
