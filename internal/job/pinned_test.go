package job

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFrozenFilesStayAsTheyWereRead(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	large := strings.Repeat("x", maxPinnedFile+1)
	before := map[string]string{"small": "old", "removed": "old", "managed": "old", "large": large, "large, edited": large}
	files := newPinnedFiles(os.DirFS(dir))
	for name, text := range before {
		write(name, text)
		if _, err := fs.ReadFile(files, name); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := files.ReadDir("."); err != nil {
		t.Fatal(err)
	}
	files.freeze(func(path string) bool { return path == "/managed" })
	for _, name := range []string{"small", "managed", "large, edited", "added", "added too"} {
		write(name, "newer")
	}
	if err := os.Remove(filepath.Join(dir, "removed")); err != nil {
		t.Fatal(err)
	}

	for name, want := range map[string]string{"small": "old", "removed": "old", "managed": "newer", "large": large} {
		if got, err := fs.ReadFile(files, name); err != nil || string(got) != want {
			t.Errorf("%s holds %.10q, with the error %v", name, got, err)
		}
	}
	if _, err := fs.ReadFile(files, "large, edited"); err == nil || !strings.Contains(err.Error(), "has changed since the last full run") {
		t.Errorf("an edited file of which there is no copy gives the error %v", err)
	}
	if entries, _ := files.ReadDir("."); len(entries) != len(before) {
		t.Errorf("the directory lists %v", entries)
	}
}
