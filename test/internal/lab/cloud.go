//go:build linux

package lab

import (
	"fmt"
	"net"
	"os/exec"
	"syscall"
	"testing"
)

// CloudAddress is the one that a cloud VM must take to be reached. DHCP would give it another.
const CloudAddress = "10.0.2.77"

// NewCloudVM makes a VM of a Bootable root as a cloud would: on a partition of 1.5 GiB, of a disk that has 3.
func NewCloudVM(t testing.TB, root string) *VM {
	t.Helper()
	vm := &VM{t: t, root: root, dir: t.TempDir(), KernelArgs: "root=/dev/vda1 systemd.mask=lab.service"}
	vm.run("sh", "-ec", `truncate --size=1540M image
printf 'label: gpt\nstart=1M,size=1536M\n' | sfdisk --quiet image
mkfs.ext4 -q -E offset=1048576 -d "$1" image 1536M
qemu-img create -f qcow2 -F raw -b image vda 3G`, "disk", root)
	return vm
}

// Running is a VM that is on.
type Running struct {
	// Port leads from loopback to its sshd. It can reach nothing itself.
	Port int
	vm   *VM
	cmd  *exec.Cmd
}

// Start boots the VM with the files of a directory on a volume labelled cidata.
func (vm *VM) Start(seed, mac string) *Running {
	vm.t.Helper()
	vm.run("genisoimage", "-quiet", "-output", "cidata", "-volid", "cidata", "-joliet", "-rock", seed)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		vm.t.Fatal(err)
	}
	r := &Running{Port: free.Addr().(*net.TCPAddr).Port, vm: vm}
	argv := vm.qemu(fmt.Sprintf("user,model=virtio-net-pci,mac=%s,restrict=on,hostfwd=tcp:127.0.0.1:%d-%s:22", mac, r.Port, CloudAddress))
	r.cmd = exec.Command(argv[0], append(argv[1:], "-drive", "file=cidata,if=virtio,format=raw,readonly=on")...)
	r.cmd.Dir = vm.dir
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	_ = free.Close()
	if r.cmd.Start() != nil {
		vm.t.Fatal("qemu does not start")
	}
	vm.t.Cleanup(r.CutPower)
	return r
}

// CutPower ends it at once.
func (r *Running) CutPower() {
	_ = r.cmd.Process.Kill()
	_ = r.cmd.Wait()
}

// Console returns what it has written there.
func (r *Running) Console() string { return r.vm.read("console") }
