package push

import (
	"context"
	"errors"

	"trueup/internal/diag"
)

// errNoPillar ends a visit to a host whose pillar has faults, which are then in its report.
var errNoPillar = errors.New("its pillar cannot be rendered")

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
	s.request.Salt.Pillar, s.request.Salt.Secrets, diags = tree.PillarFor(ctx, m.Grains)
	s.result.Diagnostics = append(s.result.Diagnostics, diags...)
	if diag.HasErrors(diags) {
		return errNoPillar
	}
	return nil
}
