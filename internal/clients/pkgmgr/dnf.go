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

// dnf is the backend for both dnf and yum. It uses only the commands and output that they share.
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

func (d *dnf) offers(ctx context.Context, names []string) (map[string]offer, error) {
	out, err := d.search(ctx, append([]string{"list", "--showduplicates"}, names...)...)
	if err != nil {
		return nil, err
	}
	found := map[string]offer{}
	for _, row := range parseList(out) {
		for _, name := range []string{withoutArch(row.name), row.name} {
			found[name] = found[name].with(row.version, d.compare)
		}
	}
	for _, name := range names {
		if found[name].versions != nil {
			continue
		}
		out, err = d.search(ctx, "provides", name)
		if err != nil {
			return nil, err
		}
		found[name] = offer{providers: parseProvides(out)}
	}
	return found, nil
}

// withoutArch returns the name in name.arch.
func withoutArch(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }

// listed is a row of dnf list. Its name ends in the architecture.
type listed struct{ name, version string }

// parseList reads rows of name.arch, version and repository. A long row wraps onto the next line.
func parseList(text string) []listed {
	var (
		rows []listed
		row  []string
	)
	for line := range strings.Lines(text) {
		if line[0] != ' ' {
			row = nil
		}
		row = append(row, strings.Fields(line)...)
		if len(row) == 3 && strings.Contains(row[0], ".") && !strings.HasSuffix(row[0], ".src") {
			rows = append(rows, listed{name: row[0], version: row[1]})
			row = nil
		}
	}
	return rows
}

// parseProvides returns the packages in the headings of dnf provides, sorted.
func parseProvides(text string) []string {
	var providers []string
	for line := range strings.Lines(text) {
		fullName, _, isHeading := strings.Cut(line, " : ")
		if isHeading && nameOf(fullName) != "" {
			providers = append(providers, nameOf(fullName))
		}
	}
	slices.Sort(providers)
	return slices.Compact(providers)
}

// commands spells steps as the manager's commands: it cannot install and remove at once.
func (d *dnf) commands(steps []Step) [][]string {
	options := []string{"--setopt=clean_requirements_on_remove=false"}
	if setting := recommends(steps...); setting != "" {
		options = append(options, "--setopt=install_weak_deps="+setting)
	}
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
			operand = s.Name
		case s.Verb == Downgrade && d.program == "yum":
			verb = "downgrade"
		}
		if operand == "" {
			operand = spec(s.Name, s.To)
		}
		operands[verb] = append(operands[verb], operand)
	}
	var commands [][]string
	for _, verb := range []string{"remove", "downgrade", "install"} {
		if operands[verb] != nil {
			commands = append(commands, slices.Concat(options, []string{verb}, operands[verb]))
		}
	}
	return commands
}

func (d *dnf) simulate(ctx context.Context, steps []Step, _ *database) (effects, error) {
	var all effects
	for _, command := range d.commands(steps) {
		out, err := d.query(ctx, append([]string{"--assumeno"}, command...)...)
		if err != nil {
			return all, err
		}
		// Declining a transaction is a failure too, but one that comes after its summary.
		if !strings.Contains(out.Stdout, "Transaction Summary") && out.Code != 0 {
			return all, out.Err(d.program)
		}
		e := parseTransaction(out.Stdout)
		all.installs = append(all.installs, e.installs...)
		all.removes = append(all.removes, e.removes...)
	}
	return all, nil
}

// parseTransaction reads the table that the manager shows before it asks.
func parseTransaction(text string) effects {
	var (
		e       effects
		section *[]string
	)
	for line := range strings.Lines(text) {
		switch fields := strings.Fields(line); {
		case strings.HasPrefix(line, "Installing"), strings.HasPrefix(line, "Upgrading"), strings.HasPrefix(line, "Updating"),
			strings.HasPrefix(line, "Downgrading"):
			section = &e.installs
		case strings.HasPrefix(line, "Removing"):
			section = &e.removes
		case len(fields) == 0 || line[0] != ' ':
			section = nil
		case section == nil:
		case fields[0] == "replacing" && len(fields) > 1:
			name := fields[1]
			if len(fields) <= 3 { // dnf 5 has more columns, and one of them is the architecture
				name = withoutArch(name)
			}
			if !slices.Contains(e.installs, name) {
				e.removes = append(e.removes, name)
			}
		case line[1] != ' ': // a deeper indent is the rest of a wrapped row
			*section = append(*section, fields[0])
		}
	}
	return e
}

func dnfLock() (path string, pid int) {
	return rpmLockHolder("/var/lib/dnf/rpmdb_lock.pid", "/var/cache/dnf/metadata_lock.pid", "/var/cache/dnf/download_lock.pid", "/run/yum.pid")
}

func (d *dnf) change(ctx context.Context, args ...string) error {
	if err := d.await(ctx); err != nil {
		return err
	}
	_, err := d.host.Output(ctx, host.Tool(append([]string{d.program, "--assumeyes"}, args...)...))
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
			return markStale(err, "Error downloading packages")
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
