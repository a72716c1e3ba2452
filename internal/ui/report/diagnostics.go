package report

import (
	"fmt"
	"io"
	"strings"

	"trueup/internal/diag"
)

// Diagnostics writes faults the way a compiler does: what, where, the line, and how to mend it.
func Diagnostics(w io.Writer, diags []diag.Diagnostic) {
	for _, d := range diags {
		_, _ = io.WriteString(w, StyleFor(w).diagnostic(d)) // there is nowhere left to say that this failed
	}
}

func (s Style) diagnostic(d diag.Diagnostic) string {
	label := s.label(red, "Error:")
	if d.Severity == diag.Warning {
		label = s.label(yellow, "Warning:")
	}
	text := label + " " + s.paint(bold, Printable(d.Summary)) + "\n"
	for _, place := range append([]diag.Place{d.Place}, d.Related...) {
		text += s.place(place)
	}
	return text + indent("  ", d.Detail) + "\n"
}

func (s Style) place(p diag.Place) string {
	if p.File == "" {
		return ""
	}
	where := fmt.Sprintf("  %s:%d", Printable(p.File), p.Line)
	if p.Column > 0 {
		where += fmt.Sprintf(":%d", p.Column)
	}
	if strings.TrimSpace(p.Source) == "" {
		return where + "\n"
	}
	source := []rune(p.Source)
	start := min(max(p.Column-1, 0), len(source))
	// Tabs are kept, so that the marker lines up however wide they are shown.
	margin := strings.Map(func(c rune) rune {
		if c == '\t' {
			return c
		}
		return ' '
	}, string(source[:start]))
	end := min(p.EndColumn-1, len(source))
	marker := strings.Repeat("^", max(end-start, 1))
	return fmt.Sprintf("%s\n  %5d | %s\n        | %s%s\n", where, p.Line, Printable(p.Source), margin, s.paint(red, marker))
}
