package graph

import (
	"slices"

	"trueup/engine/internal/config"
	"trueup/internal/resource"
)

// proposal is an edge that is wanted unless it would close a cycle.
type proposal struct {
	from *Node
	Edge
}

// infer proposes edges, those that matter most first.
func infer(nodes []*Node, c *claims) []proposal {
	var wanted, weak []proposal
	for _, n := range nodes {
		for _, other := range n.precedes {
			wanted = append(wanted, proposal{other, Edge{Node: n, Why: config.ViaReference + ", reversed for removal"}})
		}
	}
	for _, n := range nodes {
		needs := slices.Clone(n.Needs)
		for _, thing := range n.Edits {
			needs = append(needs, resource.Need{Thing: thing, Why: "the file that it edits"})
		}
		for _, need := range needs {
			suppliers := c.suppliers(n, need.Thing)
			if need.Below {
				suppliers = c.suppliersBelow(need.Thing.Name)
			}
			if need.Weak {
				weak = append(weak, satisfy(n, need, suppliers)...)
				continue
			}
			if need.Watch && !n.Removal {
				for _, supplier := range suppliers {
					supplier.Watchers = append(supplier.Watchers, Edge{Node: n, Kind: config.Watch, Why: need.Why})
				}
			}
			wanted = append(wanted, satisfy(n, need, suppliers)...)
			if suppliers == nil && need.Thing.Kind == resource.Path {
				wanted = append(wanted, parentOf(n, need.Thing.Name, need.Why, c)...)
			}
		}
		for _, claim := range n.Claims {
			if claim.Thing.Kind == resource.Path {
				wanted = append(wanted, parentOf(n, claim.Thing.Name, "parent directory", c)...)
			}
		}
	}
	wanted = slices.Concat(wanted, merges(nodes, c), weak)
	return append(wanted, forecasts(nodes, wanted)...)
}

// satisfy puts n after what supplies its need, or before it if both are being removed.
func satisfy(n *Node, need resource.Need, suppliers []*Node) []proposal {
	var wanted []proposal
	for _, supplier := range suppliers {
		switch {
		case !supplier.Removal, need.Watch && !n.Removal:
			wanted = append(wanted, proposal{n, Edge{Node: supplier, Why: need.Why, Reads: need.Reads, OrderOnly: need.Weak}})
		case n.Removal:
			wanted = append(wanted, proposal{supplier, Edge{Node: n, Why: need.Why + ", reversed for removal"}})
		}
	}
	return wanted
}

// parentOf puts n after whatever supplies the nearest directory above path.
func parentOf(n *Node, path, why string, c *claims) []proposal {
	for dir := range resource.Ancestors(path) {
		if suppliers := c.suppliers(n, resource.Path.Named(dir)); suppliers != nil {
			return satisfy(n, resource.Need{Why: why}, suppliers)
		}
	}
	return nil
}

// merges makes identical claims act as one resource: the first waits for what the others require
// and watch, and does the work for all. Where that would close a cycle they stay apart, which is
// how one service can be restarted at two points of a run.
func merges(nodes []*Node, c *claims) []proposal {
	var after, shared []proposal
	for _, n := range nodes {
		for _, claim := range n.Claims {
			claimants := c.nodes[claim.Thing]
			if len(claimants) < 2 || claimants[0] == n || n.Shared || claimants[0].Shared {
				continue
			}
			after = append(after, proposal{n, Edge{Node: claimants[0], Why: "declares the same " + string(claim.Thing.Kind)}})
			for _, edge := range n.After {
				if edge.Kind == config.Require || edge.Kind == config.Watch {
					shared = append(shared, proposal{claimants[0], Edge{Node: edge.Node, Why: edge.Why + " of " + n.Address}})
				}
			}
		}
	}
	return append(after, shared...)
}

// forecasts puts a prereq after the other dependencies of what it precedes, since only then can
// it be known whether that is about to change.
func forecasts(nodes []*Node, inferred []proposal) []proposal {
	var (
		wanted []proposal
		more   map[*Node][]Edge
	)
	for _, n := range nodes {
		for _, gate := range n.Gates {
			if gate.Kind != config.Prereq {
				continue
			}
			if more == nil {
				more = byOrigin(inferred)
			}
			for _, target := range gate.Nodes {
				for _, edge := range slices.Concat(target.After, more[target]) {
					if edge.Kind != config.Prereq && !slices.Contains(gate.Nodes, edge.Node) {
						wanted = append(wanted, proposal{n, Edge{Node: edge.Node, Why: "needed to foresee " + target.Address, OrderOnly: true}})
					}
				}
			}
		}
	}
	return wanted
}

func byOrigin(proposals []proposal) map[*Node][]Edge {
	edges := map[*Node][]Edge{}
	for _, p := range proposals {
		edges[p.from] = append(edges[p.from], p.Edge)
	}
	return edges
}

// addInferred adds each proposal that neither repeats an edge nor closes a cycle.
func addInferred(nodes []*Node, wanted []proposal) {
	extra := byOrigin(wanted)
	knots := components(nodes, func(n *Node) []Edge { return slices.Concat(n.After, extra[n]) })
	existing := map[[2]*Node]int{}
	written := make([]int, len(nodes))
	for n := range extra {
		written[n.written] = len(n.After)
		for i, edge := range n.After {
			existing[[2]*Node{n, edge.Node}] = i
		}
	}
	for _, p := range wanted {
		pair := [2]*Node{p.from, p.Node}
		if i, repeats := existing[pair]; repeats {
			p.from.After[i].Reads = p.from.After[i].Reads || p.Reads
			continue
		}
		if p.from == p.Node || (knots[p.from.written] == knots[p.Node.written] && route(p.Node, p.from, knots) != nil) {
			continue
		}
		existing[pair] = len(p.from.After)
		p.from.After = append(p.from.After, p.Edge)
	}
	for n := range extra {
		slices.SortStableFunc(n.After[written[n.written]:], byWrittenOrder)
	}
}
