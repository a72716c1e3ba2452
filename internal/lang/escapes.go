package lang

import (
	"encoding/json"
	"strconv"
	"strings"
)

// decoded is a text with some escapes undone. Programs differ in what they escape, and how, so a secret
// is looked for in this rather than in each of its spellings.
type decoded struct {
	text string
	// origins and ends have, for each byte, where what it was made of starts and ends in the original.
	origins, ends []int
}

// escapeReader reads the escape that text starts with. A length of 0 means that it starts with none.
type escapeReader func(text string) (meaning string, length int)

// decodings returns the other ways in which text can be read.
func decodings(text string) (all []decoded) {
	add := func(starters string, read escapeReader) {
		if strings.Contains(text, starters[:1]) {
			all = append(all, decode(text, starters, read))
		}
	}
	add("%", percentEscape)
	add("+%", formEscape)
	add(`\`, backslashEscape)
	add("\n\r", lineBreak)
	return all
}

// decode undoes the escapes in text, each of which starts with one of the bytes of starters.
func decode(text, starters string, read escapeReader) decoded {
	var out strings.Builder
	d := decoded{origins: make([]int, 0, len(text)), ends: make([]int, 0, len(text))}
	for at := 0; at < len(text); {
		var meaning string
		var length int
		if strings.IndexByte(starters, text[at]) >= 0 {
			meaning, length = read(text[at:])
		}
		if length == 0 {
			meaning = text[at : at+1]
			length = 1
		}
		out.WriteString(meaning)
		for range len(meaning) {
			d.origins = append(d.origins, at)
			d.ends = append(d.ends, at+length)
		}
		at += length
	}
	d.text = out.String()
	return d
}

func percentEscape(text string) (string, int) {
	const length = len("%41")
	if len(text) < length {
		return "", 0
	}
	code, err := strconv.ParseUint(text[1:length], 16, 8)
	if err != nil {
		return "", 0
	}
	return string([]byte{byte(code)}), length
}

func formEscape(text string) (string, int) {
	if text[0] == '+' {
		return " ", 1
	}
	return percentEscape(text)
}

// backslashEscape reads the escapes of JSON and of Go.
func backslashEscape(text string) (string, int) {
	const pair = len(`\ud83d\ude00`)
	if len(text) >= pair && strings.EqualFold(text[:3], `\ud`) && text[3] >= '8' {
		var meaning string
		if json.Unmarshal([]byte(`"`+text[:pair]+`"`), &meaning) == nil {
			return meaning, pair
		}
	}
	if strings.HasPrefix(text, `\/`) || strings.HasPrefix(text, `\'`) {
		return text[1:2], 2
	}
	c, multibyte, rest, err := strconv.UnquoteChar(text, '"')
	switch {
	case err != nil:
		return "", 0
	case multibyte:
		return string(c), len(text) - len(rest)
	}
	return string([]byte{byte(c)}), len(text) - len(rest)
}

// lineBreak joins lines, as base64 is wrapped.
func lineBreak(text string) (string, int) {
	return "", len(text) - len(strings.TrimLeft(text, "\r\n \t"))
}
