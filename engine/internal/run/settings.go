package run

import (
	"time"

	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

// Settings say how to run. One value goes from the command line to the executor, and its JSON is a
// stored format.
type Settings struct {
	// Plan reports what would change, and writes nothing.
	Plan bool `json:"plan,omitempty"`
	// StateDir is --state-dir.
	StateDir string `json:"state_dir,omitempty"`
	// Targets and Tags limit the run to some resources, and those that they depend on.
	Targets []string `json:"targets"`
	Tags    []string `json:"tags"`
	// Exclude leaves out some resources, and those that depend on them.
	Exclude []string           `json:"exclude,omitempty"`
	Allow   []resource.Consent `json:"allow"`
	// MayMatchNothing means that a push has found each of those in the states of some host, if not of this one.
	MayMatchNothing bool `json:"may_match_nothing,omitempty"`
	// Prune takes back what is no longer declared, whether or not the states ask for that.
	Prune bool `json:"prune,omitempty"`
	// Forget lists watchers, by address or by real thing, whose debts are dropped unpaid.
	Forget []string `json:"forget,omitempty"`
	// Rebooted lists the resources that this command has rebooted the machine for, which do not get another.
	Rebooted []string `json:"rebooted"`
	// Review, if set, has a plan saved, or the run held to one that was.
	Review *Review `json:"review,omitempty"`
	// IgnorePause lets it run on a machine that is paused.
	IgnorePause bool `json:"ignore_pause,omitempty"`
	// The rest is for the job around the engine, which sets the time limit, fetches states and writes metrics.
	Timeout         time.Duration `json:"timeout,omitempty"`
	UndoOnFailure   bool          `json:"undo_on_failure,omitempty"`
	RetryRolledBack bool          `json:"retry_rolled_back,omitempty"`
	MetricsFile     string        `json:"metrics_file,omitempty"`
}

// IsPartial reports whether the run is limited to a part of its states.
func (s Settings) IsPartial() bool { return len(s.Targets)+len(s.Tags)+len(s.Exclude) > 0 }

// NewReport returns the empty report of a run with these settings.
func (s Settings) NewReport() *event.Report {
	if s.Plan {
		return event.NewReport("plan")
	}
	return event.NewReport("apply")
}

// Refuse returns the report of a run that could not begin.
func (s Settings) Refuse(diags []diag.Diagnostic) *event.Report {
	report := s.NewReport()
	report.Prepend(diags)
	report.Conclude()
	return report
}

// Hooks are how a caller follows a run. Only Events must be set.
type Hooks struct {
	// Events is called for one event at a time. The report is not among them: it is returned.
	Events func(event.Event)
	// BeforeChanges is called once, when the first change is about to be made. If it fails, the run
	// stops with none made.
	BeforeChanges func(dir statedir.Dir) error
	// RecordChanges is called once, as the first change is journalled. If it fails, so does every change.
	RecordChanges func() error
	// Refreshing is called as a resource is about to react to changes of some paths, if it could do
	// that again without its states. Several may call it at a time.
	Refreshing func(Refresh)
	// BeforeReboot is called, with the lock still held, if the run has stopped for a reboot. It
	// arranges for the run to go on afterwards. The reboot itself is left to the caller.
	BeforeReboot func(w *host.Writer, dir statedir.Dir, address string) error
}

// Refresh is a watcher's reaction to some files. It holds no secret, and its JSON is a stored format.
type Refresh struct {
	Paths   []string             `json:"paths"`
	Watcher resource.Declaration `json:"watcher"`
}
