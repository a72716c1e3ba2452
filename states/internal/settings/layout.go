package settings

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// Layout says which lines of a flat file are which setting's. Lines are counted from 0.
type Layout struct {
	draft *draft
	lines []line
}

// IsNested reports whether the format is one whose values nest, and have no lines of their own.
func (f File) IsNested() bool { return f.Format == "json" || f.Format == "toml" || f.Format == "yaml" }

// Layout reads a file that is not nested.
func (f File) Layout(text string) Layout {
	text = strings.TrimPrefix(text, byteOrderMark)
	f.Machine = nil
	d, _ := dialectOf(f)
	read, _ := f.newDraft(d, text) // only other files can fail
	return Layout{draft: read, lines: splitLines(text)}
}

func (l Layout) lineAt(offset int) int {
	return sort.Search(len(l.lines), func(i int) bool { return l.lines[i].end > offset })
}

func (l Layout) aim(key Key) (t target, isKnown bool) {
	section, name, err := l.draft.locate(Setting{Key: key, Value: ""}, l.draft.all)
	return target{scope: l.draft.foldSection(section), key: l.draft.foldName(name)}, err == nil
}

func (l Layout) own(key Key) []statement {
	if t, isKnown := l.aim(key); isKnown {
		return l.draft.own(t)
	}
	return nil
}

// Lines returns those that set a key.
func (l Layout) Lines(key Key) (indexes []int) {
	for _, st := range l.own(key) {
		for i := l.lineAt(st.start); i <= l.lineAt(st.end-1); i++ {
			indexes = append(indexes, i)
		}
	}
	return slices.Compact(indexes)
}

// Words returns those of the lines that set a key. separator is as in Words.
func (l Layout) Words(key Key, separator string) (all []string) {
	t, _ := l.aim(key)
	t.Words = &Words{Separator: separator}
	for _, st := range l.own(key) {
		if st.value != noValue {
			all = append(all, wordsIn(st.value, l.draft.separatorOf(t))...)
		}
	}
	return all
}

func wordsIn(value, separator string) (all []string) {
	for _, each := range splitWords(value, cmp.Or(separator, " ")) {
		all = append(all, withoutQuotes(each.text))
	}
	return all
}

// Section names the one that a key is in, and returns the lines of its headings.
func (l Layout) Section(key Key) (name string, headings []int) {
	t, isKnown := l.aim(key)
	for _, b := range l.draft.blocks[t.scope] {
		if b.heading != nil && isKnown {
			headings = append(headings, l.lineAt(b.heading.start))
		}
	}
	return t.scope, headings
}

// Headings returns the lines of all headings.
func (l Layout) Headings() (indexes []int) {
	for _, st := range l.draft.all {
		if st.role == heading {
			indexes = append(indexes, l.lineAt(st.start))
		}
	}
	return indexes
}
