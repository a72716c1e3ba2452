package bundle

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"trueup/internal/host"
)

func TestIgnoreRules(t *testing.T) {
	for _, c := range []struct {
		rules, path   string
		isDir, wanted bool
	}{
		{rules: "*.log", path: "a/b.log", wanted: true},
		{rules: "*.log\n!keep.log", path: "a/keep.log"},
		{rules: "!keep.log\n*.log", path: "keep.log", wanted: true},
		{rules: "/top", path: "top", wanted: true},
		{rules: "/top", path: "a/top"},
		{rules: "a/b", path: "x/a/b"},
		{rules: "build/", path: "x/build", isDir: true, wanted: true},
		{rules: "build/", path: "x/build"},
		{rules: "a/**", path: "a", isDir: true},
		{rules: "a/**", path: "a/b/c", wanted: true},
		{rules: "a/**/c", path: "a/c", wanted: true},
		{rules: "{a,b}", path: "a"},
		{rules: "{a,b}", path: "{a,b}", wanted: true},
		{rules: "# x\n\n  x  \r\n", path: "x", wanted: true},
		{rules: "#x", path: "#x"},
	} {
		if got := (ignores{}).with("/s", c.rules).match("/s/"+c.path, c.isDir); got != c.wanted {
			t.Errorf("whether %q ignores %s is %t", c.rules, c.path, got)
		}
	}
}

// makeTree writes files below a new directory. Content that starts with "->" makes a link.
func makeTree(t *testing.T, files map[string]string) string {
	t.Helper()
	top := t.TempDir()
	for name, content := range files {
		path := filepath.Join(top, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func TestWhatTravels(t *testing.T) {
	large := strings.Repeat("x", largeFile)
	top := makeTree(t, map[string]string{
		"site/main.hcl": `source = "motd"`, "site/motd": "hello", "site/large": large, "site/link": "->../common/shared",
		"site/.trueupignore": "\ufeff*.log\r\n", "site/debug.log": "", "site/sub/.trueupignore": "!kept.log", "site/sub/kept.log": "kept",
		"site/.git/config": "", "site/inventory.hcl": "", "site/secret.hcl": "", "site/secret.hcl~": "", "site/.secret.hcl.swp": "",
		"site/state/lock": `{"format_version":1,"pid":7}`, "site/state/backups/v1/abc": "secret", "site/sub/lock": "", "site/sub/cache/a": "",
		"common/shared": "shared", "common/other": "",
	})
	for start, want := range map[string]string{
		"site":          "common/shared site/.trueupignore site/large site/link site/main.hcl site/motd site/sub/.trueupignore site/sub/cache/a site/sub/kept.log site/sub/lock",
		"site/main.hcl": "main.hcl motd",
	} {
		b := New([]string{filepath.Join(top, "site/secret.hcl")})
		if err := b.AddStates(filepath.Join(top, start)); err != nil {
			t.Fatal(err)
		}
		entries := Inline(b.Seal())
		var stream bytes.Buffer
		landed := t.TempDir()
		err := Write(&stream, entries)
		if _, unpackErr := Unpack(&stream, entries, landed); err != nil || unpackErr != nil {
			t.Fatal(err, unpackErr)
		}
		var got []string
		for _, e := range entries {
			if e.Kind == host.Directory {
				continue
			}
			got = append(got, strings.TrimPrefix(e.Path, "states/"))
			here, _ := os.ReadFile(b.Origin(e.Path))
			if there, err := os.ReadFile(filepath.Join(landed, e.Path)); err != nil || !bytes.Equal(here, there) {
				t.Errorf("%s has arrived as %.20q, %v", e.Path, there, err)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("from %s these travel: %v", start, got)
		}
		if _, err := fs.ReadFile(b, filepath.Join(top, "site/debug.log")[1:]); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("reading what stays behind gives %v", err)
		}
	}
}

func TestUnpackRefusesWhatIsCutShortOrLeadsOut(t *testing.T) {
	for name, e := range map[string]*Entry{
		"cut short": {Path: "a", Kind: host.File, Size: 10},
		"leads out": {Path: "../a", Kind: host.File, Size: 1},
	} {
		if _, err := Unpack(strings.NewReader("abc"), []*Entry{e}, t.TempDir()); err == nil {
			t.Errorf("an entry that is %s was unpacked", name)
		}
	}
}
