// Package boot takes cloud-init's place: it asks the platform who this machine is, and carries out its
// user-data in four stages. Each is a process of its own, and they share only what they store.
package boot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/mode/boot/datasource"
	"trueup/internal/statedir"
)

// Stages lists them in their order.
var Stages = []cloudconfig.Stage{cloudconfig.Local, cloudconfig.Network, cloudconfig.Config, cloudconfig.Final}

// Options describe a run.
type Options struct {
	// Stage is the one to run, as a unit does. Without it all run, on a machine whose network is up and stays as it is.
	Stage cloudconfig.Stage
	// Seed is a NoCloud directory to use, in place of the machine's source.
	Seed   string
	Events func(event.Event)
}

type booter struct {
	Options
	host *host.Reader
	// dir is always the default state directory, since no states have been read when a boot begins.
	dir     statedir.Dir
	system  host.OS
	root    fs.FS
	machine *datasource.Machine
	source  *datasource.Source
	// instance is nil until a source has answered, in this boot or an earlier one.
	instance *instance
	progress progress
	status   Status
	report   *event.Report
	// previous is the stage that has run before this one, in this boot.
	previous cloudconfig.Stage
	// awaitsInclude means that the user-data has an #include which only the network stage can fetch.
	awaitsInclude bool
}

// Run runs the stages. Whatever goes wrong is in the status, and in the report, which is left for the caller to send.
func Run(ctx context.Context, opts Options) *event.Report {
	started := time.Now()
	b := &booter{Options: opts, host: host.NewReader(), root: os.DirFS("/"), report: event.NewReport("apply")}
	defer b.host.Close()
	if err := b.runStages(ctx); err != nil {
		b.report.Diagnostics = diag.Failure("Cannot boot", err)
	}
	b.report.DurationMS = time.Since(started).Milliseconds()
	b.report.Conclude()
	return b.report
}

func lock(dir statedir.Dir) (io.Closer, error) {
	held, err := dir.TryLock(statedir.Boot)
	if errors.Is(err, statedir.ErrLocked) {
		return nil, errors.New("a stage is running now; trueup boot status --wait waits for it")
	}
	return held, err
}

func (b *booter) runStages(ctx context.Context) error {
	held, err := b.open()
	if err != nil {
		return err
	}
	defer held.Close()
	if err := b.readStored(); err != nil {
		b.fail("Cannot read what earlier boots have kept", err)
		b.status.State = Failed
		return errors.Join(err, b.status.write())
	}
	if b.skipsBoot() {
		return b.skipBoot()
	}
	if b.Stage == Hotplug {
		b.hotplug(ctx)
		return nil
	}
	for _, stage := range Stages {
		if (b.Stage == "" || b.Stage == stage) && !b.status.Interrupted {
			b.runStage(ctx, stage)
		}
	}
	return nil
}

// open makes the boot's directories, and returns its lock.
func (b *booter) open() (held io.Closer, err error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("it takes root; to see what user-data would do, use trueup plan FILE")
	}
	b.dir, err = statedir.Default()
	if err != nil {
		return nil, err
	}
	if err := b.dir.MakePrivate(); err != nil {
		return nil, err
	}
	if _, err := b.dir.MakeSubdir(statedir.Boot); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(runDir, 0o755); err != nil {
		return nil, err
	}
	b.system, err = b.host.OS()
	if err != nil {
		return nil, err
	}
	return lock(b.dir)
}

func (b *booter) runStage(ctx context.Context, stage cloudconfig.Stage) {
	b.previous = b.status.Stage
	b.status.State = Running
	b.status.Stage = stage
	b.status.PID = os.Getpid()
	b.check("Cannot write the status", b.status.write())
	if b.Stage == cloudconfig.Local && b.host.Has("udevadm") {
		// Volumes get their labels, and cards their names. If that takes too long, we go on with what there is.
		_, _ = b.host.Run(ctx, host.Tool("udevadm", "settle", "--timeout=30"))
	}
	if b.machine == nil {
		b.findSource(ctx)
	}
	asks := b.source != nil && ((stage == cloudconfig.Local && !b.source.Remote) || (stage == cloudconfig.Network && b.source.Remote))
	if asks {
		b.ask(ctx)
	}
	if stage == cloudconfig.Local || asks {
		b.check("Cannot configure the network", b.configureNetwork(ctx, stage))
	}
	if stage == cloudconfig.Network {
		b.complete(ctx)
	}
	var plan *cloudconfig.Plan
	if b.instance != nil && (stage != cloudconfig.Local || (asks && b.Stage != "")) {
		plan = b.carryOut(ctx, stage)
	}
	if b.Stage == cloudconfig.Local {
		b.check("Cannot hold the ordinary services back", b.tellHold(plan))
	}
	if stage == cloudconfig.Network {
		b.check("Cannot make the SSH host keys", ensureHostKeys())
	}
	b.status.PID = 0
	if stage == cloudconfig.Final && !b.status.Interrupted {
		b.finish(ctx, plan)
	} else {
		b.check("Cannot write the status", b.status.write())
	}
}

func (b *booter) findSource(ctx context.Context) {
	b.machine = datasource.ThisMachine(cloudconfig.DefaultUser(b.system, b.root))
	switch {
	case b.Seed != "":
		b.source = datasource.Seed(b.Seed)
	case b.instance != nil:
		b.source = b.machine.Detect(ctx, b.instance.Source)
	default:
		b.source = b.machine.Detect(ctx, "")
	}
}

// complete lets a local source that has answered do what needs the network.
func (b *booter) complete(ctx context.Context) {
	if b.source == nil || b.source.Complete == nil || b.instance == nil || b.instance.Source != b.source.Name {
		return
	}
	ctx, cancel := host.UntilStopped(ctx)
	defer cancel()
	b.check("Cannot finish with the source "+b.source.Name, errors.Join(b.source.Complete(ctx, &b.instance.Data), b.saveInstance()))
}

// ask asks the source. If that has no answer, the machine stays the instance that it was.
func (b *booter) ask(ctx context.Context) {
	var last *datasource.Data
	if b.instance != nil {
		last = &b.instance.Data
	}
	ctx, cancel := host.UntilStopped(ctx)
	defer cancel()
	data, err := b.source.Fetch(ctx, last)
	switch {
	case err != nil && last != nil && b.Seed == "":
		b.note(diag.Diagnostic{Severity: diag.Warning, Summary: "No answer from " + b.source.Name + ", so the last one stands", Detail: diag.Sentence(err)})
	case err != nil:
		b.instance = nil
		b.fail("Cannot read the source "+b.source.Name, err)
		if b.source.Fallback != nil {
			b.source = b.source.Fallback
			b.ask(ctx)
		}
	default:
		b.status.NewInstance = last == nil || last.InstanceID != data.InstanceID
		if !b.status.NewInstance && b.Stage == "" {
			b.say("the instance " + data.InstanceID + " is known, so what it has done is not repeated; trueup boot clean forgets it")
		}
		b.check("Cannot keep the instance's data", b.adopt(data))
	}
}

// note adds findings to the report, unless an earlier stage has.
func (b *booter) note(diags ...diag.Diagnostic) {
	for _, d := range diags {
		if b.status.add(d) {
			b.report.Diagnostics = append(b.report.Diagnostics, d)
		}
	}
}

func (b *booter) fail(summary string, err error) {
	b.note(diag.Diagnostic{Severity: diag.Error, Summary: summary, Detail: diag.Sentence(err)})
}

func (b *booter) check(summary string, err error) {
	if err != nil {
		b.fail(summary, err)
	}
}

func (b *booter) say(message string) { b.Events(event.NewProgress(message)) }
