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
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// Settings say how to run. Their JSON is a stored format.
type Settings struct {
	Plan     bool               `json:"plan,omitempty"`
	StateDir string             `json:"state_dir,omitempty"`
	Targets  []string           `json:"targets"`
	Tags     []string           `json:"tags"`
	Allow    []resource.Consent `json:"allow"`
	Forget   []string           `json:"forget,omitempty"`
	// Rebooted lists the resources that the machine has been rebooted for by this command.
	Rebooted        []string `json:"rebooted"`
	IgnorePause     bool     `json:"ignore_pause,omitempty"`
	RetryRolledBack bool     `json:"retry_rolled_back,omitempty"`
	MetricsFile     string   `json:"metrics_file,omitempty"`
}

// Controls are how a caller follows and steers a run. The engine's Options explain each.
type Controls struct {
	Stop          <-chan struct{}
	Events        func(event.Event)
	BeforeChanges func() error
	Image         *resource.Image
	BeforeReboot  func(w *host.Writer, stateDir, address string) error
}

// NewReport returns the empty report of a run with these settings.
func (s Settings) NewReport() *event.Report {
	if s.Plan {
		return event.NewReport("plan")
	}
	return event.NewReport("apply")
}

// Run applies or plans the states on this machine. Whatever goes wrong is in the report.
func Run(ctx context.Context, spec Spec, s Settings, c Controls) *event.Report {
	store := NewStore(s.StateDir, s.Plan)
	store.RetryRolledBack = s.RetryRolledBack
	defer store.Close()
	// No change is in hand while states are fetched, so the first request to stop ends that.
	fetching, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-c.Stop:
			cancel(host.ErrStopped)
		case <-fetching.Done():
		}
	}()

	t, diags := Here(fetching, spec, store)
	amend := func(report *event.Report) {
		report.Diagnostics = slices.Insert(report.Diagnostics, 0, diags...)
		store.Describe(report)
		// Local states are changed by hand and applied again, and then all must be tried anew.
		rolledBack := lang.IsURL(spec.Path) && slices.ContainsFunc(report.Resources, func(r event.Result) bool { return r.RolledBack })
		whole := report.Success && report.Reboot == "" && s.Targets == nil && s.Tags == nil
		if !s.Plan && (whole || rolledBack) {
			if err := store.Judge(whole); err != nil {
				report.Diagnostics = append(report.Diagnostics, diag.Failure("Cannot record the revision", err)...)
			}
		}
	}
	if t == nil {
		return finish(s.NewReport(), s, c, amend)
	}
	return RunSource(ctx, t.Source, s, c.Tracing(t.Translation), amend)
}

// Tracing returns controls whose events have the places that a translation, if there is one, has come from.
func (c Controls) Tracing(states *hclgen.States) Controls {
	if tell := c.Events; states != nil {
		c.Events = func(e event.Event) {
			states.TraceEvent(e)
			tell(e)
		}
	}
	return c
}

// RunSource is Run for states and values that are at hand. amend may add to the report before anyone sees it.
func RunSource(ctx context.Context, src engine.Source, s Settings, c Controls, amend func(*event.Report)) *event.Report {
	return finish(engine.Run(ctx, src, engine.Options{
		Plan: s.Plan, StateDir: s.StateDir, Targets: s.Targets, Tags: s.Tags, Allow: s.Allow, Forget: s.Forget,
		Rebooted: s.Rebooted, IgnorePause: s.IgnorePause,
		Stop: c.Stop, BeforeChanges: c.BeforeChanges, BeforeReboot: c.BeforeReboot, Image: c.Image,
		Events: func(e event.Event) {
			if e.Type != event.RunFinished {
				c.Events(e)
			}
		},
	}), s, c, amend)
}

func finish(report *event.Report, s Settings, c Controls, amend func(*event.Report)) *event.Report {
	amend(report)
	report.Conclude()
	if s.MetricsFile != "" {
		if err := writeMetrics(s, report); err != nil {
			report.Diagnostics = append(report.Diagnostics, diag.Failure("Cannot write the metrics", fmt.Errorf("%s: %w", s.MetricsFile, err))...)
			report.Conclude()
		}
	}
	finished := event.New(event.RunFinished)
	finished.Report = report
	c.Events(finished)
	return report
}
