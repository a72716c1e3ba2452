package host

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// outputGrace is how long the output of a command is read after it has ended. A process that it has
// left in the background may hold that open for good.
const outputGrace = 250 * time.Millisecond

// keeperScript reads nothing until its standard input ends, as it does when we exit or are killed. From
// then on it discards what comes on descriptors 3 and 4, until the last writer has gone.
const keeperScript = `read -r _; command -p cat <&3 & command -p cat <&4; wait`

// output collects the two streams of a process. A writer to a pipe that nobody reads dies of SIGPIPE, so
// where one may outlive us, a keeper process stands by to take over.
type output struct {
	stdout, stderr tailBuffer
	reads, writes  []*os.File
	// ended is closed when both streams have.
	ended  chan struct{}
	keeper *exec.Cmd
}

// connect gives cmd its streams.
func (o *output) connect(cmd *exec.Cmd) error {
	for range 2 {
		read, write, err := os.Pipe()
		if err != nil {
			return errors.Join(err, closeAll(o.reads), closeAll(o.writes))
		}
		o.reads = append(o.reads, read)
		o.writes = append(o.writes, write)
	}
	cmd.Stdout = o.writes[0]
	cmd.Stderr = o.writes[1]

	var copies sync.WaitGroup
	for i, buffer := range []*tailBuffer{&o.stdout, &o.stderr} {
		copies.Go(func() { _, _ = io.Copy(buffer, o.reads[i]) }) // neither end can fail
	}
	o.ended = make(chan struct{})
	go func() {
		copies.Wait()
		close(o.ended)
	}()
	return nil
}

// standBy starts the keeper, unless there is one.
func (o *output) standBy() {
	if o.keeper != nil || o.reads == nil {
		return
	}
	keeper := &exec.Cmd{
		Path: "/bin/sh", Args: []string{"trueup-output", "-c", keeperScript}, Dir: "/", Env: []string{},
		ExtraFiles: o.reads, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	// Without a shell there is no keeper, and the command still runs.
	if _, err := keeper.StdinPipe(); err == nil && keeper.Start() == nil {
		o.keeper = keeper
	}
}

// finish waits for the end of the streams, once the process has ended or has failed to start.
func (o *output) finish() {
	if o.reads == nil {
		return
	}
	_ = closeAll(o.writes) // nothing was written to them here
	select {
	case <-o.ended:
		o.release()
	case <-time.After(outputGrace):
		o.standBy()
		go func() {
			<-o.ended
			o.release()
		}()
	}
}

func (o *output) release() {
	_ = closeAll(o.reads)
	if o.keeper != nil {
		_ = o.keeper.Process.Kill() // it fails only if the keeper is gone
		_ = o.keeper.Wait()
	}
}

func closeAll(files []*os.File) (err error) {
	for _, f := range files {
		err = errors.Join(err, f.Close())
	}
	return err
}

// tailBuffer keeps the end of what is written to it. It is safe for concurrent use.
type tailBuffer struct {
	limit int

	mu      sync.Mutex
	data    []byte
	written int
	also    io.Writer
}

func (t *tailBuffer) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.also != nil {
		_, _ = t.also.Write(p) // it is only for show
	}
	t.written += len(p)
	t.data = append(t.data, p...)
	if len(t.data) > 2*t.limit {
		t.data = append(t.data[:0], t.data[len(t.data)-t.limit:]...)
	}
	return len(p), nil
}

// text returns what is kept, and whether the start was dropped.
func (t *tailBuffer) text() (_ string, cut bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.written <= t.limit {
		return string(t.data), false
	}
	// Half a line may hold half a secret, which could no longer be recognised and scrubbed.
	_, whole, _ := bytes.Cut(t.data[len(t.data)-t.limit:], []byte("\n"))
	return leftOut + "\n" + string(whole), true
}
