//go:build nodes

// Package nodes tests trueup on disposable machines. Each script gets a fresh one, in which this
// same test binary is started again to run it.
package nodes

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

	"trueup/test/internal/lab"
	"trueup/test/internal/script"
)

// scriptVariable names the environment variable that holds the path of a script when the binary runs in a node.
const scriptVariable = "TRUEUP_LAB_SCRIPT"

// kit is the directory that every node sees as /lab: trueup, this binary, the helpers and the examples.
var kit string

func TestMain(m *testing.M) {
	if path := os.Getenv(scriptVariable); path != "" {
		runInNode(path)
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

// runInNode runs one script on the machine that this process is on, and exits.
func runInNode(path string) {
	params := script.Params("/lab/bin", func(string) []string { return []string{"HOME=/root"} })
	params.Files = []string{path}
	test := testing.InternalTest{Name: "InNode", F: func(t *testing.T) { testscript.Run(t, params) }}
	testing.Main(regexp.MatchString, []testing.InternalTest{test}, nil, nil)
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
	if err := script.Build(filepath.Join(kit, "bin")); err != nil {
		return err
	}
	return script.BuildProgram("trueup/test/internal/standin", filepath.Join(kit, "standin"))
}

// header finds a setting in a script's first comment, such as "# machine: rpm".
func header(text, name string) string {
	if match := regexp.MustCompile(`(?m)^# ` + name + `: (.*)$`).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// nextBoot divides a VM's script. What follows it runs after a reboot, with the files unpacked again.
const nextBoot = "# next boot\n"

// runScript runs a script on a fresh machine of the kind that it asks for, if its suite is selected.
func runScript(t *testing.T, name string, archive *txtar.Archive) {
	t.Helper()
	text := string(archive.Comment)
	needs := scenarioOf(t, text)
	if !needs.shouldRun(t) {
		return
	}
	if !isSelected(slowSuite) {
		text, _, _ = strings.Cut(text, slowPart)
	}
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		own := ownKit(t, needs.programs)
		start := fmt.Sprintf("%s=/lab/%s.txtar exec /lab/runner -test.v -test.timeout=38m", scriptVariable, name)
		check(t, os.WriteFile(filepath.Join(own, "boot"), []byte(start), 0o644))
		boot := newMachine(t, archive, own)
		for part := range strings.SplitSeq(text, nextBoot) {
			file := txtar.Format(&txtar.Archive{Comment: []byte(part), Files: archive.Files})
			check(t, os.WriteFile(filepath.Join(own, name+".txtar"), file, 0o644))
			if out := boot(); !strings.Contains(out, "--- PASS: InNode/") {
				t.Fatal(lastPhase(out))
			}
		}
	})
}

// newMachine returns a function that boots the machine that a script asks for, with own as /lab, runs
// /lab/boot there, and returns the output.
func newMachine(t *testing.T, archive *txtar.Archive, own string) func() string {
	t.Helper()
	text := string(archive.Comment)
	kind := machineOf(text)
	image := images()[kind]
	if isVM(kind) {
		vm := lab.NewVM(t, image)
		vm.KernelArgs = header(text, "kernel")
		vm.IsLarge = header(text, "size") == "large"
		if neighbour := header(text, "beside"); neighbour != "" {
			vm.Network = bootBeside(t, images()[neighbour], archive, own)
		}
		return func() string { return strings.ReplaceAll(vm.Boot(own), "\r", "") }
	}
	if image.NoInit {
		return func() string { return lab.RunWithoutInit(t, image, own+":/lab", "sh", "/lab/boot") }
	}
	return func() string {
		var node *lab.Node
		if hosts := fleetOf(text); hosts.size > 0 {
			node = bootFleet(t, image, hosts, own)
		} else {
			node = lab.Boot(t, image, own+":/lab")
		}
		out, _ := node.Command("sh", "/lab/boot").CombinedOutput() // The output says whether the script passed.
		return string(out)
	}
}

// bootBeside starts a node in a new network, and runs a script's beside.sh there, which may add to the kit.
func bootBeside(t *testing.T, image lab.Image, archive *txtar.Archive, own string) lab.Network {
	t.Helper()
	i := slices.IndexFunc(archive.Files, func(f txtar.File) bool { return f.Name == "beside.sh" })
	network := lab.NewNetwork(t)
	node := network.Boot(t, image, own+":/lab:rw")
	mustRun(t, node.Command("sh", "-ec", "PATH=/lab/bin:$PATH\n"+string(archive.Files[i].Data)))
	return network
}

// fromCheckout holds the sets of programs that are built from this checkout, and so are never cached.
// Each is shell that is given the kit's directory and the architecture.
var fromCheckout = map[string]string{
	"plugin": `go build -C ../../cmd/packer-plugin-trueup -trimpath -o "$1/packer-plugin-trueup"`,
	"operator": `go build -C ../../cmd/trueup-operator -ldflags '-s -w' -o "$1/operator/" .
cp -r ../../deploy "$1"`,
	"simulated": `go build -C ../../cmd/trueup-operator -ldflags '-s -w' -o "$1/operator/" ./test/simulated`,
	"operator-image": `make -C ../.. image
cp -r ../../deploy ../../bin/trueup-operator.tar "$1"`,
	"packages": `mkdir "$1/packages"
../../packaging/notices ../../cmd/trueup > "$1/NOTICES.txt"
../../packaging/package v0.0.1 "$2" "$1/bin/trueup" "$1/bin/trueup" "$1/NOTICES.txt" "$1/packages"`,
}

// ownKit returns a copy of the kit, with the named sets of programs in it.
func ownKit(t testing.TB, sets []string) string {
	t.Helper()
	own := t.TempDir()
	mustRun(t, exec.Command("cp", "-al", kit+"/.", own))
	for _, set := range sets {
		if build, ok := fromCheckout[set]; ok {
			mustRun(t, exec.Command("sh", "-ec", build, set, own, runtime.GOARCH))
			continue
		}
		dir, err := lab.Programs(set)
		check(t, err)
		check(t, os.CopyFS(filepath.Join(own, set), os.DirFS(dir)))
	}
	return own
}

// check ends the test if there is an error.
func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// mustRun runs a command, and ends the test with its output if it fails.
func mustRun(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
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
		name := strings.TrimSuffix(filepath.Base(path), ".txtar")
		runScript(t, name, archive)
		if other := header(string(archive.Comment), "also on"); other != "" { // the first of each header counts
			headers := "# machine: " + other + "\n# suite: slow\n"
			runScript(t, name+"_on_"+other, &txtar.Archive{Comment: append([]byte(headers), archive.Comment...), Files: archive.Files})
		}
	}
}
