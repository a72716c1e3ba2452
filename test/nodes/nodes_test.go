//go:build nodes

// Package nodes tests trueup on disposable machines. Each script gets a fresh one, in which this
// same test binary is started again to run it.
package nodes

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"trueup/test/internal/lab"
	"trueup/test/internal/script"
)

// inside is set, to the path of a script, when the binary runs in a node.
const inside = "TRUEUP_LAB_SCRIPT"

// kit is the directory that every node sees as /lab: trueup, this binary, the helpers and the examples.
var kit string

func TestMain(m *testing.M) {
	if path := os.Getenv(inside); path != "" {
		params := script.Params("/lab/bin", func(string) []string { return []string{"HOME=/root"} })
		params.Files = []string{path}
		testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "InNode", F: func(t *testing.T) { testscript.Run(t, params) }}}, nil, nil)
	}
	var err error
	if kit, err = os.MkdirTemp("", "trueup-kit"); err == nil {
		err = packKit()
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(kit)
	os.Exit(code)
}

func packKit() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	pack := `cp -r testdata/bin ../../examples "$1" && cp "$2" "$1/runner" && chmod -R a+rX "$1" && chmod a+x "$1"/bin/*`
	if out, err := exec.Command("sh", "-c", pack, "pack", kit, self).CombinedOutput(); err != nil {
		return fmt.Errorf("pack the kit: %w\n%s", err, out)
	}
	return script.Build(filepath.Join(kit, "bin"))
}

// header finds a setting in a script's first comment, such as "# machine: rpm".
func header(text, name string) string {
	if match := regexp.MustCompile(`(?m)^# ` + name + `: (.*)$`).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// runScript runs a script on a fresh machine of the kind that it asks for.
func runScript(t *testing.T, text string) {
	t.Helper()
	t.Parallel()
	kind := cmp.Or(header(text, "machine"), "debian")
	image, ok := images()[kind]
	if !ok {
		t.Fatalf("there is no machine %q", kind)
	}
	path := filepath.Join(t.TempDir(), filepath.Base(t.Name())+".txtar")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := lab.Boot(t, image, kit+":/lab", filepath.Dir(path)+":/script").Command("/lab/runner", "-test.v", "-test.timeout=10m")
	cmd.Env = append(cmd.Env, inside+"=/script/"+filepath.Base(path))
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: InNode/") {
		t.Fatalf("%v\n%s", err, lastPhase(string(out)))
	}
	if testing.Verbose() {
		t.Log(string(out))
	}
}

// lastPhase drops the log of the phases that passed.
func lastPhase(log string) string {
	starts := regexp.MustCompile(`(?m)^ +# .*\(\d+\.\d+s\)$`).FindAllStringIndex(log, -1)
	if starts == nil || testing.Verbose() {
		return log
	}
	return log[starts[len(starts)-1][0]:]
}

func TestScripts(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/scripts/*.txtar")
	if err != nil || paths == nil {
		t.Fatalf("found no scripts: %v", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) { runScript(t, string(text)) })
	}
}
