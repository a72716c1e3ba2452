// Package reference is the manual of the resource types. Its pages are written by the generate
// command, from the structs in states/.
package reference

import (
	_ "embed"
	"encoding/json"
	"fmt"
)

// Page describes one type.
type Page struct {
	Name string
	// Paragraphs are its description, of which the first is its summary.
	Paragraphs    []string
	Example       string
	Args, Outputs []Row
}

// Row describes an argument or an output. An attribute of an object argument has a dotted name.
type Row struct {
	Name, Type, Default, Text string
}

//go:embed pages.json
var pagesJSON []byte

// Pages describes the built-in types.
func Pages() (pages []Page, err error) {
	if err := json.Unmarshal(pagesJSON, &pages); err != nil {
		return nil, fmt.Errorf("read the reference: %w", err)
	}
	return pages, nil
}

// Term describes a function or a common argument.
type Term struct {
	Name string
	// Usage is a function's call, and is empty for an argument.
	Usage string `json:",omitempty"`
	Text  string
}

//go:embed terms.json
var termsJSON []byte

// Terms describes the common arguments, and then the functions.
func Terms() (terms []Term, err error) {
	if err := json.Unmarshal(termsJSON, &terms); err != nil {
		return nil, fmt.Errorf("read the reference: %w", err)
	}
	return terms, nil
}
