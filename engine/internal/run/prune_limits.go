package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"trueup/engine/internal/config"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A mistake must not empty a machine. These decide what a run may not prune.

// restraint says why nothing is to be pruned, or returns "".
func (r *runner) restraint(ctx context.Context) string {
	switch {
	case !r.prunes():
		return "pruning is off"
	case r.IsPartial():
		return "nothing is pruned under --target, --tag or --exclude"
	case r.owner.IsOneFile:
		return "nothing is pruned for one file of a directory"
	case r.owner.IsUnlisted:
		return "nothing is pruned on a host that the inventory does not list"
	case r.owner.IsHeld:
		return "nothing is pruned while a watch leaves resources alone or gives way to an apply"
	case host.Stopping(ctx) || ctx.Err() != nil:
		return "the run was interrupted"
	case r.rebootFor() != "":
		return "it is pruned after the reboot"
	case r.owner.pruner.culprit != "":
		return "nothing is pruned after a failure, and " + r.owner.pruner.culprit + " has failed"
	}
	for _, n := range r.Graph.Nodes {
		f := r.finishedTurn(n)
		_, isComposite := n.Early.(resource.Composite)
		switch {
		case f != nil && f.failed():
			return "nothing is pruned after a failure, and " + n.Address + " has failed"
		case f != nil && f.blocked():
			return "nothing is pruned while " + n.Address + " is yet to run"
		case n.Unshaped || (isComposite && !f.isSettled()):
			return "nothing is pruned while it is not known what " + n.Address + " declares"
		}
	}
	return ""
}

// takeStock notes which orphans are to go, and whether those are too many.
func (r *runner) takeStock(orphans []*orphan) {
	const minimum = 10
	p := &r.owner.pruner
	// The files of a tree count one by one only while its block is there to have lost them.
	counts := func(o journal.Owned, address string) bool { return !o.Part || r.ledger.byAddress[address] != nil }
	register, _ := r.owner.register() // it has been read
	all := register.All()
	p.keepers = r.findKeepers(all, orphans)
	taken := 0
	for _, o := range orphans {
		if (o.fate != "" && o.fate != event.Pruned) || whyLeft(o.Owned) != "" {
			continue
		}
		p.going[o.Thing] = r.whyWait(o) == "" && r.whyNeeded(o) == ""
		isAsFound := o.Way == resource.PutBack && o.Before != nil && o.Left.Fits(*o.Before) && !o.AttrsOnly
		if counts(o.Owned, o.hold.Address) && !isAsFound && !o.hold.Said && o.awaits == "" {
			taken++
		}
	}
	if taken > minimum {
		r.owner.mu.Lock()
		defer r.owner.mu.Unlock()
		total := 0
		for _, o := range all {
			// What this run has added does not count, as a plan cannot count it.
			if hold := o.HoldOf(r.owner.set); hold != nil && counts(o, hold.Address) && !r.owner.added[o.Thing] {
				total++
			}
		}
		if 4*taken > total {
			p.excess = fmt.Sprintf("%d of the %d things that these states own would go", taken, total)
		}
	}
	for _, o := range orphans {
		p.going[o.Thing] = p.going[o.Thing] && r.consentNeeded(o) == ""
	}
}

// findKeepers returns, for Pruning.Keeper, what other sets hold and what is kept.
func (r *runner) findKeepers(all []journal.Owned, orphans []*orphan) map[resource.Thing]string {
	keepers := map[resource.Thing]string{}
	for _, o := range all {
		for _, hold := range o.Holds {
			if hold.Set != r.owner.set && hold.Dropped == "" {
				keepers[o.Thing] = hold.Address + " of " + hold.Set
			}
		}
	}
	for _, o := range orphans {
		if o.Disowned {
			keepers[o.Thing] = o.hold.Address + ", which is kept,"
		}
	}
	return keepers
}

// findPillars notes the units that cannot be stopped yet, so that they do not lose what they run on.
func (r *runner) findPillars(ctx context.Context, orphans []*orphan) {
	p := &r.owner.pruner
	var pillars []*orphan
	for _, o := range orphans {
		if o.Thing.Kind != resource.Unit || r.whyWait(o) != "" || r.whyNeeded(o) != "" {
			continue
		}
		_, err := r.proposeTakingBack(ctx, o)
		if stays, ok := errors.AsType[*resource.StaysError](err); ok && !stays.ForGood {
			pillars = append(pillars, o)
		}
	}
	for _, pillar := range pillars {
		module := config.OutermostModule(pillar.hold.Address)
		for _, o := range orphans {
			isWatched := slices.ContainsFunc(o.hold.Watchers, func(w journal.Watcher) bool { return w.Key == pillar.Thing.String() })
			isBeside := module != "" && config.IsWithin(o.hold.Address, module)
			if (isWatched || isBeside) && o.Way != resource.Revoke && !slices.Contains(pillars, o) {
				o.pillar = pillar.Thing.Name
				p.going[o.Thing] = false
			}
		}
	}
}

// consentNeeded says why an orphan may not be pruned without --allow-prune, if this run lacks that.
func (r *runner) consentNeeded(o *orphan) string {
	if slices.Contains(r.Allow, resource.AllowPrune) {
		return ""
	}
	return cmp.Or(o.hold.Doubt, r.owner.pruner.excess)
}

// whyLeft says why a thing is never taken back, by what the record has of it, or returns "".
func whyLeft(o journal.Owned) string {
	switch {
	case o.Way == resource.Leave:
		return cmp.Or(o.Why, "it holds data")
	case o.Way == resource.Revoke || o.Provenance == resource.Made:
		return ""
	case o.Provenance == resource.Unproven && (o.Way != resource.PutBack || o.Was == nil):
		return "it is not known whether trueup made it, or how it was before"
	case o.Way == resource.Remove || o.Way == resource.RemoveIfEmpty:
		return "trueup did not make it"
	}
	return ""
}

// whyWait says why this run cannot be sure that a thing is meant to go, or returns "".
func (r *runner) whyWait(o *orphan) string {
	if o.pillar != "" {
		return "it goes with " + o.pillar + ", which stays"
	}
	if r.owner.IsRoutine && o.Going {
		return "an undo or a rollback has brought it back, so it waits for an apply"
	}
	n := r.ledger.byAddress[o.hold.Address]
	if n == nil {
		return ""
	}
	if f := r.finishedTurn(n); f == nil || f.result.Status == event.Skipped {
		return n.Address + " has been skipped"
	}
	return ""
}

// whyNeeded names a declared resource that depends on a thing.
func (r *runner) whyNeeded(o *orphan) string {
	for _, thing := range []resource.Thing{o.Thing, resource.Path.Named(o.Written)} {
		if address := r.Graph.Dependant(thing); address != "" {
			return address + " needs it"
		}
	}
	return ""
}
