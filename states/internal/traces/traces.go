// Package traces remembers what an edit has done to the lines of a file, and takes that back later,
// whatever has happened to the other lines in between.
//
// The lines that an edit has removed are placed in the file's base: the file as it would be with all edits
// taken back. That is the same for every edit, so they can be taken back in any order.
package traces

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// Trace is what one edit has done. It is a stored format.
type Trace struct {
	Added   []Run     `json:"added,omitempty"`
	Removed []Removal `json:"removed,omitempty"`
}

// Run is lines in a row that an edit has written, or has found as it wants them.
type Run struct {
	Text Bytes `json:"text"`
	Place
}

// Removal is lines in a row as they were found. Their place is in the base.
type Removal struct {
	Text Bytes `json:"text"`
	Place
	// For is the number, from 1, of the Run that stands in their place, or 0.
	For int `json:"for,omitempty"`
	// Size is the number of lines that the base had, and Copies how many of those were the first of these.
	Size   int `json:"size"`
	Copies int `json:"copies"`
}

// Span is the lines from one index up to another.
type Span struct{ From, To int }

func (s Span) isEmpty() bool { return s.From == s.To }

func (s Span) of(t *Text) Bytes { return Bytes(strings.Join(t.Lines[s.From:s.To], "")) }

// Spans joins ascending indexes into spans.
func Spans(indexes []int) (all []Span) {
	for _, i := range indexes {
		if len(all) == 0 || all[len(all)-1].To != i {
			all = append(all, Span{From: i})
		}
		all[len(all)-1].To = i + 1
	}
	return all
}

// Change is lines of a text, and those that stand in their place in the next. Either may be none.
type Change struct{ Old, New Span }

// Diff returns the changes between two texts. Where line stands for line, each pair is one.
func Diff(before, after *Text) (all []Change) {
	for _, d := range lcs.DiffLines(before.Lines, after.Lines) {
		if d.End-d.Start != d.ReplEnd-d.ReplStart {
			all = append(all, Change{Old: Span{d.Start, d.End}, New: Span{d.ReplStart, d.ReplEnd}})
			continue
		}
		for i := range d.End - d.Start {
			all = append(all, Change{Old: Span{d.Start + i, d.Start + i + 1}, New: Span{d.ReplStart + i, d.ReplStart + i + 1}})
		}
	}
	return all
}

// Pair returns the changes for the spans that one thing has in two texts. Two are in the same place if their ranks agree.
func Pair(before, after []Span, rankBefore, rankAfter func(line int) int) (all []Change) {
	left := slices.Clone(before)
	for _, span := range after {
		change := Change{New: span}
		if i := slices.IndexFunc(left, func(old Span) bool { return rankBefore(old.From) == rankAfter(span.From) }); i >= 0 {
			change.Old = left[i]
			left = slices.Delete(left, i, i+1)
		}
		all = append(all, change)
	}
	for _, span := range left {
		all = append(all, Change{Old: span})
	}
	return all
}

// Record returns the trace of some changes. others are those of the file's other edits.
func Record(before, after *Text, changes []Change, others []Trace) (t Trace) {
	var woven *weave
	for _, change := range changes {
		number := 0
		if !change.New.isEmpty() {
			t.Added = append(t.Added, Run{Text: change.New.of(after), Place: placeOf(after.Lines, change.New.From, change.New.To)})
			number = len(t.Added)
		}
		if change.Old.isEmpty() {
			continue
		}
		if woven == nil {
			woven = newWeave(before)
			woven.addOthers(others)
			woven.placeRemovals()
		}
		removals := woven.removalsOf(change.Old)
		removals[0].For = number
		t.Removed = append(t.Removed, removals...)
	}
	return t
}

// Follow returns the trace after its edit has made further changes. What was found stays as it is.
func (t Trace) Follow(before, after *Text, changes []Change) Trace {
	starts := t.Find(before, nil)
	next := Trace{Removed: slices.Clone(t.Removed)}
	numbers := map[int]int{}
	for _, change := range changes {
		if change.New.isEmpty() {
			continue
		}
		next.Added = append(next.Added, Run{Text: change.New.of(after), Place: placeOf(after.Lines, change.New.From, change.New.To)})
		for i, start := range starts {
			isDrifted := start < 0 && i == len(next.Added)-1
			if !change.Old.isEmpty() && (isDrifted || (change.Old.From <= start && start < change.Old.To)) {
				numbers[i+1] = len(next.Added)
			}
		}
	}
	for i, removal := range next.Removed {
		next.Removed[i].For = numbers[removal.For]
	}
	return next
}

// Redo is Follow for an edit that may come to change any line. Drift that it repairs is not taken for an original.
func (t Trace) Redo(before, after *Text, others []Trace) Trace {
	t = t.split(t.Find(before, nil))
	starts := t.Find(before, nil)
	brought, _ := Record(before, after, Diff(before, after), nil).Texts()
	if brought != "" && !slices.ContainsFunc(Bytes(brought).lines(), func(line string) bool { return !t.lacks(starts, Bytes(line)) }) {
		return t
	}
	found := Split(before.Join(t.Revert(before, starts, others), nil))
	next := Record(found, after, Diff(found, after), others)
	for i, removal := range next.Removed {
		for _, first := range t.Removed {
			isDrifted := first.For > 0 && starts[first.For-1] < 0
			isOnly := len(t.Added) == 1 && len(next.Added) == 1
			if isDrifted && removal.For > 0 && (isOnly || t.Added[first.For-1].Text == next.Added[removal.For-1].Text) {
				next.Removed[i].Text = first.Text
			}
		}
	}
	return next
}

// split returns the trace with a run for each line of those that have not been found.
func (t Trace) split(starts []int) (next Trace) {
	numbers := map[int]int{}
	for i, run := range t.Added {
		numbers[i+1] = len(next.Added) + 1
		if starts[i] >= 0 {
			next.Added = append(next.Added, run)
			continue
		}
		for _, line := range run.Text.lines() {
			next.Added = append(next.Added, Run{Text: Bytes(line), Place: run.Place})
		}
	}
	for _, removal := range t.Removed {
		removal.For = numbers[removal.For]
		next.Removed = append(next.Removed, removal)
	}
	return next
}

// lacks reports whether one of the runs that have not been found has a text.
func (t Trace) lacks(starts []int, text Bytes) bool {
	for i, run := range t.Added {
		if starts[i] < 0 && run.Text == text {
			return true
		}
	}
	return false
}

// Find returns the index at which each run starts, or -1. If mayBe is set, it says which lines can be the edit's.
func (t Trace) Find(text *Text, mayBe func(line int) bool) []int {
	var starts []int
	taken := map[int]bool{}
	for _, run := range t.Added {
		own := run.Text.lines()
		var candidates []int
		for _, start := range text.placesOf(own[0]) {
			fits := start+len(own) <= len(text.Lines)
			for i := 0; fits && i < len(own); i++ {
				fits = !taken[start+i] && Bare(text.Lines[start+i]) == Bare(own[i]) && (mayBe == nil || mayBe(start+i))
			}
			if fits {
				candidates = append(candidates, start)
			}
		}
		start := -1
		if len(candidates) == 1 {
			start = candidates[0]
		} else if candidates != nil {
			start = run.best(text.Lines, candidates, len(own))
		}
		for i := 0; start >= 0 && i < len(own); i++ {
			taken[start+i] = true
		}
		starts = append(starts, start)
	}
	return starts
}

// Covered returns the lines that the runs have, given their starts.
func (t Trace) Covered(starts []int) (indexes []int) {
	for i, run := range t.Added {
		for j := 0; starts[i] >= 0 && j < strings.Count(string(run.Text), "\n"); j++ {
			indexes = append(indexes, starts[i]+j)
		}
	}
	return indexes
}

// Revert returns the lines without the runs that have been found, and with what those have replaced.
func (t Trace) Revert(text *Text, starts []int, others []Trace) []string {
	w := newWeave(text)
	w.add(t, starts, true)
	if len(w.unplaced) > 0 {
		w.addOthers(others)
	}
	w.placeRemovals()
	return w.withoutOwn()
}

// Gathered returns the trace with all that was removed standing in the place of its first run.
func (t Trace) Gathered() Trace {
	t.Removed = slices.Clone(t.Removed)
	for i := range t.Removed {
		t.Removed[i].For = min(1, len(t.Added))
	}
	return t
}

// Builds reports whether the edit has replaced a line that an earlier one has written.
func (t Trace) Builds(on Trace) bool {
	for _, removal := range t.Removed {
		for _, run := range on.Added {
			isWritten := func(line string) bool {
				return strings.TrimSpace(line) != "" && slices.Contains(run.Text.lines(), line)
			}
			if slices.ContainsFunc(removal.Text.lines(), isWritten) {
				return true
			}
		}
	}
	return false
}

// Texts returns what the edit has written, and what it has found.
func (t Trace) Texts() (added, removed string) {
	for _, run := range t.Added {
		added += string(run.Text)
	}
	for _, removal := range t.Removed {
		removed += string(removal.Text)
	}
	return added, removed
}
