//go:build nodes

package nodes

import (
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"trueup/internal/reference"
	"trueup/internal/resource"
	"trueup/states"
)

// A type's case, testdata/conformance/TYPE.txtar, supplies these files:
//
//	main.hcl   declares it, with `ensure = var.absent ? "absent" : null` if it has an ensure
//	setup.sh   optional: prepares the machine
//	check.sh   succeeds only in the declared state, and asks the machine rather than trueup
//	drift.sh   undoes part of that state
//	gone.sh    succeeds only once it is absent
//
// A type that changes nothing itself, such as a probe, is paired with a file that depends on it.
const (
	converges = `
# The plan writes nothing.
exec sh -e setup.sh
! exec sh -e check.sh
mkdir /snapshots
snapshot /snapshots/before /
exits 2 trueup plan --detailed-exitcode
snapshot /snapshots/after /
cmp /snapshots/before /snapshots/after

# Apply converges.
exits 2 trueup apply --detailed-exitcode
exec sh -e check.sh

# The second run is empty.
exits 0 trueup plan --detailed-exitcode
exits 0 trueup apply --detailed-exitcode
exec sh -e check.sh

# Drift is repaired.
exec sh -e drift.sh
! exec sh -e check.sh
exits 2 trueup plan --detailed-exitcode
! exec sh -e check.sh
exits 2 trueup apply --detailed-exitcode
exec sh -e check.sh
exits 0 trueup apply --detailed-exitcode
`
	removes = `
# Absent removes.
! exec sh -e gone.sh
exits 2 trueup plan --detailed-exitcode --var absent=true
exec sh -e check.sh
exits 2 trueup apply --detailed-exitcode --var absent=true
exec sh -e gone.sh
exits 0 trueup apply --detailed-exitcode --var absent=true
`
	exampleRuns = `
# The example in its reference applies, and then has nothing to do.
exec trueup apply example
exits 0 trueup apply example --detailed-exitcode
`
)

func TestConformance(t *testing.T) {
	t.Parallel()
	pages, err := reference.Pages(states.Types(), states.Sources())
	if err != nil {
		t.Fatal(err)
	}
	for i, kind := range states.Types() {
		archive, err := txtar.ParseFile("testdata/conformance/" + kind.Name + ".txtar")
		if err != nil {
			t.Errorf("every type needs a conformance case: %v", err)
			continue
		}
		archive.Comment = append(slices.Clip(archive.Comment), converges...)
		if _, hasEnsure := resource.Find(kind.Args, "ensure"); hasEnsure {
			archive.Comment = append(archive.Comment, removes...)
		}
		archive.Comment = append(archive.Comment, exampleRuns...)
		archive.Files = append(archive.Files,
			txtar.File{Name: "absent.hcl", Data: []byte("variable \"absent\" {\n  default = false\n}\n")},
			txtar.File{Name: "example/main.hcl", Data: []byte(pages[i].Example)})
		if !slices.ContainsFunc(archive.Files, func(f txtar.File) bool { return f.Name == "setup.sh" }) {
			archive.Files = append(archive.Files, txtar.File{Name: "setup.sh"})
		}
		runScript(t, kind.Name, archive)
	}
}
