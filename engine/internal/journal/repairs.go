package journal

import (
	"os"
	"strings"

	"trueup/internal/statedir"
)

const (
	// A watch's repairs are counted apart, so that they never push out the record of an apply.
	repairSuffix = ".repair" + recordSuffix
	// spareRepairs more than keptRuns may gather before the oldest go. Dropping any means reading all other records.
	spareRepairs = 50
)

// MarkRepair says that this run is a watch's repair. It must come before the first change.
func (j *Journal) MarkRepair() { j.isRepair = true }

// RunID is the id of this run's record.
func (j *Journal) RunID() string { return j.runID }

// idOf returns the id in the name of a record, or false for any other name.
func idOf(name string) (id string, ok bool) {
	for _, suffix := range []string{quietSuffix, repairSuffix, recordSuffix} {
		if id, ok := strings.CutSuffix(name, suffix); ok {
			return id, true
		}
	}
	return "", false
}

// repairsToKeep returns how many of the records of repairs among these entries stay.
func repairsToKeep(entries []os.DirEntry) int {
	count := 0
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), repairSuffix) {
			count++
		}
	}
	if count > keptRuns+spareRepairs {
		return keptRuns
	}
	return count
}

// RunIDs lists the runs that a state directory has records of, the earliest first.
func RunIDs(dir statedir.Dir) (ids []string, _ error) {
	entries, err := os.ReadDir(dir.Path(statedir.Runs))
	for _, entry := range entries {
		if id, ok := idOf(entry.Name()); ok {
			ids = append(ids, id)
		}
	}
	return ids, unlessMissing(err)
}

// ReadRuns returns the wanted records of a state directory, the latest first.
func ReadRuns(dir statedir.Dir, wanted func(id string) bool) ([]Run, error) {
	return (&Journal{dir: dir}).readRuns(wanted)
}
