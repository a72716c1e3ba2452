package graph

import (
	"slices"

	"trueup/engine/internal/config"
	"trueup/internal/resource"
)

// Stage is consecutive nodes that cannot observe each other, and so run as one.
type Stage struct {
	Lane  resource.Lane
	Nodes []*Node
	// Next are the stages that wait for this one, and Waits counts those that this one waits for.
	Next  []*Stage
	Waits int

	footprint footprint
}

// Stages cuts nodes, which are in order and include their dependencies, into a DAG.
func Stages(nodes []*Node) []*Stage {
	var stages []*Stage
	stageOf := make(map[*Node]*Stage, len(nodes))
	last := map[string]*Stage{} // of each thread
	joined := map[[2]*Stage]bool{}
	follow := func(before, after *Stage) {
		if pair := [2]*Stage{before, after}; before != nil && before != after && !joined[pair] {
			joined[pair] = true
			before.Next = append(before.Next, after)
			after.Waits++
		}
	}
	for _, n := range nodes {
		stage := last[n.Thread]
		if stage == nil || !stage.admits(n) {
			stage = &Stage{Lane: n.lane()}
			follow(last[n.Thread], stage)
			stages = append(stages, stage)
			last[n.Thread] = stage
		}
		stage.add(n)
		stageOf[n] = stage
		for _, edge := range n.After {
			follow(stageOf[edge.Node], stage)
		}
	}
	return stages
}

// lane is the node's own lane, unless something about it could observe a neighbour or cannot be
// shared with one.
func (n *Node) lane() resource.Lane {
	if n.Guards != nil || n.HasGate(config.Prereq) || n.HasGate(config.OnFail) || n.Retry.Attempts > 1 || n.Timeout > 0 ||
		n.ShapesParents || (n.IsLate() && n.Lane == resource.Paths) {
		return resource.Alone
	}
	return n.Lane
}

func (s *Stage) admits(n *Node) bool {
	if n.Off {
		return true
	}
	if s.Lane == resource.Alone || s.Lane != n.lane() {
		return false
	}
	// A stage stands where its first node does. Depending on anything later, even in another
	// thread, could have the stage wait for itself.
	if slices.ContainsFunc(n.After, func(e Edge) bool { return e.Node.Position >= s.Nodes[0].Position }) {
		return false
	}
	return !s.footprint.meets(n.paths())
}

func (s *Stage) add(n *Node) {
	s.Nodes = append(s.Nodes, n)
	if s.Lane == resource.Paths {
		s.footprint.add(n.paths())
	}
}

// Split cuts a stage of the Paths lane again, wherever links on the machine lead two of its nodes to
// one file. namesOf returns the names, without links, of what a path stands for.
func (s *Stage) Split(namesOf func(path string) []string) (parts [][]*Node) {
	resolve := func(paths []string) (names []string) {
		for _, path := range paths {
			names = append(names, namesOf(path)...)
		}
		return names
	}
	var part footprint
	start := 0
	for i, n := range s.Nodes {
		reads, writes := n.paths()
		reads = resolve(reads)
		writes = resolve(writes)
		if part.meets(reads, writes) {
			parts = append(parts, s.Nodes[start:i])
			part = footprint{}
			start = i
		}
		part.add(reads, writes)
	}
	return append(parts, s.Nodes[start:])
}
