package ansible

import (
	"slices"
	"strconv"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang/lazy"
)

const maxNesting = 100

var (
	pythonString = lazy.Regexp(`^([rRuUbB]?)(?:"""(.*?)"""|'''(.*?)'''|"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')`)
	pythonFloat  = lazy.Regexp(`^[-+]?(?:(?:\d(?:_?\d)*\.(?:\d(?:_?\d)*)?|\.\d(?:_?\d)*)(?:[eE][-+]?\d+)?|\d(?:_?\d)*[eE][-+]?\d+)`)
	pythonInt    = lazy.Regexp(`^[-+]?(?:0[xX](?:_?[\da-fA-F])+|0[oO](?:_?[0-7])+|0[bB](?:_?[01])+|[1-9](?:_?\d)*|0(?:_?0)*)`)
	pythonEscape = lazy.Regexp(`\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-7]{1,3}|.)`)
)

// literal reads a value of an INI file, which is a literal of Python's if it can be, and else text.
func literal(text string, at diag.Place) *yaml11.Node {
	p := &literalParser{rest: text, at: at}
	if n := p.items("", 0); n != nil && !strings.HasPrefix(strings.TrimSpace(text), "#") && strings.TrimSpace(text) != "" {
		return n
	}
	return p.node(yaml11.String, text)
}

// literalParser is ast.literal_eval. Its methods return nil for what is no literal.
type literalParser struct {
	rest string
	at   diag.Place
}

func (p *literalParser) node(kind yaml11.Kind, text string) *yaml11.Node {
	return &yaml11.Node{Kind: kind, Text: text, Place: p.at}
}

// take skips a token if it comes next. "" is the end of the text, where a comment may be.
func (p *literalParser) take(token string) (found bool) {
	p.rest = strings.TrimLeft(p.rest, " \t")
	if token == "" {
		return p.rest == "" || p.rest[0] == '#'
	}
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

// items reads values up to an end. One alone with no comma is no tuple.
func (p *literalParser) items(end string, depth int) *yaml11.Node {
	n := p.node(yaml11.List, "")
	hasComma := false
	for !p.take(end) {
		item := p.value(depth + 1)
		if item == nil || (len(n.Items)+len(n.Pairs) > 0 && !hasComma) {
			return nil
		}
		if end == "}" && p.take(":") {
			n.Pairs = append(n.Pairs, yaml11.Pair{Key: item, Value: p.value(depth + 1)})
		} else {
			n.Items = append(n.Items, item)
		}
		hasComma = p.take(",")
	}
	isBad := func(pair yaml11.Pair) bool {
		return pair.Value == nil || pair.Key.Kind >= yaml11.List || n.Items != nil
	}
	switch {
	case slices.ContainsFunc(n.Pairs, isBad):
		return nil
	case end == "}" && n.Items == nil:
		n.Kind = yaml11.Map
	case (end == "" || end == ")") && len(n.Items) == 1 && !hasComma:
		return n.Items[0]
	}
	return n
}

func (p *literalParser) value(depth int) *yaml11.Node {
	switch {
	case depth > maxNesting:
		return nil
	case p.take("["):
		return p.items("]", depth)
	case p.take("("):
		return p.items(")", depth)
	case p.take("{"):
		return p.items("}", depth)
	case p.take("True"):
		return p.node(yaml11.Bool, "True")
	case p.take("False"):
		return p.node(yaml11.Bool, "False")
	case p.take("None"):
		return p.node(yaml11.Null, "None")
	}
	if text := pythonFloat().FindString(p.rest); text != "" && p.take(text) {
		return p.node(yaml11.Float, text)
	}
	if text := pythonInt().FindString(p.rest); text != "" && p.take(text) {
		n := p.node(yaml11.Int, text)
		if _, err := strconv.ParseInt(text, 0, 64); err != nil {
			n.Kind = yaml11.String
			n.IsHuge = strings.Trim(text, "-0123456789") == ""
		}
		return n
	}
	return p.text()
}

// text reads strings, which are one if they follow each other.
func (p *literalParser) text() (n *yaml11.Node) {
	for {
		p.rest = strings.TrimLeft(p.rest, " \t")
		match := pythonString().FindStringSubmatch(p.rest)
		if match == nil {
			return n
		}
		p.take(match[0])
		text := strings.Join(match[2:], "")
		if !strings.EqualFold(match[1], "r") {
			text = pythonEscape().ReplaceAllStringFunc(text, unescape)
		}
		if n == nil {
			n = p.node(yaml11.String, "")
		}
		n.Text += text
	}
}

// unescape keeps an escape that Python does not know as it is.
func unescape(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 9); err == nil {
		return string(rune(code))
	}
	if char, _, _, err := strconv.UnquoteChar(escape, escape[1]); err == nil {
		return string(char)
	}
	return escape
}
