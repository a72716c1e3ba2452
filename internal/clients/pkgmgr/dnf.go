package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"trueup/internal/host"
)

// versionLocks are the files in which dnf 4, yum and dnf 5 list the packages that are held.
var versionLocks = []string{"/etc/dnf/plugins/versionlock.list", "/etc/yum/pluginconf.d/versionlock.list", "/etc/dnf/versionlock.toml"}

// dnf is the backend for dnf 4, dnf 5 and yum.
type dnf struct {
	lockFinder
	host    *host.Reader
	program string
}

func (d *dnf) watched() watchedFiles {
	return watchedFiles{
		database: append(rpmDatabases(), versionLocks...),
		indexes: []string{
			"/var/cache/dnf/*/repodata/repomd.xml", "/var/cache/libdnf5/*/repodata/repomd.xml", "/var/cache/yum/*/*/*/cachecookie",
		},
		sources: []string{"/etc/yum.repos.d", "/etc/yum.repos.d/*.repo", "/etc/dnf/dnf.conf", "/etc/yum.conf", "/etc/pki/rpm-gpg/*"},
	}
}

func (d *dnf) priorities() map[string]int { return readPriorities(d.host, "/etc/yum.repos.d/*.repo") }

func (d *dnf) isVersion5() bool {
	program, _ := filepath.EvalSymlinks(d.host.Which(d.program)) // without one, there is no version to tell
	return filepath.Base(program) == "dnf5"
}

// lifting returns the options that turn excludes off. dnf 4 calls them all "all", and dnf 5 "*".
func (d *dnf) lifting(scope Scope) []string {
	switch {
	case scope.DisableExcludes == "":
		return nil
	case d.program == "yum":
		return []string{"--disableexcludes=" + scope.DisableExcludes}
	case scope.DisableExcludes == "all":
		return []string{"--setopt=disable_excludes=all,*"}
	}
	return []string{"--setopt=disable_excludes=" + scope.DisableExcludes}
}

// query looks only at the indexes that are on disk, and ignores holds.
func (d *dnf) query(ctx context.Context, args ...string) (host.Outcome, error) {
	return d.host.Run(ctx, host.Tool(append([]string{d.program, "--cacheonly", "--disableplugin=versionlock"}, args...)...))
}

// search is query for a command that fails when it finds nothing, or has no indexes to look in.
func (d *dnf) search(ctx context.Context, args ...string) (string, error) {
	out, err := d.query(ctx, append([]string{"--quiet"}, args...)...)
	if err != nil {
		return "", err
	}
	said := strings.ToLower(out.Stderr + out.Stdout)
	noIndexes := out.Code != 0 && strings.Contains(said, "cache")
	if noIndexes || strings.Contains(said, "no match") {
		return out.Stdout, nil
	}
	return out.Stdout, out.Err(d.program)
}

func (d *dnf) offers(ctx context.Context, names []string, scope Scope) (map[string]offer, error) {
	out, err := d.search(ctx, slices.Concat(d.lifting(scope), []string{"list", "--showduplicates"}, names)...)
	if err != nil {
		return nil, err
	}
	found := map[string]offer{}
	for _, row := range parseList(out) {
		for _, name := range []string{withoutArch(row.name), row.name} {
			found[name] = found[name].with(row.version, row.repository, d.compare)
		}
	}
	for _, name := range names {
		if found[name].versions != nil {
			continue
		}
		providers, err := d.providers(ctx, name, scope)
		if err != nil {
			return nil, err
		}
		found[name] = offer{providers: providers}
	}
	return found, nil
}

// providers avoids dnf's provides command, which in version 5 needs file lists that makecache leaves out.
func (d *dnf) providers(ctx context.Context, name string, scope Scope) ([]string, error) {
	if d.program == "yum" {
		out, err := d.search(ctx, append(d.lifting(scope), "provides", name)...)
		return parseProvides(out), err
	}
	out, err := d.search(ctx, append(d.lifting(scope), "repoquery", "--queryformat", `%{name}\n`, "--whatprovides", name)...)
	return slices.Compact(slices.Sorted(strings.FieldsSeq(out))), err
}

// commands spells steps as the manager's commands: it cannot install and remove at once.
func (d *dnf) commands(steps []Step) [][]string {
	options := []string{"--setopt=clean_requirements_on_remove=false"}
	if setting := recommends(steps...); setting != "" {
		options = append(options, "--setopt=install_weak_deps="+setting)
	}
	options = append(options, d.lifting(scopeOf(steps))...)
	operands := map[string][]string{}
	for _, s := range steps {
		verb := "install"
		operand := s.want.File
		switch {
		case s.Verb == exclude:
			options = append(options, "--exclude="+s.Name)
			continue
		case s.removes():
			verb = "remove"
			operand = spec(s.Name, s.From)
			for _, other := range s.Tied {
				operands[verb] = append(operands[verb], spec(other.Name, other.From))
			}
		case s.Verb == Upgrade && s.To == "":
			verb = "upgrade"
		case s.Verb == Downgrade && d.program == "yum":
			verb = "downgrade"
		}
		if operand == "" {
			operand = spec(s.Name, s.To)
		}
		operands[verb] = append(operands[verb], operand)
	}
	var commands [][]string
	for _, verb := range []string{"remove", "downgrade", "install", "upgrade"} {
		if operands[verb] != nil {
			commands = append(commands, slices.Concat(options, []string{verb}, operands[verb]))
		}
	}
	return commands
}

func (d *dnf) simulate(ctx context.Context, steps []Step, _ *database) (all effects, _ error) {
	for _, command := range d.commands(steps) {
		e, err := d.decline(ctx, append([]string{"--disableplugin=versionlock"}, command...))
		if err != nil {
			return all, err
		}
		all.addAll(e)
	}
	return all, nil
}

// decline has the manager work out a transaction from the indexes on disk, and says no to it.
func (d *dnf) decline(ctx context.Context, command []string) (effects, error) {
	out, err := d.host.Run(ctx, host.Tool(append([]string{d.program, "--cacheonly", "--assumeno"}, command...)...))
	// Declining a transaction is a failure too, but one that comes after its summary.
	if err == nil && !strings.Contains(out.Stdout, "Transaction Summary") {
		err = out.Err(d.program)
	}
	return parseTransaction(out.Stdout), err
}

func dnfLock() (path string, pid int) {
	return rpmLockHolder("/var/lib/dnf/rpmdb_lock.pid", "/var/cache/dnf/metadata_lock.pid", "/var/cache/dnf/download_lock.pid", "/run/yum.pid")
}

func (d *dnf) change(ctx context.Context, args ...string) error {
	if err := d.await(ctx); err != nil {
		return err
	}
	cmd := host.Tool(append([]string{d.program, "--assumeyes"}, args...)...)
	cmd.Live = true
	_, err := d.host.Output(ctx, cmd)
	return err
}

func (d *dnf) refresh(ctx context.Context) error {
	if err := d.change(ctx, "clean", "expire-cache"); err != nil {
		return err
	}
	return d.change(ctx, "makecache")
}

// resume has nothing to do: rpm's database has no unfinished state.
func (d *dnf) resume(context.Context) error { return nil }

func (d *dnf) commit(ctx context.Context, steps []Step, _ *database) error {
	for _, command := range d.commands(steps) {
		if err := d.change(ctx, command...); err != nil {
			return markStale(err, "Error downloading packages", "Failed to download packages", "Cannot download", "No match for argument", "Unable to find a match")
		}
	}
	return nil
}

func (d *dnf) hold(ctx context.Context, _ *host.Writer, name string, on bool) error {
	verb := "delete"
	if on {
		verb = "add"
	}
	err := d.change(ctx, "versionlock", verb, name)
	if err != nil && strings.Contains(err.Error(), "No such command") {
		return fmt.Errorf("hold needs %s's versionlock plugin; declare its package first: %w", d.program, err)
	}
	return err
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

// readVersionLocks returns the packages that one of the versionLocks holds.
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

func (d *dnf) compare(a, b string) int { return compareRPM(a, b) }

func (d *dnf) inspect(ctx context.Context, file string) (packageFile, error) {
	return inspectRPM(ctx, d.host, file)
}

func (d *dnf) files(ctx context.Context, name string) (string, error) {
	return listRPM(ctx, d.host, name)
}
