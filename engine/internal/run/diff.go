package run

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

const (
	maxDiffInput = 1 << 20
	maxDiffLines = 2000
	hiddenDiff   = "(sensitive: the diff is hidden)\n"
)

// Differ renders the diffs of one resource's files, in the order of its changes and before they are made.
type Differ struct {
	Host *host.Reader
	// Spelling, if set, returns what the states spell out in clear for the resource.
	Spelling func() *lang.Spelling

	// closed are the directories that the earlier changes close to other users.
	closed []string
}

// Diff returns as much of a change as may be shown. That is nothing of a secret, and of a file that not
// everyone may read, before or after, only what the states spell out.
func (d *Differ) Diff(file resource.FileChange) string {
	if file.Kind == host.Directory && file.Attrs.Mode != nil && *file.Attrs.Mode&0o001 == 0 {
		d.closed = append(d.closed, file.Path+"/")
	}
	switch {
	case file.New == nil:
		return ""
	case file.New.Secret || (file.Old != nil && file.Old.Secret):
		return hiddenDiff
	}
	lines, note := unified(file)
	if lines == nil {
		return note
	}
	if !d.isPublic(file) {
		lines, note = d.spelledOut(lines, file.New.Wording)
	}
	if more := len(lines) - maxDiffLines; more > 0 {
		lines = append(lines[:maxDiffLines], fmt.Sprintf("(%d more lines)\n", more))
	}
	return strings.Join(lines, "") + note
}

// isPublic reports whether everyone may read both sides. What cannot be seen counts as private.
func (d *Differ) isPublic(file resource.FileChange) bool {
	old, err := d.Host.Stat(file.Path)
	if err != nil || slices.ContainsFunc(d.closed, func(dir string) bool { return strings.HasPrefix(file.Path, dir) }) {
		return false
	}
	mode := host.DefaultFileMode
	if old.Kind == host.File {
		mode = old.Mode
	}
	if file.Attrs.Mode != nil {
		mode &= *file.Attrs.Mode
	}
	public, _ := d.Host.EveryoneReads(file.Path, mode)
	return public
}

// spelledOut keeps the lines of a diff that the states spell out, and returns a note that counts the others.
func (d *Differ) spelledOut(lines []string, wording string) (kept []string, note string) {
	var spelling *lang.Spelling
	if d.Spelling != nil {
		spelling = d.Spelling()
	}
	spelling.AddWording(wording)
	const headers = 2
	kept = slices.Clone(lines[:headers])
	hidden := map[byte]int{}
	shown := false
	for _, line := range lines[headers:] {
		mark := line[0]
		if mark != '\\' { // a remark on a missing newline goes with the line before it
			shown = mark == '@' || spelling.HasLine(line[1:]) || (mark == '+' && spelling.HasWordsOf(line[1:]))
		}
		if shown {
			kept = append(kept, line)
		} else {
			hidden[mark]++
		}
	}
	var counts []string
	count := func(mark byte, what string) {
		if hidden[mark] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", hidden[mark], what))
		}
	}
	count('+', "added")
	count('-', "removed")
	count(' ', "unchanged")
	if counts == nil {
		return kept, ""
	}
	return kept, "(not everyone may read this file; lines hidden: " + strings.Join(counts, ", ") + ")\n"
}

// unified returns the lines of a diff, or else a note that says why there are none.
func unified(file resource.FileChange) (lines []string, note string) {
	oldLabel := "/dev/null"
	oldSize := int64(0)
	if file.Old != nil {
		oldLabel = file.Path
		oldSize = file.Old.Size
	}
	if max(oldSize, file.New.Size) > maxDiffInput {
		return nil, fmt.Sprintf("(too large to show: %d bytes become %d)\n", oldSize, file.New.Size)
	}
	before, err := file.Old.ReadAll()
	if err != nil {
		return nil, fmt.Sprintf("(no diff: %v)\n", err)
	}
	after, err := file.New.ReadAll()
	if err != nil {
		return nil, fmt.Sprintf("(no diff: %v)\n", err)
	}
	if isBinary(before) || isBinary(after) {
		return nil, fmt.Sprintf("(binary: %d bytes become %d)\n", oldSize, file.New.Size)
	}
	return slices.Collect(strings.Lines(udiff.Unified(oldLabel, file.Path, string(before), string(after)))), ""
}

func isBinary(data []byte) bool { return bytes.IndexByte(data, 0) >= 0 || !utf8.Valid(data) }
