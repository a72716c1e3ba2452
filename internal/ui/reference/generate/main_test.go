package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"trueup/engine"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	const top = "../../../.."
	files, err := generate(top)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range files {
		if have, err := os.ReadFile(filepath.Join(top, path)); err != nil || !bytes.Equal(have, want) {
			t.Errorf("%s is not what the comments in states/ give (%v); run make docs", path, err)
		}
	}
}

func TestEveryFunctionIsInTheManual(t *testing.T) {
	terms, err := readTerms(os.DirFS("../../../../docs"))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, term := range terms {
		if term.Usage != "" {
			names = append(names, term.Name)
		}
	}
	slices.Sort(names)
	if !slices.Equal(names, engine.Functions()) {
		t.Errorf("docs/functions.md has %v, and the language %v", names, engine.Functions())
	}
}
