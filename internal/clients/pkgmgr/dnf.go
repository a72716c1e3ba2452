package pkgmgr

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
)

// dnf is the backend for dnf and for yum, whose commands and output it keeps to.
type dnf struct {
	host    *host.Reader
	program string
}

func (d *dnf) watched() (database, indexes, sources []string) {
	return append(rpmDatabases(), versionLocks...),
		[]string{"/var/cache/dnf/*/repodata/repomd.xml", "/var/cache/libdnf5/*/repodata/repomd.xml", "/var/cache/yum/*/*/*/cachecookie"},
		[]string{"/etc/yum.repos.d", "/etc/yum.repos.d/*.repo", "/etc/dnf/dnf.conf", "/etc/yum.conf", "/etc/pki/rpm-gpg/*"}
}

// query looks only at the indexes that are on disk, and past any holds.
func (d *dnf) query(ctx context.Context, args ...string) (host.Outcome, error) {
	return d.host.Run(ctx, host.Tool(append([]string{d.program, "--cacheonly", "--disableplugin=versionlock"}, args...)...))
}

// search is query for a command that fails when it finds nothing, or has no indexes to look in.
func (d *dnf) search(ctx context.Context, args ...string) (string, error) {
	out, err := d.query(ctx, append([]string{"--quiet"}, args...)...)
	said := strings.ToLower(out.Stderr + out.Stdout)
	if err != nil || strings.Contains(said, "no match") || (out.Code != 0 && strings.Contains(said, "cache")) {
		return out.Stdout, err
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
		for _, name := range []string{strings.TrimSuffix(row[0], filepath.Ext(row[0])), row[0]} { // without and with the architecture
			found[name] = found[name].with(row[1], d.compare)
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
		var providers []string
		for line := range strings.Lines(out) {
			if first, _, isHeading := strings.Cut(line, " : "); isHeading && nameOf(first) != "" {
				providers = append(providers, nameOf(first))
			}
		}
		slices.Sort(providers)
		found[name] = offer{providers: slices.Compact(providers)}
	}
	return found, nil
}

// parseList reads rows of name.arch, version and repository. A long row wraps onto the next line.
func parseList(text string) [][]string {
	var (
		rows [][]string
		row  []string
	)
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); line[0] == ' ' {
			row = append(row, fields...)
		} else {
			row = fields
		}
		if len(row) == 3 && strings.Contains(row[0], ".") && !strings.HasSuffix(row[0], ".src") {
			rows = append(rows, row)
			row = nil
		}
	}
	return rows
}

// commands spells steps as the manager's commands: it cannot install and remove at once.
func (d *dnf) commands(steps []Step) [][]string {
	options := []string{"--setopt=clean_requirements_on_remove=false"}
	if setting := recommends(steps); setting != "" {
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
			if len(fields) <= 3 {
				name = strings.TrimSuffix(name, filepath.Ext(name))
			}
			if !slices.Contains(e.installs, name) {
				e.removes = append(e.removes, name)
			}
		case line[1] != ' ':
			*section = append(*section, fields[0])
		}
	}
	return e
}

func (d *dnf) await(ctx context.Context) error {
	return awaitLocks(ctx, d.host, func() (string, int) {
		return rpmLockHolder("/var/lib/dnf/rpmdb_lock.pid", "/var/cache/dnf/metadata_lock.pid", "/var/cache/dnf/download_lock.pid", "/run/yum.pid")
	})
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
		err := d.change(ctx, command...)
		if err != nil && strings.Contains(err.Error(), "Error downloading packages") {
			return fmt.Errorf("%w: %w", errStaleIndexes, err)
		}
		if err != nil {
			return err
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
