package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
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
