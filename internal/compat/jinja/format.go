package jinja

import (
	"cmp"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"trueup/internal/lang/lazy"
)

var (
	// percentField matches a field of the operator %. Its groups are the key, the flags and the verb.
	percentField = lazy.Regexp(`%(?:\(([^)]*)\))?([-+ #0]*\d{0,4}(?:\.\d{1,4})?)(.?)`)
	// braceField matches a field of str.format. Its groups are the argument, a path within that, the
	// conversion and the specification.
	braceField = lazy.Regexp(`\{\{|\}\}|\{([^{}!:.\[]*)([^{}!:]*)(?:!(.))?(?::([^{}]*))?\}`)
	// formatSpec has groups for the fill, the alignment, the sign, a zero, the width, the precision and the verb.
	formatSpec = lazy.Regexp(`^(?:(.)?([<>^]))?([-+ ]?#?)(0?)(\d{0,4})(\.\d{1,4})?([a-zA-Z%]?)$`)
	// thousands finds the separator of thousands in a specification.
	thousands = lazy.Regexp(`^(.*)([,_])((?:\.\d+)?[a-zA-Z%]?)$`)
	pathStep  = lazy.Regexp(`[^.\[\]]+`)
)

func formatOne(v Value, flags, verb string) string {
	n, isNumber := number(Defined(v))
	switch {
	case verb == "s":
		return fmt.Sprintf("%"+flags+"s", Text(v))
	case verb == "r":
		return fmt.Sprintf("%"+flags+"s", Repr(v))
	case !isNumber || verb == "":
	case strings.ContainsAny(verb, "dixXob"):
		whole := cmp.Or(toBig(v), big.NewInt(int64(n)))
		if verb == "o" && strings.Contains(flags, "#") {
			return fmt.Sprintf("%"+strings.Replace(flags, "#", "", 1)+"O", whole)
		}
		return fmt.Sprintf("%"+flags+strings.Replace(verb, "i", "d", 1), whole)
	case verb == "c":
		return string(rune(n))
	case verb == "g" && !strings.Contains(flags, "."):
		return fmt.Sprintf("%"+flags+".6g", n)
	case strings.ContainsAny(verb, "feEg"):
		return fmt.Sprintf("%"+flags+verb, n)
	}
	panic(failure(fmt.Sprintf("the format %q does not work on a value of type %s", verb, v.typeName())))
}

// interpolate is text % values.
func interpolate(text string, values Value) string {
	list, isList := values.(*List)
	queue := []Value{values}
	if isList && list.Tuple {
		queue = list.Items
	}
	size := 0
	text = percentField().ReplaceAllStringFunc(text, func(field string) (result string) {
		match := percentField().FindStringSubmatch(field)
		key := match[1]
		flags := match[2]
		verb := match[3]
		switch {
		case verb == "%":
			return "%"
		case key != "":
			named := Args{Named: AsDict(values)}
			result = formatOne(named.Need(0, key), flags, verb)
		case len(queue) == 0:
			Fail("there are too few values for the format")
		default:
			result = formatOne(queue[0], flags, verb)
			queue = queue[1:]
		}
		size += len(result)
		checkSize(size)
		return result
	})
	if _, isDict := values.(*Dict); len(queue) > 0 && !isDict {
		Fail("there are too many values for the format")
	}
	return text
}

// format is text.format(…).
func format(text string, a Args) string {
	next := 0
	size := 0
	return braceField().ReplaceAllStringFunc(text, func(field string) string {
		if field == "{{" || field == "}}" {
			return field[:1]
		}
		m := braceField().FindStringSubmatch(field)
		i, err := strconv.Atoi(m[1])
		if m[1] == "" {
			i = next
			next++
		} else if err != nil || i < 0 {
			i = len(a.List) // past the positional arguments, so it is looked up by name
		}
		value := a.Need(i, cmp.Or(m[1], strconv.Itoa(i)))
		for _, key := range pathStep().FindAllString(m[2], -1) {
			value = (&Env{}).item(value, keyOf(key))
		}
		if m[3] != "" {
			value = Str(formatOne(value, "", m[3]))
		}
		result := formatBySpec(value, m[4])
		size += len(result)
		checkSize(size)
		return result
	})
}

// keyOf reads a step of a path such as a.0.b.
func keyOf(step string) Value {
	if i, err := strconv.Atoi(step); err == nil {
		return Int(i)
	}
	return Str(step)
}

func formatBySpec(v Value, spec string) string {
	separator := ""
	if m := thousands().FindStringSubmatch(spec); m != nil {
		spec = m[1] + m[3]
		separator = m[2]
	}
	m := formatSpec().FindStringSubmatch(spec)
	if m == nil {
		Fail("the format %q is not supported", spec)
	}
	fill := cmp.Or(m[1], " ")
	align := cmp.Or(m[2], "<")
	flags := m[3] + m[6]
	verb := cmp.Or(m[7], "s")
	width, _ := strconv.Atoi(m[5]) // a missing width is 0
	if _, isNumber := number(v); isNumber && spec != "" {
		if _, whole := integer(v); whole {
			verb = cmp.Or(m[7], "d")
		}
		align = cmp.Or(m[2], ">")
		if m[4] != "" {
			flags = m[3] + m[4] + m[5] + m[6]
		}
	}
	if verb == "%" {
		return pad(formatOne(operate(v, "*", Int(100)), flags, "f")+"%", width, fill, align)
	}
	return pad(groupDigits(formatOne(v, flags, verb), separator), width, fill, align)
}

// pad fills a text up to a width. align is "<", ">" or "^" as in a format, or "center" for that method.
func pad(text string, width int, fill, align string) string {
	gap := max(width-utf8.RuneCountInString(text), 0)
	left := 0
	switch align {
	case ">":
		left = gap
	case "^":
		left = gap / 2
	case "center":
		left = gap / 2
		if gap%2 == 1 && width%2 == 1 { // Python then puts the odd character on the left
			left++
		}
	}
	return repeat(fill, left) + text + repeat(fill, gap-left)
}
