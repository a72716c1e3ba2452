package traces

import (
	"slices"
	"strings"
)

// thread is a line that the file has, or that an edit has removed.
type thread struct {
	line string
	// index is its place in the file, or -1 if it has been removed.
	index int
	// isAdded means that an edit has written it, and isOwn that it is the work of the edit that is being taken back.
	isAdded, isOwn bool
}

// weave is a file with the work of all its edits. The threads that are not added make up its base.
type weave struct {
	text    *Text
	threads []thread
	// after has the removed lines that follow each of the file's, and unplaced those that no run stands for.
	after    map[int][]thread
	unplaced []unplaced
}

type unplaced struct {
	Removal
	isOwn bool
}

func newWeave(text *Text) *weave {
	w := &weave{text: text, threads: make([]thread, len(text.Lines)), after: map[int][]thread{}}
	for i, line := range text.Lines {
		w.threads[i] = thread{line: line, index: i}
	}
	return w
}

func (w *weave) addOthers(others []Trace) {
	for _, other := range others {
		w.add(other, other.Find(w.text, func(line int) bool { return !w.threads[line].isAdded }), false)
	}
}

func (w *weave) add(t Trace, starts []int, isOwn bool) {
	covered := t.Covered(starts)
	if covered == nil && t.Added != nil { // nothing is left of the edit
		return
	}
	for _, i := range covered {
		w.threads[i].isAdded = true
		w.threads[i].isOwn = isOwn
	}
	for _, removal := range t.Removed {
		if removal.For == 0 {
			w.unplaced = append(w.unplaced, unplaced{Removal: removal, isOwn: isOwn})
			continue
		}
		if start := starts[removal.For-1]; start >= 0 {
			written := t.Added[removal.For-1].Text.lines()
			last := start + len(written) - 1
			isConverted := written[0] != w.text.Lines[start]
			w.after[last] = append(w.after[last], w.threadsOf(removal, isOwn, isConverted)...)
		}
	}
}

// threadsOf gives the lines the file's end, if that has been converted since.
func (w *weave) threadsOf(removal Removal, isOwn, isConverted bool) (all []thread) {
	for _, line := range removal.Text.lines() {
		if isConverted {
			line = Bare(line) + w.text.end
		}
		all = append(all, thread{line: line, index: -1, isOwn: isOwn})
	}
	return all
}

// base returns the lines of the base, and the position of each among the threads.
func (w *weave) base() (all []string, positions []int) {
	for i, t := range w.threads {
		if !t.isAdded {
			all = append(all, t.line)
			positions = append(positions, i)
		}
	}
	return all, positions
}

// placeRemovals brings in the removed lines from the top down, so that the base above each is whole by then.
func (w *weave) placeRemovals() {
	woven := make([]thread, 0, len(w.threads)+len(w.after))
	for i, t := range w.threads {
		woven = append(append(woven, t), w.after[i]...)
	}
	w.threads = woven
	slices.SortStableFunc(w.unplaced, func(a, b unplaced) int { return a.At - b.At })
	missing := 0
	for _, removal := range w.unplaced {
		missing += strings.Count(string(removal.Text), "\n")
	}
	for _, removal := range w.unplaced {
		base, positions := w.base()
		threads := w.threadsOf(removal.Removal, removal.isOwn, false)
		if copiesOf(threads[0].line, base) < removal.Copies { // or else somebody has put it back
			at := 0
			if gap := removal.gapIn(base, len(base)+missing); gap > 0 {
				at = positions[gap-1] + 1
			}
			w.threads = slices.Insert(w.threads, at, threads...)
		}
		missing -= len(threads)
	}
}

// gapIn returns the index in the base at which the lines belong. size is what that will come to.
func (r Removal) gapIn(base []string, size int) int {
	if r.At <= len(base) {
		here := placeOf(base, r.At, r.At)
		goesOn := size == r.Size || len(r.Below) == 0 || slices.Contains(here.Below, r.Below[0]) || r.At == len(base)
		if goesOn && slices.Equal(here.Above, r.Above) {
			return r.At
		}
	}
	gaps := make([]int, len(base)+1)
	for i := range gaps {
		gaps[i] = i
	}
	return r.best(base, gaps, 0)
}

func copiesOf(line string, all []string) (count int) {
	for _, each := range all {
		if Bare(each) == Bare(line) {
			count++
		}
	}
	return count
}

// removalsOf returns where some lines of the file are in the base, which may have others between them.
func (w *weave) removalsOf(span Span) (all []Removal) {
	base, positions := w.base()
	var own []int
	for i, t := range w.threads {
		if span.From <= t.index && t.index < span.To {
			own = append(own, i)
		}
	}
	for _, row := range Spans(own) {
		from, _ := slices.BinarySearch(positions, row.From)
		to, _ := slices.BinarySearch(positions, row.To)
		first := w.threads[row.From]
		all = append(all, Removal{
			Text:  Span{From: first.index, To: first.index + row.To - row.From}.of(w.text),
			Place: placeOf(base, from, to), Size: len(base), Copies: max(1, copiesOf(first.line, base)),
		})
	}
	return all
}

func (w *weave) withoutOwn() (all []string) {
	for _, t := range w.threads {
		if isThere := t.index >= 0; isThere != t.isOwn {
			all = append(all, t.line)
		}
	}
	return all
}
