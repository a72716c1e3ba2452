package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/internal/resource"
)

const (
	runsDir = "runs"
	// keptRuns is how many records are kept of runs that changed or failed, and how many of the
	// rest. They are counted apart, so that a timer's quiet runs never push out one that mattered.
	keptRuns    = 100
	quietSuffix = ".quiet.jsonl"
)

// recordLine is one line of a run's record: files that a resource was about to alter, or the end.
type recordLine struct {
	Address string     `json:"address,omitempty"`
	Before  []Snapshot `json:"before,omitempty"`

	Path string `json:"path,omitempty"`
	// Report leaves out the resources that were ok.
	Report *resource.Report `json:"report,omitempty"`
}

// newRunID sorts by time.
func newRunID() string { return time.Now().UTC().Format("20060102T150405.000000Z") }

// Keep backs up paths that a resource is about to alter, and notes them in the run's record.
func (j *Journal) Keep(address string, targets []Target) ([]Snapshot, error) {
	if len(targets) == 0 {
		return nil, nil
	}
	before := make([]Snapshot, len(targets))
	for i, target := range targets {
		var err error
		if before[i], err = j.Snapshot(target); err != nil {
			return nil, err
		}
	}
	record, err := j.note(recordLine{Address: address, Before: before}, ".jsonl")
	// Only a backup is worth a flush: without this line, nothing would lead to it.
	if err == nil && slices.ContainsFunc(before, func(s Snapshot) bool { return s.Digest != "" }) {
		err = record.file.Sync()
	}
	if err != nil {
		return nil, fmt.Errorf("record the run: %w", err)
	}
	return before, nil
}

func (j *Journal) note(line recordLine, suffix string) (*lines, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.record == nil {
		dir, err := j.subdir(runsDir)
		if err != nil {
			return nil, err
		}
		open := openDurableLines
		if suffix == quietSuffix {
			open = openLines
		}
		if j.record, err = open(filepath.Join(dir, j.runID+suffix)); err != nil {
			return nil, err
		}
	}
	return j.record, add(j.record, line)
}

// Finish ends the run's record with its report, and drops the oldest records.
func (j *Journal) Finish(path string, report resource.Report) error {
	if j.lock == nil {
		return nil
	}
	report.Resources = slices.DeleteFunc(slices.Clone(report.Resources), func(r resource.Result) bool { return r.Status == resource.OK })
	suffix := ".jsonl"
	if report.Success && report.Summary.Changed == 0 {
		suffix = quietSuffix
	}
	record, err := j.note(recordLine{Path: path, Report: &report}, suffix)
	if record != nil {
		err = errors.Join(err, record.file.Close())
	}
	if err = errors.Join(err, j.prune(), j.pruneCache()); err != nil {
		return fmt.Errorf("record the run: %w", err)
	}
	return nil
}

func (j *Journal) prune() error {
	dir := filepath.Join(j.dir, runsDir)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var (
		count   = map[bool]int{}
		kept    []string
		dropped bool
	)
	for _, entry := range slices.Backward(entries) {
		path, quiet := filepath.Join(dir, entry.Name()), strings.HasSuffix(entry.Name(), quietSuffix)
		if !strings.HasSuffix(path, ".jsonl") {
			continue
		}
		if count[quiet]++; count[quiet] > keptRuns && !strings.HasPrefix(entry.Name(), j.runID) {
			dropped = dropped || !quiet
			if err := os.Remove(path); err != nil {
				return err
			}
		} else if !quiet {
			kept = append(kept, path)
		}
	}
	if !dropped {
		return nil
	}
	return j.sweep(kept)
}

// sweep removes the backups that neither the given records nor the journal lead to.
func (j *Journal) sweep(records []string) error {
	needed := map[string]bool{}
	need := func(files ...Snapshot) {
		for _, file := range files {
			needed[file.Digest] = true
		}
	}
	for _, path := range records {
		if _, err := readLines(path, func(line recordLine) { need(line.Before...) }); err != nil {
			return err
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range j.state.entries() {
		for _, debt := range e.Owe {
			need(debt.Before...)
		}
		if e.Healthy != nil {
			need(e.Healthy.Files...)
		}
		if e.InPlace != nil {
			need(*e.InPlace)
		}
	}
	backups, err := os.ReadDir(filepath.Join(j.dir, backupsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, backup := range backups {
		if !needed[backup.Name()] {
			err = errors.Join(err, os.Remove(j.backupPath(backup.Name())))
		}
	}
	return err
}
