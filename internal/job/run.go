package job

import (
	"context"
	"fmt"
	"slices"

	"trueup/engine"
	"trueup/internal/compat/hclgen"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/input/sources"
	"trueup/internal/lang"
	"trueup/states"
)

// Run applies or plans the states on this machine. Whatever goes wrong is in the report, which is
// left for the caller to send.
func Run(ctx context.Context, spec Spec, settings engine.Settings, hooks engine.Hooks) *event.Report {
	store := NewStore(settings.StateDir, settings.Plan)
	store.RetryRolledBack = settings.RetryRolledBack
	defer store.Close()
	// Nothing has changed yet while states are fetched, so a stop request ends that.
	fetching, cancel := host.UntilStopped(ctx)
	defer cancel()

	t, diags := host.UnlessStopped(ctx, func() (*Tree, []diag.Diagnostic) { return Here(fetching, spec, store) })
	hooks.RecordChanges = store.Begin
	outcome := engine.Outcome{Report: settings.NewReport()}
	if t != nil {
		outcome = t.Run(ctx, settings, hooks)
	}
	report := outcome.Report
	report.Prepend(diags)
	report.Diagnostics = host.NoteOverdue(ctx, report.Diagnostics)
	report.Conclude()
	store.Describe(report)
	if err := judgeRevisions(store, spec, settings, report); err != nil {
		report.Fail("Cannot record the revision", err)
	}
	if settings.UndoOnFailure && !host.Stopping(ctx) {
		undoIfFailed(ctx, outcome, settings, hooks)
	}
	return Conclude(outcome, settings)
}

// undoIfFailed undoes a run in which a resource has failed. One that was only paused or interrupted is left to be finished.
func undoIfFailed(ctx context.Context, outcome engine.Outcome, settings engine.Settings, hooks engine.Hooks) {
	report := outcome.Report
	if report.Summary.Failed == 0 || outcome.RunID == "" || report.Reboot != "" {
		return
	}
	hooks.Events(event.NewProgress("undoing the run, since it has failed"))
	what := engine.Undoing{Dir: outcome.Dir, Run: outcome.RunID, Types: states.Types(), Afterwards: states.AfterUndo}
	report.Undo = engine.Undo(ctx, what, engine.Settings{Allow: settings.Allow}, engine.Hooks{Events: func(event.Event) {}})
	note := diag.Diagnostic{Severity: diag.Warning, Summary: "The run was undone", Detail: "Its files are back, and their services refreshed. trueup history has the details."}
	if !report.Undo.Success {
		note = diag.Diagnostic{Severity: diag.Error, Summary: "The run could not be undone in full", Detail: "trueup history has the details."}
	}
	if !report.Undo.Success || report.Undo.Summary.Changed > 0 {
		report.Diagnostics = append(report.Diagnostics, note)
	}
}

// judgeRevisions tells the store whether what it has fetched applied well, if the run shows that.
func judgeRevisions(store *sources.Store, spec Spec, settings engine.Settings, report *event.Report) error {
	// Local states are changed by hand and applied again, and then all must be tried anew.
	rolledBack := lang.IsURL(spec.Path) && slices.ContainsFunc(report.Resources, func(r event.Result) bool { return r.RolledBack })
	appliedAll := report.Success && report.Reboot == "" && !settings.IsPartial()
	switch {
	case settings.Plan:
		return nil
	case appliedAll:
		return store.Applied()
	case rolledBack:
		return store.RolledBack()
	}
	return nil
}

// States are states that are on this machine, with their values.
type States struct {
	engine.Source
	// Translation is set if they were in another format. They are then in a temporary directory.
	Translation *hclgen.States
}

// Run has the engine run the states. Its events and its report name the places that the user wrote,
// and not those of a translation.
func (s States) Run(ctx context.Context, settings engine.Settings, hooks engine.Hooks) engine.Outcome {
	if s.Translation == nil {
		return engine.Run(ctx, s.Source, settings, hooks)
	}
	s.Generated = true
	s.Secrets = s.Translation.KnownSecrets
	s.Types = slices.Concat(s.Types, s.Translation.Types)
	send := hooks.Events
	hooks.Events = func(e event.Event) {
		s.Translation.TraceEvent(e)
		send(e)
	}
	outcome := engine.Run(ctx, s.Source, settings, hooks)
	s.Translation.TraceEvent(event.Event{Report: outcome.Report})
	return outcome
}

// Load checks the states, and runs nothing. They are nil if any diagnostic is an error.
func (s States) Load() (*engine.States, []diag.Diagnostic) {
	if s.Translation == nil {
		return engine.Load(s.Source)
	}
	s.Types = slices.Concat(s.Types, s.Translation.Types)
	s.Secrets = s.Translation.KnownSecrets
	loaded, diags := engine.Load(s.Source)
	s.Translation.Trace(diags)
	return loaded, diags
}

// Conclude writes the metrics of a report to which nothing more will be added, and returns it.
func Conclude(outcome engine.Outcome, settings engine.Settings) *event.Report {
	report := outcome.Report
	report.Conclude()
	if settings.MetricsFile == "" {
		return report
	}
	if err := writeMetrics(outcome, settings); err != nil {
		report.Fail("Cannot write the metrics", fmt.Errorf("%s: %w", settings.MetricsFile, err))
		report.Conclude()
	}
	return report
}
