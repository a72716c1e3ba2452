package cli

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// One reachable call of reflect's Method or MethodByName, as in text/template, makes the linker keep
// every exported method of every type. That costs 3.5 MB.
func TestUnusedMethodsAreNotLinked(t *testing.T) {
	t.Parallel()
	binary, err := os.ReadFile(filepath.Join(bin, "trueup"))
	if err != nil {
		t.Fatal(err)
	}
	// Even a stripped binary has the names of its functions, for stack traces.
	const used, unused = "github.com/spf13/cobra.(*Command).ExecuteC", "github.com/spf13/cobra.(*Command).SetUsageTemplate"
	if !bytes.Contains(binary, []byte(used)) {
		t.Fatalf("the binary does not name %s, so this test cannot tell what is linked", used)
	}
	if bytes.Contains(binary, []byte(unused)) {
		t.Errorf("%s is linked although nothing calls it; this finds the cause: go build -ldflags=-dumpdep ./cmd/trueup 2>&1 | grep ReflectMethod", unused)
	}
}

func TestVersionFlagsAgree(t *testing.T) {
	t.Parallel()
	said := func(arg string) string {
		out, err := exec.Command(filepath.Join(bin, "trueup"), arg).Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	want := said("version")
	for _, flag := range []string{"--version", "-v"} {
		if got := said(flag); got != want || !strings.HasPrefix(got, "trueup ") {
			t.Errorf("%s prints %q, and the command %q", flag, got, want)
		}
	}
}
