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
	"trueup/internal/job"
)

// With a root, this binary is started again as the first process of new namespaces, and moves into
// the image. No path leads out of there, and every mount and process ends with it.

// InsideCommand is the hidden command that is started so. It is given the Options as JSON and the states
// on standard input, and writes a line of JSON for each told.
const InsideCommand = "bake-inside"

type told struct {
	Event    *event.Event `json:"event,omitempty"`
	Manifest *Manifest    `json:"manifest,omitempty"`
}

func runInRoot(ctx context.Context, states io.Reader, opts Options, c job.Controls) (outcome Outcome) {
	fail := func(err error) Outcome { return opts.Fail(c, diag.Failure("Cannot enter "+opts.Root, err)) }
	root, err := filepath.Abs(opts.Root)
	if info, statErr := os.Stat(root); err != nil || statErr != nil || !info.IsDir() {
		return fail(errors.Join(err, statErr, errors.New("the root must be a directory")))
	}
	inner := opts
	inner.Root = root
	settings, _ := json.Marshal(inner) // it has only strings and bools
	cmd := exec.Command("/proc/self/exe", InsideCommand, string(settings))
	// These name places on the builder.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc([]string{"TRUEUP_", "TMP", "TEMP", "XDG_", "DBUS_", "SSH_AUTH_SOCK=", "NOTIFY_SOCKET="}, func(name string) bool { return strings.HasPrefix(entry, name) })
	}), "HOME=/root")
	var errs strings.Builder
	cmd.Stdin = states
	cmd.Stderr = &errs
	out, err := cmd.StdoutPipe()
	if err == nil {
		cmd.SysProcAttr, err = isolated()
	}
	// The child dies with the thread that has started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err == nil {
		err = cmd.Start()
	}
	if errors.Is(err, syscall.EPERM) {
		return fail(fmt.Errorf("%w; it takes root with CAP_SYS_ADMIN. In a step of a container's build, leave --root out", err))
	}
	if err != nil {
		return fail(err)
	}
	over := make(chan struct{})
	defer close(over)
	go func() {
		for _, request := range []<-chan struct{}{c.Stop, ctx.Done()} {
			select {
			case <-request:
				_ = cmd.Process.Signal(syscall.SIGTERM) // it may just have ended
			case <-over:
			}
		}
	}()

	for lines := json.NewDecoder(out); ; {
		var line told
		if lines.Decode(&line) != nil {
			break
		}
		outcome.Manifest = line.Manifest
		if line.Event != nil {
			c.Events(*line.Event)
			outcome.Report = line.Event.Report
		}
	}
	if err := cmd.Wait(); outcome.Report == nil {
		return fail(errors.Join(errors.New(strings.TrimSpace(strings.TrimPrefix(errs.String(), "Error: "))), err))
	}
	return outcome
}

// Inside is the command's work.
func Inside(settings string, states io.Reader, out io.Writer) error {
	var opts Options
	if err := json.Unmarshal([]byte(settings), &opts); err != nil {
		return err
	}
	if os.Getpid() != 1 {
		return errors.New("this command is for trueup bake --root to start")
	}
	ctx, interrupts := job.Listen(func() {})
	lend, err := enter(opts.Root, opts.Settings.Plan)
	if err != nil {
		return err
	}
	lines := json.NewEncoder(out)
	o := &oven{Options: opts, loaded: lend, controls: job.Controls{Stop: interrupts.Stop, Events: func(e event.Event) {
		_ = lines.Encode(told{Event: &e}) // with nobody to tell, we are about to be killed
	}}}
	return lines.Encode(told{Manifest: o.run(ctx, states).Manifest})
}
