//go:build linux

package lab

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const bootPatience = 2 * time.Minute

// boot runs in a mount namespace of its own, so the overlay goes when the node does.
const boot = `
dir=$1 root=$2 cgroups=$3; shift 3
for cgroup in $cgroups; do mkdir "$cgroup"; echo $$ > "$cgroup/cgroup.procs"; done
mount -t tmpfs tmpfs /run
mkdir "$dir/upper" "$dir/work" "$dir/root"
mount -t overlay overlay -o "lowerdir=$root,upperdir=$dir/upper,workdir=$dir/work" "$dir/root"
exec systemd-nspawn --quiet --boot --directory "$dir/root" --machine node --register=no --keep-unit \
	--private-network --console=passive --resolv-conf=off --timezone=off --link-journal=no "$@"
`

// Node is a running container. It shares this machine's kernel.
type Node struct{ init int }

// Boot starts a fresh node that lasts until the test ends. Each bind is "OUTSIDE:INSIDE", read-only.
func Boot(t testing.TB, image Image, binds ...string) *Node {
	t.Helper()
	root, err := image.Root()
	if err != nil {
		t.Fatal(err)
	}
	cgroups := newCgroups()
	args := []string{"--mount", "sh", "-ec", boot, "boot", t.TempDir(), root, strings.Join(cgroups, " ")}
	for _, bind := range binds {
		args = append(args, "--bind-ro="+bind)
	}
	// These would write to the disk, or take apt's locks, at a time of their own choosing.
	for _, unit := range []string{"console-getty.service", "apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "dnf-makecache.timer"} {
		args = append(args, "systemd.mask="+unit)
	}
	var log bytes.Buffer
	cmd := exec.Command("unshare", args...)
	cmd.Stdout, cmd.Stderr = &log, &log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(exited)
	}()
	n := &Node{}
	t.Cleanup(func() {
		if n.init != 0 {
			_ = syscall.Kill(n.init, syscall.SIGKILL) // the kernel then ends all of its processes
		} else {
			_ = cmd.Process.Kill()
		}
		<-exited
		removeCgroups(cgroups)
	})

	for deadline := time.Now().Add(bootPatience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		select {
		case <-exited:
			n.init = 0
			t.Fatalf("the node did not boot:\n%s", &log)
		default:
		}
		if n.init = initOf(cmd.Process.Pid); n.init != 0 {
			if state, _ := n.Command("systemctl", "is-system-running").Output(); slices.Contains([]string{"running\n", "degraded\n"}, string(state)) {
				return n
			}
		}
	}
	t.Fatalf("the node was not up after %s", bootPatience)
	return nil
}

// initOf finds the child of systemd-nspawn that has become systemd, or returns 0.
func initOf(nspawn int) int {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		stat, _ := os.ReadFile(path) // it may have just gone
		if f := strings.Fields(string(stat)); len(f) > 3 && f[1] == "(systemd)" && f[3] == strconv.Itoa(nspawn) {
			pid, _ := strconv.Atoi(f[0])
			return pid
		}
	}
	return 0
}

// Command returns a command that runs in the node as root.
func (n *Node) Command(argv ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--all", "--target", fmt.Sprint(n.init), "--"}, argv...)...)
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}
	return cmd
}

// newCgroups names a cgroup for one node in each hierarchy that systemd manages. Nodes that shared
// one would take each other's services for their own.
func newCgroups() []string {
	var cgroups []string
	name := "trueup-lab-" + rand.Text()[:8]
	for _, hierarchy := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"} {
		if _, err := os.Stat(hierarchy + "/cgroup.procs"); err == nil {
			cgroups = append(cgroups, filepath.Join(hierarchy, name))
		}
	}
	return cgroups
}

func removeCgroups(cgroups []string) {
	var dirs []string
	for _, cgroup := range cgroups {
		_ = filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	for _, dir := range slices.Backward(dirs) {
		_ = os.Remove(dir) // an empty cgroup that stays does no harm
	}
}
