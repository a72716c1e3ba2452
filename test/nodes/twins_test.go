//go:build nodes

package nodes

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"trueup/test/internal/lab"
)

// twinFacts are lines that both twins must print, so that they cannot agree by both doing nothing.
var twinFacts = []string{
	"status: done\n",
	"starts:\nearly sees stock\nbootcmd\napp sees mine, alice, ext4\nconfigured sees Europe/Paris\nruncmd\nlate\n",
	"/srv/data /dev/vdc1 ext4 data\n",
	"lan0 10.0.2.77/24\n",
	"lan0 fd00::77/64\n",
	"default via 10.0.2.2 dev lan0\n",
	"/srv/data/db root:root 644\nrow\n",
	"ordering cycles: 0\n",
}

// TestTwins boots one image twice on the same seed, with Debian's cloud-init and with trueup baked in,
// and compares what becomes of the two machines.
func TestTwins(t *testing.T) {
	t.Parallel()
	needs := scenario{suite: slowSuite, machines: []string{"debian", "vm-cloud-init"}}
	if !needs.shouldRun(t) {
		return
	}
	for _, manager := range []string{"netplan", "NetworkManager", "ifupdown"} {
		t.Run(manager, func(t *testing.T) {
			t.Parallel()
			boot := newTwins(t, manager)
			theirs := boot("cloud-init")
			ours := boot("trueup")
			if changes := diff.Diff("cloud-init", []byte(theirs), "trueup", []byte(ours)); changes != nil {
				t.Errorf("the twins differ:\n%s", changes)
			}
		})
	}
}

// newTwins returns a function that bakes a tool into the one image, boots that, and returns the machine's description.
func newTwins(t *testing.T, manager string) func(tool string) string {
	t.Helper()
	own := ownKit(t, nil)
	work := t.TempDir()
	root := filepath.Join(work, "image")
	stock, err := images()["vm-cloud-init"].Bootable().Root()
	check(t, err)
	check(t, os.CopyFS(own, os.DirFS("testdata/twins")))
	mustRun(t, exec.Command("cp", "-a", stock, root))
	builder := lab.Boot(t, images()["debian"], own+":/lab", root+":/image:rw")
	return func(tool string) string {
		t.Helper()
		mustRun(t, builder.Command("/lab/bin/trueup", "bake", "--root", "/image", "/lab/image", "--seal", "--var", "manager="+manager, "--var", "tool="+tool))
		disk := filepath.Join(work, tool)
		check(t, lab.MakeDisk(root, disk))
		vm := lab.Clone(t, root, disk)
		vm.Network = lab.NewNetwork(t)
		vm.InsertSeed(filepath.Join(own, "seed"))
		description, log, _ := strings.Cut(strings.ReplaceAll(vm.Boot(own), "\r", ""), "== log\n")
		t.Logf("under %s:\n%s", tool, log)
		if !strings.HasPrefix(log, "booted by "+tool+"\n") {
			t.Errorf("the machine was not booted by %s alone", tool)
		}
		for _, fact := range append(twinFacts, "manager: "+manager+"\n") {
			if !strings.Contains(description, fact) {
				t.Errorf("under %s, the machine lacks\n%sand has\n%s", tool, fact, description)
				break
			}
		}
		return description
	}
}
