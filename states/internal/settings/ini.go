package settings

import (
	"fmt"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
	"trueup/states/internal/lines"
)

var (
	iniSection = lazy.Regexp(`^\s*\[(.*?)\]\s*(?:[;#].*)?$`)
	// iniAssignment captures the fields of an iniLine.
	iniAssignment = lazy.Regexp(`^(\s*)([^=;#\s\[][^=]*?)(\s*=[ \t]*|\s*:[ \t]+)("[^"]*"|.*?)(\s+[;#].*|\s*)$`)
)

// iniLine is an assignment, in the pieces that it is spelt in. The rest is a comment, or blank.
type iniLine struct{ indent, name, separator, value, rest string }

func parseINILine(text string) (line iniLine, ok bool) {
	match := iniAssignment().FindStringSubmatch(text)
	if match == nil {
		return iniLine{}, false
	}
	return iniLine{indent: match[1], name: match[2], separator: match[3], value: match[4], rest: match[5]}, true
}

// has reports whether any program would read the value from the line: some take a ; or # after a
// value for a comment, and some take quotes away.
func (l iniLine) has(value string) bool {
	return l.value == value || l.value == `"`+value+`"` || strings.TrimSpace(l.value+l.rest) == value
}

// with returns the line with another value, in quotes if the old one was.
func (l iniLine) with(value string) string {
	if strings.HasPrefix(l.value, `"`) && !strings.Contains(value, `"`) {
		value = `"` + value + `"`
	}
	return l.indent + l.name + l.separator + value + l.rest
}

// sectionOf returns the section of each line. A heading is in its own section, and the lines before
// the first one are in "".
func sectionOf(all []string) []string {
	sections := make([]string, len(all))
	current := ""
	for i, line := range all {
		if heading := iniSection().FindStringSubmatch(line); heading != nil {
			current = strings.TrimSpace(heading[1])
		}
		sections[i] = current
	}
	return sections
}

func applyINI(text string, all []Setting) (string, error) {
	t := lines.Split(text)
	for _, s := range all {
		if err := changeINI(t, s); err != nil {
			return "", err
		}
	}
	return t.String(), nil
}

// changeINI makes one setting. Removing a key that has no section also removes a section of that name.
func changeINI(t *lines.Text, s Setting) error {
	section := ""
	if len(s.Key) == 2 {
		section = s.Key[0]
	}
	var toRemove []int
	found := false
	last := -1 // the last line of the section that is a heading or an assignment
	for i, current := range sectionOf(t.Lines) {
		if s.Value == nil && section == "" && current == s.Key.name() {
			toRemove = append(toRemove, i)
		}
		if current != section {
			continue
		}
		if iniSection().MatchString(t.Lines[i]) {
			last = i
			continue
		}
		line, ok := parseINILine(t.Lines[i])
		if !ok {
			continue
		}
		last = i
		if line.name != s.Key.name() {
			continue
		}
		switch {
		case s.Value != nil && line.has(flatValue(s.Value)): // it is as wanted
		case runsOn(t.Lines, i):
			return fmt.Errorf("the value of %s seems to run over several lines; use file_replace", s.Key)
		case s.Value == nil:
			toRemove = append(toRemove, i)
		case found:
			return fmt.Errorf("%s is given more than once, and may be a list; use file_line", s.Key)
		default:
			t.Lines[i] = line.with(flatValue(s.Value))
		}
		found = true
	}
	for _, i := range slices.Backward(toRemove) {
		t.Replace(i, i+1)
	}
	if !found && s.Value != nil {
		insertINI(t, section, last, s.Key.name()+usualSeparator(t.Lines)+flatValue(s.Value))
	}
	return nil
}

// runsOn reports whether the value on line i may go on in the next, as some programs allow.
func runsOn(all []string, i int) bool {
	if i+1 == len(all) {
		return false
	}
	if strings.HasSuffix(all[i], `\`) {
		return true
	}
	next := strings.TrimSpace(all[i+1])
	return next != "" && !strings.ContainsAny(next[:1], "[;#") && len(indentOf(all[i+1])) > len(indentOf(all[i]))
}

// usualSeparator returns = with spaces or without, as in the first assignment that has a value.
func usualSeparator(all []string) string {
	for _, text := range all {
		line, ok := parseINILine(text)
		if !ok || line.value == "" {
			continue
		}
		if strings.Contains(line.separator, " ") {
			return " = "
		}
		break
	}
	return "="
}

// insertINI adds a line after the one at an index. If that is -1, the line goes at the top of the file
// if it has no section, and otherwise into a new section at the end.
func insertINI(t *lines.Text, section string, after int, line string) {
	if after >= 0 || section == "" {
		t.Replace(after+1, after+1, line)
		return
	}
	if len(t.Lines) > 0 && t.Lines[len(t.Lines)-1] != "" {
		t.Append("")
	}
	t.Append("["+section+"]", line)
}
