package systemd

import (
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

// An EnvironmentFile looks like shell, but is not: a bare value runs to the end of its line, quotes
// count only where a value or another quote ends, and nothing is expanded.
const (
	escape      = `\\(?s:.)`
	quotedPiece = `"(?:[^"\\]|` + escape + `)*"|'[^']*'`
	// A value is any number of quoted pieces, and then a bare rest.
	quotedPart = `(?:(?:` + quotedPiece + `)[ \t]*)*`
	barePart   = `(?:[^\\\r\n]|` + escape + `)*`
)

var (
	// envLine captures the name, the whole value, and the value's two parts.
	envLine   = lazy.Regexp(`(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=[ \t]*((` + quotedPart + `)(` + barePart + `))`)
	envQuoted = lazy.Regexp(quotedPiece)
	anyEscape = lazy.Regexp(escape)
	word      = lazy.Regexp(`(?:` + quotedPiece + `|` + escape + `|\S)+`)
	wordPiece = lazy.Regexp(quotedPiece + `|` + escape)
)

// Environment is the text of an EnvironmentFile.
type Environment struct {
	Text string
	// Sourced means that a shell reads it instead, so that lines with "export" count too.
	Sourced bool
}

// assignment is a line that sets a variable.
type assignment struct {
	name, value string
	// from and to are where the value is spelt in the text.
	from, to int
}

// assignments returns the lines that count, in order.
func (e Environment) assignments() []assignment {
	var all []assignment
	for _, at := range envLine().FindAllStringSubmatchIndex(e.Text, -1) {
		group := func(n int) string { return e.Text[at[2*n]:at[2*n+1]] }
		exported := strings.Fields(group(0))[0] == "export"
		if exported && !e.Sourced {
			continue
		}
		all = append(all, assignment{name: group(1), value: readQuoted(group(3)) + readBare(group(4)), from: at[4], to: at[5]})
	}
	return all
}

func readQuoted(text string) string {
	unescape := strings.NewReplacer("\\\n", "", `\"`, `"`, `\\`, `\`, `\$`, "$", "\\`", "`")
	var value strings.Builder
	for _, piece := range envQuoted().FindAllString(text, -1) {
		inner := piece[1 : len(piece)-1]
		if piece[0] == '"' {
			inner = unescape.Replace(inner)
		}
		value.WriteString(inner)
	}
	return value.String()
}

func readBare(text string) string {
	return anyEscape().ReplaceAllStringFunc(strings.TrimRight(text, " \t"), func(escaped string) string {
		return strings.TrimPrefix(escaped[1:], "\n") // an escaped line end joins two lines
	})
}

// Parse returns the variables that it sets, and their names in order.
func (e Environment) Parse() (values map[string]string, names []string) {
	values = map[string]string{}
	for _, a := range e.assignments() {
		if _, again := values[a.name]; !again {
			names = append(names, a.name)
		}
		values[a.name] = a.value
	}
	return values, names
}

// Set returns the text with one variable set, and all else as it was.
func (e Environment) Set(name, value string) string {
	text := e.Text
	spelt := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(value) + `"`
	for _, a := range slices.Backward(e.assignments()) { // the last one is in effect
		if a.name == name {
			return text[:a.from] + spelt + text[a.to:]
		}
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
		return anyEscape().ReplaceAllStringFunc(piece, func(escaped string) string { return escaped[1:] })
	})
}

// QuoteWord spells an argument as one of Words.
func QuoteWord(argument string) string {
	if argument != "" && !strings.ContainsAny(argument, " \t\n\"'\\") {
		return argument
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(argument) + `"`
}
