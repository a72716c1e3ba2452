package render

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"trueup/internal/clients/pkgmgr"
	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
)

// inventoryFunctions returns the functions that list the machine's accounts, packages, mounts and the like.
func (m *Minion) inventoryFunctions() map[string]Func {
	field := func(info Func, key string, otherwise Value) Func {
		return func(a Args) Value { return cmp.Or(AsDict(info(a)).Get(Str(key)), otherwise) }
	}
	getent := func(database string, info Func) Func {
		return func(Args) Value {
			return mapItems(Strs(m.accountNames(database)...), func(name Value) Value { return info(Args{List: []Value{name}}) })
		}
	}
	return map[string]Func{
		"cmd.which_bin": func(a Args) Value {
			return append(slices.DeleteFunc(mapItems(a.Need(0, "cmds"), func(name Value) Value { return m.which(Args{List: []Value{name}}) }).Items, isNone), None)[0]
		},
		"dnsutil.serial":    m.zoneSerial,
		"environ.has_value": func(a Args) Value { return Bool(Contains(environmentVariables(), a.Need(0, "key"))) },
		"environ.items":     func(Args) Value { return environmentVariables() },
		"file.gid_to_group": func(a Args) Value { return nameOr(m.groupInfo, a.Need(0, "gid")) },
		"file.group_to_gid": field(m.groupInfo, "gid", Str("")),
		"file.uid_to_user":  func(a Args) Value { return nameOr(m.userInfo, a.Need(0, "uid")) },
		"file.user_to_uid":  field(m.userInfo, "uid", Str("")),
		"group.getent":      getent("group", m.groupInfo),
		"kmod.is_loaded": func(a Args) Value {
			return Bool(strings.Contains("\n"+readTrimmed("/proc/modules"), "\n"+strings.ReplaceAll(Text(a.Need(0, "mod")), "-", "_")+" "))
		},
		"mount.active":       func(Args) Value { return mountTable("/proc/self/mounts") },
		"mount.fstab":        func(a Args) Value { return mountTable(a.Text(0, "config", "/etc/fstab")) },
		"pkg.list_pkgs":      m.listPackages,
		"service.disabled":   func(a Args) Value { return Bool(!Truth(m.Invoke("service.enabled", a))) },
		"service.missing":    func(a Args) Value { return Bool(!Truth(m.Invoke("service.available", a))) },
		"shadow.info":        m.shadowInfo,
		"user.getent":        getent("passwd", m.userInfo),
		"user.list_groups":   field(m.userInfo, "groups", NewList()),
		"user.list_users":    func(Args) Value { return Strs(slices.Sorted(slices.Values(m.accountNames("passwd")))...) },
		"user.primary_group": func(a Args) Value { return nameOr(m.groupInfo, field(m.userInfo, "gid", None)(a)) },
	}
}

func isNone(v Value) bool { return v == None }

// accountNames lists the database passwd or group, with the accounts of any directory service.
func (m *Minion) accountNames(database string) (names []string) {
	text := readTrimmed("/etc/" + database)
	if m.machine().Has("getent") {
		text = m.run(Args{List: []Value{Strs("getent", database)}}, runStyle{}).Stdout
	}
	for line := range strings.Lines(text) {
		if name, _, ok := strings.Cut(line, ":"); ok {
			names = append(names, name)
		}
	}
	return names
}

func (m *Minion) shadowInfo(a Args) Value {
	fields := must(m.machine().Shadow(Text(a.Need(0, "name"))))
	info := &Dict{}
	for i, key := range strings.Fields("name passwd lstchg min max warn inact expire") {
		switch {
		case i >= len(fields):
			info.Put(key, Str(""))
		case i < 2:
			info.Put(key, Str(fields[i]))
		default:
			info.Put(key, toNumber(cmp.Or(fields[i], "-1")))
		}
	}
	return info
}

func (m *Minion) listPackages(a Args) Value {
	versions := must(must(pkgmgr.For(m.machine(), "")).Installed(m.ctx))
	all := &Dict{}
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		var version Value = Str(versions[name])
		if a.Flag(0, "versions_as_list", false) {
			version = NewList(version)
		}
		all.Put(strings.TrimSuffix(name, ":"+m.Grain("osarch")), version)
	}
	return all
}

func environmentVariables() *Dict {
	all := &Dict{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		all.Put(name, Str(value))
	}
	return all
}

// mountTable reads a file in the format of fstab.
func mountTable(path string) Value {
	all := &Dict{}
	for line := range strings.Lines(readTrimmed(path)) {
		if f := append(strings.Fields(line), "0", "0"); len(f) >= 6 && !strings.HasPrefix(f[0], "#") {
			all.Put(strings.ReplaceAll(f[1], `\040`, " "), (&Dict{}).Put("device", Str(f[0])).Put("fstype", Str(f[2])).
				Put("opts", Strs(strings.Split(f[3], ",")...)).Put("dump", Str(f[4])).Put("pass", Str(f[5])))
		}
	}
	return all
}

// zoneSerial is dnsutil.serial, which keeps the last serial of a zone in a grain.
func (m *Minion) zoneSerial(a Args) Value {
	grain := strings.TrimSuffix("dnsserial_"+a.Text(0, "zone", ""), "_")
	stored := Text(cmp.Or[Value](m.Grains.Get(Str(grain)), Str("")))
	next := time.Now().Format("20060102") + "01"
	if !a.Flag(1, "update", false) {
		return Str(cmp.Or(stored, next))
	}
	if stored >= next {
		next = strconv.Itoa(must(strconv.Atoi(stored)) + 1)
	}
	m.Invoke("grains.setval", Args{List: Strs(grain, next).Items})
	return Str(next)
}
