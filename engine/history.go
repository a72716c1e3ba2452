package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/statedir"
)

// Past is an earlier run.
type Past struct {
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	// States names what it ran.
	States string `json:"states,omitempty"`
	// Undid and UndoneBy are ids of other runs.
	Undid    string `json:"undid,omitempty"`
	UndoneBy string `json:"undone_by,omitempty"`
	// Paths are those that it left altered, or was about to alter.
	Paths []string `json:"paths"`
	// Report lacks the resources that were ok. There is none if the run was cut off, or is under way.
	Report *event.Report `json:"report"`
}

// History returns the runs that a state directory has kept, the latest first.
func History(dir statedir.Dir) ([]Past, error) {
	h := host.NewReader()
	defer h.Close()
	j, err := journal.Peek(dir, h)
	if err != nil {
		return nil, err
	}
	runs, err := j.Runs()
	return summarize(runs), err
}

func summarize(runs []journal.Run) []Past {
	all := []Past{}
	undoneBy := map[string]string{}
	for _, run := range runs {
		past := Past{
			ID: run.ID, Started: run.Started, States: run.Path,
			Undid: run.Undid, UndoneBy: undoneBy[run.ID], Paths: []string{}, Report: run.Report,
		}
		if run.Undid != "" && run.Report.Success && past.UndoneBy == "" {
			undoneBy[run.Undid] = run.ID
		}
		for _, a := range alterations(run) {
			if a.after == nil || !a.after.Same(a.before) {
				past.Paths = append(past.Paths, a.before.Path)
			}
		}
		slices.Sort(past.Paths)
		all = append(all, past)
	}
	return all
}

// Pick returns the index of the run whose id starts with a text. For "", it is the latest that has
// altered files and has not been undone, and is no undo itself.
func Pick(runs []Past, id string) (int, error) {
	fits := func(p Past) bool { return strings.HasPrefix(p.ID, id) }
	if id == "" {
		fits = func(p Past) bool { return len(p.Paths) > 0 && p.Undid == "" && p.UndoneBy == "" }
	}
	switch i := slices.IndexFunc(runs, fits); {
	case i < 0 && id == "":
		return 0, errors.New("no run that is kept has files left to restore")
	case i < 0:
		return 0, fmt.Errorf("there is no run %s; trueup history lists them", id)
	case id != "" && slices.ContainsFunc(runs[i+1:], fits):
		return 0, fmt.Errorf("several runs start with %s; give more of the id", id)
	default:
		return i, nil
	}
}

// alteration is all that a run did to one path.
type alteration struct {
	address string
	before  journal.Snapshot
	// after is nil if the run was cut off before it could tell.
	after    *journal.Snapshot
	watchers []journal.Watcher
}

// alterations folds the steps of a run by path, in the order that each path was first altered.
func alterations(past journal.Run) (all []*alteration) {
	byPath := map[string]*alteration{}
	for _, step := range past.Steps {
		for _, before := range step.Before {
			a := byPath[before.Path]
			if a == nil {
				a = &alteration{address: step.Address, before: before}
				byPath[before.Path] = a
				all = append(all, a)
			} else if a.before.AttrsOnly && before.Digest != "" {
				a.before.AttrsOnly = false
				a.before.Digest = before.Digest
			}
			a.after = nil
			a.watchers = append(a.watchers, step.Watchers...)
		}
		for _, after := range step.After {
			if a := byPath[after.Path]; a != nil {
				a.after = &after
			}
		}
	}
	return all
}
