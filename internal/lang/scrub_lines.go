package lang

import (
	"slices"
	"strings"
	"unicode"

	"trueup/internal/lang/lazy"
)

// Output that is shown as it comes cannot be scrubbed later. A secret in it may be wrapped over lines,
// coloured in part, or not all there yet. So it is looked for with all spacing and escape sequences
// left out, and a line that may end in the start of one waits for what follows.

// escapeSequence also matches one whose end has yet to come.
var escapeSequence = lazy.Regexp(`\x1b(?:\[[0-?]*[ -/]*[@-~]?|\][^\a\x1b]*(?:\a|\x1b\\)?|[ -/]*[0-~]?)`)

// placeholder stands for Redacted where an unfinished sequence could take a part of that.
const placeholder = "\uFDD0"

func withoutEscapes(text string) string {
	if !strings.Contains(text, "\x1b") {
		return text
	}
	return escapeSequence().ReplaceAllString(text, "")
}

// squeeze returns text without spacing and control characters, and where each byte of that was.
func squeeze(text string) (squeezed string, origins []int) {
	kept := make([]byte, 0, len(text))
	for i := range len(text) {
		if c := text[i]; c > ' ' && c != 0x7f {
			kept = append(kept, c)
			origins = append(origins, i)
		}
	}
	return string(kept), origins
}

// squeezedNeedles are the forms of the secrets, squeezed. It does not change once it is made.
type squeezedNeedles struct {
	needles
	sorted  []string
	longest int
	// of is the number of secrets that it was made of.
	of int
}

func (s *Secrets) squeezedIndex() *squeezedNeedles {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.squeezed != nil && s.squeezed.of == len(s.known) {
		return s.squeezed
	}
	var forms needles
	for secret := range s.known {
		forms.addForms(secret)
	}
	index := &squeezedNeedles{of: len(s.known)}
	for form, inBase64 := range forms.texts {
		if text, _ := squeeze(withoutEscapes(form)); len(text) >= minAnywhere {
			index.add(text, inBase64)
			index.sorted = append(index.sorted, text)
			index.longest = max(index.longest, len(text))
		}
	}
	slices.Sort(index.sorted)
	s.squeezed = index
	return index
}

// unfinishedFrom returns where the longest end of text begins that is the start of a needle, or else its length.
func (n *squeezedNeedles) unfinishedFrom(text string) int {
	for from := max(len(text)-n.longest, 0); from < len(text); from++ {
		i, isWhole := slices.BinarySearch(n.sorted, text[from:])
		if isWhole {
			i++
		}
		if i < len(n.sorted) && strings.HasPrefix(n.sorted[i], text[from:]) {
			return from
		}
	}
	return len(text)
}

// Longest returns the length of the longest form of any secret.
func (s *Secrets) Longest() int {
	s.catchUp()
	return s.squeezedIndex().longest
}

// Window is the latest part of what a program has written.
type Window struct {
	// Lines have no line breaks. Unless Ended is set, more may be added to the last.
	Lines []string
	// Cut means that something came before the first.
	Cut, Ended bool
}

// maxCoincidence is how many characters at the end of a longer word may also be the start of a secret, without
// holding its line back. Nearly every line ends as some secret starts, and the last one of a hung program matters most.
const maxCoincidence = 2

// ScrubWindow returns the lines that may be shown by now, with no secret or escape sequence in them. They
// are those from w.Lines[first] on. The ones before may hold the rest of a secret whose start is cut off.
func (s *Secrets) ScrubWindow(w Window) (first int, shown []string) {
	s.catchUp()
	lines := slices.Clone(w.Lines)
	for i, line := range lines {
		if strings.Contains(line, "\x1b") { // a broken sequence may take the start of a secret with it
			lines[i] = strings.ReplaceAll(withoutEscapes(strings.ReplaceAll(s.Scrub(line), Redacted, placeholder)), placeholder, Redacted)
		}
	}
	if w.Cut {
		first = 1
	}
	end := len(lines)
	if !w.Ended {
		end--
	}
	if s.IsEmpty() {
		return first, lines[min(first, end):end]
	}

	index := s.squeezedIndex()
	text := strings.Join(lines, "\n")
	squeezed, origins := squeeze(text)
	lineOf := func(i int) int { return strings.Count(text[:origins[i]], "\n") }
	found := index.findIn(squeezed)
	for i := range found {
		if found[i].inBase64 {
			found[i] = widened(squeezed, found[i])
		}
	}
	switch from := index.unfinishedFrom(squeezed); {
	case from == len(squeezed):
	case !w.Ended && len(squeezed)-from <= maxCoincidence && from > 0 && lineOf(from) == lineOf(len(squeezed)-1) && unicode.IsLetter(rune(text[origins[from]-1])):
	case !w.Ended:
		end = min(end, lineOf(from))
	case len(squeezed)-from >= minAnywhere:
		found = append(found, span{from: from, to: len(squeezed)})
	}
	if w.Cut && len(squeezed) <= index.longest {
		return len(lines), nil
	}
	if w.Cut {
		first = lineOf(index.longest) + 1
	}
	spans := s.find(text)
	for _, one := range found {
		spans = append(spans, span{from: origins[one.from], to: origins[one.to-1] + 1})
	}
	return first, strings.Split(mask(text, spans), "\n")[min(first, end):end]
}

// mask replaces the spans of text on each of their lines, and keeps the line breaks.
func mask(text string, spans []span) string {
	slices.SortFunc(spans, func(a, b span) int { return a.from - b.from })
	hidden := make([]bool, len(text))
	done := 0
	for _, one := range spans {
		for done = max(done, one.from); done < one.to; done++ {
			hidden[done] = text[done] != '\n'
		}
	}
	var out strings.Builder
	for i := range len(text) {
		switch {
		case !hidden[i]:
			out.WriteByte(text[i])
		case i == 0 || !hidden[i-1]:
			out.WriteString(Redacted)
		}
	}
	return out.String()
}
