package states

import (
	"context"
	"slices"
	"time"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// enablement is what disabling a unit brings to an end.
const enablement resource.Kind = "enablement"

// unitStart describes the latest start, restart or reload of this run.
type unitStart struct {
	at         time.Time
	uptime     time.Duration
	invocation string
	reloaded   bool
	// workers are those that nginx had before a reload.
	workers []int
}

// planJobs returns the changes for the unit's verbs, and for the parts that those would leave down.
func (s *service) planJobs(
	ctx context.Context, h *host.Reader, u systemd.Unit, parts []part, verbs []systemd.Verb, causes []resource.Cause,
) ([]resource.Change, error) {
	var changes []resource.Change
	startsWanted := false
	for _, verb := range verbs {
		change, err := s.planJob(ctx, h, withParts(u, parts), verb, parts)
		if err != nil {
			return nil, err
		}
		awaitsReload := func(c resource.Cause) bool { return !c.Eased && !s.needsRestart(c) }
		if change.Consent != "" && u.Active() && u.CanReload && slices.ContainsFunc(causes, awaitsReload) {
			change.Meanwhile = new(s.jobChange(systemd.Job{Verb: systemd.Reload, Unit: u.Name}, false))
		}
		if change.Consent == "" && (verb == systemd.Start || verb == systemd.Restart) {
			startsWanted = true
		}
		changes = append(changes, change)
	}
	for _, p := range parts {
		if verb := p.revival(); verb != "" && (!p.Wanted || !startsWanted) {
			change := s.jobChange(systemd.Job{Verb: verb, Unit: p.Name}, true)
			change.Summary = "start " + p.Name
			changes = append(changes, change)
		}
		if startsWanted && p.Wanted && !p.Excused && s.isDeclaredDown(p.Name) {
			changes = append(changes, s.stopPart(p.Name))
		}
	}
	return changes, nil
}

// stopWithAll puts the sockets' changes first, and adds a stop for each part that runs. systemd does not wait
// for a part, and leaves one that has been started alone.
func (s *service) stopWithAll(ctx context.Context, h *host.Reader, u systemd.Unit, changes []resource.Change) ([]resource.Change, error) {
	first, err := s.closeSockets(ctx, h, u)
	if err != nil {
		return nil, err
	}
	changes = append(first, changes...)
	parts, err := systemd.For(h).Parts(ctx, u, nil)
	for _, p := range parts {
		if (part{Part: p}).isAtWork() && !s.isDeclaredUp(p.Name) {
			changes = append(changes, s.stopPart(p.Name))
		}
	}
	return changes, err
}

func (s *service) stopPart(name string) resource.Change {
	change := s.jobChange(systemd.Job{Verb: systemd.Stop, Unit: name}, true)
	change.Summary = "stop " + name
	change.Ends = nil // it goes with the whole
	return change
}

// planJob returns the change that has systemd do one thing to the unit.
func (s *service) planJob(ctx context.Context, h *host.Reader, u systemd.Unit, verb systemd.Verb, parts []part) (resource.Change, error) {
	job := systemd.Job{Verb: verb, Unit: u.Name, IsScript: u.IsScript()}
	for _, p := range parts {
		if p.due {
			job.Parts = append(job.Parts, p.Name)
		}
	}
	interrupts := verb == systemd.Restart && (u.Active() || slices.ContainsFunc(parts, part.isAtWork))
	addition := ""
	if u.Serves != "" && (verb == systemd.Start || verb == systemd.Restart) {
		served, err := systemd.For(h).Unit(ctx, u.Serves)
		if err != nil {
			return resource.Change{}, err
		}
		job.Serves = served.Name
		job.Regenerate = verb == systemd.Restart && u.FollowsConfig(h)
		if !served.Down() {
			addition = ", and restart " + served.Name + " with it"
			interrupts = true
		}
	}
	change := s.jobChange(job, false)
	change.Summary += addition
	if interrupts && s.Restart == "manual" {
		change.Consent = resource.AllowRestart
	}
	return change, nil
}

func (s *service) jobChange(job systemd.Job, isPart bool) resource.Change {
	change := resource.Change{
		Summary:             string(job.Verb),
		Action:              activates(job.Verb),
		Refresh:             job.Verb == systemd.Restart || job.Verb == systemd.Reload,
		NeedsRunningMachine: activates(job.Verb) || job.Verb == systemd.Stop,
		Disrupts:            job.Unit == kubeletUnit && (job.Verb == systemd.Restart || job.Verb == systemd.Stop),
		Batch:               unitJob{service: s, Job: job, isPart: isPart},
	}
	switch job.Verb {
	case systemd.Stop:
		change.Ends = []resource.Thing{resource.Unit.Named(job.Unit)}
	case systemd.Disable:
		change.Ends = []resource.Thing{enablement.Named(job.Unit)}
	}
	return change
}

// activates reports whether a job has the unit run its start or reload commands.
func activates(verb systemd.Verb) bool {
	return verb == systemd.Start || verb == systemd.Restart || verb == systemd.Reload
}

// unitJob is one service's job in a batch, for its own unit or for a part of it.
type unitJob struct {
	service *service
	systemd.Job
	isPart bool
}

func (unitJob) Run(ctx context.Context, w *host.Writer, all []resource.Batch) []error {
	client := systemd.For(w.Reader)
	jobs := make([]systemd.Job, len(all))
	for i, member := range all {
		job := member.(unitJob)
		if activates(job.Verb) {
			lastStart := &job.service.lastStart
			lastStart.at = time.Now()
			if job.Verb == systemd.Reload {
				lastStart.workers = nginxWorkers(ctx, w.Reader, job.Unit)
			}
			job.Done = func() {
				lastStart.uptime = host.Now().Uptime
				if job.isPart {
					return
				}
				u, _ := client.Unit(ctx, job.Unit) // if this fails, so will Verify
				lastStart.invocation = u.Invocation
				lastStart.reloaded = job.Verb == systemd.Reload
			}
		}
		jobs[i] = job.Job
	}
	errs := client.Do(ctx, jobs)
	shareRestarts(all)
	return errs
}

// shareRestarts tells each block of a unit about a restart for another block, which is then not taken for a crash.
func shareRestarts(all []resource.Batch) {
	for _, member := range all {
		restart := member.(unitJob)
		if restart.Verb != systemd.Restart || restart.isPart {
			continue
		}
		for _, other := range all {
			if job := other.(unitJob); job.Unit == restart.Unit && !job.isPart && job.service.lastStart.uptime <= restart.service.lastStart.uptime {
				job.service.lastStart = restart.service.lastStart
			}
		}
	}
}
