package pkgmgr

import (
	"context"
	"slices"
	"strings"

	"pault.ag/go/debian/dependency"
	debversion "pault.ag/go/debian/version"
)

// Given a version that is not its own choice, apt still takes its own choice of every dependency, and
// then gives up. So the packages that are tied to that version are named as well.

// tie adds to a step the packages that must move with it.
func (m *Manager) tie(ctx context.Context, step *Step, declared Declared) error {
	a, isApt := m.backend.(*apt)
	if !isApt || step.want.File != "" || step.Verb == Finish || !step.installs() {
		return nil
	}
	found, err := m.offerIn(ctx, step.Name, step.want.Scope, declared)
	if err != nil || found.candidate == step.To {
		return err
	}
	step.Tied = nil
	for queue := []Move{{Name: step.Name, To: step.To}}; len(queue) > 0; queue = queue[1:] {
		shown, err := a.query(ctx, "apt-cache", "show", queue[0].Name+"="+queue[0].To)
		if err != nil {
			return err
		}
		added, err := m.tiedDependencies(ctx, step, versionedDependencies(shown), declared)
		if err != nil {
			return err
		}
		if len(queue) == 1 && added == nil {
			added = m.tiedDependants(ctx, step, declared)
		}
		step.Tied = append(step.Tied, added...)
		queue = append(queue, added...)
	}
	return nil
}

// versionedDependencies returns the conditions that a package puts on the version of each other one.
func versionedDependencies(shown string) []dependency.Possibility {
	var all []dependency.Possibility
	first, _, _ := strings.Cut(shown, "\n\n")
	for line := range strings.Lines(first) {
		field, value, _ := strings.Cut(line, ":")
		if field != "Depends" && field != "Pre-Depends" {
			continue
		}
		parsed, err := dependency.Parse(strings.TrimSpace(value))
		if err != nil { // apt reports it
			continue
		}
		for _, relation := range parsed.Relations {
			if first := relation.Possibilities[0]; first.Version != nil && len(relation.Possibilities) == 1 {
				all = append(all, first)
			}
		}
	}
	return all
}

func (s *Step) moves(name string) bool {
	return s.Name == name || slices.ContainsFunc(s.Tied, func(move Move) bool { return move.Name == name })
}

func (m *Manager) tiedDependencies(ctx context.Context, step *Step, needs []dependency.Possibility, declared Declared) (added []Move, _ error) {
	seen := map[string]bool{}
	for _, need := range needs {
		fits := func(version string) bool {
			parsed, err := debversion.Parse(version)
			return err == nil && !slices.ContainsFunc(needs, func(other dependency.Possibility) bool {
				return other.Name == need.Name && !other.Version.SatisfiedBy(parsed)
			})
		}
		have := m.db.packages[need.Name]
		if seen[need.Name] || step.moves(need.Name) || (have.present() && fits(have.Version)) {
			continue
		}
		seen[need.Name] = true
		found, err := m.offerIn(ctx, need.Name, step.want.Scope, declared)
		if err != nil {
			return nil, err
		}
		fitting := slices.DeleteFunc(slices.Clone(found.versions), func(version string) bool { return !fits(version) })
		aptGetsThere := fits(found.candidate) && (!have.present() || m.compare(found.candidate, have.Version) > 0)
		if len(fitting) > 0 && !aptGetsThere {
			added = append(added, m.moveTo(need.Name, slices.MaxFunc(fitting, m.compare)))
		}
	}
	return added, nil
}

func (m *Manager) moveTo(name, version string) Move {
	move := Move{Name: name, To: version}
	if have := m.db.packages[name]; have.present() {
		move.From = have.Version
	}
	return move
}

// tiedDependants finds the installed packages that apt would remove, although they are released together
// with one that moves, and so can move too.
func (m *Manager) tiedDependants(ctx context.Context, step *Step, declared Declared) (added []Move) {
	e, _ := m.simulateOnce(ctx, []Step{*step}) // whoever takes the step reports a failure
	for _, name := range e.removes {
		found, _ := m.offerIn(ctx, name, step.want.Scope, declared)
		for _, move := range append([]Move{{From: step.From, To: step.To}}, step.Tied...) {
			if move.From == m.db.packages[name].Version && slices.Contains(found.versions, move.To) && !step.moves(name) {
				added = append(added, m.moveTo(name, move.To))
				break
			}
		}
	}
	return added
}
