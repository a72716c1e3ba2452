package jinja

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

type formatPatterns struct{ percent, braces, spec, path *regexp.Regexp }

var formats = sync.OnceValue(func() formatPatterns {
	return formatPatterns{
		regexp.MustCompile(`%(?:\(([^)]*)\))?([-+ #0]*\d{0,4}(?:\.\d{1,4})?)(.?)`),
		regexp.MustCompile(`\{\{|\}\}|\{([^{}!:.\[]*)([^{}!:]*)(?:!(.))?(?::([^{}]*))?\}`),
		regexp.MustCompile(`^(?:(.)?([<>^]))?([-+ ]?#?)(0?)(\d{0,4})(\.\d{1,4})?([a-zA-Z]?)$`),
		regexp.MustCompile(`[^.\[\]]+`),
	}
})

func formatOne(v Value, flags, verb string) string {
	n, isNumber := number(Defined(v))
	switch {
	case verb == "s":
		return fmt.Sprintf("%"+flags+"s", Text(v))
	case verb == "r":
		return fmt.Sprintf("%"+flags+"s", Repr(v))
	case !isNumber || verb == "":
	case strings.ContainsAny(verb, "dixXobc"):
		whole, ok := integer(v)
		if !ok {
			whole = Int(n)
		}
		return fmt.Sprintf("%"+flags+strings.Replace(verb, "i", "d", 1), whole)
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
	text = formats().percent.ReplaceAllStringFunc(text, func(field string) (result string) {
		switch m := formats().percent.FindStringSubmatch(field); {
		case m[3] == "%":
			return "%"
		case m[1] != "":
			result = formatOne(Args{Named: AsDict(values)}.Need(0, m[1]), m[2], m[3])
		case len(queue) == 0:
			Fail("there are too few values for the format")
		default:
			result = formatOne(queue[0], m[2], m[3])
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
	return formats().braces.ReplaceAllStringFunc(text, func(field string) string {
		if field == "{{" || field == "}}" {
			return field[:1]
		}
		m := formats().braces.FindStringSubmatch(field)
		i, err := strconv.Atoi(m[1])
		if m[1] == "" {
			i = next
			next = next + 1
		} else if err != nil || i < 0 {
			i = len(a.List)
		}
		value := a.Need(i, cmp.Or(m[1], strconv.Itoa(i)))
		for _, key := range formats().path.FindAllString(m[2], -1) {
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
	m := formats().spec.FindStringSubmatch(spec)
	if m == nil {
		Fail("the format %q is not supported", spec)
	}
	fill := cmp.Or(m[1], " ")
	align := cmp.Or(m[2], "<")
	flags := m[3] + m[6]
	verb := cmp.Or(m[7], "s")
	width, _ := strconv.Atoi(m[5]) // none is 0
	if _, isNumber := number(v); isNumber && spec != "" {
		if _, whole := integer(v); whole {
			verb = cmp.Or(m[7], "d")
		}
		align = cmp.Or(m[2], ">")
		if m[4] != "" {
			flags = m[3] + m[4] + m[5] + m[6]
		}
	}
	return pad(formatOne(v, flags, verb), width, fill, align)
}

func pad(text string, width int, fill, align string) string {
	gap := max(width-utf8.RuneCountInString(text), 0)
	left := map[string]int{">": gap, "^": gap / 2, "center": gap/2 + gap&width&1}[align]
	return repeat(fill, left) + text + repeat(fill, gap-left)
}
