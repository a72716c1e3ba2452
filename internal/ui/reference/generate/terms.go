package main

import (
	"errors"
	"io/fs"
	"strings"

	"trueup/internal/lang/lazy"
	"trueup/internal/ui/reference"
)

var (
	codeSpan = lazy.Regexp("`([^`]+)`")
	link     = lazy.Regexp(`\[([^\]]+)\]\([^)]+\)`)
)

// readTerms reads the table of common arguments and those of the functions.
func readTerms(docs fs.FS) ([]reference.Term, error) {
	language, languageErr := fs.ReadFile(docs, "language.md")
	functions, functionsErr := fs.ReadFile(docs, "functions.md")
	_, common, _ := strings.Cut(string(language), "\n## Common arguments\n")
	common, _, _ = strings.Cut(common, "\n## ")

	var terms []reference.Term
	for line := range strings.Lines(common + "\n" + string(functions)) {
		names, text, isRow := strings.Cut(line, "` | ")
		if !isRow || !strings.HasPrefix(line, "| `") {
			continue
		}
		text = link().ReplaceAllString(strings.TrimSuffix(text, " |\n"), "$1")
		for _, span := range codeSpan().FindAllStringSubmatch(names+"`", -1) {
			name, _, isCall := strings.Cut(span[1], "(")
			term := reference.Term{Name: name, Text: text}
			if isCall {
				term.Usage = span[1]
			}
			terms = append(terms, term)
		}
	}
	return terms, errors.Join(languageErr, functionsErr)
}
