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
	out     sticky
	errs    io.Writer
	style   Style
	verbose bool
	live    *live  // nil unless out is a terminal
	command string // set once the run has started
	doing   activities
	printed bool
	blocked int
}

// Text returns a Reporter that writes results to out, and notes and diagnostics to errs. Resources
// that had nothing to do are listed only with verbose.
func Text(out, errs io.Writer, verbose bool) Reporter {
	t := &text{out: sticky{w: out}, errs: errs, style: StyleFor(out), verbose: verbose}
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
		t.live.around(func() {
			_, _ = io.WriteString(t.errs, StyleFor(t.errs).paint(faint, strings.TrimSuffix(noteLine(e), "\n"))+"\n")
		})
	case event.ResourceFinished:
		if e.Result.Blocked {
			t.blocked++
		}
		if r := e.Result; t.verbose || r.Output != nil || (r.Status != event.OK && (r.Status != event.Skipped || r.Unbaked || (r.Blocked && t.blocked <= maxBlocked))) {
			t.printed = true
			t.live.around(func() { t.out.print(t.style.result(r, t.command == "plan")) })
		}
	case event.RunFinished:
		t.live.stop()
		if more := t.blocked - maxBlocked; more > 0 && !t.verbose {
			t.out.print(fmt.Sprintf("%s and %d more, which --verbose lists\n", t.style.paint(yellow, "skipped "), more))
		}
		if t.printed {
			t.out.print("\n")
		}
		t.out.print(t.style.failures(e.Report))
		Diagnostics(t.errs, e.Report.Diagnostics)
		if t.command != "" {
			t.out.print(t.style.summary(e.Report))
		}
	}
}

func colourOf(status event.Status) string {
	return map[event.Status]string{
		event.OK: faint, event.Changed: green, event.Deferred: cyan, event.Failed: red, event.Skipped: yellow,
	}[status]
}

// result gives a resource one line if its changes fit there, and otherwise a line for each.
func (s Style) result(r *event.Result, plan bool) string {
	var summaries []string
	for _, change := range r.Changes {
		summaries = append(summaries, change.Summary)
	}
	joined := strings.Join(summaries, ", ")
	hasDiff := func(c event.ChangeReport) bool { return c.Diff != "" }
	inline := !strings.Contains(joined, "\n") && (len(r.Changes) == 1 || (len(joined) <= 80 && !slices.ContainsFunc(r.Changes, hasDiff)))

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
			out.WriteString(indent(detailIndent, first) + indent(detailIndent+"  ", rest) + s.Diff(detailIndent+"  ", change.Diff))
		}
	}
	if r.Output != nil && r.Status != event.Failed { // an error has it already
		out.WriteString(indent(detailIndent+"| ", r.Output.Stdout) + indent(detailIndent+"| ", r.Output.Stderr))
	}
	return out.String()
}

func (s Style) failures(report *event.Report) string {
	var out strings.Builder
	for _, r := range report.Resources {
		if r.Status != event.Failed {
			continue
		}
		attempts := ""
		if r.Attempts > 1 {
			attempts = fmt.Sprintf(", after %d attempts", r.Attempts)
		}
		fmt.Fprintf(&out, "%s %s (%s%s)\n%s\n", s.paint(bold+";"+red, "Failed:"), s.paint(bold, Printable(r.Address)),
			strings.TrimSuffix(fmt.Sprintf("%s:%d", Printable(r.File), r.Line), ":0"), attempts, indent("  ", r.Error))
	}
	return out.String()
}

func (s Style) owed(owed event.Owed) string {
	const maxNamed = 3
	causes := owed.Causes
	if len(causes) > maxNamed {
		causes = append(slices.Clone(causes[:maxNamed]), fmt.Sprintf("%d more", len(causes)-maxNamed))
	}
	return fmt.Sprintf("%s %s\n", s.paint(bold+";"+yellow, "Still owed:"),
		Printable(fmt.Sprintf("a refresh of %s, for %s (%s)", owed.Address, strings.Join(causes, ", "), owed.Reason)))
}

func (s Style) summary(report *event.Report) string {
	var out strings.Builder
	for _, owed := range report.Owed {
		out.WriteString(s.owed(owed))
	}
	for _, name := range slices.Sorted(maps.Keys(report.Outputs)) {
		fmt.Fprintf(&out, "%s = %s\n", Printable(name), Printable(string(report.Outputs[name])))
	}
	if out.Len() > 0 {
		out.WriteString("\n")
	}

	sum := report.Summary
	title := "Applied"
	changed := "changed"
	switch {
	case report.Command == "plan":
		title = "Plan"
		changed = "to change"
	case report.Command == "bake" && report.Success:
		title = "Baked"
	case report.Command == "undo":
		title = map[bool]string{true: "Undone", false: "Not undone in full"}[report.Success]
	case !report.Success:
		title = "Not applied in full"
	case report.Reboot != "":
		title = "Rebooting, to go on afterwards"
	}
	var counts []string
	for _, count := range []struct {
		n      int
		status event.Status
		word   string
	}{
		{sum.Failed, event.Failed, "failed"}, {sum.Changed, event.Changed, changed}, {sum.Deferred, event.Deferred, "deferred"},
		{sum.Skipped, event.Skipped, "skipped"}, {sum.OK, event.OK, "ok"},
	} {
		if words := fmt.Sprint(count.n, " ", count.word); count.n > 0 && count.status != event.OK {
			counts = append(counts, s.paint(colourOf(count.status), words))
		} else if count.status == event.OK || count.status == event.Changed {
			counts = append(counts, words)
		}
	}
	fmt.Fprintf(&out, "%s %s (%s)\n", s.paint(bold, title+":"), strings.Join(counts, ", "), roughly(report.DurationMS))
	return out.String()
}
