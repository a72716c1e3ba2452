package host

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// A command goes on when the run that started it is killed. These let the next run find it, wait for it,
// and learn how it has ended.

// ProcessID identifies a process, also after its id has been given to another. It is a stored format.
type ProcessID struct {
	PID  int    `json:"pid"`
	Boot string `json:"boot"`
	// Start is when it started, in the kernel's words.
	Start string `json:"start"`
}

func processWithID(pid int) ProcessID {
	p := ProcessID{PID: pid, Boot: bootID()}
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // there is none once it has gone
	// The fields from the third on follow its name, which is in brackets and may hold anything.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	const state, start = 0, 19 // fields 3 and 22 of proc(5)
	if len(fields) > start && fields[state] != "Z" {
		p.Start = fields[start]
	}
	return p
}

// IsRunning reports whether the process has yet to end.
func (p ProcessID) IsRunning() bool { return p.Start != "" && processWithID(p.PID) == p }

// Await waits for the process to end. A stop request ends the wait. If ctx ends, so does the process's
// whole group, as that of our own command would.
func (p ProcessID) Await(ctx context.Context) error {
	for p.IsRunning() {
		if err := Wait(ctx, 50*time.Millisecond); err != nil {
			if ctx.Err() != nil && p.IsRunning() {
				endGroup(p.PID)
			}
			return err
		}
	}
	return nil
}

// Tracker follows the commands that are marked Tracked.
type Tracker struct {
	// Started is called as soon as one has started. If it fails, the command is ended.
	Started func(ProcessID) error
	// Receipt, if set, is a file for the command's exit code. Only a parent can learn that, so the
	// command runs below a shell that writes it.
	Receipt string
}

type trackerKey struct{}

// WithTracker returns a context in which t follows the commands that are marked Tracked.
func WithTracker(ctx context.Context, t Tracker) context.Context {
	return context.WithValue(ctx, trackerKey{}, t)
}

func trackerFor(ctx context.Context, c Command) Tracker {
	if t, ok := ctx.Value(trackerKey{}).(Tracker); ok && c.Tracked {
		return t
	}
	return Tracker{}
}

// The receipt is on descriptor 4. A script runs in a subshell, which keeps its $$ and $PPID.
const (
	writeReceipt       = ` 4>&-; set -- $?; echo "$1" >&4; exit "$1"`
	scriptWithReceipt  = readScript + `(` + runScript + `)` + writeReceipt
	programWithReceipt = `"$@"` + writeReceipt
)

var shellVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`) })

// addReceipt has cmd leave its exit code in the file. A program does not if a shell would drop part of its environment.
func addReceipt(cmd *exec.Cmd, c Command, receipt *os.File) {
	switch {
	case len(c.Argv) == 0:
		cmd.Args[len(cmd.Args)-1] = scriptWithReceipt
	case slices.ContainsFunc(cmd.Env, func(entry string) bool { return !shellVariable().MatchString(entry) }):
		return
	default:
		cmd.Args = slices.Concat([]string{"/bin/sh", "-c", programWithReceipt, "sh", cmd.Path}, c.Argv[1:])
		cmd.Path = cmd.Args[0]
		cmd.ExtraFiles = []*os.File{nil}
	}
	cmd.ExtraFiles = append(cmd.ExtraFiles, receipt)
}
