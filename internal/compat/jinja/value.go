package jinja

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Value is one of Python's values. Lists and dicts are shared and can be changed, as they are there.
type Value interface{ typeName() string }

// The scalars.
type (
	Str   string
	Int   int64
	Float float64
	Bool  bool
	none  struct{}
)

// None is Python's None.
var None Value = none{}

// Undefined is what a missing name or key gives. Nearly any use of it is an error.
type Undefined struct {
	Name, problem string
	// tolerant marks one that is empty and false, and no error: the value of an inline if that has no
	// else, and any undefined value in a lenient Env.
	tolerant bool
	// instead, if set, is what calling it does.
	instead *Func
}

// UndefinedFunction is a value that is undefined, except that calling it calls instead.
func UndefinedFunction(name string, instead Func) Value {
	return Undefined{Name: name, problem: "there is no function " + name, instead: &instead}
}

// List is a list, or a tuple.
type List struct {
	Items []Value
	Tuple bool
	// fields are the names of the items of a named tuple.
	fields []string
}

// Func is anything that can be called. It reports an error with Fail.
type Func func(Args) Value

func (Str) typeName() string       { return "str" }
func (Int) typeName() string       { return "int" }
func (Float) typeName() string     { return "float" }
func (Bool) typeName() string      { return "bool" }
func (none) typeName() string      { return "None" }
func (Undefined) typeName() string { return "undefined" }
func (*List) typeName() string     { return "list" }
func (*Dict) typeName() string     { return "dict" }
func (Func) typeName() string      { return "function" }

// NewList returns a list of the items.
func NewList(items ...Value) *List { return &List{Items: items} }

func tuple(items ...Value) *List { return &List{Items: items, Tuple: true} }

// Strs returns a list of the texts.
func Strs(texts ...string) *List {
	list := NewList()
	for _, text := range texts {
		list.Items = append(list.Items, Str(text))
	}
	return list
}

// Defined returns v, and fails if it is undefined.
func Defined(v Value) Value {
	if u, ok := v.(Undefined); ok && !u.tolerant {
		Fail("%s", u.problem)
	}
	return v
}

// Deeper counts a level of a walk through a value, and fails if that holds itself.
func Deeper(depth int) int {
	if depth > maxDepth {
		Fail("a value is nested more than %d deep, or holds itself", maxDepth)
	}
	return depth + 1
}

// Clone is copy.deepcopy.
func Clone(v Value) Value { return clone(v, 0) }

func clone(v Value, depth int) Value {
	switch v := v.(type) {
	case *List:
		copied := &List{Tuple: v.Tuple}
		for _, item := range v.Items {
			copied.Items = append(copied.Items, clone(item, Deeper(depth)))
		}
		return copied
	case *Dict:
		copied := &Dict{Ordered: v != nil && v.Ordered}
		for key, value := range v.All() {
			copied.Set(key, clone(value, Deeper(depth)))
		}
		return copied
	}
	return v
}

// Truth is bool(v).
func Truth(v Value) bool {
	switch v := Defined(v).(type) {
	case Str:
		return v != ""
	case *List:
		return len(v.Items) > 0
	case *Dict:
		return v.Len() > 0 || v.object
	case Func:
		return true
	}
	n, _ := number(v)
	return n != 0
}

func number(v Value) (float64, bool) {
	if n, ok := integer(v); ok {
		return float64(n), true
	}
	if digits, ok := v.(bigInt); ok {
		n, err := strconv.ParseFloat(string(digits), 64)
		return n, err == nil
	}
	n, ok := v.(Float)
	return float64(n), ok
}

func integer(v Value) (Int, bool) {
	if b, ok := v.(Bool); ok {
		if b {
			return 1, true
		}
		return 0, true
	}
	n, ok := v.(Int)
	return n, ok
}

// Items is list(v).
func Items(v Value) (items []Value) {
	switch v := Defined(v).(type) {
	case *List:
		return slices.Clone(v.Items)
	case *Dict:
		return slices.Clone(v.keys)
	case Str:
		return Strs(strings.Split(string(v), "")...).Items
	case Undefined:
		return nil
	}
	panic(failure("a value of type " + v.typeName() + " is not iterable"))
}

// Text is str(v).
func Text(v Value) string {
	switch v := Defined(v).(type) {
	case Str:
		return string(v)
	case Undefined:
		return ""
	case *Dict:
		if v.text != nil {
			return *v.text
		}
	}
	return Repr(v)
}

// Repr is repr(v).
func Repr(v Value) string { return repr(v, 0) }

func repr(v Value, depth int) string {
	var parts []string
	switch v := v.(type) {
	case Str:
		return reprText(string(v))
	case Int:
		return strconv.FormatInt(int64(v), 10)
	case bigInt:
		return string(v)
	case Float:
		return reprFloat(float64(v))
	case Bool:
		if v {
			return "True"
		}
		return "False"
	case *List:
		for _, item := range v.Items {
			parts = append(parts, repr(item, Deeper(depth)))
		}
		if v.Tuple && len(parts) == 1 {
			return "(" + parts[0] + ",)"
		}
		if v.Tuple {
			return "(" + Join(parts, ", ") + ")"
		}
		return "[" + Join(parts, ", ") + "]"
	case *Dict:
		for key, value := range v.All() {
			parts = append(parts, repr(key, depth)+": "+repr(value, Deeper(depth)))
		}
		return "{" + Join(parts, ", ") + "}"
	}
	return Defined(v).typeName()
}

// Join is strings.Join, within the limit on a text's size.
func Join(parts []string, separator string) string {
	size := len(parts) * len(separator)
	for _, part := range parts {
		size += len(part)
	}
	checkSize(size)
	return strings.Join(parts, separator)
}

// reprFloat uses an exponent where Python does, and keeps ".0" on a whole number.
func reprFloat(n float64) string {
	size := math.Abs(n)
	switch {
	case size >= 1e16 || (size < 1e-4 && size != 0) || math.IsNaN(size):
		return strings.TrimPrefix(strings.ToLower(strconv.FormatFloat(n, 'e', -1, 64)), "+")
	case size == math.Trunc(size):
		return fmt.Sprintf("%.1f", n)
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}

// reprText quotes a text as Python does.
func reprText(text string) string {
	quote := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	var out strings.Builder
	for _, c := range text {
		switch {
		case c == quote || c == '\\':
			out.WriteString(`\` + string(c))
		case unicode.IsPrint(c):
			out.WriteRune(c)
		case c < 0x100 && !strings.ContainsRune("\n\r\t", c):
			fmt.Fprintf(&out, `\x%02x`, c)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		}
	}
	return string(quote) + out.String() + string(quote)
}

// Equal is ==.
func Equal(a, b Value) bool { return equal(a, b, 0) }

func equal(a, b Value, depth int) bool {
	switch a := Defined(a).(type) {
	case *List:
		b, ok := Defined(b).(*List)
		if !ok || a.Tuple != b.Tuple {
			return false
		}
		return slices.EqualFunc(a.Items, b.Items, func(x, y Value) bool { return equal(x, y, Deeper(depth)) })
	case *Dict:
		b, ok := Defined(b).(*Dict)
		return ok && equalDicts(a, b, depth)
	case Func:
		return false
	case Float, Bool, Int:
		x, _ := number(a)
		y, ok := number(Defined(b))
		if a.typeName() != b.typeName() {
			return ok && x == y
		}
	}
	return a == Defined(b)
}

func equalDicts(a, b *Dict, depth int) bool {
	if a.Len() != b.Len() {
		return false
	}
	for _, key := range a.keys {
		other := b.Get(key)
		if other == nil || !equal(a.Get(key), other, Deeper(depth)) {
			return false
		}
	}
	return true
}

// Compare orders two values, or fails.
func Compare(a, b Value) int { return compare(a, b, 0) }

func compare(a, b Value, depth int) int {
	if a.typeName() == "int" && b.typeName() == "int" {
		return toBig(a).Cmp(toBig(b))
	}
	x, isNumber := number(Defined(a))
	if y, ok := number(Defined(b)); ok && isNumber {
		return cmp.Compare(x, y)
	}
	switch a := a.(type) {
	case Str:
		if b, ok := b.(Str); ok {
			return cmp.Compare(a, b)
		}
	case *List:
		if b, ok := b.(*List); ok {
			return slices.CompareFunc(a.Items, b.Items, func(x, y Value) int {
				if equal(x, y, depth) {
					return 0
				}
				return compare(x, y, Deeper(depth))
			})
		}
	}
	panic(failure(fmt.Sprintf("values of the types %s and %s cannot be ordered", a.typeName(), b.typeName())))
}
