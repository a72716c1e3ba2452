package lang

import (
	"maps"
	"slices"
	"strings"
	"unicode"
)

// Extension returns a set for ScrubWindow that has all the secrets of s, also later ones, and can learn more of its own.
func (s *Secrets) Extension() *Secrets {
	extension := NewSecrets()
	extension.base = s
	return extension
}

// catchUp takes over the secrets that an extension's base has got since the last time.
func (s *Secrets) catchUp() {
	if s.base == nil {
		return
	}
	s.base.mu.Lock()
	var all []string
	if len(s.base.known) != s.taken {
		all = slices.Collect(maps.Keys(s.base.known))
		s.taken = len(all)
	}
	for _, text := range all {
		s.add(text, 1)
	}
	s.base.mu.Unlock()
}

// LearnFile remembers the lines of a file that is a secret, and the values of those that set one. A short line
// or one without a letter or digit is too commonplace, unless it is all that the file has.
func (s *Secrets) LearnFile(text string) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "\n") {
		s.add(text, minAnywhere)
	}
	isTelling := func(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) }
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if !strings.ContainsFunc(line, isTelling) {
			continue
		}
		s.add(line, minDerived)
		s.addURLParts(line)
		if at := strings.IndexAny(line, "=:"); at >= 0 {
			s.add(strings.Trim(line[at+1:], " \t\"',;"), minDerived)
		}
	}
}
