package settings

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// INI and KEY=value files have no standard, and only strings. They are edited a line at a time.

func flatValue(v any) string {
	if fraction, ok := v.(float64); ok {
		return strconv.FormatFloat(fraction, 'f', -1, 64)
	}
	return fmt.Sprint(v)
}

// checkFlat refuses a setting that an INI or env file cannot hold.
func checkFlat(format string, s Setting) error {
	name := s.Key.name()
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
		return nil // it can quote any value
	case name != strings.TrimSpace(name) || name == "" || strings.ContainsAny(name[:1], "[;#") || strings.Contains(name, "="):
		return errors.New("a key cannot hold =, or start with a space, [, ; or #")
	case len(s.Key) == 2 && strings.Contains(s.Key[0], "]"):
		return errors.New("a section's name cannot hold ]")
	case value != strings.TrimSpace(value) || strings.HasSuffix(value, `\`):
		return errors.New(`a value cannot start or end with a space, or end with \`)
	}
	return nil
}
