//go:build nodes

package nodes

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"trueup/internal/resource"
	"trueup/internal/ui/reference"
	"trueup/states"
)

// A type's case, testdata/conformance/TYPE.txtar, supplies these files:
//
//	main.hcl   declares it, with `ensure = var.absent ? "absent" : null` if it has an ensure
//	setup.sh   optional: prepares the machine
//	check.sh   succeeds only in the declared state, and asks the machine rather than trueup
//	drift.sh   undoes part of that state
//	gone.sh    succeeds only once it is absent
//	pruned.sh  succeeds only once it has been taken back as docs/pruning.md says; gone.sh if there is none
//
// Each case also runs under bake --root, on an image that starts as a copy of the machine. There a
// script in image/ takes the place of the one of its name, and "# in an image: skipped" says that
// the type needs the running machine.
//
// A type that changes nothing itself, such as a probe, is paired with a file that depends on it.
const (
	converges = `
# The plan writes nothing.
exec sh -e setup.sh
! exec sh -e check.sh
mkdir /snapshots
snapshot /snapshots/before /
exits 2 trueup plan --detailed-exitcode --out /snapshots/plan.json
snapshot /snapshots/after /
cmp /snapshots/before /snapshots/after

# Apply converges, by the changes that were planned.
exits 2 trueup apply --detailed-exitcode --expect /snapshots/plan.json
exec sh -e check.sh

# The second run is empty.
exits 0 trueup plan --detailed-exitcode
exits 0 trueup apply --detailed-exitcode
exec sh -e check.sh

# Drift is repaired.
exec sh -e drift.sh
! exec sh -e check.sh
exits 2 trueup plan --detailed-exitcode --out /snapshots/plan.json
! exec sh -e check.sh
exits 2 trueup apply --detailed-exitcode --expect /snapshots/plan.json
exec sh -e check.sh
exits 0 trueup apply --detailed-exitcode
`
	prunes = `
# What is no longer declared is listed, and stays.
mv main.hcl main.off
exits 0 trueup apply --detailed-exitcode --json
stdout '"fate": "stays"'
exec sh -e check.sh

# Pruning takes it back, as its plan says, and then has nothing to do.
exec trueup plan --prune --allow-prune --json
cp stdout pruning.plan
exec sh -e check.sh
exec trueup apply --prune --allow-prune --json
cp stdout pruning.apply
exec sh -ec 'for run in plan apply; do grep -E "\"(thing|fate)\"" pruning.$run > fates.$run; done; diff fates.plan fates.apply'
exec sh -e pruned.sh
exits 0 trueup apply --prune --detailed-exitcode
mv main.off main.hcl
exec trueup apply
exec sh -e check.sh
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
	makesImage = `
exec sh -e setup.sh
exec mkimage
mkdir /snapshots
snapshot /snapshots/outside /etc /usr /var /srv /opt /home /root
`
	bakes = `
# The plan writes nothing.
! exec in-image check.sh
snapshot /snapshots/before /run/image/upper
exits 2 trueup plan --root /run/image/root --detailed-exitcode
snapshot /snapshots/after /run/image/upper
cmp /snapshots/before /snapshots/after

# The bake converges, and repairs drift.
exits 2 trueup bake --root /run/image/root --detailed-exitcode
exec in-image check.sh
exits 0 trueup bake --root /run/image/root --detailed-exitcode
exec in-image drift.sh
! exec in-image check.sh
exits 2 trueup bake --root /run/image/root --detailed-exitcode
exec in-image check.sh
`
	bakesRemoval = `
# Absent removes.
! exec in-image gone.sh
exits 2 trueup bake --root /run/image/root --detailed-exitcode --var absent=true
exec in-image gone.sh
exits 0 trueup bake --root /run/image/root --detailed-exitcode --var absent=true
`
	isSkipped = `
exec trueup bake --root /run/image/root
stdout '^skipped +TYPE.* \(it needs the running machine\)'
`
	leavesOutside = `
# Nothing outside the image has changed.
snapshot /snapshots/after /etc /usr /var /srv /opt /home /root
cmp /snapshots/outside /snapshots/after
`
	exampleRuns = `
# The example in its reference applies, and then has nothing to do.
exec trueup apply example
exits 0 trueup apply example --detailed-exitcode
`
)

func TestConformance(t *testing.T) {
	t.Parallel()
	pages, err := reference.Pages()
	if err != nil {
		t.Fatal(err)
	}
	for i, kind := range states.Types() {
		_, hasEnsure := resource.Find(kind.Args(), "ensure")
		_, holdsNothing := kind.New().Resource().(interface{ NeverHolds() })
		_, holds := kind.New().Resource().(resource.Holder)
		conform(t, kind.Name, hasEnsure, holds && !holdsNothing, pages[i].Example)
	}

	// A type that is written in HCL: the first sample of its page.
	page, err := os.ReadFile("../../docs/types.md")
	if err != nil {
		t.Fatal(err)
	}
	conform(t, "git_setting", true, true, strings.TrimPrefix(strings.Split(string(page), "```")[1], "hcl\n"))
}

func conform(t *testing.T, name string, hasEnsure, holds bool, example string) {
	t.Helper()
	archive, err := txtar.ParseFile("testdata/conformance/" + name + ".txtar")
	if err != nil {
		t.Errorf("every type needs a conformance case: %v", err)
		return
	}
	archive.Comment = append(slices.Clip(archive.Comment), converges...)
	has := func(name string) bool {
		return slices.ContainsFunc(archive.Files, func(f txtar.File) bool { return f.Name == name })
	}
	if holds {
		archive.Comment = append(archive.Comment, prunes...)
	}
	if !has("pruned.sh") {
		archive.Files = append(archive.Files, txtar.File{Name: "pruned.sh", Data: []byte(". ./gone.sh\n")})
	}
	if hasEnsure {
		archive.Comment = append(archive.Comment, removes...)
	}
	archive.Comment = append(archive.Comment, exampleRuns...)
	archive.Files = append(archive.Files,
		txtar.File{Name: "absent.hcl", Data: []byte("variable \"absent\" {\n  default = false\n}\n")},
		txtar.File{Name: "example/main.hcl", Data: []byte(example)})
	if !has("setup.sh") {
		archive.Files = append(archive.Files, txtar.File{Name: "setup.sh"})
	}
	runScript(t, name, archive)
	runScript(t, name+"_in_image", inImage(name, hasEnsure, archive))
}

// inImage turns a type's case into the one for bake --root, which needs no kernel of its own.
func inImage(name string, hasEnsure bool, live *txtar.Archive) *txtar.Archive {
	script := makesImage + bakes
	if header(string(live.Comment), "in an image") == "skipped" {
		script = makesImage + strings.ReplaceAll(isSkipped, "TYPE", name)
	} else if hasEnsure {
		script += bakesRemoval
	}
	if machine := header(string(live.Comment), "machine"); machine != "vm" {
		script = "# machine: " + strings.TrimPrefix(machine, "vm-") + script
	}
	files := slices.Clone(live.Files)
	for _, own := range live.Files {
		if name, ok := strings.CutPrefix(own.Name, "image/"); ok {
			i := slices.IndexFunc(files, func(f txtar.File) bool { return f.Name == name })
			files[i].Data = own.Data
		}
	}
	return &txtar.Archive{Comment: []byte(script + leavesOutside), Files: files}
}
