//go:build nodes

package nodes

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"trueup/test/internal/lab"
)

// TestPackerImage has Packer build its example on a container, and boots that container's disk as a VM.
func TestPackerImage(t *testing.T) {
	t.Parallel()
	needs := scenario{suite: slowSuite, machines: []string{"debian", "vm-builder"}, programs: []string{"packer", "plugin"}}
	if !needs.shouldRun(t) {
		return
	}
	own := ownKit(t, needs.programs)
	check(t, os.CopyFS(own, os.DirFS("testdata/packer")))
	mustRun(t, exec.Command("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-C", "packer", "-f", filepath.Join(own, "key")))
	image := images()["vm-builder"].Bootable()
	stock, err := image.Root()
	check(t, err)
	root := t.TempDir()
	network := lab.NewNetwork(t)
	// The unit that runs a VM's script would power the container off.
	builder := network.Boot(t, image, own+":/run/kit:rw", root+":/run/image:rw", "/dev/null:/run/systemd/system.control/lab.service")
	mustRun(t, builder.Command("sh", "-e", "/run/kit/builder"))
	mustRun(t, network.Boot(t, images()["debian"], own+":/lab").Command("sh", "-e", "/lab/build"))
	mustRun(t, builder.Command("cp", "-a", "--one-file-system", "/.", "/run/image"))

	disk := filepath.Join(t.TempDir(), "disk")
	check(t, lab.MakeDisk(root, disk))
	if out := lab.Clone(t, stock, disk).Boot(own); !strings.Contains(out, "all is well") {
		t.Fatal(out)
	}
}
