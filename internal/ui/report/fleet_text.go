package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"trueup/internal/event"
)

// sharedText is something that one or more hosts have to report, word for word.
type sharedText struct {
	text  string
	hosts []string
	// at is its index among all texts.
	at int
}

// merge lists each of the hosts' texts once, in an order that keeps every host's own.
func (f *Fleet) merge(textsOf func(Host) []string) []*sharedText {
	var all []*sharedText
	byText := map[string]*sharedText{}
	for _, name := range f.order {
		// Going backwards, a new text goes just before the earliest of those that follow it on this host.
		at := len(all)
		before := map[int][]*sharedText{}
		for _, text := range slices.Backward(textsOf(f.whole(name))) {
			s := byText[text]
			if s == nil {
				s = &sharedText{text: text, at: at}
				byText[text] = s
				before[at] = append(before[at], s)
			}
			at = min(at, s.at)
			if len(s.hosts) == 0 || s.hosts[len(s.hosts)-1] != name {
				s.hosts = append(s.hosts, name)
			}
		}
		all = insertBefore(all, before)
	}
	return all
}

// insertBefore puts new texts, each list of which is backwards, before the ones at their indexes.
func insertBefore(all []*sharedText, before map[int][]*sharedText) (merged []*sharedText) {
	for i := range len(all) + 1 {
		slices.Reverse(before[i])
		merged = append(merged, before[i]...)
		if i < len(all) {
			merged = append(merged, all[i])
		}
	}
	for i, s := range merged {
		s.at = i
	}
	return merged
}

// byHosts returns the hosts' texts, each once, under headings that name the hosts which have them.
func (f *Fleet) byHosts(textsOf func(Host) []string) string {
	all := f.merge(textsOf)
	var out strings.Builder
	for i, s := range all {
		if i == 0 || !slices.Equal(s.hosts, all[i-1].hosts) {
			if i > 0 {
				out.WriteString("\n")
			}
			out.WriteString(heading(s.hosts, len(f.order)))
		}
		for line := range strings.Lines(s.text) {
			out.WriteString(strings.TrimRight("  "+line, " \n") + "\n")
		}
	}
	if all != nil {
		out.WriteString("\n")
	}
	return out.String()
}

// heading names some of a number of hosts.
func heading(hosts []string, total int) string {
	const maxNamed = 8
	if len(hosts) > maxNamed && len(hosts) == total {
		return fmt.Sprintf("All %d hosts:\n", len(hosts))
	}
	return Printable(strings.Join(hosts, ", ")) + ":\n"
}

// WriteText writes what the hosts changed and what failed, each once for all that share it, and then a table.
func (f *Fleet) WriteText(w, errs io.Writer, verbose bool) error {
	out := &stickyWriter{w: w}
	style := StyleFor(w)
	out.print(f.byHosts(func(h Host) []string { return style.results(h, f.Plan, verbose) }))
	out.print(f.byHosts(style.troubles))
	Diagnostics(errs, f.Diagnostics)
	if len(f.order) > 0 {
		out.print(f.table(style) + "\n" + f.summary(style))
	}
	return out.Close()
}

// results returns a text for each of a host's results that is to be listed, and for each of its outputs.
func (s Style) results(h Host, plan, verbose bool) (texts []string) {
	blocked := 0
	for _, r := range h.Resources {
		if r.Blocked {
			blocked++
		}
		if verbose || worthListing(&r, blocked) {
			texts = append(texts, s.result(&r, plan))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.Outputs)) {
		texts = append(texts, Printable(name+" = "+string(h.Outputs[name]))+"\n")
	}
	return texts
}

// troubles returns a text for each thing that went wrong on a host.
func (s Style) troubles(h Host) (texts []string) {
	for _, r := range h.Resources {
		if r.Status == event.Failed {
			texts = append(texts, s.failure(&r))
		}
	}
	for _, d := range h.Diagnostics {
		texts = append(texts, strings.TrimSuffix(s.diagnostic(d), "\n"))
	}
	if len(h.Orphans) > 0 {
		texts = append(texts, s.orphans(h.Report))
	}
	for _, owed := range h.Owed {
		texts = append(texts, s.owed(owed))
	}
	if h.Error != "" {
		texts = append(texts, s.label(h.Status.colour(), h.Status.title())+"\n"+indent("  ", h.Error))
	}
	return texts
}

// words returns the status as people read it.
func (s HostStatus) words(plan bool) string {
	if plan && s == HostChanged {
		return "to change"
	}
	return strings.ReplaceAll(string(s), "_", " ")
}

// title returns the status as it leads a line.
func (s HostStatus) title() string {
	words := s.words(false)
	return strings.ToUpper(words[:1]) + words[1:] + ":"
}

func (s HostStatus) colour() string {
	switch s {
	case HostOK:
		return faint
	case HostChanged:
		return green
	case HostFailed, HostUnreachable, HostCutOff:
		return red
	case HostNotRun:
		return yellow
	}
	return ""
}

func (f *Fleet) table(style Style) string {
	var plain strings.Builder
	table := tabwriter.NewWriter(&plain, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "HOST\tSTATUS\tFAILED\tCHANGED\tDEFERRED\tSKIPPED\tOK\tTIME") // it writes to memory
	for _, name := range f.order {
		h := f.Hosts[name]
		counts := "-\t-\t-\t-\t-"
		if sum := h.Summary; len(f.results[name]) > 0 || h.Success {
			counts = fmt.Sprintf("%d\t%d\t%d\t%d\t%d", sum.Failed, sum.Changed, sum.Deferred, sum.Skipped-sum.Off, sum.OK)
		}
		took := "-"
		if h.Status != HostNotRun {
			took = roughly(h.DurationMS).String()
		}
		status := h.shownStatus(f.Plan).words(f.Plan)
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", Printable(name), status, counts, took)
	}
	_ = table.Flush()

	// Colour comes last, since it would count towards a column's width.
	var out strings.Builder
	for i, row := range strings.Split(strings.TrimSuffix(plain.String(), "\n"), "\n") {
		colour := bold
		if i > 0 {
			colour = f.Hosts[f.order[i-1]].Status.colour()
		}
		out.WriteString(style.paint(colour, row) + "\n")
	}
	return out.String()
}

// summary returns the last line, which counts the hosts of each status.
func (f *Fleet) summary(style Style) string {
	title := "Pushed"
	switch isUndo := f.Command == "undo"; {
	case f.Plan:
		title = "Plan"
	case isUndo && f.Success:
		title = "Undone"
	case isUndo:
		title = "Not undone in full"
	case !f.Success:
		title = "Not pushed in full"
	}
	shown := map[HostStatus]int{}
	for _, h := range f.Hosts {
		shown[h.shownStatus(f.Plan)]++
	}
	return fmt.Sprintf("%s %s (%s)\n", style.paint(bold, title+":"), countHosts(shown, f.Plan), roughly(f.DurationMS))
}

func countHosts(summary map[HostStatus]int, plan bool) string {
	var counts []string
	for _, status := range slices.Insert(slices.Clone(hostStatuses), slices.Index(hostStatuses, HostOK), hostDeferred) {
		if summary[status] > 0 {
			counts = append(counts, fmt.Sprint(summary[status], " ", status.words(plan)))
		}
	}
	return strings.Join(counts, ", ")
}

// roughly rounds a duration for people, and never to zero.
func roughly(ms int64) time.Duration {
	took := time.Duration(ms) * time.Millisecond
	if took >= time.Second {
		took = took.Round(100 * time.Millisecond)
	}
	return max(took, time.Millisecond)
}
