package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// method returns the method of that name, bound to v, or nil.
func method(v Value, name string) Value {
	var f Func
	switch v := v.(type) {
	case Str:
		f = textMethod(string(v), name)
	case *List:
		f = listMethod(v, name)
	case *Dict:
		if !v.object {
			f = dictMethod(v, name)
		}
	}
	if f == nil {
		return nil
	}
	return f
}

// procedure makes a method of what returns None.
func procedure(do func(Args)) Func {
	return func(a Args) Value {
		do(a)
		return None
	}
}

func pairs(d *Dict) *List {
	list := NewList()
	for key, value := range d.All() {
		list.Items = append(list.Items, tuple(key, value))
	}
	return list
}

func dictMethod(d *Dict, name string) Func {
	switch name {
	case "get", "setdefault", "pop":
		return func(a Args) Value {
			key := a.Need(0, "key")
			value := d.Get(key)
			if value == nil && name == "pop" && len(a.List) == 1 {
				Fail("the dict has no %s", Repr(key))
			} else if value == nil {
				value = a.Get(1, "default", None)
			}
			switch name {
			case "pop":
				d.Delete(key)
			case "setdefault":
				d.Set(key, value)
			}
			return value
		}
	case "popitem":
		return func(Args) Value {
			if d.Len() == 0 {
				Fail("the dict is empty")
			}
			last := pairs(d).Items[d.Len()-1]
			d.Delete(Items(last)[0])
			return last
		}
	case "items", "iteritems":
		return func(Args) Value { return pairs(d) }
	case "keys", "iterkeys":
		return func(Args) Value { return NewList(Items(d)...) }
	case "values", "itervalues":
		return func(Args) Value {
			return each(d, func(key Value) Value { return d.Get(key) })
		}
	case "has_key":
		return func(a Args) Value { return Bool(Contains(d, a.Need(0, "key"))) }
	case "update":
		return procedure(func(a Args) { d.Update(AsDict(a.Get(0, "", &Dict{}))).Update(a.Named) })
	case "__setitem__":
		return procedure(func(a Args) { d.Set(a.Need(0, "key"), a.Need(1, "value")) })
	case "copy":
		return func(Args) Value { return (&Dict{}).Update(d) }
	case "clear":
		return procedure(func(Args) {
			d.keys = nil
			d.values = nil
		})
	}
	return nil
}

func each(v Value, change func(Value) Value) *List {
	items := Items(v)
	for i, item := range items {
		items[i] = change(item)
	}
	return NewList(items...)
}

func listMethod(l *List, name string) Func {
	index := func(a Args) int {
		i := slices.IndexFunc(l.Items, func(v Value) bool { return Equal(v, a.Need(0, "value")) })
		if i < 0 {
			Fail("the value is not in the list")
		}
		return i
	}
	insert := func(i int, items ...Value) {
		checkCount(len(l.Items) + len(items))
		l.Items = slices.Insert(l.Items, max(min(i, len(l.Items)), 0), items...)
	}
	position := func(a Args) int {
		if i := a.Int(0, "index", -1); i >= 0 {
			return i
		}
		return a.Int(0, "index", -1) + len(l.Items)
	}
	switch name {
	case "append":
		return procedure(func(a Args) { insert(len(l.Items), a.Need(0, "value")) })
	case "extend":
		return procedure(func(a Args) { insert(len(l.Items), Items(a.Need(0, "values"))...) })
	case "insert":
		return procedure(func(a Args) { insert(position(a), a.Need(1, "value")) })
	case "remove":
		return procedure(func(a Args) { l.Items = slices.Delete(l.Items, index(a), index(a)+1) })
	case "pop":
		return func(a Args) Value {
			i := position(a)
			if i < 0 || i >= len(l.Items) {
				Fail("the list has no such item to pop")
			}
			item := l.Items[i]
			l.Items = slices.Delete(l.Items, i, i+1)
			return item
		}
	case "index":
		return func(a Args) Value { return Int(index(a)) }
	case "count":
		return func(a Args) Value {
			return Int(len(slices.DeleteFunc(Items(l), func(v Value) bool { return !Equal(v, a.Need(0, "value")) })))
		}
	case "sort":
		return procedure(func(a Args) { l.Items = sorted(l.Items, func(v Value) Value { return v }, a.Flag(0, "reverse", false)) })
	case "reverse":
		return procedure(func(Args) { slices.Reverse(l.Items) })
	case "copy":
		return func(Args) Value { return NewList(Items(l)...) }
	case "clear":
		return procedure(func(Args) { l.Items = nil })
	}
	return nil
}

func textMethod(s, name string) Func {
	gives := func(do func(a Args) string) Func { return func(a Args) Value { return Str(do(a)) } }
	switch name {
	case "lower", "upper", "capitalize", "title", "encode", "decode":
		return gives(func(Args) string { return recase(s, name) })
	case "strip", "lstrip", "rstrip":
		trim := map[string]func(string, string) string{"strip": strings.Trim, "lstrip": strings.TrimLeft, "rstrip": strings.TrimRight}[name]
		return gives(func(a Args) string { return trim(s, a.Text(0, "chars", spaces)) })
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
		align := map[string]string{"ljust": "<", "rjust": ">", "center": "center"}[name]
		return gives(func(a Args) string { return pad(s, a.Int(0, "width", 80), a.Text(1, "fillchar", " "), align) })
	case "zfill":
		return gives(func(a Args) string { return pad(s, a.Int(0, "width", 0), "0", ">") })
	case "split", "rsplit":
		return func(a Args) Value {
			return Strs(split(s, a.Text(0, "sep", ""), a.Int(1, "maxsplit", -1), name == "rsplit")...)
		}
	case "splitlines":
		return func(a Args) Value { return Strs(splitLines(s, a.Flag(0, "keepends", false))...) }
	case "partition", "rpartition":
		return func(a Args) Value {
			sep := AsText(a.Need(0, "sep"))
			if parts := split(s, sep, 1, name == "rpartition"); len(parts) == 2 {
				return tuple(Str(parts[0]), Str(sep), Str(parts[1]))
			}
			if name == "rpartition" {
				return tuple(Str(""), Str(""), Str(s))
			}
			return tuple(Str(s), Str(""), Str(""))
		}
	}
	return textQuestion(s, name)
}

func textQuestion(s, name string) Func {
	switch name {
	case "startswith", "endswith":
		has := map[string]func(string, string) bool{"startswith": strings.HasPrefix, "endswith": strings.HasSuffix}[name]
		return func(a Args) Value {
			options := a.Need(0, "prefix")
			if _, several := options.(*List); !several {
				options = NewList(options)
			}
			return Bool(slices.ContainsFunc(Items(options), func(v Value) bool { return has(s, AsText(v)) }))
		}
	case "find", "index", "rfind", "rindex":
		return func(a Args) Value {
			part := AsText(a.Need(0, "sub"))
			rest := Text(slice(Str(s), a.Get(1, "start", None), None, None))
			i := strings.Index(rest, part)
			if name[0] == 'r' {
				i = strings.LastIndex(rest, part)
			}
			if i >= 0 {
				return Int(utf8.RuneCountInString(s[:len(s)-len(rest)+i]))
			}
			if strings.HasSuffix(name, "index") {
				Fail("the substring is not there")
			}
			return Int(-1)
		}
	case "count":
		return func(a Args) Value { return Int(strings.Count(s, AsText(a.Need(0, "sub")))) }
	case "islower", "isupper":
		return func(Args) Value { return Bool(s == recase(s, name[2:]) && strings.ToLower(s) != strings.ToUpper(s)) }
	case "isdigit", "isnumeric", "isdecimal", "isalpha", "isalnum", "isspace":
		classes := map[string][]*unicode.RangeTable{"isalpha": {unicode.L}, "isalnum": {unicode.L, unicode.N}, "isspace": {unicode.White_Space}}[name]
		if classes == nil {
			classes = []*unicode.RangeTable{unicode.Nd}
		}
		return func(Args) Value {
			return Bool(s != "" && !strings.ContainsFunc(s, func(c rune) bool { return !unicode.In(c, classes...) }))
		}
	}
	return nil
}

const spaces = " \t\n\r\v\f"

func recase(s, how string) string {
	first := true
	return strings.Map(func(c rune) rune {
		starts := first
		first = how == "title" && !unicode.IsLetter(c)
		switch {
		case how == "encode" || how == "decode":
			return c
		case how == "upper" || (starts && how != "lower"):
			return unicode.ToUpper(c)
		}
		return unicode.ToLower(c)
	}, s)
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

// split takes an empty sep for any run of spaces.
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
