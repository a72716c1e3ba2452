// Package golden compares what a translator makes of some inputs with the text that is expected.
//
// The cases are in txtar archives. Each file is an input, and is followed by a file of the same
// name with ".want" added. Running a package's tests with -update rewrites those; read the diff.
package golden

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"

	"trueup/internal/diag"
)

var update = flag.Bool("update", false, "rewrite the expected text in testdata")

const wantSuffix = ".want"

// Translator returns the text to compare for the input of one case.
type Translator func(t *testing.T, name, input string) string

// Run runs each case of the archives that match a glob as a subtest.
func Run(t *testing.T, glob string, translate Translator) {
	t.Helper()
	for _, path := range archives(t, glob) {
		runArchive(t, path, translate)
	}
}

func runArchive(t *testing.T, path string, translate Translator) {
	archive := parse(t, path)
	wants := map[string][]byte{}
	for _, file := range archive.Files {
		wants[file.Name] = file.Data
	}
	updated := &txtar.Archive{Comment: archive.Comment}
	for _, file := range archive.Files {
		if strings.HasSuffix(file.Name, wantSuffix) {
			continue
		}
		want := txtar.File{Name: file.Name + wantSuffix, Data: wants[file.Name+wantSuffix]}
		t.Run(file.Name, func(t *testing.T) {
			got := []byte(endLine(translate(t, file.Name, string(file.Data))))
			if *update {
				want.Data = got
			}
			if changes := diff.Diff("want", want.Data, "got", got); changes != nil {
				t.Errorf("%s:\n%s", path, changes)
			}
		})
		updated.Files = append(updated.Files, file, want)
	}
	if *update {
		if err := os.WriteFile(path, txtar.Format(updated), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// Inputs returns the inputs of all cases as one text, for a test that checks what they cover.
func Inputs(t *testing.T, glob string) string {
	t.Helper()
	var all strings.Builder
	for _, path := range archives(t, glob) {
		for _, file := range parse(t, path).Files {
			if !strings.HasSuffix(file.Name, wantSuffix) {
				all.Write(file.Data)
			}
		}
	}
	return all.String()
}

// Unpack writes the files of an archive to a temporary directory, and returns that directory.
func Unpack(t *testing.T, path string) string {
	t.Helper()
	dir := t.TempDir()
	if err := txtar.Write(parse(t, path), dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Findings returns one line for each diagnostic.
func Findings(diags []diag.Diagnostic) string {
	var out strings.Builder
	for _, d := range diags {
		line := fmt.Sprintf("%s %s:%d: %s: %s", d.Severity, d.File, d.Line, d.Summary, d.Detail)
		out.WriteString(strings.TrimSuffix(line, ": ") + "\n")
	}
	return out.String()
}

// Files returns the name and the content of each file below a directory. Binary content is quoted.
func Files(t *testing.T, dir string) string {
	t.Helper()
	var out strings.Builder
	root := os.DirFS(dir)
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(root, name)
		if !utf8.Valid(data) {
			data = fmt.Appendf(nil, "%q", data)
		}
		fmt.Fprintf(&out, "==> %s\n%s", name, data)
		if text := string(data); text != endLine(text) {
			out.WriteString("\n\\ no newline\n")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func endLine(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

func archives(t *testing.T, glob string) []string {
	paths, err := filepath.Glob(glob)
	if err != nil || paths == nil {
		t.Fatalf("no archive matches %s: %v", glob, err)
	}
	return paths
}

func parse(t *testing.T, path string) *txtar.Archive {
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return archive
}
