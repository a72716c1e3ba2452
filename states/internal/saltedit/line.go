package saltedit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"trueup/internal/lang/pyregexp"
)

// Line is file.line.
type Line struct {
	Action   string `arg:"action,required" enum:"ensure,insert,replace,delete"`
	Content  string `arg:"content"`
	Match    string `arg:"match"`
	After    string `arg:"after"`
	Before   string `arg:"before"`
	At       string `arg:"at" enum:"end,start"`
	NoIndent bool   `arg:"no_indent"`
}

// Rewrite returns the edited text.
func (l *Line) Rewrite(text string) (string, error) {
	lines := splitLines(text)
	if endOf(text) != "" { // what follows the last end counts as a line
		lines = append(lines, "")
	}
	var f finder
	find := func(pattern string) (found []int) {
		if pattern == "" || lines == nil {
			return nil
		}
		matches := f.compile(pattern, pyregexp.DotAll)
		for i, line := range lines {
			if strings.Contains(line, pattern) || matches(line) {
				found = append(found, i)
			}
		}
		return found
	}
	var err error
	switch l.Action {
	case "insert", "ensure":
		lines, err = l.place(lines, find(l.After), find(l.Before))
	default:
		pattern := l.Match
		if l.After == "" && l.Before == "" {
			pattern = cmp.Or(l.Match, l.Content)
		}
		lines = l.change(lines, find(pattern))
	}
	if err := cmp.Or(f.err, err); err != nil {
		return "", err
	}
	for i := range len(lines) - 1 {
		if endOf(lines[i]) != "" {
			continue
		}
		model := i - 1
		if i <= 1 {
			model = 1
		}
		lines[i] = endedLike(lines[model], lines[i])
	}
	return strings.Join(lines, ""), nil
}

func endedLike(model, line string) string {
	return strings.TrimRightFunc(line, unicode.IsSpace) + cmp.Or(endOf(model), "\n")
}

// like returns the content with another line's indentation.
func (l *Line) like(model string) string {
	if l.NoIndent {
		return l.Content
	}
	return strings.TrimSuffix(model, strings.TrimLeft(model, " \t")) + strings.TrimLeftFunc(l.Content, unicode.IsSpace)
}

// change replaces the first line that was found, or deletes it and all that are the same.
func (l *Line) change(lines []string, found []int) []string {
	if found == nil {
		return lines
	}
	first := lines[found[0]]
	if l.Action == "delete" {
		return slices.DeleteFunc(lines, func(line string) bool { return line == first })
	}
	lines[found[0]] = l.like(first)
	return lines
}

// place adds the line at an end, or beside the lines that were found.
func (l *Line) place(lines []string, after, before []int) ([]string, error) {
	isThere := func(i int) bool { return i >= 0 && i < len(lines) && withoutEnd(lines[i]) == withoutEnd(l.Content) }
	isInsert := l.Action == "insert"
	switch {
	case isInsert && l.At == "start" && lines == nil:
		return []string{l.Content + "\n"}, nil
	case isInsert && l.At == "start":
		return slices.Insert(lines, 0, endedLike(lines[0], l.Content)), nil
	case isInsert && l.At == "end" && lines == nil:
		return []string{l.Content}, nil
	case isInsert && l.At == "end":
		return append(lines, l.like(lines[len(lines)-1])), nil
	case len(after) > 1:
		return nil, fmt.Errorf("%d lines match after, where one must", len(after))
	case len(before) > 1:
		return nil, fmt.Errorf("%d lines match before, where one must", len(before))
	case after == nil && before == nil:
		return nil, errors.New("no line matches after or before, so the line has no place")
	case after != nil && before != nil && isInsert:
		return slices.Insert(lines, before[0], l.like(lines[before[0]])), nil
	case after != nil && before != nil:
		return l.between(lines, after[0], before[0])
	case after != nil && isThere(after[0]+1), before != nil && isThere(before[0]-1):
		return lines, nil
	case after != nil:
		return slices.Insert(lines, after[0]+1, l.like(lines[after[0]])), nil
	case isInsert:
		return slices.Insert(lines, before[0], l.like(lines[before[0]])), nil
	}
	above := (before[0] + len(lines) - 1) % len(lines)
	return slices.Insert(lines, before[0], l.like(lines[above])), nil
}

func (l *Line) between(lines []string, after, before int) ([]string, error) {
	switch {
	case slices.ContainsFunc(lines, func(line string) bool { return strings.TrimLeftFunc(line, unicode.IsSpace) == l.Content }):
	case before == after+1 || before == after+2:
		lines = slices.Replace(lines, after+1, before, l.like(lines[after]))
	default:
		return nil, errors.New("more than one line is between after and before")
	}
	return lines, nil
}
