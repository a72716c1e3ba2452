package report

import (
	"fmt"
	"io"
	"strings"

	"trueup/internal/resource"
)

// Diagnostics writes faults the way a compiler does: what, where, the line, and how to mend it.
func Diagnostics(w io.Writer, diags []resource.Diagnostic) {
	style := StyleFor(w)
	var out strings.Builder
	for _, d := range diags {
		label := style.paint(bold+";"+red, "Error:")
		if d.Severity == resource.Warning {
			label = style.paint(bold+";"+yellow, "Warning:")
		}
		fmt.Fprintf(&out, "%s %s\n", label, style.paint(bold, printable(d.Summary)))
		for _, place := range append([]resource.Place{d.Place}, d.Related...) {
			out.WriteString(style.place(place))
		}
		out.WriteString(indent("  ", d.Detail) + "\n")
	}
	_, _ = io.WriteString(w, out.String()) // there is nowhere left to say that this failed
}

func (s Style) place(p resource.Place) string {
	if p.File == "" {
		return ""
	}
	where := fmt.Sprintf("  %s:%d", printable(p.File), p.Line)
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
	marker := strings.Repeat("^", max(min(p.EndColumn-1, len(source))-start, 1))
	return fmt.Sprintf("%s\n  %5d | %s\n        | %s%s\n", where, p.Line, printable(p.Source), margin, s.paint(red, marker))
}
