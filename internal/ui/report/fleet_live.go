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

	plan        bool
	done, total int
	hosts       []*hostLine
}

type hostLine struct {
	name, doing string
	since       time.Time
	// heard means that ssh is past asking anything at the terminal.
	heard                        bool
	done, total, changed, failed int
}

// NewProgress returns a Progress that writes to w. It must be closed.
func NewProgress(w io.Writer) *Progress {
	p := &Progress{w: w, style: StyleFor(w)}
	if tty := terminal(w); tty != nil {
		p.live = startLive(tty, p.style, p.rows)
	}
	return p
}

// Close clears the live lines.
func (p *Progress) Close() { p.live.stop() }

// Event takes the next event.
func (p *Progress) Event(e event.Event) {
	var line string
	p.live.locked(func() { line = p.track(e) })
	if e.Host != "" && line != "" {
		line = e.Host + ": " + line
	}
	if line != "" {
		p.live.around(func() { _, _ = io.WriteString(p.w, Printable(line)+"\n") }) // the report tells of a failure to write
	}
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
	h := p.hosts[i]
	line := ""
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
		line = strings.TrimSuffix(noteLine(e), "\n")
		h.doing, _, _ = strings.Cut(line, "\n")
	case event.ResourceFinished:
		h.done = min(h.done+1, h.total)
		switch {
		case e.Result.Status == event.Failed:
			h.failed = h.failed + 1
			line = "failed " + e.Address
		case e.Result.Status == event.Changed && !p.plan:
			h.changed = h.changed + 1
			line = "changed " + e.Address
		}
	case event.HostFinished:
		p.done = p.done + 1
		p.hosts = slices.Delete(p.hosts, i, i+1)
		return fmt.Sprintf("%s (%s)", (&Fleet{Plan: p.plan}).words(HostStatus(e.Message)), roughly(e.Report.DurationMS))
	}
	if p.live != nil {
		return ""
	}
	return line
}

func (p *Progress) rows(spin byte, height int) (rows []string) {
	if len(p.hosts) == 0 || (p.total == 1 && !p.hosts[0].heard) {
		return nil
	}
	shown := p.hosts[:min(len(p.hosts), max(height-2, 1))]
	width := 0
	for _, h := range shown {
		width = max(width, len(h.name))
	}
	for _, h := range shown {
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
		rows = append(rows, fmt.Sprintf("%c %-*s %-5s %s", spin, width, h.name, time.Since(h.since).Truncate(time.Second), strings.TrimSpace(counts+"  "+h.doing)))
	}
	return append(rows, fmt.Sprintf("  %d of %d hosts done, %d running", p.done, p.total, len(p.hosts)))
}
