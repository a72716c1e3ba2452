package settings

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

var (
	sshdPath       = lazy.Regexp(`/sshd_config(\.d/[^/]+)?$`)
	postgresqlPath = lazy.Regexp(`/postgresql(\.auto)?\.conf$|^/(etc/postgresql|var/lib/(pgsql|postgresql))/.*/conf\.d/[^/]+\.conf$`)
	mysqlPath      = lazy.Regexp(`/\.?(my|mariadb)\.cnf$|/(mysql|my\.cnf\.d)/.*\.cnf$`)
	phpPath        = lazy.Regexp(`/(php(-[\w-]+)?|\.user)\.ini$|/etc/(.*/)?php[\d.]*(\.d)?/.*\.ini$|/etc/(.*/)?(fpm/pool\.d|php-fpm\.d)/[^/]+\.conf$|/php-fpm\.conf$`)
	sambaPath      = lazy.Regexp(`/smb4?\.conf$|^/etc/samba/.*\.conf$`)
	systemdPath    = lazy.Regexp(`/systemd/[^/]+\.conf$|\.(service|socket|timer|mount|automount|slice)$|/systemd/.*\.(path|swap|target|network|netdev|link|nspawn)$`)
	dropInPath     = lazy.Regexp(`/systemd/.*\.d/[^/]+\.conf$|\.(service|socket|timer)\.d/[^/]+\.conf$`)
)

// FormatOf returns the format of a file, or "" if that is not known. A declared "ini" or "env" gives
// way to the dialect that the path tells.
func FormatOf(path, declared string) string {
	if declared != "" && declared != "ini" && declared != "env" {
		return declared
	}
	dir := filepath.Dir(path)
	switch extension := strings.TrimPrefix(filepath.Ext(path), "."); {
	case path == "/etc/environment":
		return "environment"
	case sshdPath().MatchString(path):
		return "sshd"
	case postgresqlPath().MatchString(path):
		return "postgresql"
	case mysqlPath().MatchString(path):
		return "mysql"
	case phpPath().MatchString(path):
		return "php"
	case sambaPath().MatchString(path):
		return "samba"
	case strings.HasPrefix(dir, "/usr/share/dbus-1"): // its files end in .service too
		return declared
	case systemdPath().MatchString(path), dropInPath().MatchString(path) && declared != "env": // an EnvironmentFile may lie among drop-ins
		return "systemd"
	case declared != "":
		return declared
	case dir == "/etc/default" || dir == "/etc/sysconfig" || dir == grubDropIns:
		return "env"
	case extension == "yml":
		return "yaml"
	case slices.Contains([]string{"toml", "json", "yaml", "ini", "env"}, extension):
		return extension
	}
	return ""
}

const grubDropIns = "/etc/default/grub.d"

// order is the files that a program starts from.
type order struct {
	// files are patterns, in the order in which they are read.
	files []string
	// last names one more, from what has been read.
	last func(reading) string
	// blame is the file that is at fault if the edited one is not reached, and why says how.
	blame, why string
}

// orderOf returns the order of the program that reads a file. If that never reaches it, it is read alone.
func orderOf(f File) order {
	o := order{last: func(reading) string { return "" }, why: "does not include it"}
	dir := filepath.Dir(f.Path)
	isDropIn := strings.HasSuffix(dir, ".d")
	top := dir
	if isDropIn {
		top = filepath.Dir(dir)
	}
	switch f.Format {
	case "sshd":
		o.files = []string{top + "/sshd_config"}
	case "postgresql":
		o.files = []string{top + "/postgresql.conf"}
		o.last = func(r reading) string { return autoConf(r, top) }
	case "samba":
		o.files = []string{top + "/smb.conf"}
	case "mysql":
		o.files = []string{"/etc/my.cnf", "/etc/mysql/my.cnf"}
		if top == "/etc" || top == "/etc/mysql" {
			o.blame = top + "/my.cnf"
		}
	case "php":
		o.files = []string{top + "/php.ini", top + "/conf.d/*.ini", top + "/php.d/*.ini"}
		if strings.HasSuffix(f.Path, ".conf") {
			o.files = []string{top + "/php-fpm.conf", top + "/pool.d/*.conf", top + "/php-fpm.d/*.conf"}
		}
	case "systemd":
		return systemdOrder(f, o)
	case "environment":
		o.files = []string{"/etc/environment", "/etc/default/locale"}
	case "env":
		if f.Path == "/etc/default/grub" || dir == grubDropIns {
			o.files = []string{"/etc/default/grub", grubDropIns + "/*.cfg"}
		}
	case "ini":
		o.files = iniLayers(f.Path, top)
	}
	if f.Format == "sshd" || f.Format == "postgresql" {
		o.blame = o.files[0]
	}
	if !isDropIn {
		o.blame = ""
	}
	return o
}

// autoConf returns the file of ALTER SYSTEM, which PostgreSQL reads last.
func autoConf(r reading, dir string) string {
	if all := r.bySubject["data_directory"]; all != nil {
		dir = all[len(all)-1].value
	}
	if !filepath.IsAbs(dir) {
		return ""
	}
	return dir + "/postgresql.auto.conf"
}

func iniLayers(path, top string) []string {
	switch top {
	case "/etc/fail2ban":
		first, _, _ := strings.Cut(strings.TrimPrefix(path, top+"/"), ".")
		stem := top + "/" + first
		return []string{stem + ".conf", stem + ".d/*.conf", stem + ".local", stem + ".d/*.local"}
	case "/etc/NetworkManager":
		return []string{top + "/NetworkManager.conf", top + "/conf.d/*.conf"}
	}
	return nil
}

// systemdTops are the directories that systemd looks in. A file hides any of its name in a later one.
var systemdTops = []string{"/etc/systemd/", "/run/systemd/", "/usr/local/lib/systemd/", "/usr/lib/systemd/", "/lib/systemd/"}

// systemdOrder is the main file, and then the drop-ins of all directories by their names.
func systemdOrder(f File, o order) order {
	i := slices.IndexFunc(systemdTops, func(top string) bool { return strings.HasPrefix(f.Path, top) })
	if i < 0 {
		return o
	}
	main := strings.TrimPrefix(f.Path, systemdTops[i])
	if dir, isDropIn := strings.CutSuffix(filepath.Dir(main), ".d"); isDropIn {
		main = dir
	}
	kind, name := filepath.Split(main)
	var dirs []string
	for _, top := range systemdTops {
		if kind == "system/" { // what systemctl set-property has written
			dirs = append(dirs, top+"system.control/")
		}
		dirs = append(dirs, top+kind)
	}
	mainFile := ""
	dropIns := map[string]string{}
	for _, each := range unitNames(name) {
		for _, dir := range dirs {
			if _, err := f.Machine.ReadFile(dir + each); mainFile == "" && (err == nil || dir+each == f.Path) {
				mainFile = dir + each
			}
			found, _ := f.Machine.List(dir + each + ".d") // mostly it is missing
			if dir+each+".d" == filepath.Dir(f.Path) {
				found = append(found, filepath.Base(f.Path))
			}
			for _, dropIn := range found {
				if dropIns[dropIn] == "" && strings.HasSuffix(dropIn, ".conf") {
					dropIns[dropIn] = dir + each + ".d/" + dropIn
				}
			}
		}
	}
	o.files = []string{mainFile}
	for _, dropIn := range slices.Sorted(maps.Keys(dropIns)) {
		o.files = append(o.files, dropIns[dropIn])
	}
	o.why = "hides it"
	o.blame = dropIns[filepath.Base(f.Path)]
	if filepath.Base(f.Path) == name {
		o.blame = mainFile
	}
	return o
}

// unitNames returns the names under which a unit has files, the most specific first.
func unitNames(name string) []string {
	names := []string{name}
	kind := filepath.Ext(name)
	if kind == ".conf" || kind == "" {
		return names
	}
	stem, _, isInstance := strings.Cut(strings.TrimSuffix(name, kind), "@")
	if isInstance {
		names = append(names, stem+"@"+kind)
	}
	for i := len(stem) - 1; i > 0; i-- {
		if stem[i] == '-' {
			names = append(names, stem[:i+1]+kind)
		}
	}
	return slices.Compact(append(names, kind[1:]))
}
