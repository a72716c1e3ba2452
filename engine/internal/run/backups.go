package run

import (
	"slices"

	"trueup/engine/internal/journal"
	"trueup/internal/host"
	"trueup/internal/resource"
)

func targetsOf(changes []resource.Change) (targets []journal.Target) {
	for _, change := range changes {
		for _, file := range change.Files {
			targets = append(targets, journal.Target{Path: file.Path, AttrsOnly: file.AttrsOnly, Removed: file.Kind == host.Absent})
		}
	}
	return targets
}

// toKeep returns the paths to back up before a turn's changes. With backup = false that is none, if
// any content would be lost: an undo of only the others would leave a tree that never was.
func (r *runner) toKeep(t *turn, changes []resource.Change) []journal.Target {
	targets := targetsOf(changes)
	losesContent := func(target journal.Target) bool {
		info, _ := r.Host.Stat(target.Path) // the change itself reports an error
		return info.Kind == host.File && !target.AttrsOnly
	}
	if t.node.NoBackup && slices.ContainsFunc(targets, losesContent) {
		return nil
	}
	if !slices.ContainsFunc(watchersOf(r.sourcesOf(t, changes)), mayRollBack) {
		for i := range targets {
			targets[i].ForUndo = true
		}
	}
	return targets
}

// isBeyondFiles reports whether putting files back would leave a change as it is.
func isBeyondFiles(c resource.Change) bool { return c.Files == nil && !c.Refresh }
