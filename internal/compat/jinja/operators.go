package jinja

import (
	"math"
	"slices"
	"strings"
)

func (e *Env) undefined(name, problem string) Undefined {
	return Undefined{Name: name, problem: problem, tolerant: e.Lenient != nil}
}

// attribute is v.name: a method, or else an item.
func (e *Env) attribute(v Value, name string) Value {
	if found := method(v, name); found != nil {
		return found
	}
	return e.item(v, Str(name))
}

// item is v[key]: an item, or else a method.
func (e *Env) item(v, key Value) (found Value) {
	switch v := v.(type) {
	case Undefined:
		if e.Chainable {
			return v
		}
		Fail("%s", v.problem)
	case *Dict:
		found = v.Get(key)
	case *List:
		found = at(v.Items, key)
		if name, ok := key.(Str); ok && slices.Contains(v.fields, string(name)) {
			found = at(v.Items, Int(slices.Index(v.fields, string(name))))
		}
	case Str:
		found = at(Items(v), key)
	}
	if name, ok := key.(Str); ok && found == nil {
		found = method(v, string(name))
	}
	if found == nil {
		return e.undefined(Text(key), "a value of type "+v.typeName()+" has no "+Repr(key))
	}
	return found
}

// at returns the item at an index, which counts from the end if it is negative, or nil.
func at(items []Value, key Value) Value {
	i, isInt := integer(Defined(key))
	if i < 0 {
		i += Int(len(items))
	}
	if !isInt || i < 0 || i >= Int(len(items)) {
		return nil
	}
	return items[i]
}

// Slice is v[from:to:by]. Each of the three may be None.
func Slice(v, from, to, by Value) Value {
	items := Items(v)
	step := 1
	if by != None {
		step = AsInt(by)
		if step == 0 {
			Fail("a slice's step cannot be 0")
		}
	}
	first := 0
	last := len(items)
	if step < 0 {
		first = len(items) - 1
		last = -1
	}
	bound := func(given Value, otherwise int) int {
		if given == None {
			return otherwise
		}
		i := AsInt(given)
		if i < 0 {
			i += len(items)
		}
		return max(min(i, max(first, last)), min(first, last))
	}
	taken := NewList()
	start := bound(from, first)
	end := bound(to, last)
	// A huge step overflows i, which then is negative.
	for i := start; (step > 0 && 0 <= i && i < end) || (step < 0 && i > end); i += step {
		taken.Items = append(taken.Items, items[i])
	}
	if list, ok := v.(*List); ok {
		taken.Tuple = list.Tuple
		return taken
	}
	return Str(Join(Texts(taken), ""))
}

// Contains is item in container.
func Contains(container, item Value) bool {
	switch c := Defined(container).(type) {
	case Str:
		return strings.Contains(string(c), AsText(item))
	case *Dict:
		return c.values[hashable(item)] != nil
	}
	return slices.ContainsFunc(Items(container), func(v Value) bool { return Equal(v, item) })
}

// holds reports whether a comparison is true.
func holds(a Value, operator string, b Value) bool {
	switch operator {
	case "==":
		return Equal(a, b)
	case "!=":
		return !Equal(a, b)
	case "in":
		return Contains(b, a)
	case "not in":
		return !Contains(b, a)
	case "<":
		return Compare(a, b) < 0
	case "<=":
		return Compare(a, b) <= 0
	case ">":
		return Compare(a, b) > 0
	}
	return Compare(a, b) >= 0
}

func operate(a Value, operator string, b Value) Value {
	_, aIsNumber := number(Defined(a))
	_, bIsNumber := number(Defined(b))
	_, aIsText := a.(Str)
	_, bIsText := b.(Str)
	list, aIsList := a.(*List)
	other, bIsList := b.(*List)
	switch {
	case operator == "~" || (operator == "+" && aIsText && bIsText):
		return Str(Join([]string{Text(a), Text(b)}, ""))
	case aIsNumber && bIsNumber:
		return calculate(a, operator, b)
	case operator == "%" && aIsText:
		return Str(interpolate(Text(a), b))
	case operator == "+" && aIsList && bIsList:
		checkCount(len(list.Items) + len(other.Items))
		return &List{Items: slices.Concat(list.Items, other.Items), Tuple: list.Tuple}
	case operator == "*" && aIsNumber && (bIsText || bIsList):
		return operate(b, operator, a)
	case operator == "*" && aIsText && bIsNumber:
		return Str(repeat(Text(a), AsInt(b)))
	case operator == "*" && aIsList && bIsNumber:
		checkCount(len(list.Items) * min(AsInt(b), maxItems+1))
		return &List{Items: slices.Repeat(list.Items, max(AsInt(b), 0)), Tuple: list.Tuple}
	}
	panic(failure(operator + " does not work on values of the types " + a.typeName() + " and " + b.typeName()))
}

func repeat(text string, times int) string {
	checkSize(len(text) * min(times, maxText+1))
	return strings.Repeat(text, max(times, 0))
}

// calculate applies an operator to two numbers. The result is whole where it is in Python.
func calculate(a Value, operator string, b Value) Value {
	x, _ := number(a)
	y, _ := number(b)
	if y == 0 && strings.ContainsAny(operator, "/%") {
		Fail("division by zero")
	}
	i := toBig(a)
	j := toBig(b)
	if i == nil || j == nil || operator == "/" || (operator == "**" && y < 0) {
		return Float(calculateFloats(x, operator, y))
	}
	return calculateWhole(i, operator, j)
}

func calculateFloats(x float64, operator string, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "//":
		return math.Floor(x / y)
	case "%":
		return x - y*math.Floor(x/y)
	}
	return math.Pow(x, y)
}
