package jinja

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"trueup/internal/compat/yaml11"
)

// FromYAML converts a document. With decimal, digits that start with 0 are not octal, as Salt has it.
func FromYAML(n *yaml11.Node, decimal bool) Value {
	if n == nil {
		return None
	}
	switch n.Take().Kind {
	case yaml11.Bool:
		return Bool(n.Flag(false))
	case yaml11.Int:
		digits := strings.TrimLeft(n.Text, "0")
		looksOctal := digits != "" && digits != n.Text && !strings.ContainsAny(digits, "xb")
		if decimal && looksOctal {
			return parseNumber(digits)
		}
		return Int(n.Int())
	case yaml11.Float:
		return Float(n.Float())
	case yaml11.String:
		if n.IsHuge {
			return parseNumber(n.Text)
		}
		return Str(n.Text)
	case yaml11.List:
		list := NewList()
		for _, item := range n.Items {
			list.Items = append(list.Items, FromYAML(item, decimal))
		}
		return list
	case yaml11.Map:
		d := &Dict{Ordered: true}
		for _, pair := range n.Pairs {
			d.Set(FromYAML(pair.Key, decimal), FromYAML(pair.Value, decimal))
		}
		return d
	}
	return None
}

// JSONStyle is how json.dumps lays a value out.
type JSONStyle struct {
	Sorted bool
	Indent int
	// Comma and Colon, if set, are the separators. Unicode keeps characters beyond ASCII as they are.
	Comma, Colon string
	Unicode      bool
}

// JSON is json.dumps.
func JSON(v Value, style JSONStyle) string { return style.encode(v, 0) }

// SortedKeys returns a dict's keys, in order if asked.
func SortedKeys(d *Dict, inOrder bool) []Value {
	keys := Items(d)
	if inOrder {
		slices.SortStableFunc(keys, func(a, b Value) int {
			if a.typeName() != b.typeName() {
				return strings.Compare(Text(a), Text(b))
			}
			return Compare(a, b)
		})
	}
	return keys
}

func (s JSONStyle) encode(v Value, depth int) string {
	var parts []string
	brackets := "[]"
	switch v := Defined(v).(type) {
	case Str:
		return s.quote(string(v))
	case *List:
		for _, item := range v.Items {
			parts = append(parts, s.encode(item, Deeper(depth)))
		}
	case *Dict:
		brackets = "{}"
		for _, key := range SortedKeys(v, s.Sorted) {
			name, isText := key.(Str)
			if !isText {
				name = Str(s.encode(key, depth))
			}
			parts = append(parts, s.quote(string(name))+cmp.Or(s.Colon, ": ")+s.encode(v.Get(key), Deeper(depth)))
		}
	case Int, bigInt, Float, Bool:
		return strings.ToLower(Repr(v))
	default:
		return "null"
	}
	if s.Indent == 0 || parts == nil {
		return brackets[:1] + Join(parts, cmp.Or(s.Comma, ", ")) + brackets[1:]
	}
	outer := "\n" + repeat(" ", s.Indent*depth)
	inner := "\n" + repeat(" ", s.Indent*(depth+1))
	return brackets[:1] + inner + Join(parts, cmp.Or(s.Comma, ",")+inner) + outer + brackets[1:]
}

var jsonEscapes = map[rune]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`, '\b': `\b`, '\f': `\f`}

func (s JSONStyle) quote(text string) string {
	var out strings.Builder
	for _, c := range text {
		if escape, ok := jsonEscapes[c]; ok {
			out.WriteString(escape)
		} else if c >= ' ' && (c <= 0x7f || s.Unicode) {
			out.WriteRune(c)
		} else {
			for _, unit := range utf16.AppendRune(nil, c) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		}
	}
	return `"` + out.String() + `"`
}
