package run

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// A run keeps the record of what its set of states owns. Before a change it notes how each thing is found
// (holds.go). At its end it compares the record with what is declared (declared.go), and lists what is
// left over (orphans.go). With pruning, each of those then gets a turn in which it is taken back (prune.go).

// Whence says which states a run is of, and whether they are all that this host should have. Its JSON is a stored format.
type Whence struct {
	// Place is where they lie or were pushed from. A run without one owns nothing.
	Place string `json:"place,omitempty"`
	// IsOneFile means that they are one file of a directory which has more.
	IsOneFile bool `json:"one_file,omitempty"`
	// IsUnlisted means that their inventory does not know this host.
	IsUnlisted bool `json:"unlisted,omitempty"`
}

// Owning is what a run needs in order to own things.
type Owning struct {
	Whence
	// IsRoutine marks a run that nobody has asked for, of states that have been applied. It leaves what has been pruned and
	// then brought back. IsHeld means that it leaves some resources alone, and so prunes nothing.
	IsRoutine, IsHeld bool
	// Reload loads the states again, with other facts. It returns nil if they then have a fault.
	Reload func(facts map[string]json.RawMessage) *graph.Graph
	// LoadWatcher loads a watcher that the states no longer declare, so that it can be refreshed.
	LoadWatcher func(watcher resource.Declaration) (*config.Config, *graph.Graph)
}

// owner is the state of owning, which a run shares with the runners of its composites.
type owner struct {
	Owning
	// set is the name under which the states hold things.
	set string
	// register reads the record, and brings into it what the states have held under another name or before it began.
	register func() (*journal.Register, error)
	proofs   func() (*proofs, error)
	// isNew means that the record knew nothing of the states, and inherited has what they have taken over from unnamed ones.
	isNew     bool
	inherited map[resource.Thing]bool

	mu sync.Mutex
	// noted has the things that a change of this run was for, and added those that the states did not hold before it.
	noted, added map[resource.Thing]bool
	// parts are what the parts of composites have declared.
	parts []holding

	pruner pruner
}

func (r *runner) newOwner() *owner {
	if r.Owning.Place == "" {
		return nil
	}
	o := &owner{Owning: r.Owning, set: cmp.Or(r.Config.Name, r.Owning.Place), noted: map[resource.Thing]bool{}, added: map[resource.Thing]bool{}, pruner: newPruner()}
	o.proofs = sync.OnceValues(r.readProofs)
	o.register = sync.OnceValues(r.openRegister)
	return o
}

func (r *runner) prunes() bool { return r.Config.Prune || r.Prune }

func (r *runner) openRegister() (*journal.Register, error) {
	o := r.owner
	register, err := r.Journal.Register()
	if err != nil {
		return nil, err
	}
	sets := register.Sets()
	own, isKnown := sets[o.set]
	unnamed, wasUnnamed := sets[o.Place]
	o.isNew = !isKnown && !wasUnnamed
	if o.isNew {
		if err := r.seed(register); err != nil {
			return nil, err
		}
	}
	if !isKnown {
		own = r.setAsSeen()
		if wasUnnamed {
			own = unnamed
			own.Name = o.set
		}
	}
	if err := register.PutSet(own); err != nil {
		return nil, err
	}
	return register, r.inheritHolds(register)
}

// setAsSeen returns what this run has seen of the host.
func (r *runner) setAsSeen() journal.Set {
	return journal.Set{Name: r.owner.set, Facts: r.Config.FactsRead(), Groups: r.Config.Groups(), IsListed: r.Config.IsListed()}
}

// inheritHolds takes over what the states have held before they had a name, and what single files of them have.
func (r *runner) inheritHolds(register *journal.Register) error {
	o := r.owner
	if o.set != o.Place {
		o.inherited = map[resource.Thing]bool{}
		for _, owned := range register.All() {
			if owned.HoldOf(o.Place) != nil && owned.HoldOf(o.set) == nil {
				o.inherited[owned.Thing] = true
			}
		}
	}
	places := []string{o.Place}
	for _, name := range r.Config.RootFiles() {
		places = append(places, o.Place+"/"+name)
	}
	sets := register.Sets()
	for _, place := range places {
		if _, isSet := sets[place]; place != o.set && (isSet || (place == o.Place && o.isNew && len(o.inherited) > 0)) {
			if err := register.EndSet(place, o.set); err != nil {
				return err
			}
		}
	}
	return nil
}

// closeRecord brings the record up to date, prunes, and adds to the report what is no longer declared.
func (r *runner) closeRecord(ctx context.Context, report *event.Report) error {
	declared := r.declarations(ctx)
	memoKey := "what is owned by " + r.owner.set
	digest := r.digestOf(declared)
	memo, _ := r.Journal.Memo(memoKey) // without it, the record is read
	if r.Host.Untouched() && string(memo) == string(r.agreement(digest)) {
		return nil
	}
	register, err := r.owner.register()
	if err != nil {
		return err
	}
	if register.Damage != nil {
		report.Diagnostics = append(report.Diagnostics, diag.Diagnostic{
			Severity: diag.Warning, Summary: "A thing has been lost from the record of what is owned", Detail: register.Damage.Error(),
		})
	}
	if !r.Plan {
		if err := r.updateHolds(ctx, register, declared); err != nil {
			return err
		}
	}
	orphans, err := r.findOrphans(ctx, register, declared)
	if err != nil {
		return err
	}
	r.pruneAll(ctx, orphans)
	report.Orphans = r.describeOrphans(orphans)
	if r.Plan {
		return nil
	}
	if err := r.recordFates(register, orphans); err != nil {
		return err
	}
	if err := register.Flush(); err != nil || len(orphans) > 0 || declared.isInDoubt() {
		return err
	}
	return r.Journal.SetMemo(memoKey, r.agreement(digest))
}

// agreement is a memo which says that the record, as it is now, has just what is declared. While that
// holds, a run without changes need not read it.
func (r *runner) agreement(digest string) json.RawMessage {
	return resource.Encode(digest + " " + r.Journal.RegisterStamp())
}

// blank returns a resource of the named type with no arguments set, or nil.
func (r *runner) blank(name string) resource.Resource {
	for _, kind := range r.Types {
		if kind.Name == name {
			return r.blankOf(kind)
		}
	}
	return nil
}

func (r *runner) blankOf(kind *resource.Type) resource.Resource {
	blank := kind.New().Resource()
	if considerate, ok := blank.(resource.Considerate); ok {
		considerate.SetDeclared(r.Graph.Declared(r.afterAll("")))
	}
	return blank
}

// afterAll returns a node that is none of the graph's, and comes after them all.
func (r *runner) afterAll(key string) *graph.Node {
	return &graph.Node{Key: key, Position: len(r.Graph.Nodes)}
}
