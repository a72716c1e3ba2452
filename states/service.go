package states

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
	// Reload it for a watched change, rather than restart it. It is still restarted if it cannot
	// reload, or if its unit file or a drop-in has changed.
	Reload bool `arg:"reload" default:"false"`
	// Resources to watch whose changes need only a reload. If others change too, a restart wins.
	ReloadOn resource.Watches `arg:"reload_on"`
	// With `"manual"`, a restart stays owed and is reported, until a run has `--allow-restart` or
	// someone restarts the unit.
	Restart string `arg:"restart" default:"auto" enum:"auto,manual"`
	// How to tell that it works. Every apply checks this, also one that changes nothing.
	Health *health `arg:"health"`
	// How long a service must stay up, without systemd restarting it, to count as started.
	Settle time.Duration `arg:"settle" default:"500ms"`
	// If it fails to start or is not healthy, give it back the watched files that it was last healthy
	// on, and refresh all their watchers. The run still fails. Packages and commands are not undone.
	Rollback bool `arg:"rollback,early" default:"false"`

	// What the latest start, restart or reload of this run left.
	kicked kick
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Preparer
	resource.Prefetcher
	resource.Verifier
	resource.Refresher
	resource.Standalone
	resource.Aliased
} = (*service)(nil)

type kick struct {
	at         time.Time
	uptime     time.Duration
	invocation string
}

func (s *service) unit() string { return systemd.FullName(s.Name) }

func (s *service) Traits() resource.Traits {
	return resource.Traits{RollsBack: s.Rollback && s.Ensure == running}
}

func (s *service) Prefetch(ctx context.Context, h *host.Reader) {
	_, _ = systemd.For(h).Unit(ctx, s.unit()) // its turn asks again
}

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
	return s.Health.validate(known)
}

func (s *service) Relations(resource.Known) resource.Relations {
	unit := s.unit()
	r := resource.Relations{
		Claims: []resource.Claim{{Thing: resource.Unit.Named(unit)}}, Removal: s.Ensure != running && s.Ensure != unmasked, Lane: resource.Services,
		Needs: []resource.Need{
			{Thing: resource.Package.Named(systemd.Stem(unit)), Why: "package of that name"},
			{Thing: resource.UnitFile.Named(systemd.Template(unit)), Why: "unit file"},
			{Thing: managedUnit.Named(unit), Why: "its systemd_unit", Watch: true},
			{Thing: managedUnit.Named(systemd.Template(unit)), Why: "its systemd_unit", Watch: true},
			{Thing: unitDropIn.Named(unit), Why: "drop-in"},
			{Thing: unitDropIn.Named(systemd.Template(unit)), Why: "drop-in"},
		},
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

func (s *service) Prepare(ctx context.Context, w *host.Writer) error {
	s.kicked = kick{} // a retry or a rollback starts afresh
	err := systemd.For(w.Reader).ReloadIfStale(ctx, s.unit())
	if errors.Is(err, systemd.ErrHidden) && s.Ensure != running { // a stop ends that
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
	var verbs []systemd.Verb
	if s.Ensure == masked {
		if !u.Down() {
			verbs = append(verbs, systemd.Stop)
		}
		if u.FileState != masked {
			verbs = append(verbs, systemd.Mask)
		}
	} else {
		verbs, err = s.enablement(u)
		if err != nil {
			return nil, err
		}
		if verb := s.activation(h, u, causes); verb != "" {
			verbs = append(verbs, verb)
		}
	}

	var changes []resource.Change
	for _, verb := range verbs {
		job := systemd.Job{Verb: verb, Unit: u.Name}
		change := resource.Change{
			Summary: string(verb), Action: verb == systemd.Start || verb == systemd.Restart || verb == systemd.Reload,
			Refresh: verb == systemd.Restart || verb == systemd.Reload,
		}
		interrupts := verb == systemd.Restart && u.Active()
		if u.Serves != "" && (verb == systemd.Start || verb == systemd.Restart) {
			served, err := systemd.For(h).Unit(ctx, u.Serves)
			if err != nil {
				return nil, err
			}
			job.Serves = served.Name
			if !served.Down() {
				change.Summary = change.Summary + ", and restart " + served.Name + " with it"
				interrupts = true
			}
		}
		change.Batch = unitJob{s, job}
		change.NeedsRunningMachine = change.Action || verb == systemd.Stop
		if interrupts && s.Restart == "manual" {
			change.Consent = resource.AllowRestart
		}
		changes = append(changes, change)
	}
	if !u.Exists() && (s.Ensure == running || slices.Contains(verbs, systemd.Enable)) {
		requirement := resource.Requirement{Thing: resource.UnitFile.Named(systemd.Template(u.Name)), Problem: "there is no unit " + u.Name + "; declare its package or its unit file"}
		if changes == nil || (h.IsImage() && changes[0].NeedsRunningMachine) {
			return nil, errors.New(requirement.Problem)
		}
		changes[0].Missing = []resource.Requirement{requirement}
	}
	return changes, nil
}

// enablement returns what it takes for the unit to start at boot, or not to.
func (s *service) enablement(u systemd.Unit) ([]systemd.Verb, error) {
	switch {
	case s.Enabled == nil && u.Masked() && (s.Ensure == unmasked || (s.Ensure == running && !s.AutoEnable)):
		return []systemd.Verb{systemd.Unmask}, nil
	case s.Enabled == nil && (s.Ensure != running || !s.AutoEnable):
		return nil, nil
	case s.Enabled != nil && !*s.Enabled && u.Masked() && (s.Ensure == running || s.Ensure == unmasked):
		return []systemd.Verb{systemd.Unmask, systemd.Disable}, nil
	case s.Enabled != nil && !*s.Enabled && strings.HasPrefix(u.FileState, "enabled"):
		return []systemd.Verb{systemd.Disable}, nil
	case s.Enabled != nil && !*s.Enabled, u.FileState == "enabled":
		return nil, nil
	case u.Masked():
		return []systemd.Verb{systemd.Unmask, systemd.Enable}, nil
	case !u.Exists() || slices.Contains([]string{"disabled", "enabled-runtime", "linked", "linked-runtime"}, u.FileState):
		return []systemd.Verb{systemd.Enable}, nil
	case s.Enabled == nil:
		return nil, nil
	}
	why := map[string]string{
		"static":    "its file has no [Install] section",
		"indirect":  "its [Install] section only names other units or aliases",
		"generated": "a generator makes it, from an init script or from fstab",
		"transient": "it exists only until it stops",
	}[u.FileState]
	if why == "" {
		why = "it has no usable unit file"
	}
	return nil, fmt.Errorf("%s cannot be enabled, since %s (systemd calls it %q); leave enabled out", u.Name, why, u.FileState)
}

// activation returns the one job that the unit needs, or "".
func (s *service) activation(h *host.Reader, u systemd.Unit, causes []resource.Cause) systemd.Verb {
	causes = slices.DeleteFunc(slices.Clone(causes), func(c resource.Cause) bool { return c.Done != nil && c.Done.Before(u.Began) })
	switch {
	case s.Ensure == unmasked:
		return ""
	case s.Ensure != running && !u.Down():
		return systemd.Stop
	case s.Ensure != running:
		return ""
	case u.SubState == "auto-restart":
		return systemd.Restart // a start would only join the wait for systemd's next try
	case !u.Active() && (u.ActiveState != "activating" || len(causes) == 0):
		return systemd.Start
	case len(causes) == 0:
		return ""
	}
	needsRestart := func(c resource.Cause) bool {
		return (c.Via != "reload_on" && (c.Via != "watch" || !s.Reload)) || slices.ContainsFunc(c.Paths, isUnitPath)
	}
	if u.Active() && u.CanReload && !slices.ContainsFunc(causes, needsRestart) && !u.Redefined(h) {
		return systemd.Reload
	}
	return systemd.Restart
}

func isUnitPath(path string) bool {
	_, _, ok := systemd.UnitOf(path)
	return ok
}

// unitJob is one service's part in a batch.
type unitJob struct {
	service *service
	systemd.Job
}

func (unitJob) Run(ctx context.Context, w *host.Writer, all []resource.Batch) []error {
	client := systemd.For(w.Reader)
	jobs := make([]systemd.Job, len(all))
	for i, member := range all {
		job := member.(unitJob)
		if job.Verb == systemd.Start || job.Verb == systemd.Restart || job.Verb == systemd.Reload {
			kicked := &job.service.kicked
			kicked.at = time.Now()
			job.Done = func() {
				u, _ := client.Unit(ctx, job.Unit) // if this fails, so will Verify
				kicked.uptime = host.Now().Uptime
				kicked.invocation = u.Invocation
			}
		}
		jobs[i] = job.Job
	}
	return client.Do(ctx, jobs)
}
