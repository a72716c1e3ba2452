package graph

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"trueup/engine/internal/config"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// claims indexes who claims and who offers each thing. It implements resource.Declared.
type claims struct {
	nodes   map[resource.Thing][]*Node
	offers  map[resource.Thing][]*Node
	editors map[resource.Thing]*Node
	byKind  map[resource.Kind][]resource.Thing
	holding map[string]bool
}

func collectClaims(nodes []*Node) (*claims, hcl.Diagnostics) {
	c := &claims{
		nodes: map[resource.Thing][]*Node{}, offers: map[resource.Thing][]*Node{},
		byKind: map[resource.Kind][]resource.Thing{}, holding: map[string]bool{}, editors: map[resource.Thing]*Node{},
	}
	var diags hcl.Diagnostics
	for _, n := range nodes {
		// A resource that acts only around a change or a failure is a step, not a lasting state.
		// This is what lets one block stop a service before a change, and another start it after.
		if n.HasGate(config.Prereq) || n.HasGate(config.OnFail) {
			n.Disturbs = n.Claims
			n.Claims = nil
			n.Offers = nil
		}
		repeated := len(n.Claims) > 0
		for i, claim := range n.Claims {
			if i == 0 {
				n.Key = claim.Thing.String()
			}
			if others := c.nodes[claim.Thing]; others != nil {
				if conflict := conflict(others[0], n, claim); conflict != nil {
					diags = append(diags, conflict...)
					continue
				}
			} else {
				repeated = false
				c.byKind[claim.Thing.Kind] = append(c.byKind[claim.Thing.Kind], claim.Thing)
				c.hold(claim.Thing, n)
			}
			c.nodes[claim.Thing] = append(c.nodes[claim.Thing], n)
		}
		if !repeated {
			for _, thing := range n.Offers {
				c.offers[thing] = append(c.offers[thing], n)
				c.hold(thing, n)
			}
		}
		for _, thing := range n.Edits {
			c.editors[thing] = n
			c.hold(thing, n)
		}
	}
	return c, slices.Concat(diags, c.orphans(), c.fights(nodes))
}

// fights finds edits of a thing whose whole content another resource declares.
func (c *claims) fights(nodes []*Node) hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, n := range nodes {
		for _, thing := range n.Edits {
			if owners := c.nodes[thing]; owners != nil && owners[0] != n && !n.Shared && !owners[0].Shared && owners[0].claim(thing).Whole && (!n.Removal || !owners[0].Removal) {
				diags = append(diags, lang.Conflict(n.Range, owners[0].Range, fmt.Sprintf(
					"%s edits the %s, but %s declares all of it, so each would undo the other on every run. Make the change there.",
					n.Address, thing, owners[0].Address))...)
			}
		}
	}
	return diags
}

func (n *Node) claim(thing resource.Thing) resource.Claim {
	return n.Claims[slices.IndexFunc(n.Claims, func(c resource.Claim) bool { return c.Thing == thing })]
}

// hold notes the directories above a path that is to be there.
func (c *claims) hold(thing resource.Thing, n *Node) {
	if thing.Kind != resource.Path || n.Removal {
		return
	}
	for dir := range resource.Ancestors(thing.Name) {
		if c.holding[dir] {
			break
		}
		c.holding[dir] = true
	}
}

func conflict(first, second *Node, claim resource.Claim) hcl.Diagnostics {
	theirs := first.claim(claim.Thing)
	var how string
	switch {
	case first.Shared || second.Shared:
		return nil
	case first.Type != second.Type:
		how = fmt.Sprintf("one as a %s, the other as a %s", first.Type.Name, second.Type.Name)
	case claim.Terms != "" || theirs.Terms != "":
		if claim.Terms == theirs.Terms {
			return nil
		}
		how = fmt.Sprintf("one wants it %s, the other %s", cmp.Or(theirs.Terms, "for itself"), cmp.Or(claim.Terms, "for itself"))
	default:
		differences := config.Differences(first.Resource, second.Resource)
		if differences == nil {
			return nil
		}
		how = "they differ in " + strings.Join(differences, ", ")
	}
	return lang.Conflict(second.Range, first.Range, fmt.Sprintf(
		"%s and %s both declare the %s: %s.",
		first.Address, second.Address, claim.Thing, how))
}

// orphans finds paths that are to be present below one that is to be absent, and those that a
// declared symlink makes the same as another.
func (c *claims) orphans() hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, thing := range c.byKind[resource.Path] {
		n := c.nodes[thing][0]
		for dir := range resource.Ancestors(thing.Name) {
			above := c.nodes[resource.Path.Named(dir)]
			if above == nil {
				continue
			}
			if link := above[0].LinksTo; link != "" {
				alias := resource.Path.Named(link + strings.TrimPrefix(thing.Name, dir))
				if others := c.nodes[alias]; others != nil {
					diags = append(diags, conflict(others[0], n, resource.Claim{Thing: alias})...)
				}
			} else if above[0].Removal && !n.Removal && !n.Shared && !above[0].Shared {
				diags = append(diags, lang.Conflict(n.Range, above[0].Range, fmt.Sprintf(
					"%s declares %s, but %s removes %s.", n.Address, thing.Name, above[0].Address, dir))...)
			}
			break
		}
	}
	return diags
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

// Editor implements resource.Declared.
func (c *claims) Editor(path string) string {
	if n := c.editors[resource.Path.Named(path)]; n != nil {
		return n.Address
	}
	return ""
}

// Offered implements resource.Declared.
func (c *claims) Offered(path string) bool { return c.offers[resource.Path.Named(path)] != nil }

// Claimant implements resource.Declared.
func (c *claims) Claimant(t resource.Thing) (resource.Claimant, bool) {
	nodes := c.nodes[t]
	if nodes == nil {
		return resource.Claimant{}, false
	}
	return resource.Claimant{Address: nodes[0].Address, Removal: nodes[0].Removal}, true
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

// Holds implements resource.Declared.
func (c *claims) Holds(dir string) bool { return c.holding[dir] }
