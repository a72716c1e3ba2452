package journal

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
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
}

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
	// Undid is the id of the run that this one was the undoing of.
	Undid string
	Steps []Step
}

// Describe says how a path is, and keeps no copy of it.
func (j *Journal) Describe(t Target) (Snapshot, error) {
	// The content of a small file is worth a look even if only its attributes change.
	if info, err := j.reader.Stat(t.Path); err == nil && info.Size <= 1<<20 {
		t.AttrsOnly = false
	}
	s, err := j.snapshot(t, func(path string) (string, error) {
		f, err := j.reader.Open(path)
		if err != nil {
			return "", err
		}
		defer f.Close()
		hash := sha256.New()
		_, err = io.Copy(hash, f)
		return fmt.Sprintf("%x", hash.Sum(nil)), err
	})
	s.Within, _ = j.reader.RealDir(filepath.Dir(t.Path)) // it may be gone
	return s, err
}

// Same reports whether two snapshots agree in all that both tell.
func (s Snapshot) Same(other Snapshot) bool {
	if s.AttrsOnly || other.AttrsOnly {
		s.Digest = ""
		other.Digest = ""
	}
	if s.Kind == host.Symlink {
		s.Mode = other.Mode
	}
	if s.Within == "" || other.Within == "" {
		s.Within = other.Within
	}
	s.AttrsOnly = other.AttrsOnly
	s.Secret = other.Secret
	return s == other
}

// Record notes in the run's record what a resource has done to the paths that it gave to Keep.
func (j *Journal) Record(address string, targets []Target, made Made) error {
	for _, target := range targets {
		// One that cannot be read, as its owner may have wanted, counts as changed since.
		if after, err := j.Describe(target); err == nil {
			made.After = append(made.After, after)
		}
	}
	if _, err := j.note(recordLine{Address: address, Made: &made}, ".jsonl"); err != nil {
		return fmt.Errorf("record the run: %w", err)
	}
	return nil
}

// Undoing marks this run as the undoing of another.
func (j *Journal) Undoing(id string) { j.undid = id }

// Runs returns the records that are kept, the latest first.
func (j *Journal) Runs() (runs []Run, _ error) {
	entries, err := os.ReadDir(j.dir.Path(statedir.Runs))
	for _, entry := range slices.Backward(entries) {
		stem, isRecord := strings.CutSuffix(entry.Name(), ".jsonl")
		run := Run{ID: strings.TrimSuffix(stem, ".quiet")}
		if !isRecord || run.ID == j.runID {
			continue
		}
		run.Started, _ = time.Parse(runIDLayout, run.ID) // a file of another name has no time
		index := map[string]int{}
		_, err := statedir.ReadLines(j.dir.Path(statedir.Runs, entry.Name()), func(line recordLine) {
			if line.Report != nil {
				run.Path = line.Path
				run.Report = line.Report
				run.Undid = line.Undid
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
				delete(index, line.Address)
			}
		})
		err = unlessMissing(err)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, unlessMissing(err)
}
