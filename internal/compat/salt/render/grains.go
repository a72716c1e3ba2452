package render

import (
	"cmp"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/compat/jinja"
	"trueup/internal/host"
)

// distributions has Salt's os and osfullname for each id of os-release.
var distributions = map[string][2]string{
	"debian": {"Debian", "Debian"}, "ubuntu": {"Ubuntu", "Ubuntu"}, "raspbian": {"Raspbian", "Raspbian"}, "rhel": {"RedHat", "Red Hat Enterprise Linux"},
	"centos": {"CentOS Stream", "CentOS Stream"}, "rocky": {"Rocky", "Rocky Linux"}, "almalinux": {"AlmaLinux", "AlmaLinux"}, "fedora": {"Fedora", "Fedora"},
	"amzn": {"Amazon", "Amazon Linux"}, "ol": {"OEL", "Oracle Linux Server"}, "sles": {"SUSE", "SLES"}, "opensuse-leap": {"SUSE", "Leap"},
	"opensuse-tumbleweed": {"SUSE", "openSUSE Tumbleweed"}, "arch": {"Arch", "Arch"}, "alpine": {"Alpine", "Alpine"},
}

// Grains gathers this machine's. An image has none of those that differ between its clones.
func Grains(h *host.Reader, config Config, id string) (*jinja.Dict, error) {
	system, err := h.OS()
	fact := func(name string) cty.Value {
		all := host.Facts()
		v, _ := all[slices.IndexFunc(all, func(f host.Fact) bool { return f.Name == name })].Gather(h) // it is then left out
		return v
	}
	g := &jinja.Dict{}
	put := func(name string, v cty.Value) {
		if v != cty.NilVal && v.IsKnown() && !v.IsNull() && v.Type() == cty.String {
			g.Put(name, jinja.Str(v.AsString()))
		}
	}
	names := distributions[system.ID]
	name := cmp.Or(names[1], system.ID)
	major := strings.Split(system.Version, ".")[0]
	release := jinja.NewList()
	for part := range strings.SplitSeq(system.Version, ".") {
		if n, err := strconv.Atoi(part); err == nil {
			release.Items = append(release.Items, jinja.Int(n))
		}
	}
	arch := fact("arch").AsString()
	cpu := cmp.Or(map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch], arch)
	for _, pair := range [][2]string{
		{"os", cmp.Or(names[0], system.ID)}, {"osfullname", name}, {"osrelease", system.Version}, {"oscodename", system.Codename},
		{"os_family", cmp.Or(map[string]string{"debian": "Debian", "redhat": "RedHat", "suse": "Suse", "arch": "Arch", "alpine": "Alpine"}[system.Family], name)},
		{"osfinger", strings.TrimSuffix(name+"-"+map[bool]string{true: system.Version, false: major}[system.ID == "ubuntu"], "-")},
		{"osarch", map[bool]string{true: arch, false: cpu}[system.Family == "debian"]}, {"cpuarch", cpu}, {"kernel", "Linux"}, {"init", "systemd"},
		{"lsb_distrib_id", name}, {"lsb_distrib_release", system.Version}, {"lsb_distrib_codename", system.Codename},
		{"saltversion", "3007.0"}, {"shell", loginShell()}, {"path", os.Getenv("PATH")},
	} {
		g.Put(pair[0], jinja.Str(pair[1]))
	}
	g.Put("osrelease_info", release)
	if release.Items != nil {
		g.Put("osmajorrelease", release.Items[0])
	}
	// Formulas ask for these to choose between old and new ways.
	g.Put("saltversioninfo", jinja.NewList(jinja.Int(3007), jinja.Int(0))).Put("pythonversion", jinja.NewList(jinja.Int(3), jinja.Int(10), jinja.Int(0), jinja.Str("final"), jinja.Int(0)))
	g.Put("systemd", (&jinja.Dict{}).Put("features", jinja.Str(""))).Put("uid", jinja.Int(os.Geteuid())).Put("gid", jinja.Int(os.Getegid()))
	put("username", fact("user.name"))
	put("kernelrelease", fact("kernel.release"))
	id = cmp.Or(id, config.ID)
	if !h.IsImage() {
		for grain, name := range map[string]string{"host": "hostname", "nodename": "hostname", "localhost": "hostname", "fqdn": "fqdn", "virtual": "virtual"} {
			put(grain, fact(name))
		}
		machineGrains(g, fact)
	}
	g.Put("id", jinja.Str(cmp.Or(id, jinja.Text(Traverse(g, "fqdn", ":", jinja.Str("image"))))))
	return g.Update(config.Grains), err
}

// loginShell is the one that Salt would give commands to, if that is a POSIX shell.
func loginShell() string {
	if shell := os.Getenv("SHELL"); strings.HasSuffix(shell, "/bash") {
		if _, err := os.Stat(shell); err == nil {
			return shell
		}
	}
	return "/bin/sh"
}

func resolvers() *jinja.Dict {
	text, _ := os.ReadFile("/etc/resolv.conf") // then there are none
	found := map[string][]string{}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 1 {
			found[words[0]] = append(found[words[0]], words[1:]...)
		}
	}
	servers := found["nameserver"]
	return (&jinja.Dict{}).Put("nameservers", jinja.Strs(servers...)).Put("search", jinja.Strs(found["search"]...)).Put("domain", jinja.Str(strings.Join(found["domain"], ""))).
		Put("ip4_nameservers", jinja.Strs(slices.DeleteFunc(slices.Clone(servers), func(server string) bool { return strings.Contains(server, ":") })...))
}

func machineGrains(g *jinja.Dict, fact func(string) cty.Value) {
	whole := func(name string) (n int64) {
		if v := fact(name); v != cty.NilVal && v.Type() == cty.Number {
			n, _ = v.AsBigFloat().Int64()
		}
		return n
	}
	_, domain, _ := strings.Cut(jinja.Text(Traverse(g, "fqdn", ":", jinja.Str(""))), ".")
	machineID, _ := os.ReadFile("/etc/machine-id") // then it is empty
	g.Put("domain", jinja.Str(domain)).Put("num_cpus", jinja.Int(whole("cpu.count"))).Put("mem_total", jinja.Int(whole("memory.total_bytes")>>20)).
		Put("machine_id", jinja.Str(strings.TrimSpace(string(machineID))))
	build, _ := os.ReadFile("/proc/sys/kernel/version") // likewise
	g.Put("kernelversion", jinja.Str(strings.TrimSpace(string(build)))).Put("dns", resolvers())
	if g.Get(jinja.Str("virtual")) == jinja.Str("none") {
		g.Put("virtual", jinja.Str("physical"))
	}
	byLink := [3]*jinja.Dict{{}, {}, {}}
	macs := &jinja.Dict{}
	all := [2][]string{}
	links, _ := net.Interfaces() // then it has none
	for _, link := range links {
		var own [2][]string
		addresses, _ := link.Addrs() // likewise
		for _, address := range addresses {
			ip, _, _ := strings.Cut(address.String(), "/")
			family := min(strings.Count(ip, ":"), 1)
			own[family] = append(own[family], ip)
			all[family] = append(all[family], ip)
		}
		for i, ips := range [][]string{own[0], own[1], slices.Concat(own[0], own[1])} {
			byLink[i].Put(link.Name, jinja.Strs(ips...))
		}
		macs.Put(link.Name, jinja.Str(cmp.Or(link.HardwareAddr.String(), "00:00:00:00:00:00")))
	}
	g.Put("ipv4", jinja.Strs(all[0]...)).Put("ipv6", jinja.Strs(all[1]...)).Put("hwaddr_interfaces", macs).
		Put("ip4_interfaces", byLink[0]).Put("ip6_interfaces", byLink[1]).Put("ip_interfaces", byLink[2])
	for grain, name := range map[string]string{"fqdn_ip4": "network.ipv4", "fqdn_ip6": "network.ipv6"} {
		g.Put(grain, jinja.NewList())
		if fact(name) != cty.NilVal && !fact(name).IsNull() {
			g.Put(grain, jinja.Strs(fact(name).AsString()))
		}
	}
}
