package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process is a process that runs on the machine.
type Process struct {
	PID, Parent int
	// Name is its program's, cut to 15 bytes.
	Name string

	// uids are its real, effective and saved user ids.
	uids []int
	// nested means that it is in a PID namespace below ours.
	nested bool
}

func (p Process) String() string { return fmt.Sprintf("%s (%d)", p.Name, p.PID) }

func (p Process) path(name string) string { return filepath.Join("/proc", strconv.Itoa(p.PID), name) }

// readProcess reports false for a process that has ended, even if it is yet to be reaped.
func readProcess(pid int) (Process, bool) {
	p := Process{PID: pid}
	status, err := os.ReadFile(p.path("status"))
	zombie := false
	for line := range strings.Lines(string(status)) {
		key, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		switch key {
		case "Name":
			p.Name = value
		case "State":
			zombie = strings.HasPrefix(value, "Z") || strings.HasPrefix(value, "X")
		case "Threads": // the first thread can end before the others
			zombie = zombie && value == "1"
		case "NSpid":
			p.nested = len(strings.Fields(value)) > 1
		case "PPid":
			p.Parent, _ = strconv.Atoi(value) // the kernel writes numbers
		case "Uid":
			p.uids = make([]int, 3)
			_, err = fmt.Sscan(value, &p.uids[0], &p.uids[1], &p.uids[2])
		}
	}
	return p, err == nil && p.uids != nil && !zombie
}

// Arguments returns the process's command line, or nothing if it has ended.
func (p Process) Arguments() []string {
	line, _ := os.ReadFile(p.path("cmdline"))
	return strings.FieldsFunc(string(line), func(c rune) bool { return c == 0 })
}

// isApart reports whether an entry of /proc, such as the root or a namespace, is known to differ from our own.
func (p Process) isApart(name string) bool {
	theirs, errTheirs := os.Stat(p.path(name))
	ours, errOurs := os.Stat("/proc/self/" + name)
	return errTheirs == nil && errOurs == nil && !os.SameFile(theirs, ours)
}

// inContainer reports whether the process belongs to another system, whose accounts are not ours.
// A login that is confined to a directory, as for SFTP, does not.
func (p Process) inContainer() bool {
	if p.nested {
		return true
	}
	if !p.isApart("root") {
		return false
	}
	cgroups, _ := os.ReadFile(p.path("cgroup")) // it may have ended
	inSession := strings.Contains(string(cgroups), fmt.Sprintf("/user-%d.slice/session-", p.uids[0]))
	return !inSession && !slices.Contains(p.loginUID(), p.uids[0])
}

// loginUID returns the user whose login started the process, if the kernel has noted one.
func (p Process) loginUID() []int {
	text, _ := os.ReadFile(p.path("loginuid")) // a kernel without auditing has none
	uid, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || uid == 1<<32-1 {
		return nil
	}
	return []int{int(uid)}
}

// Processes lists the processes that match, other than those in containers. An image has none.
func (r *Reader) Processes(match func(Process) bool) ([]Process, error) {
	if r.IsImage() {
		return nil, nil
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("list the processes: %w", err)
	}
	var found []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if p, alive := readProcess(pid); alive && match(p) && !p.inContainer() {
			found = append(found, p)
		}
	}
	return found, nil
}

// ProcessesOf lists a user's Processes.
func (r *Reader) ProcessesOf(uid int) ([]Process, error) {
	return r.Processes(func(p Process) bool { return slices.Contains(p.uids, uid) })
}

// CameThrough reports whether this process descends from one of a user's, or from their login or sudo.
func (r *Reader) CameThrough(user *User) bool {
	self, alive := readProcess(os.Getpid())
	for p := self; alive && !p.inContainer(); p, alive = readProcess(p.Parent) {
		// The builder's accounts are not those of an image that has a root of its own.
		if slices.Contains(p.uids, user.UID) && !p.isApart("root") {
			return true
		}
	}
	if r.IsImage() {
		return false
	}
	return slices.Contains(self.loginUID(), user.UID) || os.Getenv("SUDO_USER") == user.Name || os.Getenv("DOAS_USER") == user.Name
}

// InheritedVariable returns a variable of this process's environment, or else of the nearest ancestor's that has it, as sudo's does.
func InheritedVariable(name string) string {
	for p, alive := readProcess(os.Getpid()); alive; p, alive = readProcess(p.Parent) {
		environ, _ := os.ReadFile(p.path("environ")) // another user's may not be read
		for entry := range strings.SplitSeq(string(environ), "\x00") {
			if value, isIt := strings.CutPrefix(entry, name+"="); isIt {
				return value
			}
		}
	}
	return ""
}

// EndProcessesOf asks a user's Processes to end, and kills those that have not after a grace period.
func (w *Writer) EndProcessesOf(ctx context.Context, uid int) error {
	const grace = 5 * time.Second
	var left []Process
	// The last round is for what was started during the one before.
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGKILL} {
		found, err := w.ProcessesOf(uid)
		if err != nil || found == nil {
			return err
		}
		for _, p := range found {
			if err := p.signal(signal); err != nil {
				return fmt.Errorf("end %s: %w", p, err)
			}
		}
		left, err = awaitEnd(ctx, found, grace)
		if err != nil {
			return err
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("%s does not end when it is killed", left[0])
	}
	return nil
}

// runs reports whether the process is still there, and its id has not passed to another user's.
func (p Process) runs() bool {
	now, alive := readProcess(p.PID)
	return alive && slices.Equal(now.uids, p.uids)
}

func (p Process) signal(signal syscall.Signal) error {
	handle, err := os.FindProcess(p.PID) // from here on, the id cannot come to mean another process
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if !p.runs() {
		return nil
	}
	err = handle.Signal(signal)
	if err == nil && signal == syscall.SIGTERM {
		_ = handle.Signal(syscall.SIGCONT) // a stopped job cannot react otherwise
	}
	if errors.Is(err, os.ErrProcessDone) {
		return nil
	}
	return err
}

// awaitEnd returns the processes that still run when the time is up.
func awaitEnd(ctx context.Context, all []Process, limit time.Duration) ([]Process, error) {
	deadline := time.Now().Add(limit)
	for {
		all = slices.DeleteFunc(all, func(p Process) bool { return !p.runs() })
		if len(all) == 0 || time.Now().After(deadline) {
			return all, nil
		}
		if err := Sleep(ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
	}
}
