package run

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"trueup/internal/event"
	"trueup/internal/lang"
)

const (
	// tailInterval is the least time between two events of one stream, which has at most maxTailLines of maxTailWidth bytes.
	tailInterval = 200 * time.Millisecond
	maxTailLines = 50
	maxTailWidth = 500
	// tailWindow is how much of a stream is kept to be scrubbed, beside room for the longest secret.
	tailWindow = 32 << 10
)

// tail tells of the last lines of one of a program's streams, as they come. A write only stores, so
// a program that writes much is not slowed down.
type tail struct {
	secrets *lang.Secrets
	tell    func(lines []string, omitted bool)
	limit   int

	// telling is held while lines are scrubbed and told, and told counts those that are dealt with.
	telling sync.Mutex
	told    int

	mu sync.Mutex
	// window is the end of the stream, with \n for each \r too. dropped counts the lines before it.
	window      []byte
	dropped     int
	cut, closed bool
	timer       *time.Timer
}

// follow returns where a stream of a turn's program goes, or nil if none of it may be shown.
func (r *runner) follow(t *turn, stream string) io.WriteCloser {
	if t.sensitive {
		return nil
	}
	secrets := r.outputSecrets()
	if secrets == nil {
		return nil
	}
	return newTail(secrets, func(lines []string, omitted bool) {
		e := event.New(event.OutputLines)
		e.Address = t.node.Address
		e.Stream = stream
		e.Lines = lines
		e.Omitted = omitted
		r.emit(e)
	})
}

func newTail(secrets *lang.Secrets, tell func(lines []string, omitted bool)) *tail {
	return &tail{secrets: secrets, tell: tell, limit: tailWindow + 2*secrets.Longest()}
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed { // by a process that the program has left behind
		return len(p), nil
	}
	t.window = append(t.window, bytes.ReplaceAll(p, []byte("\r"), []byte("\n"))...)
	if len(t.window) > 2*t.limit {
		from := len(t.window) - t.limit
		t.dropped += bytes.Count(t.window[:from], []byte("\n"))
		t.window = append(t.window[:0], t.window[from:]...)
		t.cut = true
	}
	if t.timer == nil {
		t.timer = time.AfterFunc(tailInterval, func() { t.flush(false) })
	}
	return len(p), nil
}

// Close tells of the rest. Nothing is told once it has returned.
func (t *tail) Close() error {
	t.flush(true)
	return nil
}

// take returns the window and the number of its first line. It has no lines if the tail was closed before.
func (t *tail) take(ended bool) (lang.Window, int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
	w := lang.Window{Cut: t.cut, Ended: ended}
	if !t.closed && t.window != nil {
		w.Lines = strings.Split(string(t.window), "\n")
	}
	t.closed = t.closed || ended
	return w, t.dropped
}

func (t *tail) flush(ended bool) {
	t.telling.Lock()
	defer t.telling.Unlock()
	window, start := t.take(ended)
	if window.Lines == nil {
		return
	}
	first, lines := t.secrets.ScrubWindow(window)
	first += start
	if first+len(lines) <= t.told || len(lines) == 0 {
		return
	}
	omitted := first > t.told
	fresh := lines[max(t.told-first, 0):]
	t.told = first + len(lines)
	fresh = slices.DeleteFunc(fresh, func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(fresh) > maxTailLines {
		fresh = fresh[len(fresh)-maxTailLines:]
		omitted = true
	}
	for i, line := range fresh {
		fresh[i] = presentable(line)
	}
	if len(fresh) > 0 {
		t.tell(slices.CompactFunc(fresh, func(a, b string) bool { return a == binaryLine && b == binaryLine }), omitted)
	}
}

const binaryLine = "(binary output)"

// presentable returns a scrubbed line as plain text of a bounded length.
func presentable(line string) string {
	line = strings.TrimRight(strings.ReplaceAll(line, "\a", ""), " \t")
	isControl := func(c rune) bool { return unicode.IsControl(c) && c != '\t' }
	switch {
	case !utf8.ValidString(line) || strings.ContainsFunc(line, isControl):
		return binaryLine
	case len(line) > maxTailWidth:
		return strings.ToValidUTF8(line[:maxTailWidth], "") + "..."
	}
	return line
}
