package jinja

import (
	"math"
	"net/url"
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
		return on(truncate)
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

func truncate(s string, a Args) string {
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
}

func indent(s string, a Args) string {
	margin, isText := a.Get(0, "width", None).(Str)
	if !isText {
		margin = Str(repeat(" ", a.Int(0, "width", 4)))
	}
	lines := splitLines(s+"\n", false)
	checkSize(len(s) + len(lines)*len(margin))
	if a.Flag(1, "first", false) || a.Flag(3, "indentfirst", false) {
		lines[0] = string(margin) + lines[0]
	}
	for i := 1; i < len(lines); i++ {
		if lines[i] != "" || a.Flag(2, "blank", false) {
			lines[i] = string(margin) + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

func wordWrap(s string, a Args) string {
	var lines []string
	for _, paragraph := range splitLines(s, false) {
		line := ""
		for _, word := range strings.Fields(paragraph) {
			switch {
			case line == "":
				line = word
			case len(line)+len(word) < a.Int(0, "width", 79):
				line += " " + word
			default:
				lines = append(lines, line)
				line = word
			}
		}
		lines = append(lines, line)
	}
	return Join(lines, a.Text(2, "wrapstring", "\n"))
}

func numberFilter(name string) Func {
	switch name {
	case "int":
		return toInt
	case "float":
		return func(a Args) Value {
			if n, ok := toFloat(a.List[0]); ok {
				return Float(n)
			}
			return a.Get(1, "default", Float(0))
		}
	case "abs":
		return func(a Args) Value {
			sign := Int(Compare(a.List[0], Int(0)))
			return operate(a.List[0], "*", sign)
		}
	case "round":
		return round
	}
	return nil
}

func toFloat(v Value) (float64, bool) {
	if text, ok := Defined(v).(Str); ok {
		n, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
		return n, err == nil
	}
	return number(v)
}

func toInt(a Args) Value {
	digits := strings.TrimPrefix(strings.TrimSpace(Text(a.List[0])), "0x")
	if n, err := strconv.ParseInt(digits, a.Int(2, "base", 10), 64); err == nil {
		return Int(n)
	}
	if n, ok := toFloat(a.List[0]); ok && math.Abs(n) < math.MaxInt64 {
		return Int(n)
	}
	return a.Get(1, "default", Int(0))
}

var roundings = map[string]func(float64) float64{"common": math.RoundToEven, "ceil": math.Ceil, "floor": math.Floor}

func round(a Args) Value {
	scale := math.Pow10(a.Int(1, "precision", 0))
	method := a.Text(2, "method", "common")
	n, isNumber := number(Defined(a.List[0]))
	if roundings[method] == nil || !isNumber {
		Fail("round takes a number, and the method common, ceil or floor")
	}
	rounded := roundings[method](n*scale) / scale
	if _, isInt := a.List[0].(Int); isInt && method == "common" {
		return Int(rounded)
	}
	return Float(rounded)
}
