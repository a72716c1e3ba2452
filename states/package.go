package states

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// One or more packages, through apt, dnf, yum, zypper or pacman.
//
// Consecutive packages share one transaction; if that fails, each is tried alone. The indexes are
// refreshed at most once for each change of repositories, and only if something is to be installed
// and they do not list it, are older than a day or than the list of repositories, or `ensure` is
// `"latest"`. A plan goes by the indexes as they are. If another process holds a lock, trueup waits
// up to 15 minutes, or the `timeout`, and says which process it waits for. It finishes an interrupted dpkg, never
// prompts, and keeps configuration files that exist. A unit that any `service` declares, and that is
// not running, does not start during the install. A change that would remove a package declared
// present, or install one declared absent, is an error.
//
// The package manager chooses the version and the provider, by its own priorities, pins, excludes and obsoletes. If a mirror has moved
// on, the indexes are refreshed and the install is tried again. A declared package that came as a dependency is marked as
// manually installed, so that no autoremove takes it; that refreshes no watcher.
//
// A package that goes as a side effect, because it depends on a removed one or conflicts with a new
// one, is named in the plan. That is an error if a resource needs it, if it has the unit or the program of a
// `service` that is to run, or if it has sshd, sudo or the runtime of running containers. To allow
// it, declare that package absent too. Packages that nothing depends on any more stay.
//
//	package "tools" {
//	  names = ["hello", "tree"]
//	}
type pkg struct {
	// The package, or `NAME:ARCH` for apt and `NAME.ARCH` for dnf. A virtual package is present if anything that provides it is.
	// `@NAME` is a group of dnf's or pacman's or a pattern of zypper's, and `@MODULE:STREAM/PROFILE` a module's profile.
	Name string `arg:"name,label"`
	// Several packages, in place of `name`.
	Names []string `arg:"names,early"`
	// `"latest"` also upgrades it, within `version`; `"purged"` also removes its configuration.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,latest,absent,purged"`
	// The acceptable versions: exact (`"1:1.2-1"`), with wildcards (`"1.2.*"`) or a range
	// (`">= 1.2, < 2"`). An epoch or revision that is left out matches any. If the installed version
	// does not match, the best one that does is installed, even if it is older, with the packages that are tied to that version.
	// Of a package that installs side by side, such as a kernel, this version is added, or with `"absent"` removed.
	Pin string `arg:"version,quoted,public"`
	// Whether other tools are kept from changing it. With true, `version` still moves it. Without
	// this, a held package that must change is an error. dnf and yum need their versionlock plugin;
	// for pacman it is an IgnorePkg line in /etc/pacman.conf.
	Hold *bool `arg:"hold"`
	// A `.deb`, `.rpm` or pacman package file to install, with its dependencies. The name and version in the file are used.
	Source *resource.Source `arg:"source,early"`
	// Whether to install the packages that it recommends. Without this, as the machine is set up.
	Recommends *bool `arg:"recommends"`
	// For apt, the release to prefer when it is installed or upgraded, such as `"bookworm-backports"`.
	TargetRelease string `arg:"target_release,public"`
	// For dnf and yum, the excludes to lift: `"all"`, `"main"` or a repository's id. Other managers have none.
	DisableExcludes string `arg:"disable_excludes,public"`
	// Let the install also start units that a `service` declares, for software that must run once before it is configured.
	StartUnits bool `arg:"start_units" default:"false"`
	// The package manager, if not the distribution's own.
	Manager string `arg:"manager,early" enum:"apt,dnf,yum,zypper,pacman"`

	// The installed version; null if there is none, or there are several `names`.
	Version *string `out:"version"`
	// The installed version of each package, by name.
	Versions map[string]string `out:"versions"`

	pin      pkgmgr.Pin
	declared resource.Declared
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Preparer
	resource.Producer
} = (*pkg)(nil)

func (p *pkg) Validate(resource.Known) (err error) {
	if p.Source == nil || p.removes() {
		arg := "name"
		if p.Names != nil {
			arg = "names"
		}
		for _, name := range p.names() {
			if err := pkgmgr.CheckName(name); err != nil {
				return resource.BadArg(arg, "%v", err)
			}
		}
	}
	if p.Pin != "" {
		p.pin, err = pkgmgr.ParsePin(p.Pin)
		if err != nil {
			return resource.BadArg("version", "%v", err)
		}
	}
	held := p.Hold != nil && *p.Hold
	latest := p.Ensure == "latest"
	hasGroup := given{"a group", slices.ContainsFunc(p.names(), pkgmgr.IsGroup)}
	return errors.Join(
		oneWordIfAny("target_release", p.TargetRelease),
		oneWordIfAny("disable_excludes", p.DisableExcludes),
		atMostOne(hasGroup, given{"version", p.Pin != ""}),
		atMostOne(hasGroup, given{"hold", p.Hold != nil}),
		atMostOne(given{"source", p.Source != nil}, given{"names", p.Names != nil}),
		atMostOne(given{"source", p.Source != nil}, given{"version", p.Pin != ""}),
		atMostOne(given{`ensure = "latest"`, latest}, given{"source", p.Source != nil}),
		atMostOne(given{`ensure = "latest"`, latest}, given{"hold", held}),
	)
}

func (p *pkg) Relations(known resource.Known) resource.Relations {
	r := resource.Relations{Needs: sourceNeed(p.Source), Removal: p.removes(), Lane: resource.Packages}
	if p.Source != nil {
		r.Needs = append(r.Needs, resource.Need{Thing: packageIn.Named(p.Source.Path)})
	}
	termsLate := !p.removes() && known.IsLate("version", "hold")
	for _, name := range p.names() {
		claim := resource.Claim{Thing: resource.Package.Named(name), TermsLate: termsLate}
		if !termsLate {
			claim.Terms = p.terms()
		}
		r.Claims = append(r.Claims, claim)
		r.Needs = append(r.Needs, resource.Need{Thing: answersFor.Named(name), Why: "debconf answer"})
		if !p.removes() && (p.Pin != "" || known.IsLate("version")) {
			r.Needs = append(r.Needs, resource.Need{Thing: pinOf.Named(name).In(p.Pin)})
		}
	}
	// Late terms cannot be compared, but no version or hold can agree with a removal.
	if termsLate || p.removes() {
		for _, name := range p.names() {
			r.Claims = append(r.Claims, resource.Claim{Thing: presenceOf.Named(name), Terms: presentIf(!p.removes())})
		}
	}
	// A repository's key may not be fetchable before this package is there.
	if !slices.Contains(p.names(), "ca-certificates") {
		r.Needs = append(r.Needs, resource.Need{Thing: anyRepository, Why: "repository"}, resource.Need{Thing: anyStream, Why: "module stream"})
	}
	return r
}

func (p *pkg) SetDeclared(declared resource.Declared) { p.declared = declared }

func (p *pkg) Produce(ctx context.Context, h *host.Reader) error {
	m, err := pkgmgr.For(h, p.Manager)
	if err != nil {
		return err
	}
	p.Versions = map[string]string{}
	for _, want := range p.wants() {
		version, err := m.Version(ctx, want)
		if err != nil {
			return err
		}
		if version == "" {
			continue
		}
		p.Versions[want.Name] = version
		if len(p.names()) == 1 {
			p.Version = &version
		}
	}
	return nil
}

func (p *pkg) Prepare(ctx context.Context, w *host.Writer) error {
	m, err := pkgmgr.For(w.Reader, p.Manager)
	if err != nil {
		return err
	}
	return m.Prepare(ctx, p.wants(), declaredPackages(w.Reader, p.declared))
}

func (p *pkg) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	m, err := pkgmgr.For(h, p.Manager)
	if err != nil {
		return nil, err
	}
	if p.Source != nil && !p.removes() {
		if _, err := p.Source.Stat(); errors.Is(err, fs.ErrNotExist) {
			changes := missingSource(p.Source)
			changes[0].Summary = "install " + p.Source.Path
			changes[0].Opaque = true
			return changes, nil
		}
	}
	var (
		changes []resource.Change
		errs    []error
	)
	for _, want := range p.wants() {
		steps, err := m.Plan(ctx, want, declaredPackages(h, p.declared))
		errs = append(errs, err)
		for _, step := range steps {
			changes = append(changes, resource.Change{
				Summary: step.String(), DeferReason: step.DeferReason, Opaque: !step.OnlyMarks(), Inert: step.Verb == pkgmgr.MarkManual,
				Outline: step.Outline(), Makes: []resource.Thing{resource.Package.Named(want.Name)},
				Batch: packageStep{m, step, declaredPackages(h, p.declared), p.StartUnits},
			})
		}
	}
	return changes, errors.Join(errs...)
}

func (p *pkg) names() []string {
	if p.Names == nil {
		return []string{p.Name}
	}
	var names []string
	for _, name := range p.Names {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (p *pkg) removes() bool { return p.Ensure == absent || p.Ensure == "purged" }

// packageIn is the package that a file holds, whose name only the file can tell.
const packageIn resource.Kind = "package in"

// pinOf is a package's declared version, which stands in the place of a path. An upgrade must respect it.
const pinOf resource.Kind = "version of the package"

// presenceOf is claimed by a removal, and by a package with late terms, so that the two conflict at load.
const presenceOf resource.Kind = "presence of the package"

// terms is what two blocks that name one package must agree on.
func (p *pkg) terms() string {
	if p.removes() {
		return p.Ensure
	}
	terms := []string{p.Ensure}
	if p.Pin != "" {
		terms = append(terms, "at version "+p.Pin)
	}
	if p.Source != nil {
		terms = append(terms, "from "+p.Source.Path)
	}
	if p.Hold != nil {
		terms = append(terms, fmt.Sprintf("with hold = %t", *p.Hold))
	}
	return strings.Join(terms, " ")
}

func (p *pkg) wants() []pkgmgr.Want {
	var wants []pkgmgr.Want
	for _, name := range p.names() {
		want := pkgmgr.Want{
			Name: name, Pin: p.pin, Hold: p.Hold, Recommends: p.Recommends,
			Scope:  pkgmgr.Scope{Release: p.TargetRelease, DisableExcludes: p.DisableExcludes},
			Latest: p.Ensure == "latest", Remove: p.removes(), Purge: p.Ensure == "purged",
		}
		if p.Source != nil {
			want.File = p.Source.Path
		}
		if want.Remove && p.Hold != nil {
			want.Hold = new(false) // whoever declares the hold may also end it
		}
		wants = append(wants, want)
	}
	return wants
}

// packageStep is one package's part in a transaction.
type packageStep struct {
	manager  *pkgmgr.Manager
	step     pkgmgr.Step
	declared pkgmgr.Declared
	starts   bool
}

// Run commits each run of steps that have the same manager and `start_units` as one transaction.
func (packageStep) Run(ctx context.Context, w *host.Writer, all []resource.Batch) []error {
	var errs []error
	for len(all) > 0 {
		first := all[0].(packageStep)
		var steps []pkgmgr.Step
		for _, member := range all {
			next := member.(packageStep)
			if next.manager != first.manager || next.starts != first.starts {
				break
			}
			steps = append(steps, next.step)
		}
		all = all[len(steps):]
		declared := first.declared
		if first.starts {
			declared.Units = nil
		}
		errs = append(errs, first.manager.Commit(ctx, w, steps, declared)...)
	}
	return errs
}
