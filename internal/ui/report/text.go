package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"trueup/internal/event"
)

const (
	detailIndent = "    "
	// maxBlocked keeps what one failure has held back from burying that failure.
	maxBlocked = 8
)

// text is the Reporter for people. Piped, it writes plain lines; on a terminal it adds colour, and
// a live view of what is running.
type text struct {
	out     stickyWriter
	errs    io.Writer
	style   Style
	verbose bool
	live    *live  // nil unless out is a terminal
	command string // set once the run has started
	doing   activities
	printed bool // whether any result has been listed
	blocked int  // how many results a failure has held back
}

// Text returns a Reporter that writes results to out, and notes and diagnostics to errs. Resources
// that had nothing to do are listed only with verbose.
func Text(out, errs io.Writer, verbose bool) Reporter {
	t := &text{out: stickyWriter{w: out}, errs: errs, style: StyleFor(out), verbose: verbose}
	if tty := terminal(out); tty != nil {
		t.live = startLive(tty, t.style, t.doing.rows)
	}
	return t
}

func (t *text) Close() error {
	t.live.stop()
	return t.out.Close()
}

func (t *text) Event(e event.Event) {
	if t.live != nil {
		t.live.locked(func() { t.doing.track(e) })
	}
	switch e.Type {
	case event.RunStarted:
		t.command = e.Command
	case event.Progress:
		note := StyleFor(t.errs).paint(faint, noteLine(e))
		t.live.around(func() { _, _ = io.WriteString(t.errs, note+"\n") })
	case event.ResourceFinished:
		t.resourceFinished(e.Result)
	case event.RunFinished:
		t.runFinished(e.Report)
	}
}

func (t *text) resourceFinished(r *event.Result) {
	if r.Blocked {
		t.blocked++
	}
	leftOutOfImage := r.Status == event.Skipped && r.Unbaked
	if t.verbose || leftOutOfImage || worthListing(r, t.blocked) {
		t.printed = true
		t.live.around(func() { t.out.print(t.style.result(r, t.command == "plan")) })
	}
}

// worthListing reports whether a result is listed without --verbose. blocked counts the blocked
// results so far, this one included.
func worthListing(r *event.Result, blocked int) bool {
	switch {
	case r.Output != nil:
		return true
	case r.Status == event.Skipped:
		return r.Blocked && blocked <= maxBlocked
	}
	return r.Status != event.OK
}

func (t *text) runFinished(report *event.Report) {
	t.live.stop()
	if more := t.blocked - maxBlocked; more > 0 && !t.verbose {
		t.out.print(fmt.Sprintf("%s and %d more, which --verbose lists\n", t.style.paint(yellow, "skipped "), more))
	}
	if t.printed {
		t.out.print("\n")
	}
	for _, r := range report.Resources {
		if r.Status == event.Failed {
			t.out.print(t.style.failure(&r) + "\n")
		}
	}
	Diagnostics(t.errs, report.Diagnostics)
	if t.command != "" {
		t.out.print(t.style.summary(report))
	}
}

func colourOf(status event.Status) string {
	switch status {
	case event.OK:
		return faint
	case event.Changed:
		return green
	case event.Deferred:
		return cyan
	case event.Failed:
		return red
	case event.Skipped:
		return yellow
	}
	return ""
}

// result gives a resource one line if its changes fit there, and otherwise a line for each.
func (s Style) result(r *event.Result, plan bool) string {
	joined, inline := inlineSummary(r.Changes)
	status := string(r.Status)
	if plan && r.Status == event.Changed {
		status = "change"
	}
	line := s.paint(colourOf(r.Status), fmt.Sprintf("%-8s", status)) + " " + s.paint(bold, Printable(r.Address))
	if inline && joined != "" {
		line += ": " + Printable(joined)
	}
	if r.Reason != "" {
		line += " " + s.paint(faint, "("+Printable(r.Reason)+")")
	}
	var out strings.Builder
	out.WriteString(line + "\n")
	for _, change := range r.Changes {
		if inline {
			out.WriteString(s.Diff(detailIndent, change.Diff))
		} else {
			first, rest, _ := strings.Cut(change.Summary, "\n")
			out.WriteString(indent(detailIndent, first))
			out.WriteString(indent(detailIndent+"  ", rest))
			out.WriteString(s.Diff(detailIndent+"  ", change.Diff))
		}
	}
	if r.Output != nil && r.Status != event.Failed { // an error has it already
		out.WriteString(indent(detailIndent+"| ", r.Output.Stdout) + indent(detailIndent+"| ", r.Output.Stderr))
	}
	return out.String()
}

// inlineSummary joins the summaries of changes, and reports whether they fit on the resource's line.
// Several do not if one has a diff, since it would be unclear whose that is.
func inlineSummary(changes []event.ChangeReport) (joined string, fits bool) {
	const maxLength = 80
	var summaries []string
	for _, change := range changes {
		summaries = append(summaries, change.Summary)
	}
	joined = strings.Join(summaries, ", ")
	if strings.Contains(joined, "\n") {
		return joined, false
	}
	hasDiff := slices.ContainsFunc(changes, func(c event.ChangeReport) bool { return c.Diff != "" })
	return joined, len(changes) == 1 || (len(joined) <= maxLength && !hasDiff)
}

// failure returns a failed resource's place and error.
func (s Style) failure(r *event.Result) string {
	where := Printable(r.File)
	if r.Line != 0 {
		where += fmt.Sprintf(":%d", r.Line)
	}
	if r.Attempts > 1 {
		where += fmt.Sprintf(", after %d attempts", r.Attempts)
	}
	return fmt.Sprintf("%s %s (%s)\n%s", s.label(red, "Failed:"), s.paint(bold, Printable(r.Address)), where, indent("  ", r.Error))
}

func (s Style) owed(owed event.Owed) string {
	const maxNamed = 3
	causes := owed.Causes
	if len(causes) > maxNamed {
		causes = append(slices.Clone(causes[:maxNamed]), fmt.Sprintf("%d more", len(causes)-maxNamed))
	}
	return fmt.Sprintf("%s %s\n", s.label(yellow, "Still owed:"),
		Printable(fmt.Sprintf("a refresh of %s, for %s (%s)", owed.Address, strings.Join(causes, ", "), owed.Reason)))
}

// summary returns the end of a run: what is owed, the outputs, and a line of counts.
func (s Style) summary(report *event.Report) string {
	var out strings.Builder
	out.WriteString(s.orphans(report))
	for _, owed := range report.Owed {
		out.WriteString(s.owed(owed))
	}
	for _, name := range slices.Sorted(maps.Keys(report.Outputs)) {
		fmt.Fprintf(&out, "%s = %s\n", Printable(name), Printable(string(report.Outputs[name])))
	}
	if out.Len() > 0 {
		out.WriteString("\n")
	}
	fmt.Fprintf(&out, "%s %s (%s)\n", s.paint(bold, title(report)+":"), s.counts(report), roughly(report.DurationMS))
	return out.String()
}

func title(report *event.Report) string {
	switch {
	case report.Command == "plan":
		return "Plan"
	case report.Command == "bake" && report.Success:
		return "Baked"
	case report.Command == "undo" && report.Success:
		return "Undone"
	case report.Command == "undo":
		return "Not undone in full"
	case report.Command == "repair" && report.Success:
		return "Repaired"
	case report.Command == "repair":
		return "Not repaired in full"
	case !report.Success:
		return "Not applied in full"
	case report.Reboot != "":
		return "Rebooting, to go on afterwards"
	}
	return "Applied"
}

// counts always has those that changed and those that were ok, and the others if there are any.
func (s Style) counts(report *event.Report) string {
	var counts []string
	add := func(n int, status event.Status, word string) {
		text := fmt.Sprintf("%d %s", n, word)
		if n > 0 {
			counts = append(counts, s.paint(colourOf(status), text))
		} else if status == event.Changed {
			counts = append(counts, text)
		}
	}
	changed := "changed"
	if report.Command == "plan" {
		changed = "to change"
	}
	sum := report.Summary
	add(sum.Failed, event.Failed, "failed")
	add(sum.Changed, event.Changed, changed)
	add(sum.Deferred, event.Deferred, "deferred")
	add(sum.Skipped, event.Skipped, "skipped")
	counts = append(counts, fmt.Sprintf("%d ok", sum.OK))
	return strings.Join(counts, ", ")
}
