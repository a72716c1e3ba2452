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
	if !*inVMs {
		return
	}
	t.Parallel()
	must := func(out []byte, err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	own := ownKit(t, []string{"gvisor-site", "containerd-2.4.2"})
	work := t.TempDir()
	root := filepath.Join(work, "image")
	disk := filepath.Join(work, "disk")
	stock, err := images()["vm"].Bootable().Root()
	must(nil, err)
	must(nil, os.CopyFS(own, os.DirFS("testdata/clones")))
	must(exec.Command("cp", "-a", stock, root).CombinedOutput())
	must(lab.Boot(t, images()["debian"], own+":/lab", root+":/image:rw").Command("sh", "/lab/bake").CombinedOutput())
	must(nil, lab.MakeDisk(root, disk))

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
