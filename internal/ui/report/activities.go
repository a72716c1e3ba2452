package report

import (
	"fmt"
	"slices"
	"time"

	"trueup/internal/event"
)

const maxLiveRows = 6

// activities is what one run is doing, for the live view.
type activities struct {
	running     []activity
	done, total int
}

type activity struct {
	address string
	since   time.Time
	bar     string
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

func (a *activities) rows(spin byte, _ int) (rows []string) {
	if len(a.running) == 0 {
		return nil
	}
	for _, one := range a.running[:min(len(a.running), maxLiveRows)] {
		rows = append(rows, fmt.Sprintf("%c %-6s %s%s", spin, time.Since(one.since).Truncate(time.Second), one.bar, one.address))
	}
	return append(rows, fmt.Sprintf("  %d of %d done, %d running", a.done, a.total, len(a.running)))
}
