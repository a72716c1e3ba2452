package states

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// part is a unit that is part of a service's.
type part struct {
	systemd.Part
	// due means that the service is up only if this is.
	due bool
}

// isAtWork reports whether the part is a service that runs, which a restart of the whole would interrupt.
func (p part) isAtWork() bool {
	return p.Active() && !p.Excused && strings.HasSuffix(p.Name, ".service")
}

// revival returns the job that brings the part up, or "" if it needs none.
func (p part) revival() systemd.Verb {
	switch {
	case !p.due || p.Active() || p.InTransit():
		return ""
	case p.Down():
		return systemd.Start
	}
	return systemd.Restart // a start would only join the wait for systemd's next try
}

// partsKey names the memo of the parts that ran before a restart. It is kept until they are all up
// again, so that the next run does not take the loss of one for a choice.
func (s *service) partsKey() string { return "the parts of " + s.unit() }

func (s *service) partsOf(ctx context.Context, h *host.Reader, u systemd.Unit) ([]part, error) {
	if s.Ensure != running {
		return nil, nil
	}
	found, err := systemd.For(h).Parts(ctx, u, s.ranBefore)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	ranEarlier, err := resource.Recall[[]string](ctx, s.partsKey())
	if err != nil {
		return nil, err
	}
	parts := make([]part, len(found))
	for i, p := range found {
		// One that is inactive has been stopped by somebody, where one that has failed has not.
		meantToRun := p.ActiveState != "inactive" && (p.FileState == "enabled" || slices.Contains(ranEarlier, p.Name))
		due := p.Wanted || meantToRun || slices.Contains(s.ranBefore, p.Name)
		parts[i] = part{Part: p, due: due && !p.Excused && !s.isDeclaredDown(p.Name)}
	}
	return parts, nil
}

func (s *service) isDeclaredDown(unit string) bool {
	if s.declared == nil {
		return false
	}
	claimant, _ := s.declared.Claimant(resource.Unit.Named(unit))
	return claimant.Removal
}

func (s *service) isDeclaredUp(unit string) bool {
	if s.declared == nil {
		return false
	}
	claimant, isDeclared := s.declared.Claimant(resource.Unit.Named(unit))
	return isDeclared && !claimant.Removal
}

// noteParts remembers which parts are up, before a job that may take them down.
func (s *service) noteParts(ctx context.Context, parts []part) error {
	var others []string
	for _, p := range parts {
		if !p.Active() && !p.due {
			continue
		}
		if !slices.Contains(s.ranBefore, p.Name) {
			s.ranBefore = append(s.ranBefore, p.Name)
		}
		if !p.Wanted {
			others = append(others, p.Name)
		}
	}
	if others == nil {
		return nil
	}
	return resource.Remember(ctx, s.partsKey(), &others)
}

// withParts returns a unit as one that began when the oldest of its working parts did, since a start of
// the whole leaves those as they are.
func withParts(u systemd.Unit, parts []part) systemd.Unit {
	for _, p := range parts {
		if !p.isAtWork() {
			continue
		}
		if u.Down() {
			u.ActiveState = "activating"
			u.Began = p.Began
		}
		u.Began = min(u.Began, p.Began)
	}
	return u
}

// partWatch follows a service's parts while it settles.
type partWatch struct {
	service *service
	host    *host.Reader
	since   time.Time
	// invocations has that of each part when it was first seen up, and upSince the latest start among them.
	invocations map[string]string
	upSince     time.Duration
}

// check fails unless all parts that are due are up, and have not started anew since it was last called.
func (w *partWatch) check(ctx context.Context, u systemd.Unit) error {
	parts, err := w.settled(ctx, u)
	if err != nil {
		return err
	}
	client := systemd.For(w.host)
	for _, p := range parts {
		if !p.due || p.InTransit() {
			continue
		}
		w.invocations[p.Name] = cmp.Or(w.invocations[p.Name], p.Invocation)
		if !p.Active() || p.Invocation != w.invocations[p.Name] {
			return fmt.Errorf("%s, which is part of %s, is not up: %s", p.Name, u.Name, client.Explain(ctx, p.Unit, w.since))
		}
		if p.ReloadFailed && w.service.lastStart.reloaded {
			return fmt.Errorf("%s, which is part of %s, failed to reload%s", p.Name, u.Name, client.Journal(ctx, p.Name, w.since))
		}
		if p.isAtWork() {
			w.upSince = max(w.upSince, p.ActiveSince)
		}
	}
	return nil
}

// settled returns the parts once the jobs that this run has caused are over. systemd says that the job
// of the whole is done without waiting for a part that is not ordered before it.
func (w *partWatch) settled(ctx context.Context, u systemd.Unit) ([]part, error) {
	for {
		parts, err := w.service.partsOf(ctx, w.host, u)
		busy := slices.ContainsFunc(parts, func(p part) bool { return p.due && p.InTransit() })
		if err != nil || !busy || w.service.lastStart.at.IsZero() {
			return parts, err
		}
		if err := host.Sleep(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// forget drops the memo, now that all parts are up.
func (w *partWatch) forget(ctx context.Context) error {
	if len(w.invocations) == 0 {
		return nil
	}
	return resource.Remember[[]string](ctx, w.service.partsKey(), nil)
}
