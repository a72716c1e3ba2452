package host

import (
	"context"
	"io"
	"math"
	"time"

	"trueup/internal/event"
)

// logInterval is how often the log of a live command is looked at.
const logInterval = 100 * time.Millisecond

// follow has the streams of a live command copied to where the user sees them, and returns how to end that.
func (c *child) follow(ctx context.Context) (end func()) {
	if !c.Live || c.Quiet {
		return func() {}
	}
	var stdout, stderr io.WriteCloser
	if !c.QuietStdout {
		stdout = event.Follow(ctx, "stdout")
	}
	endLog := func() {}
	switch {
	case c.log == nil:
		stderr = event.Follow(ctx, "stderr")
		if stdout != nil && c.Reword != nil {
			c.output.stdout.copyTo(c.Reword(stdout))
		} else {
			c.output.stdout.copyTo(stdout)
		}
		c.output.stderr.copyTo(stderr)
	case stdout != nil:
		endLog = c.followLog(stdout)
	}
	return func() {
		endLog()
		for _, stream := range []io.WriteCloser{stdout, stderr} {
			if stream != nil {
				_ = stream.Close() // the command has run, whether or not that was seen
			}
		}
	}
}

// followLog copies what is added to the log, which the command writes by itself so that it can outlive us.
func (c *child) followLog(to io.Writer) (end func()) {
	added := io.NewSectionReader(c.log, c.logStart, math.MaxInt64-c.logStart)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for isOver := false; !isOver; {
			isOver = Sleep(ctx, logInterval) != nil
			info, err := c.log.Stat()
			if err != nil || !info.Mode().IsRegular() {
				return
			}
			copied, _ := added.Seek(0, io.SeekCurrent) // it cannot fail
			_, _ = io.CopyN(to, added, info.Size()-c.logStart-copied)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// copyTo has all later writes also go to w, which may be nil.
func (t *tailBuffer) copyTo(w io.Writer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.also = w
}
