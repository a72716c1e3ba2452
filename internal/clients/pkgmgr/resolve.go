package pkgmgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// unavailable is a want that the indexes, as they are, cannot satisfy.
type unavailable struct{ error }

func unavailablef(format string, args ...any) error { return unavailable{fmt.Errorf(format, args...)} }

func isUnavailable(err error) bool {
	_, is := errors.AsType[unavailable](err)
	return is
}

// resolve returns the step that installs or removes a package, or nil if it is as wanted.
func (m *Manager) resolve(ctx context.Context, want Want, declared Declared) (*Step, error) {
	db, err := m.database(ctx)
	if err != nil {
		return nil, err
	}
	have := db.packages[want.Name]
	allowed := m.allowed(want.Name, want.Pin)
	if err := m.checkScope(want.Scope); err != nil {
		return nil, err
	}
	switch {
	case IsGroup(want.Name):
		return m.resolveGroup(ctx, want)
	case want.Remove:
		return m.removal(want), nil
	case want.File != "":
		file, err := m.identify(ctx, want.File)
		if err != nil {
			return nil, err
		}
		return m.move(file.name, file.version, want), nil
	case len(allowed) > 0 && !want.Latest:
		return m.move(want.Name, allowed[0], want), nil
	case !have.present() && db.successors[want.Name] != "" && want.Pin.isZero():
		want.Name = db.successors[want.Name]
		return m.resolve(ctx, want, declared)
	}

	found, err := m.offerIn(ctx, want.Name, want.Scope, declared)
	if err != nil {
		return nil, err
	}
	if found.versions == nil && !have.present() {
		return m.resolveVirtual(ctx, want, found, declared)
	}
	if _, solves := m.backend.(solver); solves && !have.Held && found.versions != nil {
		switch chosen := m.choose(ctx, want, found, declared); {
		case chosen.settled && want.Pin.isZero():
			return nil, nil
		case chosen.Name == want.Name:
			found.candidate = chosen.To
		case chosen.Name != "" && want.Pin.isZero(): // it obsoletes the one that is asked for
			return m.move(chosen.Name, chosen.To, want), nil
		case chosen.settled:
			found.candidate = have.Version
		}
	}
	version := m.bestOffered(found, want.Pin)
	// An installed version that the pin allows is never given up for an older one.
	if len(allowed) > 0 && (version == "" || m.compare(allowed[0], version) >= 0) {
		version = allowed[0]
	}
	if version == "" {
		return nil, unavailablef("no version of %s matches %q; the indexes have %s", want.Name, want.Pin, m.listVersions(found))
	}
	return m.move(want.Name, version, want), nil
}

func (m *Manager) checkScope(scope Scope) error {
	if _, isApt := m.backend.(*apt); scope.Release != "" && !isApt {
		return errors.New("only apt has a target release")
	}
	return nil
}

// removal returns the step that removes a package, or nil. Of one that installs side by side, a pin picks the version.
func (m *Manager) removal(want Want) *Step {
	have := m.db.packages[want.Name]
	switch {
	case m.db.sideBySide[want.Name] && !want.Pin.isZero():
		allowed := m.allowed(want.Name, want.Pin)
		if len(allowed) == 0 {
			return nil
		}
		step := &Step{Verb: Remove, Name: want.Name, From: allowed[0]}
		for _, version := range allowed[1:] {
			step.Tied = append(step.Tied, Move{Name: want.Name, From: version})
		}
		return step
	case want.Purge && have.State != NotInstalled:
		return &Step{Verb: Purge, Name: want.Name}
	case have.present():
		return &Step{Verb: Remove, Name: want.Name}
	}
	return nil
}

// bestOffered returns the manager's own choice if the pin allows it. Otherwise it is the newest version
// that the pin does allow, from the repository with the best priority. It is "" for none.
func (m *Manager) bestOffered(found offer, pin Pin) string {
	if found.candidate != "" && pin.allows(found.candidate, m.compare) {
		return found.candidate
	}
	allowed := slices.DeleteFunc(slices.Clone(found.versions), func(version string) bool {
		return !pin.allows(version, m.compare) || (slices.Contains(found.banned, version) && strings.ContainsAny(pin.String(), "<>*!"))
	})
	if pin.isZero() || len(allowed) == 0 { // the manager's preferences rule every version out, and no pin overrides them
		return ""
	}
	var priorities map[string]int
	if s, solves := m.backend.(solver); solves {
		priorities = s.priorities()
	}
	return slices.MaxFunc(allowed, func(a, b string) int {
		return cmp.Or(found.rank(b, priorities)-found.rank(a, priorities), m.compare(a, b))
	})
}

// listVersions returns the versions on offer for a message, newest first.
func (m *Manager) listVersions(found offer) string {
	const maxListed = 20
	if len(found.versions) == 0 {
		return "none"
	}
	newestFirst := func(a, b string) int { return m.compare(b, a) }
	versions := slices.Compact(slices.SortedFunc(slices.Values(found.versions), newestFirst))
	if len(versions) > maxListed {
		versions = append(versions[:maxListed], "and older ones")
	}
	return strings.Join(versions, ", ")
}

// resolveVirtual handles a name that no package has, but that some may provide. It prefers a
// provider that is installed, and then one that is declared.
func (m *Manager) resolveVirtual(ctx context.Context, want Want, found offer, declared Declared) (*Step, error) {
	installed := m.db.providers[want.Name]
	providers := installed
	if len(providers) == 0 {
		providers = slices.DeleteFunc(slices.Clone(found.providers), func(p string) bool { return declared.Present[p] == "" })
	}
	if len(providers) == 0 {
		providers = found.providers
	}
	if _, solves := m.backend.(solver); solves && len(providers) > 1 && slices.Equal(providers, found.providers) && installed == nil {
		if chosen := m.choose(ctx, want, found, declared); chosen.Name != "" {
			providers = []string{chosen.Name}
		}
	}
	choices := strings.Join(providers, ", ")
	_, architecture, hasArchitecture := strings.Cut(want.Name, ":")
	switch {
	case len(providers) == 0 && hasArchitecture && !strings.Contains(want.Name, "("):
		return nil, unavailablef("the package indexes have no package named %s; they list %s only after dpkg --add-architecture", want.Name, architecture)
	case len(providers) == 0 || providers[0] == want.Name:
		return nil, unavailablef("the package indexes have no package named %s", want.Name)
	case !want.Pin.isZero() || want.Hold != nil:
		return nil, unavailablef("%s is a virtual package, so it has no version or hold; name one of %s", want.Name, choices)
	case len(providers) > 1 && installed == nil:
		return nil, fmt.Errorf("%s is a virtual package; declare one of %s", want.Name, choices)
	}
	want.Name = providers[0]
	return m.resolve(ctx, want, declared)
}

// move returns the step that takes a package to a version, or nil if it is wholly there.
func (m *Manager) move(name, version string, want Want) *Step {
	have := m.db.packages[name]
	step := &Step{Verb: Install, Name: name, To: version, want: want}
	if m.db.sideBySide[name] && slices.Contains(m.db.versions[name], version) {
		return nil
	}
	if !have.present() || m.db.sideBySide[name] {
		return step
	}
	step.From = have.Version
	switch order := m.compare(version, have.Version); {
	case order > 0:
		step.Verb = Upgrade
	case order < 0:
		step.Verb = Downgrade
	case have.unfinished():
		step.Verb = Finish
	default:
		return nil
	}
	return step
}
