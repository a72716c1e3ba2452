package render

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

// Load reads YAML or JSON, or fails as a template does.
func Load(text string) jinja.Value {
	var findings yaml11.Findings
	n := findings.Parse(yaml11.Source{Text: []byte(text)})
	if n == nil {
		problem := findings.Diagnostics[0]
		jinja.Fail("line %d of the YAML that is loaded here: %s", problem.Line, problem.Detail)
	}
	return jinja.FromYAML(n, true)
}

// Dump writes YAML as PyYAML lays it out, in one line or in blocks, without the last newline.
func Dump(v jinja.Value, flow, sorted bool) string {
	return dumper{flow: flow, sorted: sorted}.dump(v, 0)
}

type dumper struct{ flow, sorted bool }

func (d dumper) dump(v jinja.Value, depth int) string {
	switch v := jinja.Defined(v).(type) {
	case *jinja.List:
		return d.list(v, depth)
	case *jinja.Dict:
		return d.dict(v, depth)
	case jinja.Str:
		return d.text(string(v))
	}
	return jinja.JSON(v, jinja.JSONStyle{})
}

func indent(text string) string { return strings.ReplaceAll(text, "\n", "\n  ") }

func (d dumper) list(list *jinja.List, depth int) string {
	var parts []string
	for _, item := range list.Items {
		parts = append(parts, indent(d.dump(item, jinja.Deeper(depth))))
	}
	if d.flow || parts == nil {
		return "[" + jinja.Join(parts, ", ") + "]"
	}
	return "- " + jinja.Join(parts, "\n- ")
}

func (d dumper) dict(dict *jinja.Dict, depth int) string {
	var parts []string
	for _, key := range jinja.SortedKeys(dict, d.sorted) {
		value := dict.Get(key)
		text := d.dump(value, jinja.Deeper(depth))
		switch {
		case d.flow || text == "[]" || text == "{}":
			text = " " + text
		case isList(value): // PyYAML does not indent a list below a key
			text = "\n" + text
		case isDict(value):
			text = indent("\n" + text)
		default:
			text = " " + text
		}
		parts = append(parts, d.dump(key, depth)+":"+text)
	}
	if d.flow || parts == nil {
		return "{" + jinja.Join(parts, ", ") + "}"
	}
	return jinja.Join(parts, "\n")
}

func (d dumper) text(s string) string {
	switch {
	case !d.flow && fitsQuotedLines(s):
		// Within single quotes, a line break counts only if an empty line follows it.
		return regexp.MustCompile(`\n+`).ReplaceAllString(singleQuoted(s), "$0\n  ")
	case hasUnprintable(s):
		return strconv.Quote(s)
	case d.needsQuotes(s):
		return singleQuoted(s)
	}
	return s
}

func singleQuoted(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

func hasUnprintable(s string) bool {
	return strings.ContainsFunc(s, func(c rune) bool { return !strconv.IsPrint(c) })
}

// fitsQuotedLines reports whether a text has several lines that single quotes would keep exact.
func fitsQuotedLines(s string) bool {
	if !strings.Contains(s, "\n") || strings.Contains(s, " \n") || strings.Contains(s, "\n ") {
		return false
	}
	return !hasUnprintable(strings.ReplaceAll(s, "\n", ""))
}

// needsQuotes reports whether YAML would read a text without quotes as anything but that text.
func (d dumper) needsQuotes(s string) bool {
	if yaml11.Resolve(s) != yaml11.String || s != strings.TrimSpace(s) || s == "<<" {
		return true
	}
	firstWord, _, _ := strings.Cut(s, " ")
	switch {
	case strings.ContainsAny(s[:1], "#,[]{}&*!|>'\"%@`"), strings.HasPrefix(s, "---"):
		return true
	case slices.Contains([]string{"-", "?", ":", "="}, firstWord):
		return true
	case strings.Contains(s, ": "), strings.HasSuffix(s, ":"), strings.Contains(s, " #"):
		return true
	}
	return d.flow && strings.ContainsAny(s, ",[]{}?:")
}
