package engine

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trueup/internal/event"
	"trueup/states"
)

// scratchPaths are what the random blocks below work on. The name link starts as a symlink to a.
var scratchPaths = []string{"a", "a/x", "a/y", "a/sub/z", "b", "b/x", "link/x", "link", "top"}

// randomFileBlock draws a block that reads or changes one of the scratch paths.
func randomFileBlock(random *rand.Rand, dir string) (kind, body string) {
	path := func() string { return filepath.Join(dir, scratchPaths[random.IntN(len(scratchPaths))]) }
	at := fmt.Sprintf("path = %q\n", path())
	switch random.IntN(10) {
	case 0:
		return "file", at + "ensure = \"absent\"\nforce = true\n"
	case 1:
		return "directory", at + fmt.Sprintf("mode = \"07%d0\"\nmakedirs = true\n", random.IntN(2)*5)
	case 2:
		return "directory", at + "purge = true\n"
	case 3:
		return "symlink", at + fmt.Sprintf("target = %q\n", path())
	case 4:
		return "file_line", at + fmt.Sprintf("line = \"line %d\"\ncreate = %t\n", random.IntN(2), random.IntN(2) == 0)
	case 5:
		sources := []string{"a/x", "link/x", "b", "top"}
		return "file", fmt.Sprintf("path = %q\n", filepath.Join(dir, "copy")) + fmt.Sprintf("source = %q\n", filepath.Join(dir, sources[random.IntN(len(sources))]))
	case 6, 7:
		return "assert", fmt.Sprintf("condition = false\ncreates = %q\n", path())
	}
	return "file", at + fmt.Sprintf("content = \"line %d\\n\"\nmode = \"06%d0\"\nmakedirs = %t\n", random.IntN(2), random.IntN(2)*4, random.IntN(2) == 0)
}

func fillScratch(t *testing.T, dir string) {
	t.Helper()
	for _, path := range []string{"a/x", "a/sub/z", "top"} {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, path), []byte("line 0\n"), 0o640); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("a", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
}

// The real types work on a few paths, in a chain and with shared, so that each must see what the
// earlier ones will have done. Up to the first that it defers, the plan must be just what apply does.
func TestPlanSeesEarlierChangesToFiles(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 2))
			dir := t.TempDir()
			fillScratch(t, dir)
			var text strings.Builder
			previous := ""
			for i := range 6 {
				kind, body := randomFileBlock(random, dir)
				fmt.Fprintf(&text, "%s \"r%d\" {\n%sshared = true\nrequire = [%s]\n}\n", kind, i, body, previous)
				previous = fmt.Sprintf("%s.r%d", kind, i)
			}
			src := Source{Path: filepath.Join(t.TempDir(), "main.hcl"), Types: states.Types()}
			if err := os.WriteFile(src.Path, []byte(text.String()), 0o644); err != nil {
				t.Fatal(err)
			}
			run := func(plan bool) []event.Result {
				settings := Settings{Plan: plan, StateDir: filepath.Join(filepath.Dir(src.Path), "state")}
				return Run(t.Context(), src, settings, Hooks{Events: func(event.Event) {}}).Report.Resources
			}
			plan := run(true)
			for i, did := range run(false) {
				said := plan[i]
				if said.Status == event.Deferred {
					return
				}
				if said.Status != did.Status || (did.Status != event.Failed && !slices.Equal(said.Changes, did.Changes)) {
					t.Fatalf("%s was planned as %s %v %s\nbut was %s %v %s\nin:\n%s",
						did.Address, said.Status, said.Changes, said.Error, did.Status, did.Changes, did.Error, &text)
				}
			}
		})
	}
}

// Files are written side by side, and must still end as if each had waited for those before it.
func TestNeighboursSeeEachOther(t *testing.T) {
	dir := t.TempDir()
	fillScratch(t, dir)
	var text strings.Builder
	for i := range 20 {
		fmt.Fprintf(&text, "file \"new%d/first\" { makedirs = true }\nfile \"new%[1]d/second\" {}\n", i)
	}
	text.WriteString("file \"a/x\" { content = \"new\" }\nfile \"copy\" { source = \"link/x\" }\n")
	src := Source{Path: filepath.Join(dir, "main.hcl"), Types: states.Types()}
	if err := os.WriteFile(src.Path, []byte(text.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	report := Run(t.Context(), src, Settings{StateDir: filepath.Join(dir, "state")}, Hooks{Events: func(event.Event) {}}).Report
	if copied, _ := os.ReadFile(filepath.Join(dir, "copy")); !report.Success || string(copied) != "new" {
		t.Errorf("the copy holds %q, after %+v", copied, report)
	}
}
