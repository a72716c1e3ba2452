package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/internal/event"
)

const (
	maxLiveRows = 6
	// maxLiveLines is how many of a program's last lines are shown.
	maxLiveLines = 5
)

// lastLines are those that a running program has written last.
type lastLines []string

func (l *lastLines) add(lines []string) {
	all := append(*l, lines...)
	*l = all[max(len(all)-maxLiveLines, 0):]
}

// rows returns at most n of them. A tab would make a row wider than it is counted.
func (l *lastLines) rows(n int) (rows []string) {
	for _, line := range (*l)[max(len(*l)-max(n, 0), 0):] {
		rows = append(rows, "    | "+strings.NewReplacer("\t", "  ", "\n", " ").Replace(line))
	}
	return rows
}

// activities is what one run is doing, for the live view.
type activities struct {
	running     []activity
	done, total int
}

type activity struct {
	address string
	since   time.Time
	bar     string
	output  lastLines
}

func (a *activities) track(e event.Event) {
	switch e.Type {
	case event.RunStarted:
		a.total = e.Total
	case event.ResourceStarted:
		a.running = append(a.running, activity{address: e.Address, since: time.Now()})
	case event.Transfer:
		if i := a.indexOf(e.Address); i >= 0 {
			a.running[i].bar = progressBar(e.Bytes, e.TotalBytes)
		}
	case event.OutputLines:
		if i := a.indexOf(e.Address); i >= 0 {
			a.running[i].output.add(e.Lines)
		}
	case event.ResourceFinished:
		if i := a.indexOf(e.Address); i == 0 {
			a.running = a.running[1:] // the usual case, which need not move the rest
		} else if i > 0 {
			a.running = slices.Delete(a.running, i, i+1)
		}
		a.done = min(a.done+1, a.total)
	}
}

func (a *activities) indexOf(address string) int {
	return slices.IndexFunc(a.running, func(one activity) bool { return one.address == address })
}

func (a *activities) rows(spin byte, height int) (rows []string) {
	if len(a.running) == 0 {
		return nil
	}
	shown := a.running[:min(len(a.running), maxLiveRows)]
	spare := height - 2 - len(shown)
	for _, one := range shown {
		rows = append(rows, fmt.Sprintf("%c %-6s %s%s", spin, time.Since(one.since).Truncate(time.Second), one.bar, one.address))
		output := one.output.rows(spare)
		spare -= len(output)
		rows = append(rows, output...)
	}
	return append(rows, fmt.Sprintf("  %d of %d done, %d running", a.done, a.total, len(a.running)))
}
