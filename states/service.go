package states

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/containerd"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

const (
	running  = "running"
	masked   = "masked"
	unmasked = "unmasked"
)

// A systemd unit: a service, socket, timer, path, mount or target.
//
// When something that it watches has changed, it is restarted: once for any number of changes, also
// if an earlier run was cut off before it got there, and not at all if it has started since. systemd
// is made to read its unit files again whenever they have changed. After a start, the unit must stay
// up for `settle` and pass `health`, or the resource fails and shows the end of its journal. systemd
// does not start a socket whose service runs, so that service is stopped first and started afterwards.
//
// It is up only if the units that are `PartOf` it are, as `postgresql@15-main` is of `postgresql`: those that it
// wants, and those that ran before it was restarted. One that is down is started. A part counts as up if it is a oneshot that has
// finished, is masked, or has a condition that is not met. One that another block declares `"stopped"` is stopped again after
// systemd has started it with the whole. A unit is stopped only once its parts are.
//
// A service that a socket starts is stopped with that socket, so that nothing answers, and disabled with it; to keep the socket, declare it
// too. A refresh also restarts the socket if a watched file is the socket's own, or if a generator makes its addresses, as Ubuntu's does from
// `sshd_config`. Where none does, a `Port` for sshd that its socket does not listen on is an error.
// An init script is enabled and disabled like any unit, and counts as running when systemd says so.
//
//	service "systemd-tmpfiles-clean.timer" {}
//
//	service "debug-shell" {
//	  ensure = "masked"
//	}
type service struct {
	// The unit, or an alias of it. `.service` is added if it has no type; an instance is `name@1`.
	Name string `arg:"name,label"`
	// `"masked"` also stops it, and `"unmasked"` neither starts nor stops it. Stopping a unit that does not exist succeeds.
	Ensure string `arg:"ensure,early" default:"running" enum:"running,stopped,masked,unmasked"`
	// Whether it starts at boot. Without this, a running unit is enabled if it can be, and a stopped
	// one is left as it is.
	Enabled *bool `arg:"enabled"`
	// With false, a running unit too is left as it is unless `enabled` is given.
	AutoEnable bool `arg:"auto_enable" default:"true"`
	// Leave a masked unit masked, whatever `ensure` says. It is then an error to start or enable it.
	KeepMask bool `arg:"keep_mask" default:"false"`
	// Reload it for a watched change, rather than restart it. It is still restarted if it cannot
	// reload, or if its unit file or a drop-in has changed. An nginx that starts no new workers has failed to reload.
	Reload bool `arg:"reload" default:"false"`
	// Resources to watch whose changes need only a reload. If others change too, a restart wins.
	ReloadOn resource.Watches `arg:"reload_on"`
	// With `"manual"`, a restart stays owed and is reported, until a run has `--allow-restart` or
	// someone restarts the unit. Meanwhile it is still reloaded for the changes that need no more.
	Restart string `arg:"restart" default:"auto" enum:"auto,manual"`
	// A command that must pass before any start, restart or reload, and while a restart is owed, such as
	// `"nginx -t"`. Without one, sshd is checked by `sshd -t`, a running nginx by the `nginx -t` of its unit, and
	// Debian's PostgreSQL by `postgres -C` and its view `pg_hba_file_rules`. `"true"` turns that off.
	Validator *resource.Program `arg:"validate"`
	// How to tell that it works. Every apply checks this, also one that changes nothing or leaves a restart owed.
	Health *health `arg:"health"`
	// How long a service must stay up, without systemd restarting it, to count as started. After a reload, `health` is checked
	// only once this has passed.
	Settle time.Duration `arg:"settle" default:"500ms"`
	// If it fails `validate`, fails to start or is not healthy, give it back the watched files that it was last healthy
	// on, and refresh all their watchers. The run still fails. Packages and commands are not undone. Without
	// this, only `ssh` and `sshd` are rolled back.
	Rollback *bool `arg:"rollback,early"`

	declared  resource.Declared
	lastStart unitStart
	// ranBefore names the parts that were up when this run went to start, restart or reload it.
	ranBefore []string
	// refused means that its files have failed validation, so that it has not been given them.
	refused bool
	// pods are those that ran on a containerd before it was restarted.
	pods containerd.Pods
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Preparer
	resource.Prefetcher
	resource.Verifier
	resource.FileChecker
	resource.Refresher
	resource.Standalone
	resource.Aliased
} = (*service)(nil)

func (s *service) Traits() resource.Traits {
	startsOnDemand := s.Ensure != masked && isSSHUnit(s.unit()) // by its socket
	return resource.Traits{MayDisrupt: s.unit() == kubeletUnit, RollsBack: s.rollsBack() && (s.Ensure == running || startsOnDemand)}
}

// rollsBack is true for sshd by default, since nobody could log in to mend its files.
func (s *service) rollsBack() bool {
	if s.Rollback != nil {
		return *s.Rollback
	}
	return isSSHUnit(s.unit())
}

func (s *service) SetDeclared(d resource.Declared) { s.declared = d }

func (s *service) Validate(known resource.Known) error {
	if err := systemd.CheckName(s.unit()); err != nil {
		return resource.BadArg("name", "%v", err)
	}
	if systemd.IsTemplate(s.unit()) {
		return resource.BadArg("name", "this is a template; name an instance of it, such as %s@1", systemd.Stem(s.unit()))
	}
	if s.Ensure == masked && s.Enabled != nil && *s.Enabled {
		return resource.BadArg("enabled", "a masked unit cannot be enabled")
	}
	s.Rollback = new(s.rollsBack())
	return s.Health.validate(known)
}

func (s *service) Relations(known resource.Known) resource.Relations {
	unit := s.unit()
	r := resource.Relations{
		Claims: []resource.Claim{{Thing: resource.Unit.Named(unit)}}, Removal: s.Ensure != running && s.Ensure != unmasked, Lane: resource.Services,
		Needs: []resource.Need{
			{Thing: resource.Package.Named(systemd.Stem(unit)), Why: "package of that name"},
			{Thing: resource.UnitFile.Named(systemd.Template(unit)), Why: "unit file"},
			{Thing: managedUnit.Named(unit), Why: "its systemd_unit", Watch: true},
			{Thing: managedUnit.Named(systemd.Template(unit)), Why: "its systemd_unit", Watch: true},
			{Thing: unitDropIn.Named(unit), Why: "drop-in"},
			{Thing: selinuxRule, Why: "SELinux rule", Weak: true},
			{Thing: unitDropIn.Named(systemd.Template(unit)), Why: "drop-in"},
		},
	}
	if s.Validator != nil || known.IsLate("validate") { // it may need the services before it to be up
		r.Lane = resource.Alone
	}
	if !strings.HasSuffix(unit, ".service") {
		activated := systemd.Template(unit[:strings.LastIndexByte(unit, '.')] + ".service")
		r.Needs = append(r.Needs, resource.Need{Thing: resource.UnitFile.Named(activated), Why: "unit file of what it starts"})
	}
	return r
}

func (s *service) Aliases(ctx context.Context, h *host.Reader) ([]resource.Thing, error) {
	u, err := systemd.For(h).Unit(ctx, s.unit())
	var things []resource.Thing
	for _, name := range u.Names {
		things = append(things, resource.Unit.Named(name))
	}
	return things, err
}

func (s *service) Prefetch(ctx context.Context, h *host.Reader) {
	_, _ = systemd.For(h).Unit(ctx, s.unit()) // Plan asks again, and reports any error
}

func (s *service) Prepare(ctx context.Context, w *host.Writer) error {
	s.lastStart = unitStart{} // a retry or a rollback starts afresh
	s.pods = containerd.Pods{}
	err := systemd.For(w.Reader).ReloadIfStale(ctx, s.unit())
	if errors.Is(err, systemd.ErrHidden) && s.Ensure != running { // stopping the unit resolves it
		return nil
	}
	return err
}

func (s *service) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return s.PlanRefresh(ctx, h, nil)
}

func (s *service) PlanRefresh(ctx context.Context, h *host.Reader, causes []resource.Cause) ([]resource.Change, error) {
	u, err := systemd.For(h).Unit(ctx, s.unit())
	if err != nil {
		return nil, err
	}
	parts, err := s.partsOf(ctx, h, u)
	if err != nil {
		return nil, err
	}
	sockets, err := s.socketsToReopen(ctx, h, u, causes)
	if err != nil {
		return nil, err
	}
	causes = s.unanswered(u, parts, causes)
	if len(sockets) > 0 { // it is restarted with them
		causes = nil
	}
	redefined := func() bool { return slices.ContainsFunc(causes, isNoRevert) && u.Redefined(h) }
	verbs, err := s.verbs(withParts(u, parts), causes, redefined)
	if err != nil {
		return nil, err
	}
	changes, err := s.planJobs(ctx, h, u, parts, verbs, causes)
	if err == nil && s.Ensure != running && s.Ensure != unmasked {
		changes, err = s.stopWithAll(ctx, h, u, changes)
	}
	if err != nil {
		return nil, err
	}
	for _, socket := range sockets {
		changes = slices.Insert(changes, 0, s.reopen(socket, u))
	}
	if i := slices.IndexFunc(changes, func(c resource.Change) bool { return c.Action }); i >= 0 {
		changes[i].Check = func(ctx context.Context, w *host.Writer) error { return s.checkFiles(ctx, w, u, parts) }
	}
	if !u.Exists() && (s.Ensure == running || slices.Contains(verbs, systemd.Enable)) {
		problem := "there is no unit " + u.Name + "; declare its package or its unit file"
		if changes == nil || (h.IsImage() && changes[0].NeedsRunningMachine) {
			return nil, errors.New(problem)
		}
		changes[0].Missing = []resource.Requirement{{Thing: resource.UnitFile.Named(systemd.Template(u.Name)), Problem: problem}}
	}
	return changes, nil
}

func (s *service) unit() string { return systemd.FullName(s.Name) }
