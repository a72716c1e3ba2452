package lang

import (
	"iter"
	"strings"
	"unicode"

	"github.com/zclconf/go-cty/cty"
)

// Spelling is the text that the states spell out in clear for one resource: what is both in its
// arguments and, word for word, in the states or their templates. A value that comes from a file of
// values, from file() or from a command is not. The nil Spelling has no text.
type Spelling struct {
	files        *Files
	lines, words map[string]bool
}

// NewSpelling returns a Spelling with no arguments yet.
func (f *Files) NewSpelling() *Spelling {
	return &Spelling{files: f, lines: map[string]bool{}, words: map[string]bool{}}
}

func wordsOf(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
}

func (f *Files) collectWords() map[string]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	escapes := strings.NewReplacer(`\\`, " ", `\n`, " ", `\r`, " ", `\t`, " ")
	words := map[string]bool{}
	for _, text := range f.texts {
		// A heredoc has no escapes, so both readings count.
		for word := range wordsOf(Exact(string(text) + " " + escapes.Replace(string(text)))) {
			words[word] = true
		}
	}
	return words
}

// AddArgument takes in the keys and the leaves of a value, unless it is sensitive.
func (s *Spelling) AddArgument(v cty.Value) {
	if IsSensitive(v) {
		return
	}
	for _, part := range cty.DeepValues(v) {
		switch text, isText := leafText(part); {
		case isText:
			s.add(text, s.files.words())
		case !part.IsKnown() || part.IsNull():
		case part.Type() == cty.Bool:
			s.AddWording("true false")
		case IsMapping(part):
			for key := range part.Elements() {
				s.add(key.AsString(), s.files.words())
			}
		}
	}
}

// AddWording takes in text that is trueup's own, such as an argument's default.
func (s *Spelling) AddWording(text string) {
	if s != nil {
		s.add(text, nil)
	}
}

// add takes in those words of text that are written, and the lines that have no others. With nil, all are.
func (s *Spelling) add(text string, written map[string]bool) {
	for line := range strings.Lines(text) {
		whole := true
		for word := range wordsOf(line) {
			if written == nil || written[word] {
				s.words[word] = true
			} else {
				whole = false
			}
		}
		if whole {
			s.lines[strings.TrimSpace(line)] = true
		}
	}
}

// HasLine reports whether a line is spelled out just so, or has nothing but brackets.
func (s *Spelling) HasLine(line string) bool {
	line = strings.TrimSpace(line)
	return strings.Trim(line, "{}[](),; ") == "" || (s != nil && s.lines[line])
}

// HasWordsOf reports whether a line has words, all of which are spelled out. That is so for a line
// which a type has put together from its arguments.
func (s *Spelling) HasWordsOf(line string) bool {
	found := false
	for word := range wordsOf(line) {
		if s == nil || !s.words[word] {
			return false
		}
		found = true
	}
	return found
}
