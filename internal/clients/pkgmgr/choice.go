package pkgmgr

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
)

// solver is a backend that tells which package a name stands for only by working out a transaction.
// Priorities, obsoletes and vendors all have a part in that, so it is asked, never imitated.
type solver interface {
	// priorities has that of each repository which sets one. A lower number wins.
	priorities() map[string]int
}

const defaultPriority = 99

// choice is what a solver makes of a want.
type choice struct {
	Move
	// settled means that it sees nothing to do.
	settled bool
}

// choose asks a solver what it would do for a want. The zero choice means that it cannot say, as for a
// package with a conflict. One question about all that is declared answers for most packages.
func (m *Manager) choose(ctx context.Context, want Want, found offer, declared Declared) choice {
	step := Step{Verb: Install, Name: want.Name, want: Want{Scope: want.Scope}}
	isUpgrade := m.db.packages[want.Name].present()
	if isUpgrade {
		step.Verb = Upgrade
	}
	if want.Scope == (Scope{}) {
		e, err := m.askAboutAll(ctx, isUpgrade, declared)
		if move, isNamed := e.moveOf(want.Name); err == nil && isNamed {
			return choice{Move: move}
		}
		if err == nil && isUpgrade && !slices.Contains(e.removes, want.Name) && !m.offersNewer(want.Name, found) {
			return choice{settled: true}
		}
	}
	e, err := m.simulateOnce(ctx, []Step{step})
	if move, isNamed := e.moveOf(want.Name); err != nil || isNamed {
		return choice{Move: move}
	}
	for _, isIt := range []func(Move) bool{
		func(move Move) bool { return slices.Contains(found.providers, move.Name) },
		func(move Move) bool { return move.asked },
	} {
		if i := slices.IndexFunc(e.moves, isIt); i >= 0 {
			return choice{Move: e.moves[i]}
		}
	}
	return choice{settled: e.moves == nil}
}

func (m *Manager) offersNewer(name string, found offer) bool {
	return found.candidate != "" && m.compare(found.candidate, m.db.packages[name].Version) > 0
}

// askAboutAll simulates an upgrade of the machine, or the install of all declared packages that it lacks.
func (m *Manager) askAboutAll(ctx context.Context, isUpgrade bool, declared Declared) (effects, error) {
	if isUpgrade {
		return m.remember(ctx, "upgrade", func() (effects, error) { return m.upgrade(ctx, upgrading{simulated: true}, m.db) })
	}
	return m.remember(ctx, "install", func() (effects, error) { return m.simulateMissing(ctx, declared) })
}

func (m *Manager) simulateMissing(ctx context.Context, declared Declared) (effects, error) {
	var steps []Step
	for _, name := range slices.Sorted(maps.Keys(declared.Present)) {
		isOffered := m.offered[offerKey{name: name}].versions != nil
		if isOffered && !m.db.packages[name].present() && m.db.successors[name] == "" {
			steps = append(steps, Step{Verb: Install, Name: name})
		}
	}
	if steps == nil {
		return effects{}, nil
	}
	return m.simulateOnce(ctx, steps)
}

// moveOf returns the move of a package, under the name that was asked for. That may end in an architecture.
func (e effects) moveOf(name string) (Move, bool) {
	for _, move := range e.moves {
		if move.To != "" && (move.Name == name || move.Name+"."+move.arch == name) {
			move.Name = name
			return move, true
		}
	}
	return Move{}, false
}

// rank returns the best priority among the repositories that have a version.
func (o offer) rank(version string, priorities map[string]int) int {
	best := 1 << 30
	for _, repository := range o.repositories[version] {
		priority, isSet := priorities[repository]
		if !isSet {
			priority = defaultPriority
		}
		best = min(best, priority)
	}
	return best
}

// readPriorities reads the .repo files that match a glob. A repository is listed by its id and by its name.
func readPriorities(h *host.Reader, glob string) map[string]int {
	priorities := map[string]int{}
	paths, _ := filepath.Glob(glob) // the pattern is ours
	for _, path := range paths {
		data, _ := h.ReadFile(path) // the manager reports a file that cannot be read
		for section := range strings.SplitSeq("\n"+string(data), "\n[") {
			id, body, _ := strings.Cut(section, "]")
			fields := fieldsOf(body)
			if priority, err := strconv.Atoi(fields["priority"]); err == nil {
				priorities[id] = priority
				priorities[fields["name"]] = priority
			}
		}
	}
	return priorities
}

// fieldsOf reads the NAME=value lines of a section.
func fieldsOf(section string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(section) {
		name, value, _ := strings.Cut(line, "=")
		fields[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return fields
}
