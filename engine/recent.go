package engine

import (
	"slices"

	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/statedir"
)

// Recent is a run, and what it has taken back.
type Recent struct {
	Past
	// Scope is nil if it is not known.
	Scope     *Scope
	TakenBack TakenBack
}

// TakenBack is what an undo or a rollback has restored: the paths, and the resources that had changed them or had failed.
type TakenBack struct {
	Paths, Addresses []string
	// Failed are all the resources that have failed in that run.
	Failed []string
}

// RunIDs lists the runs that a state directory has kept, the earliest first.
func RunIDs(dir statedir.Dir) ([]string, error) { return journal.RunIDs(dir) }

// ReadRecent returns the runs with the given ids, the earliest first.
func ReadRecent(dir statedir.Dir, ids []string) (all []Recent, _ error) {
	runs, err := journal.ReadRuns(dir, func(id string) bool { return slices.Contains(ids, id) })
	for i, past := range slices.Backward(summarize(runs)) {
		all = append(all, Recent{Past: past, Scope: runs[i].Scope, TakenBack: takenBack(runs[i])})
	}
	return all, err
}

func takenBack(past journal.Run) (taken TakenBack) {
	if past.Report != nil {
		for _, result := range past.Report.Resources {
			if result.Status == event.Failed {
				taken.Failed = append(taken.Failed, result.Address)
			}
			if result.RolledBack {
				taken.Addresses = append(taken.Addresses, result.Address)
			}
		}
	}
	restored := map[string]bool{}
	for _, step := range past.Steps {
		if past.Undid != "" || slices.Contains(taken.Addresses, step.Address) {
			for _, before := range step.Before {
				restored[before.Path] = true
				taken.Paths = append(taken.Paths, before.Path)
			}
		}
	}
	for _, step := range past.Steps {
		if slices.ContainsFunc(step.Before, func(s journal.Snapshot) bool { return restored[s.Path] }) {
			taken.Addresses = append(taken.Addresses, step.Address)
		}
	}
	return taken
}
