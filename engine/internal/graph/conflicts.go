package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"trueup/engine/internal/config"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// holding is a node's claim.
type holding struct {
	*Node
	resource.Claim
}

// disagreement says why two claims on one thing cannot both stand, or returns "". differences
// compares the arguments of two resources.
func disagreement(first, second holding, differences func(a, b *config.Resource) []string) string {
	var how string
	switch {
	case first.Shared || second.Shared:
		return ""
	case first.Type != second.Type && first.Type.Name == second.Type.Name:
		how = "they have two different types of that name"
	case first.Type != second.Type:
		how = fmt.Sprintf("one as a %s, the other as a %s", first.Type.Name, second.Type.Name)
	case first.TermsLate || second.TermsLate:
		return ""
	case first.Terms != second.Terms:
		how = fmt.Sprintf("one wants it %s, the other %s", cmp.Or(first.Terms, "for itself"), cmp.Or(second.Terms, "for itself"))
	case first.Terms != "":
		return ""
	default:
		args := differences(first.Resource, second.Resource)
		if args == nil {
			return ""
		}
		how = "they differ in " + strings.Join(args, ", ")
	}
	return fmt.Sprintf("%s and %s both declare the %s: %s.", first.Address, second.Address, second.Claim.Thing, how)
}

// fight says why an edit cannot stand beside a claim on the same thing, or returns "".
func fight(editor *Node, owner holding) string {
	if editor == owner.Node || !owner.Whole || editor.Shared || owner.Shared || (editor.Removal && owner.Removal) {
		return ""
	}
	return fmt.Sprintf("%s edits the %s, but %s declares all of it, so each would undo the other on every run. Make the change there.",
		editor.Address, owner.Claim.Thing, owner.Address)
}

// conflict compares a claim with the first that has been made on its thing. If that has late terms,
// it goes on to the next.
func (c *claims) conflict(n *Node, claim resource.Claim) hcl.Diagnostics {
	for _, other := range c.nodes[claim.Thing] {
		first := holding{Node: other, Claim: other.claim(claim.Thing)}
		if problem := disagreement(first, holding{Node: n, Claim: claim}, config.Differences); problem != "" {
			return lang.Conflict(n.Range, other.Range, problem)
		}
		if !first.TermsLate {
			break
		}
	}
	return nil
}

// fights finds edits of a thing whose whole content another resource declares.
func (c *claims) fights(nodes []*Node) (diags hcl.Diagnostics) {
	for _, n := range nodes {
		for _, thing := range n.Edits {
			if c.nodes[thing] == nil {
				continue
			}
			owner := c.nodes[thing][0]
			if problem := fight(n, holding{Node: owner, Claim: owner.claim(thing)}); problem != "" {
				diags = append(diags, lang.Conflict(n.Range, owner.Range, problem)...)
			}
		}
	}
	return diags
}

// orphans finds paths that are to be present below one that is to be absent, and those that a
// declared symlink makes the same as another.
func (c *claims) orphans() (diags hcl.Diagnostics) {
	for _, thing := range c.byKind[resource.Path] {
		n := c.nodes[thing][0]
		dir, above := c.nearestAbove(thing.Name)
		switch {
		case above == nil:
		case above.LinksTo != "":
			alias := resource.Path.Named(above.LinksTo + strings.TrimPrefix(thing.Name, dir))
			diags = append(diags, c.conflict(n, resource.Claim{Thing: alias})...)
		case above.Removal && !n.Removal && !n.Shared && !above.Shared:
			problem := fmt.Sprintf("%s declares %s, but %s removes %s.", n.Address, thing.Name, above.Address, dir)
			diags = append(diags, lang.Conflict(n.Range, above.Range, problem)...)
		}
	}
	return diags
}

// nearestAbove returns the nearest directory above path that is claimed, and its first claimant.
func (c *claims) nearestAbove(path string) (string, *Node) {
	for dir := range resource.Ancestors(path) {
		if claimants := c.nodes[resource.Path.Named(dir)]; claimants != nil {
			return dir, claimants[0]
		}
	}
	return "", nil
}

// lateClaims holds the claims that were not known in full at load. They draw no edges.
type lateClaims struct {
	mu      sync.Mutex
	byThing map[resource.Thing][]holding
}

// CheckLate compares the claims of a resource whose late arguments have arrived with all others that
// are known by now. Of two late claims, the second to arrive finds the conflict.
func (g *Graph) CheckLate(n *Node, whole resource.Resource) error {
	related, ok := whole.(resource.Related)
	if !ok || n.isStep() {
		return nil
	}
	g.late.mu.Lock()
	defer g.late.mu.Unlock()
	if g.late.byThing == nil {
		g.late.byThing = map[resource.Thing][]holding{}
	}
	checked := make(map[resource.Claim]bool, len(n.Claims))
	for _, claim := range n.Claims {
		checked[claim] = true
	}
	for _, claim := range related.Relations(resource.Known{}).Claims {
		if checked[claim] {
			continue
		}
		own := holding{Node: n, Claim: claim}
		if problem := g.lateConflict(own); problem != "" {
			return errors.New("a value that was not known at load puts it in conflict: " + problem)
		}
		g.late.byThing[claim.Thing] = append(g.late.byThing[claim.Thing], own)
	}
	return nil
}

func (g *Graph) lateConflict(own holding) string {
	thing := own.Claim.Thing
	others := slices.Clone(g.late.byThing[thing])
	for _, n := range g.claims.nodes[thing] {
		others = append(others, holding{Node: n, Claim: n.claim(thing)})
	}
	for _, other := range others {
		if other.Node == own.Node {
			continue
		}
		if problem := disagreement(other, own, config.DifferencesNow); problem != "" {
			return problem
		}
	}
	for _, editor := range g.claims.editors[thing] {
		if problem := fight(editor, own); problem != "" {
			return problem
		}
	}
	return ""
}
