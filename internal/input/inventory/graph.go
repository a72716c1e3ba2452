package inventory

import "slices"

// graph has, for each of its nodes, the nodes that must come before it.
type graph [][]int

// sorted returns the nodes in their own order, except that each comes after those that it needs. If that
// cannot be, it returns a cycle instead, which ends with the node that it starts with.
func (g graph) sorted() (order, cycle []int) {
	done := make([]bool, len(g))
	var trail []int
	var visit func(node int) bool
	visit = func(node int) bool {
		if done[node] {
			return true
		}
		if at := slices.Index(trail, node); at >= 0 {
			cycle = slices.Concat(trail[at:], []int{node})
			return false
		}
		trail = append(trail, node)
		for _, needed := range g[node] {
			if !visit(needed) {
				return false
			}
		}
		trail = trail[:len(trail)-1]
		done[node] = true
		order = append(order, node)
		return true
	}
	for node := range g {
		if !visit(node) {
			return nil, cycle
		}
	}
	return order, nil
}

// needs says of each node whether the given one needs it, directly or not.
func (g graph) needs(node int) []bool {
	needed := make([]bool, len(g))
	todo := slices.Clone(g[node])
	for len(todo) > 0 {
		next := todo[0]
		todo = todo[1:]
		if !needed[next] {
			needed[next] = true
			todo = append(todo, g[next]...)
		}
	}
	return needed
}
