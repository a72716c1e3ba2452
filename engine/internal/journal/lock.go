package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"trueup/internal/event"
	"trueup/internal/host"
)

// holder is what the lock file says of the run that has it.
type holder struct {
	FormatVersion int       `json:"format_version"`
	PID           int       `json:"pid"`
	User          string    `json:"user,omitempty"`
	Purpose       string    `json:"purpose"`
	Since         time.Time `json:"since"`
}

// takeLock waits for the lock. The kernel frees it when its holder dies, so it is never stale.
func takeLock(ctx context.Context, path string, h *host.Reader, purpose string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, fmt.Errorf("take the lock: %w", err)
	}
	var announced holder
	for err == nil {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			me := holder{formatVersion, os.Getpid(), os.Getenv("SUDO_USER"), purpose, time.Now()}
			// This is a courtesy to those who wait, and a full disk must not stop the run that frees it.
			if f.Truncate(0) == nil {
				_ = json.NewEncoder(f).Encode(me)
			}
			return f, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		var other holder
		if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &other) == nil && other.PID != announced.PID {
			announced = other
			event.Note(ctx, "waiting for another run: "+other.String())
		}
		err = host.Wait(ctx, 50*time.Millisecond)
	}
	_ = f.Close()
	return nil, fmt.Errorf("take the lock %s: %w", path, err)
}

func (h holder) String() string {
	by := ""
	if h.User != "" {
		by = " by " + h.User
	}
	return fmt.Sprintf("pid %d (%s), started%s at %s", h.PID, h.Purpose, by, h.Since.Local().Format(time.TimeOnly))
}
