package pkgmgr

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"trueup/internal/event"
	"trueup/internal/host"
)

const (
	// lockPatience is how long to wait for a lock, unless the resource has a timeout of its own.
	lockPatience = 15 * time.Minute
	// maxRaces is how often a command is tried again because another process took the lock just
	// after we saw it free.
	maxRaces = 20
)

// lockFinder returns one of a manager's locks that is held, and by which process. The path is "" if
// all are free.
type lockFinder func() (path string, pid int)

// await polls until all locks are free. A lock is never broken: its holder may be mid-write.
func (find lockFinder) await(ctx context.Context) error {
	_, bounded := ctx.Deadline()
	told := ""
	began := time.Now()
	for {
		path, pid := find()
		if path == "" {
			return nil
		}
		holder := fmt.Sprintf("%s, which %s holds", path, describeProcess(pid))
		if holder != told {
			told = holder
			event.Note(ctx, "waiting for "+holder)
		}
		if !bounded && time.Since(began) > lockPatience {
			return fmt.Errorf("gave up after %s of waiting for %s", lockPatience, holder)
		}
		if err := host.Wait(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("wait for %s: %w", holder, err)
		}
	}
}

func describeProcess(pid int) string {
	if pid <= 0 { // in another namespace, or a lock of an open file rather than a process
		return "another process"
	}
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)) // it may have just gone
	return fmt.Sprintf("pid %d (%s)", pid, strings.TrimSpace(string(name)))
}

// recordLockHolder returns the first of the files that has an fcntl lock on it, and the holder's pid.
func recordLockHolder(paths ...string) (string, int) {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil { // the manager reports that itself, if it matters
			continue
		}
		lock := unix.Flock_t{Type: unix.F_WRLCK}
		err = unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock)
		_ = f.Close()
		if err == nil && lock.Type != unix.F_UNLCK {
			return path, int(lock.Pid)
		}
	}
	return "", 0
}

// isAlive reports whether a process exists and is no zombie.
func isAlive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}
