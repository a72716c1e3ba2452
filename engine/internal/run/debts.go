package run

import (
	"cmp"
	"context"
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
	if anonymous, ok := n.Early.(resource.Anonymous); ok && !n.Late {
		return anonymous.Fingerprint()
	}
	return ""
}

// owed returns what the resource is owed, also under a name or a label that it once had.
func (t *turn) owed(ctx context.Context) ([]journal.Debt, error) {
	debts := t.Journal.Debts(t.node.Key)
	if len(t.ledger.strays) == 0 {
		return debts, nil
	}
	var aliases []resource.Thing
	if aliased, ok := t.node.Early.(resource.Aliased); ok {
		var err error
		aliases, err = aliased.Aliases(ctx, t.Host)
		if err != nil {
			return nil, err
		}
	}
	own := fingerprint(t.node)
	for key, print := range t.ledger.strays {
		if (own != "" && print == own) || slices.ContainsFunc(aliases, func(a resource.Thing) bool { return a.String() == key }) {
			debts = append(debts, t.Journal.Debts(key)...)
		}
	}
	slices.SortStableFunc(debts, func(a, b journal.Debt) int { return cmp.Compare(a.Change, b.Change) })
	return debts, nil
}

// intent says what the turn's changes will owe.
func (t *turn) intent(before []journal.Snapshot) journal.Intent {
	var paths []string
	made := map[resource.Thing]bool{}
	for _, change := range t.changes {
		for _, file := range change.Files {
			paths = append(paths, file.Path)
		}
		for _, thing := range change.Makes {
			made[thing] = true
		}
	}
	sources := []*graph.Node{t.node}
	for _, claim := range t.node.Claims {
		if t.node.Lane != resource.Packages || made[claim.Thing] { // only packages change one claim at a time
			sources = append(sources, t.Graph.Claimants(claim.Thing)...)
		}
	}
	template := journal.Debt{Cause: t.node.Address, Paths: paths, Before: before, Unsure: t.unsure != ""}
	return journal.Intent{Debts: debtsTo(watchersOf(sources), template), Paths: paths, Secret: t.sensitive}
}

// watchersOf returns the edges to the watchers of nodes. An argument of the watcher's own, such as
// reload_on, takes the place of a plain watch on the same node.
func watchersOf(nodes []*graph.Node) []graph.Edge {
	var edges []graph.Edge
	seen := map[*graph.Node]bool{}
	for _, n := range nodes {
		if seen[n] {
			continue
		}
		seen[n] = true
		special := map[*graph.Node]bool{}
		for _, edge := range n.Watchers {
			special[edge.Node] = special[edge.Node] || (edge.Kind == config.Watch && !isPlainWatch(edge))
		}
		for _, edge := range n.Watchers {
			_, refreshes := edge.Node.Early.(resource.Refresher)
			if edge.Kind == config.OnChanges || (refreshes && (!special[edge.Node] || !isPlainWatch(edge))) {
				edges = append(edges, edge)
			}
		}
	}
	return edges
}

func isPlainWatch(e graph.Edge) bool { return e.Why == "watch" || e.Why == "watch_in" }

// debtsTo makes one debt like template for each edge, leaving out repeats.
func debtsTo(edges []graph.Edge, template journal.Debt) []journal.Debt {
	var debts []journal.Debt
	seen := map[[3]string]bool{}
	for _, edge := range edges {
		debt := template
		debt.Key = edge.Node.Key
		debt.Watcher = edge.Node.Address
		debt.Fingerprint = fingerprint(edge.Node)
		debt.Via = edge.Why
		debt.Gate = edge.Gate
		debt.OnChanges = edge.Kind == config.OnChanges
		if debt.OnChanges || isPlainWatch(edge) {
			debt.Via = string(edge.Kind)
		}
		if debt.OnChanges || !rollsBack(edge.Node.Early) {
			debt.Before = nil
		}
		if id := [3]string{debt.Key, debt.Via, debt.Gate}; !seen[id] {
			seen[id] = true
			debts = append(debts, debt)
		}
	}
	return debts
}

// watchers returns those that debts are owed to, as a run's record keeps them.
func (r *runner) watchers(debts []journal.Debt) (all []journal.Watcher) {
	for _, debt := range debts {
		w := journal.Watcher{Debt: debt}
		if alone, ok := r.ledger.byKey[debt.Key].Early.(resource.Standalone); ok && !debt.OnChanges {
			w.Block = alone.Block()
		}
		w.Paths = nil
		w.Before = nil
		all = append(all, w)
	}
	return all
}

func rollsBack(r resource.Resource) bool {
	rollbacker, ok := r.(resource.Rollbacker)
	return ok && rollbacker.RollsBack()
}

// settle clears the debts of a turn that succeeded, unless what would pay them was held back.
func (t *turn) settle() error {
	if t.withheld != nil || t.debts == nil || t.rebootFor() == t.node.Address {
		return nil
	}
	if rollsBack(t.res) && !t.Plan && !t.Host.IsImage() {
		if err := t.Journal.Vouch(t.node.Key, t.debts); err != nil {
			return err
		}
	}
	return t.Journal.Pay(t.debts)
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

		switch n := r.ledger.byKey[key]; {
		case n == nil:
			owed.Reason = "these states do not declare it; if it is gone for good, use --forget"
		case !r.selected[n]:
			owed.Address = n.Address
			owed.Reason = "it is not part of this run"
		default:
			owed.Address = n.Address
			owed.Reason = r.outcome(n).whyUnpaid()
		}
		all = append(all, owed)
	}
	return all
}

func (t *turn) whyUnpaid() string {
	switch {
	case t.err != nil:
		return "it failed"
	case t.rebootFor() != "":
		return "the machine is about to reboot"
	case t.withheld != nil:
		return "it waits for " + string(t.withheld[0].Consent)
	case t.result.Reason != "":
		return "it was passed over: " + t.result.Reason
	}
	return "the change came after its turn"
}
