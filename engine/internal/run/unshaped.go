package run

import (
	"context"
	"slices"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/resource"
)

// A block whose when, for_each or path depends on a clone's facts has no edges in a bake, so the
// journal cannot note what it is owed. The bake keeps a memo of what has changed instead, and the
// first run that can tell the block's shape turns that into debts. A block that is off in the bake
// counts as one of these, since it may be on in a clone, as with when = fact.mode == "live".

const unshapedKey = "the blocks that a bake could not shape"

// unshapedMemo is a stored format. Both lists are sorted.
type unshapedMemo struct {
	// Blocks holds the addresses of the unshaped blocks, without the keys of for_each.
	Blocks []string `json:"blocks"`
	// Changed holds the addresses of the resources that have changed without them.
	Changed []string `json:"changed"`
}

// unshapedBlocks lists the blocks whose edges this run cannot know.
func (r *runner) unshapedBlocks() (blocks []string) {
	isOn := map[string]bool{}
	for _, n := range r.Graph.Nodes {
		if !n.Off {
			isOn[n.BlockAddress()] = true
		}
	}
	for _, n := range r.Graph.Nodes {
		if n.Unshaped || (r.Baking && !isOn[n.BlockAddress()]) {
			blocks = append(blocks, n.BlockAddress())
		}
	}
	return blocks
}

// rememberUnshaped adds this run's unshaped blocks and its changes to the memo.
func (r *runner) rememberUnshaped(ctx context.Context) error {
	fresh := unshapedMemo{Blocks: r.unshapedBlocks()}
	for _, n := range r.Graph.Nodes {
		if f := r.finishedTurn(n); f != nil && len(f.result.Changes) > 0 {
			fresh.Changed = append(fresh.Changed, n.Address)
		}
	}
	if r.Plan || fresh.Blocks == nil || fresh.Changed == nil {
		return nil
	}
	memo, err := resource.Recall[unshapedMemo](ctx, unshapedKey)
	if err != nil {
		return err
	}
	memo.Blocks = sortedUnion(memo.Blocks, fresh.Blocks)
	memo.Changed = sortedUnion(memo.Changed, fresh.Changed)
	return resource.Remember(ctx, unshapedKey, &memo)
}

// oweWhatWasBaked journals the debts of the memo's blocks that now have their shape.
func (r *runner) oweWhatWasBaked(ctx context.Context) error {
	memo, err := resource.Recall[unshapedMemo](ctx, unshapedKey)
	if err != nil || memo.Blocks == nil {
		return err
	}
	causes := slices.DeleteFunc(slices.Clone(r.Graph.Nodes), func(n *graph.Node) bool {
		_, found := slices.BinarySearch(memo.Changed, n.Address)
		return !found
	})
	if len(causes) == 0 { // the memo is of other states
		return nil
	}
	unshaped := slices.DeleteFunc(r.unshapedBlocks(), func(block string) bool { return !slices.Contains(memo.Blocks, block) })
	shaped := slices.DeleteFunc(memo.Blocks, func(block string) bool { return slices.Contains(unshaped, block) })
	for _, cause := range causes {
		if err := r.oweTo(shaped, cause); err != nil {
			return err
		}
	}
	switch {
	case r.Plan || len(shaped) == 0:
		return nil
	case len(unshaped) == 0:
		return resource.Remember[unshapedMemo](ctx, unshapedKey, nil)
	}
	memo.Blocks = sortedUnion(unshaped, nil)
	return resource.Remember(ctx, unshapedKey, &memo)
}

// oweTo journals what a change of cause owes to its watchers within the given blocks.
func (r *runner) oweTo(blocks []string, cause *graph.Node) error {
	edges := slices.DeleteFunc(owingEdges(cause), func(e graph.Edge) bool {
		return !slices.Contains(blocks, e.Node.BlockAddress())
	})
	return r.oweToClones(edges, cause)
}

// oweToClones journals what a change of cause owes along edges, unless a boot pays it.
func (r *runner) oweToClones(edges []graph.Edge, cause *graph.Node) error {
	debts := slices.DeleteFunc(debtsTo(edges, journal.Debt{Cause: cause.Address}), isPaidByBoot)
	change, err := r.Journal.Begin(journal.Intent{Debts: debts})
	if err != nil {
		return err
	}
	return r.Journal.End(change)
}

func sortedUnion(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
