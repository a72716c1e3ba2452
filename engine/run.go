package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/engine/internal/journal"
	"trueup/engine/internal/run"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Options say how to run.
type Options struct {
	// Plan reports what would change, and writes nothing.
	Plan bool
	// StateDir overrides where the journal is kept.
	StateDir string
	// Targets and Tags limit the run to some resources, and those that they depend on.
	Targets, Tags []string
	Allow         []resource.Consent
	// Forget lists watchers, by address or by real thing, whose debts are dropped unpaid.
	Forget []string
	// Rebooted lists the resources that the machine has just been rebooted for, which do not get another.
	Rebooted []string
	// BeforeReboot is called, with the lock still held, if the run has stopped for a reboot. It
	// arranges for the run to go on afterwards. The reboot itself is left to the caller of Run.
	BeforeReboot func(w *host.Writer, stateDir, address string) error
	// BeforeChanges is called once, when the first change is about to be made. If it fails, the run stops with none made.
	BeforeChanges func() error
	// Image, if set, is filled in with what a bake has put in the image.
	Image *resource.Image
	// IgnorePause lets it run on a machine that is paused.
	IgnorePause bool
	// Stop, when closed, lets the changes in hand finish and starts no more. To end those too,
	// cancel the context.
	Stop <-chan struct{}
	// Events is called for one event at a time, and last of all with the report.
	Events func(event.Event)
}

// Run loads the states and applies or plans them. Whatever goes wrong is in the report.
func Run(ctx context.Context, src Source, opts Options) *event.Report {
	started := time.Now()
	report := event.NewReport("apply")
	if opts.Plan {
		report.Command = "plan"
	}
	if opts.Events == nil {
		opts.Events = func(event.Event) {}
	}
	brake := newBrake(opts.Stop)
	defer close(brake.done)
	ctx = untilClosed(ctx, brake.stop)
	h := host.Machine{Image: src.Bake}.NewReader()
	defer h.Close()

	var states *States
	states, report.Diagnostics = load(src, h)
	if states != nil {
		if err := states.run(ctx, h, brake, opts, report, started); err != nil {
			problem := errors.New(states.config.Secrets.Scrub(err.Error()))
			report.Diagnostics = append(report.Diagnostics, diag.Failure("Cannot "+report.Command, problem)...)
		}
	}
	report.Conclude()
	report.DurationMS = time.Since(started).Milliseconds()
	finished := event.New(event.RunFinished)
	finished.Report = report
	opts.Events(finished)
	return report
}

func (s *States) run(ctx context.Context, h *host.Reader, brake *brake, opts Options, report *event.Report, started time.Time) (err error) {
	nodes, err := s.graph.Select(opts.Targets, opts.Tags)
	if err != nil {
		return err
	}
	j, err := openJournal(ctx, h, opts, cmp.Or(opts.StateDir, s.config.StateDir), "apply "+s.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	h.Use(j)
	// This follows the lock, so that a run which has waited for it is held too.
	pause, err := Paused(j.Dir())
	switch {
	case err != nil && !opts.IgnorePause:
		return err
	case pause != nil && (opts.Plan || opts.IgnorePause):
		report.Diagnostics = append(report.Diagnostics, pause.Diagnostic(diag.Warning))
	case pause != nil:
		report.Paused = pause
		report.Diagnostics = append(report.Diagnostics, pause.Diagnostic(diag.Error))
		return nil
	case !opts.Plan && !opts.IgnorePause:
		go brake.watch(j.Dir())
	}
	if err := forget(j, opts.Forget); err != nil {
		return err
	}

	run.Run(ctx, run.Options{
		Config: s.config, Graph: s.graph, Nodes: nodes, Host: h, Journal: j,
		Plan: opts.Plan, Allow: opts.Allow, Rebooted: opts.Rebooted, Emit: opts.Events,
		BeforeChanges: announcer(opts, brake), Image: opts.Image,
	}, report)
	report.Paused = brake.pause.Load()
	if report.Paused != nil {
		report.Diagnostics = append(report.Diagnostics, report.Paused.Diagnostic(diag.Error))
	}
	if report.Reboot != "" && opts.BeforeReboot != nil {
		if err := opts.BeforeReboot(host.NewWriter(h, j), j.Dir(), report.Reboot); err != nil {
			report.Diagnostics = append(report.Diagnostics, diag.Failure("Cannot reboot", err)...)
			report.Reboot = ""
		}
	}
	if err := s.addOutputs(report); err != nil {
		report.Diagnostics = append(report.Diagnostics, diag.Failure("Invalid output", err)...)
	}
	report.Conclude()
	report.DurationMS = time.Since(started).Milliseconds()
	return j.Finish(s.path, *report)
}

func announcer(opts Options, brake *brake) func() {
	if opts.BeforeChanges == nil {
		return nil
	}
	return func() {
		if opts.BeforeChanges() != nil {
			brake.pull()
		}
	}
}

func openJournal(ctx context.Context, h *host.Reader, opts Options, stateDir, purpose string) (j *journal.Journal, err error) {
	dir, err := StateDir(stateDir)
	if err != nil {
		return nil, err
	}
	if opts.Plan {
		return journal.Peek(dir, h)
	}
	ctx = event.WithListener(ctx, event.Listener{Note: func(message string) { opts.Events(event.NewProgress(message)) }})
	return journal.Open(ctx, dir, h, purpose)
}

func forget(j *journal.Journal, names []string) error {
	for _, name := range names {
		var debts []journal.Debt
		var watchers []string
		for _, key := range j.Keys() {
			owed := j.Debts(key)
			watchers = append(watchers, owed[0].Watcher)
			if key == name || slices.ContainsFunc(owed, func(d journal.Debt) bool { return d.Watcher == name }) {
				debts = append(debts, owed...)
			}
		}
		if debts == nil {
			return fmt.Errorf("--forget %s: it is owed nothing.%s", name, diag.Suggest(name, watchers))
		}
		if err := j.Pay(debts); err != nil {
			return err
		}
	}
	return nil
}

// addOutputs reports the root module's outputs. One that is not known, as in a plan, is left out.
func (s *States) addOutputs(report *event.Report) error {
	outputs, err := s.config.Outputs()
	for name, v := range outputs {
		v = s.config.Secrets.Redact(v)
		if !v.IsWhollyKnown() {
			continue
		}
		encoded, encodeErr := toJSON(v)
		if encodeErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, encodeErr))
			continue
		}
		report.Outputs[name] = encoded
	}
	return err
}

func toJSON(v cty.Value) (json.RawMessage, error) {
	encoded, err := ctyjson.SimpleJSONValue{Value: v}.MarshalJSON()
	// These are escaped for the sake of HTML, and only get in a reader's way.
	return []byte(strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(encoded))), err
}

// untilClosed returns a context that is asked to stop when stop is closed.
func untilClosed(ctx context.Context, stop <-chan struct{}) context.Context {
	ctx, ask := host.WithStop(ctx)
	select {
	case <-stop:
		ask()
	default:
	}
	go func() {
		<-stop
		ask()
	}()
	return ctx
}
