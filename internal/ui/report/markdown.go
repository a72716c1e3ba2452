package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"trueup/internal/event"
	"trueup/internal/review"
)

// All that comes from the states or the machine is put in code, where Markdown, HTML and mentions mean nothing.

const (
	// maxComment leaves room for a line or two of the user's own within GitHub's 65,536 characters.
	maxComment = 60_000
	// maxCommentLine is the length from which a line is cut, in a plan that does not fit whole.
	maxCommentLine = 300
	maxNamedHosts  = 30
)

// SavedMarkdown returns saved plans as a comment for a pull request. If they do not fit, it shortens the
// longest diffs first, then leaves out resources, and says so.
func SavedMarkdown(file *review.File) string {
	fleet := fleetOf(file)
	head := markdownHead(fleet)
	entries := slices.Concat(fleet.merge(markdownNotes), fleet.merge(markdownResults))
	if text := head + fleet.markdownBody(entries, math.MaxInt); len(text) <= maxComment {
		return text
	}
	const shortened = "\n**This is shortened to fit a comment.** `trueup show` prints the whole plan.\n"
	for _, lines := range []int{1000, 300, 100, 30, 10, 3} {
		if text := head + fleet.markdownBody(entries, lines) + shortened; len(text) <= maxComment {
			return text
		}
	}
	for kept := len(entries); ; kept = kept * 3 / 4 {
		text := head + fleet.markdownBody(entries[:kept], 1)
		if kept < len(entries) {
			text += fmt.Sprintf("\n**%d more entries are left out.**\n", len(entries)-kept)
		}
		if len(text+shortened) <= maxComment || kept == 0 {
			return text + shortened
		}
	}
}

func markdownHead(fleet *Fleet) string {
	var out strings.Builder
	out.WriteString("### trueup plan\n\n")
	byCounts := fleet.merge(func(h Host) []string { return []string{Style{}.counts(h.Report)} })
	for _, same := range byCounts[:min(len(byCounts), maxNamedHosts)] {
		fmt.Fprintf(&out, "- %s: %s\n", markdownHosts(same.hosts), same.text)
	}
	if len(byCounts) > maxNamedHosts {
		fmt.Fprintf(&out, "- %d hosts in all, of which %d change\n", len(fleet.order), fleet.Summary[HostChanged])
	}
	return out.String()
}

func markdownHosts(hosts []string) string {
	var names []string
	for _, name := range hosts {
		name = strings.ReplaceAll(clip(visible(Printable(name)), maxCommentLine), "\n", `\n`)
		ticks := backticksAround(name, 1)
		if strings.Contains(name, "`") {
			name = " " + name + " "
		}
		names = append(names, ticks+name+ticks)
	}
	return review.Some(names)
}

// backticksAround returns a run of backticks that is longer than any in text.
func backticksAround(text string, atLeast int) string {
	run := 0
	for _, c := range text {
		if c != '`' {
			run = 0
			continue
		}
		run++
		atLeast = max(atLeast, run+1)
	}
	return strings.Repeat("`", atLeast)
}

// remark returns text as lines that a diff's colours pass over, and that cannot pass for a diff's.
func remark(text string) string {
	return "# " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n#   ") + "\n"
}

func markdownNotes(h Host) (texts []string) {
	for _, d := range h.Diagnostics {
		texts = append(texts, remark(d.Summary+"\n"+d.Detail))
	}
	for _, owed := range h.Owed {
		texts = append(texts, remark(Style{}.owed(owed)))
	}
	return texts
}

func markdownResults(h Host) (texts []string) {
	for _, r := range h.Resources {
		head := string(r.Status)
		if r.Status == event.Changed {
			head = "change"
		}
		head += " " + r.Address
		if r.Reason != "" {
			head += " (" + r.Reason + ")"
		}
		text := remark(head)
		for i, change := range r.Changes {
			if i == 0 && len(r.Changes) == 1 {
				text = remark(head + ": " + change.Summary)
			} else {
				text += remark("  " + change.Summary)
			}
			if change.Diff != "" {
				text += strings.TrimSuffix(change.Diff, "\n") + "\n"
			}
		}
		texts = append(texts, text)
	}
	return texts
}

// markdownBody returns a block of code for each run of entries that the same hosts have.
func (f *Fleet) markdownBody(entries []*sharedText, maxLines int) string {
	var out, block strings.Builder
	for i, entry := range entries {
		block.WriteString(shorten(visible(Printable(entry.text)), maxLines))
		if i+1 < len(entries) && slices.Equal(entry.hosts, entries[i+1].hosts) {
			block.WriteString("\n")
			continue
		}
		if len(f.order) > 1 {
			out.WriteString("\nOn " + markdownHosts(entry.hosts) + ":\n")
		}
		fence := backticksAround(block.String(), 3)
		out.WriteString("\n" + fence + "diff\n" + block.String() + fence + "\n")
		block.Reset()
	}
	return out.String()
}

func shorten(text string, maxLines int) string {
	if maxLines == math.MaxInt {
		return text
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if more := len(lines) - maxLines; more > 0 {
		lines = append(lines[:maxLines], fmt.Sprintf("# (%d more lines)", more))
	}
	for i, line := range lines {
		if len(line) > maxCommentLine {
			lines[i] = clip(line, maxCommentLine) + " (cut)"
		}
	}
	return strings.Join(lines, "\n") + "\n"
}
