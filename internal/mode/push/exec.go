package push

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strings"
	"time"

	"trueup/internal/host"
	"trueup/internal/ui/report"
)

// Command is what `trueup exec` runs. Its texts are bytes, since JSON would alter what is not UTF-8.
type Command struct {
	// One word is shell, and several are a program and its arguments.
	Words   [][]byte      `json:"words"`
	Timeout time.Duration `json:"timeout"`
	// Limit is how many bytes are kept from the end of each stream.
	Limit int `json:"limit"`
}

// outputLimit shares the workstation's memory among the hosts.
func outputLimit(hosts int) int { return min(max(32<<20/hosts, 64<<10), 4<<20) }

// commandOutcome is report.CommandOutput as it travels.
type commandOutcome struct {
	ExitCode  *int   `json:"exit_code"`
	Stdout    []byte `json:"stdout"`
	Stderr    []byte `json:"stderr"`
	StdoutCut bool   `json:"stdout_cut"`
	StderrCut bool   `json:"stderr_cut"`
}

func (o commandOutcome) output() *report.CommandOutput {
	return &report.CommandOutput{ExitCode: o.ExitCode, Stdout: string(o.Stdout), Stderr: string(o.Stderr), StdoutCut: o.StdoutCut, StderrCut: o.StderrCut}
}

// run runs the command on the target, in the home directory and with no input.
func (c *Command) run(ctx context.Context) answer {
	ctx, cancel := host.UntilStopped(ctx)
	defer cancel()
	if c.Timeout > 0 {
		var release context.CancelFunc
		ctx, release = context.WithTimeout(ctx, c.Timeout)
		defer release()
	}
	command := host.Command{Limit: c.Limit, Dir: homeDir(), Quiet: true}
	if len(c.Words) == 1 {
		command.Script = string(c.Words[0])
	} else {
		for _, word := range c.Words {
			command.Argv = append(command.Argv, string(word))
		}
	}
	h := host.NewReader()
	defer h.Close()
	out, err := h.Run(ctx, command)

	stdout, stderr := out.Kept()
	got := answer{Outcome: commandOutcome{Stdout: []byte(stdout), Stderr: []byte(stderr), StdoutCut: out.Cut, StderrCut: out.StderrCut}}
	got.Outcome.ExitCode, got.Error = c.ending(ctx, out.Code, err)
	return got
}

// ending returns the exit code, or says why there is none. A program that cannot be started gets a shell's codes.
func (c *Command) ending(ctx context.Context, code int, err error) (*int, string) {
	const cannotRun, notFound = 126, 127
	died, isSignal := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return &code, ""
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, fmt.Sprintf("it took longer than --timeout %s, and was ended", c.Timeout)
	case ctx.Err() != nil:
		return nil, "it was interrupted, and was ended"
	case isSignal:
		return nil, "it died of the signal: " + strings.TrimPrefix(died.Error(), "signal: ")
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, os.ErrNotExist):
		return new(notFound), err.Error()
	}
	return new(cannotRun), err.Error()
}

// homeDir returns that of the user we run as, or "" if there is none to enter.
func homeDir() string {
	me, err := user.Current()
	if err != nil {
		return ""
	}
	if _, err := os.Stat(me.HomeDir + "/."); err != nil {
		return ""
	}
	return me.HomeDir
}
