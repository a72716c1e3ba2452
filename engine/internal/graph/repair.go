package graph

import (
	"slices"

	"trueup/engine/internal/config"
	"trueup/internal/resource"
)

// Only returns the given nodes in order, with those that lie between two of them, and limits the next run
// to these. Unlike Select it leaves out their other dependencies, which an earlier run has seen to.
func (g *Graph) Only(nodes []*Node) []*Node {
	chosen := make([]bool, len(g.Nodes))
	for _, n := range nodes {
		chosen[n.Position] = true
	}
	follows := g.reachedFrom(chosen)
	leads := slices.Clone(chosen)
	var only []*Node
	for _, n := range slices.Backward(g.Nodes) {
		n.unselected = !leads[n.Position] || !follows[n.Position]
		if !n.unselected {
			only = append(only, n)
		}
		for _, edge := range n.After {
			leads[edge.Node.Position] = leads[edge.Node.Position] || leads[n.Position]
		}
	}
	slices.Reverse(only)

	// What the earlier runs have found out about the machine may no longer hold.
	g.survey.outdated = true
	for thing, holdings := range g.late.byThing {
		g.late.byThing[thing] = slices.DeleteFunc(holdings, func(h holding) bool { return !h.unselected })
	}
	return only
}

// reachedFrom marks, by position, the chosen nodes and all that depend on one.
func (g *Graph) reachedFrom(chosen []bool) []bool {
	reached := slices.Clone(chosen)
	for _, n := range g.Nodes {
		if !reached[n.Position] {
			reached[n.Position] = slices.ContainsFunc(n.After, func(e Edge) bool { return reached[e.Node.Position] })
		}
	}
	return reached
}

// WithDependants returns the given nodes and all that depend on one, in order.
func (g *Graph) WithDependants(nodes []*Node) []*Node {
	chosen := make([]bool, len(g.Nodes))
	for _, n := range nodes {
		chosen[n.Position] = true
	}
	reached := g.reachedFrom(chosen)
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return !reached[n.Position] })
}

// WithReactions returns the given nodes and all that may have to act if they change or fail: their
// watchers, those of the nodes that share a claim, and the steps around them. Of their dependencies it
// adds those for which isOpen is true.
func (g *Graph) WithReactions(nodes []*Node, isOpen func(*Node) bool) (all []*Node) {
	steps := map[*Node][]*Node{}
	for _, n := range g.Nodes {
		for _, gate := range n.Gates {
			if gate.Kind != config.Prereq && gate.Kind != config.OnFail {
				continue
			}
			for _, target := range gate.Nodes {
				steps[target] = append(steps[target], n)
			}
		}
	}
	seen := map[*Node]bool{}
	add := func(more ...*Node) {
		for _, n := range more {
			if !seen[n] && !n.Off {
				seen[n] = true
				all = append(all, n)
			}
		}
	}
	add(nodes...)
	for i := 0; i < len(all); i++ {
		n := all[i]
		add(steps[n]...)
		sources := []*Node{n}
		for _, claim := range n.Claims {
			sources = append(sources, g.Claimants(claim.Thing)...)
		}
		for _, source := range sources {
			for _, edge := range source.Watchers {
				add(edge.Node)
			}
		}
		for _, claim := range n.Disturbs {
			add(g.Claimants(claim.Thing)...)
		}
		for _, edge := range n.After {
			if isOpen(edge.Node) {
				add(edge.Node)
			}
		}
	}
	return all
}

// IsOverruled reports whether a later node may declare one of n's things differently, and so has the last word.
func (g *Graph) IsOverruled(n *Node) bool {
	overrules := func(other *Node) bool { return other.Position > n.Position && (other.Shared || n.Shared) }
	return slices.ContainsFunc(n.Claims, func(c resource.Claim) bool { return slices.ContainsFunc(g.Claimants(c.Thing), overrules) })
}
