package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"trueup/internal/event"
)

// Progress follows a push. A terminal gets a live line for each host that is running; anything else
// gets a line for each thing that happens.
type Progress struct {
	w     io.Writer
	style Style
	live  *live

	// brief leaves out the line for each host that has finished.
	brief       bool
	plan        bool
	done, total int
	hosts       []*hostLine
}

// hostLine is the live line of one host.
type hostLine struct {
	name, doing string
	since       time.Time
	// heard means that the host has answered, so ssh will ask nothing more at the terminal.
	heard                        bool
	done, total, changed, failed int
	// output is of the resource at writer.
	output lastLines
	writer string
}

// NewProgress returns a Progress that writes to w. It must be closed.
func NewProgress(w io.Writer) *Progress {
	p := &Progress{w: w, style: StyleFor(w)}
	if tty := terminal(w); tty != nil {
		p.live = startLive(tty, p.style, p.rows)
	}
	return p
}

// NewLiveProgress is NewProgress for a command that is over soon, and leaves only notes behind.
func NewLiveProgress(w io.Writer) *Progress {
	p := NewProgress(w)
	p.brief = true
	return p
}

// Close clears the live lines.
func (p *Progress) Close() { p.live.stop() }

// Event takes the next event.
func (p *Progress) Event(e event.Event) {
	var line string
	p.live.locked(func() { line = p.track(e) })
	if line == "" {
		return
	}
	if e.Host != "" {
		line = e.Host + ": " + line
	}
	p.live.around(func() { _, _ = io.WriteString(p.w, Printable(line)+"\n") }) // the report tells of a failure to write
}

// track returns the line that is to stay, if there is one.
func (p *Progress) track(e event.Event) string {
	switch e.Type {
	case event.PushStarted:
		p.plan = e.Command == "plan"
		p.total = e.Total
	case event.HostStarted:
		p.hosts = append(p.hosts, &hostLine{name: e.Host, doing: "connecting", since: time.Now()})
		return ""
	}
	i := slices.IndexFunc(p.hosts, func(h *hostLine) bool { return h.name == e.Host })
	if i < 0 {
		return e.Message
	}
	if e.Type == event.HostFinished {
		p.done++
		p.hosts = slices.Delete(p.hosts, i, i+1)
		if p.brief {
			return ""
		}
		return fmt.Sprintf("%s (%s)", Host{Status: HostStatus(e.Message), Report: e.Report}.shownStatus(p.plan).words(p.plan), roughly(e.Report.DurationMS))
	}
	line := p.hosts[i].track(e, p.plan)
	if p.live != nil {
		return ""
	}
	return line
}

// track takes an event of the host's run, and returns the line that tells of it where there is no live view.
func (h *hostLine) track(e event.Event, plan bool) (line string) {
	h.heard = true
	switch e.Type {
	case event.RunStarted:
		h.done = 0
		h.total = e.Total
		h.doing = ""
	case event.ResourceStarted:
		h.doing = e.Address
	case event.Transfer:
		h.doing = progressBar(e.Bytes, e.TotalBytes) + cmp.Or(e.Address, e.Message)
	case event.Progress:
		line = noteLine(e)
		h.doing, _, _ = strings.Cut(line, "\n")
	case event.OutputLines:
		if h.writer != e.Address {
			h.output = nil
		}
		h.writer = e.Address
		h.doing = e.Address
		h.output.add(e.Lines)
	case event.ResourceFinished:
		if h.writer == e.Address {
			h.output = nil
		}
		h.done = min(h.done+1, h.total)
		switch {
		case e.Result.Status == event.Failed:
			h.failed++
			line = "failed " + e.Address
		case e.Result.Status == event.Changed && !plan:
			h.changed++
			line = "changed " + e.Address
		}
	}
	return line
}

func (p *Progress) rows(spin byte, height int) (rows []string) {
	// Drawing would wipe out a question that ssh may be asking about the only host.
	if len(p.hosts) == 0 || (p.total == 1 && !p.hosts[0].heard) {
		return nil
	}
	shown := p.hosts[:min(len(p.hosts), max(height-2, 1))]
	width := 0
	for _, h := range shown {
		width = max(width, len(h.name))
	}
	for _, h := range shown {
		elapsed := time.Since(h.since).Truncate(time.Second)
		rows = append(rows, fmt.Sprintf("%c %-*s %-5s %s", spin, width, h.name, elapsed, h.status()))
		rows = append(rows, h.output.rows((height-2)/len(shown)-1)...)
	}
	return append(rows, fmt.Sprintf("  %d of %d hosts done, %d running", p.done, p.total, len(p.hosts)))
}

// status says how far the host is, and what it is doing.
func (h *hostLine) status() string {
	counts := ""
	if h.total > 0 {
		counts = fmt.Sprintf("%d/%d", h.done, h.total)
	}
	if h.changed > 0 {
		counts += fmt.Sprintf(", %d changed", h.changed)
	}
	if h.failed > 0 {
		counts += fmt.Sprintf(", %d failed", h.failed)
	}
	return strings.TrimSpace(counts + "  " + h.doing)
}
