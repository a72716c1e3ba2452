package settings

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"trueup/internal/lang/lazy"
)

func decodeTOML(text string) (table, error) {
	document := table{}
	err := toml.Unmarshal([]byte(text), &document)
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := at.Position()
		err = fmt.Errorf("line %d: %w", line, err)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not valid TOML: %s", quotedValue().ReplaceAllString(err.Error(), ""))
	}
	return document, nil
}

// tomlStatement is a table's header, or a key with its value, and where it stands in the text.
type tomlStatement struct {
	key      Key // from the top of the document
	section  Key // the header that it is under, or is
	isHeader bool
	// start and end take in its whole lines. A header has no value.
	start, valueStart, valueEnd, end int
}

func parseStatements(text string) ([]tomlStatement, error) {
	var (
		parser  unstable.Parser
		all     []tomlStatement
		section Key
	)
	parser.Reset([]byte(text))
	for parser.NextExpression() {
		node := parser.Expression()
		var (
			key    Key
			keyEnd int
		)
		for parts := node.Key(); parts.Next(); {
			key = append(key, string(parts.Node().Data))
			keyEnd = int(parts.Node().Raw.Offset + parts.Node().Raw.Length)
		}
		s := tomlStatement{key: slices.Concat(section, key), isHeader: node.Kind != unstable.KeyValue, valueEnd: keyEnd}
		if s.isHeader {
			section = key
			s.key = key
		} else {
			s.valueEnd = int(node.Raw.Offset + node.Raw.Length)
			s.valueStart = len(text) - len(strings.TrimLeft(text[keyEnd:], " \t="))
		}
		s.section = section
		s.start = strings.LastIndexByte(text[:keyEnd], '\n') + 1
		s.end = len(text)
		if newline := strings.IndexByte(text[s.valueEnd:], '\n'); newline >= 0 {
			s.end = s.valueEnd + newline + 1
		}
		all = append(all, s)
	}
	return all, parser.Error()
}

// changeTOML splices the text, going by the places that the library's parser gives.
func changeTOML(text string, s Setting) (string, error) {
	if hasLeaf[wholeNumber](s.Value) {
		return "", errors.New("TOML's whole numbers have at most 64 bits; give it as a string")
	}
	all, err := parseStatements(text)
	if err != nil {
		return "", err
	}
	for _, st := range all {
		removesStatement := s.Value == nil && len(s.Key) == len(st.key)
		if !st.isHeader && s.Key.within(st.key) && !removesStatement {
			return changeValue(text, st, s)
		}
	}
	// Whatever is at the key or below it goes, to be replaced or not.
	for _, st := range slices.Backward(all) {
		if st.key.within(s.Key) {
			text = text[:st.start] + text[st.end:]
		}
	}
	if s.Value == nil {
		return text, nil
	}
	return insertTOML(text, s)
}

// changeValue makes a setting that is a statement's value, or lies within its inline table. The value
// is decoded alone, under a key of its own, and then written again.
func changeValue(text string, st tomlStatement, s Setting) (string, error) {
	holder, err := decodeTOML("v = " + text[st.valueStart:st.valueEnd])
	if err != nil {
		return "", err
	}
	inner := Setting{Key: slices.Concat(Key{"v"}, s.Key[len(st.key):]), Value: s.Value}
	if _, err := put(holder, &inner); err != nil {
		return "", err
	}
	value, err := inlineTOML(holder["v"])
	if err != nil {
		return "", err
	}
	return text[:st.valueStart] + value + text[st.valueEnd:], nil
}

// insertTOML adds a key that the text does not have.
func insertTOML(text string, s Setting) (string, error) {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	all, err := parseStatements(text)
	if err != nil {
		return "", err
	}
	value, err := inlineTOML(s.Value)
	if err != nil {
		return "", err
	}
	parent := s.Key.parent()
	// It goes after the last statement of its table, which may be spelt with dotted keys in an outer one.
	for _, st := range slices.Backward(all) {
		if slices.Equal(st.section, parent) || (!st.isHeader && parent.within(st.section) && st.key.within(parent)) {
			line := indentOf(text[st.start:]) + dottedKey(s.Key[len(st.section):]) + " = " + value + "\n"
			return text[:st.end] + line + text[st.end:], nil
		}
	}
	line := dottedKey(s.Key[len(parent):]) + " = " + value + "\n"
	switch {
	case len(parent) == 0 && all == nil:
		return text + line, nil
	case len(parent) == 0: // it must come before the first header
		return line + "\n" + text, nil
	case text != "":
		text += "\n"
	}
	return text + "[" + dottedKey(parent) + "]\n" + line, nil
}

var bareKey = lazy.Regexp(`^[A-Za-z0-9_-]+$`)

func dottedKey(key Key) string {
	parts := slices.Clone(key)
	for i, name := range parts {
		if !bareKey().MatchString(name) {
			parts[i] = strconv.Quote(name)
		}
	}
	return parts.String()
}

func inlineTOML(value any) (string, error) {
	var out strings.Builder
	err := toml.NewEncoder(&out).SetTablesInline(true).Encode(table{"v": value})
	return strings.TrimSuffix(strings.TrimPrefix(out.String(), "v = "), "\n"), err
}
