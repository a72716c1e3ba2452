package lang

import (
	"encoding/base64"
	"slices"
	"strings"
)

// Scrub replaces every known secret in text, as it is and in its URL-escaped, JSON-escaped and base64
// forms. Secrets that overlap are replaced as one.
func (s *Secrets) Scrub(text string) string {
	spans := s.find(text)
	if spans == nil {
		return text
	}
	var out strings.Builder
	done := 0
	for _, found := range spans {
		if found.from >= done {
			out.WriteString(text[done:found.from] + Redacted)
		}
		done = max(done, found.to)
	}
	return out.String() + text[done:]
}

// span is the bytes text[from:to].
type span struct {
	from, to int
	inBase64 bool
}

// find returns where the known secrets are in text, sorted by their start.
func (s *Secrets) find(text string) []span {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.known) == 0 {
		return nil
	}
	for _, secret := range s.unindexed {
		s.needles.addForms(secret)
	}
	s.unindexed = nil

	spans := s.needles.findIn(text)
	for _, decoded := range decodings(text) {
		for _, found := range s.needles.findIn(decoded.text) {
			found.from = decoded.origins[found.from]
			found.to = decoded.ends[found.to-1]
			spans = append(spans, found)
		}
	}
	for i := range spans {
		if spans[i].inBase64 {
			spans[i] = widened(text, spans[i])
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return a.from - b.from })
	return spans
}

// addURLParts remembers the parts of a text that is a URL, since programs and errors show one in pieces.
func (s *Secrets) addURLParts(text string) {
	scheme, rest, isURL := strings.Cut(text, "://")
	if !isURL || strings.ContainsAny(scheme, " \t\n") || strings.Contains(rest, "\n") {
		return
	}
	add := func(part string, minLength int) {
		s.add(part, minLength)
		s.add(decode(part, "%", percentEscape).text, minLength)
	}
	rest, fragment, _ := strings.Cut(rest, "#")
	rest, query, _ := strings.Cut(rest, "?")
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && !strings.Contains(rest[:at], "/") {
		user, password, _ := strings.Cut(rest[:at], ":")
		add(rest[:at], minAnywhere)
		add(user, minAnywhere)
		add(password, 1)
		rest = rest[at+1:]
	}
	authority, path, _ := strings.Cut(rest, "/")
	hostname, _, _ := strings.Cut(authority, ":")
	// A short name such as "bin" is too common to be a secret, except in its place.
	for _, part := range append(strings.Split(path, "/"), rest, authority, hostname, path, query, fragment) {
		add(part, minDerived)
	}
	for parameter := range strings.SplitSeq(query, "&") {
		add(parameter[strings.IndexByte(parameter, '=')+1:], minAnywhere)
	}
}

// needles is a set of texts that are looked for all at once, at a cost that does not grow with their number.
type needles struct {
	// texts has each one, with whether it is a piece of base64.
	texts map[string]bool
	// lengths has those of the texts that start with the same minAnywhere bytes. Shorter ones are not in it.
	lengths map[string][]int
}

func (n *needles) add(text string, inBase64 bool) {
	if n.texts == nil {
		n.texts = map[string]bool{}
		n.lengths = map[string][]int{}
	}
	n.texts[text] = inBase64
	if len(text) < minAnywhere {
		return
	}
	if head := text[:minAnywhere]; !slices.Contains(n.lengths[head], len(text)) {
		n.lengths[head] = append(n.lengths[head], len(text))
	}
}

// addForms adds a secret, and what base64 makes of it at each of the three places that it can have in a
// longer text. The characters at either end depend on that text too, so they are left out.
func (n *needles) addForms(secret string) {
	n.add(secret, false)
	if len(secret) < minAnywhere {
		n.add(base64.StdEncoding.EncodeToString([]byte(secret)), false)
		return
	}
	for before := range 3 {
		data := append(make([]byte, before), secret...)
		first := (before*8 + 5) / 6
		last := len(data) * 8 / 6
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			n.add(encoding.EncodeToString(data)[first:last], true)
		}
	}
}

func (n *needles) findIn(text string) (spans []span) {
	try := func(from, to int) {
		if inBase64, found := n.texts[text[from:to]]; found {
			spans = append(spans, span{from: from, to: to, inBase64: inBase64})
		}
	}
	for from := range len(text) {
		for _, length := range n.lengths[text[from:min(from+minAnywhere, len(text))]] {
			if from+length <= len(text) {
				try(from, from+length)
			}
		}
		if isAlphanumericAt(text, from-1) {
			continue
		}
		for to := from + 1; to < from+minAnywhere && to <= len(text); to++ {
			if !isAlphanumericAt(text, to) {
				try(from, to)
			}
		}
	}
	return spans
}

// widened takes in the characters around a piece of base64 that hold the secret's first and last bits.
func widened(text string, s span) span {
	isDigit := func(i int) bool {
		return isAlphanumericAt(text, i) || (i >= 0 && i < len(text) && strings.IndexByte("+/-_", text[i]) >= 0)
	}
	if isDigit(s.from - 1) {
		s.from--
	}
	if isDigit(s.to) {
		s.to++
	}
	for s.to < len(text) && text[s.to] == '=' {
		s.to++
	}
	return s
}

func isAlphanumericAt(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')
}
