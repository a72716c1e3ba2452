// Package pyregexp matches regular expressions in the syntax of Python's re module, with a time limit.
package pyregexp

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/dlclark/regexp2/syntax"
)

// Flags has the values that Python gives its flags.
type Flags int

// The flags. Bytes is for what Python does with a pattern of bytes: each byte is a character, and classes are ASCII.
const (
	IgnoreCase Flags = 2
	Locale     Flags = 4
	Multiline  Flags = 8
	DotAll     Flags = 16
	Unicode    Flags = 32
	Verbose    Flags = 64
	ASCII      Flags = 256
	Bytes      Flags = 1 << 16
)

// FlagNamed returns the flag of a name such as "I" or "IGNORECASE", in any case, or 0 if there is none.
func FlagNamed(name string) Flags {
	switch strings.ToUpper(name) {
	case "I", "IGNORECASE":
		return IgnoreCase
	case "L", "LOCALE":
		return Locale
	case "M", "MULTILINE":
		return Multiline
	case "S", "DOTALL":
		return DotAll
	case "U", "UNICODE":
		return Unicode
	case "X", "VERBOSE":
		return Verbose
	case "A", "ASCII":
		return ASCII
	}
	return 0
}

// timeLimit ends a search that backtracks without end.
const timeLimit = 10 * time.Second

// Regexp is a compiled pattern. It is not safe for concurrent use.
type Regexp struct {
	pattern string
	*translation
	limit time.Duration
	// forms has the pattern as compiled within each frame that has been needed.
	forms map[string]*regexp2.Regexp
}

// The frames say where a match must lie. \G is the start of the search.
const (
	anywhere = `%s`
	atStart  = `\A(?:%s)`
	whole    = `\A(?:%s)\z`
	notEmpty = `\G(?:%s)(?!\G)`
)

// Compile is re.compile.
func Compile(pattern string, flags Flags) (*Regexp, error) {
	translated, err := translate(pattern, flags)
	re := &Regexp{pattern: pattern, translation: translated, limit: timeLimit, forms: map[string]*regexp2.Regexp{}}
	if err == nil {
		_, err = re.form(anywhere)
	}
	if fault, ok := errors.AsType[*syntax.Error](err); ok { // its text would show the translation
		err = fmt.Errorf(fault.Code.String(), fault.Args...)
	}
	if err != nil {
		return nil, fmt.Errorf("invalid pattern %q: %w", pattern, err)
	}
	return re, nil
}

func (re *Regexp) form(frame string) (*regexp2.Regexp, error) {
	if re.forms[frame] != nil {
		return re.forms[frame], nil
	}
	var options regexp2.RegexOptions
	for flag, option := range map[Flags]regexp2.RegexOptions{IgnoreCase: regexp2.IgnoreCase, Multiline: regexp2.Multiline, DotAll: regexp2.Singleline} {
		if re.flags&flag != 0 {
			options |= option
		}
	}
	compiled, err := regexp2.Compile(fmt.Sprintf(frame, re.out.String()), options)
	if err != nil {
		return nil, err
	}
	compiled.MatchTimeout = re.limit
	re.forms[frame] = compiled
	return compiled, nil
}

// String returns the pattern as it was given.
func (re *Regexp) String() string { return re.pattern }

// Groups returns the number of groups, without the whole match.
func (re *Regexp) Groups() int { return re.groups }

// Names returns the numbers of the groups that have names.
func (re *Regexp) Names() map[string]int { return re.names }

// Match is one match in a text.
type Match struct {
	text string
	// spans has the offsets in bytes of each group's start and end, or -1 for a group that took no part.
	spans [][2]int
}

// Span returns the offsets in bytes of a group's start and end. Group 0 is the whole match.
func (m *Match) Span(group int) (start, end int) { return m.spans[group][0], m.spans[group][1] }

// Group returns a group's text, and false if the group took no part in the match.
func (m *Match) Group(group int) (string, bool) {
	start, end := m.Span(group)
	if start < 0 {
		return "", false
	}
	return m.text[start:end], true
}

// subject is a text as the characters that a pattern sees.
type subject struct {
	text  string
	runes []rune
	// offsets has the offset of each character and of the end. It is nil if each character is a byte.
	offsets []int
}

func (re *Regexp) subject(text string) subject {
	s := subject{text: text, runes: characters(text, re.flags)}
	if len(s.runes) != len(text) {
		for offset := range text {
			s.offsets = append(s.offsets, offset)
		}
		s.offsets = append(s.offsets, len(text))
	}
	return s
}

func (s subject) offset(index int) int {
	if s.offsets == nil {
		return index
	}
	return s.offsets[index]
}

func (s subject) match(found *regexp2.Match) *Match {
	m := &Match{text: s.text}
	for _, group := range found.Groups() {
		span := [2]int{-1, -1}
		if len(group.Captures) > 0 {
			span = [2]int{s.offset(group.Index), s.offset(group.Index + group.Length)}
		}
		m.spans = append(m.spans, span)
	}
	return m
}

func (re *Regexp) find(frame string, s subject, from int) (*regexp2.Match, error) {
	compiled, err := re.form(frame)
	if err != nil || from > len(s.runes) {
		return nil, err
	}
	found, err := compiled.FindRunesMatchStartingAt(s.runes, from)
	if err != nil { // its text has the whole subject, which may be a secret
		return nil, re.tooSlow()
	}
	return found, nil
}

func (re *Regexp) tooSlow() error {
	return fmt.Errorf("the pattern %q takes longer than %v to match; simplify its nested repetitions", re.pattern, re.limit)
}

func (re *Regexp) first(frame, text string) (*Match, error) {
	s := re.subject(text)
	found, err := re.find(frame, s, 0)
	if found == nil {
		return nil, err
	}
	return s.match(found), nil
}

// Search is re.search. It returns nil if nothing matches.
func (re *Regexp) Search(text string) (*Match, error) { return re.first(anywhere, text) }

// Match is re.match.
func (re *Regexp) Match(text string) (*Match, error) { return re.first(atStart, text) }

// FullMatch is re.fullmatch.
func (re *Regexp) FullMatch(text string) (*Match, error) { return re.first(whole, text) }

// FindAll is re.finditer. It returns at most count matches, or all of them if that is 0.
func (re *Regexp) FindAll(text string, count int) (all []*Match, err error) {
	s := re.subject(text)
	deadline := time.Now().Add(re.limit)
	from := 0
	wasEmpty := false
	for count == 0 || len(all) < count {
		var found *regexp2.Match
		if wasEmpty { // a longer match may still start at the same place
			found, err = re.find(notEmpty, s, from)
			from++
		}
		if found == nil && err == nil {
			found, err = re.find(anywhere, s, from)
		}
		if found == nil {
			break
		}
		if time.Now().After(deadline) {
			return nil, re.tooSlow()
		}
		all = append(all, s.match(found))
		from = found.Index + found.Length
		wasEmpty = found.Length == 0
	}
	return all, err
}

// Escape is re.escape.
func Escape(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if strings.IndexByte("()[]{}?*+-|^$\\.&~# \t\n\r\v\f", c) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(c)
	}
	return out.String()
}
