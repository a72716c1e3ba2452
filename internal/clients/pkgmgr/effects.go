package pkgmgr

import "slices"

// Move is a package going from one version to another. From is empty for a new one, and To for one that goes.
type Move struct {
	Name, From, To string

	arch string
	// asked means that it was asked for, rather than needed. replaced means that another takes its place.
	asked, replaced bool
}

// String returns the move as a plan lists it.
func (m Move) String() string {
	switch {
	case m.To == "":
		return m.Name + " " + m.From + " (removed)"
	case m.From == "":
		return m.Name + " " + m.To + " (new)"
	}
	return m.Name + " " + m.From + " -> " + m.To
}

// effects is what a transaction would do, dependencies included.
type effects struct {
	installs, removes []string
	moves             []Move
	// keptBack lists the packages that an upgrade leaves behind.
	keptBack []string
}

func (e *effects) add(move Move) {
	e.moves = append(e.moves, move)
	if move.To == "" {
		e.removes = append(e.removes, move.Name)
	} else {
		e.installs = append(e.installs, move.Name)
	}
}

func (e *effects) addAll(other effects) {
	for _, move := range other.moves {
		e.add(move)
	}
}

// withOldVersions fills in the versions that a manager has not named.
func (e effects) withOldVersions(db *database) effects {
	e.moves = slices.Clone(e.moves)
	for i, move := range e.moves {
		if have := db.packages[move.Name]; move.From == "" && have.present() && !db.sideBySide[move.Name] {
			e.moves[i].From = have.Version
		}
	}
	return e
}
