package saltedit

import (
	"slices"
	"strings"

	"trueup/internal/lang/pyregexp"
)

// Add is file.append, or file.prepend.
type Add struct {
	Texts []string `arg:"texts"`
	At    string   `arg:"at" enum:"end,start"`
	Find  string   `arg:"find" enum:"words,pattern,header"`
}

// Rewrite returns the edited text.
func (a *Add) Rewrite(text string) (string, error) {
	var (
		f     finder
		added []string
	)
	for _, piece := range a.Texts {
		pattern := piece
		if a.Find != "pattern" {
			pattern = anySpacing(piece)
		}
		if a.Find == "header" || !f.inFile(pattern, text) {
			added = append(added, bareLines(piece)...)
		}
	}
	head := bareLines(text)
	if added == nil || (a.Find == "header" && slices.Equal(head[:min(len(head), len(added))], added)) {
		return text, f.err
	}
	if a.At == "start" {
		return strings.Join(added, "\n") + "\n" + text, f.err
	}
	return ended(text, "\n") + strings.Join(added, "\n") + "\n", f.err
}

func bareLines(text string) (lines []string) {
	for _, line := range splitLines(text) {
		lines = append(lines, withoutEnd(line))
	}
	return lines
}

// anySpacing returns a pattern for whole lines that have the words of a text, with any space or none between them.
func anySpacing(text string) string {
	if text == "" {
		return `^$`
	}
	var words []string
	for _, line := range bareLines(text) {
		words = append(words, wordsOf(line)...)
	}
	pattern := `^\s*`
	for _, word := range words {
		pattern += pyregexp.Escape(word) + `\s*`
	}
	return pattern + `$`
}

// wordsOf splits at spaces. Only in a line that has both kinds of quote is a text in double quotes one word.
func wordsOf(line string) (words []string) {
	heedsQuotes := strings.Contains(line, "'") && !strings.Contains(line, `'\"`)
	for {
		line = strings.TrimLeft(line, " \t")
		if line == "" {
			return words
		}
		end := strings.IndexAny(line+" ", " \t")
		if closing := strings.IndexByte(line[1:], '"'); heedsQuotes && line[0] == '"' && closing >= 0 {
			end = closing + 2
		}
		words = append(words, line[:end])
		line = line[end:]
	}
}
