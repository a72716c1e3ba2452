package settings

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// role says what a statement does.
type role int

const (
	assignment role = iota
	heading
	// suggestion is an assignment that is commented out, as stock files show their defaults.
	suggestion
)

// noValue is the value of an option that has only a name. No declared text can equal it.
const noValue = "\x00"

// statement is one thing that a flat file says, and where.
type statement struct {
	role role
	// section and name are as the file spells them. scope and key are what its reader makes of them.
	section, name, scope, key string
	// value is what the reader gets, spelt is how the file has it, and rest is what follows on its line.
	value, spelt, rest string
	// indent is the space that its first line starts with.
	indent string
	// start and end take in its whole lines, and from and to its value.
	start, nameEnd, from, to, end int

	// includes has the patterns of the files that are read in its place.
	includes []string
	// adds means that it adds to the earlier values of its key, and resets that it ends them.
	adds, resets bool
	// strong means that it beats ordinary statements wherever it stands.
	strong bool
	// open means that a line right after it might be taken for more of its value.
	open bool
	// obstacle says why it cannot be changed without loss, in words that follow its name.
	obstacle string
}

// line is a line of a file, without its end, and the offsets that take that end in.
type line struct {
	text       string
	start, end int
}

func splitLines(text string) []line {
	all := make([]line, 0, strings.Count(text, "\n")+1)
	at := 0
	for whole := range strings.Lines(text) {
		all = append(all, line{text: strings.TrimSuffix(strings.TrimSuffix(whole, "\n"), "\r"), start: at, end: at + len(whole)})
		at += len(whole)
	}
	return all
}

func (l line) isBlank() bool { return strings.TrimSpace(l.text) == "" }

// isComment reports whether the line's text starts with one of the marks.
func (l line) isComment(marks string) bool {
	text := strings.TrimLeft(l.text, " \t")
	return text != "" && strings.IndexByte(marks, text[0]) >= 0
}

func (l line) heading(section string) statement {
	return statement{role: heading, section: section, indent: indentOf(l.text), start: l.start, end: l.end}
}

// assignment returns the statement whose name and value a match of the line has as its groups 1 and 2.
// Without group 2 it has no value.
func (l line) assignment(section string, match []int) statement {
	st := statement{
		section: section, name: l.text[match[2]:match[3]], value: noValue, indent: indentOf(l.text),
		start: l.start, nameEnd: l.start + match[3], from: l.start + match[3], to: l.start + match[3], end: l.end,
	}
	if match[4] >= 0 {
		st.spelt = l.text[match[4]:match[5]]
		st.value = st.spelt
		st.from = l.start + match[4]
		st.to = l.start + match[5]
	}
	st.rest = l.text[st.to-l.start:]
	return st
}

// suggest adds the line to all if it is a comment mark, a name and one of the separators.
func (l line) suggest(all []statement, section, separators string) []statement {
	text := strings.TrimLeft(l.text, " \t")[1:]
	end := strings.IndexAny(text, separators)
	if end <= 0 {
		return all
	}
	name := strings.TrimSpace(text[:end])
	return append(all, statement{role: suggestion, section: section, name: name, indent: indentOf(l.text), start: l.start, end: l.end})
}

// runOn extends a statement over another line.
func (st *statement) runOn(text string, next line) {
	st.to = next.start + len(strings.TrimRight(next.text, " \t"))
	st.spelt = text[st.from:st.to]
	st.rest = ""
	st.end = next.end
}

// splice replaces the text between two offsets.
type splice struct {
	from, to int
	text     string
}

// spliced returns text with the splices made. Those that only insert at one place keep their order.
func spliced(text string, all []splice) (string, error) {
	slices.SortStableFunc(all, func(a, b splice) int { return cmp.Or(a.from-b.from, a.to-b.to) })
	var out strings.Builder
	done := 0
	for _, s := range all {
		if s.from < done || s.to < s.from || s.to > len(text) {
			return "", errors.New("two of the keys concern the same lines")
		}
		out.WriteString(text[done:s.from])
		out.WriteString(s.text)
		done = s.to
	}
	out.WriteString(text[done:])
	return out.String(), nil
}
