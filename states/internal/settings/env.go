package settings

import (
	"errors"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

var (
	envName = lazy.Regexp(`^[A-Za-z_]\w*$`)
	// envAssignment captures the name and the value, and matches on to the end of the line.
	envAssignment = lazy.Regexp(`(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)\+?=((?:"(?:[^"\\]|\\(?s:.))*"|'[^']*'|\\(?s:.)|[^\s"'\\]|[ \t]+[^\s"'\\#])*)[^\n]*\n?`)
	// envPiece is a quoted string, an escaped character or a plain one.
	envPiece = lazy.Regexp(`"(?:[^"\\]|\\(?s:.))*"|'[^']*'|\\(?s:.)|(?s:.)`)
	// envEscape is what is special within double quotes.
	envEscape = lazy.Regexp("\\\\[\"$`\\\\\n]|[$`]")
	// envShell is a piece at which the shell ends a value.
	envShell = lazy.Regexp(`^[;&|()<> \t]$`)
	// envBare is a value that needs no quotes.
	envBare = lazy.Regexp(`^[\w./:@,+=%-]+$`)
)

// expands marks, in a value, a $ or a backtick that the shell acts on. So such a value equals no declared text.
const expands = "\x02"

// envDialect is a file of variables that a shell reads, or systemd.
func envDialect() dialect {
	d := plainDialect("the shell", parseEnv)
	d.locate = locateVariable
	d.spell = spellEnv
	d.title = nil
	d.separator = "="
	d.everyLine = true // they may be the branches of a condition
	return d
}

func locateVariable(s Setting, _ []statement) (section, name string, err error) {
	if len(s.Key) > 1 || !envName().MatchString(s.Key.name()) {
		err = errors.New("a name has only letters, digits and _, and there are no sections")
	}
	return "", s.Key.name(), err
}

func parseEnv(text string) (all []statement) {
	for _, match := range envAssignment().FindAllStringSubmatchIndex(text, -1) {
		st := statement{
			name: text[match[2]:match[3]], spelt: text[match[4]:match[5]], rest: strings.TrimSpace(text[match[5]:match[1]]),
			start: match[0], nameEnd: match[3], from: match[4], to: match[5], end: match[1],
		}
		st.value = unquoteEnv(st.spelt)
		st.adds = strings.Contains(st.value, expands+"$"+st.name) || strings.Contains(st.value, expands+"${"+st.name)
		if (st.rest != "" && st.rest[0] != '#') || slices.ContainsFunc(envPiece().FindAllString(st.spelt, -1), envShell().MatchString) {
			st.obstacle = "its line has more on it than one value, which would be lost; use file_line"
		}
		if text[st.nameEnd] == '+' {
			st.value = expands + "$" + st.name + st.value
			st.adds = true
			st.obstacle = "a line adds to it with +=, which would be lost; use file_line"
		}
		if strings.HasPrefix(st.spelt, "~") {
			st.value = expands + "$HOME" + st.value[1:]
		}
		all = append(all, st)
	}
	return all
}

// spellEnv uses double quotes where any are needed, since they mean the same to the shell and to systemd.
func spellEnv(value string, old statement) (string, error) {
	runsCommand := strings.Contains(value, expands+"`") || strings.Contains(value, expands+"$(")
	isQuoted := withoutQuotes(old.spelt) != old.spelt
	switch {
	case value == noValue || (strings.Contains(value, "\n") && !strings.Contains(old.value, "\n")):
		return "", checkOneLine(value)
	case runsCommand && envPiece().FindString(old.spelt) != old.spelt:
		return "", errors.New("its value runs a command, and is quoted in a way that would be lost; use file_line")
	case isQuoted && old.spelt[0] == '\'' && !strings.ContainsAny(value, "'"+expands):
		return "'" + value + "'", nil
	case !isQuoted && envBare().MatchString(value):
		return value, nil
	}
	escapes := strings.NewReplacer(expands+"$", "$", expands+"`", "`", `\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	return `"` + escapes.Replace(value) + `"`, nil
}

// unquoteEnv reads a value as the shell would, without expanding anything.
func unquoteEnv(spelt string) string {
	unescape := func(special string) string {
		if len(special) == 1 {
			return expands + special
		}
		return strings.TrimPrefix(special[1:], "\n")
	}
	return envPiece().ReplaceAllStringFunc(spelt, func(piece string) string {
		switch {
		case piece == "$" || piece == "`" || (len(piece) > 1 && piece[0] == '\\'):
			return unescape(piece)
		case len(piece) > 1 && piece[0] == '\'':
			return withoutQuotes(piece)
		case len(piece) > 1 && piece[0] == '"':
			return envEscape().ReplaceAllStringFunc(withoutQuotes(piece), unescape)
		}
		return piece
	})
}
