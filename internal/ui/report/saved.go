package report

import (
	"fmt"
	"strings"
	"unicode"

	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/review"
)

// fleetOf returns saved plans in the shape in which a push's are shown.
func fleetOf(file *review.File) *Fleet {
	fleet := NewFleet(true)
	for _, plan := range file.Hosts {
		h := Host{Report: event.NewReport("plan"), Status: HostOK}
		for _, saved := range plan.Resources {
			result := event.Result{Address: saved.Address, Status: saved.Status, Reason: saved.Reason}
			if saved.Status == event.Skipped {
				result.Reason = "it runs only after a failure"
			}
			if saved.Command != "" {
				result.Changes = append(result.Changes, event.ChangeReport{Summary: "run: " + saved.Command})
			}
			for _, change := range saved.Changes {
				result.Changes = append(result.Changes, event.ChangeReport{Summary: change.Summary, Diff: change.Diff})
			}
			h.Resources = append(h.Resources, result)
		}
		h.Owed = plan.Owed
		h.Conclude() // the counts are of what is listed, whatever the file says
		h.Summary.OK = plan.Summary.OK
		h.Summary.Skipped = plan.Summary.Skipped
		h.Summary.Off = plan.Summary.Off
		if len(plan.Flags) > 0 {
			h.Diagnostics = append(h.Diagnostics, diag.Diagnostic{Severity: diag.Warning, Summary: "Planned with " + strings.Join(plan.Flags, " ")})
		}
		for _, warning := range plan.Warnings {
			summary, detail, _ := strings.Cut(warning, "\n")
			h.Diagnostics = append(h.Diagnostics, diag.Diagnostic{Severity: diag.Warning, Summary: summary, Detail: detail})
		}
		if h.HasChanges() {
			h.Status = HostChanged
		}
		fleet.Add(plan.Host, h)
	}
	return fleet
}

// Saved returns saved plans as text. What hosts have in common is there once.
func (s Style) Saved(file *review.File) string {
	fleet := fleetOf(file)
	var out strings.Builder
	out.WriteString(fleet.byHosts(func(h Host) []string { return s.results(h, true, true) }))
	out.WriteString(fleet.byHosts(s.troubles))
	for _, name := range fleet.order {
		fmt.Fprintf(&out, "%s %s\n", s.paint(bold, "Plan for "+Printable(name)+":"), s.counts(fleet.Hosts[name].Report))
	}
	return visible(out.String())
}

// visible spells out the characters that would reorder or break a line under a reviewer's eyes.
func visible(text string) string {
	var out strings.Builder
	for _, c := range text {
		if unicode.In(c, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&out, `\u%04x`, c)
		} else {
			out.WriteRune(c)
		}
	}
	return out.String()
}
