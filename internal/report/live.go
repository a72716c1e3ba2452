package report

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"trueup/internal/resource"
)

const (
	frameTime   = 100 * time.Millisecond
	maxLiveRows = 6
	spinner     = `|/-\`
)

// live keeps a few lines at the foot of a terminal that show what is running. Its methods do
// nothing on a nil live.
type live struct {
	tty   *os.File
	style Style

	mu          sync.Mutex
	running     []activity
	done, total int
	rows, frame int
	stopped     bool
}

type activity struct {
	address string
	since   time.Time
	bar     string
}

// progressBar draws a download. Without a total it can only count.
func progressBar(done, total int64) string {
	const width = 20
	if total <= 0 {
		return resource.Size(done).String() + " "
	}
	filled := int(min(done, total) * width / total)
	return fmt.Sprintf("[%-*s] %s of %s ", width, strings.Repeat("=", filled), resource.Size(done), resource.Size(total))
}

func startLive(tty *os.File, style Style) *live {
	l := &live{tty: tty, style: style}
	go func() {
		for alive := true; alive; {
			time.Sleep(frameTime)
			alive = l.draw()
		}
	}()
	return l
}

func (l *live) track(e resource.Event) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch e.Type {
	case resource.RunStarted:
		l.total = e.Total
	case resource.ResourceStarted:
		l.running = append(l.running, activity{address: e.Address, since: time.Now()})
	case resource.Transfer:
		if i := slices.IndexFunc(l.running, func(a activity) bool { return a.address == e.Address }); i >= 0 {
			l.running[i].bar = progressBar(e.Bytes, e.TotalBytes)
		}
	case resource.ResourceFinished:
		if i := slices.IndexFunc(l.running, func(a activity) bool { return a.address == e.Address }); i == 0 {
			l.running = l.running[1:]
		} else if i > 0 {
			l.running = slices.Delete(l.running, i, i+1)
		}
		l.done = min(l.done+1, l.total)
	}
}

// around clears the live lines for print, which writes lines that stay. The next frame redraws them.
func (l *live) around(print func()) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.write(l.eraser())
	}
	print()
}

func (l *live) stop() {
	if l != nil {
		l.around(func() { l.stopped = true })
	}
}

func (l *live) eraser() string {
	rows := l.rows
	if l.rows = 0; rows == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", rows)
}

func (l *live) write(text string) {
	if text != "" {
		_, _ = l.tty.WriteString(text) // the lines that stay report their own failure
	}
}

func (l *live) draw() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped || len(l.running) == 0 {
		return !l.stopped
	}
	width, _, err := term.GetSize(int(l.tty.Fd()))
	if err != nil || width < 20 {
		width = 80
	}
	l.frame++
	var rows []string
	for _, a := range l.running[:min(len(l.running), maxLiveRows)] {
		rows = append(rows, fmt.Sprintf("%c %-6s %s%s", spinner[l.frame%len(spinner)], time.Since(a.since).Truncate(time.Second), a.bar, a.address))
	}
	rows = append(rows, fmt.Sprintf("  %d of %d done, %d running", l.done, l.total, len(l.running)))

	frame := l.eraser()
	for _, row := range rows {
		frame += l.style.paint(cyan, clip(printable(row), width-1)) + "\n"
	}
	l.rows = len(rows)
	l.write(frame)
	return true
}

// clip keeps a row from wrapping, which would throw off the count of rows to erase. It takes any
// character beyond ASCII to be wide.
func clip(row string, width int) string {
	for i, c := range row {
		if width--; c > '~' {
			width--
		}
		if width < 0 {
			return row[:i]
		}
	}
	return strings.TrimRight(row, " ")
}
