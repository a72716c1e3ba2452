package engine

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"trueup/engine/internal/run"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/review"
	"trueup/internal/statedir"
)

// Review asks a plan to be saved, or any run to keep to a saved one.
type Review = run.Review

// reviewing is what a session with a Review knows beyond its settings.
type reviewing struct {
	source Source
	// scratch has the directories whose paths differ from run to run.
	scratch []string
	// plan is this run as it would be saved. It has its results once the run is over.
	plan *event.SavedPlan
}

// prepareReview returns the source to load.
func (s *session) prepareReview(src Source) Source {
	if s.Review == nil {
		return src
	}
	s.reviewing.source = src
	if src.Checkout != "" {
		s.reviewing.scratch = append(s.reviewing.scratch, src.Checkout)
	}
	if src.Generated {
		s.reviewing.scratch = append(s.reviewing.scratch, src.Path)
	}
	if locate := src.Locate; locate != nil {
		src.Locate = func(source, checksum string) (string, error) {
			dir, err := locate(source, checksum)
			if err == nil && lang.IsURL(source) {
				s.reviewing.scratch = append(s.reviewing.scratch, dir)
			}
			return dir, err
		}
	}
	return src
}

// beginReview reports whether the run may go on. An apply holds the lock by now, and plans once more under it.
func (s *session) beginReview(ctx context.Context, dir statedir.Dir) (bool, error) {
	if s.Review != nil {
		if err := s.startReviewer(dir); err != nil {
			return false, err
		}
	}
	// After a reboot a part of the plan has been carried out, so only each turn is held to it.
	if s.Review != nil && s.Review.Expect != nil && len(s.Rebooted) == 0 {
		if !s.agrees(review.CompareSetting(s.Review.Expect, s.reviewing.plan)) || (!s.Plan && !s.planAgain(ctx)) {
			return false, nil
		}
	}
	if !s.Plan && !s.Baking {
		_ = review.MakeMachineKey(dir) // a full disk must not stop the run that frees it, and a plan says if there is no key
	}
	return true, nil
}

func (s *session) startReviewer(dir statedir.Dir) error {
	plan := &event.SavedPlan{Host: s.Review.Host, Salt: rand.Text(), Key: event.GivenKey, Flags: flagsOf(s.Settings)}
	hasher := review.Hasher{Key: s.Review.Key}
	if expect := s.Review.Expect; expect != nil {
		plan.Salt = expect.Salt
		plan.Key = expect.Key
	} else if hasher.Key == "" {
		plan.Key = event.MachineKey
	}
	var err error
	switch plan.Key {
	case event.MachineKey:
		hasher.Key, err = review.MachineKey(dir)
	case event.NoKey:
		hasher.Key = ""
	}
	if err != nil {
		return fmt.Errorf("read the key for saved plans: %w", err)
	}
	hasher.Salt = plan.Salt
	if hasher.Key == "" {
		plan.Key = event.NoKey
	} else {
		plan.KeyID = string(hasher.Of("the key"))
	}
	id, _ := os.ReadFile("/etc/machine-id") // a container may have none
	plan.Machine = string(review.Hasher{Salt: plan.Salt}.Of("the machine", strings.TrimSpace(string(id))))
	plan.Hostname, err = os.Hostname()
	s.reviewing.plan = plan
	s.Reviewer = run.NewReviewer(hasher, s.Review.Expect, func() []string { return s.reviewing.scratch })
	return err
}

// planAgain reports whether a plan of this moment is the saved one.
func (s *session) planAgain(ctx context.Context) bool {
	settings := s.Settings
	settings.Plan = true
	plan := loadAndRun(ctx, s.reviewing.source, settings, Hooks{Events: func(event.Event) {}}).Report
	if plan.Success {
		return true
	}
	for _, result := range plan.Resources {
		if result.Status == event.Failed {
			s.Report.Fail("It cannot be planned now, so nothing was changed", errors.New(result.Address+": "+result.Error))
		}
	}
	for _, d := range plan.Diagnostics {
		if d.Severity == diag.Error {
			s.Report.Diagnostics = append(s.Report.Diagnostics, d)
		}
	}
	return false
}

// concludeReview has a plan that has succeeded saved, or compared with the one that was.
func (s *session) concludeReview(ctx context.Context) {
	plan := s.reviewing.plan
	if plan == nil || !s.Plan || !s.Report.Success {
		return
	}
	if host.Stopping(ctx) {
		s.Report.Fail("Interrupted", errors.New("the plan may not be whole"))
		s.Report.Conclude()
		return
	}
	plan.Summary = s.Report.Summary
	plan.Resources = s.Reviewer.Results(s.Report.Resources)
	plan.Owed = s.Report.Owed
	if s.Review.Expect != nil {
		s.agrees(review.Compare(s.Review.Expect, plan))
		s.Report.Conclude()
		return
	}
	if unbound := review.Unbound(plan); unbound != nil {
		s.Report.Diagnostics = append(s.Report.Diagnostics, diag.Diagnostic{
			Severity: diag.Warning, Summary: "--expect cannot check what this plan hides",
			Detail: "No apply has left a key on this machine yet, so a change to a hidden value of " + review.Some(unbound) +
				" would pass. Set " + review.KeyVariable + " for both runs to close that.",
		})
	}
	for _, d := range s.Report.Diagnostics {
		plan.Warnings = append(plan.Warnings, strings.TrimSpace(d.Summary+"\n"+d.Detail))
	}
	var staying []string
	for _, orphan := range s.Report.Orphans {
		if orphan.Fate != event.Pruned {
			staying = append(staying, orphan.Address)
		}
	}
	if staying != nil {
		plan.Warnings = append(plan.Warnings, "No longer declared, and not pruned\n"+review.Some(slices.Compact(staying)))
	}
	s.Report.Saved = plan
}

// agrees fails the run if there are differences from the saved plan.
func (s *session) agrees(differences []string) bool {
	if differences == nil {
		return true
	}
	s.Report.Diagnostics = append(s.Report.Diagnostics, diag.Diagnostic{
		Severity: diag.Error, Summary: "This is not what was planned, so nothing was changed", Detail: strings.Join(differences, "\n"),
	})
	return false
}

// flagsOf spells the settings that bear on what a run does. It goes by their JSON, so that a new one counts too.
func flagsOf(settings Settings) []string {
	settings.Plan = false
	settings.Review = nil
	settings.Rebooted = nil
	settings.IgnorePause = false
	settings.Timeout = 0
	settings.MetricsFile = ""
	settings.StateDir = "" // the key tells one from another
	var fields map[string]json.RawMessage
	data, _ := json.Marshal(settings) // it is a stored format
	_ = json.Unmarshal(data, &fields)

	flags := []string{}
	for field, value := range fields {
		flag := "--" + strings.ReplaceAll(field, "_", "-")
		var items []string
		switch {
		case string(value) == "true":
			flags = append(flags, flag)
		case string(value) == "false":
		case json.Unmarshal(value, &items) != nil:
			flags = append(flags, flag+" "+string(value))
		case field == "allow":
			flags = append(flags, items...)
		default:
			for _, item := range items {
				flags = append(flags, strings.TrimSuffix(flag, "s")+" "+host.ShellQuote(item))
			}
		}
	}
	slices.Sort(flags)
	return slices.Compact(flags)
}
