package states

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var (
	_ reclaims        = (*pkg)(nil)
	_ resource.Prover = (*pkg)(nil)
)

// holdOn is what keeps other tools from changing the package that it is named after.
const holdOn resource.Kind = "hold on the package"

func (p *pkg) Holdings(ctx context.Context, h *host.Reader, known resource.Known) (held []resource.Holding) {
	m, err := pkgmgr.For(h, p.Manager)
	names := p.names()
	if err == nil && p.Source != nil && !p.removes() {
		names[0], err = m.NameIn(ctx, p.Source.Path) // its turn has asked already
	}
	if err != nil {
		return []resource.Holding{{Thing: resource.Package.Named(""), Unnamed: true}, {Thing: holdOn.Named(""), Unnamed: true}}
	}
	terms := resource.Encode(p.Manager)
	for _, name := range names {
		name = pkgmgr.PlainName(name)
		held = append(held, resource.Holding{
			Thing: resource.Package.Named(name), Way: resource.Remove, Terms: terms, Ends: p.removes(),
			CameAlong: func(ctx context.Context) (bool, error) { return m.HasBrought(ctx, name) },
		})
		if p.Hold != nil || known.IsLate("hold") {
			held = append(held, resource.Holding{Thing: holdOn.Named(name), Way: resource.Remove, Terms: terms, Ends: p.removes() || (p.Hold != nil && !*p.Hold)})
		}
	}
	return held
}

func (*pkg) Prove(deed resource.Deed) (proofs []resource.Proof) {
	kinds := map[pkgmgr.Verb]resource.Kind{pkgmgr.Install: resource.Package, pkgmgr.Hold: holdOn}
	for _, summary := range deed.Summaries {
		words := strings.Fields(strings.ReplaceAll(summary, ",", " "))
		if len(words) < 2 || kinds[pkgmgr.Verb(words[0])] == "" || filepath.IsAbs(words[1]) {
			continue
		}
		isMoved := words[0] == string(pkgmgr.Hold) && slices.Contains(deed.Summaries, string(pkgmgr.Unhold)+" "+words[1])
		if !isMoved {
			thing := kinds[pkgmgr.Verb(words[0])].Named(pkgmgr.PlainName(words[1]))
			proofs = append(proofs, resource.Proof{Holding: resource.Holding{Thing: thing, Way: resource.Remove}, Provenance: resource.Made})
		}
	}
	return proofs
}

func managerOf(h *host.Reader, held resource.Held) (*pkgmgr.Manager, error) {
	name, err := resource.Decoded[string](held.Terms)
	if err != nil {
		return nil, err
	}
	return pkgmgr.For(h, name)
}

func (*pkg) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	m, err := managerOf(h, held)
	if err != nil {
		return false, err
	}
	standing, err := m.StandingOf(ctx, held.Thing.Name)
	if held.Thing.Kind == holdOn {
		return standing.IsHeld, err
	}
	return standing.IsThere, err
}

// TakeBack lifts a hold, or removes a package with what came only for it. Configuration and data stay.
func (p *pkg) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	m, err := managerOf(h, held)
	if err != nil {
		return nil, err
	}
	name := held.Thing.Name
	if held.Thing.Kind == holdOn {
		step := pkgmgr.Step{Verb: pkgmgr.Unhold, Name: name}
		return []resource.Change{{Summary: step.String(), Inert: true, Batch: packageStep{manager: m, step: step}}}, nil
	}
	removal, err := p.removalOf(ctx, h, m, name, pruning)
	switch {
	case err != nil:
		return nil, err
	case removal.Packages == nil && removal.WhyNot == "":
		return nil, resource.StaysForGood("it is not known that trueup installed the package which provides it")
	case removal.Packages == nil:
		return nil, &resource.StaysError{Why: removal.WhyNot, Quietly: true}
	}
	change := resource.Change{Summary: "remove the package " + strings.Join(removal.Packages, ", "), DeferReason: removal.DeferReason, Opaque: true}
	if !slices.Equal(removal.Packages, []string{name}) {
		change.Summary += " (for " + name + ")"
	}
	if removal.Dependencies != nil {
		change.Summary += ", and what came with it: " + strings.Join(removal.Dependencies, ", ")
	}
	change.Batch = packageRemoval{manager: m, names: slices.Concat(removal.Packages, removal.Dependencies)}
	return []resource.Change{change}, nil
}

// plannedRemovals has what is still to be asked of the last plan for all the packages that go.
type plannedRemovals struct {
	mu     sync.Mutex
	byName map[string]pkgmgr.Removal
}

// removalOf plans all that go at once, since each may need the others. A name that is asked for again gets a new plan.
func (p *pkg) removalOf(ctx context.Context, h *host.Reader, m *pkgmgr.Manager, name string, pruning resource.Pruning) (_ pkgmgr.Removal, err error) {
	planned := host.Shared(h, "", func() *plannedRemovals { return &plannedRemovals{} })
	planned.mu.Lock()
	defer planned.mu.Unlock()
	if _, isPlanned := planned.byName[name]; !isPlanned {
		uses := packageUses{packageNeeds: packageNeeds{host: h, declared: p.declared, pruning: pruning}, services: servicesThatStay(ctx, h, p.declared, pruning)}
		planned.byName, err = m.PlanPruning(ctx, pkgmgr.Pruning{
			Declared:   declaredPackages(h, p.declared),
			IsGoing:    func(name string) bool { return pruning.IsGoing(resource.Package.Named(name)) },
			IsReleased: func(name string) bool { return pruning.IsGone(holdOn.Named(name)) },
			Keeper:     func(name string) string { return pruning.Keeper(resource.Package.Named(name)) },
			WhyNeeded:  uses.why,
		})
	}
	defer delete(planned.byName, name)
	return planned.byName[name], err
}

// packageUses knows what else on the machine lives on a package that is no longer declared.
type packageUses struct {
	packageNeeds
	services func() ([]stayingService, error)
}

// why says why a package with these files must stay, as a clause that follows its name, or returns "".
func (u packageUses) why(name string, files []string) (string, error) {
	if why, err := u.packageNeeds.why(name, files); why != "" || err != nil {
		return why, err
	}
	if isPartOfSSHD(resource.Package.Named(name), nil) {
		return "which is part of sshd", nil
	}
	held := map[string]bool{}
	for _, file := range files {
		held[withoutUsr(file)] = true
		if why := u.whyFileIsNeeded(file); why != "" {
			return why, nil
		}
	}
	services, err := u.services()
	for _, service := range services {
		isOwn := held[withoutUsr(service.file)]
		if isOwn && service.isWanted {
			return "which has the unit of " + service.name, nil
		}
		// A unit that a package has started goes with that package, which depends on what it runs.
		isPackaged := !service.isWanted && !strings.HasPrefix(service.file, "/etc/") && !strings.HasPrefix(service.file, "/run/")
		if i := slices.IndexFunc(service.programs, func(path string) bool { return held[withoutUsr(path)] }); i >= 0 && !isOwn && !isPackaged {
			return "whose " + service.programs[i] + " is run by " + service.name, nil
		}
	}
	return "", err
}

func (u packageUses) whyFileIsNeeded(file string) string {
	path := resource.Path.Named(file)
	keeper := u.pruning.Keeper(path)
	if block, isDeclared := u.declared.Claimant(path); isDeclared && !block.Removal {
		keeper = block.Address
	} else if editor := u.declared.Editor(file); editor != "" {
		keeper = editor
	}
	if keeper != "" {
		if info, _ := u.host.Stat(file); info.Kind == host.File { // many packages hold the same directory
			return "whose " + file + " is managed by " + keeper
		}
	}
	if unit, isDropIn, isUnit := systemd.UnitOf(file); isUnit && !isDropIn && u.pruning.Keeper(resource.Unit.Named(unit)) != "" {
		return "which has the unit of " + u.pruning.Keeper(resource.Unit.Named(unit))
	}
	if withoutUsr(file) == "/sbin/nft" || withoutUsr(file) == "/bin/nft" {
		if isSetUp, _ := u.host.Exists(firewallRuleset); isSetUp {
			return "which the firewall needs"
		}
	}
	if isBootedKernel(u.host, file) {
		return "which has the running kernel or its modules"
	}
	return ""
}

// isBootedKernel reports whether a package's file is part of the kernel that runs. In an image that may be any.
func isBootedKernel(h *host.Reader, file string) bool {
	release, isKernel := strings.CutPrefix(file, "/boot/vmlinuz-")
	if !isKernel {
		release, isKernel = strings.CutPrefix(withoutUsr(file), "/lib/modules/")
	}
	var name unix.Utsname
	if !isKernel || unix.Uname(&name) != nil {
		return isKernel
	}
	release, _, _ = strings.Cut(release, "/")
	return h.IsImage() || release == unix.ByteSliceToString(name.Release[:])
}

// packageRemoval is one orphan's part in the transaction that prunes packages.
type packageRemoval struct {
	manager *pkgmgr.Manager
	names   []string
}

func (packageRemoval) Run(ctx context.Context, w *host.Writer, all []resource.Batch) []error {
	names := map[*pkgmgr.Manager][]string{}
	for _, member := range all {
		removal := member.(packageRemoval)
		names[removal.manager] = append(names[removal.manager], removal.names...)
	}
	failures := map[string]error{}
	for m, group := range names {
		for i, err := range m.RemoveOnly(ctx, w, group) {
			failures[group[i]] = err
		}
	}
	errs := make([]error, len(all))
	for i, member := range all {
		for _, name := range member.(packageRemoval).names {
			errs[i] = errors.Join(errs[i], failures[name])
		}
	}
	return errs
}
