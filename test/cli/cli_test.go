// Package cli tests the binary as any user can run it: each script works in a scratch folder.
package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"trueup/test/internal/script"
)

// bin is the directory that holds the binary under test.
var bin string

func TestMain(m *testing.M) {
	var err error
	bin, err = os.MkdirTemp("", "trueup-bin")
	if err == nil {
		err = script.Build(bin)
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(bin)
	os.Exit(code)
}

func TestScripts(t *testing.T) {
	t.Parallel()
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	params := script.Params(bin, func(work string) []string {
		return []string{"TRUEUP_STATE_DIR=" + filepath.Join(work, ".state"), "REPO=" + repo}
	})
	params.Dir = "testdata"
	params.Cmds["serve"] = serve
	testscript.Run(t, params)
}
