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
	// Idle are the flags, with their values, that match only what is off.
	Idle []string
}

// Selectors say which part of a graph to run.
type Selectors struct {
	Targets, Tags, Exclude []string
	// MayMatchNothing means that they have been checked against the states of all the hosts that they are for.
	MayMatchNothing bool
}

// selector is a selection in the making.
type selector struct {
	*Graph
	Selectors
	config *config.Config
	idle   []string
}

// Select returns the nodes within any of the targets or with any of the tags, and all that they depend
// on; with neither, every node. From those it takes the nodes within any of exclude, and all that depend on them.
func (g *Graph) Select(c *config.Config, by Selectors) (Selection, error) {
	if len(by.Targets)+len(by.Tags)+len(by.Exclude) == 0 {
		for _, n := range g.Nodes {
			n.unselected = false
		}
		return Selection{Nodes: g.Nodes}, nil
	}
	s := &selector{Graph: g, Selectors: by, config: c}
	chosen, err := s.choose()
	if err != nil {
		return Selection{}, err
	}
	selection := Selection{Idle: s.idle}
	named, err := s.within("--exclude", by.Exclude)
	if err != nil {
		return Selection{}, err
	}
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
	if len(selection.Nodes) == 0 && slices.Contains(chosen, true) && !by.MayMatchNothing {
		return Selection{}, errors.New("--exclude leaves nothing to run, since it also leaves out what depends on an excluded resource")
	}
	return selection, nil
}

// choose marks, by position, the nodes within any of the targets or with any of the tags, or with neither all.
func (s *selector) choose() ([]bool, error) {
	if len(s.Targets)+len(s.Tags) == 0 {
		return slices.Repeat([]bool{true}, len(s.Nodes)), nil
	}
	chosen, err := s.within("--target", s.Targets)
	if err != nil {
		return nil, err
	}
	for _, tag := range s.Tags {
		if s.mark(chosen, func(n *Node) bool { return slices.Contains(n.Tags, tag) }) || s.MayMatchNothing {
			continue
		}
		if s.config.HasTagWhileOff(tag) {
			s.idle = append(s.idle, "--tag "+tag)
			continue
		}
		var all []string
		for _, n := range s.Nodes {
			all = append(all, n.Tags...)
		}
		return nil, fmt.Errorf("--tag %s matches no resource.%s", tag, diag.Suggest(tag, all))
	}
	return chosen, nil
}

// within marks, by position, the nodes within any of the addresses that a flag has given.
func (s *selector) within(flag string, addresses []string) ([]bool, error) {
	marked := make([]bool, len(s.Nodes))
	for _, address := range addresses {
		steps, err := config.ParseAddress(address)
		if err == nil && (s.mark(marked, func(n *Node) bool { return n.Within(steps) }) || s.MayMatchNothing) {
			continue
		}
		if err == nil && s.config.MayDeclare(steps) {
			s.idle = append(s.idle, flag+" "+address)
			continue
		}
		var all []string
		for _, n := range s.Nodes {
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
