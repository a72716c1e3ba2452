package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/event"
)

// simulation is the remembered result of simulating some steps.
type simulation struct {
	effects
	err error
}

// clash is a transaction that would undo what another resource declares. Carrying it out would
// have the two swap places on every run.
type clash struct{ error }

func (c clash) Unwrap() error { return c.error }

// newClash says that the steps would have an effect on a package which an address declares otherwise.
func newClash(steps []Step, effect, name, address, declaredAs string) error {
	return clash{fmt.Errorf("to %s would %s %s, which %s declares %s; the two cannot both hold", describeSteps(steps), effect, name, address, declaredAs)}
}

func describeSteps(steps []Step) string {
	doing := make([]string, len(steps))
	for i, s := range steps {
		doing[i] = string(s.Verb) + " " + s.Name
	}
	return strings.Join(doing, " and ")
}

// simulateOnce is simulate, with the result kept for the same steps in any order.
func (m *Manager) simulateOnce(ctx context.Context, steps []Step) (effects, error) {
	var keys []string
	for _, s := range steps {
		keys = append(keys, fmt.Sprintln(s.Verb, s.Name, s.To, s.want.File, recommends(s), s.From, s.Tied, s.want.Scope))
	}
	slices.Sort(keys)
	return m.remember(ctx, strings.Join(keys, "\n"), func() (effects, error) { return m.simulate(ctx, steps, m.db) })
}

// remember keeps the result of a simulation for as long as the database and the indexes stay as they are.
func (m *Manager) remember(ctx context.Context, key string, simulate func() (effects, error)) (effects, error) {
	if known, ok := m.simulated[key]; ok {
		return known.effects, known.err
	}
	e, err := simulate()
	e = e.withOldVersions(m.db)
	if ctx.Err() == nil {
		m.simulated[key] = simulation{effects: e, err: err}
	}
	return e, err
}

// vet simulates a transaction against what is declared. It returns the steps to take, with those
// added that keep out packages which are declared absent, and what else they would remove.
func (m *Manager) vet(ctx context.Context, steps []Step, declared Declared) (vetted []Step, collateral []string, err error) {
	e, err := m.simulateOnce(ctx, steps)
	if err != nil {
		return nil, nil, err
	}
	vetted = slices.Clone(steps)
	if unwanted := declared.absentAmong(e.installs); unwanted != nil {
		for _, name := range unwanted {
			vetted = append(vetted, Step{Verb: exclude, Name: name})
		}
		e, err = m.simulateOnce(ctx, vetted)
		if err != nil || declared.absentAmong(e.installs) != nil {
			return nil, nil, newClash(steps, "install", unwanted[0], declared.Absent[unwanted[0]], "absent")
		}
	}
	var refusals []error
	for _, name := range e.removes {
		if slices.ContainsFunc(vetted, func(s Step) bool { return m.accountsFor(s, name) }) {
			continue
		}
		refusals = append(refusals, m.checkCollateral(ctx, steps, name, e, declared))
		if !slices.ContainsFunc(steps, func(s Step) bool { return slices.Contains(s.Members, name) }) {
			collateral = append(collateral, name)
		}
	}
	for _, move := range e.moves { // an older kernel, or the package that a successor replaces
		if move.To == "" && slices.ContainsFunc(steps, func(s Step) bool { return s.installs() && m.accountsFor(s, move.Name) }) {
			collateral = append(collateral, move.Name+" "+move.From)
		}
	}
	if err := errors.Join(refusals...); err != nil {
		return nil, nil, err
	}
	return vetted, collateral, nil
}

// accountsFor reports whether a step is meant to remove a package, or to put another in its place.
func (m *Manager) accountsFor(s Step, name string) bool {
	bare, _, _ := strings.Cut(s.Name, ":")
	isSame := s.Name == name || s.want.Name == name || (bare == name && m.db.packages[s.Name] == m.db.packages[name])
	return isSame
}

// absentAmong returns those of the packages that are declared absent.
func (d Declared) absentAmong(names []string) []string {
	var absent []string
	for _, name := range names {
		if d.Absent[name] != "" {
			absent = append(absent, name)
		}
	}
	return absent
}

// foresee finds what a step would take with it. One simulation of all that is declared clears most
// steps at once; only if that shows trouble is each tried alone.
func (m *Manager) foresee(ctx context.Context, step *Step, want Want, declared Declared) error {
	all, err := m.outstanding(ctx, declared)
	if err != nil {
		return err
	}
	// The joint simulation speaks for this step only if it has the same version and settings.
	covered := want.Recommends == nil && want.File == "" && want.Scope == (Scope{}) && step.Tied == nil && step.From == "" &&
		slices.ContainsFunc(all, func(s Step) bool { return s.Name == step.Name && s.To == step.To })
	var togetherErr error
	if covered {
		var collateral []string
		_, collateral, togetherErr = m.vet(ctx, all, declared)
		if togetherErr == nil && collateral == nil {
			return nil
		}
	}
	_, step.Collateral, err = m.vet(ctx, []Step{*step}, declared)
	_, clashes := errors.AsType[clash](err)
	_, othersFault := errors.AsType[indispensable](togetherErr)
	switch {
	case covered && togetherErr == nil: // a neighbour supplies what the step alone would break
	case clashes || ctx.Err() != nil:
		return err
	case err != nil:
		step.DeferReason = "the package manager refuses it as things stand: " + likeliestCause(err)
	case togetherErr != nil && step.installs() && !othersFault:
		step.DeferReason = "the declared packages cannot all be installed together: " + likeliestCause(togetherErr)
	}
	return nil
}

// outstanding returns the steps for all declared packages that are missing or are to go.
func (m *Manager) outstanding(ctx context.Context, declared Declared) ([]Step, error) {
	m.checkIndexStamp()
	if m.pending != nil {
		return *m.pending, nil
	}
	var steps []Step
	for _, name := range slices.Sorted(maps.Keys(declared.Present)) {
		if m.db.packages[name].present() || CheckName(name) != nil || IsGroup(name) {
			continue
		}
		found, err := m.offer(ctx, name, declared)
		if err != nil {
			return nil, err
		}
		if found.candidate == "" {
			continue
		}
		want := Want{Name: name}
		want.Pin, _ = ParsePin(declared.Pins[name])                                                      // without one, any version will do
		if step, _ := m.resolve(ctx, want, declared); step != nil && m.tie(ctx, step, declared) == nil { // its own block reports a failure
			steps = append(steps, *step)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(declared.Absent)) {
		if m.db.packages[name].present() && !m.db.sideBySide[name] {
			steps = append(steps, Step{Verb: Remove, Name: name})
		}
	}
	m.pending = &steps
	return steps, nil
}

// likeliestCause picks the line of a manager's output that most likely says what is wrong.
func likeliestCause(err error) string {
	lines := strings.Split(strings.TrimSpace(err.Error()), "\n")
	for _, line := range slices.Backward(lines) {
		if lower := strings.ToLower(line); strings.Contains(lower, "conflicts") || strings.Contains(lower, "depends") {
			return strings.Join(strings.Fields(line), " ")
		}
	}
	return strings.TrimSpace(lines[len(lines)-1])
}

func noteFailure(ctx context.Context, consequence string, err error) {
	event.Note(ctx, fmt.Sprintf("%s, although this failed: %v", consequence, err))
}
