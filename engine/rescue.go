package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"trueup/engine/internal/journal"
	"trueup/engine/internal/run"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

const (
	// rescueCommand is what a rescue's report calls it, and rescueAddress is the address of its own changes.
	rescueCommand = "take-back"
	rescueAddress = "login check"
	// rescuePatience is how long a rescue waits for another run's lock.
	rescuePatience = 20 * time.Second
)

// Rescuing is what must be done so that a machine can be reached again.
type Rescuing struct {
	Dir statedir.Dir
	// Name is what the history calls the run that is taken back.
	Name  string
	Types []*resource.Type
	// Changes are made first, and then the Watchers are refreshed for the paths that those have altered.
	Changes  []resource.Change
	Watchers []resource.Declaration
	// Later are asked afterwards, each in its turn, for what is still left to do.
	Later []func() []resource.Change
}

// Rescue makes the changes as a run of its own, with backups and a record. It goes on after any failure,
// and heeds no pause. If the state directory cannot be used, it does without that and without the watchers.
func Rescue(ctx context.Context, what Rescuing) *event.Report {
	r := &rescuer{session: newSession(Settings{Allow: []resource.Consent{resource.AllowRestart}}, Hooks{Events: func(event.Event) {}}, false)}
	defer r.Host.Close()
	r.Types = what.Types
	r.Report.Command = rescueCommand
	waiting, cancel := context.WithTimeout(ctx, rescuePatience)
	defer cancel()
	if err := r.openJournal(waiting, what.Dir, rescueAddress); err != nil {
		r.warn("No watcher is refreshed, and the history has no record of this", err)
	}
	r.makeAll(ctx, what.Changes)
	if r.Journal != nil {
		r.refresh(ctx, what.Watchers)
	}
	for _, plan := range what.Later {
		r.makeAll(ctx, plan())
	}
	r.conclude(ctx)
	if r.Journal != nil {
		r.warn("The history has no record of this", errors.Join(r.Journal.Finish(what.Name, *r.Report), r.Journal.Close()))
	}
	return r.Report
}

type rescuer struct {
	*session
	altered []string
}

func (r *rescuer) warn(summary string, err error) {
	if err != nil {
		r.Report.Diagnostics = append(r.Report.Diagnostics, diag.Diagnostic{Severity: diag.Warning, Summary: summary, Detail: err.Error()})
	}
}

func (r *rescuer) makeAll(ctx context.Context, changes []resource.Change) {
	for _, change := range changes {
		result := event.Result{Address: rescueAddress, Status: event.Changed, Changes: []event.ChangeReport{{Summary: change.Summary}}}
		if err := r.make(ctx, change); err != nil {
			result.Status = event.Failed
			result.Changes = []event.ChangeReport{}
			result.Error = change.Summary + ": " + err.Error()
		}
		r.Host.Touch()
		r.Report.Resources = append(r.Report.Resources, result)
	}
}

// make keeps the journal as far as it can. A full disk must not stop the change.
func (r *rescuer) make(ctx context.Context, change resource.Change) error {
	unjournalled := host.NewWriter(r.Host, host.Unjournalled{})
	if r.Journal == nil || change.Files == nil {
		return change.Apply(ctx, unjournalled)
	}
	var targets []journal.Target
	for _, file := range change.Files {
		targets = append(targets, journal.Target{Path: file.Path, AttrsOnly: file.AttrsOnly})
	}
	paths := journal.PathsOf(targets)
	r.altered = append(r.altered, paths...)
	before, keepErr := r.Journal.Keep(rescueAddress, targets)
	// This also has sshd forget that it was healthy on the files that shut us out.
	_, beginErr := r.Journal.Begin(journal.Intent{Paths: paths})
	err := change.Apply(ctx, unjournalled)
	r.Host.Touch()
	r.warn("There is no backup of "+paths[0], cmp.Or(keepErr, beginErr, r.Journal.Record(rescueAddress, before, journal.Made{})))
	return err
}

func (r *rescuer) refresh(ctx context.Context, watchers []resource.Declaration) {
	if watchers == nil {
		return
	}
	states, diags := loadWatchers(watchers, r.Types, r.Host)
	r.Report.Diagnostics = append(r.Report.Diagnostics, diags...)
	if states == nil {
		return
	}
	var intent journal.Intent
	for _, n := range states.graph.Nodes {
		if n.Thing != nil && n.Thing.Kind == resource.Unit {
			debt := journal.Debt{Key: n.Key, Thing: n.Thing, Watcher: n.Address, Cause: rescueAddress, Via: "watch", Paths: slices.Clone(r.altered)}
			intent.Debts = append(intent.Debts, debt)
		}
	}
	change, err := r.Journal.Begin(intent)
	r.warn("Cannot note what the watchers are owed", cmp.Or(err, r.Journal.End(change)))
	setup := r.Setup
	setup.Config = states.config
	setup.Graph = states.graph
	setup.Nodes = states.graph.Nodes
	first := len(r.Report.Resources)
	run.Run(ctx, setup, r.Report)
	r.warn("Cannot note what the watchers are owed", r.excuseIdle(setup.Nodes, r.Report.Resources[first:]))
}
