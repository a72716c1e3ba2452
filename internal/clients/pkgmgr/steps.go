package pkgmgr

import (
	"cmp"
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
	// Hold and Recommends are nil where the state does not say.
	Hold, Recommends *bool
	Scope            Scope
}

// Scope changes which versions the manager chooses among.
type Scope struct {
	// Release is apt's target release, and DisableExcludes is dnf's list of the excludes to lift.
	Release, DisableExcludes string
}

// Declared is what all the states say, so that one package is never installed at another's expense.
type Declared struct {
	// Present and Absent give, for each package, the address that declares it so.
	Present, Absent map[string]string
	// Pins gives the declared version of each package that has one.
	Pins map[string]string
	// Sources gives, for each package file that is to be installed, the address that declares it.
	Sources map[string]string
	// WhyNeeded, if set, says why a package with these files must not go as a side effect, or returns "".
	WhyNeeded func(name string, files []string) (string, error)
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
	// MarkManual keeps a package that came as a dependency from being removed with what needed it.
	MarkManual Verb = "mark as manually installed:"
	// Resume completes a transaction that someone else left, and has no package.
	Resume Verb = "finish the interrupted package transaction"
	// exclude keeps a package from being pulled in.
	exclude Verb = "exclude"
)

// Step is one thing to do to one package.
type Step struct {
	Verb Verb
	Name string
	// From and To are the versions before and after. Without To, the manager chooses.
	From, To string
	// Tied lists the packages that must move along, and Members those that a group stands for.
	Tied    []Move
	Members []string
	// Collateral lists the other packages that the step removes.
	Collateral []string
	// DeferReason says why the step may turn out otherwise.
	DeferReason string

	want Want
	// declaredAs is the name that the step is taken for, which may be a virtual one or a group.
	declaredAs string
	// before has the version of each member.
	before map[string]string
}

func (s Step) installs() bool {
	return slices.Contains([]Verb{Install, Upgrade, Downgrade, Finish}, s.Verb)
}

func (s Step) removes() bool { return s.Verb == Remove || s.Verb == Purge }

// OnlyMarks reports whether the step changes only what the manager notes of a package, which needs no transaction.
func (s Step) OnlyMarks() bool { return s.Verb == Hold || s.Verb == Unhold || s.Verb == MarkManual }

// String returns the step as a plan shows it.
func (s Step) String() string {
	text := strings.TrimSpace(string(s.Verb) + " " + s.Name)
	switch {
	case s.Members != nil:
		text += ": " + strings.Join(s.Members, ", ")
	case s.Verb == Upgrade || s.Verb == Downgrade:
		text += " from " + s.From + " to " + s.To
	case s.Verb == Install && s.To != "":
		text += " " + s.To
	case s.removes() && s.From != "":
		text += " " + s.From
	}
	for _, tied := range s.Tied {
		text += ", with " + tied.Name + " " + cmp.Or(tied.To, tied.From)
	}
	if s.Collateral != nil {
		text += ", which also removes " + strings.Join(s.Collateral, ", ")
	}
	return text
}

// Outline returns the step as it is planned on a machine with no indexes, or "" if that would not tell all that matters.
func (s Step) Outline() string {
	if !s.installs() || s.Collateral != nil {
		return ""
	}
	return Step{Verb: Install, Name: s.want.Name, To: s.want.Pin.String()}.String()
}

// Prepare refreshes the indexes if the wants need that, and waits out another process's transaction.
func (m *Manager) Prepare(ctx context.Context, wants []Want, declared Declared) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	db, err := m.database(ctx)
	if err != nil {
		return err
	}
	unfinished := func(w Want) bool { return db.packages[w.Name].unfinished() }
	if db.interrupted || slices.ContainsFunc(wants, unfinished) {
		if err := m.await(ctx); err != nil {
			return err
		}
	}
	for _, want := range wants {
		if want.Latest {
			return m.refreshOnce(ctx)
		}
		step, err := m.resolve(ctx, want, declared) // Plan reports any other error
		fetches := step != nil && step.installs() && step.Verb != Finish
		// After a failed refresh, only a package that the old indexes lack is worth another.
		if isUnavailable(err) || (fetches && !m.fresh() && m.outdated()) {
			return m.refreshIfPossible(ctx)
		}
	}
	return nil
}

// Plan returns the steps that bring a package to what is wanted.
func (m *Manager) Plan(ctx context.Context, want Want, declared Declared) ([]Step, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	step, err := m.mainStep(ctx, want, declared)
	if err != nil {
		return nil, err
	}
	name := want.Name
	if step != nil {
		name = step.Name
		step.declaredAs = want.Name
	} else if want.File != "" && !want.Remove {
		file, err := m.identify(ctx, want.File)
		if err != nil {
			return nil, err
		}
		name = file.name
	}
	steps, err := m.withHolds(name, step, want.Hold)
	if err != nil || step != nil || want.Remove {
		return steps, err
	}
	name, err = m.unmarked(ctx, name)
	if name != "" {
		steps = append(steps, Step{Verb: MarkManual, Name: name})
	}
	return steps, err
}

// mainStep returns the step that installs or removes a package, with what it would take with it and
// any doubt about it. It is nil if the package is as wanted.
func (m *Manager) mainStep(ctx context.Context, want Want, declared Declared) (*Step, error) {
	step, err := m.resolve(ctx, want, declared)
	switch {
	case isUnavailable(err) && !m.fresh():
		step = &Step{Verb: Install, Name: want.Name, To: want.Pin.String(), want: want}
		// With no indexes at all, there is no reason to doubt the step.
		if !noneExist(m.watched().indexes) {
			step.DeferReason = err.Error() + "; apply refreshes the indexes first"
		}
		return step, nil
	case isUnavailable(err):
		return nil, errors.Join(err, m.refreshErr)
	case err != nil:
		return nil, err
	case step == nil || step.Verb == Finish:
		return step, nil
	}
	if err := m.tie(ctx, step, declared); err != nil {
		return nil, err
	}
	if err := m.foresee(ctx, step, want, declared); err != nil {
		return nil, err
	}
	return step, nil
}

// withHolds puts a package's main step, which may be nil, between those that release and set its hold.
func (m *Manager) withHolds(name string, step *Step, hold *bool) ([]Step, error) {
	held := m.db.packages[name].Held
	moves := step != nil && step.Verb != Finish
	if held && moves && hold == nil {
		return nil, fmt.Errorf("cannot %s: the package is held; set hold = false to release it, or hold = true to move the hold", step)
	}
	var steps []Step
	if held && hold != nil && (moves || !*hold) {
		steps = append(steps, Step{Verb: Unhold, Name: name})
		held = false
	}
	if step != nil {
		steps = append(steps, *step)
	} else if m.db.interrupted {
		steps = append(steps, Step{Verb: Resume})
	}
	if !held && hold != nil && *hold {
		steps = append(steps, Step{Verb: Hold, Name: name})
	}
	return steps, nil
}
