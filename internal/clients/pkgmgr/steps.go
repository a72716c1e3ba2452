package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Want is what is declared of one package.
type Want struct {
	Name string
	Pin  Pin
	// File is a package file to install it from.
	File                  string
	Latest, Remove, Purge bool
	Hold, Recommends      *bool
}

// Declared is what all the states say, so that one package is never installed at another's expense.
type Declared struct {
	// Present and Absent give, for each package, the address that declares it so.
	Present, Absent map[string]string
	// Units must not start while packages are installed.
	Units []string
}

// Verb is something to do to a package.
type Verb string

// The verbs.
const (
	Install   Verb = "install"
	Upgrade   Verb = "upgrade"
	Downgrade Verb = "downgrade"
	Finish    Verb = "finish installing"
	Remove    Verb = "remove"
	Purge     Verb = "purge"
	Hold      Verb = "hold"
	Unhold    Verb = "release the hold on"
	// Resume completes a transaction that someone else left, and has no package.
	Resume Verb = "finish the interrupted package transaction"
	// exclude keeps a package from being pulled in.
	exclude Verb = "exclude"
)

// Step is one thing to do to one package.
type Step struct {
	Verb     Verb
	Name     string
	From, To string
	// Collateral lists the other packages that the step removes.
	Collateral []string
	// Unsure says why the step may turn out otherwise.
	Unsure string

	want Want
}

func (s Step) installs() bool {
	return slices.Contains([]Verb{Install, Upgrade, Downgrade, Finish}, s.Verb)
}

func (s Step) removes() bool { return s.Verb == Remove || s.Verb == Purge }

func (s Step) String() string {
	text := strings.TrimSpace(string(s.Verb) + " " + s.Name)
	if s.Verb == Upgrade || s.Verb == Downgrade {
		text += " from " + s.From + " to " + s.To
	} else if s.Verb == Install && s.To != "" {
		text += " " + s.To
	}
	if s.Collateral != nil {
		text += ", which also removes " + strings.Join(s.Collateral, ", ")
	}
	return text
}

// unavailable is a want that the indexes, as they are, cannot satisfy.
type unavailable struct{ error }

// Prepare refreshes the indexes if the wants need that, and waits out another process's transaction.
func (m *Manager) Prepare(ctx context.Context, wants []Want, declared Declared) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	db, err := m.database(ctx)
	if err != nil {
		return err
	}
	if db.interrupted || slices.ContainsFunc(wants, func(w Want) bool { return db.packages[w.Name].unfinished() }) {
		if err := m.await(ctx); err != nil {
			return err
		}
	}
	for _, want := range wants {
		if want.Latest {
			return m.refreshOnce(ctx)
		}
		step, err := m.resolve(ctx, want, declared)
		_, missing := errors.AsType[unavailable](err)
		fetches := step != nil && step.installs() && step.Verb != Finish
		// After a failed refresh, only a package that the old indexes lack is worth another.
		if missing || (fetches && !m.fresh() && m.outdated()) {
			if err := m.refreshOnce(ctx); err != nil && !errors.Is(err, m.refreshErr) {
				return err
			} else if err != nil {
				noteFailure(ctx, "going on with the indexes as they are", err)
			}
			return nil
		}
	}
	return nil
}

func (p Package) unfinished() bool { return p.State == Unfinished || p.State == Damaged }

// Plan returns the steps that bring a package to what is wanted.
func (m *Manager) Plan(ctx context.Context, want Want, declared Declared) ([]Step, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	step, err := m.resolve(ctx, want, declared)
	switch _, missing := errors.AsType[unavailable](err); {
	case missing && !m.fresh():
		step = &Step{Verb: Install, Name: want.Name, To: want.Pin.String()}
		if _, indexes, _ := m.watched(); !isEmpty(indexes) { // with no indexes at all, there is no reason to doubt it
			step.Unsure = err.Error() + "; apply refreshes the indexes first"
		}
	case missing:
		return nil, errors.Join(err, m.refreshErr)
	case err != nil:
		return nil, err
	case step != nil && step.Verb != Finish:
		if err := m.foresee(ctx, step, want, declared); err != nil {
			return nil, err
		}
	}

	var steps []Step
	name := want.Name
	if step != nil {
		name = step.Name
	} else if want.Hold != nil && want.File != "" {
		name, _, err = m.identify(ctx, want.File)
		if err != nil {
			return nil, err
		}
	}
	held := m.db.packages[name].Held
	switch {
	case step != nil && step.Verb != Finish && held && want.Hold == nil:
		return nil, fmt.Errorf("cannot %s: the package is held; set hold = false to release it, or hold = true to move the hold", step)
	case step != nil && step.Verb != Finish && held, held && want.Hold != nil && !*want.Hold:
		steps = append(steps, Step{Verb: Unhold, Name: name})
		held = false
	}
	if step != nil {
		steps = append(steps, *step)
	} else if m.db.interrupted {
		steps = append(steps, Step{Verb: Resume})
	}
	if want.Hold != nil && *want.Hold && !held {
		steps = append(steps, Step{Verb: Hold, Name: name})
	}
	return steps, nil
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
	case want.Remove && have.State > ConfigOnly:
		return &Step{Verb: Remove, Name: want.Name}, nil
	case want.Remove:
		return nil, nil
	case want.File != "":
		name, version, err := m.identify(ctx, want.File)
		if err != nil {
			return nil, err
		}
		return m.move(name, version, want), nil
	case have.State > ConfigOnly && !want.Latest && want.Pin.allows(have.Version, m.compare):
		return m.move(want.Name, have.Version, want), nil
	}

	found, err := m.offer(ctx, want.Name, declared)
	if err != nil {
		return nil, err
	}
	if found.versions == nil && have.State <= ConfigOnly {
		return m.resolveVirtual(ctx, want, found, declared)
	}
	version := found.candidate
	if version == "" || !want.Pin.allows(version, m.compare) {
		version = ""
		for _, v := range found.versions {
			if want.Pin.terms != nil && want.Pin.allows(v, m.compare) && (version == "" || m.compare(v, version) > 0) {
				version = v
			}
		}
	}
	if have.State > ConfigOnly && want.Pin.allows(have.Version, m.compare) && (version == "" || m.compare(have.Version, version) >= 0) {
		version = have.Version
	}
	if version == "" {
		return nil, unavailable{fmt.Errorf("no version of %s matches %q; the indexes have %s", want.Name, want.Pin, m.listVersions(found))}
	}
	return m.move(want.Name, version, want), nil
}

func (m *Manager) listVersions(found offer) string {
	const maxListed = 20
	versions := slices.Compact(slices.SortedFunc(slices.Values(found.versions), func(a, b string) int { return m.compare(b, a) }))
	if len(versions) > maxListed {
		versions = append(versions[:maxListed], "and older ones")
	} else if versions == nil {
		return "none"
	}
	return strings.Join(versions, ", ")
}

// resolveVirtual handles a name that no package has, but that some may provide.
func (m *Manager) resolveVirtual(ctx context.Context, want Want, found offer, declared Declared) (*Step, error) {
	providers := m.db.providers[want.Name]
	if providers == nil {
		providers = slices.DeleteFunc(slices.Clone(found.providers), func(p string) bool { return declared.Present[p] == "" })
		if len(providers) == 0 {
			providers = found.providers
		}
	}
	switch {
	case len(providers) == 0 || providers[0] == want.Name:
		return nil, unavailable{fmt.Errorf("the package indexes have no package named %s", want.Name)}
	case want.Pin.terms != nil || want.Hold != nil:
		return nil, unavailable{fmt.Errorf("%s is a virtual package, so it has no version or hold; name one of %s", want.Name, strings.Join(providers, ", "))}
	case len(providers) > 1 && m.db.providers[want.Name] == nil:
		return nil, fmt.Errorf("%s is a virtual package; declare one of %s", want.Name, strings.Join(providers, ", "))
	}
	want.Name = providers[0]
	return m.resolve(ctx, want, declared)
}

// move returns the step that takes a package to a version, or nil if it is wholly there.
func (m *Manager) move(name, version string, want Want) *Step {
	have := m.db.packages[name]
	step := &Step{Verb: Install, Name: name, To: version, want: want}
	if have.State <= ConfigOnly {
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
