package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

type tokenKind uint8

const (
	endOfText tokenKind = iota
	data
	openPrint
	openStatement
	closing
	word
	symbol
	literal
)

type token struct {
	kind  tokenKind
	text  string
	value Value
	line  int
}

type patterns struct{ opening, raw, endRaw, token, escape *regexp.Regexp }

var syntax = sync.OnceValue(func() patterns {
	return patterns{
		regexp.MustCompile(`\{[{%#][-+]?`),
		regexp.MustCompile(`^\s*raw\s*(-%\}\s*|%\})`),
		regexp.MustCompile(`(\s*\{%-|\{%\+?)\s*endraw\s*(-%\}\s*|\+?%\})`),
		regexp.MustCompile(`^(?s)(?:(0[xX][\da-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|\d[\d_]*(?:\.\d[\d_]*)?(?:[eE][-+]?\d+)?)|([\pL_][\pL\d_]*)|` +
			`("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(\*\*|//|[=!<>]=|[-+*/%~\[\](){}<>=.:|,]))`),
		regexp.MustCompile(`(?s)\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-7]{1,3}|.)`),
	}
})

type lexer struct {
	env    *Env
	rest   string
	tokens []token
}

func (l *lexer) skip(n int) {
	l.env.at.Line += strings.Count(l.rest[:n], "\n")
	l.rest = l.rest[n:]
}

func (l *lexer) skipSpace() { l.skip(len(l.rest) - len(strings.TrimLeftFunc(l.rest, unicode.IsSpace))) }

func (l *lexer) emit(kind tokenKind, text string, value Value) {
	if kind != data || text != "" {
		l.tokens = append(l.tokens, token{kind, text, value, l.env.at.Line})
	}
}

func (e *Env) lex(text string) []token {
	l := &lexer{env: e, rest: strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n")}
	for {
		at := syntax().opening.FindStringIndex(l.rest)
		if at == nil {
			l.emit(data, l.rest, nil)
			l.emit(endOfText, "the end of the template", nil)
			return l.tokens
		}
		before := l.rest[:at[0]]
		opening := l.rest[at[0]:at[1]]
		if strings.HasSuffix(opening, "-") {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		l.emit(data, before, nil)
		l.skip(at[1])
		switch raw := syntax().raw.FindString(l.rest); {
		case opening[1] == '#':
			end := strings.Index(l.rest, "#}")
			if end < 0 {
				Fail("this comment has no #}")
			}
			l.close(l.rest[max(end-1, 0):end+2], end+2)
		case opening[1] == '%' && raw != "":
			l.skip(len(raw))
			end := syntax().endRaw.FindStringIndex(l.rest)
			if end == nil {
				Fail("this raw has no endraw")
			}
			l.emit(data, l.rest[:end[0]], nil)
			l.close("%}", end[1])
		case opening[1] == '%':
			l.emit(openStatement, "{%", nil)
			l.tag("%}")
		default:
			l.emit(openPrint, "{{", nil)
			l.tag("}}")
		}
	}
}

// close passes the end of a tag, and the space that this takes with it.
func (l *lexer) close(spelt string, length int) {
	l.skip(length)
	if spelt[0] == '-' {
		l.skipSpace()
	} else if l.env.TrimBlocks && spelt != "}}" && spelt[0] != '+' && strings.HasPrefix(l.rest, "\n") {
		l.skip(1)
	}
}

func (l *lexer) tag(end string) {
	for open, start := 0, l.env.at.Line; ; {
		l.skipSpace()
		for _, spelt := range []string{end, "-" + end, "+" + end} {
			if open <= 0 && strings.HasPrefix(l.rest, spelt) {
				l.emit(closing, end, nil)
				l.close(spelt, len(spelt))
				return
			}
		}
		match := syntax().token.FindStringSubmatch(l.rest)
		switch {
		case l.rest == "":
			l.env.at.Line = start
			Fail("this tag has no %s", end)
		case match == nil:
			Fail("%q is not expected here", []rune(l.rest)[0])
		case match[1] != "":
			if l.tokens[len(l.tokens)-1].text == "." { // as in row.0.1
				match[0], _, _ = strings.Cut(match[0], ".")
			}
			l.emit(literal, match[0], parseNumber(match[0]))
		case match[2] != "":
			l.emit(word, match[0], nil)
		case match[3] != "":
			l.emit(literal, "a string", Str(syntax().escape.ReplaceAllStringFunc(match[0][1:len(match[0])-1], unescape)))
		default:
			open += strings.Count("([{", match[0]) - strings.Count(")]}", match[0])
			l.emit(symbol, match[0], nil)
		}
		l.skip(len(match[0]))
	}
}

func parseNumber(text string) Value {
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return Int(n)
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil {
		Fail("%s is not a number", text)
	}
	return Float(n)
}

// unescape leaves a backslash that means nothing, as Python does.
func unescape(escape string) string {
	if escape == "\\\n" {
		return ""
	}
	if escape == `\'` {
		return "'"
	}
	if n, err := strconv.ParseInt(escape[1:], 8, 32); err == nil {
		return string(rune(n))
	}
	if c, _, _, err := strconv.UnquoteChar(escape, '"'); err == nil {
		return string(c)
	}
	return escape
}
