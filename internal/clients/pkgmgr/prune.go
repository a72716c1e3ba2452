package pkgmgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// Pruning is what a run knows of the packages that it may take back. Its functions take plain names.
type Pruning struct {
	Declared Declared
	// IsGoing reports whether a name is no longer declared and may go, and IsReleased whether its hold goes.
	IsGoing, IsReleased func(name string) bool
	// Keeper names a block outside Declared that keeps a name on the machine, or returns "".
	Keeper func(name string) string
	// WhyNeeded says why a package with these files must stay, as a clause that follows its name, or returns "".
	WhyNeeded func(name string, files []string) (string, error)
}

// Removal is what becomes of one name that is no longer declared.
type Removal struct {
	// Packages are those that it stands for and that go, and Dependencies those that came with them and go too.
	Packages, Dependencies []string
	// WhyNot says why it stays, if no package goes. It follows "since".
	WhyNot string
	// DeferReason says why it may turn out otherwise.
	DeferReason string
}

// pruner works out which packages go.
type pruner struct {
	Pruning
	*dependencies
	// named has the declared name of each package that is to go for its own sake, and sweepable the packages that may go with them.
	named     map[string]string
	sweepable map[string]bool
	// kept says why each of those stays that does.
	kept map[string]string
}

// PlanPruning returns the Removal of each name that is going. Together they are one transaction, which touches no other package.
func (m *Manager) PlanPruning(ctx context.Context, pruning Pruning) (map[string]Removal, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.newPruner(ctx, pruning)
	if err != nil {
		return nil, err
	}
	if err := m.keepDeclared(ctx, p); err != nil {
		return nil, err
	}
	examined := map[string]bool{}
	for {
		going := p.solve()
		unexamined := slices.DeleteFunc(slices.Sorted(maps.Keys(going)), func(name string) bool { return examined[name] })
		for _, name := range unexamined {
			examined[name] = true
			if err := m.examine(ctx, p, name); err != nil {
				return nil, err
			}
		}
		if len(unexamined) == 0 && m.agrees(ctx, p, going) {
			return p.removals(going, m.doubt(ctx, going, p.Declared)), ctx.Err()
		}
	}
}

func (m *Manager) newPruner(ctx context.Context, pruning Pruning) (*pruner, error) {
	if _, err := m.database(ctx); err != nil {
		return nil, err
	}
	deps, errDeps := m.dependencies(ctx)
	ours, errOurs := resource.Recall[brought](ctx, broughtKey)
	unasked, errUnasked := m.unasked(ctx)
	if err := errors.Join(errDeps, errOurs, errUnasked); err != nil {
		return nil, err
	}
	p := &pruner{Pruning: pruning, dependencies: deps, named: map[string]string{}, sweepable: map[string]bool{}, kept: map[string]string{}}
	for name := range deps.needs {
		declared, isOurs := ours[name]
		switch {
		case p.IsGoing(name):
			p.named[name] = name
		case declared != "" && p.IsGoing(declared):
			p.named[name] = declared
		case isOurs && declared == "" && unasked[name]:
			p.sweepable[name] = true
		}
		if keeper := cmp.Or(p.Declared.Present[declared], p.Keeper(declared)); IsGroup(declared) && keeper != "" {
			p.keep(name, keeper+" needs %s")
		}
		if deps.essential[name] {
			p.keep(name, "%s is essential")
		}
		if m.db.packages[name].Held && !p.IsReleased(name) {
			p.keep(name, "%s is held")
		}
	}
	for _, provided := range slices.Sorted(maps.Keys(deps.providers)) { // a virtual name stands for a provider that trueup has installed
		for _, name := range deps.providers[provided] {
			if ours[name] != "" && p.named[name] == "" && !m.db.packages[provided].present() && p.IsGoing(provided) && len(deps.providers[provided]) == 1 {
				p.named[name] = provided
			}
		}
	}
	return p, nil
}

// keep notes the first reason for which a package stays. The last %s in it stands for the package.
func (p *pruner) keep(name, why string) {
	subject := name
	if p.named[name] == name {
		subject = "it"
	}
	if i := strings.LastIndex(why, "%s"); i >= 0 {
		why = why[:i] + subject + why[i+len("%s"):]
	}
	p.kept[name] = cmp.Or(p.kept[name], why)
}

func (p *pruner) mayGo(name string) bool {
	return p.kept[name] == "" && (p.named[name] != "" || p.sweepable[name])
}

// keepDeclared keeps what any block declares, under whatever name.
func (m *Manager) keepDeclared(ctx context.Context, p *pruner) error {
	wanted := map[string]string{}
	for provided := range p.providers {
		if keeper := p.Keeper(provided); keeper != "" {
			wanted[provided] = keeper
		}
	}
	for name, address := range p.Declared.Present {
		wanted[PlainName(name)] = address
	}
	for path, address := range p.Declared.Sources {
		if file, err := m.identify(ctx, path); err == nil { // its own block reports a file that cannot be read
			wanted[file.name] = address
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		keeps := p.providers[name]
		_, isReal := p.needs[name]
		switch {
		case isReal:
			keeps = []string{name}
		case IsGroup(name):
			var err error
			keeps, err = m.membersOf(ctx, name, p.dependencies)
			if err != nil {
				return fmt.Errorf("list the packages of %s: %w", name, err)
			}
		case slices.ContainsFunc(keeps, func(provider string) bool { return !p.mayGo(provider) }):
			continue
		}
		for _, kept := range keeps {
			p.keep(kept, wanted[name]+" needs %s")
		}
	}
	return nil
}

// solve keeps what the packages that stay need. It returns those that go, each with the declared name that it goes with.
func (p *pruner) solve() map[string]string {
	all := slices.Sorted(maps.Keys(p.needs))
	for {
		going := p.reach()
		count := len(p.kept)
		for _, name := range all {
			if going[name] == "" {
				p.keepNeedsOf(name, going)
			}
		}
		if len(p.kept) == count {
			return going
		}
	}
}

func (p *pruner) keepNeedsOf(name string, going map[string]string) {
	for _, n := range p.needs[name] {
		providers := p.providersOf(n)
		if providers == nil || slices.ContainsFunc(providers, func(provider string) bool { return going[provider] == "" || p.kept[provider] != "" }) {
			continue
		}
		if !n.isWeak || p.sweepable[providers[0]] {
			p.keep(providers[0], "the package "+name+" depends on %s")
		}
	}
}

// reach returns the named packages that may go, and the dependencies that they lead to.
func (p *pruner) reach() map[string]string {
	going := map[string]string{}
	queue := slices.DeleteFunc(slices.Sorted(maps.Keys(p.named)), func(name string) bool { return !p.mayGo(name) })
	for _, name := range queue {
		going[name] = p.named[name]
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, n := range p.needs[queue[0]] {
			for _, provider := range p.providersOf(n) {
				if going[provider] == "" && p.mayGo(provider) {
					going[provider] = going[queue[0]]
					queue = append(queue, provider)
				}
			}
		}
	}
	return going
}

// examine keeps a package whose files are needed. Other packages may need one by its path.
func (m *Manager) examine(ctx context.Context, p *pruner, name string) error {
	listed, err := m.files(ctx, name)
	if err != nil {
		return fmt.Errorf("list the files of %s: %w", name, err)
	}
	files := strings.Split(strings.TrimSpace(listed), "\n")
	p.add(name, files, nil)
	why, err := p.WhyNeeded(name, files)
	if why != "" {
		p.kept[name] = "it would take " + name + ", " + why
	}
	return err
}

func removalSteps(names []string) (steps []Step) {
	for _, name := range names {
		steps = append(steps, Step{Verb: Remove, Name: name})
	}
	return steps
}

// objection says why the manager would not remove some packages without touching others than those that go, or returns "".
func (m *Manager) objection(ctx context.Context, names []string, going map[string]string) string {
	e, err := m.simulateOnce(ctx, removalSteps(names))
	if err != nil {
		return "the package manager refuses to remove it: " + likeliestCause(err)
	}
	for _, name := range slices.Concat(e.removes, e.installs) {
		if going[PlainName(name)] == "" {
			return "removing it would also change the package " + name
		}
	}
	return ""
}

// agrees has the manager judge the result, since only it knows of versions and of what it protects. If it objects, more is kept.
func (m *Manager) agrees(ctx context.Context, p *pruner, going map[string]string) bool {
	// A manager will not even simulate the removal of a package whose hold a plan has yet to lift.
	names := slices.Sorted(maps.Keys(going))
	_, isZypper := m.backend.(*zypper)
	if len(names) == 0 || (isZypper && slices.ContainsFunc(names, func(name string) bool { return m.db.packages[name].Held })) {
		return true
	}
	joint := m.objection(ctx, names, going)
	if joint == "" {
		return true
	}
	count := len(p.kept)
	for _, name := range names {
		if why := m.objection(ctx, []string{name}, going); why != "" {
			p.keep(name, why)
		}
	}
	if len(p.kept) == count {
		p.keep(names[len(names)-1], joint)
	}
	return false
}

// doubt says, in a plan, why the packages that are yet to be installed may need those that go.
func (m *Manager) doubt(ctx context.Context, going map[string]string, declared Declared) string {
	if len(going) == 0 {
		return ""
	}
	const doubt = "a package that is yet to be installed may need it"
	var coming []Step
	for _, name := range slices.Sorted(maps.Keys(declared.Present)) {
		if m.db.packages[name].present() || CheckName(name) != nil {
			continue
		}
		if step, err := m.resolve(ctx, Want{Name: name}, declared); step != nil {
			coming = append(coming, *step)
		} else if err != nil && len(declared.Sources) == 0 { // a block with a source has any name
			return doubt
		}
	}
	for _, path := range slices.Sorted(maps.Keys(declared.Sources)) {
		if step, err := m.resolve(ctx, Want{File: path}, declared); err != nil {
			return doubt
		} else if step != nil {
			coming = append(coming, *step)
		}
	}
	if coming == nil {
		return ""
	}
	alone, errAlone := m.simulateOnce(ctx, coming)
	both, errBoth := m.simulateOnce(ctx, append(removalSteps(slices.Sorted(maps.Keys(going))), coming...))
	if _, isApt := m.backend.(*apt); !isApt || errAlone != nil || errBoth != nil || len(alone.installs) != len(both.installs) {
		return doubt
	}
	return ""
}

func (p *pruner) removals(going map[string]string, doubt string) map[string]Removal {
	all := map[string]Removal{}
	for _, name := range slices.Sorted(maps.Keys(p.needs)) {
		declared := cmp.Or(p.named[name], going[name])
		r := all[declared]
		r.DeferReason = doubt
		switch {
		case declared == "":
			continue
		case going[name] == "":
			r.WhyNot = cmp.Or(r.WhyNot, p.kept[name])
		case p.sweepable[name] && p.named[name] == "":
			r.Dependencies = append(r.Dependencies, name)
		default:
			r.Packages = append(r.Packages, name)
		}
		all[declared] = r
	}
	return all
}

// RemoveOnly removes packages in one transaction, and refuses if any other would go too. It returns an error or nil for each.
func (m *Manager) RemoveOnly(ctx context.Context, w *host.Writer, names []string) []error {
	return m.Commit(ctx, w, removalSteps(names), Declared{WhyNeeded: func(name string, _ []string) (string, error) {
		if slices.Contains(names, PlainName(name)) {
			return "", nil
		}
		return "which is not being pruned", nil
	}})
}
