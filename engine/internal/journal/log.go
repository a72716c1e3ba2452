package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/statedir"
)

func (j *Journal) load() error {
	j.state = newState()
	torn, err := statedir.ReadLines(j.dir.Path(statedir.Journal), j.state.apply)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("read the journal: %w", err)
	case torn && j.lock != nil:
		return j.compact()
	}
	return nil
}

// write adds an entry. With durable, it is on the disk when write returns; without, it survives
// only our own death, which is enough for entries whose loss costs a needless restart at worst.
func (j *Journal) write(e entry, durable bool) error {
	j.mu.Lock()
	log, err := j.append(e)
	j.mu.Unlock()
	if err == nil && durable && log != nil {
		err = log.Sync() // outside the lock, so that neighbours share one flush
	}
	if err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}

func (j *Journal) append(e entry) (log *statedir.Log[entry], err error) {
	if j.lock != nil {
		if j.log == nil {
			j.log, err = statedir.OpenDurableLog[entry](j.dir.Path(statedir.Journal))
			if err != nil {
				return nil, err
			}
		}
		if err := j.log.Add(e); err != nil {
			return nil, err
		}
	}
	j.state.apply(e)
	return j.log, nil
}

// compact replaces the journal with the fewest entries that say the same.
func (j *Journal) compact() error {
	if j.log != nil {
		_ = j.log.Close() // what it holds is written anew below
		j.log = nil
	}
	if err := statedir.ReplaceLines(j.dir, j.dir.Path(statedir.Journal), j.state.entries()); err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}

// recover finishes with what a killed run left: temporary files go, and half-written ones go back.
func (j *Journal) recover(ctx context.Context) error {
	for _, change := range slices.Sorted(maps.Keys(j.state.running)) {
		if err := j.End(change); err != nil {
			return err
		}
	}
	w := host.NewWriter(j.reader, j)
	for _, path := range slices.Sorted(maps.Keys(j.state.temporary)) {
		if err := w.Remove(path); err != nil {
			event.Note(ctx, fmt.Sprintf("an earlier run left a temporary file behind: %v", err))
		} else if err := j.write(entry{Cleared: path}, false); err != nil {
			return err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(j.state.inPlace)) {
		// What is there now is kept too, in case someone has mended it since.
		now, err := j.Keep("recovery", []Target{{Path: path}})
		if err != nil {
			return err
		}
		if now[0].Kind == host.File {
			event.Note(ctx, "restoring "+path+", which an earlier run left half written")
			err = j.putBack(j.state.inPlace[path])
		} else {
			err = j.write(entry{Cleared: path}, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Temporary implements host.Journal.
func (j *Journal) Temporary(path string) (gone func(), err error) {
	// If the second entry is lost, the next run only looks for a file that is not there.
	return func() { _ = j.write(entry{Cleared: path}, false) }, j.write(entry{Temporary: path}, false)
}

// InPlace implements host.Journal.
func (j *Journal) InPlace(path string, write func() error) error {
	target := Target{Path: path}
	kept, err := j.backUp(target)
	if err != nil {
		return err
	}
	defer j.release(kept)
	before := kept[0]
	if err := j.write(entry{InPlace: &before}, true); err != nil {
		return err
	}
	if err := write(); err != nil {
		if now, lookErr := j.Describe(target); lookErr == nil && now.Same(before) {
			return errors.Join(err, j.write(entry{Cleared: path}, true))
		}
		return errors.Join(err, j.putBack(before))
	}
	return j.write(entry{Cleared: path}, true)
}

func (j *Journal) putBack(s Snapshot) error {
	if _, err := j.Content(s); err != nil {
		// Trying again would keep every later run from starting.
		return errors.Join(fmt.Errorf("%s may be half written, and %w", s.Path, err), j.write(entry{Cleared: s.Path}, true))
	}
	backup, err := os.Open(j.backupPath(s.Digest))
	if err == nil {
		defer backup.Close()
		err = host.Overwrite(s.Path, backup, s.attrs())
	}
	if err != nil {
		return fmt.Errorf("restore %s from %s: %w", s.Path, j.backupPath(s.Digest), err)
	}
	return j.write(entry{Cleared: s.Path}, true)
}
