package graph

import "slices"

// components numbers the strongly connected components by Tarjan's algorithm, and returns the
// number of each node by its written index. Only an edge within one can be part of a cycle.
func components(nodes []*Node, edges func(*Node) []Edge) []int {
	const open = -1
	var (
		visited   = make([]int, len(nodes)) // in what order, from 1
		component = make([]int, len(nodes))
		stack     []*Node
		clock     int
		visit     func(n *Node) int
	)
	visit = func(n *Node) int {
		clock++
		visited[n.written] = clock
		component[n.written] = open
		lowest := clock
		base := len(stack)
		stack = append(stack, n)
		for _, edge := range edges(n) {
			if next := edge.Node.written; visited[next] == 0 {
				lowest = min(lowest, visit(edge.Node))
			} else if component[next] == open {
				lowest = min(lowest, visited[next])
			}
		}
		if lowest == visited[n.written] {
			for _, member := range stack[base:] {
				component[member.written] = n.written
			}
			stack = stack[:base]
		}
		return lowest
	}
	for _, n := range nodes {
		if visited[n.written] == 0 {
			visit(n)
		}
	}
	return component
}

// route returns a shortest path of one or more After edges between two nodes of one component, or nil.
func route(from, to *Node, component []int) []Edge {
	type arrival struct {
		from *Node
		by   Edge
	}
	reached := map[*Node]arrival{}
	for queue := []*Node{from}; len(queue) > 0 && reached[to].from == nil; queue = queue[1:] {
		for _, edge := range queue[0].After {
			if next := edge.Node; reached[next].from == nil && component[next.written] == component[from.written] {
				reached[next] = arrival{queue[0], edge}
				queue = append(queue, next)
			}
		}
	}
	if reached[to].from == nil {
		return nil
	}
	var path []Edge
	for at := to; at != from || path == nil; at = reached[at].from {
		path = append(path, reached[at].by)
	}
	slices.Reverse(path)
	return path
}
