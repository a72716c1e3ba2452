//go:build linux

package lab

import (
	"fmt"
	"net"
	"os/exec"
	"syscall"
	"testing"
)

// CloudAddress is the address at which tests reach a cloud VM. DHCP would assign another, so the VM is
// reachable only if it has applied its network configuration.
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
	// Port is the loopback port that is forwarded to the VM's sshd. The VM cannot connect out.
	Port int
	vm   *VM
	cmd  *exec.Cmd
}

// Start boots the VM with the files of a directory on a volume labelled cidata.
func (vm *VM) Start(seed, mac string) *Running {
	vm.t.Helper()
	vm.makeSeed(seed, "cidata")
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
	if err := r.cmd.Start(); err != nil {
		vm.t.Fatalf("start qemu: %v", err)
	}
	vm.t.Cleanup(r.CutPower)
	return r
}

// CutPower stops the VM at once, without a shutdown.
func (r *Running) CutPower() {
	_ = r.cmd.Process.Kill()
	_ = r.cmd.Wait()
}

// Console returns what the VM has written to its console.
func (r *Running) Console() string { return r.vm.read("console") }
