package resource

import (
	"path/filepath"
	"slices"
)

// Sweep is a removal, a purge or a recursive change. The engine refuses one that would reach too far.
type Sweep struct {
	// Arg is the argument that has its path, which no empty value may cut down to a parent.
	Arg string
	// From is the argument that names what a purge keeps, which must not be cut down either.
	From string
	// IsPattern means that Arg is a pattern which matches everything, and that no empty value may have gone into it.
	IsPattern bool
	// Path is the top of all that it reaches. It is empty if only what the resource itself has brought is at stake.
	Path string
	// Removes means that Path goes, with all in it.
	Removes bool
	// MayBeSystemDir means that the user has allowed Path to be a system directory.
	MayBeSystemDir bool
	// Spares, if set, reports whether it leaves a path alone, which is given relative to Path.
	Spares func(rel string) bool
}

// systemDirs has the names of the system's directories, by the directory that they are in.
var systemDirs = map[string][]string{
	"/": {
		"bin", "boot", "dev", "etc", "home", "lib", "lib32", "lib64", "libx32", "media", "mnt", "opt", "proc", "root", "run",
		"sbin", "srv", "sys", "tmp", "usr", "var",
	},
	"/boot":      {"efi"},
	"/lib":       {"firmware", "modules", "systemd"},
	"/usr":       {"bin", "include", "lib", "lib32", "lib64", "libexec", "libx32", "local", "sbin", "share", "src"},
	"/usr/lib":   {"firmware", "modules", "sysimage", "systemd"},
	"/usr/local": {"bin", "etc", "include", "lib", "lib64", "libexec", "sbin", "share", "src"},
	"/var":       {"backups", "cache", "lib", "local", "lock", "log", "mail", "opt", "run", "spool", "tmp"},
	"/var/lib":   {"dpkg", "pacman", "rpm"},
}

// IsSystemDir reports whether a path is one of the directories that the whole machine shares.
func IsSystemDir(path string) bool {
	path = filepath.Clean(path)
	return path == "/" || slices.Contains(systemDirs[filepath.Dir(path)], filepath.Base(path))
}
