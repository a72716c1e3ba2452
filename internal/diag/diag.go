// Package diag describes a problem and its place, and has the helpers that word one.
package diag

import "slices"

// Severity tells errors from warnings.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Kind marks a diagnostic that other code acts on, so that none has to match its text.
type Kind string

// Conflict is the kind of the error for two resources that would undo each other.
const Conflict Kind = "conflict"

// Diagnostic is a fault in the states, or in the run as a whole. Its JSON is a public interface.
type Diagnostic struct {
	Severity Severity `json:"severity"`
	Summary  string   `json:"summary"`
	Detail   string   `json:"detail,omitempty"`
	Place
	// Related are other places that the message is about, such as the other side of a conflict.
	Related []Place `json:"related,omitempty"`
	Kind    Kind    `json:"-"`
}

// Place is a stretch of one line of a file. Columns count characters, from 1.
type Place struct {
	File      string `json:"file,omitempty"`
	Line      int    `json:"line,omitempty"`
	Column    int    `json:"column,omitempty"`
	EndColumn int    `json:"end_column,omitempty"`
	Source    string `json:"source,omitempty"`
}

// Failure returns one error that has no place.
func Failure(summary string, err error) []Diagnostic {
	return []Diagnostic{{Severity: Error, Summary: summary, Detail: err.Error()}}
}

// HasErrors reports whether any of diags is more than a warning.
func HasErrors(diags []Diagnostic) bool {
	return slices.ContainsFunc(diags, func(d Diagnostic) bool { return d.Severity == Error })
}
