package report

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"trueup/internal/resource"
)

const (
	frameTime = 100 * time.Millisecond
	spinner   = `|/-\`
)

// live keeps a few lines at the foot of a terminal that show what is running. Without a terminal
// it is nil, and locked, around and stop still work.
type live struct {
	tty   *os.File
	style Style

	// content gives the rows of a frame, of which there must be fewer than height.
	content func(spin byte, height int) []string

	mu          sync.Mutex
	rows, frame int
	stopped     bool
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

func startLive(tty *os.File, style Style, content func(byte, int) []string) *live {
	l := &live{tty: tty, style: style, content: content}
	go func() {
		for {
			time.Sleep(frameTime)
			if !l.draw() {
				return
			}
		}
	}()
	return l
}

// locked runs change, which alters what the rows are made from, between two frames.
func (l *live) locked(change func()) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
	}
	change()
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

// eraser returns the codes that erase the rows on the screen, and takes them to be gone.
func (l *live) eraser() string {
	rows := l.rows
	l.rows = 0
	if rows == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", rows)
}

func (l *live) write(text string) {
	if text != "" {
		_, _ = l.tty.WriteString(text) // the lines that stay report their own failure
	}
}

// draw writes the next frame. It returns false once the view has been stopped.
func (l *live) draw() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return false
	}
	width, height, err := term.GetSize(int(l.tty.Fd()))
	if err != nil || width < 20 {
		width = 80
		height = 24
	}
	l.frame++
	rows := l.content(spinner[l.frame%len(spinner)], height)
	if rows == nil {
		return true
	}

	frame := l.eraser()
	for _, row := range rows {
		frame += l.style.paint(cyan, clip(Printable(row), width-1)) + "\n"
	}
	l.rows = len(rows)
	l.write(frame)
	return true
}

// clip keeps a row from wrapping, which would throw off the count of rows to erase. It takes any
// character beyond ASCII to be wide.
func clip(row string, width int) string {
	for i, c := range row {
		width--
		if c > '~' {
			width--
		}
		if width < 0 {
			return row[:i]
		}
	}
	return strings.TrimRight(row, " ")
}
