package jinja

import (
	"cmp"
	"fmt"
	"iter"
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

// None is Python's.
var None Value = none{}

// Undefined is what a missing name or key gives. Nearly any use of it is an error.
type Undefined struct {
	Name, problem string
	// mild marks the value of an inline if with no else, which is empty and false.
	mild bool
}

// List is a list, or a tuple.
type List struct {
	Items []Value
	Tuple bool
}

// Dict keeps its keys in the order in which they came.
type Dict struct {
	keys   []Value
	values map[Value]Value
	// Missing, if set, supplies the value for a name that is not there, or nil.
	Missing func(name string) Value
	// object marks a namespace or a module, which has no methods. A module prints as its text.
	object bool
	text   *string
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

// NewObject returns a Dict that has no methods to hide its names.
func NewObject(missing func(name string) Value) *Dict { return &Dict{object: true, Missing: missing} }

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

func hashable(key Value) Value {
	switch k := Defined(key).(type) {
	case *List:
		if k.Tuple {
			return Str("\x00" + Repr(k))
		}
	case *Dict, Func:
	default:
		return key
	}
	panic(failure("a " + key.typeName() + " cannot be a key"))
}

// Get returns a key's value, or nil. A nil Dict is empty.
func (d *Dict) Get(key Value) Value {
	if d == nil {
		return nil
	}
	value := d.values[hashable(key)]
	if name, ok := key.(Str); ok && value == nil && d.Missing != nil {
		return d.Missing(string(name))
	}
	return value
}

// Set gives a key a value, and returns the Dict.
func (d *Dict) Set(key, value Value) *Dict {
	if d.values == nil {
		d.values = map[Value]Value{}
	}
	if _, has := d.values[hashable(key)]; !has {
		d.keys = append(d.keys, key)
	}
	d.values[hashable(key)] = value
	return d
}

// Put is Set for a name.
func (d *Dict) Put(name string, value Value) *Dict { return d.Set(Str(name), value) }

// Delete removes a key.
func (d *Dict) Delete(key Value) {
	delete(d.values, hashable(key))
	d.keys = slices.DeleteFunc(slices.Clone(d.keys), func(k Value) bool { return hashable(k) == hashable(key) })
}

// Len counts the keys.
func (d *Dict) Len() int {
	if d == nil {
		return 0
	}
	return len(d.keys)
}

// All yields the keys and values.
func (d *Dict) All() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		if d == nil {
			return
		}
		for _, key := range d.keys {
			if value := d.values[hashable(key)]; value != nil && !yield(key, value) {
				return
			}
		}
	}
}

// Update sets all that other has, and returns the Dict.
func (d *Dict) Update(other *Dict) *Dict {
	for key, value := range other.All() {
		d.Set(key, value)
	}
	return d
}

// Defined returns v, and fails if it is undefined.
func Defined(v Value) Value {
	if u, ok := v.(Undefined); ok && !u.mild {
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
		twin := &List{Tuple: v.Tuple}
		for _, item := range v.Items {
			twin.Items = append(twin.Items, clone(item, Deeper(depth)))
		}
		return twin
	case *Dict:
		twin := &Dict{}
		for key, value := range v.All() {
			twin.Set(key, clone(value, Deeper(depth)))
		}
		return twin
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
	n, ok := v.(Float)
	return float64(n), ok
}

func integer(v Value) (Int, bool) {
	if b, ok := v.(Bool); ok {
		return map[Bool]Int{true: 1}[b], true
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
	case Float:
		size := math.Abs(float64(v))
		if size >= 1e16 || (size < 1e-4 && size != 0) || math.IsNaN(size) {
			return strings.TrimPrefix(strings.ToLower(strconv.FormatFloat(float64(v), 'e', -1, 64)), "+")
		}
		if size == math.Trunc(size) {
			return fmt.Sprintf("%.1f", v)
		}
		return strconv.FormatFloat(float64(v), 'f', -1, 64)
	case Bool:
		return map[Bool]string{true: "True", false: "False"}[v]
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
		return ok && a.Tuple == b.Tuple && slices.EqualFunc(a.Items, b.Items, func(x, y Value) bool { return equal(x, y, Deeper(depth)) })
	case *Dict:
		b, ok := Defined(b).(*Dict)
		return ok && a.Len() == b.Len() && !slices.ContainsFunc(a.keys, func(key Value) bool {
			return b.Get(key) == nil || !equal(a.Get(key), b.Get(key), Deeper(depth))
		})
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

// Compare orders two values, or fails.
func Compare(a, b Value) int { return compare(a, b, 0) }

func compare(a, b Value, depth int) int {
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
