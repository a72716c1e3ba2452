// Package report reads the JSON that trueup prints, and cuts it to the size of an object.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
)

// A report has at most these many bytes: in its resources, in one of them, and in one note.
const (
	maxResources = 16 << 10
	maxDetail    = 3 << 10
	maxNote      = 1 << 10
	maxNotes     = 8
)

// Document has those parts of trueup's report that the operator reads.
type Document struct {
	Command     string       `json:"command"`
	Success     bool         `json:"success"`
	Resources   []resource   `json:"resources"`
	Diagnostics []diagnostic `json:"diagnostics"`
	Reboot      string       `json:"reboot"`
	Paused      *struct{}    `json:"paused"`
	Undo        *Document    `json:"undo"`
}

type resource struct {
	Address    string `json:"address"`
	Status     string `json:"status"`
	Reason     string `json:"reason"`
	Error      string `json:"error"`
	WaitsFor   string `json:"waits_for"`
	Disruptive bool   `json:"disruptive"`
	RolledBack bool   `json:"rolled_back"`
	Changes    []struct {
		Summary string `json:"summary"`
		Diff    string `json:"diff"`
	} `json:"changes"`
}

type diagnostic struct {
	Severity string `json:"severity"`
	Summary  string `json:"summary"`
	Detail   string `json:"detail"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

func (d diagnostic) String() string {
	text := strings.TrimSuffix(d.Summary+": "+d.Detail, ": ")
	if d.File != "" {
		return fmt.Sprintf("%s:%d: %s", d.File, d.Line, text)
	}
	return text
}

// Failure returns the document of a run that has left none.
func Failure(command string, err error) *Document {
	return &Document{Command: command, Diagnostics: []diagnostic{{Severity: "error", Summary: err.Error()}}}
}

// Errors lists those of its resources, and then the others.
func (d *Document) Errors() (all []string) {
	for _, r := range d.Resources {
		if r.Error != "" {
			all = append(all, r.Address+": "+r.Error)
		}
	}
	for _, note := range d.Diagnostics {
		if note.Severity == "error" {
			all = append(all, note.String())
		}
	}
	return all
}

func (d *Document) count(is func(resource) bool) (n int) {
	for _, r := range d.Resources {
		if is(r) {
			n++
		}
	}
	return n
}

// Work counts the resources that change, or in a plan may.
func (d *Document) Work() int {
	return d.count(func(r resource) bool {
		return r.Status == "changed" || (r.Status == "deferred" && r.WaitsFor == "" && d.Command == "plan")
	})
}

// IsWaiting reports whether a change is held back for a flag.
func (d *Document) IsWaiting() bool {
	return d.count(func(r resource) bool { return r.WaitsFor != "" }) > 0
}

// IsDisruptive reports whether a plan calls for a drain.
func (d *Document) IsDisruptive() bool {
	return d.count(func(r resource) bool { return r.Disruptive }) > 0
}

// IsPaused reports whether the machine is. A plan only warns of that.
func (d *Document) IsPaused() bool {
	return d.Paused != nil || slices.ContainsFunc(d.Diagnostics, func(n diagnostic) bool { return n.Summary == "This machine is paused" })
}

// Message is its first error, or else a count.
func (d *Document) Message() string {
	switch errs := d.Errors(); {
	case errs != nil:
		return Cut(errs[0], maxNote)
	case d.Command == "plan":
		return fmt.Sprint(d.Work(), " to change")
	}
	return fmt.Sprint(d.Work(), " changed")
}

// Bounded returns the report for an object. Failures come first, so that they have room.
func (d *Document) Bounded() *api.Report {
	out := &api.Report{Command: d.Command}
	out.RolledBack = (d.Undo != nil && d.Undo.Success && d.Undo.Work() > 0) || d.count(func(r resource) bool { return r.RolledBack }) > 0
	resources := slices.DeleteFunc(slices.Clone(d.Resources), func(r resource) bool { return r.Status == "ok" || r.Status == "skipped" })
	slices.SortStableFunc(resources, func(a, b resource) int { return cmp.Compare(min(len(b.Error), 1), min(len(a.Error), 1)) })
	room := maxResources
	for _, r := range resources {
		lines := []string{cmp.Or(r.Error, r.Reason)}
		for _, change := range r.Changes {
			lines = append(lines, strings.TrimSpace(change.Summary+"\n"+change.Diff))
		}
		result := api.Result{Address: Cut(r.Address, maxNote), Status: r.Status, Detail: Cut(strings.TrimSpace(strings.Join(lines, "\n")), maxDetail)}
		const keys = 50
		room -= len(result.Address) + len(result.Detail) + keys
		if room < 0 {
			out.Omitted++
			continue
		}
		out.Resources = append(out.Resources, result)
	}
	notes := slices.Clone(d.Diagnostics)
	slices.SortStableFunc(notes, func(a, b diagnostic) int { return cmp.Compare(a.Severity, b.Severity) }) // errors before warnings
	for _, note := range notes[:min(len(notes), maxNotes)] {
		out.Notes = append(out.Notes, Cut(note.String(), maxNote))
	}
	return out
}

// Cut shortens a text to a number of bytes, and marks that.
func Cut(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}

// WasInterrupted reports whether the run was only told to stop, as by a shutdown. Another can finish it.
func (d *Document) WasInterrupted() bool {
	errs := d.Errors()
	return len(errs) == 1 && strings.HasPrefix(errs[0], "Interrupted")
}
