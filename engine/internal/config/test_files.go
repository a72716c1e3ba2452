package config

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing/fstest"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// testFiles is the file system of a test. It has the files that the test gives, and of this machine's only
// the top-level directories that modules lie in, so that /etc/x is the same wherever the test runs.
type testFiles struct {
	disk  fs.FS
	given fstest.MapFS
	tops  map[string]bool
}

// newTestFiles has opts load from a new testFiles.
func newTestFiles(opts *Options) *testFiles {
	f := &testFiles{disk: opts.Files, given: fstest.MapFS{}, tops: map[string]bool{topOf(opts.Path): true}}
	opts.Files = f
	if locate := opts.Locate; locate != nil {
		opts.Locate = func(source, checksum string) (string, error) {
			dir, err := locate(source, checksum)
			f.tops[topOf(dir)] = true
			return dir, err
		}
	}
	return f
}

func topOf(path string) string {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return top
}

func (f *testFiles) add(files map[string]cty.Value) error {
	for path, content := range files {
		text, isText := keyName(content)
		if !filepath.IsAbs(path) || !isText {
			return fmt.Errorf("%s must be an absolute path, with the file's text", path)
		}
		f.given[lang.FSName(filepath.Clean(path))] = &fstest.MapFile{Data: []byte(lang.Exact(text)), Mode: 0o644}
	}
	return nil
}

func (f *testFiles) pick(name string) fs.FS {
	if f.given[name] == nil && (f.tops[topOf(name)] || f.tops[""]) {
		return f.disk
	}
	return f.given
}

func (f *testFiles) Open(name string) (fs.File, error) { return f.pick(name).Open(name) }

func (f *testFiles) Stat(name string) (fs.FileInfo, error) { return fs.Stat(f.pick(name), name) }

func (f *testFiles) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(f.pick(name), name) }

func (f *testFiles) ReadLink(name string) (string, error) { return fs.ReadLink(f.pick(name), name) }
