package settings

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"trueup/internal/lang/lazy"
	"trueup/states/internal/lines"
)

// INI and KEY=value files have no standard, and only strings. They are edited a line at a time.

var (
	envName = lazy.Regexp(`^[A-Za-z_]\w*$`)
	// An assignment: all up to the value, the name, the value's quoted and bare pieces, and the rest.
	envAssignment = lazy.Regexp(`(?m)^(\x{feff}?[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)=)((?:"(?:[^"\\]|\\(?s:.))*"|'[^']*'|\\(?s:.)|[^\s"'\\]|[ \t]+[^\s"'\\#])*)([^\n]*\n?)`)
	envPiece      = lazy.Regexp(`"(?:[^"\\]|\\(?s:.))*"|'[^']*'|\\(?s:.)|(?s:.)`)
	envEscape     = lazy.Regexp("\\\\[\"$`\\\\]|[$`]")
	envShell      = lazy.Regexp(`^[;&|()<> \t]$`)
	envBare       = lazy.Regexp(`^[\w./:@,+=%-]+$`)

	iniSection    = lazy.Regexp(`^\s*\[(.*?)\]\s*(?:[;#].*)?$`)
	iniAssignment = lazy.Regexp(`^(\s*)([^=;#\s\[][^=]*?)(\s*=[ \t]*|\s*:[ \t]+)("[^"]*"|.*?)(\s+[;#].*|\s*)$`)
)

func flatValue(v any) string {
	if fraction, ok := v.(float64); ok {
		return strconv.FormatFloat(fraction, 'f', -1, 64)
	}
	return fmt.Sprint(v)
}

func checkFlat(format string, s Setting) error {
	name := s.Key[len(s.Key)-1]
	value := flatValue(s.Value)
	switch s.Value.(type) {
	case table, []any:
		return errors.New("this format has only strings, numbers and bools; join a list first")
	}
	switch {
	case format == "env" && (len(s.Key) > 1 || !envName().MatchString(name)):
		return errors.New("a name has only letters, digits and _, and there are no sections")
	case len(s.Key) > 2:
		return errors.New("INI has only sections and keys")
	case strings.ContainsFunc(s.Key.String()+value, func(c rune) bool { return unicode.IsControl(c) && c != '\t' }):
		return errors.New("it cannot hold a newline or another control character")
	case format == "env":
	case name != strings.TrimSpace(name) || name == "" || strings.ContainsAny(name[:1], "[;#") || strings.Contains(name, "="):
		return errors.New("a key cannot hold =, or start with a space, [, ; or #")
	case len(s.Key) == 2 && strings.Contains(s.Key[0], "]"):
		return errors.New("a section's name cannot hold ]")
	case value != strings.TrimSpace(value) || strings.HasSuffix(value, `\`):
		return errors.New(`a value cannot start or end with a space, or end with \`)
	}
	return nil
}

func applyEnv(text string, all []Setting) (_ string, err error) {
	for _, s := range all {
		value := flatValue(s.Value)
		found := false
		spelt := value
		if !envBare().MatchString(value) { // double quotes mean the same to the shell and to systemd
			spelt = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(value) + `"`
		}
		text = envAssignment().ReplaceAllStringFunc(text, func(assignment string) string {
			part := envAssignment().FindStringSubmatch(assignment)
			if part[2] != s.Key[0] {
				return assignment
			}
			rest := strings.TrimSpace(part[4])
			found = true
			switch {
			case s.Value != nil && unquoteEnv(part[3]) == value:
				return assignment
			case slices.ContainsFunc(envPiece().FindAllString(part[3], -1), envShell().MatchString) || (rest != "" && rest[0] != '#'):
				err = fmt.Errorf("the line that sets %s has more on it than one value, which would be lost; use file_line", s.Key)
				return assignment
			case s.Value == nil:
				return ""
			}
			return part[1] + spelt + part[4]
		})
		if !found && s.Value != nil {
			t := lines.Split(text)
			t.Append(s.Key[0] + "=" + spelt)
			text = t.String()
		}
	}
	return text, err
}

// unquoteEnv reads a value as the shell would. What the shell would expand equals no declared text.
func unquoteEnv(raw string) string {
	const expanded = "\x00"
	return envPiece().ReplaceAllStringFunc(raw, func(piece string) string {
		switch {
		case piece == "$" || piece == "`":
			return expanded
		case len(piece) > 1 && piece[0] == '\'':
			return piece[1 : len(piece)-1]
		case len(piece) > 1 && piece[0] == '"':
			return envEscape().ReplaceAllStringFunc(piece[1:len(piece)-1], func(special string) string {
				if len(special) == 1 {
					return expanded
				}
				return special[1:]
			})
		}
		return strings.TrimPrefix(piece, `\`)
	})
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

// runsOn reports whether the value on line i may go on in the next, as some programs allow.
func runsOn(all []string, i int) bool {
	indent := func(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
	if strings.HasSuffix(all[i], `\`) || i+1 == len(all) {
		return i+1 < len(all)
	}
	next := strings.TrimSpace(all[i+1])
	return next != "" && !strings.ContainsAny(next[:1], "[;#") && indent(all[i+1]) > indent(all[i])
}

func changeINI(t *lines.Text, s Setting) error {
	section := ""
	name := s.Key[len(s.Key)-1]
	value := flatValue(s.Value)
	if len(s.Key) == 2 {
		section = s.Key[0]
	}
	var (
		current, separator string
		doomed             []int
		found              bool
		after              = -1 // the last line of the section that says anything
	)
	for i, line := range t.Lines {
		heading := iniSection().FindStringSubmatch(line)
		part := iniAssignment().FindStringSubmatch(line)
		if heading != nil {
			current = strings.TrimSpace(heading[1])
		} else if part != nil && separator == "" && part[4] != "" {
			separator = part[3]
		}
		if s.Value == nil && section == "" && current == name { // a whole section goes
			doomed = append(doomed, i)
		}
		if current != section || (heading == nil && part == nil) {
			continue
		}
		after = i
		if heading != nil || part[2] != name {
			continue
		}
		// Some programs take a ; or # after a value for a comment, and some take quotes away.
		same := slices.Contains([]string{part[4], strings.TrimSpace(part[4] + part[5])}, value) || part[4] == `"`+value+`"`
		switch isQuoted := strings.HasPrefix(part[4], `"`) && !strings.Contains(value, `"`); {
		case runsOn(t.Lines, i) && (!same || s.Value == nil):
			return fmt.Errorf("the value of %s seems to run over several lines; use file_replace", s.Key)
		case s.Value == nil:
			doomed = append(doomed, i)
		case found && !same:
			return fmt.Errorf("%s is given more than once, and may be a list; use file_line", s.Key)
		case !same && isQuoted:
			t.Lines[i] = part[1] + name + part[3] + `"` + value + `"` + part[5]
		case !same:
			t.Lines[i] = part[1] + name + part[3] + value + part[5]
		}
		found = true
	}
	for _, i := range slices.Backward(doomed) {
		t.Replace(i, i+1)
	}
	if found || s.Value == nil {
		return nil
	}
	if strings.Contains(separator, " ") {
		separator = " = "
	} else {
		separator = "="
	}
	if after < 0 && section != "" {
		if len(t.Lines) > 0 && t.Lines[len(t.Lines)-1] != "" {
			t.Append("")
		}
		t.Append("[" + section + "]")
		after = len(t.Lines) - 1
	}
	t.Replace(after+1, after+1, name+separator+value)
	return nil
}
