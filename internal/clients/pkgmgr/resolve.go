package pkgmgr

import (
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
	switch {
	case want.Purge && have.State != NotInstalled:
		return &Step{Verb: Purge, Name: want.Name}, nil
	case want.Remove && have.present():
		return &Step{Verb: Remove, Name: want.Name}, nil
	case want.Remove:
		return nil, nil
	case want.File != "":
		file, err := m.identify(ctx, want.File)
		if err != nil {
			return nil, err
		}
		return m.move(file.name, file.version, want), nil
	case have.present() && !want.Latest && want.Pin.allows(have.Version, m.compare):
		return m.move(want.Name, have.Version, want), nil
	}

	found, err := m.offer(ctx, want.Name, declared)
	if err != nil {
		return nil, err
	}
	if found.versions == nil && !have.present() {
		return m.resolveVirtual(ctx, want, found, declared)
	}
	version := m.bestOffered(found, want.Pin)
	// An installed version that the pin allows is never given up for an older one.
	installedFits := have.present() && want.Pin.allows(have.Version, m.compare)
	if installedFits && (version == "" || m.compare(have.Version, version) >= 0) {
		version = have.Version
	}
	if version == "" {
		return nil, unavailablef("no version of %s matches %q; the indexes have %s", want.Name, want.Pin, m.listVersions(found))
	}
	return m.move(want.Name, version, want), nil
}

// bestOffered returns the manager's own choice if the pin allows it, or else the newest version that
// the pin does allow. It is "" for none.
func (m *Manager) bestOffered(found offer, pin Pin) string {
	if found.candidate != "" && pin.allows(found.candidate, m.compare) {
		return found.candidate
	}
	if pin.isZero() { // the manager's preferences rule every version out, and no pin overrides them
		return ""
	}
	best := ""
	for _, version := range found.versions {
		if pin.allows(version, m.compare) && (best == "" || m.compare(version, best) > 0) {
			best = version
		}
	}
	return best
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
	choices := strings.Join(providers, ", ")
	switch {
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
	if !have.present() {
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
