package unpack

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"trueup/internal/host"
)

// release is a small archive. Its gzip and its zip list the same entries.
func release(t *testing.T, format string) *host.Content {
	var packed bytes.Buffer
	files := fstest.MapFS{
		"tool-1/bin/tool": {Data: []byte("program"), Mode: 0o777},
		"tool-1/README":   {Data: []byte("text"), Mode: 0o664},
	}
	for _, dir := range []string{"tool-1", "tool-1/bin"} {
		files[dir] = &fstest.MapFile{Mode: fs.ModeDir | 0o755}
	}
	var err error
	if format == "zip" {
		w := zip.NewWriter(&packed)
		err = errors.Join(w.AddFS(files), w.Close())
	} else {
		compressed := gzip.NewWriter(&packed)
		w := tar.NewWriter(compressed)
		err = errors.Join(w.AddFS(files), w.Close(), compressed.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "archive")
	if err := os.WriteFile(path, packed.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return &host.Content{Size: int64(packed.Len()), Open: func() (io.ReadCloser, error) { return os.Open(path) }}
}

func TestWhatIsTaken(t *testing.T) {
	for _, format := range []string{"tar.gz", "zip"} {
		archive := release(t, format)
		for _, c := range []struct {
			options Options
			want    string
		}{
			{Options{Strip: 1, MaxSize: 11}, "README 644, bin 755, bin/tool 755"},
			{Options{Include: []string{"*/bin"}, MaxSize: 11}, "tool-1 755, tool-1/bin 755, tool-1/bin/tool 755"},
			{Options{Include: []string{"bin"}, MaxSize: 11}, `nothing in it matches "bin", once 0 leading names are stripped`},
			{Options{Strip: 3, MaxSize: 11}, "it holds nothing, once 3 leading names are stripped"},
			{Options{MaxSize: 10}, "it expands to more than"},
		} {
			entries, err := List(t.Context(), archive, c.options)
			var listed []string
			for _, e := range entries {
				listed = append(listed, fmt.Sprintf("%s %o", e.Path, e.Mode))
			}
			if got := strings.Join(listed, ", "); got != c.want && !strings.HasPrefix(fmt.Sprint(err), c.want) {
				t.Errorf("%s with %+v gives %q, %v", format, c.options, got, err)
			}
		}
	}
}

func TestExtractGivesOnlyTheChosenFiles(t *testing.T) {
	for _, format := range []string{"tar.gz", "zip"} {
		archive := release(t, format)
		entries, err := List(t.Context(), archive, Options{Strip: 2, MaxSize: 11})
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		err = Extract(archive, entries, func(same []Entry, body io.Reader) error {
			data, err := io.ReadAll(body)
			got += same[0].Path + ": " + string(data)
			return err
		})
		if err != nil || got != "tool: program" {
			t.Errorf("%s gives %q, %v", format, got, err)
		}
	}
}
