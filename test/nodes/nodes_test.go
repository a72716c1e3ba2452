//go:build nodes

// Package nodes tests trueup on disposable machines. Each script gets a fresh one, in which this
// same test binary is started again to run it.
package nodes

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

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
	kit, err = os.MkdirTemp("", "trueup-kit")
	if err == nil {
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
	return errors.Join(script.Build(filepath.Join(kit, "bin")), script.BuildProgram("trueup/test/internal/standin", filepath.Join(kit, "standin")))
}

// header finds a setting in a script's first comment, such as "# machine: rpm".
func header(text, name string) string {
	if match := regexp.MustCompile(`(?m)^# ` + name + `: (.*)$`).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// nextBoot parts a VM's script. What follows it runs after a reboot, with the files unpacked anew.
const nextBoot = "# next boot\n"

var inVMs = flag.Bool("vms", false, "run the scripts that need a VM, and not the others")

// runScript runs a script on a fresh machine of the kind that it asks for.
func runScript(t *testing.T, name string, archive *txtar.Archive) {
	t.Helper()
	kind := cmp.Or(header(string(archive.Comment), "machine"), "debian")
	isVM := strings.HasPrefix(kind, "vm")
	if isVM != *inVMs {
		return
	}
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		image, ok := images()[kind]
		if !ok {
			t.Fatalf("there is no machine %q", kind)
		}
		own := ownKit(t, strings.Fields(header(string(archive.Comment), "programs")))
		start := fmt.Sprintf("%s=/lab/%s.txtar exec /lab/runner -test.v -test.timeout=20m", inside, name)
		boot := func() string {
			out, _ := lab.Boot(t, image, own+":/lab").Command("sh", "/lab/boot").CombinedOutput() // the output says how it went
			return string(out)
		}
		if size, _ := strconv.Atoi(header(string(archive.Comment), "fleet")); size > 0 {
			boot = func() string {
				out, _ := bootFleet(t, image, images()["sshd"], size, own).Command("sh", "/lab/boot").CombinedOutput() // likewise
				return string(out)
			}
		}
		if isVM {
			vm := lab.NewVM(t, image)
			vm.KernelArgs = header(string(archive.Comment), "kernel")
			boot = func() string { return strings.ReplaceAll(vm.Boot(own), "\r", "") }
		}
		for part := range strings.SplitSeq(string(archive.Comment), nextBoot) {
			text := txtar.Format(&txtar.Archive{Comment: []byte(part), Files: archive.Files})
			if err := errors.Join(os.WriteFile(own+"/"+name+".txtar", text, 0o644), os.WriteFile(own+"/boot", []byte(start), 0o644)); err != nil {
				t.Fatal(err)
			}
			if out := boot(); !strings.Contains(out, "--- PASS: InNode/") {
				t.Fatal(lastPhase(out))
			}
		}
	})
}

// ownKit returns a copy of the kit, with the named sets of programs in it.
func ownKit(t testing.TB, sets []string) string {
	t.Helper()
	own := t.TempDir()
	if out, err := exec.Command("cp", "-al", kit+"/.", own).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, set := range sets {
		var err error
		if build := map[string]*exec.Cmd{
			"plugin":   exec.Command("go", "build", "-C", "../../cmd/packer-plugin-trueup", "-trimpath", "-o", filepath.Join(own, "packer-plugin-trueup")),
			"packages": exec.Command("sh", "-ec", `mkdir "$1/packages"; ../../packaging/package v0.0.1 "$2" "$1/bin/trueup" "$1/bin/trueup" "$1/packages"`, "pack", own, runtime.GOARCH),
		}[set]; build != nil {
			build.Stderr = os.Stderr
			err = build.Run()
		} else if dir, findErr := lab.Programs(set); findErr != nil {
			err = findErr
		} else {
			err = os.CopyFS(filepath.Join(own, set), os.DirFS(dir))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return own
}

// lastPhase drops the log of the phases that passed.
func lastPhase(log string) string {
	starts := regexp.MustCompile(`(?m)^ +# .*\(\d+\.\d+s\)$`).FindAllStringIndex(log, -1)
	if starts == nil {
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
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		runScript(t, strings.TrimSuffix(filepath.Base(path), ".txtar"), archive)
	}
}
