package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// A package that came as a dependency goes again with autoremove. One that is declared must not, so it is marked.

// sweeper is a backend that removes the packages which nobody has asked for.
type sweeper interface {
	// automatic lists the installed packages that count as such.
	automatic(ctx context.Context) ([]string, error)
	markManual(ctx context.Context, names []string) error
}

// unmarked returns the installed package that stands for a name and would be swept away, or "".
func (m *Manager) unmarked(ctx context.Context, name string) (string, error) {
	s, sweeps := m.backend.(sweeper)
	candidates := m.db.providers[name]
	if m.db.packages[name].present() {
		candidates = []string{name}
	}
	if !sweeps || candidates == nil {
		return "", nil
	}
	if m.db.automatic == nil {
		names, err := s.automatic(ctx)
		if err != nil {
			return "", fmt.Errorf("see which packages came as dependencies: %w", err)
		}
		m.db.automatic = map[string]bool{}
		for _, automatic := range names {
			m.db.automatic[automatic] = true
		}
	}
	if slices.ContainsFunc(candidates, func(candidate string) bool { return !m.db.automatic[candidate] }) {
		return "", nil
	}
	return candidates[0], nil
}

// markAll takes the tasks that mark a package, and marks those that others have brought as dependencies.
func (m *Manager) markAll(ctx context.Context, all []*task) {
	s, sweeps := m.backend.(sweeper)
	tasks := slices.DeleteFunc(slices.Clone(all), func(t *task) bool { return t.err != nil || (t.Verb != MarkManual && !t.installs()) })
	if !sweeps || len(tasks) == 0 {
		return
	}
	_, err := m.database(ctx)
	var names []string
	for _, t := range tasks {
		name := ""
		if err == nil {
			name, err = m.unmarked(ctx, t.Name)
		}
		if name != "" {
			names = append(names, name)
		}
	}
	if err == nil && names != nil {
		err = s.markManual(ctx, names)
		m.db = nil
	}
	if err != nil {
		failAll(tasks, err)
	}
}

const aptMarks = "/var/lib/apt/extended_states"

func (a *apt) automatic(context.Context) (names []string, _ error) {
	data, err := a.host.ReadFile(aptMarks)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for paragraph := range strings.SplitSeq(string(data), "\n\n") {
		if s := parseStanza(paragraph); strings.Contains(paragraph, "Auto-Installed: 1") {
			names = append(names, s.name+":"+s.arch)
			if s.arch == a.arch || s.arch == "" { // apt files a package for all architectures under the native one
				names = append(names, s.name, s.name+":all")
			}
		}
	}
	return names, nil
}

func (a *apt) markManual(ctx context.Context, names []string) error {
	return a.change(ctx, append([]string{"apt-mark", "manual"}, names...)...)
}

// dnfReasons is dnf's answer, and the stamp of the files that it came from. It is a stored format.
type dnfReasons struct {
	Stamp     string   `json:"stamp"`
	Automatic []string `json:"automatic"`
}

// automatic keeps dnf's answer between runs, since dnf takes longer to start than an unchanged run does.
func (d *dnf) automatic(ctx context.Context) ([]string, error) {
	const key = "the packages that dnf has installed as dependencies"
	if d.program == "yum" {
		return nil, nil
	}
	now, _ := stamp(append(rpmDatabases(), "/var/lib/dnf/history.sqlite", "/usr/lib/sysimage/libdnf5/packages.toml"))
	memo, err := resource.Recall[dnfReasons](ctx, key)
	if err != nil || memo.Stamp == now {
		return memo.Automatic, err
	}
	out, err := d.host.Output(ctx, host.Tool(d.program, "--cacheonly", "--quiet", "--disablerepo=*",
		"repoquery", "--installed", "--queryformat", `%{name} %{arch} %{reason}\n`))
	if err != nil {
		return nil, err
	}
	memo = dnfReasons{Stamp: now}
	for line := range strings.Lines(out) {
		if f := strings.Fields(line); len(f) > 2 && strings.HasSuffix(strings.ToLower(f[len(f)-1]), "dependency") {
			memo.Automatic = append(memo.Automatic, f[0], f[0]+"."+f[1])
		}
	}
	_ = resource.Remember(ctx, key, &memo) // a plan cannot, and asks again next time
	return memo.Automatic, nil
}

func (d *dnf) markManual(ctx context.Context, names []string) error {
	reason := "install"
	if d.isVersion5() {
		reason = "user"
	}
	return d.change(ctx, append([]string{"--cacheonly", "--disablerepo=*", "mark", reason}, names...)...)
}

func (p *pacman) automatic(ctx context.Context) ([]string, error) {
	db, err := p.installed(ctx)
	if err != nil {
		return nil, err
	}
	return db.dependencies, nil
}

func (p *pacman) markManual(ctx context.Context, names []string) error {
	_, err := p.run(ctx, append([]string{"--database", "--asexplicit"}, names...)...)
	return err
}
