package saltedit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Block is file.blockreplace.
type Block struct {
	Begin   string `arg:"begin,required"`
	End     string `arg:"end,required"`
	Content string `arg:"content"`
	At      string `arg:"at" enum:"end,start"`
	After   string `arg:"after"`
	Before  string `arg:"before"`
}

// Rewrite returns the edited text.
func (b *Block) Rewrite(text string) (string, error) {
	lines := splitLines(text)
	end := "\n"
	if lines != nil && endOf(lines[0]) == "\r\n" {
		end = "\r\n"
	}
	content := strings.NewReplacer("\r\n", end, "\n", end).Replace(b.Content)
	var (
		out               strings.Builder
		isInside, isFound bool
	)
	for _, line := range lines {
		switch at := strings.Index(line, b.End); {
		case strings.Contains(line, b.Begin):
			isInside = true
			out.WriteString(line)
		case !isInside:
			out.WriteString(line)
		case at >= 0:
			isInside = false
			isFound = true
			out.WriteString(content + withoutEnd(line[at:]) + end)
		}
	}
	if isInside {
		return "", fmt.Errorf("no line with %q follows the one with %q", b.End, b.Begin)
	}
	if isFound {
		return out.String(), nil
	}
	at, err := b.place(lines)
	if err != nil {
		return "", err
	}
	block := b.Begin + end + content + withoutEnd(b.End) + end
	return ended(strings.Join(lines[:at], ""), end) + block + strings.Join(lines[at:], ""), nil
}

// place returns the number of lines that a new block goes after.
func (b *Block) place(lines []string) (int, error) {
	switch b.At {
	case "start":
		return 0, nil
	case "end":
		return len(lines), nil
	}
	var f finder
	pattern := cmp.Or(b.Before, b.After)
	at := slices.IndexFunc(lines, f.compile(pattern, 0))
	if pattern == "" || at < 0 {
		return 0, cmp.Or(f.err, fmt.Errorf("no line has %q, and there is no place for a new block", b.Begin))
	}
	if b.Before == "" {
		at++
	}
	return at, nil
}
