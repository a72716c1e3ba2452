package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const spaces = " \t\n\r\v\f"

func textMethod(s, name string) Func {
	gives := func(do func(a Args) string) Func { return func(a Args) Value { return Str(do(a)) } }
	switch name {
	case "encode", "decode": // there is no separate type for bytes
		return gives(func(Args) string { return string([]rune(s)) })
	case "lower", "upper", "capitalize", "title":
		return gives(func(Args) string { return recase(s, name) })
	case "strip":
		return gives(func(a Args) string { return strings.Trim(s, a.Text(0, "chars", spaces)) })
	case "lstrip":
		return gives(func(a Args) string { return strings.TrimLeft(s, a.Text(0, "chars", spaces)) })
	case "rstrip":
		return gives(func(a Args) string { return strings.TrimRight(s, a.Text(0, "chars", spaces)) })
	case "removeprefix":
		return gives(func(a Args) string { return strings.TrimPrefix(s, AsText(a.Need(0, "prefix"))) })
	case "removesuffix":
		return gives(func(a Args) string { return strings.TrimSuffix(s, AsText(a.Need(0, "suffix"))) })
	case "replace":
		return gives(func(a Args) string {
			old := Text(a.Need(0, "old"))
			fresh := Text(a.Need(1, "new"))
			checkSize(len(s) + strings.Count(s, old)*len(fresh))
			return strings.Replace(s, old, fresh, a.Int(2, "count", -1))
		})
	case "join":
		return gives(func(a Args) string { return Join(Texts(a.Need(0, "values")), s) })
	case "format":
		return gives(func(a Args) string { return format(s, a) })
	case "ljust", "rjust", "center":
		return gives(func(a Args) string {
			return pad(s, a.Int(0, "width", 80), a.Text(1, "fillchar", " "), alignments[name])
		})
	case "zfill":
		return gives(func(a Args) string {
			sign := s[:min(len(s)-len(strings.TrimLeft(s, "+-")), 1)]
			return sign + pad(s[len(sign):], a.Int(0, "width", 0)-len(sign), "0", ">")
		})
	case "casefold":
		return textMethod(s, "lower")
	case "swapcase":
		return gives(func(Args) string { return strings.Map(swapCase, s) })
	case "expandtabs":
		return gives(func(a Args) string { return expandTabs(s, max(a.Int(0, "tabsize", 8), 1)) })
	case "format_map":
		return gives(func(a Args) string { return format(s, Args{Named: AsDict(a.Need(0, "mapping"))}) })
	case "split", "rsplit":
		return func(a Args) Value {
			return Strs(split(s, a.Text(0, "sep", ""), a.Int(1, "maxsplit", -1), name == "rsplit")...)
		}
	case "splitlines":
		return func(a Args) Value { return Strs(splitLines(s, a.Flag(0, "keepends", false))...) }
	case "partition", "rpartition":
		return func(a Args) Value { return partition(s, AsText(a.Need(0, "sep")), name == "rpartition") }
	}
	return textQuestion(s, name)
}

// alignments has the argument of pad for each method that pads.
var alignments = map[string]string{"ljust": "<", "rjust": ">", "center": "center"}

func partition(s, sep string, fromRight bool) Value {
	parts := split(s, sep, 1, fromRight)
	switch {
	case len(parts) == 2:
		return tuple(Str(parts[0]), Str(sep), Str(parts[1]))
	case fromRight:
		return tuple(Str(""), Str(""), Str(s))
	}
	return tuple(Str(s), Str(""), Str(""))
}

// textQuestion returns those methods of a string that give a number or a boolean, or nil.
func textQuestion(s, name string) Func {
	switch name {
	case "startswith":
		return hasAffix(s, strings.HasPrefix)
	case "endswith":
		return hasAffix(s, strings.HasSuffix)
	case "find":
		return find(s, strings.Index, false)
	case "rfind":
		return find(s, strings.LastIndex, false)
	case "index":
		return find(s, strings.Index, true)
	case "rindex":
		return find(s, strings.LastIndex, true)
	case "count":
		return func(a Args) Value { return Int(strings.Count(s, AsText(a.Need(0, "sub")))) }
	case "islower", "isupper":
		return func(Args) Value {
			hasCase := strings.ToLower(s) != strings.ToUpper(s)
			return Bool(hasCase && s == recase(s, strings.TrimPrefix(name, "is")))
		}
	case "isdigit", "isnumeric", "isdecimal":
		return consistsOf(s, unicode.Nd)
	case "istitle":
		return func(Args) Value { return Bool(s != strings.ToLower(s) && s == recase(s, "title")) }
	case "isascii":
		return func(Args) Value { return Bool(len(s) == utf8.RuneCountInString(s)) }
	case "isalpha":
		return consistsOf(s, unicode.L)
	case "isalnum":
		return consistsOf(s, unicode.L, unicode.N)
	case "isspace":
		return consistsOf(s, unicode.White_Space)
	}
	return nil
}

// hasAffix makes startswith or endswith, which take one text or several.
func hasAffix(s string, has func(s, affix string) bool) Func {
	return func(a Args) Value {
		options := a.Need(0, "prefix")
		if _, several := options.(*List); !several {
			options = NewList(options)
		}
		part := s
		if len(a.List) > 1 {
			part = Text(Slice(Str(s), a.List[1], a.Get(2, "end", None), None))
		}
		return Bool(slices.ContainsFunc(Items(options), func(v Value) bool { return has(part, AsText(v)) }))
	}
}

// find makes a method that gives a substring's position in characters. A missing one is -1, unless it is required.
func find(s string, index func(s, part string) int, required bool) Func {
	return func(a Args) Value {
		part := AsText(a.Need(0, "sub"))
		rest := Text(Slice(Str(s), a.Get(1, "start", None), None, None))
		if i := index(rest, part); i >= 0 {
			return Int(utf8.RuneCountInString(s[:len(s)-len(rest)+i]))
		}
		if required {
			Fail("the substring is not there")
		}
		return Int(-1)
	}
}

func consistsOf(s string, classes ...*unicode.RangeTable) Func {
	return func(Args) Value {
		return Bool(s != "" && !strings.ContainsFunc(s, func(c rune) bool { return !unicode.In(c, classes...) }))
	}
}

// recase carries out the method lower, upper, capitalize or title.
func recase(s, method string) string {
	switch method {
	case "lower":
		return strings.ToLower(s)
	case "upper":
		return strings.ToUpper(s)
	}
	runes := []rune(s)
	startsWord := true
	for i, c := range runes {
		if startsWord {
			runes[i] = unicode.ToUpper(c)
		} else {
			runes[i] = unicode.ToLower(c)
		}
		startsWord = method == "title" && !unicode.IsLetter(c)
	}
	return string(runes)
}

func swapCase(c rune) rune {
	if unicode.IsUpper(c) {
		return unicode.ToLower(c)
	}
	return unicode.ToUpper(c)
}

func expandTabs(s string, size int) string {
	var out strings.Builder
	column := 0
	for _, c := range s {
		text := string(c)
		if c == '\t' {
			text = repeat(" ", size-column%size)
		}
		out.WriteString(text)
		checkSize(out.Len())
		column += utf8.RuneCountInString(text)
		if c == '\n' {
			column = 0
		}
	}
	return out.String()
}

func splitLines(s string, keepEnds bool) (lines []string) {
	for line := range strings.Lines(s) {
		if !keepEnds {
			line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		}
		lines = append(lines, line)
	}
	checkCount(len(lines))
	return lines
}

func backward(s string) string {
	runes := []rune(s)
	slices.Reverse(runes)
	return string(runes)
}

// split cuts s at sep, at most some number of times unless that is negative. An empty sep is any run of spaces.
func split(s, sep string, most int, fromRight bool) (parts []string) {
	switch {
	case fromRight:
		for _, part := range slices.Backward(split(backward(s), backward(sep), most, false)) {
			parts = append(parts, backward(part))
		}
	case sep != "" && most < 0:
		checkCount(strings.Count(s, sep))
		parts = strings.Split(s, sep)
	case sep != "":
		parts = strings.SplitN(s, sep, min(most, maxItems)+1)
	default:
		for s = strings.TrimLeft(s, spaces); s != ""; s = strings.TrimLeft(s, spaces) {
			end := strings.IndexAny(s, spaces)
			if end < 0 || len(parts) == most {
				end = len(s)
			}
			parts = append(parts, s[:end])
			s = s[end:]
			checkCount(len(parts))
		}
	}
	return parts
}
