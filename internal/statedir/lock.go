package statedir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"trueup/internal/event"
	"trueup/internal/host"
)

// The kernel frees a lock when its holder dies, so none is ever stale.

// ErrLocked is what TryLock returns if another process has the lock.
var ErrLocked = errors.New("another process has the lock")

// holder is what the lock file says of the run that has it.
type holder struct {
	Header
	PID     int       `json:"pid"`
	User    string    `json:"user,omitempty"`
	Purpose string    `json:"purpose"`
	Since   time.Time `json:"since"`
}

// Lock makes the directory, waits for any other run that has it, and empties its scratch part.
// purpose is what a run that has to wait for this one will be told.
func (d Dir) Lock(ctx context.Context, purpose string) (io.Closer, error) {
	if err := d.MakePrivate(); err != nil {
		return nil, fmt.Errorf("open the state directory: %w", err)
	}
	path := d.Path(Lock)
	f, err := waitForLock(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("take the lock %s: %w", path, err)
	}
	me := holder{PID: os.Getpid(), User: os.Getenv("SUDO_USER"), Purpose: purpose, Since: time.Now()}
	me.stamp()
	// This is a courtesy to those who wait, and a full disk must not stop the run that frees it.
	if f.Truncate(0) == nil {
		_ = json.NewEncoder(f).Encode(me)
	}
	if err := os.RemoveAll(d.Path(Scratch)); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// TryLock takes the lock of a part that is used while runs come and go, as Boot is. It does not wait.
func (d Dir) TryLock(part Part) (io.Closer, error) { return TryLockIn(d.Path(part)) }

// TryLockIn is TryLock for any directory of trueup's own.
func TryLockIn(dir string) (io.Closer, error) {
	f, err := tryLock(filepath.Join(dir, string(Lock)))
	if err != nil {
		return nil, err
	}
	return f, nil
}

func tryLock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		return f, nil
	}
	_ = f.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, ErrLocked
	}
	return nil, err
}

func waitForLock(ctx context.Context, path string) (*os.File, error) {
	announced := 0
	for {
		f, err := tryLock(path)
		if !errors.Is(err, ErrLocked) {
			return f, err
		}
		var other holder
		if found, _ := Read(path, &other); found && other.PID != announced { // it may be half written
			announced = other.PID
			event.Note(ctx, "waiting for another run: "+other.String())
		}
		if err := host.Wait(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (h holder) String() string {
	by := ""
	if h.User != "" {
		by = " by " + h.User
	}
	return fmt.Sprintf("pid %d (%s), started%s at %s", h.PID, h.Purpose, by, h.Since.Local().Format(time.TimeOnly))
}
