//go:build nodes

package nodes

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"trueup/test/internal/lab"
)

// TestCloudBoot bakes an image that has neither cloud-init nor Python, and boots it from a cidata volume.
func TestCloudBoot(t *testing.T) {
	t.Parallel()
	needs := scenario{suite: vmSuite, hasSlowPart: true, machines: []string{"debian", "vm"}}
	if !needs.shouldRun(t) {
		return
	}
	own := ownKit(t, needs.programs)
	work := t.TempDir()
	root := filepath.Join(work, "image")
	seed := filepath.Join(own, "seed")
	key := filepath.Join(work, "key")
	stock, err := images()["vm"].Bootable().Root()
	check(t, err)
	check(t, os.CopyFS(own, os.DirFS("testdata/cloud")))
	mustRun(t, exec.Command("cp", "-a", stock, root))
	builder := lab.Boot(t, images()["debian"], own+":/lab", root+":/image:rw")
	mustRun(t, builder.Command("/lab/bin/trueup", "bake", "--root", "/image", "/lab/image", "--first-boot", "--seal"))
	mustRun(t, exec.Command("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", key))
	public, err := os.ReadFile(key + ".pub")
	check(t, err)

	vm := lab.NewCloudVM(t, root)
	// Each boot ends in a power cut, so what it has recorded as done must be on the disk.
	boot := func(id, mac, script, want string) (hostKey string) {
		t.Helper()
		check(t, os.WriteFile(seed+"/meta-data", fmt.Appendf(nil, "instance-id: %s\nlocal-hostname: %[1]s.example.com\npublic-keys: [%q]\n", id, public), 0o644))
		config, err := os.ReadFile(own + "/network-config")
		check(t, err)
		check(t, os.WriteFile(seed+"/network-config", []byte(strings.ReplaceAll(string(config), "MAC", mac)), 0o644))
		running := vm.Start(seed, mac)
		defer running.CutPower()
		ssh := func(command string) ([]byte, error) {
			return exec.Command("ssh", "-F", "none", "-i", key, "-p", fmt.Sprint(running.Port), "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null",
				"-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o", "LogLevel=error", "debian@127.0.0.1", command).CombinedOutput()
		}
		for deadline := time.Now().Add(10 * time.Minute); hostKey == ""; time.Sleep(3 * time.Second) {
			if out, err := ssh("cat /etc/ssh/ssh_host_ed25519_key.pub"); err == nil {
				hostKey = string(out)
			} else if time.Now().After(deadline) {
				t.Fatalf("no login: %s\n%s", out, running.Console())
			}
		}
		if out, err := ssh("set -e; " + script); err != nil || string(out) != want {
			t.Fatalf("%v\n%s\nwant:\n%s\n%s", err, out, want, running.Console())
		}
		return hostKey
	}

	first := boot("one", "52:54:00:12:34:56", `cloud-init status --wait; hostname; sudo cat /home/alice/.config/app/token; id -nG alice
		test "$(df -BM --output=size / | tr -dc 0-9)" -gt 2800; cat /sys/class/net/bond0/bonding/slaves; ls /sys/class/net/br0/brif
		cat /var/log/runs /etc/app.conf; findmnt -no FSTYPE /scratch; trueup facts cloud.instance_id; command -v python3 || echo no python
		echo edited | sudo tee /etc/motd; sync`,
		"status: done\none\nsecret\nalice adm\nlan0\nbond0.7\nboot\nrun one\nport 8080 on one\ntmpfs\none\nno python\nedited\n")
	if !isSelected(slowSuite) {
		return
	}
	again := boot("one", "52:54:00:12:34:56", `trueup boot status --wait; cat /var/log/runs /etc/motd; sudo touch /hang; sync`,
		"status: done\nsource: nocloud\ninstance: one\nboot\nrun one\nboot\nedited\n")
	// A new instance does it all again. The power is cut in the middle of its script, which the next boot starts again.
	second := boot("two", "52:54:00:ab:cd:ef", `until [ ! -e /hang ]; do sleep 1; done; sync; hostname; cat /etc/motd`, "two\nWelcome\n")
	resumed := boot("two", "52:54:00:ab:cd:ef", `cloud-init status --wait; grep run /var/log/runs; cat /etc/app.conf`, "status: done\nrun one\nrun two\nport 8080 on two\n")
	if first != again || first == second || second != resumed {
		t.Errorf("each instance must have a host key of its own, and keep it:\n%s%s%s%s", first, again, second, resumed)
	}
}
