package push

import (
	"errors"
	"slices"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/review"
	"trueup/internal/ui/report"
)

// Review has the plans of a push saved, or each host held to the one that was.
type Review struct {
	// Key, if set, takes the place of the hosts' own. Each host is sent only its share of it.
	Key review.Key
	// One of these is set. Keep is given the plans if every host has one.
	Keep   func(*review.File) error
	Expect *review.File
}

// assign gives each session its part, and warns of the saved plan's hosts that have no session.
func (r *Review) assign(sessions []*session) (diags []diag.Diagnostic) {
	if r == nil {
		return nil
	}
	pushed := map[string]bool{}
	for _, s := range sessions {
		name := s.host.Name
		pushed[name] = true
		s.request.Settings.Review = &engine.Review{Host: name, Key: r.Key.For(name)}
		if r.Expect == nil {
			continue
		}
		plan, err := r.Expect.Host(name)
		if err != nil {
			return diag.Failure("This is not what was planned, so nothing was changed", err)
		}
		s.request.Settings.Review.Expect = plan
	}
	if r.Expect == nil {
		return nil
	}
	var left []string
	for _, plan := range r.Expect.Hosts {
		if !pushed[plan.Host] {
			left = append(left, plan.Host)
		}
	}
	if left != nil {
		diags = append(diags, diag.Diagnostic{Severity: diag.Warning, Summary: "This push leaves out hosts of the saved plan", Detail: review.Some(left)})
	}
	return diags
}

// keep saves the plans that the sessions have brought back.
func (r *Review) keep(sessions []*session, fleet *report.Fleet) {
	if r == nil || r.Keep == nil {
		return
	}
	var plans []*event.SavedPlan
	for _, s := range sessions {
		plans = append(plans, s.saved)
	}
	err := errors.New("not every host has one; mend the others, or leave them out with --limit")
	if !slices.Contains(plans, nil) && fleet.Summary[report.HostFailed] == 0 {
		err = r.Keep(review.NewFile(plans...))
	}
	if err != nil {
		fleet.Diagnostics = append(fleet.Diagnostics, diag.Failure("The plan is not saved", err)...)
	}
}
