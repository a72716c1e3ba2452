package settings

import (
	"fmt"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
	"trueup/states/internal/lines"
)

var (
	envName = lazy.Regexp(`^[A-Za-z_]\w*$`)
	// envAssignment captures all up to the value, the name, the value, and the rest of the line.
	envAssignment = lazy.Regexp(`(?m)^(\x{feff}?[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)=)((?:"(?:[^"\\]|\\(?s:.))*"|'[^']*'|\\(?s:.)|[^\s"'\\]|[ \t]+[^\s"'\\#])*)([^\n]*\n?)`)
	// envPiece is a quoted string, an escaped character or a plain one.
	envPiece = lazy.Regexp(`"(?:[^"\\]|\\(?s:.))*"|'[^']*'|\\(?s:.)|(?s:.)`)
	// envEscape is what is special within double quotes.
	envEscape = lazy.Regexp("\\\\[\"$`\\\\]|[$`]")
	// envShell is a piece at which the shell ends a value.
	envShell = lazy.Regexp(`^[;&|()<> \t]$`)
	// envBare is a value that needs no quotes.
	envBare = lazy.Regexp(`^[\w./:@,+=%-]+$`)
)

func applyEnv(text string, all []Setting) (string, error) {
	var refusal error
	for _, s := range all {
		found := false
		text = envAssignment().ReplaceAllStringFunc(text, func(assignment string) string {
			line := parseEnvLine(assignment)
			if line.name != s.Key[0] {
				return assignment
			}
			found = true
			switch {
			case s.Value != nil && unquoteEnv(line.value) == flatValue(s.Value):
				return assignment
			case line.hasMore():
				refusal = fmt.Errorf("the line that sets %s has more on it than one value, which would be lost; use file_line", s.Key)
				return assignment
			case s.Value == nil:
				return ""
			}
			return line.start + quoteEnv(flatValue(s.Value)) + line.rest
		})
		if !found && s.Value != nil {
			t := lines.Split(text)
			t.Append(s.Key[0] + "=" + quoteEnv(flatValue(s.Value)))
			text = t.String()
		}
	}
	return text, refusal
}

// envLine is an assignment, which is spelt start + value + rest. A quoted value may span lines.
type envLine struct{ start, name, value, rest string }

func parseEnvLine(assignment string) envLine {
	match := envAssignment().FindStringSubmatch(assignment)
	return envLine{start: match[1], name: match[2], value: match[3], rest: match[4]}
}

// hasMore reports whether the line holds anything but one value and a comment.
func (l envLine) hasMore() bool {
	if rest := strings.TrimSpace(l.rest); rest != "" && rest[0] != '#' {
		return true
	}
	return slices.ContainsFunc(envPiece().FindAllString(l.value, -1), envShell().MatchString)
}

// quoteEnv uses double quotes where any are needed, since they mean the same to the shell and to systemd.
func quoteEnv(value string) string {
	if envBare().MatchString(value) {
		return value
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(value) + `"`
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
