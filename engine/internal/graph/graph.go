// Package graph puts declarations in order. It joins the written edges with those that it infers,
// finds conflicts and cycles, and cuts the order into stages for the executor. All of that happens
// once, at load, so no result depends on timing.
package graph

import (
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"trueup/engine/internal/config"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// Graph is the resources in the order that they run.
type Graph struct {
	Nodes  []*Node
	claims *claims
	late   lateClaims
	survey survey

	dependantsOnce sync.Once
	dependants     map[resource.Thing]string
}

// Node is a resource with its edges.
type Node struct {
	*config.Resource
	resource.Relations
	// Position is its index in Graph.Nodes.
	Position int
	// Thing is what it first claims, if it claims anything. Its debts are filed under Key, which names
	// that, or else is its address.
	Thing *resource.Thing
	Key   string
	// After holds its dependencies: written ones, then inferred ones.
	After []Edge
	// Watchers holds the watch and onchanges edges that lead to it, from their other end.
	Watchers []Edge
	// Gates are the conditions that must all hold for it to run.
	Gates []Gate

	// Disturbs is what it would claim, if it were a lasting state and not a step around a change.
	Disturbs []resource.Claim

	// precedes has the removals that this one refers to, and so comes before.
	precedes []*Node
	written  int // its index in written order
	// unselected means that the run is limited to others.
	unselected bool
}

// Edge leads to another node.
type Edge struct {
	Node *Node
	// Kind is empty for an inferred edge.
	Kind config.EdgeKind
	// Why is the argument that drew it, or the reason that it was inferred.
	Why string
	// Gate is the Gate.ID of an onchanges edge.
	Gate string
	// Reads means that the other node's file is an input.
	Reads bool
	// OrderOnly means that it does not carry failure.
	OrderOnly bool

	rng hcl.Range
}

// Gate is one block's onchanges, onfail or prereq.
type Gate struct {
	Kind config.EdgeKind
	// ID is empty for the resource's own, or else the address of the module call.
	ID    string
	Nodes []*Node
}

// Build makes the graph. It is of no use if there are errors.
func Build(c *config.Config) (*Graph, hcl.Diagnostics) {
	resources := c.Resources
	nodes := make([]*Node, len(resources))
	byResource := make(map[*config.Resource]*Node, len(resources))
	for i, r := range resources {
		nodes[i] = &Node{Resource: r, written: i, Key: r.Address}
		byResource[r] = nodes[i]
		if related, ok := r.Early.(resource.Related); ok {
			nodes[i].Relations = related.Relations(r.Known)
		}
	}
	for _, n := range nodes {
		n.addWritten(byResource)
	}
	claims, diags := collectClaims(nodes)
	g := &Graph{claims: claims}
	for _, n := range nodes {
		slices.SortStableFunc(n.After, byWrittenOrder)
		if considerate, ok := n.Early.(resource.Considerate); ok {
			considerate.SetDeclared(g.Declared(n))
		}
	}
	if cycles := findCycles(nodes); cycles != nil {
		return nil, append(diags, cycles...)
	}
	if c.AsSalt {
		addInferred(nodes, forecasts(nodes, nil))
	} else {
		addInferred(nodes, infer(nodes, claims))
	}
	g.Nodes = order(nodes)
	return g, diags
}

// Declared returns what all nodes declare, as n is to see it.
func (g *Graph) Declared(n *Node) resource.Declared {
	return view{claims: g.claims, graph: g, asker: n}
}

// Touches reports whether a node claims or edits a thing.
func (g *Graph) Touches(t resource.Thing) bool {
	return g.claims.nodes[t] != nil || g.claims.editors[t] != nil
}

// Dependant returns the address of a resource that cannot do without a thing, or "".
func (g *Graph) Dependant(t resource.Thing) string {
	g.dependantsOnce.Do(func() {
		g.dependants = map[resource.Thing]string{}
		for _, n := range slices.Backward(g.Nodes) {
			for _, need := range n.Needs {
				if !n.Removal && !need.Weak && !need.Below {
					g.dependants[need.Thing] = n.Address
				}
			}
		}
	})
	return g.dependants[t]
}

// IsDeclaredWhole reports whether a node says all that a thing holds.
func (g *Graph) IsDeclaredWhole(t resource.Thing) bool {
	return slices.ContainsFunc(g.claims.nodes[t], func(n *Node) bool { return n.claim(t).Whole })
}

// Claimants returns every node that claims t. They all ask for the same, so a change by one is a
// change for the watchers of all.
func (g *Graph) Claimants(t resource.Thing) []*Node { return g.claims.nodes[t] }

func byWrittenOrder(a, b Edge) int { return a.Node.written - b.Node.written }

func (n *Node) addWritten(byResource map[*config.Resource]*Node) {
	type identity struct {
		other     *Node
		kind      config.EdgeKind
		why, gate string
	}
	seen := make(map[identity]bool, len(n.Edges))
	mayFail := map[*config.Resource]bool{}
	for _, written := range n.Edges {
		if written.Kind == config.RequireAny {
			mayFail[written.Other] = true
		}
	}
	for _, written := range n.Edges {
		other := byResource[written.Other]
		edge := Edge{Node: other, Kind: written.Kind, Why: written.Via, rng: written.Range}
		edge.OrderOnly = written.Kind == config.OnFail || (mayFail[written.Other] && written.Kind != config.Require && written.Kind != config.Prereq)
		var gate *Gate
		if written.Kind != config.Require && written.Kind != config.Watch {
			if written.Gate != n.Address {
				edge.Gate = written.Gate
			}
			gate = n.gate(written.Kind, edge.Gate)
		}
		id := identity{other, edge.Kind, edge.Why, edge.Gate}
		if other == nil || seen[id] {
			continue
		}
		seen[id] = true
		if written.Via == config.ViaReference && n.goesBefore(other) {
			n.precedes = append(n.precedes, other)
			continue
		}
		if gate != nil {
			gate.Nodes = append(gate.Nodes, other)
		}
		back := edge
		back.Node = n
		switch written.Kind {
		case config.Prereq:
			other.After = append(other.After, back)
			continue
		case config.Watch, config.OnChanges:
			other.Watchers = append(other.Watchers, back)
		}
		n.After = append(n.After, edge)
	}
}

// goesBefore reports whether a reference to another node is reversed: both are being removed, and
// n does not wait for one of the other's outputs.
func (n *Node) goesBefore(other *Node) bool {
	mayWait := other.Read && (n.IsLate() || n.Guards != nil)
	return n.Removal && other.Removal && !mayWait
}

func (n *Node) gate(kind config.EdgeKind, id string) *Gate {
	i := slices.IndexFunc(n.Gates, func(g Gate) bool { return g.Kind == kind && g.ID == id })
	if i < 0 {
		i = len(n.Gates)
		n.Gates = append(n.Gates, Gate{Kind: kind, ID: id})
	}
	return &n.Gates[i]
}

// HasGate reports whether the node has a gate of the given kind.
func (n *Node) HasGate(kind config.EdgeKind) bool {
	return slices.ContainsFunc(n.Gates, func(g Gate) bool { return g.Kind == kind })
}

// order lists the nodes as they were written, each preceded by its dependencies.
func order(nodes []*Node) []*Node {
	ordered := make([]*Node, 0, len(nodes))
	placed := make([]bool, len(nodes))
	var place func(n *Node)
	place = func(n *Node) {
		if placed[n.written] {
			return
		}
		placed[n.written] = true
		for _, edge := range n.After {
			place(edge.Node)
		}
		n.Position = len(ordered)
		ordered = append(ordered, n)
	}
	for _, n := range nodes {
		place(n)
	}
	return ordered
}

// findCycles reports one cycle for each knot of written edges.
func findCycles(nodes []*Node) hcl.Diagnostics {
	var diags hcl.Diagnostics
	knots := components(nodes, func(n *Node) []Edge { return n.After })
	reported := map[int]bool{}
	for _, n := range nodes {
		knot := knots[n.written]
		if reported[knot] {
			continue
		}
		reported[knot] = true
		path := route(n, n, knots)
		if path == nil {
			continue
		}
		var steps strings.Builder
		steps.WriteString(n.Address)
		places := make([]hcl.Range, len(path))
		for i, edge := range path {
			steps.WriteString(" -> " + edge.Node.Address)
			places[i] = edge.rng
		}
		const maxShown = 10
		diags = append(diags, lang.AlsoAt(
			lang.Errorf(places[0], "Cycle", "Each of these must run after the next: %s.", steps.String()),
			places[1:min(len(places), maxShown)]...)...)
	}
	return diags
}
