package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

// Programs disagree on INI. This dialect follows Python's configparser, keeps the quotes and comments
// that others know, and refuses an edit whose result would depend on the reader.

var (
	iniSection    = lazy.Regexp(`^\s*\[(.*?)\]\s*(?:[;#].*)?$`)
	iniAssignment = lazy.Regexp(`^\s*([^=\s][^=]*?)(?:\s*=[ \t]*|\s*:(?:[ \t]+|$))("[^"]*"|'[^']*'|.*?)(?:\s+[;#].*|\s*)$`)
	iniTightColon = lazy.Regexp(`^\s*([\w .-]*\w)\s*:(.*?)(?:\s+[;#].*|\s*)$`)
	iniBare       = lazy.Regexp(`^\s*(\S.*?)(?:\s+[;#].*|\s*|(\x00))$`)
	iniLooksNamed = lazy.Regexp(`^\s*[\w.-]+\s*=`)
	iniComment    = lazy.Regexp(`\s[;#]`)
)

const severalLines = "its value may or may not run over several lines, depending on the reader; use file_replace"

func iniDialect() dialect {
	d := plainDialect("its reader", parseINI)
	d.everyLine = true
	d.spell = spellINI
	d.vet = vetINI
	d.has = func(st statement, value string) bool {
		return st.spelt == value || strings.TrimSpace(st.spelt+st.rest) == value || (st.value == noValue && value == "true")
	}
	return d
}

func parseINI(text string) (all []statement) {
	section := ""
	last := -1 // the assignment that a deeper line would go on
	for _, l := range splitLines(text) {
		if l.isComment(";#") {
			all = l.suggest(all, section, "=")
			continue
		}
		if l.isBlank() || (last >= 0 && goesOn(&all[last], text, l)) {
			continue
		}
		if match := iniSection().FindStringSubmatch(l.text); match != nil {
			section = strings.TrimSpace(match[1])
			all = append(all, l.heading(section))
			last = -1
			continue
		}
		st := l.assignment(section, matchINI(l.text))
		st.value = unquoteINI(st.value)
		if strings.HasSuffix(l.text, `\`) {
			st.open = true
			st.obstacle = severalLines
		}
		if last >= 0 && len(st.indent) > len(all[last].indent) && all[last].value != noValue {
			st.open = true // a line that is indented like this one might not be read as a key
		} else {
			last = len(all)
		}
		all = append(all, st)
	}
	return slices.DeleteFunc(all, insideValues())
}

// insideValues returns a test, for statements in their order, of whether one lies inside a value of several lines.
func insideValues() func(statement) bool {
	end := 0
	return func(st statement) bool {
		isInside := st.start < end
		end = max(end, st.end)
		return isInside
	}
}

func matchINI(text string) []int {
	if match := iniAssignment().FindStringSubmatchIndex(text); match != nil {
		return match
	}
	if match := iniTightColon().FindStringSubmatchIndex(text); match != nil {
		return match
	}
	if match := iniBare().FindStringSubmatchIndex(text); match != nil {
		return match
	}
	return []int{0, len(text), 0, len(text), -1, -1}
}

// goesOn adds a line to a value if it is indented more deeply than the key. One that could as well be a
// key or a heading of its own is left as that.
func goesOn(st *statement, text string, l line) bool {
	if len(indentOf(l.text)) <= len(st.indent) || st.value == noValue {
		return false
	}
	isSettled := st.value == "" || strings.Contains(st.value, "\n")
	if (!isSettled || st.obstacle != "") && looksLikeStatement(l.text) {
		st.obstacle = severalLines
		st.open = true
		return false
	}
	for _, between := range splitLines(text[st.end:l.start]) {
		if between.isBlank() {
			st.value += "\n"
		}
	}
	st.value += "\n" + strings.TrimSpace(l.text)
	st.runOn(text, l)
	st.open = strings.HasSuffix(l.text, `\`)
	return true
}

func looksLikeStatement(text string) bool {
	return iniLooksNamed().MatchString(text) || iniSection().MatchString(text)
}

func unquoteINI(spelt string) string {
	if inner := withoutQuotes(spelt); inner != spelt && !strings.Contains(inner, spelt[:1]) {
		return inner
	}
	return spelt
}

func spellINI(value string, old statement) (string, error) {
	if value == noValue {
		return value, nil
	}
	if strings.Contains(value, "\n") {
		return spellINILines(value, old)
	}
	if unquoteINI(old.spelt) == old.spelt || strings.IndexAny(value, `"'`) == 0 {
		if old.spelt == "" && strings.HasPrefix(old.rest, ";") {
			value += " "
		}
		return spellPlainly(value, old)
	}
	quote := old.spelt[:1]
	if strings.Contains(value, quote) {
		return "", fmt.Errorf("the file has it in quotes, which cannot hold %s; give the value with the quotes and escapes that its reader needs", quote)
	}
	return quote + value + quote, nil
}

// spellINILines indents the further lines of a value, as the old one's were.
func spellINILines(value string, old statement) (string, error) {
	indent := old.indent + "    "
	if i := strings.LastIndexByte(old.spelt, '\n'); i >= 0 {
		indent = indentOf(old.spelt[i+1:])
	}
	all := strings.Split(value, "\n")
	for i, text := range all {
		_, err := spellPlainly(text, old)
		switch {
		case err != nil:
			return "", err
		case text == "" && i == len(all)-1:
			return "", errors.New("a value cannot end with a newline; take it off with chomp")
		case i > 0 && strings.IndexAny(text, ";#") == 0:
			return "", errors.New("no line of a value can start with ; or #")
		case i == 1 && all[0] != "" && looksLikeStatement(text):
			return "", errors.New("it cannot hold a newline before text that would be read as a key or a section; start the value with a newline too")
		case i > 0 && text != "":
			all[i] = indent + text
		}
	}
	return strings.Join(all, "\n"), nil
}

func vetINI(d *draft, t target) (target, error) {
	own := d.own(t)
	if len(t.values) == 0 {
		return t, nil
	}
	value := t.values[0]
	differs := func(st statement) bool { return !d.agrees(st, t, value) }
	switch {
	case len(own) > 1 && slices.ContainsFunc(own, differs):
		return t, errors.New("it is given more than once, and may be a list; use file_line")
	case len(own) > 0 && !differs(own[0]):
		return t, nil
	case mayInject(d, value):
		return t, errors.New("no value in this file runs over several lines, so its reader may take the further lines for keys of their own")
	case len(own) == 0:
		if err := checkNewINIKey(d, t); err != nil {
			return t, err
		}
	case unquoteINI(own[0].spelt) != own[0].spelt:
		return t, nil
	}
	showsComments := func(st statement) bool {
		other, isDeclared := d.declared[place{st.scope, st.key}]
		return strings.TrimSpace(st.rest) != "" && (!isDeclared || other.key == t.key)
	}
	if iniComment().MatchString(" "+value) && unquoteINI(value) == value && slices.ContainsFunc(d.all, showsComments) {
		return t, errors.New("this file has comments after values, so its reader would end the value at the ; or #")
	}
	return t, nil
}

// mayInject reports whether a value has further lines that look like keys, in a file that shows no such values.
func mayInject(d *draft, value string) bool {
	isLong := func(st statement) bool { return strings.Contains(st.value, "\n") }
	hasKey := func(text string) bool { return strings.ContainsAny(text, "=[") }
	return slices.ContainsFunc(strings.Split(value, "\n")[1:], hasKey) && !slices.ContainsFunc(d.all, isLong)
}

// checkNewINIKey refuses a key that the file probably has in another section or spelling.
func checkNewINIKey(d *draft, t target) error {
	for _, st := range d.all {
		isOurs := st.role == assignment && st.scope == t.scope
		if isOurs && (strings.EqualFold(st.name, t.name) || strings.HasPrefix(st.name, t.name+":")) {
			return fmt.Errorf("the file has %s, which some readers take for the same key; spell it so, or use file_line", st.name)
		}
	}
	if _, isSuggested := d.suggested[place{"", t.key}]; t.section != "" || isSuggested || d.blocks[""][0].first != nil {
		return nil
	}
	if found := sectionsWith(d.all, func(st statement) bool { return st.key == t.key }); found != nil {
		return fmt.Errorf("the file has it in a section; write { %q = { %s = … } }", found[0], t.name)
	}
	return nil
}
