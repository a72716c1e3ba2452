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

// said is something that one or more hosts have to report, word for word.
type said struct {
	text  string
	hosts []string
}

// gather says each text once, in an order that keeps every host's own.
func (f *Fleet) gather(texts func(Host) []string) string {
	var all []*said
	byText := map[string]*said{}
	for _, name := range f.order {
		at := len(all)
		for _, text := range slices.Backward(texts(f.Hosts[name])) {
			if s := byText[text]; s == nil {
				byText[text] = &said{text: text}
				all = slices.Insert(all, at, byText[text])
			} else if i := slices.Index(all, s); i < at {
				at = i
			}
			if s := byText[text]; !slices.Contains(s.hosts, name) {
				s.hosts = append(s.hosts, name)
			}
		}
	}
	var out strings.Builder
	for i, s := range all {
		if i == 0 || !slices.Equal(s.hosts, all[i-1].hosts) {
			if i > 0 {
				out.WriteString("\n")
			}
			out.WriteString(f.heading(s.hosts))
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

func (f *Fleet) heading(hosts []string) string {
	if len(hosts) > 8 && len(hosts) == len(f.order) {
		return fmt.Sprintf("All %d hosts:\n", len(hosts))
	}
	return Printable(strings.Join(hosts, ", ")) + ":\n"
}

// WriteText writes what the hosts changed and what failed, each once for all that share it, and then a table.
func (f *Fleet) WriteText(w, errs io.Writer, verbose bool) error {
	out := &sticky{w: w}
	style := StyleFor(w)
	out.print(f.gather(func(h Host) (texts []string) {
		blocked := 0
		for _, r := range h.Resources {
			if r.Blocked {
				blocked++
			}
			if verbose || r.Output != nil || (r.Status != event.OK && (r.Status != event.Skipped || (r.Blocked && blocked <= maxBlocked))) {
				texts = append(texts, style.result(&r, f.Plan))
			}
		}
		for _, name := range slices.Sorted(maps.Keys(h.Outputs)) {
			texts = append(texts, Printable(name+" = "+string(h.Outputs[name]))+"\n")
		}
		return texts
	}))
	out.print(f.gather(style.troubles))
	Diagnostics(errs, f.Diagnostics)
	if len(f.order) > 0 {
		out.print(f.table(style))
	}
	return out.Close()
}

func (s Style) troubles(h Host) (texts []string) {
	for _, r := range h.Resources {
		if r.Status == event.Failed {
			texts = append(texts, strings.TrimSuffix(s.failures(&event.Report{Resources: []event.Result{r}}), "\n"))
		}
	}
	for _, d := range h.Diagnostics {
		texts = append(texts, strings.TrimSuffix(s.diagnostic(d), "\n"))
	}
	for _, owed := range h.Owed {
		texts = append(texts, s.owed(owed))
	}
	if words := h.Status.words(); h.Error != "" {
		texts = append(texts, s.paint(bold+";"+h.Status.colour(), strings.ToUpper(words[:1])+words[1:]+":")+"\n"+indent("  ", h.Error))
	}
	return texts
}

func (s HostStatus) words() string { return strings.ReplaceAll(string(s), "_", " ") }

func (s HostStatus) colour() string {
	return map[HostStatus]string{HostOK: faint, HostChanged: green, HostFailed: red, HostUnreachable: red, HostCutOff: red, HostNotRun: yellow}[s]
}

func (f *Fleet) words(s HostStatus) string {
	if f.Plan && s == HostChanged {
		return "to change"
	}
	return s.words()
}

func (f *Fleet) table(style Style) string {
	var plain strings.Builder
	table := tabwriter.NewWriter(&plain, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "HOST\tSTATUS\tFAILED\tCHANGED\tDEFERRED\tSKIPPED\tOK\tTIME") // it writes to memory
	for _, name := range f.order {
		h := f.Hosts[name]
		counts := "-\t-\t-\t-\t-"
		if sum := h.Summary; len(h.Resources) > 0 || h.Success {
			counts = fmt.Sprintf("%d\t%d\t%d\t%d\t%d", sum.Failed, sum.Changed, sum.Deferred, sum.Skipped, sum.OK)
		}
		took := "-"
		if h.Status != HostNotRun {
			took = roughly(h.DurationMS).String()
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", Printable(name), f.words(h.Status), counts, took)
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
	var counts []string
	for _, status := range hostStatuses {
		if f.Summary[status] > 0 {
			counts = append(counts, fmt.Sprint(f.Summary[status], " ", f.words(status)))
		}
	}
	title := "Pushed"
	if f.Plan {
		title = "Plan"
	} else if !f.Success {
		title = "Not pushed in full"
	}
	return fmt.Sprintf("%s\n%s %s (%s)\n", &out, style.paint(bold, title+":"), strings.Join(counts, ", "), roughly(f.DurationMS))
}

func roughly(ms int64) time.Duration {
	took := time.Duration(ms) * time.Millisecond
	if took >= time.Second {
		took = took.Round(100 * time.Millisecond)
	}
	return max(took, time.Millisecond)
}
