package run

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// ledger finds the nodes that debts belong to. It does not change during a run.
type ledger struct {
	byKey, byAddress map[string]*graph.Node
	// strays are the keys of earlier debts that no node has, with the fingerprint of each.
	strays map[string]string
}

func newLedger(g *graph.Graph, j *journal.Journal) ledger {
	l := ledger{byKey: map[string]*graph.Node{}, byAddress: map[string]*graph.Node{}, strays: map[string]string{}}
	for _, n := range g.Nodes {
		if !n.Off {
			l.byKey[n.Key] = n
			l.byAddress[n.Address] = n
		}
	}
	for _, key := range j.Keys() {
		if l.byKey[key] == nil {
			l.strays[key] = j.Debts(key)[0].Fingerprint
		}
	}
	return l
}

func fingerprint(n *graph.Node) string {
	if recognisable, ok := n.Early.(resource.Fingerprinter); ok && !n.IsLate() {
		return recognisable.Fingerprint()
	}
	return ""
}

// owed returns what a resource is owed, also under a name or a label that it once had, and under its
// address from a run in which its thing was not known at load.
func (r *runner) owed(ctx context.Context, n *graph.Node) ([]journal.Debt, error) {
	debts := r.Journal.Debts(n.Key)
	if _, refreshes := n.Early.(resource.Refresher); refreshes {
		debts = append(debts, r.passedOn...)
	}
	if len(r.ledger.strays) == 0 {
		return debts, nil
	}
	otherKeys := []string{n.Address}
	if aliased, ok := n.Early.(resource.Aliased); ok {
		aliases, err := aliased.Aliases(ctx, r.Host)
		if err != nil {
			return nil, err
		}
		for _, alias := range aliases {
			otherKeys = append(otherKeys, alias.String())
		}
	}
	own := fingerprint(n)
	for key, theirs := range r.ledger.strays {
		if (own != "" && theirs == own) || slices.Contains(otherKeys, key) {
			debts = append(debts, r.Journal.Debts(key)...)
		}
	}
	slices.SortStableFunc(debts, func(a, b journal.Debt) int { return cmp.Compare(a.Change, b.Change) })
	return debts, nil
}

// intent says what a turn's changes will owe. Each debt starts as a copy of template.
func (r *runner) intent(t *turn, changes []resource.Change, template journal.Debt) journal.Intent {
	paths := journal.PathsOf(targetsOf(changes))
	template.Cause = t.node.Address
	template.Paths = paths
	return journal.Intent{Debts: debtsTo(watchersOf(r.sourcesOf(t, changes)), template), Paths: paths, Secret: t.sensitive}
}

// sourcesOf returns the nodes whose watchers a turn's changes concern: its own, and those that share a claim with it.
func (r *runner) sourcesOf(t *turn, changes []resource.Change) []*graph.Node {
	if len(changes) > 0 && !slices.ContainsFunc(changes, func(c resource.Change) bool { return !c.Inert }) {
		return nil
	}
	made := map[resource.Thing]bool{}
	for _, change := range changes {
		for _, thing := range change.Makes {
			made[thing] = true
		}
	}
	sources := []*graph.Node{t.node}
	for _, claim := range t.node.Claims {
		if t.node.Lane != resource.Packages || made[claim.Thing] { // only packages change one claim at a time
			sources = append(sources, r.Graph.Claimants(claim.Thing)...)
		}
	}
	return sources
}

// watchersOf returns the edges to the watchers of nodes.
func watchersOf(nodes []*graph.Node) []graph.Edge {
	var edges []graph.Edge
	seen := map[*graph.Node]bool{}
	for _, n := range nodes {
		if !seen[n] {
			seen[n] = true
			edges = append(edges, owingEdges(n)...)
		}
	}
	return edges
}

// owingEdges returns the edges along which a change of n owes something. An argument of the watcher's
// own, such as reload_on, takes the place of a plain watch on the same node.
func owingEdges(n *graph.Node) []graph.Edge {
	hasOwn := map[*graph.Node]bool{}
	for _, edge := range n.Watchers {
		if edge.Kind == config.Watch && !isPlainWatch(edge) {
			hasOwn[edge.Node] = true
		}
	}
	var edges []graph.Edge
	for _, edge := range n.Watchers {
		_, refreshes := edge.Node.Early.(resource.Refresher)
		if _, isComposite := edge.Node.Early.(resource.Composite); isComposite {
			refreshes = true
		}
		replaced := isPlainWatch(edge) && hasOwn[edge.Node]
		if !edge.Node.Off && (edge.Kind == config.OnChanges || (refreshes && !replaced)) {
			edges = append(edges, edge)
		}
	}
	return edges
}

func isPlainWatch(e graph.Edge) bool { return e.Why == "watch" || e.Why == "watch_in" }

func mayRollBack(e graph.Edge) bool { return e.Kind != config.OnChanges && e.Node.Traits.RollsBack }

// debtsTo makes one debt like template for each edge, leaving out repeats.
func debtsTo(edges []graph.Edge, template journal.Debt) []journal.Debt {
	type identity struct{ key, via, gate string }
	var debts []journal.Debt
	seen := map[identity]bool{}
	for _, edge := range edges {
		debt := debtTo(edge, template)
		if id := (identity{key: debt.Key, via: debt.Via, gate: debt.Gate}); !seen[id] {
			seen[id] = true
			debts = append(debts, debt)
		}
	}
	return debts
}

func debtTo(edge graph.Edge, debt journal.Debt) journal.Debt {
	debt.Thing = edge.Node.Thing
	debt.Key = edge.Node.Key
	debt.Watcher = edge.Node.Address
	debt.Fingerprint = fingerprint(edge.Node)
	debt.Gate = edge.Gate
	debt.OnChanges = edge.Kind == config.OnChanges
	debt.Via = edge.Why
	if debt.OnChanges || isPlainWatch(edge) {
		debt.Via = string(edge.Kind)
	}
	if !mayRollBack(edge) {
		debt.Before = nil
	}
	return debt
}

// watchers returns those that debts are owed to, as a run's record keeps them.
func (r *runner) watchers(debts []journal.Debt) (all []journal.Watcher) {
	for _, debt := range debts {
		n := r.ledger.byKey[debt.Key]
		if n == nil {
			n = r.owner.pruner.strangers[debt.Key].graph.Nodes[0]
		}
		all = append(all, watcherOf(n, debt))
	}
	return all
}

func watcherOf(n *graph.Node, debt journal.Debt) journal.Watcher {
	w := journal.Watcher{Debt: debt}
	w.Paths = nil
	w.Before = nil
	if alone, ok := n.Early.(resource.Standalone); ok && !debt.OnChanges {
		w.Standalone = alone.Standalone()
	}
	return w
}

// tellOfRefresh calls Refreshing for a turn that is about to make its changes.
func (r *runner) tellOfRefresh(t *turn) {
	if r.Refreshing == nil {
		return
	}
	var paths []string
	for _, debt := range t.debts {
		paths = append(paths, debt.Paths...)
	}
	var again *resource.Declaration
	switch watcher := t.resource.(type) {
	case resource.Standalone:
		again = watcher.Standalone()
	case resource.Repeatable:
		if !t.sensitive {
			again = watcher.Repetition(t.node.Address)
		}
	}
	if again != nil && paths != nil {
		r.Refreshing(Refresh{Paths: paths, Watcher: *again})
	}
}

// settle clears the debts of a turn that succeeded, unless what would pay them was held back.
// In a bake it also notes what the changes that were left out will owe.
func (r *runner) settle(ctx context.Context, t *turn, o outcome) error {
	// A boot starts a service before a clone's first run can, and that run would then see no change.
	if o.live() != nil && o.changes() == nil {
		if err := r.oweToClones(owingEdges(t.node), t.node); err != nil {
			return err
		}
	}
	if t.debts == nil || r.rebootFor() == t.node.Address {
		return nil
	}
	if o.withheld() != nil {
		return r.settleSome(ctx, t, o)
	}
	if o.live() != nil { // its gates must be open again when the rest can be done
		return r.Journal.Pay(paidByBoot(t.debts))
	}
	return errors.Join(r.vouch(t, t.debts), r.Journal.Pay(t.debts))
}

func (r *runner) vouch(t *turn, debts []journal.Debt) error {
	if !t.node.Traits.RollsBack || r.Plan || r.Baking {
		return nil
	}
	return r.Journal.Vouch(t.node.Key, debts)
}

// settleSome clears the debts that did not need the change which was held back, such as those that a reload has answered.
func (r *runner) settleSome(ctx context.Context, t *turn, o outcome) error {
	var answered, waiting []journal.Debt
	awaited := map[string]bool{}
	for _, debt := range t.debts {
		if debt.OnChanges { // its gate must be open again when the change can be made
			continue
		}
		changes, err := r.changesFor(ctx, t, []journal.Debt{debt})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(changes, func(c resource.Change) bool { return c.Consent != "" }) {
			answered = append(answered, debt)
			continue
		}
		waiting = append(waiting, debt)
		for _, path := range debt.Paths {
			awaited[path] = true
		}
	}
	// A file with a change that still waits has not been seen to work.
	proven := slices.DeleteFunc(slices.Clone(answered), func(d journal.Debt) bool {
		return slices.ContainsFunc(d.Paths, func(path string) bool { return awaited[path] })
	})
	// One change may owe both a reload and a restart, and is paid as a whole.
	answered = slices.DeleteFunc(answered, func(d journal.Debt) bool {
		return slices.ContainsFunc(waiting, func(other journal.Debt) bool { return other.Change == d.Change })
	})
	err := errors.Join(r.vouch(t, proven), r.Journal.Pay(answered))
	if o.withheld()[0].Meanwhile != nil {
		err = errors.Join(err, r.Journal.Ease(t.debts))
	}
	return err
}

// unpaid lists what is still owed at the end of the run, and why.
func (r *runner) unpaid() []event.Owed {
	all := []event.Owed{}
	for _, key := range r.Journal.Keys() {
		debts := r.Journal.Debts(key)
		owed := event.Owed{Address: debts[len(debts)-1].Watcher, Thing: key}
		for _, debt := range debts {
			owed.Causes = append(owed.Causes, debt.Cause)
		}
		slices.Sort(owed.Causes)
		owed.Causes = slices.Compact(owed.Causes)

		owed.Reason = "these states do not declare it; if it is gone for good, use --forget"
		if n := cmp.Or(r.ledger.byKey[key], r.ledger.byAddress[key]); n != nil {
			owed.Address = n.Address
			owed.Reason = r.whyUnpaid(n)
		}
		all = append(all, owed)
	}
	return all
}

func (r *runner) whyUnpaid(n *graph.Node) string {
	f := r.finishedTurn(n)
	switch {
	case f == nil:
		return "it is not part of this run"
	case f.failed():
		return "it failed"
	case r.rebootFor() != "":
		return "the machine is about to reboot"
	case f.waitsFor != "":
		return "it waits for " + string(f.waitsFor)
	case f.result.Reason != "":
		return "it was passed over: " + f.result.Reason
	}
	return "the change came after its turn"
}
