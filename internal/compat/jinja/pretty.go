package jinja

import (
	"cmp"
	"fmt"
	"html"
	"math"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"trueup/internal/lang/lazy"
)

// Pretty is pprint.pformat, except that it never splits a string.
func Pretty(v Value) string { return pretty(sortedDeep(v, 0), 0, 0) }

func sortedDeep(v Value, depth int) Value {
	switch v := v.(type) {
	case *List:
		items := each(v, func(item Value) Value { return sortedDeep(item, Deeper(depth)) }).Items
		return &List{Items: items, Tuple: v.Tuple}
	case *Dict:
		d := &Dict{}
		for _, key := range SortedKeys(v, true) {
			d.Set(key, sortedDeep(v.Get(key), Deeper(depth)))
		}
		return d
	}
	return v
}

// pretty lays out a value that starts in a column, and after which some more characters must fit.
func pretty(v Value, column, after int) string {
	const width = 80
	line := Repr(v)
	d, isDict := v.(*Dict)
	if _, isList := v.(*List); (!isList && !isDict) || column+utf8.RuneCountInString(line)+after <= width {
		return line
	}
	var parts []string
	items := Items(v)
	for i, item := range items {
		label := ""
		if isDict {
			label = Repr(item) + ": "
			item = d.Get(item)
		}
		rest := 1
		if i == len(items)-1 {
			rest += after
		}
		parts = append(parts, label+pretty(item, column+1+utf8.RuneCountInString(label), rest))
	}
	return line[:1] + Join(parts, ",\n"+repeat(" ", column+1)) + line[len(line)-1:]
}

func fileSize(a Args) Value {
	size, isNumber := toFloat(a.List[0])
	if !isNumber {
		Fail("filesizeformat takes a number")
	}
	base := 1000.0
	units := strings.Fields("kB MB GB TB PB EB ZB YB")
	if a.Flag(1, "binary", false) {
		base = 1024
		units = strings.Fields("KiB MiB GiB TiB PiB EiB ZiB YiB")
	}
	if size == 1 {
		return Str("1 Byte")
	}
	if size < base {
		return Str(fmt.Sprintf("%d Bytes", int(size)))
	}
	power := 1
	for power < len(units) && size >= math.Pow(base, float64(power+1)) {
		power++
	}
	return Str(fmt.Sprintf("%.1f %s", size/math.Pow(base, float64(power)), units[power-1]))
}

// titleWords is the filter title, for which an apostrophe or a digit starts no word.
func titleWords(s string, _ Args) string {
	startsWord := true
	return strings.Map(func(c rune) rune {
		cased := unicode.ToLower(c)
		if startsWord {
			cased = unicode.ToUpper(c)
		}
		startsWord = unicode.IsSpace(c) || strings.ContainsRune("-({[<", c)
		return cased
	}, s)
}

var markup = lazy.Regexp(`(?s)<!--.*?-->|<[^>]*>`)

func stripTags(s string, _ Args) string {
	return html.UnescapeString(strings.Join(strings.Fields(markup().ReplaceAllString(s, "")), " "))
}

func xmlAttributes(a Args) Value {
	var text string
	for name, value := range AsDict(a.List[0]).All() {
		if value != None && value.typeName() != "undefined" {
			text += " " + html.EscapeString(Text(name)) + `="` + html.EscapeString(Text(value)) + `"`
		}
	}
	if a.Flag(1, "autospace", true) {
		return Str(text)
	}
	return Str(strings.TrimPrefix(text, " "))
}

// urlEncode quotes a text for a path, or pairs for a query.
func urlEncode(a Args) Value {
	if kind := a.List[0].typeName(); kind != "dict" && kind != "list" {
		return Str(strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(Text(a.List[0]))))
	}
	var parts []string
	for name, value := range AsDict(a.List[0]).All() {
		parts = append(parts, url.QueryEscape(Text(name))+"="+url.QueryEscape(Text(value)))
	}
	return Str(Join(parts, "&"))
}

var leadingDigits = lazy.Regexp(`^([-+ ]?)(\d+)`)

// groupDigits puts a separator between the thousands of a formatted number.
func groupDigits(number, separator string) string {
	m := leadingDigits().FindStringSubmatch(number)
	if m == nil || separator == "" {
		return number
	}
	first := cmp.Or(len(m[2])%3, 3)
	grouped := m[1] + m[2][:first]
	for i := first; i < len(m[2]); i += 3 {
		grouped += separator + m[2][i:i+3]
	}
	return grouped + number[len(m[0]):]
}
