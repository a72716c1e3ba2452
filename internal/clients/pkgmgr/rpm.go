package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	rpmversion "github.com/knqyf263/go-rpm-version"
	"github.com/pelletier/go-toml/v2"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

const rpmVersionFormat = `%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}`

var versionLocks = []string{"/etc/dnf/plugins/versionlock.list", "/etc/yum/pluginconf.d/versionlock.list", "/etc/dnf/versionlock.toml"}

// nevra matches name-version-release.arch, with the epoch before the name or before the version.
var nevra = lazy.Regexp(`^(?:\d+:)?([^\s!#]+)-[^\s-]+-[^\s-]+$`)

// nameOf returns the name within a package's full name, or "" if text is none.
func nameOf(text string) string {
	if match := nevra().FindStringSubmatch(strings.TrimSpace(text)); match != nil {
		return match[1]
	}
	return ""
}

// spec names one version of a package. The epoch is left out, since dnf and yum place it differently.
func spec(name, version string) string {
	if _, rest, hasEpoch := strings.Cut(version, ":"); hasEpoch {
		version = rest
	}
	switch arch := filepath.Ext(name); arch {
	case ".noarch", ".x86_64", ".i686", ".aarch64", ".ppc64le", ".s390x", ".riscv64":
		return strings.TrimSuffix(name, arch) + "-" + version + arch
	}
	return name + "-" + version
}

// rpmDirs are where distributions keep rpm's database. Debian's rpm keeps it in the home directory.
func rpmDirs() []string {
	return []string{"/var/lib/rpm", "/usr/lib/sysimage/rpm", filepath.Join(os.Getenv("HOME"), ".rpmdb")}
}

func rpmDatabases() []string {
	var globs []string
	for _, dir := range rpmDirs() {
		globs = append(globs, filepath.Join(dir, "rpmdb.sqlite"), filepath.Join(dir, "Packages*"))
	}
	return globs
}

// rpmLockHolder returns the first of a manager's pid files that names a living process, or else
// rpm's own lock if that is held.
func rpmLockHolder(pidFiles ...string) (string, int) {
	for _, path := range pidFiles {
		data, _ := os.ReadFile(path) // mostly there is none
		if pid, err := strconv.Atoi(strings.TrimSpace(string(data))); err == nil {
			if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil && !strings.Contains(string(stat), ") Z ") {
				return path, pid
			}
		}
	}
	var locks []string
	for _, dir := range rpmDirs() {
		locks = append(locks, filepath.Join(dir, ".rpm.lock"))
	}
	return recordLockHolder(locks...)
}

// readRPMs asks rpm what is installed. Its database has three formats, so this costs one process.
func readRPMs(ctx context.Context, h *host.Reader, options ...string) (*database, error) {
	query := []string{"rpm", "--query", "--all", "--queryformat", `%{NAME} %{ARCH} ` + rpmVersionFormat + `[ %{PROVIDENAME}]\n`}
	out, err := h.Output(ctx, host.Tool(append(query, options...)...))
	db := &database{packages: map[string]Package{}, providers: map[string][]string{}}
	for line := range strings.Lines(out) {
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		for _, name := range []string{fields[0], fields[0] + "." + fields[1]} {
			// Of several kernels, the newest counts.
			if other, ok := db.packages[name]; !ok || compareRPM(fields[2], other.Version) > 0 {
				db.packages[name] = Package{Version: fields[2], State: Installed}
			}
		}
		for _, provided := range fields[3:] {
			if provided != fields[0] && !strings.Contains(provided, "(") {
				db.providers[provided] = append(db.providers[provided], fields[0])
			}
		}
	}
	return db, err
}

func (d *dnf) installed(ctx context.Context) (*database, error) {
	db, err := readRPMs(ctx, d.host)
	if err != nil {
		return nil, err
	}
	for _, path := range versionLocks {
		names, err := readVersionLocks(d.host, path)
		if err != nil {
			return nil, err
		}
		db.markHeld(names)
	}
	return db, nil
}

func readVersionLocks(h *host.Reader, path string) (names []string, err error) {
	data, err := h.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(path, ".toml") {
		var locks struct{ Packages []struct{ Name string } }
		err = toml.Unmarshal(data, &locks)
		for _, lock := range locks.Packages {
			names = append(names, lock.Name)
		}
		return names, err
	}
	for line := range strings.Lines(string(data)) {
		if name := nameOf(line); name != "" {
			names = append(names, name)
		}
	}
	return names, nil
}

func compareRPM(a, b string) int { return rpmversion.NewVersion(a).Compare(rpmversion.NewVersion(b)) }

func (d *dnf) compare(a, b string) int { return compareRPM(a, b) }

func inspectRPM(ctx context.Context, h *host.Reader, file string) (name, version string, err error) {
	if !strings.HasSuffix(file, ".rpm") {
		return "", "", errors.New("only files whose names end in .rpm can be installed here")
	}
	out, err := h.Output(ctx, host.Tool("rpm", "--query", "--nosignature", "--queryformat", "%{NAME} "+rpmVersionFormat, "--package", file))
	name, version, _ = strings.Cut(strings.TrimSpace(out), " ")
	return name, version, err
}

func (d *dnf) inspect(ctx context.Context, file string) (name, version string, err error) {
	return inspectRPM(ctx, d.host, file)
}
