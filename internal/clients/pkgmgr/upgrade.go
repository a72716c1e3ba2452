package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
)

// UpgradeWant is what is declared of an upgrade of the whole machine.
type UpgradeWant struct {
	SecurityOnly bool
	// Exclude holds globs of the packages that stay as they are.
	Exclude []string
}

// upgrading is an upgrade as a backend is asked for it.
type upgrading struct {
	securityOnly, simulated bool
	// keep lists the installed packages that must not move, and keepOut those that must not come.
	keep, keepOut []string
}

// Upgrades is what an upgrade would do.
type Upgrades struct {
	Moves []Move
	// KeptBack lists the packages that have a newer version which the manager does not take.
	KeptBack []string
	// NoIndexes means that nothing is known yet.
	NoIndexes bool

	request upgrading
}

// PrepareUpgrade refreshes the indexes. Without that, nothing could be said to be up to date.
func (m *Manager) PrepareUpgrade(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.refreshOnce(ctx)
}

// PlanUpgrade works out an upgrade that leaves what is declared of single packages true.
func (m *Manager) PlanUpgrade(ctx context.Context, want UpgradeWant, declared Declared) (Upgrades, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	db, err := m.database(ctx)
	if err != nil || (noneExist(m.watched().indexes) && !m.fresh()) {
		return Upgrades{NoIndexes: true}, err
	}
	m.checkIndexStamp()
	request := upgrading{securityOnly: want.SecurityOnly, simulated: true}
	for {
		e, err := m.remember(ctx, fmt.Sprint(request), func() (effects, error) { return m.upgrade(ctx, request, db) })
		if err != nil {
			return Upgrades{}, err
		}
		more, err := m.restrain(ctx, &request, e, want, declared)
		if err != nil {
			return Upgrades{}, err
		}
		if !more {
			isMeant := func(name string) bool { return db.packages[name].Held || slices.Contains(request.keep, name) }
			return Upgrades{Moves: e.moves, KeptBack: slices.DeleteFunc(slices.Clone(e.keptBack), isMeant), request: request}, nil
		}
	}
}

// restrain adds to a request the packages that its effects must not touch, and reports whether there were any.
func (m *Manager) restrain(ctx context.Context, request *upgrading, e effects, want UpgradeWant, declared Declared) (more bool, _ error) {
	fromFiles := map[string]bool{}
	for _, source := range slices.Sorted(maps.Keys(declared.Sources)) {
		file, _ := m.identify(ctx, source) // its own block reports a file that cannot be read
		fromFiles[file.name] = true
	}
	before := *request
	for _, move := range e.moves {
		list := &request.keep
		isExcluded := slices.ContainsFunc(want.Exclude, func(glob string) bool { return matches(glob, move.Name) })
		switch isInstalled := m.db.packages[move.Name].present(); {
		case move.replaced && !isExcluded && !fromFiles[move.Name] && !hasPin(declared, move.Name):
			continue
		case move.replaced:
		case move.To == "" && !isExcluded && !m.db.sideBySide[move.Name]:
			if err := m.checkCollateral(ctx, []Step{{Verb: Upgrade, Name: "the machine"}}, move.Name, e, declared); err != nil {
				return false, err
			}
			continue
		case !isInstalled && (isExcluded || declared.Absent[move.Name] != ""):
			list = &request.keepOut
		case !isExcluded && !fromFiles[move.Name] && m.pinsAllow(declared, move):
			continue
		}
		if slices.Contains(before.keep, move.Name) || slices.Contains(before.keepOut, move.Name) {
			return false, fmt.Errorf("the upgrade cannot leave %s as it is, since other packages need it moved; exclude those too", move.Name)
		}
		*list = append(slices.Clip(*list), move.Name)
		more = true
	}
	return more, nil
}

func hasPin(declared Declared, name string) bool {
	_, found := declared.Pins[name]
	return found
}

func matches(glob, name string) bool {
	matched, _ := path.Match(glob, name) // it was checked at load
	return matched
}

func (m *Manager) pinsAllow(declared Declared, move Move) bool {
	for name, text := range declared.Pins {
		if bare, _, _ := strings.Cut(name, ":"); bare != move.Name && name != move.Name && name != move.Name+"."+move.arch {
			continue
		}
		pin, err := ParsePin(text) // one that is not known yet allows nothing
		if err != nil || (move.To != "" && !pin.allows(move.To, m.compare) && !m.db.sideBySide[move.Name]) {
			return false
		}
	}
	return true
}

// Upgrade carries out what PlanUpgrade has returned, and keeps the declared units from starting meanwhile.
func (m *Manager) Upgrade(ctx context.Context, w *host.Writer, planned Upgrades, declared Declared) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.await(ctx); err != nil {
		return err
	}
	release, err := systemd.For(m.host).HoldBack(ctx, w, declared.Units)
	if err != nil {
		return err
	}
	defer func() { m.db = nil }()
	db, err := m.database(ctx)
	if err == nil && db.broken() {
		err = m.resume(ctx)
	}
	if err == nil {
		event.Note(ctx, "upgrading")
		planned.request.simulated = false
		_, err = m.upgrade(ctx, planned.request, db)
	}
	return errors.Join(err, release())
}

// upgrade never removes a package. It installs new ones, such as a kernel, where an upgrade needs them.
func (a *apt) upgrade(ctx context.Context, u upgrading, db *database) (effects, error) {
	restraints := []string{"--yes", "--mark-auto", "--no-auto-remove"}
	for _, name := range u.keep {
		restraints = append(restraints, name+"="+db.packages[name].Version)
	}
	for _, name := range u.keepOut {
		restraints = append(restraints, name+"-")
	}
	args := append([]string{"upgrade", "--with-new-pkgs"}, restraints...)
	if u.securityOnly {
		out, err := a.query(ctx, "apt-get", append(args, "--simulate")...)
		if err != nil {
			return effects{}, err
		}
		all := parseAptSimulation(out)
		urgent, err := a.withSecurityFixes(ctx, slices.Concat(all.installs, all.keptBack), db)
		keptBack := slices.DeleteFunc(all.keptBack, func(name string) bool { return !slices.Contains(urgent, name) })
		urgent = slices.DeleteFunc(urgent, func(name string) bool { return slices.Contains(keptBack, name) })
		if err != nil || len(urgent) == 0 {
			return effects{keptBack: keptBack}, err
		}
		e, err := a.runUpgrade(ctx, slices.Concat([]string{"install", "--no-remove"}, restraints, urgent), u.simulated)
		e.keptBack = keptBack
		return e, err
	}
	return a.runUpgrade(ctx, args, u.simulated)
}

func (a *apt) runUpgrade(ctx context.Context, args []string, simulated bool) (effects, error) {
	if !simulated {
		return effects{}, a.change(ctx, slices.Concat([]string{"apt-get", "--quiet"}, args, dpkgOptions)...)
	}
	out, err := a.query(ctx, "apt-get", append(args, "--simulate")...)
	return parseAptSimulation(out), err
}

// withSecurityFixes returns the installed packages among names of which a security archive has a newer
// version. The version that apt takes may be a later one from elsewhere, which has the fix too.
func (a *apt) withSecurityFixes(ctx context.Context, names []string, db *database) (urgent []string, _ error) {
	if names == nil {
		return nil, nil
	}
	out, err := a.query(ctx, "apt-cache", append([]string{"policy"}, names...)...)
	for name, found := range parsePolicy(out) {
		isFix := func(version string) bool {
			isSecurity := slices.ContainsFunc(found.repositories[version], func(place string) bool { return strings.Contains(place, "security") })
			return isSecurity && a.compare(version, db.packages[name].Version) > 0 && a.compare(version, found.candidate) <= 0
		}
		if db.packages[name].present() && slices.ContainsFunc(found.versions, isFix) {
			urgent = append(urgent, name)
		}
	}
	slices.Sort(urgent)
	return urgent, err
}

func (d *dnf) upgrade(ctx context.Context, u upgrading, _ *database) (effects, error) {
	args := []string{"--setopt=clean_requirements_on_remove=false", "upgrade"}
	if u.securityOnly {
		args = append(args, "--security")
	}
	for _, name := range slices.Concat(u.keep, u.keepOut) {
		args = append(args, "--exclude="+name)
	}
	if !u.simulated {
		return effects{}, d.change(ctx, args...)
	}
	return d.decline(ctx, args)
}

// upgrade names each package, since zypper can leave one out only by a lock that lasts.
func (z *zypper) upgrade(ctx context.Context, u upgrading, db *database) (effects, error) {
	args := []string{"--no-refresh", "update", "--auto-agree-with-licenses"}
	all := args
	if u.securityOnly {
		all = []string{"--no-refresh", "patch", "--auto-agree-with-licenses", "--with-interactive", "--category", "security"}
	}
	answer, err := z.ask(ctx, append(slices.Clip(all), "--dry-run")...)
	if err != nil || (u.simulated && u.keep == nil) {
		return answer.effects(), err
	}
	if u.keep != nil {
		names := slices.DeleteFunc(answer.effects().installs, func(name string) bool { return slices.Contains(u.keep, name) || !db.packages[name].present() })
		if len(names) == 0 {
			return effects{}, nil
		}
		all = slices.Concat(args, names)
	}
	if u.simulated {
		all = slices.Insert(slices.Clone(all), 2, "--dry-run")
	}
	answer, err = z.ask(ctx, all...)
	return answer.effects(), err
}

func (p *pacman) upgrade(ctx context.Context, u upgrading, db *database) (e effects, _ error) {
	if u.securityOnly {
		return e, errors.New("pacman cannot tell security updates from others")
	}
	args := []string{"--sync", "--sysupgrade"}
	for _, name := range slices.Concat(u.keep, u.keepOut) {
		args = append(args, "--ignore="+name)
	}
	if !u.simulated {
		return e, p.change(ctx, args...)
	}
	out, err := p.run(ctx, append(args, "--print", "--print-format=%n %v")...)
	for line := range strings.Lines(out) {
		if f := strings.Fields(line); len(f) == 2 && f[0] != "::" {
			e.add(Move{Name: f[0], From: db.packages[f[0]].Version, To: f[1]})
		}
	}
	return e, err
}
