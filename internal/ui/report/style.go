package report

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// The terminal's own colours, which follow its theme.
const (
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

// Style colours text, if its destination takes colour.
type Style struct{ colour bool }

// StyleFor colours only a terminal, and not if NO_COLOR is set.
func StyleFor(w io.Writer) Style {
	return Style{colour: terminal(w) != nil && os.Getenv("NO_COLOR") == ""}
}

// terminal returns w if it is a terminal that can move its cursor, and otherwise nil.
func terminal(w io.Writer) *os.File {
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		return f
	}
	return nil
}

func (s Style) paint(code, text string) string {
	if !s.colour || text == "" || code == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// label paints a word such as "Error:" that leads a line.
func (s Style) label(colour, text string) string { return s.paint(bold+";"+colour, text) }

// Printable spells out control characters, so that a file or a command's output cannot drive the terminal.
func Printable(text string) string {
	hidden := func(c rune) bool { return unicode.IsControl(c) && c != '\n' && c != '\t' }
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var out strings.Builder
	for _, c := range text {
		switch {
		case c == '\r':
			out.WriteString(`\r`)
		case hidden(c):
			fmt.Fprintf(&out, `\x%02x`, c)
		default:
			out.WriteRune(c)
		}
	}
	return out.String()
}

// indent returns text as whole lines, each with prefix before it.
func indent(prefix, text string) string {
	var out strings.Builder
	for line := range strings.Lines(Printable(text)) {
		out.WriteString(strings.TrimRight(prefix+line, " \n") + "\n")
	}
	return out.String()
}

// Diff returns a unified diff, indented and coloured.
func (s Style) Diff(prefix, diff string) string {
	var out strings.Builder
	hasHeader := strings.HasPrefix(diff, "--- ")
	number := 0
	for line := range strings.Lines(Printable(diff)) {
		number++
		colour := diffColour(line)
		// Further down, --- and +++ are changed lines that begin with -- and ++.
		if hasHeader && (number == 1 || (number == 2 && strings.HasPrefix(line, "+++ "))) {
			colour = faint
		}
		out.WriteString(prefix + s.paint(colour, strings.TrimSuffix(line, "\n")) + "\n")
	}
	return out.String()
}

func diffColour(line string) string {
	switch {
	case strings.HasPrefix(line, "+"):
		return green
	case strings.HasPrefix(line, "-"):
		return red
	case strings.HasPrefix(line, "@@"):
		return cyan
	case strings.HasPrefix(line, " "):
		return ""
	}
	return faint
}
