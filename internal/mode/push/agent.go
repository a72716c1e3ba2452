package push

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"trueup/internal/compat/salt"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/mode/resume"
)

// agent is the end of a push that runs on the target.
type agent struct {
	in  *listener
	out *speaker
	job.Interrupts
	proceed chan bool
	// gone is closed once the workstation is.
	gone chan struct{}
}

// Serve takes one push on in and out. dir is the private directory that the bootstrap has put this binary in.
func Serve(dir string, in io.Reader, out io.Writer) error {
	a := &agent{in: newListener(in), out: newSpeaker(out), proceed: make(chan bool, 1), gone: make(chan struct{})}
	ctx, interrupts := job.Listen(func() {})
	a.Interrupts = interrupts
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, a reboot is never seen to end, and that is said
	a.out.say(message{Hello: &hello{protocolVersion, strings.TrimSpace(string(bootID))}})

	m, err := a.in.next()
	if m.GrainsOf != "" {
		a.out.say(message{Grains: salt.Tree{ID: m.GrainsOf, ConfigDir: salt.DefaultConfigDir}.Grains(ctx)})
		m, err = a.in.next()
	}
	if err != nil || m.Request == nil {
		return nil //nolint:nilerr // the workstation has only looked, as it does while it waits for a reboot
	}
	report := a.run(ctx, dir, m.Request)
	finished := event.New(event.RunFinished)
	finished.Report = report
	a.out.say(message{Event: &finished})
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

// run leaves nothing of the states behind by the time that it returns.
func (a *agent) run(ctx context.Context, dir string, r *request) *event.Report {
	refuse := func(diags []diag.Diagnostic) *event.Report {
		report := r.Settings.NewReport()
		report.Diagnostics = diags
		report.Conclude()
		return report
	}
	fail := func(err error) *event.Report { return refuse(diag.Failure("Cannot receive the states", err)) }
	landing, err := openLanding(dir, a.Stop, func() {
		note := event.New(event.Progress)
		note.Message = "waiting for another push"
		a.out.say(message{Event: &note})
	})
	if err != nil {
		return fail(err)
	}
	defer landing.close()

	// Until a change is in hand there is nothing to finish, and a read that hangs must not keep the lock.
	received := make(chan error, 1)
	over := make(chan struct{})
	defer close(over)
	go a.in.watch(over, a.Ask)
	go func() {
		received <- landing.receive(r.Entries, a.in, func(need []string) { a.out.say(message{Need: &need}) })
		a.listen()
	}()
	select {
	case err = <-received:
	case <-a.Stop:
		err = host.ErrStopped
	}
	if err == nil {
		err = os.Chdir(landing.tree) // so that paths are shown as the bundle has them
	}
	if err != nil {
		return fail(err)
	}

	controls := job.Controls{Stop: a.Stop, Events: func(e event.Event) {
		if e.Type != event.RunFinished {
			a.out.soon(message{Event: &e})
		}
	}}
	if r.Ask {
		controls.BeforeChanges = a.askFirst
	}
	src := r.Source(landing.tree)
	src.Name = "push"
	translated, diags := r.Translate(ctx, landing.tree, &src)
	if diag.HasErrors(diags) {
		return refuse(diags)
	}
	return job.RunSource(ctx, src, r.Settings, controls.Tracing(translated), func(report *event.Report) {
		report.Diagnostics = slices.Insert(report.Diagnostics, 0, diags...)
	})
}

// listen takes what the workstation says during a run. Its going away is a request to stop.
func (a *agent) listen() {
	defer close(a.gone)
	defer a.Ask()
	for {
		switch m, err := a.in.next(); {
		case err != nil:
			return
		case m.Proceed:
			a.proceed <- true
		case m.Stop == 1:
			a.Ask()
		case m.Stop > 1:
			a.End()
		}
	}
}

func (a *agent) askFirst() error {
	a.out.say(message{Ask: true})
	select {
	case <-a.proceed:
		return nil
	case <-a.Stop:
		return host.ErrStopped
	}
}
