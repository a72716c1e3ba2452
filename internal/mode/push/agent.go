package push

import (
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"trueup/internal/compat/salt"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/mode/logincheck"
	"trueup/internal/mode/resume"
)

// agent is the end of a push that runs on the target.
type agent struct {
	in  *listener
	out *speaker
	job.Interrupts
	// dir is the private directory that the bootstrap has put this binary in.
	dir       string
	proceed   chan *leave
	followUps chan *followUp
	// closePorts is set while trial sshds may listen.
	closePorts func()
	// gone is closed once the workstation is.
	gone chan struct{}
}

// Serve takes one push on in and out. dir is the private directory that the bootstrap has put this binary in.
func Serve(dir string, in io.Reader, out io.Writer) error {
	a := &agent{in: newListener(in), out: newSpeaker(out), dir: dir, gone: make(chan struct{})}
	a.proceed = make(chan *leave, 1)
	a.followUps = make(chan *followUp, 2)
	ctx, interrupts := job.Listen(context.Background(), func() {})
	a.Interrupts = interrupts
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, a reboot is never seen to end, and that is said
	a.out.say(message{Hello: &hello{Protocol: protocolVersion, BootID: strings.TrimSpace(string(bootID))}})

	m, err := a.in.next()
	if m.Errand != nil {
		a.serveErrand(ctx, m.Errand)
		return nil
	}
	if m.Trial {
		a.relayTrial(ctx, out)
		return nil
	}
	if m.FollowUp != nil {
		a.followUp(ctx, m.FollowUp)
		a.out.close(silence)
		return nil
	}
	if m.GrainsOf != "" {
		a.out.say(message{Grains: salt.Tree{ID: m.GrainsOf, ConfigDir: salt.DefaultConfigDir}.Grains(ctx)})
		m, err = a.in.next()
	}
	if err != nil || m.Request == nil {
		return nil //nolint:nilerr // the workstation has only looked, as it does while it waits for a reboot
	}
	events := event.NewStream(func(e event.Event) { a.out.soon(message{Event: &e}) })
	ctx = host.WithTimeLimit(ctx, m.Request.Settings.Timeout)
	report := a.run(ctx, m.Request, events)
	a.out.close(silence)
	if report.Reboot == "" {
		return nil
	}
	// The reboot would take the connection, and the report with it.
	select {
	case <-a.gone:
	case <-time.After(silence):
	}
	return resume.Reboot()
}

// run sends the report, and returns it. It leaves nothing of the states behind. If follow-ups are to come,
// they stay until then, for the watchers that may be run again; and so does the lock, for the hooks.
func (a *agent) run(ctx context.Context, r *request, events *event.Stream) *event.Report {
	finish := func(report *event.Report, end ending) *event.Report {
		report.Diagnostics = host.NoteOverdue(ctx, report.Diagnostics)
		report.Conclude()
		a.out.soon(message{Ending: &end})
		events.Finish(report)
		a.out.flush()
		return report
	}
	landing, err := openLanding(ctx, a.dir, func() { events.Send(event.NewProgress("waiting for another push")) })
	if err != nil {
		return finish(r.Settings.Refuse(diag.Failure("Cannot receive the states", err)), ending{})
	}
	leaveLanding := sync.OnceFunc(landing.close)
	defer leaveLanding()

	over := make(chan struct{})
	defer close(over)
	go a.in.watch(over, a.Ask)
	if err := a.receive(ctx, landing, r); err != nil {
		leaveLanding()
		return finish(r.Settings.Refuse(diag.Failure("Cannot receive the states", err)), ending{})
	}
	report, end := a.apply(ctx, landing, r, events)
	if end == (ending{}) || report.Reboot != "" {
		leaveLanding()
		return finish(report, end)
	}
	if end.Demand != nil {
		lingering, over := context.WithCancel(context.WithoutCancel(ctx))
		defer over()
		a.closePorts = over
		logincheck.OpenNewPorts(lingering)
	}
	finish(report, end)
	a.linger(ctx)
	return report
}

// receive takes the files, and then goes on listening in the background. A stop request ends it at
// once, since a read that hangs must not keep the lock.
func (a *agent) receive(ctx context.Context, l *landing, r *request) error {
	received := make(chan error, 1)
	go func() {
		received <- l.receive(r.Entries, a.in, func(need []string) { a.out.say(message{Need: &need}) })
		a.listen()
	}()
	select {
	case err := <-received:
		if err != nil {
			return err
		}
		return os.Chdir(l.tree) // so that paths are shown as the bundle has them
	case <-host.Stopped(ctx):
		return host.ErrStopped
	}
}

// listen takes what the workstation says during a run. Its going away is a request to stop.
func (a *agent) listen() {
	defer close(a.gone)
	defer a.Ask()
	for {
		switch m, err := a.in.next(); {
		case err != nil:
			return
		case m.Leave != nil:
			a.proceed <- m.Leave
		case m.FollowUp != nil:
			a.followUps <- m.FollowUp
		case m.Stop == stopSoon:
			a.Ask()
		case m.Stop == stopNow:
			a.End()
		}
	}
}
