package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// pruner is the state of taking things back.
type pruner struct {
	// mu lets one thread prune at a time, and guards the rest.
	mu sync.Mutex
	// candidates are the orphans as they were known before the run's end, and early those of them that have had their turns then.
	candidates []*orphan
	hasLooked  bool
	early      map[resource.Thing]*orphan

	going, gone map[resource.Thing]bool
	keepers     map[resource.Thing]string
	// writers has the nodes that edit or claim each file, once that has been asked.
	writers map[string][]*graph.Node
	// implied has the files to whose writers those have been added that manage them by implication.
	implied    map[string]bool
	protectors []resource.Protector
	// leaving has the paths that the turn which is being planned will have removed.
	leaving map[string]bool
	// pending names, in a plan, the latest declared resource with changes.
	pending string
	// excess says why so many things may not go without consent, if they may not.
	excess string
	// results are those of the turns, and culprit the address of the first that has failed.
	results  []event.Result
	warnings []diag.Diagnostic
	culprit  string
	// ended are the things that those have brought to an end, such as a unit's process.
	ended map[resource.Thing]bool
	// strangers are the watchers that the states no longer declare, by key.
	strangers map[string]*stranger
}

func (p *pruner) IsGoing(t resource.Thing) bool { return p.going[t] }

func (p *pruner) IsGone(t resource.Thing) bool { return p.gone[t] }

func (p *pruner) Keeper(t resource.Thing) string { return p.keepers[t] }

func newPruner() pruner {
	return pruner{
		early: map[resource.Thing]*orphan{}, going: map[resource.Thing]bool{}, gone: map[resource.Thing]bool{},
		ended: map[resource.Thing]bool{}, strangers: map[string]*stranger{},
	}
}

// pruneAll decides the fate of every orphan, takes back those that may go, and refreshes their watchers.
func (r *runner) pruneAll(ctx context.Context, orphans []*orphan) {
	p := &r.owner.pruner
	p.mu.Lock()
	defer p.mu.Unlock()
	restraint := r.restraint(ctx)
	if restraint == "" {
		r.takeStock(orphans)
	}
	var due []*orphan
	for _, o := range orphans {
		switch {
		case o.fate != "":
		case restraint != "":
			o.decide(event.Stays, restraint)
			o.saysOnce = o.hold.Said
			o.isQuiet = o.hold.Said
		default:
			due = append(due, o)
		}
	}
	p.pending = r.forecast.latestChange()
	r.findPillars(ctx, due)
	for len(due) > 0 {
		count := 1
		for count < len(due) && r.goTogether(due[0], due[count]) {
			count++
		}
		if count > 1 && due[0].IsPath() {
			r.pruneTree(ctx, due[:count])
		} else {
			r.pruneTogether(ctx, due[:count])
		}
		due = due[count:]
	}
	if p.results != nil {
		r.refreshAfterPruning(ctx)
	}
}

// goTogether reports whether two orphans are packages, which share a transaction, or parts of a tree, which share a turn.
func (r *runner) goTogether(a, b *orphan) bool {
	if a.Thing.Kind == resource.Package {
		return b.Thing.Kind == resource.Package
	}
	return isPlainPart(a) && isPlainPart(b) && a.hold.Address == b.hold.Address && r.consentNeeded(a) == r.consentNeeded(b)
}

// pruneBefore takes back the files that watchers had, if those are about to be refreshed anyway. They then see all
// changes at once: a server may refuse a file under its new name for as long as the old one is there too.
func (r *runner) pruneBefore(ctx context.Context, watchers []*graph.Node) {
	if r.owner == nil || r.composite != nil || !r.prunes() {
		return
	}
	owed := map[string]bool{}
	for _, n := range watchers {
		if isUnit(n) && r.Journal.Debts(n.Key) != nil {
			owed[n.Key] = true
		}
	}
	if len(owed) == 0 {
		return
	}
	p := &r.owner.pruner
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.restraint(ctx) != "" {
		return
	}
	if register, err := r.owner.register(); err == nil && !p.hasLooked { // the run's end reports an error
		p.hasLooked = true
		p.candidates, _ = r.findOrphans(ctx, register, r.declarations(ctx))
		r.takeStock(p.candidates)
	}
	for _, o := range p.candidates {
		isWatched := slices.ContainsFunc(o.hold.Watchers, func(w journal.Watcher) bool { return owed[w.Key] })
		isFile := o.Thing.Path != "" || (o.IsPath() && o.Left != nil && o.Left.Kind != host.Directory)
		if o.fate != "" || !isWatched || !isFile || o.awaits != "" || r.whyWait(o) != "" || r.consentNeeded(o) != "" {
			continue
		}
		r.pruneTogether(ctx, []*orphan{o})
		if o.fate == event.Pruned || p.culprit != "" {
			p.early[o.Thing] = o
		}
	}
}

// pruneTogether gives their turns to those of some orphans that have anything to take back.
func (r *runner) pruneTogether(ctx context.Context, orphans []*orphan) {
	var (
		nodes []*graph.Node
		taken []*orphan
	)
	for _, o := range orphans {
		if n := r.prepare(ctx, o); n != nil {
			nodes = append(nodes, n)
			taken = append(taken, o)
		}
	}
	var over []*finished
	switch {
	case r.Plan:
		for _, n := range nodes {
			over = append(over, r.plan(ctx, r.begin(n)))
		}
	case len(nodes) == 1:
		over = append(over, r.apply(ctx, r.begin(nodes[0])))
	default:
		r.applyTogether(ctx, nodes, func(f *finished) { over = append(over, f) })
	}
	for i, f := range over {
		r.concludePruning(f, taken[i])
	}
}

// prepare returns the node for an orphan's turn, or else decides its fate.
func (r *runner) prepare(ctx context.Context, o *orphan) *graph.Node {
	p := &r.owner.pruner
	consent := r.consentNeeded(o)
	changes, err := r.proposeTakingBack(ctx, o)
	if stays, ok := errors.AsType[*resource.StaysError](err); ok && stays.MayPass && p.pending != "" {
		o.decide(event.Stays, stays.Why+" now, and goes if that is no longer so after "+p.pending)
		r.tell(r.close(r.begin(r.nodeOf(o, &takingBack{orphan: o})), ended(event.Deferred, o.reason)))
		return nil
	}
	if errors.Is(err, errGone) {
		err = r.Journal.RecordPruned(o.Owned) // an undo brings it back with the other
		if err == nil {
			o.decide(event.Pruned, "")
			p.gone[o.Thing] = true
			return nil
		}
	}
	if r.letStay(o, err) {
		return nil
	}
	if consent != "" && err == nil {
		r.holdBack(o, changes, consent)
		return nil
	}
	for i := range changes {
		if o.awaits != "" {
			changes[i].DeferReason = "it is pruned if " + o.awaits + " turns out not to declare it"
		}
		for _, thing := range slices.Concat(changes[i].Ends, changes[i].Retires) {
			p.ended[thing] = true
		}
	}
	back := &takingBack{runner: r, orphan: o, first: changes, err: err}
	return r.nodeOf(o, back)
}

// letStay decides an orphan's fate, if the error of its plan says that it stays.
func (r *runner) letStay(o *orphan, err error) bool {
	stays, ok := errors.AsType[*resource.StaysError](err)
	if !ok {
		return false
	}
	o.decide(event.Stays, stays.Why)
	// A run that may be a mistake forgets nothing.
	if stays.ForGood && r.consentNeeded(o) == "" && o.awaits == "" {
		o.fate = event.Left
	}
	o.saysOnce = stays.Quietly
	o.isQuiet = stays.Quietly && o.hold.Said
	r.owner.pruner.going[o.Thing] = false
	return true
}

func (r *runner) nodeOf(o *orphan, back resource.Resource) *graph.Node {
	n := r.afterAll(o.address)
	n.Resource = config.Undeclared(o.address, back)
	n.Range = hcl.Range{Filename: o.hold.File, Start: hcl.Pos{Line: o.hold.Line}}
	if o.Thing.Kind == resource.Unit {
		n.Thing = &o.Thing
	}
	n.Watchers = r.watchersLeft(o)
	return n
}

// proposeTakingBack returns the changes that take an orphan back, or a *StaysError.
func (r *runner) proposeTakingBack(ctx context.Context, o *orphan) ([]resource.Change, error) {
	p := &r.owner.pruner
	switch {
	case p.culprit != "" || host.Stopping(ctx):
		return nil, resource.Stays("%s", r.restraint(ctx))
	case r.whyWait(o) != "":
		return nil, resource.Stays("%s", r.whyWait(o))
	case whyLeft(o.Owned) != "":
		return nil, resource.StaysForGood("%s", whyLeft(o.Owned))
	case r.whyNeeded(o) != "":
		// An account that stays may still log in, which is worth saying each time.
		return nil, &resource.StaysError{Why: r.whyNeeded(o), Quietly: o.Thing.Kind != resource.User}
	}
	changes, err := r.planTakingBack(ctx, o)
	if errors.Is(err, host.ErrPending) {
		return []resource.Change{{Summary: "take back " + o.Name(), DeferReason: "it waits on an earlier change"}}, nil
	}
	if err != nil {
		return nil, err
	}
	if changes == nil && !o.Going {
		return nil, resource.StaysForGood("it is as it was found")
	}
	for _, protector := range r.protectors() {
		if err := protector.Protect(ctx, r.Host, o.Thing, changes, pruning{p, r}); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func (r *runner) protectors() []resource.Protector {
	p := &r.owner.pruner
	if p.protectors == nil {
		for _, kind := range r.Types {
			if protector, ok := r.blankOf(kind).(resource.Protector); ok {
				p.protectors = append(p.protectors, protector)
			}
		}
	}
	return p.protectors
}

// holdBack reports changes that wait for --allow-prune.
func (r *runner) holdBack(o *orphan, changes []resource.Change, why string) {
	o.decide(event.Stays, "pruning it waits for "+string(resource.AllowPrune)+", since "+why)
	t := r.begin(r.nodeOf(o, &takingBack{orphan: o}))
	t.sensitive = o.Sensitive
	held := ended(event.Deferred, o.reason)
	if r.Plan {
		held.made = r.describe(t, changes)
	}
	r.tell(r.close(t, held))
}

// tell reports the turn of a node that is none of the graph's.
func (r *runner) tell(f *finished) {
	p := &r.owner.pruner
	p.results = append(p.results, f.result)
	p.warnings = append(p.warnings, f.warnings...)
	if f.failed() {
		p.culprit = cmp.Or(p.culprit, f.result.Address)
	}
	r.emit(event.NewResult(&f.result))
}

// concludePruning gives the orphans of a turn their fates, and reports it.
func (r *runner) concludePruning(f *finished, orphans ...*orphan) {
	p := &r.owner.pruner
	var err error
	for _, o := range orphans {
		switch {
		case f.failed():
			o.decide(event.Stays, "pruning it has failed")
		case !f.isSettled() || f.result.Unbaked || f.waitsFor != "":
			o.decide(event.Stays, f.result.Reason)
		default:
			o.decide(event.Pruned, "")
			p.gone[o.Thing] = true
			err = cmp.Or(err, r.Journal.RecordPruned(o.Owned))
		}
	}
	for thing := range p.ended {
		err = errors.Join(err, r.Journal.Pay(r.Journal.Debts(thing.String())))
	}
	if err != nil {
		f.result.Status = event.Failed
		f.result.Error = err.Error()
	}
	r.tell(f)
}
