// Package journal is what trueup keeps on disk between runs:
//
//	lock             who is running
//	journal.jsonl    what is owed, and what a killed run left unfinished
//	runs/ID.jsonl    what each run replaced, and how it ended
//	backups/v1/HASH  the content of replaced files
//	memos/HASH.jsonl what a resource needs to know of its earlier runs
//	pause.jsonl      why runs are held, if they are
//	cache/v1/NAME    downloads that are unfinished, or not yet unpacked
//
// The first line of each JSON file holds its format version. A backup or a download is the
// file's own bytes, so its version is in its path.
package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"trueup/internal/host"
)

const formatVersion = 1

// Journal is the state directory. It is safe for concurrent use.
type Journal struct {
	dir    string
	reader *host.Reader

	// lock is nil for a plan, whose entries stay in memory.
	lock *os.File

	mu     sync.Mutex
	state  *state
	log    *lines // opened on the first entry
	record *lines // opened on the first change
	runID  string
	undid  string
}

// DefaultDir is /var/lib/trueup for root, and the XDG state directory for other users.
func DefaultDir() (string, error) {
	if os.Geteuid() == 0 {
		return "/var/lib/trueup", nil
	}
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "trueup"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find a state directory: %w; name one with --state-dir", err)
	}
	return filepath.Join(home, ".local", "state", "trueup"), nil
}

// Peek reads the journal for a plan. Nothing is written, not even the directory.
func Peek(dir string, h *host.Reader) (*Journal, error) {
	j := &Journal{dir: dir, reader: h}
	if err := j.load(); err != nil {
		return nil, err
	}
	j.state.closeInterrupted()
	return j, nil
}

// Open takes the lock, waiting for any other run, and clears up after one that was killed.
// purpose is what a run that has to wait for this one will be told.
func Open(ctx context.Context, dir string, h *host.Reader, purpose string) (*Journal, error) {
	if err := MakePrivate(dir, h); err != nil {
		return nil, fmt.Errorf("open the state directory: %w", err)
	}
	lock, err := takeLock(ctx, filepath.Join(dir, "lock"), h, purpose)
	if err != nil {
		return nil, err
	}
	j := &Journal{dir: dir, reader: h, lock: lock, runID: newRunID()}
	err = j.load()
	if err == nil {
		err = j.recover(ctx)
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return j, nil
}

// MakePrivate makes sure that nobody else can read the backups, or plant a journal for us to act on.
func MakePrivate(dir string, h *host.Reader) error {
	resolved, err := h.RealDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
			return err
		}
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := syncDir(filepath.Dir(dir)); err != nil {
			return err
		}
		resolved, err = h.RealDir(dir)
	}
	if err != nil {
		return err
	}
	info, err := h.Stat(resolved)
	switch {
	case err != nil:
		return err
	case info.UID != os.Geteuid():
		return fmt.Errorf("%s belongs to user %d; name one of your own with --state-dir", dir, info.UID)
	case info.Mode&0o077 == 0:
		return nil
	}
	// Closing up a directory that is in use for something else, such as /tmp, would do harm.
	names, err := h.List(resolved)
	for _, name := range names {
		if !slices.Contains([]string{"lock", logName, runsDir, "backups", memosDir, "cache", "resume", "sources", "first-boot", pauseName, scratchName}, name) {
			return fmt.Errorf("%s is open to other users and holds other files; name a directory of its own with --state-dir", dir)
		}
	}
	return errors.Join(err, os.Chmod(resolved, 0o700))
}

// Dir returns the state directory.
func (j *Journal) Dir() string { return j.dir }

// Close writes the journal in its shortest form, and releases the lock.
func (j *Journal) Close() error {
	if j.lock == nil {
		return nil
	}
	defer j.lock.Close()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.log == nil {
		return nil
	}
	return j.compact()
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// subdir makes a directory within the state directory, durably.
func (j *Journal) subdir(name string) (string, error) {
	dir := filepath.Join(j.dir, name)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return dir, errors.Join(syncDir(filepath.Dir(dir)), syncDir(j.dir))
}
