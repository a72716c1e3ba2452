package jinja

import (
	"math"
	"slices"
	"strings"
)

func (e *Env) undefined(name, problem string) Undefined {
	return Undefined{Name: name, problem: problem, mild: e.Lenient != nil}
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
		Fail("%s", v.problem)
	case *Dict:
		found = v.Get(key)
	case *List:
		found = at(v.Items, key)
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

func at(items []Value, key Value) Value {
	if i, ok := integer(Defined(key)); ok && -int(i) <= len(items) && int(i) < len(items) {
		return items[(int(i)+len(items))%len(items)]
	}
	return nil
}

func slice(v, from, to, by Value) Value {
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
	for i, end := bound(from, first), bound(to, last); (step > 0 && 0 <= i && i < end) || (step < 0 && i > end); i += step {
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

func holds(a Value, operator string, b Value) bool {
	switch operator {
	case "==", "!=":
		return Equal(a, b) == (operator == "==")
	case "in", "not in":
		return Contains(b, a) == (operator == "in")
	}
	order := Compare(a, b)
	return (order == 0 && len(operator) == 2) || (order < 0 && operator[0] == '<') || (order > 0 && operator[0] == '>')
}

func operate(a Value, operator string, b Value) Value {
	x, aIsNumber := number(Defined(a))
	y, bIsNumber := number(Defined(b))
	_, aIsText := a.(Str)
	_, bIsText := b.(Str)
	list, aIsList := a.(*List)
	other, bIsList := b.(*List)
	switch {
	case operator == "~" || (operator == "+" && aIsText && bIsText):
		return Str(Join([]string{Text(a), Text(b)}, ""))
	case aIsNumber && bIsNumber:
		return calculate(a, x, operator, b, y)
	case operator == "%" && aIsText:
		return Str(interpolate(Text(a), b))
	case operator == "+" && aIsList && bIsList:
		checkCount(len(list.Items) + len(other.Items))
		return &List{slices.Concat(list.Items, other.Items), list.Tuple}
	case operator == "*" && aIsNumber && (bIsText || bIsList):
		return operate(b, operator, a)
	case operator == "*" && aIsText && bIsNumber:
		return Str(repeat(Text(a), AsInt(b)))
	case operator == "*" && aIsList && bIsNumber:
		checkCount(len(list.Items) * min(AsInt(b), maxItems+1))
		return &List{slices.Repeat(list.Items, max(AsInt(b), 0)), list.Tuple}
	}
	panic(failure(operator + " does not work on values of the types " + a.typeName() + " and " + b.typeName()))
}

func repeat(text string, times int) string {
	checkSize(len(text) * min(times, maxText+1))
	return strings.Repeat(text, max(times, 0))
}

func calculate(a Value, x float64, operator string, b Value, y float64) Value {
	if y == 0 && strings.ContainsAny(operator, "/%") {
		Fail("division by zero")
	}
	exact := map[string]float64{"+": x + y, "-": x - y, "*": x * y, "/": x / y, "//": math.Floor(x / y), "%": x - y*math.Floor(x/y), "**": math.Pow(x, y)}[operator]
	i, aIsWhole := integer(a)
	j, bIsWhole := integer(b)
	switch {
	case !aIsWhole || !bIsWhole || operator == "/" || (operator == "**" && j < 0):
		return Float(exact)
	case math.Abs(exact) >= math.MaxInt64:
		Fail("a whole number has grown past 64 bits")
	case operator == "**":
		power := Int(1)
		for n := Int(0); n < min(j, 64+j%2); n++ {
			power *= i
		}
		return power
	case operator == "%":
		return (i%j + j) % j
	case operator == "//":
		return (i - (i%j+j)%j) / j
	}
	return map[string]Int{"+": i + j, "-": i - j, "*": i * j}[operator]
}
