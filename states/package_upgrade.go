package states

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// An upgrade of all installed packages, or of those with security updates.
//
// Every apply refreshes the indexes, and fails if it cannot. A plan lists each package by the indexes as they are.
// A package that is held, comes from a `source` or would leave its declared `version` stays, and one that is declared absent
// stays out. Configuration files are kept. apt installs what an upgrade needs, such as a new kernel, but removes
// nothing; a package that it keeps back for that reason gets a warning.
//
// A `reboot` that watches it reboots after any upgrade. One with `if_required` does so only when that is needed: an upgrade of the
// kernel, microcode, the C library, systemd or D-Bus makes `/run/reboot-required`, on every distribution.
//
//	package_upgrade "security" {
//	  security_only = true
//	}
//
//	reboot "upgraded" {
//	  if_required = true
//	  require     = [package_upgrade.security]
//	}
type packageUpgrade struct {
	// Take only security updates: under apt those of an archive or a suite with `security` in its address, and under
	// dnf and zypper those that an advisory marks. If a later version has the fix too, that is installed. pacman has none.
	SecurityOnly bool `arg:"security_only" default:"false"`
	// Globs of the packages to leave as they are, such as `"postgresql-*"`.
	Exclude []string `arg:"exclude,public"`
	// The package manager, if not the distribution's own.
	Manager string `arg:"manager,early" enum:"apt,dnf,yum,zypper,pacman"`

	// The new version of each package that this run has upgraded or added, by name.
	Upgraded map[string]string `out:"upgraded"`
	// Whether the machine must reboot, after this upgrade or for an earlier reason.
	RebootRequired bool `out:"reboot_required"`

	resource.HoldsNothing
	declared resource.Declared
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Preparer
	resource.Producer
} = (*packageUpgrade)(nil)

func (p *packageUpgrade) Validate(resource.Known) error {
	for _, glob := range p.Exclude {
		if _, err := path.Match(glob, ""); err != nil {
			return resource.BadArg("exclude", "%q is not a valid glob", glob)
		}
	}
	return nil
}

func (p *packageUpgrade) Relations(resource.Known) resource.Relations {
	return resource.Relations{Needs: []resource.Need{{Thing: anyRepository, Why: "repository"}, {Thing: anyStream, Why: "module stream"}}}
}

func (p *packageUpgrade) SetDeclared(declared resource.Declared) { p.declared = declared }

func (p *packageUpgrade) Prepare(ctx context.Context, w *host.Writer) error {
	m, err := pkgmgr.For(w.Reader, p.Manager)
	if err != nil {
		return err
	}
	return m.PrepareUpgrade(ctx)
}

func (p *packageUpgrade) Produce(_ context.Context, h *host.Reader) (err error) {
	if p.Upgraded == nil {
		p.Upgraded = map[string]string{}
	}
	p.RebootRequired, err = h.RebootRequired()
	return err
}

func (p *packageUpgrade) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	m, err := pkgmgr.For(h, p.Manager)
	if err != nil {
		return nil, err
	}
	declared := declaredPackages(h, p.declared)
	planned, err := m.PlanUpgrade(ctx, pkgmgr.UpgradeWant{SecurityOnly: p.SecurityOnly, Exclude: p.Exclude}, declared)
	if len(planned.KeptBack) > 0 && p.Upgraded == nil {
		event.Warn(ctx, "Not upgraded: "+strings.Join(planned.KeptBack, ", "),
			"The package manager keeps them back, as it does when an upgrade would remove a package, or needs one that is held or excluded.")
	}
	switch {
	case err != nil:
		return nil, err
	case planned.NoIndexes:
		return []resource.Change{{Summary: "upgrade", Opaque: true, DeferReason: "there are no package indexes yet; apply fetches them first"}}, nil
	case len(planned.Moves) == 0:
		return nil, nil
	}
	var listed []string
	for _, move := range planned.Moves {
		listed = append(listed, move.String())
	}
	slices.Sort(listed)
	change := resource.Change{Summary: fmt.Sprintf("upgrade %d packages", len(listed)), Text: strings.Join(listed, "\n"), Opaque: true}
	if len(listed) == 1 {
		change.Summary = "upgrade 1 package"
	}
	needsReboot := !h.IsImage() && slices.ContainsFunc(planned.Moves, func(move pkgmgr.Move) bool { return loadedAtBoot().MatchString(move.Name) })
	if needsReboot {
		change.Summary += ", after which the machine must reboot"
		change.Makes = []resource.Thing{resource.Path.Named(rebootMark)}
	}
	change.Apply = func(ctx context.Context, w *host.Writer) error {
		if needsReboot { // first, so that a run which is cut off does not lose it
			if err := w.WriteFile(ctx, rebootMark, host.Put{Content: host.Bytes([]byte("*** System restart required ***\n"))}); err != nil {
				return err
			}
		}
		p.Upgraded = map[string]string{}
		for _, move := range planned.Moves {
			if move.To != "" {
				p.Upgraded[move.Name] = move.To
			}
		}
		return m.Upgrade(ctx, w, planned, declared)
	}
	return []resource.Change{change}, nil
}

const rebootMark = "/run/reboot-required"

// loadedAtBoot matches the packages whose new version only a boot puts to use everywhere.
var loadedAtBoot = lazy.Regexp(`^(linux-image-.*|linux(-lts|-zen|-hardened|-firmware)?|kernel(-core|-default|-rt|-uek)?|.*-microcode|microcode_ctl|.*ucode.*|` +
	`libc6|glibc|systemd|dbus(-broker|-daemon|-1)?)(:.*)?$`)
