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

type simulation struct {
	effects
	err error
}

// clash is a transaction that would undo what another resource declares. Carrying it out would
// have the two swap places on every run.
type clash struct{ error }

func (m *Manager) simulateOnce(ctx context.Context, steps []Step) (effects, error) {
	var keys []string
	for _, s := range steps {
		keys = append(keys, fmt.Sprintln(s.Verb, s.Name, s.To, s.want.File, recommends([]Step{s})))
	}
	slices.Sort(keys)
	key := strings.Join(keys, "\n")
	if _, ok := m.simulated[key]; !ok {
		e, err := m.simulate(ctx, steps, m.db)
		if ctx.Err() != nil {
			return e, err
		}
		m.simulated[key] = simulation{e, err}
	}
	return m.simulated[key].effects, m.simulated[key].err
}

// vet simulates a transaction against what is declared. It returns the steps to take, with those
// added that keep out packages which are declared absent, and what else they would remove.
func (m *Manager) vet(ctx context.Context, steps []Step, declared Declared) (vetted []Step, collateral []string, err error) {
	e, err := m.simulateOnce(ctx, steps)
	if err != nil {
		return nil, nil, err
	}
	doing := make([]string, len(steps))
	for i, s := range steps {
		doing[i] = string(s.Verb) + " " + s.Name
	}
	refuse := func(effect, name, declarer, as string) error {
		return clash{fmt.Errorf("to %s would %s %s, which %s declares %s; the two cannot both hold",
			strings.Join(doing, " and "), effect, name, declarer, as)}
	}
	unwanted := func(name string) bool { return declared.Absent[name] != "" }
	if i := slices.IndexFunc(e.installs, unwanted); i >= 0 {
		first := e.installs[i]
		for _, name := range e.installs {
			if unwanted(name) {
				steps = append(slices.Clip(steps), Step{Verb: exclude, Name: name})
			}
		}
		e, err = m.simulateOnce(ctx, steps)
		if err != nil || slices.ContainsFunc(e.installs, unwanted) {
			return nil, nil, refuse("install", first, declared.Absent[first], "absent")
		}
	}
	for _, name := range e.removes {
		if slices.ContainsFunc(steps, func(s Step) bool { return s.Name == name }) {
			continue
		}
		if declarer := declared.Present[name]; declarer != "" {
			return nil, nil, refuse("remove", name, declarer, "present")
		}
		collateral = append(collateral, name)
	}
	return steps, collateral, nil
}

// foresee finds what a step would take with it. One simulation of all that is declared clears most
// steps at once; only if that shows trouble is each tried alone.
func (m *Manager) foresee(ctx context.Context, step *Step, want Want, declared Declared) error {
	all, err := m.outstanding(ctx, declared)
	if err != nil {
		return err
	}
	covered := want.Recommends == nil && want.File == "" &&
		slices.ContainsFunc(all, func(s Step) bool { return s.Name == step.Name && s.To == step.To })
	var together error
	if covered {
		var collateral []string
		_, collateral, together = m.vet(ctx, all, declared)
		if together == nil && collateral == nil {
			return nil
		}
	}
	_, step.Collateral, err = m.vet(ctx, []Step{*step}, declared)
	_, clashes := errors.AsType[clash](err)
	switch {
	case covered && together == nil: // a neighbour supplies what the step alone would break
	case clashes || ctx.Err() != nil:
		return err
	case err != nil:
		step.Unsure = "the package manager refuses it as things stand: " + lastLine(err)
	case together != nil && step.installs():
		step.Unsure = "the declared packages cannot all be installed together: " + lastLine(together)
	}
	return nil
}

// outstanding returns the steps for all declared packages that are missing or are to go.
func (m *Manager) outstanding(ctx context.Context, declared Declared) ([]Step, error) {
	var steps []Step
	for _, name := range slices.Sorted(maps.Keys(declared.Present)) {
		if m.db.packages[name].State > ConfigOnly || CheckName(name) != nil {
			continue
		}
		found, err := m.offer(ctx, name, declared)
		if err != nil {
			return nil, err
		}
		if found.candidate != "" {
			steps = append(steps, Step{Verb: Install, Name: name, To: found.candidate})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(declared.Absent)) {
		if m.db.packages[name].State > ConfigOnly {
			steps = append(steps, Step{Verb: Remove, Name: name})
		}
	}
	return steps, nil
}

// lastLine picks the line of a manager's output that most likely says what is wrong.
func lastLine(err error) string {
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
