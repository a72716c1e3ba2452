//go:build linux

package lab

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// vmTimeout is long because the processor is emulated: build machines have no KVM.
const vmTimeout = 40 * time.Minute

// cpu has the features that current programs require. Wider vectors and five-level paging are slow to emulate.
const cpu = "Nehalem,+xsave,+fsgsbase,+aes,+pclmulqdq,+rdrand"

// fastKernelArgs turn off the kernel's hardening, on which no test depends. Without address randomisation,
// the emulator can reuse the code that it has translated.
const fastKernelArgs = "mitigations=off norandmaps init_on_alloc=0 audit=0 apparmor=0 cryptomgr.notests"

// vmFinish makes each boot run /lab/boot from the second disk. A reboot waits for that to end. A power-off
// does not wait for containers, which ignore SIGTERM.
const vmFinish = `
mkdir /lab
echo '/dev/vda / ext4 defaults 0 0' > /etc/fstab
cat > /etc/systemd/system/lab.service <<'END'
[Unit]
After=multi-user.target
[Service]
Environment=HOME=/root
ExecStart=/bin/sh -c 'mount -o ro /dev/vdb /lab && sh /lab/boot > /dev/ttyS1 2>&1; [ "$$(systemctl is-system-running)" = stopping ] || { sync; systemctl poweroff --force --force; }'
KillSignal=SIGCONT
TimeoutStopSec=10min
[Install]
WantedBy=multi-user.target
END
systemctl enable lab.service
systemctl mask serial-getty@.service getty@.service apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service modprobe@.service systemd-logind.service
mktirfs -o /initrd.tiny -m no -M no --include-modules=virtio_pci,virtio_blk "$(ls /lib/modules)"
`

// VM is a machine with a kernel of its own, and two blank disks: /dev/vdc and /dev/vdd.
type VM struct {
	t         testing.TB
	root, dir string
	// KernelArgs are added to the kernel's command line.
	KernelArgs string
	// Network, if set, is the only one that it is on. There it is 10.0.2.15, and reaches the loopback addresses as 10.0.2.2.
	Network Network
	// IsLarge gives it two processors and twice the memory, as a control plane needs.
	IsLarge bool
}

// Bootable returns the image with what a VM needs.
func (i Image) Bootable() Image {
	i.Installed = append([]string{"linux-image-cloud-amd64", "tiny-initramfs-core", "udev", "kmod", "e2fsprogs"}, i.Installed...)
	i.Finish += vmFinish
	return i
}

// MakeDisk makes a disk of the root of a Bootable image.
func MakeDisk(root, path string) error {
	return run(exec.Command("mkfs.ext4", "-q", "-d", root, path, "4G"))
}

// NewVM makes a fresh VM, which is off.
func NewVM(t testing.TB, image Image) *VM {
	t.Helper()
	root, err := image.Bootable().Root()
	if err != nil {
		t.Fatal(err)
	}
	disk, err := cached("disk", root, func(path string) error { return MakeDisk(root, path) })
	if err != nil {
		t.Fatal(err)
	}
	return Clone(t, root, disk)
}

// Clone makes a VM that starts from a disk, with the kernel of the root that the disk was made from.
func Clone(t testing.TB, root, disk string) *VM {
	t.Helper()
	vm := &VM{t: t, root: root, dir: t.TempDir()}
	vm.run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", disk, "vda")
	vm.run("truncate", "--size=400M", "vdc", "vdd")
	return vm
}

// InsertSeed makes /dev/vdd a volume labelled cidata, with the files of a directory.
func (vm *VM) InsertSeed(seed string) {
	vm.t.Helper()
	vm.makeSeed(seed, "vdd")
}

func (vm *VM) makeSeed(seed, disk string) {
	vm.t.Helper()
	vm.run("genisoimage", "-quiet", "-output", disk, "-volid", "cidata", "-joliet", "-rock", seed)
}

func (vm *VM) run(argv ...string) {
	vm.t.Helper()
	ctx, cancel := context.WithTimeout(vm.t.Context(), vmTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = vm.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := run(cmd); err != nil {
		vm.t.Fatalf("%v\n%s%s", err, vm.read("console"), vm.read("output"))
	}
}

func (vm *VM) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(vm.dir, name)) // before the first boot there is none
	return string(data)
}

func (vm *VM) qemu(nic string) []string {
	cores := 1
	if vm.IsLarge {
		cores = 2
	}
	return []string{
		"qemu-system-x86_64", "-accel", "tcg", "-cpu", cpu, "-smp", strconv.Itoa(cores), "-m", strconv.Itoa(cores * 1536),
		"-nodefaults", "-nic", nic, "-display", "none", "-no-reboot",
		"-kernel", filepath.Join(vm.root, "vmlinuz"), "-initrd", filepath.Join(vm.root, "initrd.tiny"),
		"-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 " + fastKernelArgs + " " + vm.KernelArgs, "-serial", "file:console", "-serial", "file:output",
		"-drive", "file=vda,if=virtio,format=qcow2,cache=unsafe",
	}
}

// Boot boots the VM with kit at /lab, runs the shell script /lab/boot, and returns what that printed
// once the VM has powered off or rebooted.
func (vm *VM) Boot(kit string) string {
	vm.t.Helper()
	vm.run("mkfs.ext4", "-q", "-F", "-O", "^has_journal", "-d", kit, "vdb", "2G")
	argv := vm.qemu("none")
	if vm.Network != "" {
		argv = append([]string{"nsenter", "--net=" + string(vm.Network)}, vm.qemu("user,model=virtio-net-pci,ipv6=off")...)
	}
	for _, disk := range []string{"vdb", "vdc", "vdd"} {
		argv = append(argv, "-drive", "file="+disk+",if=virtio,format=raw,cache=unsafe")
	}
	vm.run(argv...)
	if output := vm.read("output"); output != "" {
		return output
	}
	return "the VM ran nothing; its console has:\n" + vm.read("console")
}
