package run

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"trueup/engine/internal/config"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// orphan is a thing that the states hold, and no longer declare.
type orphan struct {
	journal.Owned
	hold journal.Hold
	// address is that of its turn.
	address string
	// fate is empty until it has been decided.
	fate   event.Fate
	reason string
	// isQuiet keeps it out of the report, and saysOnce out of later ones.
	isQuiet, saysOnce bool
	// awaits names, in a plan, a deferred block that may turn out to declare it.
	awaits string
	// pillar names a unit that it belongs with, and that cannot be stopped yet.
	pillar string
	// whole is the file that it is in, if that is an orphan too.
	whole *orphan
	// isInTree means that it shares a turn with other parts of its tree, which sees to what follows from them all.
	isInTree bool
}

func (o *orphan) decide(fate event.Fate, reason string) {
	o.fate = fate
	o.reason = reason
}

// forget has it dropped from the record without a word.
func (o *orphan) forget() {
	o.fate = event.Left
	o.isQuiet = true
}

// findOrphans returns what is no longer declared, in the order in which it would be taken back. Those
// that are sure to stay have their fate.
func (r *runner) findOrphans(ctx context.Context, register *journal.Register, declared *declarations) ([]*orphan, error) {
	if r.owner.IsOneFile && r.Config.Name != "" { // the other files declare the rest
		return nil, nil
	}
	var orphans []*orphan
	r.owner.mu.Lock()
	noted := maps.Clone(r.owner.noted)
	r.owner.mu.Unlock()
	kept := r.keptAddresses()
	for _, owned := range register.All() {
		hold := owned.HoldOf(r.owner.set)
		if _, isNoted := noted[owned.Thing]; hold == nil || isNoted || declared.has(owned) {
			continue
		}
		if o := r.owner.pruner.early[owned.Thing]; o != nil {
			orphans = append(orphans, o)
			continue
		}
		o := &orphan{Owned: owned, hold: *hold}
		if r.isUndecidable(o, declared) {
			continue
		}
		isWithin := func(outer string) bool { return config.IsWithin(hold.Address, outer) }
		o.Disowned = o.Disowned || hold.Keep || slices.ContainsFunc(kept, isWithin) || declared.spares(o)
		r.examine(ctx, o)
		orphans = append(orphans, o)
	}
	slices.SortStableFunc(orphans, compareOrphans)
	orderLayers(orphans)
	nameOrphans(orphans)
	return orphans, r.findDoubts(ctx, register, declared, orphans)
}

// keptAddresses lists the blocks that are off, and have keep = true.
func (r *runner) keptAddresses() (addresses []string) {
	for _, n := range r.Graph.Nodes {
		if n.Off && n.Keep {
			addresses = append(addresses, n.Address)
		}
	}
	return addresses
}

// isUndecidable reports whether a block that this run cannot see into may still declare the thing.
func (r *runner) isUndecidable(o *orphan, declared *declarations) bool {
	for _, n := range declared.unknown {
		if config.IsWithin(o.hold.Address, n.Address) || config.IsWithin(n.Address, o.hold.Address) {
			return true
		}
	}
	address := declared.mayHave(o.Owned)
	if address == "" {
		return false
	}
	f := r.finishedTurn(r.ledger.byAddress[address])
	if r.Plan && r.prunes() && f != nil && (f.result.Status == event.Deferred || f.result.Status == event.Changed) {
		o.awaits = address
	}
	return o.awaits == ""
}

// examine decides the fate of an orphan that is not for this run to take back, whatever its settings.
func (r *runner) examine(ctx context.Context, o *orphan) {
	if o.Disowned {
		o.forget()
		return
	}
	// One that cannot be seen is listed, and fails if it is to be pruned.
	if !o.Going && !r.isLeftOver(ctx, o) {
		o.forget()
		return
	}
	for _, other := range o.Holds {
		if other.Set != o.hold.Set && other.Dropped == "" {
			o.decide(event.Left, fmt.Sprintf("%s of %s declares it too", other.Address, other.Set))
		}
	}
}

// compareOrphans puts what was dropped earlier first, and otherwise reverses the order of the last run that
// declared them. Packages follow the rest, in one transaction. Directories come last, and the deepest first, since only an empty one goes.
func compareOrphans(a, b *orphan) int {
	depth := func(o *orphan) int {
		if o.Thing.Kind == resource.Package {
			return math.MaxInt - 1
		}
		if o.Left == nil || o.Left.Kind != host.Directory {
			return math.MaxInt
		}
		return len(o.Thing.Name)
	}
	const thisRun = "~" // which sorts after any id
	return cmp.Or(
		cmp.Compare(depth(b), depth(a)),
		cmp.Compare(cmp.Or(a.hold.Dropped, thisRun), cmp.Or(b.hold.Dropped, thisRun)),
		cmp.Compare(b.hold.Order, a.hold.Order),
		cmp.Compare(b.hold.Rank, a.hold.Rank),
	)
}

// nameOrphans gives each an address that no other has.
func nameOrphans(orphans []*orphan) {
	count := map[string]int{}
	for _, o := range orphans {
		if !o.isQuiet {
			count[o.hold.Address]++
		}
	}
	for _, o := range orphans {
		if o.address != "" {
			continue
		}
		o.address = "orphan." + o.hold.Address
		if count[o.hold.Address] > 1 {
			o.address += fmt.Sprintf("[%q]", o.shortName())
		}
	}
}

func (o *orphan) shortName() string {
	if o.IsPath() {
		return o.Thing.Name
	}
	return o.Name()
}

// findDoubts notes, for each thing that has just been dropped, whether anything but the states has dropped it.
func (r *runner) findDoubts(ctx context.Context, register *journal.Register, declared *declarations, orphans []*orphan) error {
	last := register.Sets()[r.owner.set]
	doubt := r.doubter(ctx, last, declared)
	for _, o := range orphans {
		if o.hold.Dropped != "" || o.fate != "" || o.awaits != "" {
			continue
		}
		o.hold.Doubt = doubt(o)
		if r.Plan || r.owner.IsUnlisted {
			continue
		}
		o.hold.Dropped = r.Journal.RunID()
		*o.HoldOf(o.hold.Set) = o.hold
		if err := register.Put(o.Owned); err != nil {
			return err
		}
	}
	return nil
}

// doubter returns a function that says why an orphan may be a mistake, or returns "".
func (r *runner) doubter(ctx context.Context, last journal.Set, declared *declarations) func(*orphan) string {
	var changed []string
	for name, now := range r.Config.FactsRead() {
		if was, isKnown := last.Facts[name]; isKnown && !bytes.Equal(was, now) {
			changed = append(changed, name)
		}
	}
	slices.Sort(changed)
	withOldFacts := sync.OnceValue(func() *declarations {
		g := r.owner.Reload(last.Facts)
		if g == nil {
			return nil
		}
		d := &declarations{index: map[resource.Thing]int{}}
		s := r.newSurveyor()
		for _, n := range g.Nodes {
			if !n.Off {
				d.add(s.holdingsOf(ctx, n, n.Early, n.Known))
			}
		}
		return d
	})
	isHeir := sync.OnceValue(func() bool {
		return slices.ContainsFunc(declared.all, func(h holding) bool { return r.owner.inherited[h.Thing] })
	})
	return func(o *orphan) string {
		switch {
		case !slices.Equal(slices.Sorted(slices.Values(last.Groups)), slices.Sorted(slices.Values(r.Config.Groups()))):
			return "the host's groups have changed"
		case last.IsListed && !r.Config.IsListed() && !r.Baking:
			return "the host had values from an inventory, and is in none now"
		case changed != nil && (withOldFacts() == nil || withOldFacts().has(o.Owned) || withOldFacts().mayHave(o.Owned) != ""):
			return "only " + strings.Join(changed, ", ") + " has changed"
		case r.owner.inherited[o.Thing] && !isHeir():
			return "the unnamed states that lay here before have nothing in common with these"
		}
		return ""
	}
}

// describeOrphans lists them for the report.
func (r *runner) describeOrphans(orphans []*orphan) []event.Orphan {
	all := []event.Orphan{}
	for _, o := range orphans {
		if !o.isQuiet {
			all = append(all, event.Orphan{
				Address: o.hold.Address, Thing: r.scrub(o.Name()), Provenance: string(o.Provenance), Fate: o.fate, Reason: r.scrub(o.reason),
			})
		}
	}
	return all
}

// recordFates drops from the record what has gone or is left for good, and notes what the states have seen of the host.
func (r *runner) recordFates(register *journal.Register, orphans []*orphan) error {
	if r.owner.IsUnlisted {
		return nil
	}
	for _, o := range orphans {
		if err := r.recordFate(register, o); err != nil {
			return err
		}
	}
	if r.owner.IsOneFile && r.Config.Name != "" {
		return nil
	}
	return register.PutSet(r.setAsSeen())
}

func (r *runner) recordFate(register *journal.Register, o *orphan) error {
	now, _ := register.Get(o.Thing)
	hold := now.HoldOf(r.owner.set)
	switch {
	case hold == nil:
		return nil
	case o.fate == event.Stays:
		hold.Said = o.saysOnce
		return register.Put(now)
	case o.fate == event.Left:
		now.Disowned = o.Disowned
		return register.Release(now, r.owner.set)
	case r.isStillOwed(o): // a rollback may have brought it back, and else the next run finishes
		return nil
	}
	return register.Forget(o.Thing)
}
