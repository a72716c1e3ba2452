package bake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
)

// With a root, this binary is started again as the first process of new namespaces, and moves into
// the image. No path leads out of there, and every mount and process ends with it.

// InsideCommand is the hidden command that is started so. It is given the Options as JSON and the
// packed states on standard input, and writes a line of JSON for each message.
const InsideCommand = "bake-inside"

// message is an event, or last of all the outcome.
type message struct {
	Event   *event.Event `json:"event,omitempty"`
	Outcome *Outcome     `json:"outcome,omitempty"`
}

// builderVariables are the starts of environment entries that name places on the builder.
var builderVariables = []string{"TRUEUP_", "TMP", "TEMP", "XDG_", "DBUS_", "SSH_AUTH_SOCK=", "NOTIFY_SOCKET="}

func runInRoot(ctx context.Context, packed io.Reader, opts Options, send func(event.Event)) Outcome {
	outcome, err := runChild(ctx, packed, opts, send)
	if errors.Is(err, syscall.EPERM) {
		err = fmt.Errorf("%w; it takes root with CAP_SYS_ADMIN. In a step of a container's build, leave --root out", err)
	}
	if err != nil {
		return opts.refuse(diag.Failure("Cannot enter "+opts.Root, err))
	}
	return *outcome
}

func runChild(ctx context.Context, packed io.Reader, opts Options, send func(event.Event)) (*Outcome, error) {
	cmd, err := insideCommand(opts)
	if err != nil {
		return nil, err
	}
	var stderr strings.Builder
	cmd.Stdin = packed
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	// The child dies with the thread that has started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	over := make(chan struct{})
	defer close(over)
	go relayStops(ctx, cmd.Process, over)

	outcome := readMessages(out, send)
	err = cmd.Wait()
	if outcome == nil {
		said := strings.TrimSpace(strings.TrimPrefix(stderr.String(), "Error: "))
		return nil, errors.Join(errors.New(said), err)
	}
	return outcome, nil
}

func insideCommand(opts Options) (*exec.Cmd, error) {
	root, err := filepath.Abs(opts.Root)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil, errors.Join(err, errors.New("the root must be a directory"))
	}
	opts.Root = root
	settings, _ := json.Marshal(opts) // it has only strings and bools
	cmd := exec.Command("/proc/self/exe", InsideCommand, string(settings))
	for _, entry := range os.Environ() {
		if !slices.ContainsFunc(builderVariables, func(start string) bool { return strings.HasPrefix(entry, start) }) {
			cmd.Env = append(cmd.Env, entry)
		}
	}
	cmd.Env = append(cmd.Env, "HOME=/root")
	cmd.SysProcAttr, err = isolated()
	return cmd, err
}

// relayStops signals the child once for a stop request, and once more if ctx is cancelled. It kills one
// that is still there long after the time limit.
func relayStops(ctx context.Context, child *os.Process, over <-chan struct{}) {
	for _, request := range []<-chan struct{}{host.Stopped(ctx), ctx.Done()} {
		select {
		case <-request:
			_ = child.Signal(syscall.SIGTERM) // it may just have ended
		case <-over:
		}
	}
	select {
	case <-host.Overrun(ctx):
		_ = child.Kill() // likewise
	case <-over:
	}
}

// readMessages passes the child's events on, and returns its outcome if it has got as far as that.
func readMessages(r io.Reader, send func(event.Event)) *Outcome {
	lines := json.NewDecoder(r)
	for {
		var m message
		if lines.Decode(&m) != nil || m.Event == nil {
			return m.Outcome
		}
		send(*m.Event)
	}
}

// Inside does the work of InsideCommand.
func Inside(settings string, packed io.Reader, out io.Writer) error {
	var opts Options
	if err := json.Unmarshal([]byte(settings), &opts); err != nil {
		return err
	}
	if os.Getpid() != 1 {
		return errors.New("this command is for trueup bake --root to start")
	}
	ctx, _ := job.Listen(context.Background(), func() {})
	lend, err := enter(opts.Root, opts.Settings.Plan)
	if err != nil {
		return err
	}
	lines := json.NewEncoder(out)
	b := &baker{Options: opts, loaded: lend, send: func(e event.Event) {
		_ = lines.Encode(message{Event: &e}) // with nobody to tell, we are about to be killed
	}}
	return lines.Encode(message{Outcome: new(b.run(ctx, packed))})
}
