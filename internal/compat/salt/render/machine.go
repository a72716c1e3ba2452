package render

import (
	"cmp"
	"context"
	"io/fs"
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

// machine is the one that renders, which for a pillar may be the workstation, as it is a master in Salt.
func (m *Minion) machine() *host.Reader {
	if m.Host == nil {
		m.Host = host.NewReader()
	}
	return m.Host
}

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

func (m *Minion) run(a Args) host.Outcome {
	ctx, cancel := context.WithTimeout(m.ctx, time.Duration(a.Int(99, "timeout", 600))*time.Second)
	defer cancel()
	c := host.Command{Dir: a.Text(1, "cwd", ""), Stdin: a.Text(2, "stdin", ""), User: a.Text(3, "runas", ""), Shell: a.Text(99, "shell", ""), Env: map[string]string{"LC_ALL": "C"}, Limit: 16 << 20}
	for name, value := range dictOf(a.Get(99, "env", None)).All() {
		c.Env[Text(name)] = Text(value)
	}
	if words, ok := a.Need(0, "cmd").(*List); ok {
		c.Argv = Texts(words)
	} else {
		c.Script = Text(a.Need(0, "cmd"))
	}
	out := must(m.machine().Run(ctx, c))
	out.Stdout = strings.TrimRight(out.Stdout, " \n")
	out.Stderr = strings.TrimRight(out.Stderr, " \n")
	return out
}

func pathTest(fits func(fs.FileMode) bool, stat func(string) (fs.FileInfo, error)) Func {
	return func(a Args) Value {
		info, err := stat(Text(a.Need(0, "path")))
		return Bool(err == nil && fits(info.Mode()))
	}
}

func (m *Minion) lookUp(network string) Func {
	return func(a Args) Value {
		ctx, cancel := context.WithTimeout(m.ctx, 10*time.Second)
		defer cancel()
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, network, Text(a.Need(0, "host"))) // Salt finds none then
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
	name, _, _ := strings.Cut(user.Comment, ",")
	return info.Put("name", Str(user.Name)).Put("uid", Int(user.UID)).Put("gid", Int(user.GID)).Put("home", Str(user.Home)).Put("shell", Str(user.Shell)).
		Put("fullname", Str(name)).Put("groups", Strs(slices.Compact(slices.Sorted(slices.Values(groups)))...))
}

func (m *Minion) ipAddresses(family string) Func {
	return func(a Args) Value {
		grain := "ipv" + family
		if link := a.Text(0, "interface", ""); link != "" {
			grain = "ip" + family + "_interfaces:" + link
		}
		return Strs(slices.DeleteFunc(m.addresses(grain), func(text string) bool {
			cidr := a.Text(2, "cidr", "")
			_, network, _ := net.ParseCIDR(cidr) // one that is none holds nothing
			return (net.ParseIP(text).IsLoopback() && !a.Flag(1, "include_loopback", false)) || (cidr != "" && (network == nil || !network.Contains(net.ParseIP(text))))
		})...)
	}
}

func (m *Minion) hostFunctions() map[string]Func {
	both := func(a Args) Value {
		out := m.run(a)
		return Str(strings.Trim(out.Stdout+"\n"+out.Stderr, "\n"))
	}
	unit := func(holds func(systemd.Unit) bool) Func {
		return func(a Args) Value {
			return Bool(holds(must(systemd.For(m.machine()).Unit(m.ctx, systemd.FullName(Text(a.Need(0, "name")))))))
		}
	}
	installed := func() map[string]string { return must(must(pkgmgr.For(m.machine(), "")).Installed(m.ctx)) }
	return map[string]Func{
		"cmd.run": both, "cmd.shell": both, "cmd.which": m.which,
		"cmd.run_stdout": func(a Args) Value { return Str(m.run(a).Stdout) }, "cmd.retcode": func(a Args) Value { return Int(m.run(a).Code) },
		"cmd.run_all": func(a Args) Value {
			out := m.run(a)
			return (&Dict{}).Put("retcode", Int(out.Code)).Put("stdout", Str(out.Stdout)).Put("stderr", Str(out.Stderr))
		},
		"cmd.has_exec":     func(a Args) Value { return Bool(m.which(a) != None) },
		"environ.get":      func(a Args) Value { return Str(cmp.Or(os.Getenv(Text(a.Need(0, "key"))), a.Text(1, "default", ""))) },
		"file.file_exists": pathTest(fs.FileMode.IsRegular, os.Stat), "file.directory_exists": pathTest(fs.FileMode.IsDir, os.Stat),
		"file.is_link":          pathTest(func(mode fs.FileMode) bool { return mode&fs.ModeSymlink != 0 }, os.Lstat),
		"file.read":             onText(func(path string) string { return must(readText(path)) }),
		"file.path_exists_glob": func(a Args) Value { return Bool(must(filepath.Glob(Text(a.Need(0, "path")))) != nil) },
		"file.search": func(a Args) Value {
			text, err := readText(Text(a.Need(0, "path")))
			return Bool(err == nil && Regexp(Text(a.Need(1, "pattern")), "m").MatchString(text))
		},
		"alternatives.show_current": func(a Args) Value {
			if chosen, err := os.Readlink("/etc/alternatives/" + Text(a.Need(0, "name"))); err == nil {
				return Str(chosen)
			}
			return Bool(false)
		},
		"file.readdir": func(a Args) Value {
			names := []string{".", ".."}
			for _, entry := range must(os.ReadDir(Text(a.Need(0, "path")))) {
				names = append(names, entry.Name())
			}
			return Strs(names...)
		},
		"sysctl.get": onText(func(name string) string {
			return strings.TrimSpace(must(readText("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))))
		}),
		"mount.is_mounted": func(a Args) Value {
			return Bool(strings.Contains(must(readText("/proc/self/mounts")), " "+strings.ReplaceAll(filepath.Clean(Text(a.Need(0, "name"))), " ", `\040`)+" "))
		},
		"timezone.get_zone": func(Args) Value {
			target, _ := os.Readlink("/etc/localtime") // without it, the zone is UTC
			_, zone, _ := strings.Cut(target, "zoneinfo/")
			return Str(cmp.Or(zone, "UTC"))
		},
		"user.info": m.userInfo,
		"group.info": func(a Args) Value {
			if g := must(m.machine().LookupGroup(m.ctx, Text(a.Need(0, "name")))); g != nil {
				return (&Dict{}).Put("name", Str(g.Name)).Put("gid", Int(g.GID)).Put("members", Strs(g.Members...))
			}
			return &Dict{}
		},
		"dig.A": m.lookUp("ip4"), "dig.AAAA": m.lookUp("ip6"), "dnsutil.A": m.lookUp("ip4"), "dnsutil.AAAA": m.lookUp("ip6"),
		"network.ip_addrs": m.ipAddresses("4"), "network.ipaddrs": m.ipAddresses("4"), "network.ip_addrs6": m.ipAddresses("6"),
		"network.get_hostname": func(Args) Value { return Str(m.Grain("nodename")) },
		"service.available":    unit(systemd.Unit.Exists), "service.status": unit(systemd.Unit.Active),
		"service.enabled": unit(func(u systemd.Unit) bool { return u.FileState == "enabled" }),
		"pkg.version": onText(func(name string) string {
			versions := installed()
			return cmp.Or(versions[name], versions[name+":"+m.Grain("osarch")])
		}),
		"pkg.version_cmp": func(a Args) Value {
			x := Text(a.Need(0, "pkg1"))
			y := Text(a.Need(1, "pkg2"))
			first, xErr := debversion.Parse(x)
			if second, yErr := debversion.Parse(y); xErr == nil && yErr == nil && m.Grain("os_family") == "Debian" {
				return Int(cmp.Compare(debversion.Compare(first, second), 0))
			}
			return Int(rpmversion.NewVersion(x).Compare(rpmversion.NewVersion(y)))
		},
	}
}
