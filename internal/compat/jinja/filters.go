package jinja

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// filter finds a filter, or fails.
func (e *Env) filter(name string) Func {
	f := e.findFilter(name)
	if f == nil {
		Fail("the filter %s is not supported", name)
	}
	return f
}

func (e *Env) findFilter(name string) Func {
	for _, f := range []Func{e.Filters[name], e.sequenceFilter(name), textFilter(name), numberFilter(name)} {
		if f != nil {
			return f
		}
	}
	return nil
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
	case "lower", "upper", "capitalize", "replace", "center", "trim":
		return func(a Args) Value {
			return textMethod(Text(a.List[0]), strings.Replace(name, "trim", "strip", 1))(a.from(1))
		}
	case "string", "safe":
		return on(func(s string, _ Args) string { return s })
	case "pprint":
		return func(a Args) Value { return Str(Pretty(a.List[0])) }
	case "title":
		return on(titleWords)
	case "striptags":
		return on(stripTags)
	case "xmlattr":
		return xmlAttributes
	case "filesizeformat":
		return fileSize
	case "escape", "e", "forceescape":
		return on(func(s string, _ Args) string {
			return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;").Replace(s)
		})
	case "urlencode":
		return urlEncode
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
		return func(a Args) Value { return Int(len(strings.FieldsFunc(Text(a.List[0]), endsWord))) }
	case "tojson":
		return func(a Args) Value {
			text := JSON(a.List[0], JSONStyle{Sorted: true, Indent: a.Int(1, "indent", 0)})
			return Str(strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`, "'", `\u0027`).Replace(text))
		}
	}
	return nil
}

func endsWord(c rune) bool { return c != '_' && !unicode.In(c, unicode.L, unicode.N) }

func truncate(s string, a Args) string {
	length := a.Int(0, "length", 255)
	end := a.Text(2, "end", "...")
	if utf8.RuneCountInString(s) <= length+a.Int(3, "leeway", 5) {
		return s
	}
	s = Text(Slice(Str(s), None, Int(length-len(end)), None))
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
	width := max(a.Int(0, "width", 79), 1)
	var lines []string
	for _, paragraph := range splitLines(s, false) {
		rest := []rune(strings.TrimRight(paragraph, " "))
		for len(rest) > width {
			end := lineEnd(rest, width, a.Flag(1, "break_long_words", true), a.Flag(3, "break_on_hyphens", true))
			if end == len(rest) {
				break
			}
			lines = append(lines, strings.TrimRight(string(rest[:end]), " "))
			for rest = rest[end:]; rest[0] == ' '; {
				rest = rest[1:]
			}
		}
		lines = append(lines, string(rest))
	}
	return Join(lines, a.Text(2, "wrapstring", "\n"))
}

// lineEnd returns where to break a text that is longer than the width.
func lineEnd(text []rune, width int, breakLongWords, atHyphens bool) int {
	mayBreak := func(i int) bool {
		afterHyphen := atHyphens && i > 2 && text[i-1] == '-' && unicode.IsLetter(text[i-2]) && unicode.IsLetter(text[i-3])
		return text[i] == ' ' || text[i-1] == ' ' || (afterHyphen && unicode.IsLetter(text[i]))
	}
	before := width
	for before > 0 && !mayBreak(before) {
		before--
	}
	after := width
	for after < len(text) && after-before <= width && !mayBreak(after) {
		after++
	}
	switch {
	case breakLongWords && after-before > width:
		return width
	case before > 0:
		return before
	}
	for after < len(text) && !mayBreak(after) {
		after++
	}
	return after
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

// basePrefixes has what the digits of some bases may start with.
var basePrefixes = map[int]string{2: "0b", 8: "0o", 16: "0x"}

func toInt(a Args) Value {
	base := a.Int(2, "base", 10)
	if _, isText := a.List[0].(Str); !isText || base == 1 || base < 0 || base > 36 {
		base = 10
	}
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(Text(a.List[0]))), basePrefixes[base])
	if n, ok := new(big.Int).SetString(strings.ReplaceAll(digits, "_", ""), base); ok {
		return FromBig(n)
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
	if digits := a.Int(1, "precision", 0); method == "common" && digits > 0 && digits < 100 { // scaling would round twice
		rounded, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'f', digits, 64), 64)
	}
	if _, isInt := a.List[0].(Int); isInt && method == "common" {
		return Int(rounded)
	}
	return Float(rounded)
}
