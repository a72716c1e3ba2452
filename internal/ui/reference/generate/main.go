// Command generate writes the reference of the resource types from their structs: the tags give the
// schema, and the comments the words. It also takes the functions and the common arguments from the
// manual's tables, for `trueup doc`. It runs at the top of the repository, as `make docs` does.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"trueup/internal/ui/reference"
	"trueup/states"
)

const (
	pagesPath    = "internal/ui/reference/pages.json"
	termsPath    = "internal/ui/reference/terms.json"
	markdownPath = "docs/resources.md"
)

func main() {
	files, err := generate(".")
	for path, content := range files {
		err = errors.Join(err, os.WriteFile(path, content, 0o644))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// generate returns the content of each generated file, by its path below top.
func generate(top string) (map[string][]byte, error) {
	pages, err := describe(states.Types(), os.DirFS(filepath.Join(top, "states")))
	if err != nil {
		return nil, err
	}
	terms, err := readTerms(os.DirFS(filepath.Join(top, "docs")))
	if err != nil {
		return nil, err
	}
	pagesJSON, pagesErr := encode(pages)
	termsJSON, termsErr := encode(terms)
	files := map[string][]byte{pagesPath: pagesJSON, termsPath: termsJSON, markdownPath: []byte(reference.Markdown(pages))}
	return files, errors.Join(pagesErr, termsErr)
}

func encode[T any](items []T) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	err := encoder.Encode(items)
	return data.Bytes(), err
}
