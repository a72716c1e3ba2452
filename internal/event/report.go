// Package event is what a run tells the outside: events while it goes on, and a report at its end.
// Their JSON is a public interface.
package event

import (
	"encoding/json"
	"slices"
	"time"

	"trueup/internal/diag"
)

// FormatVersion is the version of the JSON that --json and --events print.
const FormatVersion = 1

// Status is how a resource's turn ended.
type Status string

// The statuses. In a plan, Changed means "would change".
const (
	OK       Status = "ok"
	Changed  Status = "changed"
	Deferred Status = "deferred"
	Failed   Status = "failed"
	Skipped  Status = "skipped"
)

// Report is the outcome of a run.
type Report struct {
	FormatVersion int      `json:"format_version"`
	Command       string   `json:"command"`
	Success       bool     `json:"success"`
	Summary       Summary  `json:"summary"`
	Resources     []Result `json:"resources"`
	Owed          []Owed   `json:"owed"`
	Orphans       []Orphan `json:"orphans"`
	// Reboot is the address of the resource that the machine is about to reboot for, if it is.
	Reboot string `json:"reboot,omitempty"`
	// Undo is the report of the undo that has followed its failure, if one has.
	Undo *Report `json:"undo,omitempty"`
	// Paused is what held the run back, and Sources the states that were fetched for it.
	Paused      *Pause                     `json:"paused,omitempty"`
	Sources     []Fetched                  `json:"sources,omitempty"`
	Diagnostics []diag.Diagnostic          `json:"diagnostics"`
	Outputs     map[string]json.RawMessage `json:"outputs"`
	DurationMS  int64                      `json:"duration_ms"`
	// Saved is set by a plan that is to be kept. Whoever has asked for it takes it out before the report is shown.
	Saved *SavedPlan `json:"saved,omitempty"`
}

// NewReport returns a report of nothing yet, whose lists are empty rather than null.
func NewReport(command string) *Report {
	return &Report{
		FormatVersion: FormatVersion, Command: command,
		Resources: []Result{}, Owed: []Owed{}, Orphans: []Orphan{},
		Diagnostics: []diag.Diagnostic{}, Outputs: map[string]json.RawMessage{},
	}
}

// Conclude counts the results and decides whether the run succeeded.
func (r *Report) Conclude() {
	count := map[Status]int{}
	off := 0
	for _, result := range r.Resources {
		count[result.Status]++
		if result.Off {
			off++
		}
	}
	r.Summary = Summary{count[OK], count[Changed], count[Deferred], count[Failed], count[Skipped], off}
	r.Success = r.Summary.Failed == 0 && !diag.HasErrors(r.Diagnostics)
}

// Fail adds an error that has no place in a file.
func (r *Report) Fail(summary string, err error) {
	r.Diagnostics = append(r.Diagnostics, diag.Failure(summary, err)...)
}

// Prepend adds diagnostics that came before those that the report has.
func (r *Report) Prepend(diags []diag.Diagnostic) {
	r.Diagnostics = slices.Insert(r.Diagnostics, 0, diags...)
}

// HasChanges reports whether anything changed, would change, is deferred or is owed.
func (r *Report) HasChanges() bool { return r.Summary.Changed+r.Summary.Deferred+len(r.Owed) > 0 }

// Pause is a hold on a machine's runs. Its JSON is also a stored format.
type Pause struct {
	Reason string    `json:"reason"`
	By     string    `json:"by,omitempty"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until,omitzero"`
}

// Expired reports whether the pause had a time limit, and that has passed.
func (p Pause) Expired() bool { return !p.Until.IsZero() && time.Now().After(p.Until) }

func (p Pause) String() string {
	const layout = "2006-01-02 15:04 MST"
	text := p.Reason + " (since " + p.Since.Local().Format(layout)
	if p.By != "" {
		text += ", by " + p.By
	}
	if !p.Until.IsZero() {
		text += ", until " + p.Until.Local().Format(layout)
	}
	return text + ")"
}

// Diagnostic returns the message that a run gives when it meets the pause.
func (p Pause) Diagnostic(severity diag.Severity) diag.Diagnostic {
	return diag.Diagnostic{Severity: severity, Summary: "This machine is paused", Detail: p.String() + "\n`trueup resume` lifts that, and --ignore-pause lets one run through."}
}

// Fetched is a source of states that was named by its URL.
type Fetched struct {
	URL      string `json:"url"`
	Revision string `json:"revision"`
	// Stale is "unreachable" or "rolled_back" if Revision is not the source's, but the one that last applied well.
	Stale string `json:"stale,omitempty"`
}

// Summary counts resources by status.
type Summary struct {
	OK       int `json:"ok"`
	Changed  int `json:"changed"`
	Deferred int `json:"deferred"`
	Failed   int `json:"failed"`
	Skipped  int `json:"skipped"`
	// Off counts those among Skipped that `when` has turned off.
	Off int `json:"off,omitempty"`
}

// Result is what became of one resource.
type Result struct {
	Address string         `json:"address"`
	Status  Status         `json:"status"`
	Changes []ChangeReport `json:"changes"`
	Reason  string         `json:"reason,omitempty"`
	Error   string         `json:"error,omitempty"`
	// Output is set for a command that has run, and is to show it.
	Output *Output `json:"output,omitempty"`
	// Off marks the skip of a resource that `when` has turned off.
	Off bool `json:"off,omitempty"`
	// Blocked marks a skip that left work undone, after a failure or an interrupt.
	Blocked bool `json:"blocked,omitempty"`
	// Disruptive marks, in a plan, one that restarts kubelet, switches the runtime or reboots, or may.
	Disruptive bool `json:"disruptive,omitempty"`
	// WaitsFor is the flag without which a change of its is held back.
	WaitsFor string `json:"waits_for,omitempty"`
	// Unbaked marks a resource of which all or part is left for the machine that an image becomes.
	Unbaked    bool   `json:"unbaked,omitempty"`
	RolledBack bool   `json:"rolled_back,omitempty"`
	Attempts   int    `json:"attempts,omitempty"`
	File       string `json:"file"`
	Line       int    `json:"line"`
	DurationMS int64  `json:"duration_ms"`
}

// Output is how a command has ended, and the end of what it wrote.
type Output struct {
	ExitCode int    `json:"exit_code"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
}

// ChangeReport is a change as the user sees it.
type ChangeReport struct {
	Summary string `json:"summary"`
	Diff    string `json:"diff,omitempty"`
	// Unshown is set in a run that is reviewed.
	Unshown Unshown `json:"-"`
}

// Owed is a refresh that the run left unpaid.
type Owed struct {
	Address string   `json:"address"`
	Thing   string   `json:"thing"`
	Causes  []string `json:"causes"`
	Reason  string   `json:"reason"`
}

// Fate is what a run does with a thing that is no longer declared.
type Fate string

// The fates. In a plan, Pruned means "would be pruned".
const (
	Pruned Fate = "pruned"
	// Stays is for a thing that a later run may still prune, and Left for one that none will.
	Stays Fate = "stays"
	Left  Fate = "left"
)

// Orphan is a thing that the states have managed, and no longer declare.
type Orphan struct {
	// Address is that of the block which last declared it.
	Address string `json:"address"`
	Thing   string `json:"thing"`
	// Provenance is "made", "found" or "unknown".
	Provenance string `json:"provenance"`
	Fate       Fate   `json:"fate"`
	Reason     string `json:"reason,omitempty"`
}

// Unpruned counts the orphans that stay, and that a later run may prune.
func (r *Report) Unpruned() (count int) {
	for _, orphan := range r.Orphans {
		if orphan.Fate == Stays {
			count++
		}
	}
	return count
}
