package pkgmgr

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"strings"

	"trueup/internal/resource"
)

// PlainName returns a package's name without an architecture that goes without saying.
func PlainName(name string) string {
	native := strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(runtime.GOARCH)
	for _, suffix := range []string{":all", ":" + runtime.GOARCH, ".noarch", "." + native} {
		name = strings.TrimSuffix(name, suffix)
	}
	return name
}

// brought has the packages that trueup has installed, each with the declared name that it stands for, or "" if it
// came as a dependency. It is a stored format. If it is lost, pruning takes only what was installed by its own name.
type brought map[string]string

const broughtKey = "the packages that trueup has installed"

// noteArrivals adds what a transaction is about to install, and drops what is no longer there.
func (m *Manager) noteArrivals(ctx context.Context, steps []Step) error {
	e, err := m.simulateOnce(ctx, steps)
	if err != nil {
		return err
	}
	before, err := resource.Recall[brought](ctx, broughtKey)
	if err != nil {
		return err
	}
	now := brought{}
	for name, declared := range before {
		if m.db.packages[name].present() {
			now[name] = declared
		}
	}
	for _, name := range e.installs {
		if !m.db.packages[name].present() {
			now[PlainName(name)] = declaredFor(steps, name)
		}
	}
	if maps.Equal(before, now) {
		return nil
	}
	return resource.Remember(ctx, broughtKey, &now)
}

func declaredFor(steps []Step, name string) string {
	for _, s := range steps {
		switch {
		case s.want.File != "" && s.Name == name:
			return name
		case PlainName(s.Name) == PlainName(name) || slices.Contains(s.Members, name):
			return PlainName(s.declaredAs)
		}
	}
	return ""
}

// NameIn returns the name of the package in a file.
func (m *Manager) NameIn(ctx context.Context, path string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	file, err := m.identify(ctx, path)
	return file.name, err
}

// Standing is how a declared name stands on the machine.
type Standing struct {
	// IsThere means that the package, one that provides it or a member that trueup has installed for it is present.
	IsThere, IsHeld bool
}

// StandingOf looks a declared name up in the database.
func (m *Manager) StandingOf(ctx context.Context, name string) (Standing, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	db, err := m.database(ctx)
	if err != nil {
		return Standing{}, err
	}
	standing := Standing{IsThere: db.packages[name].present() || db.providers[name] != nil, IsHeld: db.packages[name].Held}
	if standing.IsThere {
		return standing, nil
	}
	ours, err := resource.Recall[brought](ctx, broughtKey)
	for member, declared := range ours {
		standing.IsThere = standing.IsThere || (declared == name && db.packages[member].present())
	}
	return standing, err
}

// HasBrought reports whether trueup has installed what stands for a name, under another name or as a
// dependency that nobody has asked for since.
func (m *Manager) HasBrought(ctx context.Context, name string) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ours, err := resource.Recall[brought](ctx, broughtKey)
	if err != nil || len(ours) == 0 {
		return false, err
	}
	db, err := m.database(ctx)
	if err != nil {
		return false, err
	}
	if !db.packages[name].present() && len(db.providers[name]) == 1 {
		name = db.providers[name][0]
	}
	if declared, isOurs := ours[name]; !isOurs || declared != "" {
		return isOurs, nil
	}
	unasked, err := m.unasked(ctx)
	return unasked[name], err
}

// unasked returns the packages that the manager has down as dependencies.
func (m *Manager) unasked(ctx context.Context) (unasked map[string]bool, err error) {
	var names []string
	switch b := m.backend.(type) {
	case sweeper:
		names, err = b.automatic(ctx)
	case *zypper:
		data, _ := m.host.ReadFile("/var/lib/zypp/AutoInstalled") // without it, all have been asked for
		for line := range strings.Lines(string(data)) {
			names = append(names, strings.TrimSpace(line))
		}
	}
	unasked = map[string]bool{}
	for _, name := range names {
		unasked[name] = true
	}
	return unasked, err
}
