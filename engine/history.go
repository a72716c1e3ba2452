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
	Sender
	// Undid and UndoneBy are ids of other runs.
	Undid    string `json:"undid,omitempty"`
	UndoneBy string `json:"undone_by,omitempty"`
	// Paths are those that it left altered, or was about to alter.
	Paths []string `json:"paths"`
	// Report lacks the resources that were ok. There is none if the run was cut off, or is under way.
	Report *event.Report `json:"report"`
	// Damage says what is wrong with its record, of which the other fields have only the rest.
	Damage string `json:"damage,omitempty"`

	// quiet means that it succeeded and changed nothing. unfinished marks an undo that was killed or stopped.
	quiet, unfinished bool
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

// ListRuns is History for just the run whose id starts with id. With "" it returns all runs, or unless all is set
// those that changed something or failed.
func ListRuns(dir statedir.Dir, id string, all bool) ([]Past, error) {
	runs, err := History(dir)
	switch {
	case err != nil:
		return nil, err
	case id != "":
		i, err := Pick(runs, id)
		if err != nil {
			return nil, err
		}
		return runs[i : i+1], nil
	case all:
		return runs, nil
	}
	return slices.DeleteFunc(runs, func(p Past) bool { return p.Report != nil && p.Report.Success && p.Report.Summary.Changed == 0 }), nil
}

func summarize(runs []journal.Run) []Past {
	all := []Past{}
	undoneBy := map[string]string{}
	for _, run := range runs {
		past := Past{
			ID: run.ID, Started: run.Started, States: run.Path,
			Undid: run.Undid, UndoneBy: undoneBy[run.ID], Paths: []string{}, Report: run.Report,
		}
		if run.Scope != nil {
			past.Sender = run.Scope.Sender
		}
		past.quiet = run.Quiet
		past.unfinished = isUnfinishedUndo(run)
		if run.Damage != nil {
			past.Damage = run.Damage.Error()
		}
		if run.Undid != "" && run.Report != nil && run.Report.Success && past.UndoneBy == "" {
			undoneBy[run.Undid] = run.ID
		}
		for _, a := range alterations(run) {
			past.Paths = append(past.Paths, a.before.Path)
		}
		slices.Sort(past.Paths)
		all = append(all, past)
	}
	return all
}

// isRescue marks a run whose undoing would shut the machine's users out again.
func (p Past) isRescue() bool { return p.Report != nil && p.Report.Command == rescueCommand }

func isUnfinishedUndo(run journal.Run) bool {
	return run.Undid != "" && (run.Report == nil || run.Stopped)
}

// Pick returns the index of the run whose id starts with a text.
func Pick(runs []Past, id string) (int, error) {
	fits := func(p Past) bool { return strings.HasPrefix(p.ID, id) }
	switch i := slices.IndexFunc(runs, fits); {
	case i < 0:
		return 0, fmt.Errorf("there is no run %s; trueup history lists them", id)
	case slices.ContainsFunc(runs[i+1:], fits):
		return 0, fmt.Errorf("several runs start with %s; give more of the id", id)
	default:
		return i, nil
	}
}

// pickToUndo is Pick, and for "" returns the latest run that did anything and has not been undone. If an
// undo was cut off after that, it returns the run which that was undoing.
func pickToUndo(runs []Past, id string) (int, error) {
	if id != "" {
		return Pick(runs, id)
	}
	finished := map[string]bool{}
	for i, past := range runs {
		switch {
		case past.unfinished && !finished[past.Undid]:
			return Pick(runs, past.Undid)
		case past.Undid != "":
			finished[past.Undid] = true
		case past.quiet || past.UndoneBy != "" || past.isRescue():
		case len(past.Paths) == 0 && past.Damage == "":
			return 0, fmt.Errorf("the latest run, %s, left no file to restore%s", past.ID, offerEarlier(runs[i+1:]))
		default:
			return i, nil
		}
	}
	return 0, errors.New("no run that is kept has files left to restore")
}

// offerEarlier names the first of the runs that can be undone, as the end of an error.
func offerEarlier(runs []Past) string {
	i := slices.IndexFunc(runs, func(p Past) bool { return len(p.Paths) > 0 && p.Undid == "" && p.UndoneBy == "" && !p.isRescue() })
	if i < 0 {
		return ""
	}
	return "; to go further back, name the run: trueup undo " + runs[i].ID
}

// alteration is all that a run did to one path.
type alteration struct {
	address string
	before  journal.Snapshot
	// after is nil if the run was cut off before it could tell.
	after    *journal.Snapshot
	watchers []journal.Watcher
}

// alterations folds the steps of a run by path, in the order that each path was first altered. It leaves
// out the paths that ended as they began.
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
	return slices.DeleteFunc(all, func(a *alteration) bool { return a.after != nil && a.after.Same(a.before) })
}
