package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/engine/internal/run"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/review"
	"trueup/internal/statedir"
)

type (
	// Settings say how to run.
	Settings = run.Settings
	// Hooks are how a caller follows a run.
	Hooks = run.Hooks
	// Image is what a bake has put in an image.
	Image = run.Image
	// Refresh is a watcher's reaction to some files.
	Refresh = run.Refresh
	// Whence says which states a run is of.
	Whence = run.Whence
)

// Outcome is how a run has ended.
type Outcome struct {
	// Report has whatever went wrong. The caller may add to it, and is the one to send it.
	Report *event.Report
	// Dir is the state directory that the run has used. It is empty if the states did not load.
	Dir statedir.Dir
	// RunID is its id in the history, or "" if it has none.
	RunID string
	// States are nil if they did not load.
	States *States
	// Image is set by a bake.
	Image Image
}

// pauseInterval is how often a run looks whether the machine has been paused.
const pauseInterval = 250 * time.Millisecond

// Run loads the states and applies or plans them. A stop request in ctx lets the changes in progress
// finish and starts no more; cancelling it ends those too.
func Run(ctx context.Context, src Source, settings Settings, hooks Hooks) Outcome {
	return unlessOverrun(ctx, settings, hooks, func(hooks Hooks) Outcome { return loadAndRun(ctx, src, settings, hooks) })
}

func loadAndRun(ctx context.Context, src Source, settings Settings, hooks Hooks) Outcome {
	s := newSession(settings, hooks, src.Bake)
	defer s.Host.Close()
	src = s.prepareReview(src)
	s.use(src)

	states, diags := host.UnlessStopped(ctx, func() (*States, []diag.Diagnostic) { return load(src, s.Host) })
	s.Report.Prepend(diags)
	s.States = states
	if states != nil {
		if err := s.runStates(ctx, states); err != nil {
			s.Report.Fail("Cannot "+s.Report.Command, errors.New(states.config.Secrets.Scrub(err.Error())))
		}
	}
	s.conclude(ctx)
	s.concludeReview(ctx)
	return s.Outcome
}

// use gives the session what it needs of the states' source.
func (s *session) use(src Source) {
	s.Types = src.Types
	s.Stranded = src.Stranded
	s.sender = src.Sender
	s.Owning = owningOf(src, s.Host)
	s.LoadParts = func(parts resource.Parts) (*config.Config, *graph.Graph, error) { return loadParts(src, parts, s.Host) }
}

// loadParts loads the parts of a composite as src was loaded.
func loadParts(src Source, parts resource.Parts, h *host.Reader) (*config.Config, *graph.Graph, error) {
	src.Path = parts.Dir
	src.Types = slices.Concat(src.Types, parts.Types)
	src.Inputs = Inputs{}
	src.Mend = nil
	src.SetName = ""
	states, diags := load(src, h)
	if states != nil {
		return states.config, states.graph, nil
	}
	var faults []error
	for _, d := range diags {
		if d.Severity == diag.Error {
			faults = append(faults, errors.New(d.Summary+": "+d.Detail))
		}
	}
	return nil, nil, errors.Join(faults...)
}

// session is one run or undo, from its settings to its outcome.
type session struct {
	run.Setup
	Outcome
	started   time.Time
	reviewing reviewing
	sender    Sender
	// begin, if set, is called once the run has the lock. It may limit the run, or call it off.
	begin func() (goOn bool, err error)
	// isWatch and isRoutine are as in a Scope.
	isWatch, isRoutine bool
}

func newSession(settings Settings, hooks Hooks, bake bool) *session {
	s := &session{started: time.Now()}
	s.Settings = settings
	s.Hooks = hooks
	s.Baking = bake
	s.Report = settings.NewReport()
	if settings.Plan {
		s.Forecast = &host.Forecast{}
	}
	s.Host = host.Machine{Image: bake, Forecast: s.Forecast}.NewReader()
	return s
}

// openJournal opens the journal in dir, and for anything but a plan takes its lock.
func (s *session) openJournal(ctx context.Context, dir statedir.Dir, purpose string) (err error) {
	if s.Plan {
		s.Journal, err = journal.Peek(dir, s.Host)
		return err
	}
	ctx = event.WithListener(ctx, event.Listener{Note: func(message string) { s.Events(event.NewProgress(message)) }})
	s.Journal, err = journal.Open(ctx, dir, s.Host, purpose)
	return err
}

func (s *session) conclude(ctx context.Context) {
	s.Report.Diagnostics = host.NoteOverdue(ctx, s.Report.Diagnostics)
	s.Report.Conclude()
	s.Report.DurationMS = time.Since(s.started).Milliseconds()
}

func (s *session) runStates(ctx context.Context, states *States) (err error) {
	s.Config = states.config
	s.Config.StopAt(host.Stopped(ctx))
	s.Graph = states.graph
	if err := s.selectNodes(); err != nil {
		return err
	}
	dir, err := statedir.Choice{Flag: s.StateDir, Declared: states.StateDir()}.Resolve()
	if err != nil {
		return err
	}
	s.Dir = dir
	if err := s.openJournal(ctx, dir, "apply "+states.name); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Journal.Close()) }()

	// This follows the lock, so that a run which has waited for it is held too.
	if held, err := s.checkPause(dir); held || err != nil {
		return err
	}
	if s.begin != nil {
		if goOn, err := s.begin(); !goOn || err != nil {
			return err
		}
	}
	if mayGoOn, err := s.beginReview(ctx, dir); !mayGoOn {
		return err
	}
	s.noteScope(states)
	if err := forget(s.Journal, s.Forget); err != nil {
		return err
	}
	s.RunID = s.Journal.RunID()
	s.runUntilPaused(ctx, dir)
	s.prepareReboot(dir)
	if err := states.addOutputs(s.Report); err != nil {
		s.Report.Fail("Invalid output", err)
	}
	s.conclude(ctx)
	return s.Journal.Finish(states.name, *s.Report)
}

// selectNodes limits the run as its settings say, and warns of what --exclude takes with it.
func (s *session) selectNodes() error {
	selection, err := s.Graph.Select(s.Config, graph.Selectors{Targets: s.Targets, Tags: s.Tags, Exclude: s.Exclude, MayMatchNothing: s.MayMatchNothing})
	s.Nodes = selection.Nodes
	for _, flag := range selection.Idle {
		s.Report.Diagnostics = append(s.Report.Diagnostics, diag.Diagnostic{
			Severity: diag.Warning, Summary: flag + " selects nothing here", Detail: "What it names is off on this machine, or has no instances.",
		})
	}
	if names := selection.Dependants; names != nil {
		s.Report.Diagnostics = append(s.Report.Diagnostics, diag.Diagnostic{
			Severity: diag.Warning, Summary: "--exclude also leaves out what depends on it", Detail: review.Some(names),
		})
	}
	return err
}

// checkPause reports whether a pause keeps the run from beginning.
func (s *session) checkPause(dir statedir.Dir) (held bool, err error) {
	pause, err := dir.Paused()
	if err != nil && !s.IgnorePause {
		return false, err
	}
	if pause == nil {
		return false, nil
	}
	if s.Plan || s.IgnorePause {
		s.Report.Diagnostics = append(s.Report.Diagnostics, pause.Diagnostic(diag.Warning))
		return false, nil
	}
	s.hold(pause)
	return true, nil
}

func (s *session) hold(pause *event.Pause) {
	s.Report.Paused = pause
	s.Report.Diagnostics = append(s.Report.Diagnostics, pause.Diagnostic(diag.Error))
}

// runUntilPaused runs the nodes, and makes a stop request if the machine is paused meanwhile.
func (s *session) runUntilPaused(ctx context.Context, dir statedir.Dir) {
	if s.Plan || s.IgnorePause {
		s.Image = run.Run(ctx, s.Setup, s.Report)
		return
	}
	ctx, askToStop := host.WithStop(ctx)
	watching, stopWatching := context.WithCancel(ctx)
	met := make(chan *event.Pause)
	go func() {
		pause := awaitPause(watching, dir)
		if pause != nil {
			askToStop()
		}
		met <- pause
	}()
	s.Image = run.Run(ctx, s.Setup, s.Report)
	stopWatching()
	if pause := <-met; pause != nil {
		s.hold(pause)
	}
}

// awaitPause returns nil if ctx ends first.
func awaitPause(ctx context.Context, dir statedir.Dir) *event.Pause {
	for host.Sleep(ctx, pauseInterval) == nil {
		if pause, _ := dir.Paused(); pause != nil { // the next run reports a damaged one
			return pause
		}
	}
	return nil
}

func (s *session) prepareReboot(dir statedir.Dir) {
	if s.Report.Reboot == "" || s.BeforeReboot == nil {
		return
	}
	if err := s.BeforeReboot(host.NewWriter(s.Host, s.Journal), dir, s.Report.Reboot); err != nil {
		s.Report.Fail("Cannot reboot", err)
		s.Report.Reboot = ""
	}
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
		if _, unfinished := j.Attempt(name); debts == nil && !unfinished {
			return fmt.Errorf("--forget %s: it is owed nothing.%s", name, diag.Suggest(name, watchers))
		}
		if err := errors.Join(j.Pay(debts), j.Settle(name)); err != nil {
			return err
		}
	}
	return nil
}
