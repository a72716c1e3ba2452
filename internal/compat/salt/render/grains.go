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

// distribution has the values of the grains os and osfullname.
type distribution struct{ name, fullName string }

// distributions has Salt's names for each id of os-release.
var distributions = map[string]distribution{
	"almalinux":           {name: "AlmaLinux", fullName: "AlmaLinux"},
	"alpine":              {name: "Alpine", fullName: "Alpine"},
	"amzn":                {name: "Amazon", fullName: "Amazon Linux"},
	"arch":                {name: "Arch", fullName: "Arch"},
	"centos":              {name: "CentOS Stream", fullName: "CentOS Stream"},
	"debian":              {name: "Debian", fullName: "Debian"},
	"fedora":              {name: "Fedora", fullName: "Fedora"},
	"ol":                  {name: "OEL", fullName: "Oracle Linux Server"},
	"opensuse-leap":       {name: "SUSE", fullName: "Leap"},
	"opensuse-tumbleweed": {name: "SUSE", fullName: "openSUSE Tumbleweed"},
	"raspbian":            {name: "Raspbian", fullName: "Raspbian"},
	"rhel":                {name: "RedHat", fullName: "Red Hat Enterprise Linux"},
	"rocky":               {name: "Rocky", fullName: "Rocky Linux"},
	"sles":                {name: "SUSE", fullName: "SLES"},
	"ubuntu":              {name: "Ubuntu", fullName: "Ubuntu"},
}

// families has the grain os_family for each family of the facts.
var families = map[string]string{
	"debian": "Debian",
	"redhat": "RedHat",
	"suse":   "Suse",
	"arch":   "Arch",
	"alpine": "Alpine",
}

// cpuNames has the kernel's names for the architectures that Debian calls otherwise.
var cpuNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// grainGatherer turns the facts of a machine into grains.
type grainGatherer struct {
	host   *host.Reader
	grains *jinja.Dict
}

// Grains gathers this machine's grains. An image has none of those that differ between its clones.
func Grains(h *host.Reader, config Config, id string) (*jinja.Dict, error) {
	system, err := h.OS()
	g := grainGatherer{host: h, grains: &jinja.Dict{}}
	g.addSystem(system)
	g.addSalt(system)
	if !h.IsImage() {
		g.addMachine()
		g.addNetwork()
		g.addGateways()
		g.addHardware()
	}
	g.put("id", cmp.Or(id, config.ID, jinja.Text(Traverse(g.grains, "fqdn", ":", jinja.Str("image")))))
	g.grains.Put("server_id", serverID(jinja.Text(g.grains.Get(jinja.Str("id")))))
	g.grains.Put("master", Traverse(config.All, "master", ":", jinja.Str("salt")))
	return g.grains.Update(config.Grains), err
}

func (g grainGatherer) put(grain, text string) { g.grains.Put(grain, jinja.Str(text)) }

// fact returns a fact's value, and whether it could be gathered and has the wanted type.
func (g grainGatherer) fact(name string, want cty.Type) (cty.Value, bool) {
	all := host.Facts()
	i := slices.IndexFunc(all, func(f host.Fact) bool { return f.Name == name })
	v, _ := all[i].Gather(g.host) // the grain of a fact that fails is left out
	return v, v != cty.NilVal && v.IsKnown() && !v.IsNull() && v.Type() == want
}

func (g grainGatherer) putFact(grain, fact string) {
	if v, ok := g.fact(fact, cty.String); ok {
		g.put(grain, v.AsString())
	}
}

func (g grainGatherer) number(fact string) jinja.Int {
	v, ok := g.fact(fact, cty.Number)
	if !ok {
		return 0
	}
	n, _ := v.AsBigFloat().Int64()
	return jinja.Int(n)
}

func (g grainGatherer) addSystem(system host.OS) {
	known := distributions[system.ID]
	fullName := cmp.Or(known.fullName, system.ID)
	fingerVersion, _, _ := strings.Cut(system.Version, ".")
	if system.ID == "ubuntu" {
		fingerVersion = system.Version
	}
	arch, _ := g.fact("arch", cty.String) // it is always known
	cpu := cmp.Or(cpuNames[arch.AsString()], arch.AsString())
	packageArch := cpu
	if system.Family == "debian" {
		packageArch = arch.AsString()
	}
	g.put("os", cmp.Or(known.name, system.ID))
	g.put("osfullname", fullName)
	g.put("osrelease", system.Version)
	g.put("oscodename", system.Codename)
	g.put("os_family", cmp.Or(families[system.Family], fullName))
	g.put("osfinger", strings.TrimSuffix(fullName+"-"+fingerVersion, "-"))
	g.put("osarch", packageArch)
	g.put("cpuarch", cpu)
	g.put("kernel", "Linux")
	g.put("init", "systemd")
	g.put("lsb_distrib_id", fullName)
	g.put("lsb_distrib_release", system.Version)
	g.put("lsb_distrib_codename", system.Codename)
}

// addSalt adds the grains that describe the minion's process, and the versions that formulas compare
// to choose between old and new ways.
func (g grainGatherer) addSalt(system host.OS) {
	g.put("saltversion", "3006.0")
	g.put("shell", loginShell())
	g.put("path", os.Getenv("PATH"))
	release := jinja.NewList()
	for part := range strings.SplitSeq(system.Version, ".") {
		if n, err := strconv.Atoi(part); err == nil {
			release.Items = append(release.Items, jinja.Int(n))
		}
	}
	g.grains.Put("osrelease_info", release)
	if release.Items != nil {
		g.grains.Put("osmajorrelease", release.Items[0])
	}
	g.grains.Put("saltversioninfo", jinja.NewList(jinja.Int(3006), jinja.Int(0)))
	g.grains.Put("pythonversion", jinja.NewList(jinja.Int(3), jinja.Int(10), jinja.Int(0), jinja.Str("final"), jinja.Int(0)))
	g.grains.Put("systemd", systemdInfo())
	g.grains.Put("locale_info", localeInfo())
	g.grains.Put("systempath", jinja.Strs(strings.Split(os.Getenv("PATH"), ":")...))
	g.put("pythonexecutable", "/usr/bin/python3")
	g.put("saltpath", "/usr/lib/python3/dist-packages/salt")
	g.put("ps", "ps -efHww")
	if group, _ := g.host.LocalGroup(strconv.Itoa(os.Getegid())); group != nil { // the grain is left out after an error
		g.put("groupname", group.Name)
	}
	g.grains.Put("uid", jinja.Int(os.Geteuid()))
	g.grains.Put("gid", jinja.Int(os.Getegid()))
	g.putFact("username", "user.name")
	g.putFact("kernelrelease", "kernel.release")
}

// loginShell returns the shell that Salt would give commands to if that is bash, and otherwise /bin/sh.
func loginShell() string {
	if shell := os.Getenv("SHELL"); strings.HasSuffix(shell, "/bash") {
		if _, err := os.Stat(shell); err == nil {
			return shell
		}
	}
	return "/bin/sh"
}

// readTrimmed returns a file's text without surrounding space, or "" if it cannot be read.
func readTrimmed(path string) string {
	text, _ := os.ReadFile(path) // a grain is empty if its file is missing
	return strings.TrimSpace(string(text))
}

func resolvers() *jinja.Dict {
	found := map[string][]string{}
	for line := range strings.Lines(readTrimmed("/etc/resolv.conf")) {
		if words := strings.Fields(line); len(words) > 1 {
			found[words[0]] = append(found[words[0]], words[1:]...)
		}
	}
	return (&jinja.Dict{}).
		Put("nameservers", jinja.Strs(found["nameserver"]...)).
		Put("search", jinja.Strs(found["search"]...)).
		Put("domain", jinja.Str(strings.Join(found["domain"], ""))).
		Put("ip4_nameservers", jinja.Strs(slices.DeleteFunc(slices.Clone(found["nameserver"]), isIPv6)...)).
		Put("ip6_nameservers", keepItems(jinja.Strs(found["nameserver"]...), func(v jinja.Value) bool { return isIPv6(jinja.Text(v)) })).
		Put("sortlist", jinja.Strs(found["sortlist"]...)).
		Put("options", jinja.Strs(found["options"]...))
}

func isIPv6(address string) bool { return strings.Contains(address, ":") }

func (g grainGatherer) addMachine() {
	g.putFact("host", "hostname")
	g.putFact("nodename", "hostname")
	g.putFact("localhost", "hostname")
	g.putFact("fqdn", "fqdn")
	g.putFact("virtual", "virtual")
	if g.grains.Get(jinja.Str("virtual")) == jinja.Str("none") {
		g.put("virtual", "physical")
	}
	_, domain, _ := strings.Cut(jinja.Text(Traverse(g.grains, "fqdn", ":", jinja.Str(""))), ".")
	g.put("domain", domain)
	g.grains.Put("fqdns", jinja.NewList())
	g.grains.Put("num_cpus", g.number("cpu.count"))
	g.grains.Put("mem_total", g.number("memory.total_bytes")>>20)
	g.put("machine_id", readTrimmed("/etc/machine-id"))
	g.put("kernelversion", readTrimmed("/proc/sys/kernel/version"))
	g.grains.Put("dns", resolvers())
}

func (g grainGatherer) addNetwork() {
	var all4, all6 []string
	var macs, byLink4, byLink6, byLink jinja.Dict
	links, _ := net.Interfaces() // after an error, the grains list no links
	for _, link := range links {
		own4, own6 := addressesOf(link)
		all4 = append(all4, own4...)
		all6 = append(all6, own6...)
		byLink4.Put(link.Name, jinja.Strs(own4...))
		byLink6.Put(link.Name, jinja.Strs(own6...))
		byLink.Put(link.Name, jinja.Strs(slices.Concat(own4, own6)...))
		macs.Put(link.Name, jinja.Str(cmp.Or(link.HardwareAddr.String(), "00:00:00:00:00:00")))
	}
	slices.SortFunc(all4, compareAddresses)
	slices.SortFunc(all6, compareAddresses)
	g.grains.Put("ipv4", jinja.Strs(all4...))
	g.grains.Put("ipv6", jinja.Strs(all6...))
	g.grains.Put("hwaddr_interfaces", &macs)
	g.grains.Put("ip4_interfaces", &byLink4)
	g.grains.Put("ip6_interfaces", &byLink6)
	g.grains.Put("ip_interfaces", &byLink)
	g.grains.Put("fqdn_ip4", g.factAsList("network.ipv4"))
	g.grains.Put("fqdn_ip6", g.factAsList("network.ipv6"))
}

func (g grainGatherer) factAsList(fact string) *jinja.List {
	if v, ok := g.fact(fact, cty.String); ok {
		return jinja.Strs(v.AsString())
	}
	return jinja.NewList()
}

func addressesOf(link net.Interface) (ipv4, ipv6 []string) {
	addresses, _ := link.Addrs() // after an error, the link has none
	for _, address := range addresses {
		ip, _, _ := strings.Cut(address.String(), "/")
		if isIPv6(ip) {
			ipv6 = append(ipv6, ip)
		} else {
			ipv4 = append(ipv4, ip)
		}
	}
	return ipv4, ipv6
}
