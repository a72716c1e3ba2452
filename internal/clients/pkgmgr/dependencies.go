package pkgmgr

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
)

// dependencies says what the installed packages need of each other, by their plain names and without versions.
type dependencies struct {
	// needs has an entry for every package.
	needs map[string][]need
	// providers has the packages that answer to each name, which includes their own.
	providers map[string][]string
	essential map[string]bool
}

// need is met by a provider of any one of its names. One that is weak is only recommended.
type need struct {
	names  []string
	isWeak bool
}

func newDependencies() *dependencies {
	return &dependencies{needs: map[string][]need{}, providers: map[string][]string{}, essential: map[string]bool{}}
}

func (d *dependencies) add(name string, provides []string, needs []need) {
	d.needs[name] = append(d.needs[name], needs...)
	for _, provided := range append(provides, name) {
		if !slices.Contains(d.providers[provided], name) {
			d.providers[provided] = append(d.providers[provided], name)
		}
	}
}

func (d *dependencies) providersOf(n need) (all []string) {
	for _, name := range n.names {
		all = append(all, d.providers[name]...)
	}
	return all
}

func (m *Manager) dependencies(ctx context.Context) (*dependencies, error) {
	switch b := m.backend.(type) {
	case *apt:
		data, err := m.host.ReadFile(dpkgStatus)
		return parseDpkgDependencies(string(data)), err
	case *pacman:
		return readPacmanDependencies(m.host)
	case *zypper:
		return readRPMDependencies(ctx, m.host, b.rpmOptions()...)
	}
	return readRPMDependencies(ctx, m.host)
}

// bareNames returns the name at the start of each entry, such as "libc6" for " libc6:any (>= 2.34)".
func bareNames(entries []string) (names []string) {
	for _, entry := range entries {
		if words := strings.FieldsFunc(entry, func(c rune) bool { return strings.ContainsRune(" :(<=>", c) }); len(words) > 0 {
			names = append(names, words[0])
		}
	}
	return names
}

func parseDpkgDependencies(status string) *dependencies {
	d := newDependencies()
	for paragraph := range strings.SplitSeq(status, "\n\n") {
		s := parseStanza(paragraph)
		if words := strings.Fields(s.status); len(words) != 3 || dpkgState(words[1], words[2]) <= ConfigOnly {
			continue
		}
		name := PlainName(s.name + ":" + s.arch)
		var needs []need
		for line := range strings.Lines(paragraph) {
			switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field {
			case "Essential", "Protected", "Important":
				d.essential[name] = d.essential[name] || value == "yes"
			case "Depends", "Pre-Depends", "Recommends":
				for entry := range strings.SplitSeq(value, ",") {
					needs = append(needs, need{names: bareNames(strings.Split(entry, "|")), isWeak: field == "Recommends"})
				}
			}
		}
		d.add(name, append(bareNames(strings.Split(s.provides, ",")), s.name), needs)
	}
	return d
}

func readPacmanDependencies(h *host.Reader) (*dependencies, error) {
	d := newDependencies()
	paths, _ := filepath.Glob(pacmanLocal + "/*/desc") // the pattern is ours
	for _, path := range paths {
		desc, err := h.ReadFile(path)
		if err != nil {
			return nil, err
		}
		fields := map[string][]string{}
		for paragraph := range strings.SplitSeq(string(desc), "\n\n") {
			lines := strings.Split(paragraph, "\n")
			fields[lines[0]] = bareNames(lines[1:])
		}
		provides := fields["%PROVIDES%"]
		for _, group := range fields["%GROUPS%"] {
			provides = append(provides, "@"+group)
		}
		needs := slices.Concat(eachOf(fields["%DEPENDS%"], false), eachOf(fields["%OPTDEPENDS%"], true))
		d.add(strings.Join(fields["%NAME%"], ""), provides, needs)
	}
	return d, nil
}

func eachOf(names []string, isWeak bool) (needs []need) {
	for _, name := range names {
		needs = append(needs, need{names: []string{name}, isWeak: isWeak})
	}
	return needs
}

func readRPMDependencies(ctx context.Context, h *host.Reader, options ...string) (*dependencies, error) {
	const format = `%{NAME}.%{ARCH}|[ %{PROVIDENAME}]|[ %{REQUIRENAME}]|[ %{RECOMMENDNAME}]\n`
	out, err := h.Output(ctx, host.Tool(append([]string{"rpm", "--query", "--all", "--queryformat", format}, options...)...))
	return parseRPMDependencies(out), err
}

// parseRPMDependencies takes a condition such as "(a if b)" to need all that it names.
func parseRPMDependencies(text string) *dependencies {
	d := newDependencies()
	words := func(list string) (names []string) {
		for word := range strings.FieldsSeq(list) {
			names = append(names, strings.Trim(word, "()"))
		}
		return names
	}
	for line := range strings.Lines(text) {
		if f := strings.Split(line, "|"); len(f) == 4 {
			provides := slices.Concat(strings.Fields(f[1]), words(f[1]))
			d.add(PlainName(f[0]), provides, slices.Concat(eachOf(words(f[2]), false), eachOf(words(f[3]), true)))
		}
	}
	return d
}

// membersOf lists what a group would install again if it went. It may name more than that.
func (m *Manager) membersOf(ctx context.Context, group string, deps *dependencies) ([]string, error) {
	d, isDnf := m.backend.(*dnf)
	switch {
	case !isDnf:
		return deps.providers[group], nil
	case strings.Contains(group, ":"):
		out, err := d.search(ctx, "module", "info", "--profile", group[1:])
		return strings.Fields(out), err
	}
	out, err := d.search(ctx, "group", "info", strings.TrimLeft(group, "@^"))
	return strings.Fields(out), err
}
