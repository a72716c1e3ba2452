package run

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"trueup/internal/event"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

const (
	maxDiffInput = 1 << 20
	maxDiffLines = 2000
)

// describe renders a change for the user. It must run before the change, while the old side exists.
func (r *runner) describe(change resource.Change, sensitive bool) event.ChangeReport {
	report := event.ChangeReport{Summary: change.Summary}
	text := strings.TrimSpace(change.Text)
	switch {
	case text == "":
	case sensitive:
		report.Summary += ": " + lang.Redacted
	case strings.Contains(text, "\n"):
		report.Summary += ":\n" + text
	default:
		report.Summary += ": " + text
	}
	for _, file := range change.Files {
		switch {
		case file.New == nil:
		// The old side is a secret if we wrote one there, even when the new side is none.
		case sensitive || r.Journal.HoldsSecret(file.Path):
			report.Diff += "(sensitive: the diff is hidden)\n"
		default:
			report.Diff += diff(file)
		}
	}
	return report
}

func diff(file resource.FileChange) string {
	oldLabel := "/dev/null"
	oldSize := int64(0)
	if file.Old != nil {
		oldLabel = file.Path
		oldSize = file.Old.Size
	}
	if max(oldSize, file.New.Size) > maxDiffInput {
		return fmt.Sprintf("(too large to show: %d bytes become %d)\n", oldSize, file.New.Size)
	}
	before, err := file.Old.ReadAll()
	if err != nil {
		return fmt.Sprintf("(no diff: %v)\n", err)
	}
	after, err := file.New.ReadAll()
	if err != nil {
		return fmt.Sprintf("(no diff: %v)\n", err)
	}
	if isBinary(before) || isBinary(after) {
		return fmt.Sprintf("(binary: %d bytes become %d)\n", oldSize, file.New.Size)
	}
	lines := strings.SplitAfter(udiff.Unified(oldLabel, file.Path, string(before), string(after)), "\n")
	if more := len(lines) - 1 - maxDiffLines; more > 0 {
		lines = append(lines[:maxDiffLines], fmt.Sprintf("(%d more lines)\n", more))
	}
	return strings.Join(lines, "")
}

func isBinary(data []byte) bool { return bytes.IndexByte(data, 0) >= 0 || !utf8.Valid(data) }
