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
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const bootTimeout = 2 * time.Minute

// boot runs in a mount namespace of its own, so the overlay is unmounted when the node ends.
const boot = `
dir=$1 root=$2 cgroups=$3; shift 3
for cgroup in $cgroups; do mkdir "$cgroup"; echo $$ > "$cgroup/cgroup.procs"; done
mount -t tmpfs tmpfs /run
mkdir -p "$dir/upper" "$dir/work" "$dir/root"
mount -t overlay overlay -o "lowerdir=$root,upperdir=$dir/upper,workdir=$dir/work" "$dir/root"
exec systemd-nspawn --quiet --directory "$dir/root" --machine node --register=no --keep-unit \
	--resolv-conf=off --timezone=off --link-journal=no "$@"
`

// rebooted is systemd-nspawn's exit code when the node has asked for a reboot.
const rebooted = 133

// Node is a running container. It shares this machine's kernel.
type Node struct {
	// nspawn is the process id of the current boot's systemd-nspawn.
	nspawn atomic.Int64
}

// Boot starts a fresh node that lasts until the test ends. Each bind is "OUTSIDE:INSIDE", read-only
// unless it ends in ":rw".
func Boot(t testing.TB, image Image, binds ...string) *Node {
	return Network("").Boot(t, image, binds...)
}

// Network is the path of a network namespace. Nodes in one reach each other over its loopback addresses.
type Network string

// NewNetwork makes a network that has nothing but loopback, and lasts until the test ends.
func NewNetwork(t testing.TB) Network {
	t.Helper()
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = holder.Process.Kill()
		_ = holder.Wait()
	})
	return Network(fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid))
}

// Boot starts a node in the network. If net is empty, the node gets a network of its own.
func (net Network) Boot(t testing.TB, image Image, binds ...string) *Node {
	t.Helper()
	root, err := image.Root()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	args := []string{"--private-network"}
	if net != "" {
		args = []string{"--network-namespace-path=" + string(net), "--capability=CAP_NET_ADMIN"} // to bring loopback up
	}
	for _, bind := range binds {
		if both, writable := strings.CutSuffix(bind, ":rw"); writable {
			args = append(args, "--bind="+both)
		} else {
			args = append(args, "--bind-ro="+bind)
		}
	}
	args = append(args, "--boot", "--console=passive")
	// These would write to the disk, or take apt's locks, at a time of their own choosing.
	for _, unit := range []string{"console-getty.service", "apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "dnf-makecache.timer"} {
		args = append(args, "systemd.mask="+unit)
	}
	var log bytes.Buffer
	n := &Node{}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		for t.Context().Err() == nil {
			if again := n.runOneBoot(&log, dir, root, args); !again {
				return
			}
		}
	}()
	t.Cleanup(func() {
		for {
			if pid := initOf(int(n.nspawn.Load())); pid != 0 {
				_ = syscall.Kill(pid, syscall.SIGKILL) // the kernel then ends all of its processes
			}
			select {
			case <-exited:
				return
			case <-time.After(time.Second):
			}
		}
	})

	for deadline := time.Now().Add(bootTimeout); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		select {
		case <-exited:
			t.Fatalf("the node did not boot:\n%s", &log)
		default:
		}
		state, _ := n.Command("systemctl", "is-system-running").Output()
		if string(state) == "running\n" || string(state) == "degraded\n" {
			return n
		}
	}
	t.Fatalf("the node was not up after %s", bootTimeout)
	return nil
}

// RunWithoutInit runs a command in a fresh container that has no systemd and no network, and returns its output.
func RunWithoutInit(t testing.TB, image Image, bind string, argv ...string) string {
	t.Helper()
	root, err := image.Root()
	if err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	args := append([]string{"--private-network", "--as-pid2", "--console=pipe", "--bind-ro=" + bind}, argv...)
	new(Node).runOneBoot(&log, t.TempDir(), root, args)
	return log.String()
}

// runOneBoot runs the node until it stops, and reports whether it asked for a reboot.
func (n *Node) runOneBoot(log *bytes.Buffer, dir, root string, args []string) bool {
	cgroups := newCgroups()
	defer removeCgroups(cgroups)
	cmd := exec.Command("unshare", append([]string{"--mount", "sh", "-ec", boot, "boot", dir, root, strings.Join(cgroups, " ")}, args...)...)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := cmd.Start(); err != nil {
		fmt.Fprintln(log, err)
		return false
	}
	n.nspawn.Store(int64(cmd.Process.Pid))
	defer n.nspawn.Store(0)
	_ = cmd.Wait() // It usually ends by being killed.
	return cmd.ProcessState.ExitCode() == rebooted
}

// initOf finds the child of systemd-nspawn that has become systemd, or returns 0.
func initOf(nspawn int) int {
	if nspawn == 0 {
		return 0
	}
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		stat, _ := os.ReadFile(path) // The process may have just exited.
		// The fields are the process id, the name, the state and the parent's id.
		fields := strings.Fields(string(stat))
		if len(fields) > 3 && fields[1] == "(systemd)" && fields[3] == strconv.Itoa(nspawn) {
			pid, _ := strconv.Atoi(fields[0])
			return pid
		}
	}
	return 0
}

// Command returns a command that runs in the node as root. While the node is down, it fails.
func (n *Node) Command(argv ...string) *exec.Cmd {
	pid := initOf(int(n.nspawn.Load()))
	if pid == 0 {
		return exec.Command("false")
	}
	cmd := exec.Command("nsenter", append([]string{"--all", "--target", fmt.Sprint(pid), "--"}, argv...)...)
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
