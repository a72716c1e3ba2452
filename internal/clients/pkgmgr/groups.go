package pkgmgr

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// IsGroup reports whether a name stands for a group of packages: one of dnf's or pacman's, a module's
// profile, or a pattern of zypper's.
func IsGroup(name string) bool { return strings.HasPrefix(name, "@") }

// resolveGroup returns the step for a group. It is as wanted when the manager would move no package for it.
func (m *Manager) resolveGroup(ctx context.Context, want Want) (*Step, error) {
	if _, isApt := m.backend.(*apt); isApt {
		return nil, errors.New("apt has no groups; name the package that stands for one, such as build-essential")
	}
	m.checkIndexStamp()
	if d, isDnf := m.backend.(*dnf); isDnf && d.isVersion5() {
		want.Name = d.groupID(ctx, want.Name)
	}
	verbs := []Verb{Install}
	switch {
	case want.Remove:
		verbs = []Verb{Remove}
	case noneExist(m.watched().indexes):
		return nil, unavailablef("the package indexes have no group %s", want.Name)
	case want.Latest:
		verbs = append(verbs, Upgrade)
	}
	for _, verb := range verbs {
		step := Step{Verb: verb, Name: want.Name, want: want}
		e, err := m.simulateOnce(ctx, []Step{step})
		switch {
		case err != nil && verb != Install && saysNotFound(err): // it is not installed as a group
			return nil, nil
		case err != nil && saysNotFound(err):
			return nil, unavailablef("the package indexes have no group %s", want.Name)
		case err != nil:
			return nil, err
		}
		step.Members = slices.DeleteFunc(slices.Clone(e.installs), func(name string) bool { return m.db.packages[name].present() && verb == Install })
		if want.Remove {
			step.Members = e.removes
		}
		if len(step.Members) > 0 {
			step.before = map[string]string{}
			for _, name := range step.Members {
				step.before[name] = m.db.packages[name].Version
			}
			return &step, nil
		}
	}
	return nil, nil
}

// groupID returns a group as dnf 5 takes it, which is only by its id.
func (d *dnf) groupID(ctx context.Context, name string) string {
	name = "@" + strings.TrimLeft(name, "@^")
	if name == strings.ToLower(name) && !strings.Contains(name, " ") {
		return name
	}
	for _, kind := range []string{"group", "environment"} {
		out, _ := d.search(ctx, kind, "info", name[1:]) // the install reports a group that is not there
		if fields := strings.Fields(out); len(fields) > 2 && fields[0] == "Id" {
			return "@" + fields[2]
		}
	}
	return name
}

// saysNotFound reports whether a manager has failed for lack of what it was asked for.
func saysNotFound(err error) bool {
	said := strings.ToLower(err.Error())
	return slices.ContainsFunc([]string{"no match", "not available", "not installed", "does not exist", "not found", "no groups", "no provider"},
		func(words string) bool { return strings.Contains(said, words) })
}

// groupReached reports whether the packages that a group's step was to move have moved.
func groupReached(db *database, s Step) bool {
	return !slices.ContainsFunc(s.Members, func(name string) bool {
		have := db.packages[name]
		if s.Verb == Upgrade {
			return !have.present() || have.Version == s.before[name]
		}
		return have.present() == s.removes()
	})
}
