// Package journal is a run's part of the state directory: what is owed, what a killed run left
// unfinished, the record of each run with its backups, and the memos of resources.
package journal

import (
	"context"
	"errors"
	"io"
	"sync"

	"trueup/internal/host"
	"trueup/internal/statedir"
)

// Journal is an open state directory. It is safe for concurrent use.
type Journal struct {
	dir    statedir.Dir
	reader *host.Reader

	// lock is nil for a plan, whose entries stay in memory.
	lock io.Closer

	mu     sync.Mutex
	state  *state
	log    *statedir.Log[entry]      // opened on the first entry
	record *statedir.Log[recordLine] // opened on the first change
	runID  string
	// undid is the run that this one undoes, and stopped means that it was asked to stop before it had.
	undid   string
	stopped bool
	// isRepair means that a watch has started the run, for drift.
	isRepair bool
	scope    *Scope

	added added
	owned lazyRegister
}

// Peek reads the journal for a plan. Nothing is written, not even the directory.
func Peek(dir statedir.Dir, h *host.Reader) (*Journal, error) {
	j := &Journal{dir: dir, reader: h}
	if err := j.load(); err != nil {
		return nil, err
	}
	j.state.closeInterrupted()
	return j, nil
}

// Open takes the lock, waiting for any other run, and clears up after one that was killed.
// purpose is what a run that has to wait for this one will be told.
func Open(ctx context.Context, dir statedir.Dir, h *host.Reader, purpose string) (*Journal, error) {
	lock, err := dir.Lock(ctx, purpose)
	if err != nil {
		return nil, err
	}
	j := &Journal{dir: dir, reader: h, lock: lock, runID: newRunID()}
	j.added.uses = map[string]int{}
	j.added.written = map[string]string{}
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

// Close writes the journal in its shortest form, and releases the lock.
func (j *Journal) Close() error {
	if j.lock == nil {
		return nil
	}
	defer j.lock.Close()
	var err error
	if j.owned.register != nil {
		err = j.owned.register.Flush()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.log == nil {
		return err
	}
	return errors.Join(err, j.compact())
}

// Dir is the state directory that the journal is in.
func (j *Journal) Dir() statedir.Dir { return j.dir }
