package run

import (
	"strings"
	"sync"

	"trueup/internal/event"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// describe renders a turn's changes for the user. It must run before they are made, while the old side exists.
func (r *runner) describe(t *turn, changes []resource.Change) []event.ChangeReport {
	differ := Differ{Host: r.Host, Spelling: sync.OnceValue(t.node.Spelling)}
	reports := make([]event.ChangeReport, len(changes))
	for i, change := range changes {
		reports[i].Summary = summaryOf(change, t.sensitive)
		reports[i].Diff = change.Diff
		for _, file := range change.Files {
			// The old side is a secret if one was ever declared there, even when the new side is none.
			if file.New != nil && (t.sensitive || r.holdsSecret(file.Path)) {
				reports[i].Diff += hiddenDiff
			} else {
				reports[i].Diff += differ.Diff(file)
			}
		}
		reports[i].Unshown = r.unshown(t, &differ, change, reports[i].Diff)
	}
	return reports
}

func summaryOf(change resource.Change, sensitive bool) string {
	text := strings.TrimSpace(change.Text)
	switch {
	case text == "":
		return change.Summary
	case sensitive:
		return change.Summary + ": " + lang.Redacted
	case strings.Contains(text, "\n"):
		return change.Summary + ":\n" + text
	}
	return change.Summary + ": " + text
}
