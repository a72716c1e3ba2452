package cli

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// notices runs packaging/notices on a program's directory, with the settings of a release.
func notices(dir string) (string, error) {
	cmd := exec.Command("../../packaging/notices", dir)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=-tags=grpcnotrace")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// The binary's own record of what was linked into it is the judge.
func TestNoticesCoverEveryLinkedModule(t *testing.T) {
	t.Parallel()
	info, err := buildinfo.ReadFile(filepath.Join(bin, "trueup"))
	if err != nil || len(info.Deps) == 0 {
		t.Fatalf("found no modules in the binary: %v", err)
	}
	text, err := notices("../../cmd/trueup")
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	if !strings.Contains(text, "\nGo "+info.GoVersion+": LICENSE\n\nCopyright") {
		t.Error("Go's own licence is missing")
	}
	for _, module := range info.Deps {
		if !strings.Contains(text, "\n"+module.Path+"@"+module.Version+": ") {
			t.Errorf("there is no notice for %s", module.Path)
		}
	}
}

func TestNoticesNeedALicence(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(name, text string) {
		t.Helper()
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	write("go.mod", "module program\ngo 1.26\nrequire example.com/lib v1.0.0\nreplace example.com/lib => ./lib\n")
	write("main.go", "package main\nimport _ \"example.com/lib/copied\"\nfunc main() {}\n")
	write("lib/go.mod", "module example.com/lib\n")
	write("lib/NOTICE", "the library's notice\n")
	write("lib/license.go", "package lib\n")
	write("lib/copied/copied.go", "package copied\n")
	write("lib/copied/LICENSE.txt", "the terms of the copied package\n")
	write("lib/unused/LICENSE", "the terms of an unused package\n")

	text, err := notices(dir)
	if err == nil || !strings.Contains(text, "example.com/lib@v1.0.0 has no licence file") {
		t.Fatalf("a module with no licence was not refused: %v\n%s", err, text)
	}

	write("lib/LICENSE", "the library's terms\n")
	text, err = notices(dir)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	for _, want := range []string{"the library's terms", "the library's notice", "the terms of the copied package"} {
		if strings.Count(text, want) != 1 {
			t.Errorf("the notices must have %q once", want)
		}
	}
	if strings.Contains(text, "an unused package") {
		t.Error("the notices cover a package that is not linked")
	}
}
