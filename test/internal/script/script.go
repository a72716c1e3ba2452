// Package script runs txtar scripts against the real binary. It adds these commands to testscript's:
//
//	exits CODE PROGRAM ARG…   runs a program, which must exit with CODE
//	eventually COMMAND        repeats a shell command until it succeeds
//	replace FILE OLD NEW      edits a file, in which OLD must occur
//	holds FILE LINE…          checks that a file is exactly these lines
//	snapshot FILE DIR…        lists everything below the directories, with sizes and times of change
package script

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// eventuallyTimeout is long enough for a pod to start on an emulated processor.
const eventuallyTimeout = 5 * time.Minute

// Build compiles trueup into dir, as it is released.
func Build(dir string) error { return BuildProgram("trueup/cmd/trueup", filepath.Join(dir, "trueup")) }

// BuildProgram compiles a package into a static program.
func BuildProgram(pkg, path string) error {
	cmd := exec.Command("go", "build", "-trimpath", "-tags", "grpcnotrace", "-ldflags", "-s -w", "-o", path, pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// Params returns the settings for scripts that find trueup in bin, and have the given variables.
func Params(bin string, env func(work string) []string) testscript.Params {
	return testscript.Params{
		RequireUniqueNames: true,
		Setup: func(e *testscript.Env) error {
			e.Setenv("PATH", bin+string(filepath.ListSeparator)+e.Getenv("PATH"))
			e.Vars = append(e.Vars, env(e.WorkDir)...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": plain(2, exits), "eventually": plain(1, eventually), "replace": plain(3, replace),
			"holds": plain(1, holds), "snapshot": plain(2, snapshot), "salt-probes": plain(1, saltProbes),
		},
	}
}

// plain makes a command that cannot be negated, and takes at least atLeast arguments.
func plain(atLeast int, do func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < atLeast {
			ts.Fatalf("this command takes no !, and at least %d arguments", atLeast)
		}
		do(ts, args)
	}
}

func exits(ts *testscript.TestScript, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d, not %s", code, args[0])
	}
}

func eventually(ts *testscript.TestScript, args []string) {
	began := time.Now()
	for ts.Exec("sh", "-c", args[0]) != nil {
		waited := time.Since(began)
		if waited > eventuallyTimeout {
			ts.Fatalf("it still fails after %s", eventuallyTimeout)
		}
		// The pause grows, so that polling does not starve the thing that is being waited for.
		time.Sleep(min(20*time.Millisecond+waited/4, 3*time.Second))
	}
}

func replace(ts *testscript.TestScript, args []string) {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s does not hold %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, args[1], args[2])), 0o644))
}

func holds(ts *testscript.TestScript, args []string) {
	var lines []string
	for line := range strings.Lines(ts.ReadFile(args[0])) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	if !slices.Equal(lines, args[1:]) {
		ts.Fatalf("%s holds %q, not %q", args[0], lines, args[1:])
	}
}

// volatileDirs are left out of a snapshot. A running system writes to them by itself, or whenever it is queried.
var volatileDirs = []string{
	"/proc", "/sys", "/dev", "/run/log", "/var/log/journal", "/run/systemd/journal", "/run/systemd/units", "/run/udev", "/run/host", "/lab",
	"/var/lib/postgresql", "/run/postgresql", "/var/lib/mysql", "/var/lib/containerd/io.containerd.metadata.v1.bolt",
}

func snapshot(ts *testscript.TestScript, args []string) {
	out := ts.MkAbs(args[0])
	var listing strings.Builder
	for _, root := range args[1:] {
		ts.Check(filepath.WalkDir(ts.MkAbs(root), func(path string, _ fs.DirEntry, err error) error {
			if slices.Contains(volatileDirs, path) || path == filepath.Dir(out) {
				return fs.SkipDir
			}
			var st unix.Stat_t
			if err == nil {
				err = unix.Lstat(path, &st)
			}
			fmt.Fprintln(&listing, path, st.Size, st.Ctim.Nano())
			return err
		}))
	}
	ts.Check(os.WriteFile(out, []byte(listing.String()), 0o644))
}
