package saltedit

import (
	"cmp"
	"fmt"
	"strings"

	"trueup/internal/lang/lazy"
)

// Comment is file.comment, or file.uncomment.
type Comment struct {
	Pattern  string `arg:"pattern,required"`
	Char     string `arg:"char"`
	Remove   bool   `arg:"remove"`
	Optional bool   `arg:"optional"`
}

// Rewrite returns the edited text.
func (c *Comment) Rewrite(text string) (string, error) {
	var f finder
	char := cmp.Or(c.Char, "#")
	whole := "(?:" + strings.TrimRight(strings.TrimLeft(c.Pattern, "^"), "$") + ")"
	if strings.HasSuffix(c.Pattern, "$") {
		whole += "$"
	}
	// toDo and done are looked for in the whole file. Only a line that starts with a match is changed.
	bare := anchors().ReplaceAllString(c.Pattern, "$1")
	toDo := `^(?!\s*` + char + `).*` + bare
	done := char + bare
	line := "^" + whole
	change := func(line string) string { return char + line }
	if c.Remove {
		bare = strings.TrimLeft(c.Pattern, "^")
		toDo = char + `[ \t]*` + bare
		done = `^[ \t]*` + bare
		line = "^" + char + `\s*` + whole
		change = func(line string) string { return strings.TrimLeft(line, char) }
	}
	if !f.inFile(toDo, text) {
		if f.inFile(done, text) || c.Optional || f.err != nil {
			return text, f.err
		}
		return "", fmt.Errorf("no line matches %q", c.Pattern)
	}
	matches := f.compile(line, 0)
	var out strings.Builder
	for line := range strings.Lines(text) {
		if matches(line) {
			line = change(line)
		}
		out.WriteString(line)
	}
	if out.String() == text && !f.inFile(done, text) && f.err == nil {
		return "", fmt.Errorf("no line starts with a match of %q", c.Pattern)
	}
	return out.String(), f.err
}

var anchors = lazy.Regexp(`^(?:\(\?[iLmsux]\))?\^?(.*?)\$?$`)
