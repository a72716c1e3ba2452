package graph

import (
	"iter"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"trueup/engine/internal/config"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// claims indexes who claims and who offers each thing.
type claims struct {
	nodes   map[resource.Thing][]*Node
	offers  map[resource.Thing][]*Node
	editors map[resource.Thing][]*Node
	byKind  map[resource.Kind][]resource.Thing
	all     []*Node
	// unshaped are the nodes whose claims this run cannot know.
	unshaped []*Node
}

func collectClaims(nodes []*Node) (*claims, hcl.Diagnostics) {
	c := &claims{
		nodes:   map[resource.Thing][]*Node{},
		offers:  map[resource.Thing][]*Node{},
		editors: map[resource.Thing][]*Node{},
		byKind:  map[resource.Kind][]resource.Thing{},
		all:     nodes,
	}
	var diags hcl.Diagnostics
	for _, n := range nodes {
		if n.Unshaped {
			c.unshaped = append(c.unshaped, n)
		}
		if n.isStep() {
			n.Disturbs = n.Claims
			n.Claims = nil
			n.Offers = nil
		}
		if len(n.Claims) > 0 {
			n.Thing = &n.Claims[0].Thing
			n.Key = n.Thing.String()
		}
		diags = append(diags, c.add(n)...)
	}
	return c, slices.Concat(diags, c.orphans(), c.fights(nodes), undoings(nodes), checkSweeps(nodes))
}

// isStep reports whether the node acts only around a change or a failure, and so declares no lasting
// state. This is what lets one block stop a service before a change, and another start it after.
func (n *Node) isStep() bool { return n.HasGate(config.Prereq) || n.HasGate(config.OnFail) }

// add indexes a node, and returns the conflicts of its claims with those of earlier ones.
func (c *claims) add(n *Node) (diags hcl.Diagnostics) {
	repeated := len(n.Claims) > 0
	for _, claim := range n.Claims {
		if c.nodes[claim.Thing] == nil {
			repeated = false
			c.byKind[claim.Thing.Kind] = append(c.byKind[claim.Thing.Kind], claim.Thing)
		} else if found := c.conflict(n, claim); found != nil {
			diags = append(diags, found...)
			continue
		}
		c.nodes[claim.Thing] = append(c.nodes[claim.Thing], n)
	}
	if !repeated {
		for _, thing := range n.Offers {
			c.offers[thing] = append(c.offers[thing], n)
		}
	}
	for _, thing := range n.Edits {
		c.editors[thing] = append(c.editors[thing], n)
	}
	return diags
}

func (n *Node) claim(thing resource.Thing) resource.Claim {
	return n.Claims[slices.IndexFunc(n.Claims, func(c resource.Claim) bool { return c.Thing == thing })]
}

// suppliers returns the first node that claims t, and those that offer it. Those that offer the
// same as n are its peers, and it does not come after them.
func (c *claims) suppliers(n *Node, t resource.Thing) []*Node {
	claimants := c.nodes[t]
	offers := c.offers[t]
	if slices.Contains(n.Offers, t) {
		offers = nil
	}
	return slices.Concat(claimants[:min(len(claimants), 1)], offers)
}

// suppliersBelow returns the nodes that claim, offer or edit a path inside dir, in written order.
func (c *claims) suppliersBelow(dir string) []*Node {
	isBelow := func(t resource.Thing) bool {
		return t.Kind == resource.Path && t.Name != dir && lang.Within(t.Name, dir)
	}
	return slices.DeleteFunc(slices.Clone(c.all), func(n *Node) bool {
		claims := slices.ContainsFunc(n.Claims, func(claim resource.Claim) bool { return isBelow(claim.Thing) })
		return !claims && !slices.ContainsFunc(n.Offers, isBelow) && !slices.ContainsFunc(n.Edits, isBelow)
	})
}

// Editor implements resource.Declared.
func (c *claims) Editor(path string) string {
	editors := c.editors[resource.Path.Named(path)]
	if editors == nil {
		return ""
	}
	return editors[len(editors)-1].Address
}

// Claimant implements resource.Declared.
func (c *claims) Claimant(t resource.Thing) (resource.Claimant, bool) {
	nodes := c.nodes[t]
	if nodes == nil {
		return resource.Claimant{}, false
	}
	return resource.Claimant{Address: nodes[0].Address, Removal: nodes[0].Removal, Resource: nodes[0].Early}, true
}

// All implements resource.Declared.
func (c *claims) All(k resource.Kind) iter.Seq2[resource.Thing, resource.Claimant] {
	return func(yield func(resource.Thing, resource.Claimant) bool) {
		for _, thing := range c.byKind[k] {
			if claimant, _ := c.Claimant(thing); !yield(thing, claimant) {
				return
			}
		}
	}
}

// Needed implements resource.Declared.
func (c *claims) Needed(k resource.Kind) iter.Seq2[resource.Thing, string] {
	return func(yield func(resource.Thing, string) bool) {
		seen := map[resource.Thing]bool{}
		for _, n := range c.all {
			for _, need := range n.Needs {
				if n.Removal || need.Thing.Kind != k || seen[need.Thing] {
					continue
				}
				seen[need.Thing] = true
				if !yield(need.Thing, n.Address) {
					return
				}
			}
		}
	}
}

// MayName implements resource.Declared.
func (c *claims) MayName(arg, path string) bool {
	return slices.ContainsFunc(c.unshaped, func(n *Node) bool { return n.MayName(arg, path) })
}

// Later implements resource.Declared.
func (v view) Later(k resource.Kind) iter.Seq[resource.Upcoming] {
	return func(yield func(resource.Upcoming) bool) {
		for _, thing := range v.byKind[k] {
			for _, n := range v.nodes[thing] {
				next := resource.Upcoming{
					Address: n.Address, Resource: n.Early, Late: n.IsLate(), Conditional: n.Guards != nil || n.Gates != nil, Unselected: n.unselected,
				}
				if n.Position > v.asker.Position && !yield(next) {
					return
				}
			}
		}
	}
}
