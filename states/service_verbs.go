package states

import (
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/resource"
)

// verbs decides what systemd must do to a unit, in order. redefined reports whether the unit's files
// have changed since it started, and is only called if a reload would otherwise do.
func (s *service) verbs(u systemd.Unit, causes []resource.Cause, redefined func() bool) ([]systemd.Verb, error) {
	if s.Ensure == masked {
		return masking(u), nil
	}
	if u.Masked() && s.KeepMask {
		if (s.Ensure == running && !u.Active()) || (s.Enabled != nil && *s.Enabled) {
			return nil, fmt.Errorf("%s is masked; to use it, unmask it", u.Name)
		}
		if s.Ensure == running || s.Ensure == unmasked {
			return nil, nil
		}
	}
	verbs, err := s.enablement(u)
	if err != nil {
		return nil, err
	}
	if verb := s.activation(u, causes, redefined); verb != "" {
		verbs = append(verbs, verb)
	}
	return verbs, nil
}

func masking(u systemd.Unit) []systemd.Verb {
	var verbs []systemd.Verb
	if !u.Down() {
		verbs = append(verbs, systemd.Stop)
	}
	if u.FileState != masked {
		verbs = append(verbs, systemd.Mask)
	}
	return verbs
}

// enablement returns what it takes for the unit to start at boot, or not to.
func (s *service) enablement(u systemd.Unit) ([]systemd.Verb, error) {
	mustUnmask := u.Masked() && (s.Ensure == running || s.Ensure == unmasked)
	switch {
	case s.Enabled == nil && (s.Ensure != running || !s.AutoEnable):
		if mustUnmask {
			return []systemd.Verb{systemd.Unmask}, nil
		}
		return nil, nil
	case s.Enabled == nil || *s.Enabled:
		return s.enabling(u)
	case mustUnmask:
		return []systemd.Verb{systemd.Unmask, systemd.Disable}, nil
	case strings.HasPrefix(u.FileState, "enabled"):
		return []systemd.Verb{systemd.Disable}, nil
	}
	return nil, nil
}

// enabling enables the unit. If it cannot be enabled, that is an error only where `enabled` asks for it.
func (s *service) enabling(u systemd.Unit) ([]systemd.Verb, error) {
	switch {
	case u.FileState == "enabled":
		return nil, nil
	case u.Masked():
		return []systemd.Verb{systemd.Unmask, systemd.Enable}, nil
	case !u.Exists() || slices.Contains([]string{"disabled", "enabled-runtime", "linked", "linked-runtime"}, u.FileState):
		return []systemd.Verb{systemd.Enable}, nil
	case s.Enabled == nil:
		return nil, nil
	}
	return nil, fmt.Errorf("%s cannot be enabled, since %s (systemd calls it %q); leave enabled out",
		u.Name, whyNotEnabled(u.FileState), u.FileState)
}

func whyNotEnabled(fileState string) string {
	switch fileState {
	case "static":
		return "its file has no [Install] section"
	case "indirect":
		return "its [Install] section only names other units or aliases"
	case "generated":
		return "a generator makes it, as from fstab"
	case "transient":
		return "it exists only until it stops"
	}
	return "it has no usable unit file"
}

// activation returns the one job that starts, stops or refreshes the unit, or "" if it needs none.
func (s *service) activation(u systemd.Unit, causes []resource.Cause, redefined func() bool) systemd.Verb {
	switch {
	case s.Ensure == unmasked:
		return ""
	case s.Ensure != running && !u.Down():
		return systemd.Stop
	case s.Ensure != running:
		return ""
	case u.SubState == "auto-restart":
		return systemd.Restart // a start would only join the wait for systemd's next try
	case u.ActiveState == "activating" && len(causes) > 0:
		return systemd.Restart // it may have read the old files already
	case !u.Active():
		return systemd.Start
	case len(causes) == 0:
		return ""
	case u.CanReload && !slices.ContainsFunc(causes, s.needsRestart) && !redefined():
		return systemd.Reload
	}
	return systemd.Restart
}

// unanswered leaves out the causes that the unit needs nothing for: it has started since, or they are a
// rollback to files that it never stopped running on.
func (s *service) unanswered(u systemd.Unit, parts []part, causes []resource.Cause) []resource.Cause {
	first := withParts(u, parts).Began
	last := u.Began
	for _, p := range parts {
		if p.isAtWork() {
			last = max(last, p.Began)
		}
	}
	return slices.DeleteFunc(slices.Clone(causes), func(c resource.Cause) bool {
		if c.Reverts != nil && !c.Reverts.Before(last) {
			return s.refused || !u.CanReload || s.needsRestart(c)
		}
		return c.Done != nil && c.Done.Before(first)
	})
}

func isNoRevert(c resource.Cause) bool { return c.Reverts == nil }

// needsRestart reports whether a reload is not enough for a change.
func (s *service) needsRestart(c resource.Cause) bool {
	asksForReload := c.Via == "reload_on" || (c.Via == "watch" && s.Reload)
	return !asksForReload || slices.ContainsFunc(c.Paths, isUnitPath)
}

func isUnitPath(path string) bool {
	_, _, ok := systemd.UnitOf(path)
	return ok
}
