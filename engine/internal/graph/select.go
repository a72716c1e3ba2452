package graph

import (
	"errors"
	"fmt"
	"slices"

	"trueup/engine/internal/config"
	"trueup/internal/diag"
)

// Selection is the part of a graph that a run is limited to.
type Selection struct {
	// Nodes are in order.
	Nodes []*Node
	// Dependants are the addresses of those that are left out only because they need an excluded one.
	Dependants []string
}

// Select returns the nodes within any of the targets or with any of the tags, and all that they depend
// on; with neither, every node. From those it takes the nodes within any of exclude, and all that depend on them.
func (g *Graph) Select(targets, tags, exclude []string) (Selection, error) {
	if len(targets)+len(tags)+len(exclude) == 0 {
		for _, n := range g.Nodes {
			n.unselected = false
		}
		return Selection{Nodes: g.Nodes}, nil
	}
	chosen, err := g.choose(targets, tags)
	if err != nil {
		return Selection{}, err
	}
	named, err := g.within("--exclude", exclude)
	if err != nil {
		return Selection{}, err
	}
	var selection Selection
	excluded := slices.Clone(named)
	for _, n := range g.Nodes {
		if !named[n.Position] && n.needsAnyOf(excluded) {
			excluded[n.Position] = true
			if chosen[n.Position] && !n.Off {
				selection.Dependants = append(selection.Dependants, n.Address)
			}
		}
	}
	for _, n := range slices.Backward(g.Nodes) {
		n.unselected = !chosen[n.Position] || excluded[n.Position]
		for _, edge := range n.After {
			chosen[edge.Node.Position] = chosen[edge.Node.Position] || !n.unselected
		}
	}
	selection.Nodes = slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return n.unselected })
	if len(selection.Nodes) == 0 {
		return Selection{}, errors.New("--exclude leaves nothing to run, since it also leaves out what depends on an excluded resource")
	}
	return selection, nil
}

// choose marks, by position, the nodes within any of the targets or with any of the tags, or with neither all.
func (g *Graph) choose(targets, tags []string) ([]bool, error) {
	if len(targets)+len(tags) == 0 {
		return slices.Repeat([]bool{true}, len(g.Nodes)), nil
	}
	chosen, err := g.within("--target", targets)
	if err != nil {
		return nil, err
	}
	for _, tag := range tags {
		if g.mark(chosen, func(n *Node) bool { return slices.Contains(n.Tags, tag) }) {
			continue
		}
		var all []string
		for _, n := range g.Nodes {
			all = append(all, n.Tags...)
		}
		return nil, fmt.Errorf("--tag %s matches no resource.%s", tag, diag.Suggest(tag, all))
	}
	return chosen, nil
}

// within marks, by position, the nodes within any of the addresses that a flag has given.
func (g *Graph) within(flag string, addresses []string) ([]bool, error) {
	marked := make([]bool, len(g.Nodes))
	for _, address := range addresses {
		steps, err := config.ParseAddress(address)
		if err == nil && g.mark(marked, func(n *Node) bool { return n.Within(steps) }) {
			continue
		}
		var all []string
		for _, n := range g.Nodes {
			all = append(all, n.Address)
		}
		hint := diag.Suggest(address, all)
		if err != nil && hint == "" {
			return nil, fmt.Errorf("%s %w", flag, err)
		}
		return nil, fmt.Errorf("%s %s matches no resource.%s", flag, address, hint)
	}
	return marked, nil
}

func (g *Graph) mark(marked []bool, match func(*Node) bool) (found bool) {
	for _, n := range g.Nodes {
		if match(n) {
			marked[n.Position] = true
			found = true
		}
	}
	return found
}

// needsAnyOf reports whether n would be skipped if the nodes that are marked, by position, had failed.
func (n *Node) needsAnyOf(marked []bool) bool {
	isLeft := func(other *Node) bool { return !marked[other.Position] }
	for _, gate := range n.Gates {
		if gate.Kind == config.RequireAny && len(gate.Nodes) > 0 && !slices.ContainsFunc(gate.Nodes, isLeft) {
			return true
		}
	}
	return slices.ContainsFunc(n.After, func(e Edge) bool { return !e.OrderOnly && marked[e.Node.Position] })
}
