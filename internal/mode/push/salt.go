package push

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"trueup/internal/compat/salt"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/job"
)

// errNoPillar ends a visit to a host whose pillar has faults, which are then in its report.
var errNoPillar = errors.New("its pillar cannot be rendered")

// saltRequests returns what to send of a Salt tree, which only its target can render. For a push the
// pillar stays here; for a bake, which has no host, it goes along.
func (p *pusher) saltRequests(tree *job.Tree, hosts []inventory.Host, private []string) (all []request, _ []diag.Diagnostic) {
	b := newBundle(private)
	sent := *tree.Salt
	p.bundle = b
	p.salt = tree.Salt
	if tree.Top != "" {
		b.checkouts = append(b.checkouts, tree.Top)
	}
	if !p.packing {
		for _, root := range sent.Roots {
			if slices.ContainsFunc(sent.PillarRoots, func(pillar string) bool { return within(root, pillar) }) {
				return nil, diag.Failure("Cannot send the states", errors.New(root+" lies within a pillar root, which no host may see whole"))
			}
		}
		b.withheld = newBundle(sent.PillarRoots).private
		sent.PillarRoots = nil
		sent.Pillar = ""
	}
	for _, root := range slices.Concat(sent.Roots, sent.PillarRoots) {
		if err := b.addStates(root); err != nil {
			return nil, diag.Failure("No states to load", err)
		}
	}
	b.seal()
	sent.Roots = b.places(sent.Roots)
	sent.PillarRoots = b.places(sent.PillarRoots)
	sent.ConfigDir = salt.DefaultConfigDir
	for _, h := range hosts {
		own := sent
		own.ID = cmp.Or(own.ID, h.Name)
		all = append(all, request{Entries: b.sorted, Parcel: Parcel{Salt: &own}, Settings: p.Settings})
	}
	return all, nil
}

func (b *bundle) places(paths []string) (all []string) {
	for _, path := range paths {
		all = append(all, b.place(path))
	}
	return all
}

// fetchPillar asks the host for its grains, and puts the pillar that they give in its request.
func (s *session) fetchPillar(ctx context.Context, c *connection, out *speaker) error {
	out.say(message{GrainsOf: s.request.Salt.ID})
	m, err := c.in.next()
	if err != nil {
		return err
	}
	tree := *s.salt
	tree.ID = s.request.Salt.ID
	var diags []diag.Diagnostic
	s.request.Salt.Pillar, diags = tree.PillarFor(ctx, m.Grains)
	s.result.Diagnostics = append(s.result.Diagnostics, diags...)
	if diag.HasErrors(diags) {
		return errNoPillar
	}
	return nil
}
