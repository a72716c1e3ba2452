package render

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/compat/jinja"
)

// Traverse looks up a path such as a:b:0, and returns otherwise if it leads nowhere.
func Traverse(data jinja.Value, path, delimiter string, otherwise jinja.Value) jinja.Value {
	for key := range strings.SplitSeq(path, delimiter) {
		data = child(data, key)
		if data == nil {
			return otherwise
		}
	}
	return data
}

// child takes one step of a path, or returns nil. In a list, the key is looked up in its dicts. Failing
// that, a number is an index, which counts from the end if it is negative.
func child(data jinja.Value, key string) jinja.Value {
	number, err := strconv.Atoi(key)
	isNumber := err == nil
	switch data := data.(type) {
	case *jinja.Dict:
		value := data.Get(jinja.Str(key))
		if value == nil && isNumber {
			return data.Get(jinja.Int(number))
		}
		return value
	case *jinja.List:
		for _, item := range data.Items {
			if d, ok := item.(*jinja.Dict); ok && child(d, key) != nil {
				return child(d, key)
			}
		}
		if isNumber {
			return itemAt(data, number)
		}
	}
	return nil
}

func itemAt(list *jinja.List, i int) jinja.Value {
	if i < 0 {
		i += len(list.Items)
	}
	if i < 0 || i >= len(list.Items) {
		return nil
	}
	return list.Items[i]
}

// merge copies the values of later into a dict, at every depth, and returns that dict. A list replaces
// an earlier one, unless appendLists asks for its new items to be added.
func merge(into, later *jinja.Dict, appendLists bool) *jinja.Dict {
	later = jinja.AsDict(jinja.Clone(later))
	for key, value := range later.All() {
		old := into.Get(key)
		switch {
		case isDict(old) && isDict(value):
			value = merge(jinja.AsDict(old), jinja.AsDict(value), appendLists)
		case isList(old) && isList(value) && appendLists:
			added := slices.DeleteFunc(jinja.Items(value), func(v jinja.Value) bool { return jinja.Contains(old, v) })
			value = jinja.NewList(append(jinja.Items(old), added...)...)
		}
		into.Set(key, value)
	}
	return into
}

// merged is like merge, but leaves base as it is. None counts as an empty dict.
func merged(base, later jinja.Value, appendLists bool) *jinja.Dict {
	return merge(copyDict(base), dictOf(later), appendLists)
}

// copyDict returns a deep copy of a dict, or an empty one for None.
func copyDict(v jinja.Value) *jinja.Dict { return jinja.AsDict(jinja.Clone(dictOf(v))) }

func isDict(v jinja.Value) bool {
	_, ok := v.(*jinja.Dict)
	return ok
}

func isList(v jinja.Value) bool {
	_, ok := v.(*jinja.List)
	return ok
}

func dictOf(v jinja.Value) *jinja.Dict {
	if v == jinja.None {
		return &jinja.Dict{}
	}
	return jinja.AsDict(v)
}

// listOf returns a list as it is, and any other value in a list of one.
func listOf(v jinja.Value) *jinja.List {
	if list, ok := v.(*jinja.List); ok {
		return list
	}
	return jinja.NewList(v)
}

// Regexp compiles a regular expression in Python's syntax, or fails as a template does.
func Regexp(pattern, flags string) *regexp.Regexp {
	if flags != "" {
		pattern = "(?" + flags + ")" + pattern
	}
	compiled, err := regexp.Compile(strings.ReplaceAll(pattern, `\Z`, `\z`))
	if err != nil {
		jinja.Fail("%v; lookaround and backreferences are not supported", err)
	}
	return compiled
}

// controlEscapes has the characters that a backslash and a letter stand for in a replacement.
var controlEscapes = map[string]string{`\n`: "\n", `\t`: "\t", `\r`: "\r", `\\`: `\`}

// Replacement converts a replacement text from the syntax of Python's re.sub to Go's.
func Replacement(python string) string {
	return regexp.MustCompile(`\$|\\(g<\w+>|\d\d?|.)`).ReplaceAllStringFunc(python, func(found string) string {
		switch {
		case found == "$":
			return "$$"
		case strings.HasPrefix(found, `\g<`):
			return "${" + strings.Trim(found[len(`\g`):], "<>") + "}"
		case found[1] >= '0' && found[1] <= '9':
			return "${" + found[1:] + "}"
		case controlEscapes[found] != "":
			return controlEscapes[found]
		}
		return strings.ReplaceAll(found, "$", "$$")
	})
}
