package systemd

import (
	"strings"

	"trueup/internal/lang/lazy"
)

// An EnvironmentFile looks like shell, but is not: a bare value runs to the end of its line, quotes
// count only where a value or another quote ends, and nothing is expanded.
var (
	quotedPiece = `"(?:[^"\\]|\\(?s:.))*"|'[^']*'`
	envLine     = lazy.Regexp(`(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=[ \t]*(((?:(?:` + quotedPiece + `)[ \t]*)*)((?:[^\\\r\n]|\\(?s:.))*))`)
	envQuoted   = lazy.Regexp(quotedPiece)
	anyEscape   = lazy.Regexp(`\\(?s:.)`)
	word        = lazy.Regexp(`(?:` + quotedPiece + `|\\(?s:.)|\S)+`)
	wordPiece   = lazy.Regexp(quotedPiece + `|\\(?s:.)`)
)

// Environment is the text of an EnvironmentFile.
type Environment struct {
	Text string
	// Sourced means that a shell reads it instead, so that lines with "export" count too.
	Sourced bool
}

func (e Environment) counts(line string) bool {
	return e.Sourced || strings.Fields(line)[0] != "export"
}

// Parse returns the variables that it sets, and their names in order.
func (e Environment) Parse() (values map[string]string, names []string) {
	values = map[string]string{}
	for _, match := range envLine().FindAllStringSubmatch(e.Text, -1) {
		if !e.counts(match[0]) {
			continue
		}
		value := ""
		for _, piece := range envQuoted().FindAllString(match[3], -1) {
			if inner := piece[1 : len(piece)-1]; piece[0] == '\'' {
				value += inner
			} else {
				value += strings.NewReplacer("\\\n", "", `\"`, `"`, `\\`, `\`, `\$`, "$", "\\`", "`").Replace(inner)
			}
		}
		if _, again := values[match[1]]; !again {
			names = append(names, match[1])
		}
		values[match[1]] = value + anyEscape().ReplaceAllStringFunc(strings.TrimRight(match[4], " \t"), func(escape string) string {
			return strings.TrimPrefix(escape[1:], "\n")
		})
	}
	return values, names
}

// Set returns the text with one variable set, and all else as it was.
func (e Environment) Set(name, value string) string {
	text := e.Text
	spelt := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(value) + `"`
	var last []int
	for _, at := range envLine().FindAllStringSubmatchIndex(text, -1) {
		if text[at[2]:at[3]] == name && e.counts(text[at[0]:at[1]]) {
			last = at
		}
	}
	if last != nil {
		return text[:last[4]] + spelt + text[last[5]:]
	}
	end := "\n"
	if strings.Contains(text, "\r\n") {
		end = "\r\n"
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += end
	}
	return text + name + "=" + spelt + end
}

// Words splits a variable as $VARIABLE on an ExecStart line does, but leaves each word as it is spelt.
func Words(value string) []string { return word().FindAllString(value, -1) }

// Unquote returns the argument that one of Words stands for.
func Unquote(spelt string) string {
	return wordPiece().ReplaceAllStringFunc(spelt, func(piece string) string {
		if piece[0] != '\\' {
			piece = piece[1 : len(piece)-1]
		}
		return anyEscape().ReplaceAllStringFunc(piece, func(escape string) string { return escape[1:] })
	})
}

// QuoteWord spells an argument as one of Words.
func QuoteWord(argument string) string {
	if argument != "" && !strings.ContainsAny(argument, " \t\n\"'\\") {
		return argument
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(argument) + `"`
}
