package pkgmgr

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	rpmversion "github.com/knqyf263/go-rpm-version"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

const rpmVersionFormat = `%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}`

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
		pid, err := strconv.Atoi(strings.TrimSpace(string(data)))
		if err == nil && isAlive(pid) {
			return path, pid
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
	query := []string{"rpm", "--query", "--all", "--queryformat", `%{NAME} %{ARCH} ` + rpmVersionFormat + `[ %{PROVIDENAME}] |[ %{OBSOLETENAME}]\n`}
	out, err := h.Output(ctx, host.Tool(append(query, options...)...))
	if err != nil {
		return nil, err
	}
	return parseRPMs(out), nil
}

// parseRPMs reads a line for each package: its name, architecture and version, then what it provides,
// and after a | what it obsoletes.
// A package is listed both by its name and as name.arch.
func parseRPMs(text string) *database {
	db := newDatabase()
	for line := range strings.Lines(text) {
		line, obsoleted, _ := strings.Cut(line, " |")
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		name := fields[0]
		version := fields[2]
		for _, key := range []string{name, name + "." + fields[1]} {
			db.versions[key] = append(db.versions[key], version)
			db.sideBySide[key] = slices.ContainsFunc(fields[3:], marksSideBySide) || hasSeveral(db.versions[key])
			// Of several kernels, the newest counts.
			if other, ok := db.packages[key]; !ok || compareRPM(version, other.Version) > 0 {
				db.packages[key] = Package{Version: version, State: Installed}
			}
		}
		for _, provided := range fields[3:] {
			if provided != name && !strings.Contains(provided, ".so") {
				db.providers[provided] = append(db.providers[provided], name)
			}
		}
		for old := range strings.FieldsSeq(obsoleted) {
			if old != name && slices.Contains(fields[3:], old) {
				db.successors[old] = name
			}
		}
	}
	return db
}

func marksSideBySide(provided string) bool {
	return provided == "kernel" || strings.HasPrefix(provided, "installonlypkg(") || strings.HasPrefix(provided, "multiversion(")
}

func hasSeveral(versions []string) bool {
	return slices.ContainsFunc(versions, func(version string) bool { return version != versions[0] })
}

// listRPM lists the files of an installed package.
func listRPM(ctx context.Context, h *host.Reader, name string, options ...string) (string, error) {
	return h.Output(ctx, host.Tool(append([]string{"rpm", "--query", "--list", name}, options...)...))
}

func compareRPM(a, b string) int { return rpmversion.NewVersion(a).Compare(rpmversion.NewVersion(b)) }

func inspectRPM(ctx context.Context, h *host.Reader, file string) (packageFile, error) {
	if !strings.HasSuffix(file, ".rpm") {
		return packageFile{}, errors.New("only files whose names end in .rpm can be installed here")
	}
	out, err := h.Output(ctx, host.Tool("rpm", "--query", "--nosignature", "--queryformat", "%{NAME} "+rpmVersionFormat, "--package", file))
	return parsePackageFile(out), err
}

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
	if version == "" {
		return name
	}
	version = withoutEpoch(version)
	if hasRPMArch(name) {
		return withoutArch(name) + "-" + version + filepath.Ext(name)
	}
	return name + "-" + version
}

func hasRPMArch(name string) bool {
	return slices.Contains([]string{".noarch", ".x86_64", ".i686", ".aarch64", ".ppc64le", ".s390x", ".riscv64"}, filepath.Ext(name))
}
