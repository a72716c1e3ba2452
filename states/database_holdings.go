package states

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// heldAt is the Path of what a server has in the record, which makes neighbours of all that.
func (p databaseProduct) heldAt(server string) string {
	return strings.TrimSpace(p.name + " " + server)
}

// hold returns the holding of one thing of a server. The server is not known while the connection is late.
func (p databaseProduct) hold(known resource.Known, ensure, server string, thing resource.Thing, way resource.Way) resource.Holding {
	if known.IsLate("connection") {
		return resource.Holding{Thing: thing.Kind.Named(""), Unnamed: true}
	}
	held := resource.Holding{Thing: thing.In(p.heldAt(server)), Words: thing.String(), Way: way, Ends: ensure == absent}
	if way == resource.Leave {
		held.Why = holdsData
	}
	return held
}

// declaredPasswords has the passwords of the connections that this run's blocks make, by the rest of the connection.
// The record has none, so pruning can log in only with one of these.
func declaredPasswords(h *host.Reader) *sync.Map {
	return host.Shared(h, "the passwords of database connections", func() *sync.Map { return &sync.Map{} })
}

// unreachable is the error of a thing whose server cannot be asked. Its record stays, and a later run tries again.
func (p databaseProduct) unreachable(problem string, lacksPassword bool) error {
	if lacksPassword {
		problem += "; trueup keeps no password, so it needs a block that still has this connection"
	}
	return resource.Stays("%s cannot be asked: %s", p.name, problem)
}

func (p databaseProduct) uninstalled() error {
	return &resource.StaysError{Why: "the client of " + p.name + " is not installed, so the server's data is as it was", Quietly: true}
}

// asTakingBack turns the plan of a block that is absent into that of a prune, where a refusal is no failure.
func asTakingBack(summary string, changes []resource.Change, err error) ([]resource.Change, error) {
	if _, stays := errors.AsType[*resource.StaysError](err); stays {
		return nil, err
	}
	if err != nil {
		why, _, _ := strings.Cut(err.Error(), "; ")
		return nil, resource.Stays("%s", why)
	}
	for i, change := range changes {
		if change.Missing != nil {
			why, _, _ := strings.Cut(change.Missing[0].Problem, "; ")
			return nil, &resource.StaysError{Why: why, Quietly: true}
		}
		changes[i].Summary = strings.Replace(summary, "%s", change.Summary, 1)
	}
	return changes, nil
}

// checkAccountUnused returns a *StaysError if a block of any states names an account. names reports whether a held thing does.
func checkAccountUnused(held resource.Held, name string, declared resource.Declared, pruning resource.Pruning, names func(resource.Held) bool) error {
	needed := anyServer(databaseThing(held.Thing.Kind, name, "", ""))
	for thing, address := range declared.Needed(needed.Kind) {
		if thing == needed {
			return &resource.StaysError{Why: address + " needs it", Quietly: true}
		}
	}
	for _, other := range held.Neighbours() {
		if keeper := pruning.Keeper(other.Thing); keeper != "" && names(other) {
			return &resource.StaysError{Why: keeper + " needs it", Quietly: true}
		}
	}
	return nil
}

// stayingNeighbours returns the other things of a held thing's kind and server that are not taken back.
func stayingNeighbours(held resource.Held, pruning resource.Pruning) []resource.Held {
	return slices.DeleteFunc(held.Neighbours(), func(other resource.Held) bool {
		return other.Thing.Kind != held.Thing.Kind || pruning.IsGoing(other.Thing) || pruning.IsGone(other.Thing)
	})
}

const grantedOtherwise = "another block grants it too, or the server does so by itself"
