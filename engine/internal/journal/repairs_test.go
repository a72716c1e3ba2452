package journal

import (
	"testing"

	"trueup/internal/event"
	"trueup/internal/statedir"
)

func TestRepairsPushOutNoApply(t *testing.T) {
	dir := t.TempDir()
	for i := range keptRuns + spareRepairs + 2 {
		j := open(t, dir)
		report := event.Report{Command: "apply", Success: true, Summary: event.Summary{Changed: 1}}
		if i > 0 {
			j.MarkRepair()
			report.Command = "repair"
		}
		must(t, j.Finish("site", report))
		must(t, j.Close())
	}
	runs, err := ReadRuns(statedir.Dir(dir), func(string) bool { return true })
	must(t, err)
	if oldest := runs[len(runs)-1]; len(runs) != keptRuns+1 || oldest.Report.Command != "apply" || runs[0].Started.IsZero() {
		t.Errorf("%d runs are kept, of which the oldest is a %s", len(runs), oldest.Report.Command)
	}
}
