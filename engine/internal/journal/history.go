package journal

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

// Made is what a resource's changes have left, and what they owed.
type Made struct {
	After []Snapshot `json:"after,omitempty"`
	// Beyond are the summaries of the changes that were not to files.
	Beyond   []string  `json:"beyond,omitempty"`
	Watchers []Watcher `json:"watchers,omitempty"`
	// Thing is the unit that the resource stands for, if it does.
	Thing *resource.Thing `json:"thing,omitempty"`
	// Ended are the things that those changes have brought to an end, such as a unit's process.
	Ended []resource.Thing `json:"ended,omitempty"`
	// Unreached are the paths that it has not altered after all. If they differ, that is somebody else's work.
	Unreached []string `json:"unreached,omitempty"`
}

func (m *Made) isUnreached(s Snapshot) bool { return slices.Contains(m.Unreached, s.Path) }

// Watcher is a resource that a change owed a refresh.
type Watcher struct {
	Debt
	// Standalone is how to refresh it without the states that it has come from, if that can be done.
	Standalone *resource.Declaration `json:"standalone,omitempty"`
	// Block is set only while an older record is read; see migrate.
	Block string `json:"block,omitempty"`
}

// Step is one resource's part in a run.
type Step struct {
	Address string
	Before  []Snapshot
	Made
}

// Run is the record of one run.
type Run struct {
	ID      string
	Started time.Time
	// Path names its states. It and Report are missing if the run was cut off, or is under way.
	Path   string
	Report *event.Report
	// Scope is nil for an undo, and in the records of earlier releases.
	Scope *Scope
	// Undid is the id of the run that this one was the undoing of.
	Undid string
	Steps []Step
	// Pruned are the things that it has taken back.
	Pruned []Owned
	// Quiet means that it succeeded and changed nothing. Stopped marks an undo that was asked to stop.
	Quiet, Stopped bool
	// Damage says what is wrong with its record, of which Steps has only the rest.
	Damage error
}

// Record notes in the run's record what a resource has done to the paths that it gave to Keep, and
// gives back the backups of those that it has left as they were.
func (j *Journal) Record(address string, before []Snapshot, made Made) error {
	var (
		unneeded []Snapshot
		moved    []string
	)
	for _, was := range before {
		if made.isUnreached(was) {
			unneeded = append(unneeded, was)
			continue
		}
		after, err := j.Describe(Target{Path: was.Path, AttrsOnly: was.AttrsOnly})
		if err != nil { // one that cannot be read, as its owner may have wanted, counts as changed since
			continue
		}
		made.After = append(made.After, after)
		j.noteWritten(was, after)
		if err := j.followOwned(was, after); err != nil {
			return err
		}
		if was.Digest == "" || was.interim {
			continue
		}
		untouched := after.Same(was)
		if untouched {
			unneeded = append(unneeded, was)
		}
		if untouched || after.Kind != host.File {
			moved = append(moved, was.Digest)
		}
	}
	j.release(unneeded)
	for _, digest := range moved {
		_ = j.finishMove(digest) // it serves as it is, and its hash is checked before use
	}
	if _, err := j.note(recordLine{Address: address, Made: &made}, recordSuffix); err != nil {
		return fmt.Errorf("record the run: %w", err)
	}
	return nil
}

// Undoing marks this run as the undoing of another. It does so at once, so that one which is killed is
// known for what it was.
func (j *Journal) Undoing(id string) error {
	j.undid = id
	if j.lock == nil {
		return nil
	}
	record, err := j.note(recordLine{Undid: id}, recordSuffix)
	if err == nil {
		err = record.Sync()
	}
	if err != nil {
		return fmt.Errorf("record the run: %w", err)
	}
	return nil
}

// MarkStopped says that this undo was asked to stop before it was done.
func (j *Journal) MarkStopped() { j.stopped = true }

// Runs returns the records of the other runs, the latest first.
func (j *Journal) Runs() ([]Run, error) {
	return j.readRuns(func(id string) bool { return id != j.runID })
}

// RunsSince returns the records of the run with the given id and of all later ones, this one included,
// the latest first. For "" that is this one alone.
func (j *Journal) RunsSince(first string) ([]Run, error) {
	return j.readRuns(func(id string) bool { return id == j.runID || (first != "" && id >= first) })
}

func (j *Journal) readRuns(wanted func(id string) bool) (runs []Run, _ error) {
	entries, err := os.ReadDir(j.dir.Path(statedir.Runs))
	for _, entry := range slices.Backward(entries) {
		id, isRecord := idOf(entry.Name())
		if !isRecord || !wanted(id) {
			continue
		}
		run, err := readRun(j.dir.Path(statedir.Runs, entry.Name()))
		switch {
		case errors.Is(err, statedir.ErrDamaged):
			run.Damage = err
		case unlessMissing(err) != nil:
			return nil, err
		}
		run.ID = id
		run.Quiet = strings.HasSuffix(entry.Name(), quietSuffix)
		run.Started, _ = time.Parse(runIDLayout, id) // a file of another name has no time
		runs = append(runs, run)
	}
	return runs, unlessMissing(err)
}

func readRun(path string) (run Run, err error) {
	index := map[string]int{}
	_, err = statedir.ReadLines(path, func(line recordLine) {
		run.Undid = cmp.Or(line.Undid, run.Undid)
		run.Scope = cmp.Or(line.Scope, run.Scope)
		if line.Report != nil {
			run.Path = line.Path
			run.Report = line.Report
			run.Stopped = line.Stopped
		}
		if line.Pruned != nil {
			run.Pruned = append(run.Pruned, line.Pruned.renamed(statedir.LoadName))
		}
		if line.Address == "" {
			return
		}
		// A retry or a rollback is a step of its own.
		i, open := index[line.Address]
		if !open || line.Before != nil {
			i = len(run.Steps)
			run.Steps = append(run.Steps, Step{Address: line.Address, Before: line.Before})
		}
		index[line.Address] = i
		if line.Made != nil {
			line.Made.migrate()
			run.Steps[i].Made = *line.Made
			run.Steps[i].Before = slices.DeleteFunc(run.Steps[i].Before, line.Made.isUnreached)
			delete(index, line.Address)
		}
	})
	return run, err
}
