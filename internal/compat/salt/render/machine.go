package render

import (
	"cmp"
	"context"
	"io/fs"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	rpmversion "github.com/knqyf263/go-rpm-version"
	debversion "pault.ag/go/debian/version"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/clients/systemd"
	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
	"trueup/internal/host"
)

// machine returns the machine that renders. For a pillar that may be the workstation, which then plays
// the part of Salt's master.
func (m *Minion) machine() *host.Reader {
	if m.Host == nil {
		m.Host = host.NewReader()
	}
	return m.Host
}

// must returns the value, or fails the rendering with the error.
func must[T any](value T, err error) T {
	if err != nil {
		Fail("%v", err)
	}
	return value
}

func (m *Minion) which(a Args) Value {
	if found := m.machine().Which(Text(a.Need(0, "cmd"))); found != "" {
		return Str(found)
	}
	return None
}

// byNameOnly is the position of an argument that can only be given by name.
const byNameOnly = math.MaxInt

func (m *Minion) lookUp(network string) Func {
	return func(a Args) Value {
		ctx, cancel := context.WithTimeout(m.ctx, 10*time.Second)
		defer cancel()
		// Salt returns no addresses after an error.
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, network, Text(a.Need(0, "host")))
		var found []string
		for _, address := range addresses {
			found = append(found, address.Unmap().String())
		}
		return Strs(slices.Sorted(slices.Values(found))...)
	}
}

func (m *Minion) userInfo(a Args) Value {
	user := must(m.machine().LookupUser(m.ctx, Text(a.Need(0, "name"))))
	info := &Dict{}
	if user == nil {
		return info
	}
	var groups []string
	for _, group := range must(m.machine().GroupsOf(user.Name)) {
		groups = append(groups, group.Name)
	}
	if primary := must(m.machine().LookupGroup(m.ctx, Text(Int(user.GID)))); primary != nil {
		groups = append(groups, primary.Name)
	}
	for i, key := range strings.Fields("fullname roomnumber workphone homephone other") {
		info.Put(key, Str(append(strings.SplitN(user.Comment, ",", 5), "", "", "", "")[i]))
	}
	return info.Put("name", Str(user.Name)).
		Put("uid", Int(user.UID)).
		Put("gid", Int(user.GID)).
		Put("home", Str(user.Home)).
		Put("shell", Str(user.Shell)).
		Put("passwd", Str("x")).
		Put("groups", Strs(slices.Compact(slices.Sorted(slices.Values(groups)))...))
}

func (m *Minion) ipAddresses(family string) Func {
	return func(a Args) Value {
		grain := "ipv" + family
		if link := a.Text(0, "interface", ""); link != "" {
			grain = "ip" + family + "_interfaces:" + link
		}
		var kept []string
		for _, text := range m.addresses(grain) {
			ip := net.ParseIP(text)
			if ip.IsLoopback() && !a.Flag(1, "include_loopback", false) {
				continue
			}
			if cidr := a.Text(2, "cidr", ""); (cidr == "" || inNetwork(ip, cidr)) && hasOption(parseInterface(text).Addr(), a.Text(3, "type", "")) {
				kept = append(kept, text)
			}
		}
		slices.SortFunc(kept, compareAddresses)
		return Strs(kept...)
	}
}

func inNetwork(ip net.IP, cidr string) bool {
	_, network, err := net.ParseCIDR(cidr)
	return err == nil && network.Contains(ip)
}

// hostFunctions returns the functions that look at the machine.
func (m *Minion) hostFunctions() map[string]Func {
	return map[string]Func{
		"alternatives.show_current": currentAlternative,
		"cmd.has_exec":              func(a Args) Value { return Bool(m.which(a) != None) },
		"cmd.retcode":               func(a Args) Value { return Int(m.run(a, runStyle{}).Code) },
		"cmd.run":                   m.runForOutput(runStyle{joinsStreams: true}),
		"cmd.run_all":               m.runForAll,
		"cmd.run_stdout":            m.runForOutput(runStyle{}),
		"cmd.run_stderr":            func(a Args) Value { return Str(m.run(a, runStyle{}).Stderr) },
		"cmd.shell":                 m.runForOutput(runStyle{usesShell: true, joinsStreams: true}),
		"cmd.which":                 m.which,
		"dig.A":                     m.lookUp("ip4"),
		"dig.AAAA":                  m.lookUp("ip6"),
		"dnsutil.A":                 m.lookUp("ip4"),
		"dnsutil.AAAA":              m.lookUp("ip6"),
		"environ.get":               environmentVariable,
		"file.directory_exists":     m.pathTest(fs.FileMode.IsDir, os.Stat),
		"file.file_exists":          m.pathTest(fs.FileMode.IsRegular, os.Stat),
		"file.is_link":              m.pathTest(func(mode fs.FileMode) bool { return mode&fs.ModeSymlink != 0 }, os.Lstat),
		"file.path_exists_glob":     func(a Args) Value { return Bool(must(filepath.Glob(Text(a.Need(0, "path")))) != nil) },
		"file.read":                 onText(func(path string) string { return must(readText(path)) }),
		"file.readdir":              readDir,
		"group.info":                m.groupInfo,
		"mount.is_mounted":          isMounted,
		"network.get_hostname":      func(Args) Value { return Str(m.Grain("nodename")) },
		"network.ip_addrs":          m.ipAddresses("4"),
		"network.ip_addrs6":         m.ipAddresses("6"),
		"network.ipaddrs":           m.ipAddresses("4"),
		"pkg.version":               onText(m.packageVersion),
		"pkg.version_cmp":           m.compareVersions,
		"service.available":         m.unitTest(systemd.Unit.Exists),
		"service.enabled":           m.unitTest(func(u systemd.Unit) bool { return u.FileState == "enabled" }),
		"service.status":            m.unitTest(systemd.Unit.Active),
		"sysctl.get":                onText(sysctlValue),
		"timezone.get_zone":         timezone,
		"user.info":                 m.userInfo,
	}
}

func (m *Minion) unitTest(holds func(systemd.Unit) bool) Func {
	return func(a Args) Value {
		name := systemd.FullName(Text(a.Need(0, "name")))
		unit := must(systemd.For(m.machine()).Unit(m.ctx, name))
		return Bool(holds(unit))
	}
}

func (m *Minion) groupInfo(a Args) Value {
	group := must(m.machine().LookupGroup(m.ctx, Text(a.Need(0, "name"))))
	if group == nil {
		return &Dict{}
	}
	return (&Dict{}).
		Put("name", Str(group.Name)).
		Put("passwd", Str("x")).
		Put("gid", Int(group.GID)).
		Put("members", Strs(group.Members...))
}

func (m *Minion) packageVersion(name string) string {
	manager := must(pkgmgr.For(m.machine(), ""))
	versions := must(manager.Installed(m.ctx))
	return cmp.Or(versions[name], versions[name+":"+m.Grain("osarch")])
}

// compareVersions returns -1, 0 or 1. It follows dpkg on Debian for versions that dpkg accepts, and otherwise rpm.
func (m *Minion) compareVersions(a Args) Value {
	x := Text(a.Need(0, "pkg1"))
	y := Text(a.Need(1, "pkg2"))
	first, xErr := debversion.Parse(x)
	second, yErr := debversion.Parse(y)
	if xErr == nil && yErr == nil && m.Grain("os_family") == "Debian" {
		return Int(cmp.Compare(debversion.Compare(first, second), 0))
	}
	return Int(rpmversion.NewVersion(x).Compare(rpmversion.NewVersion(y)))
}

func currentAlternative(a Args) Value {
	chosen, err := os.Readlink("/etc/alternatives/" + Text(a.Need(0, "name")))
	if err != nil {
		return Bool(false)
	}
	return Str(chosen)
}

func environmentVariable(a Args) Value {
	value := os.Getenv(Text(a.Need(0, "key")))
	return Str(cmp.Or(value, a.Text(1, "default", "")))
}

func readDir(a Args) Value {
	names := []string{".", ".."}
	for _, entry := range must(os.ReadDir(Text(a.Need(0, "path")))) {
		names = append(names, entry.Name())
	}
	return Strs(names...)
}

func isMounted(a Args) Value {
	mounts := must(readText("/proc/self/mounts"))
	escaped := strings.ReplaceAll(filepath.Clean(Text(a.Need(0, "name"))), " ", `\040`)
	return Bool(strings.Contains(mounts, " "+escaped+" "))
}

func sysctlValue(name string) string {
	return strings.TrimSpace(must(readText("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))))
}

func timezone(Args) Value {
	target, _ := os.Readlink("/etc/localtime") // without it, the zone is UTC
	_, zone, _ := strings.Cut(target, "zoneinfo/")
	return Str(cmp.Or(zone, "UTC"))
}

// Machine returns the machine that renders, as the states before have left it.
func (m *Minion) Machine() *host.Reader { return m.machine() }
