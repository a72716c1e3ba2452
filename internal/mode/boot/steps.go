package boot

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"trueup/engine"
	"trueup/internal/compat/cloudconfig"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/mode/firstboot"
	"trueup/internal/mode/resume"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

const (
	// maxStarts lets a script have a second start after a power cut, and ends the loop of one that causes it.
	maxStarts = 2
	// maxFailures is in how many boots anything else may fail before it is given up.
	maxFailures = 3
)

// recordOf returns how far a step has come. What was done while a part of the user-data could not be read
// counts only for as long as the step stays the same.
func (b *booter) recordOf(plan *cloudconfig.Plan, step *cloudconfig.Step) record {
	records := b.records(step.Frequency == cloudconfig.Once)
	r := records[step.Name]
	isStale := r.Provisional != "" && r.Provisional != step.Digest
	if isStale || r.Revision != step.Revision || (step.Frequency == cloudconfig.PerBoot && r.Done) {
		r = record{Revision: step.Revision}
	}
	if step.Frequency == cloudconfig.PerBoot {
		return r
	}
	if !plan.Broken {
		r.Done = r.Done || (step.Script && records[provisionalScript(step)].Done)
		r.Provisional = ""
	} else if !r.Done {
		r.Provisional = step.Digest
	}
	return r
}

// provisionalScript names the record that knows a script by its text, since its number changes once the
// parts before it can be read.
func provisionalScript(step *cloudconfig.Step) string { return "script " + step.Digest }

// once does something for each instance, until it has worked.
func (b *booter) once(name string, do func() error) {
	if b.records(false)[name].Done {
		return
	}
	if err := do(); err != nil {
		b.fail("The step "+name+" has failed", err)
		return
	}
	b.records(false)[name] = record{Done: true}
	b.progress.unsaved = true
}

func (b *booter) runStep(ctx context.Context, plan *cloudconfig.Plan, step *cloudconfig.Step, dir string) {
	records := b.records(step.Frequency == cloudconfig.Once)
	r := b.recordOf(plan, step)
	everyBoot := step.Frequency == cloudconfig.PerBoot
	keep := func() {
		records[step.Name] = r
		if step.Script && r.Provisional != "" {
			records[provisionalScript(step)] = record{Done: r.Done}
		}
		b.progress.unsaved = true
	}
	switch {
	case r.Done:
		if stored := records[step.Name]; !stored.Done || stored.Provisional != r.Provisional {
			keep()
		}
		return
	case step.Empty() && (step.Name != cloudconfig.BakedStep || plan.Values == nil):
		// User-data that is changed later on is not for this instance.
		r.Done = true
		if !everyBoot && !plan.Broken {
			keep()
		}
		return
	case step.Script && r.Attempts >= maxStarts:
		r.Done = !everyBoot
		keep()
		b.note(diag.Diagnostic{
			Severity: diag.Error, Summary: step.Name + " is not started again", Place: step.Blocks[0].From,
			Detail: "The machine has gone down twice while it ran. To reboot, use power_state or a plain reboot.",
		})
		return
	case step.Script:
		r.Attempts++
		keep()
		b.saveProgress()
	}

	report := b.apply(ctx, plan, step, dir, r.Failed)
	goingDown := report.Reboot != "" || ((step.Script || host.Stopping(ctx)) && b.shuttingDown(ctx))
	b.status.Interrupted = goingDown || host.Stopping(ctx)
	switch {
	case step.Script && goingDown && everyBoot: // the count of its starts goes on, so that it cannot loop
	case step.Script && goingDown, report.Reboot != "":
		r.Done = true
	case host.Stopping(ctx):
	case step.Script || everyBoot || report.Success:
		r.Done = true
		r.Failed = nil
	default:
		// What has worked is not done again, since someone may change it in the meantime.
		r.Attempts++
		r.Failed = nil
		for _, result := range report.Resources {
			if result.Status == event.Failed || result.Blocked {
				r.Failed = append(r.Failed, result.Address)
			}
		}
		r.Done = r.Attempts >= maxFailures || (r.Failed == nil && len(report.Resources) > 0)
	}
	if step.Script || !everyBoot {
		keep()
	}
	if step.Script || goingDown {
		b.saveProgress()
	}
	if step.Announce != "" {
		b.check("Cannot show the new passwords", writeConsole(ctx, consolePath, step.Announce))
	}
	if report.Reboot != "" {
		b.check("Cannot reboot", resume.Reboot())
	}
}

func (b *booter) shuttingDown(ctx context.Context) bool {
	out, _ := b.host.Run(context.WithoutCancel(ctx), host.Tool("systemctl", "is-system-running")) // without systemd, it is not
	return strings.TrimSpace(out.Stdout) == "stopping"
}

// apply runs a step's states, or those of them that are named, and adds the outcome to the report.
func (b *booter) apply(ctx context.Context, plan *cloudconfig.Plan, step *cloudconfig.Step, dir string, targets []string) *event.Report {
	if step.Script { // it may wait for the very shutdown that is waiting for us
		var cancel context.CancelFunc
		ctx, cancel = host.UntilStopped(ctx)
		defer cancel()
	}
	hooks := engine.Hooks{Events: func(e event.Event) {
		if e.Type == event.ResourceFinished || e.Type == event.Progress {
			plan.TraceEvent(e)
			b.Events(e)
		}
	}}
	settings := engine.Settings{StateDir: string(b.dir), Targets: targets, IgnorePause: true}
	var report *event.Report
	switch {
	case step.Name == cloudconfig.BakedStep:
		baked, err := firstboot.Run(ctx, firstboot.Find(b.dir), plan.Values, hooks)
		b.check("Cannot use the values of #trueup", err)
		report = cmp.Or(baked, &event.Report{})
	case step.Raw != nil:
		report = job.Run(ctx, job.Spec{Path: filepath.Join(dir, step.File.Name)}, settings, hooks)
	default:
		// The lock on trueup's own state directory stays free, for a script that calls trueup.
		settings.StateDir = b.dir.Path(statedir.Boot, "journal")
		settings.Allow = []resource.Consent{resource.AllowReboot}
		report = b.applyTranslated(plan, step, dir, func(src engine.Source) *event.Report {
			src.Generated = true
			return engine.Run(ctx, src, settings, hooks).Report
		})
	}
	plan.TraceEvent(event.Event{Report: report})
	if step.Script && host.Stopping(ctx) && b.shuttingDown(ctx) {
		b.say(step.Name + " has ended with the machine's shutdown")
	} else {
		b.addReport(report)
	}
	return report
}

// applyTranslated runs a step, and again without each part that keeps it from loading.
func (b *booter) applyTranslated(plan *cloudconfig.Plan, step *cloudconfig.Step, dir string, run func(engine.Source) *event.Report) *event.Report {
	for {
		report := run(job.NewSource(filepath.Join(dir, step.File.Name)))
		if len(report.Resources) > 0 || !b.workAround(plan, report.Diagnostics) {
			return report
		}
		b.check("Cannot write the translation", plan.Write(dir))
		if step.Empty() {
			return &event.Report{Success: true}
		}
	}
}

// addReport adds a step's results to the boot's report, and its failures to the status.
func (b *booter) addReport(report *event.Report) {
	b.note(report.Diagnostics...)
	b.report.Resources = append(b.report.Resources, report.Resources...)
	for _, result := range report.Resources {
		if result.Status == event.Failed {
			b.status.add(diag.Diagnostic{
				Severity: diag.Error,
				Summary:  result.Address + " has failed",
				Detail:   result.Error,
				Place:    diag.Place{File: result.File, Line: result.Line},
			})
		}
	}
}

// workAround lets the rest of a step run, when some of it does not load. It reports whether there is anything new to try.
func (b *booter) workAround(plan *cloudconfig.Plan, diags []diag.Diagnostic) bool {
	if plan.Share(diags) {
		return true
	}
	if !plan.Drop(diags) {
		return false
	}
	b.note(diags...)
	return true
}
