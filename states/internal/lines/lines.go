// Package lines edits text a line at a time. Whatever is not edited comes back byte for byte, and
// new lines end as the file's own do.
package lines

import (
	"slices"
	"strings"
)

const byteOrderMark = "\ufeff"

// Text is a file's lines, without their ends.
type Text struct {
	Lines []string

	ends   []string // of each line; that of the last may be empty
	prefix string   // a byte order mark, or ""
	end    string   // for new lines
	size   int      // of the text that was split
}

// Split cuts text into lines.
func Split(text string) *Text {
	room := strings.Count(text, "\n") + 2 // for a last line without an end, and one more
	t := &Text{Lines: make([]string, 0, room), ends: make([]string, 0, room), end: End(text), size: len(text)}
	if rest, marked := strings.CutPrefix(text, byteOrderMark); marked {
		t.prefix = byteOrderMark
		text = rest
	}
	for line := range strings.Lines(text) {
		bare := line
		if trimmed, ended := strings.CutSuffix(line, "\n"); ended {
			bare = strings.TrimSuffix(trimmed, "\r")
		}
		t.Lines = append(t.Lines, bare)
		t.ends = append(t.ends, line[len(bare):])
	}
	return t
}

// End returns the line end that most of text has.
func End(text string) string {
	if 2*strings.Count(text, "\r\n") > strings.Count(text, "\n") {
		return "\r\n"
	}
	return "\n"
}

// Replace puts new lines in the place of those from i up to j.
func (t *Text) Replace(i, j int, lines ...string) {
	t.Lines = slices.Replace(t.Lines, i, j, lines...)
	t.ends = slices.Replace(t.ends, i, j, slices.Repeat([]string{t.end}, len(lines))...)
}

// CutOff takes away the lines from i on, and returns their text.
func (t *Text) CutOff(i int) string {
	rest := (&Text{Lines: t.Lines[i:], ends: t.ends[i:]}).String()
	t.Replace(i, len(t.Lines))
	return rest
}

// Append adds lines at the end.
func (t *Text) Append(lines ...string) { t.Replace(len(t.Lines), len(t.Lines), lines...) }

// Remove drops every line that matches.
func (t *Text) Remove(match func(string) bool) {
	t.removeFrom(0, match)
}

func (t *Text) removeFrom(first int, match func(string) bool) {
	kept := first
	for i := first; i < len(t.Lines); i++ {
		if !match(t.Lines[i]) {
			t.Lines[kept] = t.Lines[i]
			t.ends[kept] = t.ends[i]
			kept++
		}
	}
	t.Replace(kept, len(t.Lines))
}

// Only makes line the one line that matches, in the place of the first. If none does, it does nothing.
func (t *Text) Only(match func(string) bool, line string) {
	first := slices.IndexFunc(t.Lines, match)
	if first < 0 {
		return
	}
	t.removeFrom(first+1, match)
	t.Lines[first] = line
}

// String joins the lines again. One that was last and had no end gets one if another now follows it.
func (t *Text) String() string {
	var out strings.Builder
	out.Grow(t.size + 1024)
	out.WriteString(t.prefix)
	for i, line := range t.Lines {
		out.WriteString(line)
		out.WriteString(t.ends[i])
		if t.ends[i] == "" && i < len(t.Lines)-1 {
			out.WriteString(t.end)
		}
	}
	return out.String()
}
