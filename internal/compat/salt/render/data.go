package render

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

// Traverse looks up a path such as a:b:0. A list may be one of mappings.
func Traverse(data jinja.Value, path, delimiter string, otherwise jinja.Value) jinja.Value {
	for key := range strings.SplitSeq(path, delimiter) {
		var next jinja.Value
		number, err := strconv.Atoi(key)
		switch data := data.(type) {
		case *jinja.Dict:
			next = data.Get(jinja.Str(key))
			if next == nil && err == nil {
				next = data.Get(jinja.Int(number))
			}
		case *jinja.List:
			for i, item := range data.Items {
				if d, ok := item.(*jinja.Dict); ok && next == nil && err != nil {
					next = d.Get(jinja.Str(key))
				} else if err == nil && (i == number || i == len(data.Items)+number) {
					next = item
				}
			}
		}
		data = next
		if data == nil {
			return otherwise
		}
	}
	return data
}

// merge puts later into a dict, at every depth. Lists are replaced, or else added to.
func merge(into, later *jinja.Dict, lists bool) *jinja.Dict {
	later, _ = jinja.Clone((&jinja.Dict{}).Update(later)).(*jinja.Dict)
	for key, value := range later.All() {
		old := into.Get(key)
		oldDict, wasDict := old.(*jinja.Dict)
		oldList, wasList := old.(*jinja.List)
		if d, ok := value.(*jinja.Dict); ok && wasDict {
			value = merge(oldDict, d, lists)
		} else if l, ok := value.(*jinja.List); ok && wasList && lists {
			value = jinja.NewList(append(jinja.Items(oldList), slices.DeleteFunc(l.Items, func(v jinja.Value) bool { return jinja.Contains(oldList, v) })...)...)
		}
		into.Set(key, value)
	}
	return into
}

// merged is merge on a copy. None counts as empty.
func merged(base, later jinja.Value, lists bool) *jinja.Dict {
	return merge(merge(&jinja.Dict{}, dictOf(base), false), dictOf(later), lists)
}

func dictOf(v jinja.Value) *jinja.Dict {
	if v == jinja.None {
		return &jinja.Dict{}
	}
	return jinja.AsDict(v)
}

func listOf(v jinja.Value) *jinja.List {
	if list, ok := v.(*jinja.List); ok {
		return list
	}
	return jinja.NewList(v)
}

// Regexp compiles one of Python's, or fails as a template does.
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

// Replacement turns one of re.sub's into one of Go's.
func Replacement(python string) string {
	return regexp.MustCompile(`\$|\\(g<\w+>|\d\d?|.)`).ReplaceAllStringFunc(python, func(found string) string {
		if found == "$" {
			return "$$"
		}
		if (found[1] >= '0' && found[1] <= '9') || strings.HasPrefix(found, `\g<`) {
			return "${" + strings.TrimSuffix(strings.TrimPrefix(found[1:], "g<"), ">") + "}"
		}
		if i := strings.IndexByte(`ntr\`, found[1]); i >= 0 {
			return "\n\t\r\\"[i : i+1]
		}
		return strings.ReplaceAll(found, "$", "$$")
	})
}

// Load reads YAML or JSON, or fails as a template does.
func Load(text string) jinja.Value {
	var findings yaml11.Findings
	n := findings.Parse(yaml11.Source{Text: []byte(text)})
	if n == nil {
		jinja.Fail("line %d of the YAML that is loaded here: %s", findings.Diagnostics[0].Line, findings.Diagnostics[0].Detail)
	}
	return jinja.FromYAML(n, true)
}

// Dump writes YAML as PyYAML lays it out, in one line or in blocks, without the last newline.
func Dump(v jinja.Value, flow, sorted bool) string {
	return dumper{flow, sorted}.dump(v, 0)
}

type dumper struct{ flow, sorted bool }

func (d dumper) dump(v jinja.Value, depth int) string {
	var parts []string
	indent := func(text string) string { return strings.ReplaceAll(text, "\n", "\n  ") }
	switch v := jinja.Defined(v).(type) {
	case *jinja.List:
		for _, item := range v.Items {
			parts = append(parts, indent(d.dump(item, jinja.Deeper(depth))))
		}
		if d.flow || parts == nil {
			return "[" + jinja.Join(parts, ", ") + "]"
		}
		return "- " + jinja.Join(parts, "\n- ")
	case *jinja.Dict:
		for _, key := range jinja.SortedKeys(v, d.sorted) {
			text := " " + d.dump(v.Get(key), jinja.Deeper(depth))
			if list, ok := v.Get(key).(*jinja.List); ok && !d.flow && len(list.Items) > 0 {
				text = "\n" + text[1:]
			} else if inner, ok := v.Get(key).(*jinja.Dict); ok && !d.flow && inner.Len() > 0 {
				text = indent("\n" + text[1:])
			}
			parts = append(parts, d.dump(key, depth)+":"+text)
		}
		if d.flow || parts == nil {
			return "{" + jinja.Join(parts, ", ") + "}"
		}
		return jinja.Join(parts, "\n")
	case jinja.Str:
		return d.text(string(v))
	}
	return jinja.JSON(v, jinja.JSONStyle{})
}

func (d dumper) text(s string) string {
	if !strings.ContainsFunc(s, func(c rune) bool { return !strconv.IsPrint(c) && c != '\n' }) && !d.flow && strings.Contains(s, "\n") && !strings.Contains(s, " \n") && !strings.Contains(s, "\n ") {
		return "'" + regexp.MustCompile(`\n+`).ReplaceAllString(strings.ReplaceAll(s, "'", "''"), "$0\n  ") + "'"
	}
	if strings.ContainsFunc(s, func(c rune) bool { return !strconv.IsPrint(c) }) {
		return strconv.Quote(s)
	}
	spaced := s + " "
	if yaml11.Resolve(s) != yaml11.String || s != strings.TrimSpace(s) || strings.ContainsAny(s[:1], "#,[]{}&*!|>'\"%@`") || (strings.ContainsAny(s[:1], "-?:=") && spaced[1] == ' ') ||
		strings.Contains(spaced, ": ") || strings.Contains(s, " #") || strings.HasPrefix(s, "---") || s == "<<" || (d.flow && strings.ContainsAny(s, ",[]{}?:")) {
		return "'" + strings.ReplaceAll(s, "'", "''") + "'"
	}
	return s
}
