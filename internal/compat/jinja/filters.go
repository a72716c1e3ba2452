package jinja

import (
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// filter finds a filter, or fails.
func (e *Env) filter(name string) Func {
	for _, f := range []Func{e.Filters[name], e.sequenceFilter(name), textFilter(name), numberFilter(name)} {
		if f != nil {
			return f
		}
	}
	panic(failure("the filter " + name + " is not supported"))
}

func textFilter(name string) Func {
	on := func(do func(s string, a Args) string) Func {
		return func(a Args) Value { return Str(do(Text(a.List[0]), a.from(1))) }
	}
	switch name {
	case "default", "d":
		return func(a Args) Value {
			if _, missing := a.List[0].(Undefined); missing || (a.Flag(2, "boolean", false) && !Truth(a.List[0])) {
				return a.Get(1, "default_value", Str(""))
			}
			return a.List[0]
		}
	case "lower", "upper", "capitalize", "title", "replace", "center", "trim":
		return func(a Args) Value {
			return textMethod(Text(a.List[0]), strings.Replace(name, "trim", "strip", 1))(a.from(1))
		}
	case "string", "safe":
		return on(func(s string, _ Args) string { return s })
	case "pprint":
		return func(a Args) Value { return Str(Repr(a.List[0])) }
	case "escape", "e", "forceescape":
		return on(func(s string, _ Args) string {
			return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;").Replace(s)
		})
	case "urlencode":
		return on(func(s string, _ Args) string {
			return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(s))
		})
	case "format":
		return on(func(s string, a Args) string {
			if a.Named.Len() > 0 {
				return interpolate(s, a.Named)
			}
			return interpolate(s, tuple(a.List...))
		})
	case "indent":
		return on(indent)
	case "truncate":
		return on(func(s string, a Args) string {
			length := a.Int(0, "length", 255)
			end := a.Text(2, "end", "...")
			if utf8.RuneCountInString(s) <= length+a.Int(3, "leeway", 5) {
				return s
			}
			s = Text(slice(Str(s), None, Int(length-len(end)), None))
			if !a.Flag(1, "killwords", false) {
				s = split(s, " ", 1, true)[0]
			}
			return s + end
		})
	case "wordwrap":
		return on(wordWrap)
	case "wordcount":
		return func(a Args) Value { return Int(len(strings.Fields(Text(a.List[0])))) }
	case "tojson":
		return func(a Args) Value {
			text := JSON(a.List[0], JSONStyle{Sorted: true, Indent: a.Int(1, "indent", 0)})
			return Str(strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`, "'", `\u0027`).Replace(text))
		}
	}
	return nil
}

func indent(s string, a Args) string {
	margin, isText := a.Get(0, "width", None).(Str)
	if !isText {
		margin = Str(repeat(" ", a.Int(0, "width", 4)))
	}
	lines := splitLines(s+"\n", false)
	checkSize(len(s) + len(lines)*len(margin))
	for i, line := range lines {
		if (i == 0 && (a.Flag(1, "first", false) || a.Flag(3, "indentfirst", false))) || (i > 0 && (line != "" || a.Flag(2, "blank", false))) {
			lines[i] = string(margin) + line
		}
	}
	return strings.Join(lines, "\n")
}

func wordWrap(s string, a Args) string {
	var lines []string
	for _, paragraph := range splitLines(s, false) {
		lines = append(lines, "")
		for _, word := range strings.Fields(paragraph) {
			if last := &lines[len(lines)-1]; *last == "" || len(*last)+len(word) < a.Int(0, "width", 79) {
				*last = strings.TrimPrefix(*last+" "+word, " ")
			} else {
				lines = append(lines, word)
			}
		}
	}
	return Join(lines, a.Text(2, "wrapstring", "\n"))
}

func numberFilter(name string) Func {
	toFloat := func(v Value) (float64, bool) {
		if text, ok := Defined(v).(Str); ok {
			n, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
			return n, err == nil
		}
		return number(v)
	}
	switch name {
	case "int":
		return func(a Args) Value {
			if n, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(Text(a.List[0])), "0x"), a.Int(2, "base", 10), 64); err == nil {
				return Int(n)
			}
			if n, ok := toFloat(a.List[0]); ok && math.Abs(n) < math.MaxInt64 {
				return Int(n)
			}
			return a.Get(1, "default", Int(0))
		}
	case "float":
		return func(a Args) Value {
			if n, ok := toFloat(a.List[0]); ok {
				return Float(n)
			}
			return a.Get(1, "default", Float(0))
		}
	case "abs":
		return func(a Args) Value { return operate(a.List[0], "*", Int(Compare(a.List[0], Int(0)))) }
	case "round":
		return func(a Args) Value {
			scale := math.Pow10(a.Int(1, "precision", 0))
			how := a.Text(2, "method", "common")
			round := map[string]func(float64) float64{"common": math.RoundToEven, "ceil": math.Ceil, "floor": math.Floor}[how]
			n, ok := number(Defined(a.List[0]))
			if round == nil || !ok {
				Fail("round takes a number, and the method common, ceil or floor")
			} else if _, whole := a.List[0].(Int); whole && how == "common" {
				return Int(round(n*scale) / scale)
			}
			return Float(round(n*scale) / scale)
		}
	}
	return nil
}

func sorted(items []Value, key func(Value) Value, reverse bool) []Value {
	slices.SortStableFunc(items, func(a, b Value) int {
		if reverse {
			a, b = b, a
		}
		return Compare(key(a), key(b))
	})
	return items
}

// getter returns what looks a dotted attribute up, and folds the case of text if asked to.
func (e *Env) getter(attribute Value, fold bool) func(Value) Value {
	return func(v Value) Value {
		if attribute != None {
			for step := range strings.SplitSeq(Text(attribute), ".") {
				v = e.item(v, keyOf(step))
			}
		}
		if text, ok := v.(Str); ok && fold {
			return Str(strings.ToLower(string(text)))
		}
		return v
	}
}

func (e *Env) sequenceFilter(name string) Func {
	on := func(do func(items []Value, a Args) Value) Func {
		return func(a Args) Value { return do(Items(a.List[0]), a.from(1)) }
	}
	key := func(a Args, i int) func(Value) Value {
		return e.getter(a.Get(i+1, "attribute", None), !a.Flag(i, "case_sensitive", false))
	}
	switch name {
	case "list":
		return on(func(items []Value, _ Args) Value { return NewList(items...) })
	case "length", "count":
		return on(func(items []Value, _ Args) Value { return Int(len(items)) })
	case "first", "last", "min", "max":
		return on(func(items []Value, a Args) Value {
			if len(items) == 0 {
				return e.undefined(name, "an empty sequence has no "+name)
			}
			if name[0] == 'm' {
				items = sorted(items, key(a, 0), name == "max")
			}
			return at(items, map[string]Int{"last": -1}[name])
		})
	case "join":
		return on(func(items []Value, a Args) Value {
			return Str(Join(Texts(each(NewList(items...), e.getter(a.Get(1, "attribute", None), false))), a.Text(0, "d", "")))
		})
	case "reverse":
		return func(a Args) Value { return slice(a.List[0], None, None, Int(-1)) }
	case "sort":
		return on(func(items []Value, a Args) Value {
			return NewList(sorted(items, key(a, 1), a.Flag(0, "reverse", false))...)
		})
	case "items":
		return func(a Args) Value { return pairs(AsDict(a.List[0])) }
	case "dictsort":
		return func(a Args) Value {
			by := e.getter(map[string]Int{"value": 1}[a.Text(2, "by", "key")], !a.Flag(1, "case_sensitive", false))
			return NewList(sorted(pairs(AsDict(a.List[0])).Items, by, a.Flag(3, "reverse", false))...)
		}
	case "unique":
		return on(func(items []Value, a Args) Value {
			seen := &Dict{}
			return NewList(slices.DeleteFunc(items, func(v Value) bool {
				before := seen.Len()
				return seen.Set(key(a, 0)(v), None).Len() == before
			})...)
		})
	case "sum":
		return on(func(items []Value, a Args) Value {
			sum := a.Get(1, "start", Int(0))
			for _, item := range items {
				sum = operate(sum, "+", e.getter(a.Get(0, "attribute", None), false)(item))
			}
			return sum
		})
	case "attr":
		return func(a Args) Value { return e.attribute(a.List[0], a.Text(1, "name", "")) }
	case "batch":
		return on(func(items []Value, a Args) Value {
			batches := NewList()
			for batch := range slices.Chunk(items, max(a.Int(0, "linecount", 1), 1)) {
				batches.Items = append(batches.Items, NewList(batch...))
			}
			return batches
		})
	case "groupby":
		return on(func(items []Value, a Args) Value {
			groups := &Dict{}
			by := e.getter(a.Need(0, "attribute"), false)
			for _, item := range sorted(items, by, false) {
				group := dictMethod(groups, "setdefault")(Args{List: []Value{by(item), NewList()}}).(*List)
				group.Items = append(group.Items, item)
			}
			return pairs(groups)
		})
	case "map":
		return e.mapped
	case "select", "reject", "selectattr", "rejectattr":
		return on(func(items []Value, a Args) Value { return e.selected(name, items, a) })
	}
	return nil
}

func (e *Env) mapped(a Args) Value {
	return each(a.List[0], func(v Value) Value {
		if len(a.List) > 1 {
			return e.filter(Text(a.List[1]))(a.from(2).after(v))
		}
		v = e.getter(a.Need(1, "attribute"), false)(v)
		if _, missing := v.(Undefined); missing {
			return a.Get(1, "default", v)
		}
		return v
	})
}

func (e *Env) selected(filter string, items []Value, a Args) Value {
	subject := e.getter(None, false)
	if strings.HasSuffix(filter, "attr") {
		subject = e.getter(a.Need(0, "attribute"), false)
		a = a.from(1)
	}
	return NewList(slices.DeleteFunc(items, func(v Value) bool {
		v = subject(v)
		if len(a.List) > 0 {
			v = e.test(Text(a.List[0]))(a.from(1).after(v))
		}
		return Truth(v) != strings.HasPrefix(filter, "select")
	})...)
}
