package journal

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/internal/event"
	"trueup/internal/statedir"
)

const (
	// keptRuns is how many records are kept of runs that changed or failed, and how many of the
	// rest. They are counted apart, so that a timer's quiet runs never push out one that mattered.
	keptRuns     = 100
	recordSuffix = ".jsonl"
	quietSuffix  = ".quiet" + recordSuffix
	runIDLayout  = "20060102T150405.000000Z"
	// keptBytes bounds the backups too, but those of the latest run that has any are always kept.
	keptBytes = 1 << 30
)

// recordLine is one line of a run's record: files that a resource was about to alter, what it then
// made of them, or the end. That of an undo starts with a line that has only Undid.
type recordLine struct {
	Address string     `json:"address,omitempty"`
	Before  []Snapshot `json:"before,omitempty"`
	Made    *Made      `json:"made,omitempty"`
	// Pruned is a thing that the run has taken back, as it was owned.
	Pruned *Owned `json:"pruned,omitempty"`

	Scope   *Scope `json:"scope,omitempty"`
	Path    string `json:"path,omitempty"`
	Undid   string `json:"undid,omitempty"`
	Stopped bool   `json:"stopped,omitempty"`
	// Report leaves out the resources that were ok.
	Report *event.Report `json:"report,omitempty"`
}

// newRunID returns an id that sorts by time.
func newRunID() string { return time.Now().UTC().Format(runIDLayout) }

// Keep backs up paths that a resource is about to alter, and notes them in the run's record.
func (j *Journal) Keep(address string, targets []Target) ([]Snapshot, error) {
	if len(targets) == 0 {
		return nil, nil
	}
	before, err := j.backUp(targets...)
	if err != nil {
		return nil, err
	}
	record, err := j.note(recordLine{Address: address, Before: before}, recordSuffix)
	// Only a backup is worth a flush: without this line, nothing would lead to it.
	if err == nil && slices.ContainsFunc(before, func(s Snapshot) bool { return s.Digest != "" }) {
		err = record.Sync()
	}
	if err != nil {
		j.release(before)
		return nil, fmt.Errorf("record the run: %w", err)
	}
	return before, nil
}

func (j *Journal) note(line recordLine, suffix string) (*statedir.Log[recordLine], error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.record == nil {
		dir, err := j.dir.MakeSubdir(statedir.Runs)
		if err != nil {
			return nil, err
		}
		line.Scope = j.scope
		open := statedir.OpenDurableLog[recordLine]
		if suffix == quietSuffix {
			open = statedir.OpenLog[recordLine]
		} else if j.isRepair {
			suffix = repairSuffix
		}
		j.record, err = open(filepath.Join(dir, j.runID+suffix))
		if err != nil {
			return nil, err
		}
	}
	return j.record, j.record.Add(line)
}

// Finish ends the run's record with its report, and drops the oldest records.
func (j *Journal) Finish(path string, report event.Report) error {
	if j.lock == nil {
		return nil
	}
	report.Resources = slices.DeleteFunc(slices.Clone(report.Resources), func(r event.Result) bool { return r.Status == event.OK })
	suffix := recordSuffix
	if report.Success && report.Summary.Changed == 0 {
		suffix = quietSuffix
	}
	record, err := j.note(recordLine{Path: path, Undid: j.undid, Stopped: j.stopped, Report: &report}, suffix)
	if record != nil {
		err = errors.Join(err, record.Close())
	}
	err = errors.Join(err, j.prune(), j.pruneCache())
	if err != nil {
		return fmt.Errorf("record the run: %w", err)
	}
	return nil
}

// prune drops the oldest records, and the backups that only they led to.
func (j *Journal) prune() error {
	dir := j.dir.Path(statedir.Runs)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var (
		quiet, eventful int
		kept            []string // the eventful records that stay, the latest first
		dropped         bool
	)
	repairsLeft := repairsToKeep(entries)
	for _, entry := range slices.Backward(entries) {
		name := entry.Name()
		path := filepath.Join(dir, name)
		isOwn := strings.HasPrefix(name, j.runID)
		switch {
		case strings.HasSuffix(name, quietSuffix):
			quiet++
			if quiet <= keptRuns || isOwn {
				continue
			}
		case strings.HasSuffix(name, repairSuffix):
			repairsLeft--
			if repairsLeft >= 0 || isOwn {
				kept = append(kept, path)
				continue
			}
			dropped = true
		case strings.HasSuffix(name, recordSuffix):
			eventful++
			if eventful <= keptRuns || isOwn {
				kept = append(kept, path)
				continue
			}
			dropped = true
		default:
			continue
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	// The backups need a look only if a record has gone, or this run may have added some.
	if !dropped && (len(kept) == 0 || !strings.Contains(kept[0], j.runID)) {
		return nil
	}
	return j.sweep(kept, dropped)
}

// backupSizes returns the size of each backup, and of all.
func (j *Journal) backupSizes() (sizes map[string]int64, total int64, _ error) {
	backups, err := os.ReadDir(j.dir.Path(statedir.Backups, layout))
	sizes = map[string]int64{}
	for _, backup := range backups {
		if info, err := backup.Info(); err == nil {
			sizes[backup.Name()] = info.Size()
			total += info.Size()
		}
	}
	return sizes, total, unlessMissing(err)
}

// sweep drops the oldest of the given records whose backups are too large to keep, and removes the
// backups that neither the others nor the journal lead to.
func (j *Journal) sweep(records []string, dropped bool) error {
	sizes, total, err := j.backupSizes()
	if err != nil || (!dropped && total <= keptBytes) {
		return err
	}
	needed := map[string]bool{}
	held := int64(0)
	for _, path := range records {
		own := map[string]bool{}
		more := int64(0)
		_, err := statedir.ReadLines(path, func(line recordLine) {
			if line.Pruned != nil && line.Pruned.Before != nil {
				line.Before = append(line.Before, *line.Pruned.Before)
			}
			for _, file := range line.Before {
				if !needed[file.Digest] && !own[file.Digest] {
					own[file.Digest] = true
					more += sizes[file.Digest]
				}
			}
		})
		if errors.Is(err, statedir.ErrDamaged) { // the rest of it still leads to its backups
			err = nil
		}
		if err == nil && held > 0 && more > 0 && held+more > keptBytes {
			err = os.Remove(path)
		} else {
			maps.Copy(needed, own)
			held += more
		}
		if err != nil {
			return err
		}
	}
	register, err := j.Register()
	if err != nil {
		return err
	}
	maps.Copy(needed, register.originals())
	maps.Copy(needed, j.neededByJournal())
	for digest := range sizes {
		if !needed[digest] {
			err = errors.Join(err, os.Remove(j.backupPath(digest)))
		}
	}
	return err
}

// neededByJournal returns the digests of the backups that a rollback or a recovery may use.
func (j *Journal) neededByJournal() map[string]bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	needed := map[string]bool{}
	for _, debts := range j.state.debts {
		for _, debt := range debts {
			for _, file := range debt.Before {
				needed[file.Digest] = true
			}
		}
	}
	for _, byKey := range j.state.healthy {
		for _, file := range byKey {
			needed[file.Digest] = true
		}
	}
	for _, file := range j.state.inPlace {
		needed[file.Digest] = true
	}
	return needed
}
