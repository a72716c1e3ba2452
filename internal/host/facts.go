package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/sys/unix"
)

// Fact is something that states can know about the machine. Gathering one starts no process,
// except for a user who is not in /etc/passwd.
type Fact struct {
	Name   string // dotted, as in "os.id"
	Gather func(r *Reader) (cty.Value, error)
}

// Facts lists the built-in facts.
func Facts() []Fact {
	text := func(gather func(*Reader) (string, error)) func(*Reader) (cty.Value, error) {
		return func(r *Reader) (cty.Value, error) {
			s, err := gather(r)
			return cty.StringVal(s), err
		}
	}
	release := func(pick func(OS) string) func(*Reader) (cty.Value, error) {
		return text(func(r *Reader) (string, error) {
			system, err := r.OS()
			return pick(system), err
		})
	}
	me := func(pick func(*User) cty.Value) func(*Reader) (cty.Value, error) {
		return func(r *Reader) (cty.Value, error) {
			uid := strconv.Itoa(os.Geteuid())
			user, err := r.LookupUser(context.Background(), uid)
			if user == nil {
				user = &User{Name: uid, UID: os.Geteuid(), Home: os.Getenv("HOME")}
			}
			return pick(user), err
		}
	}
	return []Fact{
		{"os.id", release(func(o OS) string { return o.ID })},
		{"os.family", release(func(o OS) string { return o.Family })},
		{"os.version", release(func(o OS) string { return o.Version })},
		{"os.codename", release(func(o OS) string { return o.Codename })},
		{"arch", text(architecture)},
		{"hostname", text(shortHostname)},
		{"fqdn", text(fqdn)},
		{"selinux", text(func(r *Reader) (string, error) { return r.SELinux().Mode, nil })},
		{"kernel.release", kernelFact},
		{"cpu.count", func(*Reader) (cty.Value, error) { return cty.NumberIntVal(int64(runtime.NumCPU())), nil }},
		{"memory.total_bytes", totalMemory},
		{"network.ipv4", primaryAddress(ipv4)},
		{"network.ipv6", primaryAddress(ipv6)},
		{"network.interfaces", interfacesFact},
		{"virtual", text(virtual)},
		{"cgroup_version", cgroupVersion},
		{"reboot_required", func(r *Reader) (cty.Value, error) {
			required, err := r.RebootRequired()
			return cty.BoolVal(required), err
		}},
		{"mode", text(mode)},
		{"user.name", me(func(u *User) cty.Value { return cty.StringVal(u.Name) })},
		{"user.uid", me(func(u *User) cty.Value { return cty.NumberIntVal(int64(u.UID)) })},
		{"user.home", me(func(u *User) cty.Value { return cty.StringVal(u.Home) })},
	}
}

func mode(r *Reader) (string, error) {
	if r.IsImage() {
		return "bake", nil
	}
	return "live", nil
}

// OS is what os-release says of the distribution.
type OS struct{ ID, Family, Version, Codename string }

// OS identifies the distribution.
func (r *Reader) OS() (OS, error) {
	for _, path := range []string{"/etc/os-release", "/usr/lib/os-release"} {
		data, err := os.ReadFile(path)
		if !errors.Is(err, fs.ErrNotExist) {
			return parseOSRelease(string(data)), err
		}
	}
	return OS{ID: runtime.GOOS, Family: runtime.GOOS}, nil
}

// NamedOS describes a distribution that the user has named, and that need not be this one.
func NamedOS(id, codename string) OS {
	like := ""
	switch id {
	case "rocky", "almalinux", "amzn", "ol":
		like = "rhel"
	case "opensuse-leap", "opensuse-tumbleweed":
		like = "suse"
	}
	return parseOSRelease("ID=" + id + "\nID_LIKE=" + like + "\nVERSION_CODENAME=" + codename)
}

func parseOSRelease(text string) OS {
	field := map[string]string{"ID": "linux"}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			field[name] = strings.Trim(value, `"'`)
		}
	}
	system := OS{ID: field["ID"], Family: field["ID"], Version: field["VERSION_ID"], Codename: field["VERSION_CODENAME"]}
	for _, id := range strings.Fields(field["ID"] + " " + field["ID_LIKE"]) {
		if family := familyOf(id); family != "" {
			system.Family = family
			break
		}
	}
	return system
}

func familyOf(id string) string {
	switch id {
	case "debian", "ubuntu":
		return "debian"
	case "rhel", "fedora", "centos":
		return "redhat"
	case "suse", "opensuse", "sles":
		return "suse"
	case "arch", "alpine":
		return id
	}
	return ""
}

func shortHostname(*Reader) (string, error) {
	name, err := os.Hostname()
	name, _, _ = strings.Cut(name, ".")
	return name, err
}

// fqdn never asks DNS: an outage must not change what is written into files.
func fqdn(*Reader) (string, error) {
	name, err := os.Hostname()
	if err != nil || strings.Contains(name, ".") {
		return name, err
	}
	hosts, err := readOptional("/etc/hosts")
	for line := range strings.Lines(hosts) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if i := slices.IndexFunc(fields, func(f string) bool { return strings.HasPrefix(f, name+".") }); i > 0 {
			return fields[i], nil
		}
	}
	return name, err
}

func readOptional(path string) (string, error) {
	data, err := os.ReadFile(path)
	if isMissing(err) {
		err = nil
	}
	return strings.TrimSpace(string(data)), err
}

// KernelRelease is what uname -r prints.
func (r *Reader) KernelRelease() (string, error) {
	var name unix.Utsname
	err := unix.Uname(&name)
	return unix.ByteSliceToString(name.Release[:]), err
}

func totalMemory(*Reader) (cty.Value, error) {
	data, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return cty.NilVal, err
	}
	var kib int64
	if _, err := fmt.Sscanf(string(data), "MemTotal: %d kB", &kib); err != nil {
		return cty.NilVal, fmt.Errorf("read MemTotal in /proc/meminfo: %w", err)
	}
	return cty.NumberIntVal(kib << 10), nil
}

func cgroupVersion(r *Reader) (cty.Value, error) {
	if r.unbooted() {
		return imageCgroups(), nil
	}
	unified, err := r.Exists("/sys/fs/cgroup/cgroup.controllers")
	if unified {
		return cty.NumberIntVal(2), nil
	}
	return cty.NumberIntVal(1), err
}

// RebootRequired reads the marks that Debian's and SUSE's packages leave.
func (r *Reader) RebootRequired() (bool, error) {
	for _, mark := range []string{"/run/reboot-required", "/run/reboot-needed"} {
		if found, err := r.Exists(mark); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// virtual names the container or hypervisor in systemd's words. A container wins.
func virtual(r *Reader) (string, error) {
	if name, err := readOptional("/run/systemd/container"); name != "" || err != nil {
		return name, err
	}
	for _, mark := range [][2]string{{"/run/.containerenv", "podman"}, {"/.dockerenv", "docker"}, {"/proc/xen", "xen"}} {
		if found, err := r.Exists(mark[0]); found || err != nil {
			return mark[1], err
		}
	}
	var firmware string
	for _, file := range []string{"product_name", "sys_vendor"} {
		text, err := readOptional("/sys/class/dmi/id/" + file)
		if err != nil {
			return "", err
		}
		firmware += text + "\n"
	}
	for _, sign := range [][2]string{
		{".metal", "none"}, {"KVM", "kvm"}, {"OpenStack", "kvm"}, {"Amazon EC2", "amazon"}, {"Google Compute Engine", "google"},
		{"QEMU", "qemu"}, {"VMware", "vmware"}, {"VirtualBox", "oracle"}, {"Virtual Machine", "microsoft"}, {"Parallels", "parallels"},
	} {
		if strings.Contains(firmware, sign[0]) {
			return sign[1], nil
		}
	}
	cpu, err := readOptional("/proc/cpuinfo")
	if strings.Contains(cpu, " hypervisor") {
		return "vm-other", nil
	}
	return "none", err
}
