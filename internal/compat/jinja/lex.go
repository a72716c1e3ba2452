package jinja

import (
	"math/big"
	"strconv"
	"strings"
	"unicode"

	"trueup/internal/lang/lazy"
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

var (
	tagOpening   = lazy.Regexp(`\{[{%#][-+]?`)
	rawStart     = lazy.Regexp(`^\s*raw\s*(-%\}\s*|%\})`)
	rawEnd       = lazy.Regexp(`(\s*\{%-|\{%\+?)\s*endraw\s*(-%\}\s*|\+?%\})`)
	stringEscape = lazy.Regexp(`(?s)\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-7]{1,3}|.)`)
	// nextToken has one group each for a number, a name, a string and a symbol.
	nextToken = lazy.Regexp(`^(?s)(?:` +
		`(0[xX][\da-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|\d[\d_]*(?:\.\d[\d_]*)?(?:[eE][-+]?\d+)?)|` +
		`([\pL_][\pL\d_]*)|` +
		`("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|` +
		`(\*\*|//|[=!<>]=|[-+*/%~\[\](){}<>=.:|,]))`)
)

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
		l.tokens = append(l.tokens, token{kind: kind, text: text, value: value, line: l.env.at.Line})
	}
}

func (e *Env) lex(text string) []token {
	l := &lexer{env: e, rest: strings.ReplaceAll(text, "\r\n", "\n")}
	if !e.KeepTrailingNewline {
		l.rest = strings.TrimSuffix(l.rest, "\n")
	}
	whole := l.rest
	for {
		at := tagOpening().FindStringIndex(l.rest)
		if at == nil {
			l.emit(data, l.rest, nil)
			l.emit(endOfText, "the end of the template", nil)
			return l.tokens
		}
		before := l.rest[:at[0]]
		opening := l.rest[at[0]:at[1]]
		if strings.HasSuffix(opening, "-") {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		} else if e.LstripBlocks && (opening == "{%" || opening == "{#") {
			if above := strings.TrimRight(whole[:len(whole)-len(l.rest)+at[0]], " \t"); above == "" || strings.HasSuffix(above, "\n") {
				before = strings.TrimRight(before, " \t")
			}
		}
		l.emit(data, before, nil)
		l.skip(at[1])
		switch raw := rawStart().FindString(l.rest); {
		case opening[1] == '#':
			end := strings.Index(l.rest, "#}")
			if end < 0 {
				Fail("this comment has no #}")
			}
			l.close(l.rest[max(end-1, 0):end+2], end+2)
		case opening[1] == '%' && raw != "":
			l.skip(len(raw))
			end := rawEnd().FindStringIndex(l.rest)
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

// close skips the end of a tag, which is spelt in some way, and the space after it that Jinja drops.
func (l *lexer) close(spelt string, length int) {
	l.skip(length)
	if spelt[0] == '-' {
		l.skipSpace()
	} else if l.env.TrimBlocks && spelt != "}}" && spelt[0] != '+' && strings.HasPrefix(l.rest, "\n") {
		l.skip(1)
	}
}

// tag emits the tokens of a tag, up to its end. Within brackets, }} is two symbols and no end.
func (l *lexer) tag(end string) {
	start := l.env.at.Line
	brackets := 0
	for {
		l.skipSpace()
		for _, spelt := range []string{end, "-" + end, "+" + end} {
			if brackets <= 0 && strings.HasPrefix(l.rest, spelt) {
				l.emit(closing, end, nil)
				l.close(spelt, len(spelt))
				return
			}
		}
		if l.rest == "" {
			l.env.at.Line = start
			Fail("this tag has no %s", end)
		}
		switch l.token() {
		case "(", "[", "{":
			brackets++
		case ")", "]", "}":
			brackets--
		}
	}
}

// token emits the next token of a tag, and returns its source.
func (l *lexer) token() string {
	match := nextToken().FindStringSubmatch(l.rest)
	if match == nil {
		Fail("%q is not expected here", []rune(l.rest)[0])
	}
	text := match[0]
	switch {
	case match[1] != "":
		if l.tokens[len(l.tokens)-1].text == "." { // row.0.1 has two indexes, and no fraction
			text, _, _ = strings.Cut(text, ".")
		}
		l.emit(literal, text, parseNumber(text))
	case match[2] != "":
		l.emit(word, text, nil)
	case match[3] != "":
		unquoted := text[1 : len(text)-1]
		l.emit(literal, "a string", Str(stringEscape().ReplaceAllStringFunc(unquoted, unescape)))
	default:
		l.emit(symbol, text, nil)
	}
	l.skip(len(text))
	return text
}

func parseNumber(text string) Value {
	if n, ok := new(big.Int).SetString(text, 0); ok {
		return FromBig(n)
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil {
		Fail("%s is not a number", text)
	}
	return Float(n)
}

// unescape returns what an escape stands for. An unknown one stays as it is, as in Python.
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
