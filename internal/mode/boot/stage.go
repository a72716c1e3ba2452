package boot

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/statedir"
)

func (b *booter) input() cloudconfig.Input {
	program, _ := os.Executable() // without it, trueup is looked for on the PATH
	return cloudconfig.Input{Instance: b.instance.Instance, OS: b.system, Root: b.root, Booting: true, Program: program}
}

// include fetches each URL once in a boot, and in an outage uses what it last gave.
func (b *booter) include(ctx context.Context, stage cloudconfig.Stage) func(string, bool) ([]byte, error) {
	return func(url string, once bool) ([]byte, error) {
		kept, has := b.instance.Includes[url]
		if has && (once || stage == cloudconfig.Config || stage == cloudconfig.Final) {
			return kept, nil
		}
		if stage != cloudconfig.Network {
			b.awaitsInclude = true
			return nil, errors.New("it could not be fetched") // which the network stage says better
		}
		data, err := job.Include(ctx, 10)(url, once)
		if err != nil && has {
			b.note(diag.Diagnostic{Severity: diag.Warning, Summary: "An #include gave no answer, so its last one stands", Detail: err.Error()})
			return kept, nil
		}
		if err != nil {
			return nil, err
		}
		b.instance.Includes[url] = data
		return data, b.saveInstance()
	}
}

// isDue reports whether a step belongs to a stage, or is overdue there: the host name's, if the source is remote,
// and those of the config stage, for which the units of an earlier release have none.
func (b *booter) isDue(step *cloudconfig.Step, stage cloudconfig.Stage) bool {
	switch {
	case step.Stage == cloudconfig.Local && stage == cloudconfig.Network:
		return true
	case step.Stage == cloudconfig.Config && stage == cloudconfig.Final:
		return b.previous != cloudconfig.Config || step.Empty()
	}
	return step.Stage == stage
}

// carryOut runs the steps that are due in a stage. It translates again after each step that the later ones
// depend on, since a boothook may write what an #include reads, and write_files what sshd's configuration says.
func (b *booter) carryOut(ctx context.Context, stage cloudconfig.Stage) *cloudconfig.Plan {
	waiting, cancel := host.UntilStopped(ctx)
	defer cancel()
	in := b.input()
	in.Fetch = remembered(b.include(waiting, stage))
	in.RunsBoothooks = stage == cloudconfig.Network
	if stage == cloudconfig.Config {
		in.Resolves = resolver(waiting)
	}
	defer b.saveProgress()
	ran := map[string]bool{}
	for {
		plan := cloudconfig.Translate(in)
		if stage == cloudconfig.Local && b.awaitsInclude {
			return plan
		}
		if stage == cloudconfig.Network && (in.Earlier == nil || in.Earlier.Awaits) {
			b.check("Cannot write cloud-init's files", b.publish(plan))
		}
		if stage == cloudconfig.Final && b.source != nil && b.source.Ready != nil && in.Earlier == nil {
			b.once("ready", func() error { return b.source.Ready(waiting) })
		}
		if isOutdated := b.runSteps(ctx, plan, stage, ran); !isOutdated {
			if stage == cloudconfig.Network {
				b.note(plan.Diagnostics...)
			}
			return plan
		}
		in.Earlier = plan
	}
}

// runSteps runs the steps that are due and not yet in ran. It reports whether it has stopped since the plan is out of date.
func (b *booter) runSteps(ctx context.Context, plan *cloudconfig.Plan, stage cloudconfig.Stage, ran map[string]bool) bool {
	hasWork := slices.ContainsFunc(plan.Steps, func(step *cloudconfig.Step) bool { return step.Stage == stage && !step.Empty() })
	if stage == cloudconfig.Config && !hasWork {
		return false // the final stage records the empty steps, which spares the boot a flush of the disks
	}
	dir := b.dir.Path(statedir.Boot, "states")
	if err := errors.Join(os.RemoveAll(dir), plan.Write(dir)); err != nil {
		b.fail("Cannot write the translation", err)
		return false
	}
	for _, step := range plan.Steps {
		key := step.Name + " " + step.Revision
		if !b.isDue(step, stage) || ran[key] {
			continue
		}
		b.status.Interrupted = b.status.Interrupted || host.Stopping(ctx)
		if b.status.Interrupted {
			return false
		}
		ran[key] = true
		resultsBefore := len(b.report.Resources)
		if step.Name == cloudconfig.HostKeysStep {
			b.once(step.Name, func() error { return b.makeHostKeys(plan) })
		} else {
			b.runStep(ctx, plan, step, dir)
		}
		if step.Outdates && len(b.report.Resources) > resultsBefore {
			return true
		}
	}
	return plan.Awaits
}

// remembered makes a function that fetches give the same answer for a URL whenever a stage translates.
func remembered(fetch func(string, bool) ([]byte, error)) func(string, bool) ([]byte, error) {
	answers := map[string]func() ([]byte, error){}
	return func(url string, once bool) ([]byte, error) {
		if answers[url] == nil {
			answers[url] = sync.OnceValues(func() ([]byte, error) { return fetch(url, once) })
		}
		return answers[url]()
	}
}

func resolver(ctx context.Context) func(hostname string) bool {
	return func(hostname string) bool {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		_, err := net.DefaultResolver.LookupHost(ctx, hostname)
		return err == nil
	}
}
