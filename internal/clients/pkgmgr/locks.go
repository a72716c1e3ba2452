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
	// maxRaces is how often someone may take a lock between our seeing it free and the manager's try.
	maxRaces = 20
)

// awaitLocks polls until held finds no holder. A lock is never broken: its holder may be mid-write.
func awaitLocks(ctx context.Context, h *host.Reader, held func() (path string, pid int)) error {
	_, bounded := ctx.Deadline()
	told := ""
	for began := time.Now(); ; {
		path, pid := held()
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

// recordLockHolder returns the first of the files that has an fcntl lock on it, and whose that is.
func recordLockHolder(paths ...string) (string, int) {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil { // the manager will have its own word on that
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
