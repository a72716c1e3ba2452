//go:build nodes

package nodes

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"trueup/test/internal/lab"
)

// TestClones bakes an image in a container, with testdata/clones/bake, and boots two clones of it.
func TestClones(t *testing.T) {
	t.Parallel()
	needs := scenario{suite: slowSuite, machines: []string{"debian", "vm"}, programs: []string{"gvisor-site", "containerd-2.4.2"}}
	if !needs.shouldRun(t) {
		return
	}
	own := ownKit(t, needs.programs)
	work := t.TempDir()
	root := filepath.Join(work, "image")
	disk := filepath.Join(work, "disk")
	stock, err := images()["vm"].Bootable().Root()
	check(t, err)
	check(t, os.CopyFS(own, os.DirFS("testdata/clones")))
	mustRun(t, exec.Command("cp", "-a", stock, root))
	builder := lab.Boot(t, images()["debian"], own+":/lab", root+":/image:rw")
	mustRun(t, builder.Command("sh", "/lab/bake"))
	check(t, lab.MakeDisk(root, disk))

	seen := map[string]bool{}
	for range 2 {
		out := lab.Clone(t, root, disk).Boot(own)
		identities := regexp.MustCompile(`(?s)machine ([0-9a-f]{32})\s.*ssh-ed25519 (\S+).*all is well`).FindStringSubmatch(out)
		if identities == nil {
			t.Fatal(out)
		}
		for _, identity := range identities[1:] {
			if seen[identity] {
				t.Errorf("both clones have %s", identity)
			}
			seen[identity] = true
		}
	}
}
