package systemd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"

	"trueup/internal/event"
)

// Verb is something to do to a unit.
type Verb string

// The verbs, named as systemctl names them.
const (
	Start   Verb = "start"
	Stop    Verb = "stop"
	Restart Verb = "restart"
	Reload  Verb = "reload"
	Enable  Verb = "enable"
	Disable Verb = "disable"
	Mask    Verb = "mask"
	Unmask  Verb = "unmask"
)

// Job is a verb and its unit, as a step of Do.
type Job struct {
	Verb Verb
	Unit string
	// Serves is the service of a socket that is to be started or restarted.
	Serves string
	// Parts are the units that a start or a restart of this one starts too.
	Parts []string
	// IsScript means that the unit stands for an init script. Regenerate has the generators run first.
	IsScript, Regenerate bool
	// Done, if set, is called as soon as the job has succeeded.
	Done func()
}

// Do carries out jobs and returns an error or nil for each. Units are started and stopped in the
// order given, after one reload for all the changes to their files. A unit whose job fails gets no more.
func (c *Client) Do(ctx context.Context, jobs []Job) []error {
	b := &batch{client: c, jobs: jobs, order: socketsFirst(jobs), errs: make([]error, len(jobs)), failed: map[string]error{}}

	// Links that only say who wants a unit need no reload yet if that unit is started anyway: they are
	// read while it settles.
	linked, canWait := b.run(ctx, Unmask, Enable, Disable)
	if !canWait {
		b.reloadFor(ctx, linked)
		linked = nil
	}
	b.run(ctx, Start, Stop, Restart, Reload)
	b.reloadFor(ctx, linked)

	// Masking comes last, since a masked unit has lost its ExecStop.
	masked, _ := b.run(ctx, Mask)
	b.reloadFor(ctx, masked)
	return b.errs
}

// batch is the state of one call of Do.
type batch struct {
	client *Client
	jobs   []Job
	order  []int // of indexes into jobs
	errs   []error
	failed map[string]error // by unit
}

// run carries out the jobs that have one of the verbs, and returns the indexes of those that succeeded.
// canWait means that all they did was to make .wants links to units which the batch also starts.
func (b *batch) run(ctx context.Context, verbs ...Verb) (succeeded []int, canWait bool) {
	canWait = true
	for _, i := range b.order {
		job := b.jobs[i]
		if !slices.Contains(verbs, job.Verb) {
			continue
		}
		if b.failed[job.Unit] == nil {
			onlyWants, err := b.client.do(ctx, job)
			b.failed[job.Unit] = err
			canWait = canWait && onlyWants && b.starts(job.Unit)
		}
		b.errs[i] = b.failed[job.Unit]
		if b.errs[i] == nil {
			succeeded = append(succeeded, i)
		}
	}
	return succeeded, canWait
}

func (b *batch) starts(unit string) bool {
	return slices.ContainsFunc(b.jobs, func(job Job) bool { return job.Unit == unit && job.Verb == Start })
}

// reloadFor reloads systemd for the jobs that have changed its files. They fail if that does.
func (b *batch) reloadFor(ctx context.Context, indexes []int) {
	if len(indexes) == 0 {
		return
	}
	err := b.client.Reload(ctx)
	for _, i := range indexes {
		b.errs[i] = err
	}
}

// socketsFirst returns the jobs' indexes in order, except that a socket's job comes before the start
// of its service.
func socketsFirst(jobs []Job) (order []int) {
	for i, job := range jobs {
		at := -1
		if job.Serves != "" {
			at = slices.IndexFunc(order, func(earlier int) bool { return jobs[earlier].Unit == job.Serves && jobs[earlier].Verb != Stop })
		}
		if at < 0 {
			at = len(order)
		}
		order = slices.Insert(order, at, i)
	}
	return order
}

// do carries out one job, and reports whether it has only made links in .wants directories.
func (c *Client) do(ctx context.Context, job Job) (onlyWants bool, _ error) {
	if c.host.IsImage() {
		return false, c.offlineJob(ctx, job)
	}
	if job.IsScript && (job.Verb == Enable || job.Verb == Disable) {
		return false, c.linkScript(ctx, job)
	}
	if job.Regenerate {
		if err := c.Reload(ctx); err != nil {
			return false, err
		}
	}
	conn, err := c.connect(ctx)
	if err != nil {
		return false, err
	}
	files := []string{job.Unit}
	switch job.Verb {
	case Enable:
		var links []sd.EnableUnitFileChange
		_, links, err = conn.EnableUnitFilesContext(ctx, files, false, false)
		onlyWants = !slices.ContainsFunc(links, func(link sd.EnableUnitFileChange) bool {
			return !strings.HasSuffix(link.Filename, ".wants/"+job.Unit)
		})
	case Mask:
		_, err = conn.MaskUnitFilesContext(ctx, files, false, false)
		if isError(err, "UnitExists") {
			err = errors.New(`its own file is in /etc/systemd/system, where the mask would go; remove that file, or declare it "stopped"`)
		}
	case Disable:
		for _, untilReboot := range []bool{false, true} {
			_, failure := conn.DisableUnitFilesContext(ctx, files, untilReboot)
			err = errors.Join(err, failure)
		}
	case Unmask:
		for _, untilReboot := range []bool{false, true} {
			_, failure := conn.UnmaskUnitFilesContext(ctx, files, untilReboot)
			err = errors.Join(err, failure)
		}
	default:
		err = c.runAround(ctx, conn, job)
	}
	if err != nil {
		return false, fmt.Errorf("%s %s: %w", job.Verb, job.Unit, err)
	}
	if job.Done != nil {
		job.Done()
	}
	return onlyWants, nil
}

// runAround runs a job with the socket's service out of the way: systemd would stop the socket, and
// then refuse to start it.
func (c *Client) runAround(ctx context.Context, conn *sd.Conn, job Job) error {
	if job.Serves == "" {
		return c.run(ctx, conn, job)
	}
	served, err := c.loaded(ctx, job.Serves)
	if err != nil {
		return err
	}
	if served.Down() {
		return c.run(ctx, conn, job)
	}
	// With the socket down, no client can start the service again in between.
	err = c.run(ctx, conn, Job{Verb: Stop, Unit: job.Unit})
	if err != nil {
		return err
	}
	// Each step is tried whatever became of the one before, so that as little as possible is left down.
	stopErr := c.run(ctx, conn, Job{Verb: Stop, Unit: served.Name})
	jobErr := c.run(ctx, conn, job)
	startErr := c.run(ctx, conn, Job{Verb: Start, Unit: served.Name})
	if startErr != nil {
		startErr = fmt.Errorf("start %s: %w", served.Name, startErr)
	}
	return errors.Join(stopErr, jobErr, startErr)
}

// run queues a job and waits for it.
func (c *Client) run(ctx context.Context, conn *sd.Conn, job Job) error {
	if job.Verb == Start || job.Verb == Restart {
		// A unit that has crash-looped into its start limit refuses to start, however well it is mended.
		for _, name := range append([]string{job.Unit}, job.Parts...) {
			_ = conn.ResetFailedUnitContext(ctx, name) // fails for a unit that is not loaded, which has no limit to lift
		}
	}
	began := time.Now()
	finished := make(chan string, 1)
	if err := queue(ctx, conn, job, finished); err != nil {
		if isError(err, "BadUnitSetting", "LoadFailed") {
			return fmt.Errorf("systemd cannot load it%s", c.Journal(ctx, job.Unit, began.Add(-time.Minute)))
		}
		return err
	}
	const ticksBeforeNote = 20
	alive := time.NewTicker(250 * time.Millisecond)
	defer alive.Stop()
	for ticks := 1; ; ticks++ {
		select {
		case result := <-finished:
			return c.outcome(ctx, job, result, began)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-alive.C:
			if !conn.Connected() {
				return errors.New("the connection to systemd was lost before the job ended")
			}
			if ticks == ticksBeforeNote {
				event.Note(ctx, fmt.Sprintf("waiting for %s to %s", job.Unit, job.Verb))
			}
		}
	}
}

// queue hands a job to systemd, which sends its result to finished.
func queue(ctx context.Context, conn *sd.Conn, job Job, finished chan<- string) (err error) {
	const mode = "replace" // of any queued job that conflicts with this one
	switch job.Verb {
	case Start:
		_, err = conn.StartUnitContext(ctx, job.Unit, mode, finished)
	case Stop:
		_, err = conn.StopUnitContext(ctx, job.Unit, mode, finished)
	case Restart:
		_, err = conn.RestartUnitContext(ctx, job.Unit, mode, finished)
	case Reload:
		_, err = conn.ReloadUnitContext(ctx, job.Unit, mode, finished)
	default:
		err = fmt.Errorf("systemd has no job named %q", job.Verb)
	}
	return err
}

// outcome turns systemd's word for how a job ended into an error that says why, or nil.
func (c *Client) outcome(ctx context.Context, job Job, result string, began time.Time) error {
	switch {
	case result == "done":
		return nil
	case result == "dependency":
		return errors.New("a unit that it requires failed" + c.Journal(ctx, job.Unit, began))
	case result == "failed" && job.Verb != Reload:
		if u, err := c.Unit(ctx, job.Unit); err == nil {
			return errors.New(c.Explain(ctx, u, began))
		}
	}
	return fmt.Errorf("systemd's answer is %q%s", result, c.Journal(ctx, job.Unit, began))
}
