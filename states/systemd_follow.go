package states

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var _ resource.Follower = (*systemdUnit)(nil)

// Follow stops and disables a unit whose file goes, has systemd read its files again, and starts a unit
// whose file comes back if it was stopped along with that.
func (*systemdUnit) Follow(ctx context.Context, h *host.Reader, r resource.Restoring) (before, after []resource.Change, _ error) {
	if !slices.ContainsFunc(r.Paths, isUnitPath) && !slices.Contains(r.Paths, "/etc/fstab") {
		return nil, nil, nil
	}
	isRunning, err := systemd.Running(h)
	if err != nil {
		return nil, nil, err
	}
	var s steps
	for _, path := range r.Removed {
		if _, dropIn, ok := systemd.UnitOf(path); ok && !dropIn {
			s.add(planRetirement(ctx, h, path, isRunning))
		}
	}
	if !isRunning {
		return s.changes, nil, s.err
	}
	after = append(after, resource.Change{Summary: "reload systemd", Action: true, Refresh: true, Apply: func(ctx context.Context, w *host.Writer) error {
		return systemd.For(w.Reader).Reload(ctx)
	}})
	for _, thing := range r.Ended {
		defines := func(path string) bool {
			file, dropIn, _ := systemd.UnitOf(path)
			return !dropIn && (file == thing.Name || file == systemd.Template(thing.Name))
		}
		if slices.ContainsFunc(r.Revived, defines) {
			after = append(after, planRevival(thing)...)
		}
	}
	return s.changes, after, s.err
}

// planRetirement plans for a unit file that is about to go. If another takes its place, the unit goes on with that.
func planRetirement(ctx context.Context, h *host.Reader, path string, isRunning bool) ([]resource.Change, error) {
	name := filepath.Base(path)
	have, err := h.Stat(path)
	linkedAs := filepath.Base(have.Target)
	isMaskOrAlias := have.Kind == host.Symlink && linkedAs != name && linkedAs != systemd.Template(name)
	if err != nil || !have.Exists() || isMaskOrAlias {
		return nil, err
	}
	var s steps
	successor, outlives := systemd.Successor(path)
	if isRunning && !outlives {
		units, err := systemd.For(h).Instances(ctx, name)
		s.add(nil, err)
		for _, unit := range units {
			s.then(planStop(ctx, h, unit))
		}
	}
	for _, link := range enablingLinks(h, path, have, outlives) {
		if successor == "" {
			s.add(planOwned(h, link, absent, "", 0))
			continue
		}
		info, err := h.Stat(link)
		s.add(nil, err)
		s.add(one(entry{path: link, label: link}.symlink(h, info, successor)))
	}
	return s.result()
}

// planStop plans to stop a unit for good. Only one that runs is for an undo of this to start again.
func planStop(ctx context.Context, h *host.Reader, unit string) resource.Change {
	thing := resource.Unit.Named(unit)
	change := resource.Change{Summary: "stop " + unit, Retires: []resource.Thing{thing}, Apply: func(ctx context.Context, w *host.Writer) error {
		return systemd.For(w.Reader).Retire(ctx, unit)
	}}
	if u, err := systemd.For(h).Unit(ctx, unit); err == nil && u.Active() { // the change itself reports an error
		change.Ends = change.Retires
	}
	return change
}

// enablingLinks returns the links that would lead nowhere without the unit file at path, its aliases among them.
func enablingLinks(h *host.Reader, path string, have host.Info, outlives bool) []string {
	targets := []string{path}
	if have.Kind == host.Symlink && !outlives { // systemd links to the file that a linked unit is in
		targets = append(targets, have.Target)
	}
	var links []string
	names, _ := h.List(adminUnitDir) // it may be missing
	for _, target := range targets {
		links = append(links, linksTo(h, target)...)
		for _, name := range names {
			if alias := filepath.Join(adminUnitDir, name); alias != path && isLinkTo(h, alias, target) {
				links = append(links, alias)
			}
		}
	}
	return links
}

// planRevival plans to start or to enable a unit again.
func planRevival(ended resource.Thing) []resource.Change {
	var verb systemd.Verb
	switch ended.Kind {
	case resource.Unit:
		verb = systemd.Start
	case enablement:
		verb = systemd.Enable
	default:
		return nil
	}
	return []resource.Change{{
		Summary: string(verb) + " " + ended.Name,
		Makes:   []resource.Thing{resource.Unit.Named(ended.Name)},
		Apply: func(ctx context.Context, w *host.Writer) error {
			err := systemd.For(w.Reader).Do(ctx, []systemd.Job{{Verb: verb, Unit: ended.Name}})[0]
			if err != nil || verb != systemd.Start {
				return err
			}
			started := &service{Name: ended.Name, Ensure: running, Settle: 500 * time.Millisecond}
			return started.Verify(ctx, w.Reader)
		},
	}}
}
