package graph

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// isUnconditional reports whether the node insists on its state in every run, and has not been allowed to differ from others.
func (n *Node) isUnconditional() bool { return !n.Shared && n.Guards == nil && n.Gates == nil }

// wish is a part that a node wants.
type wish struct {
	node *Node
	name string
}

// undoings finds the resources that take away what another one wants.
func undoings(all []*Node) (diags hcl.Diagnostics) {
	nodes := slices.DeleteFunc(slices.Clone(all), func(n *Node) bool { return !n.isUnconditional() })
	wishes := map[resource.Thing][]wish{}
	removers := map[string]*Node{}
	for _, n := range nodes {
		for _, part := range n.Wants {
			wishes[part.Of] = append(wishes[part.Of], wish{n, part.Name})
		}
		if n.Sweep.Removes {
			removers[n.Sweep.Path] = n
		}
	}
	reported := map[[2]*Node]bool{}
	report := func(n, other *Node, problem string) {
		if !reported[[2]*Node{n, other}] && !reported[[2]*Node{other, n}] {
			reported[[2]*Node{n, other}] = true
			diags = append(diags, lang.Conflict(n.Range, other.Range, problem)...)
		}
	}
	for _, n := range nodes {
		for _, ban := range n.Bans {
			for _, w := range wishes[ban.Of] {
				if w.node.Key != n.Key && w.name != "" && !n.ownsWhatIsEdited(w.node, ban.Of) && ban.Covers(w.name) {
					report(n, w.node, fmt.Sprintf("%s takes out of the %s what %s puts there, so each would undo the other on every run. %s",
						n.Address, ban.Of, w.node.Address, ban.Remedy))
				}
			}
		}
		if path, remover := n.removedPath(removers); remover != nil {
			report(n, remover, fmt.Sprintf("%s declares %s, but %s removes %s.", n.Address, path, remover.Address, remover.Sweep.Path))
		}
	}
	return diags
}

// ownsWhatIsEdited reports whether n claims all of a thing that another edits, which is a conflict of its own.
func (n *Node) ownsWhatIsEdited(other *Node, thing resource.Thing) bool {
	return slices.Contains(other.Edits, thing) && slices.ContainsFunc(n.Claims, func(c resource.Claim) bool { return c.Whole && c.Thing == thing })
}

// removedPath returns a path that n needs to be there, and the node that removes it. What the claims
// and edits tell has been reported already.
func (n *Node) removedPath(removers map[string]*Node) (string, *Node) {
	if len(removers) == 0 {
		return "", nil
	}
	for _, part := range n.Wants {
		remover := removerOf(part.Of, removers)
		if remover != nil && remover != n && (remover.Sweep.Path != part.Of.Name || !slices.Contains(n.Edits, part.Of)) {
			return part.Of.Name, remover
		}
	}
	for _, claim := range n.Claims {
		remover := removerOf(claim.Thing, removers)
		if remover != nil && !n.Removal && remover.Thing != nil && remover.Thing.Kind != resource.Path {
			return claim.Thing.Name, remover
		}
	}
	return "", nil
}

func removerOf(thing resource.Thing, removers map[string]*Node) *Node {
	if thing.Kind != resource.Path {
		return nil
	}
	if remover := removers[thing.Name]; remover != nil {
		return remover
	}
	for dir := range resource.Ancestors(thing.Name) {
		if remover := removers[dir]; remover != nil {
			return remover
		}
	}
	return nil
}
