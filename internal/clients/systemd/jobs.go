package systemd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/internal/event"

	sd "github.com/coreos/go-systemd/v22/dbus"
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
	// Done, if set, is called as soon as the job has succeeded.
	Done func()
}

// Do carries out jobs and returns an error or nil for each. Units are started and stopped in the
// order given, after one reload for all the changes to their files. A unit whose job fails gets no more.
func (c *Client) Do(ctx context.Context, jobs []Job) []error {
	errs := make([]error, len(jobs))
	failed := map[string]error{}
	order := socketsFirst(jobs)
	var edited []int
	// Masking comes last, since a masked unit has lost its ExecStop.
	for _, verbs := range []map[Verb]bool{
		{Unmask: true, Enable: true, Disable: true}, {Start: true, Stop: true, Restart: true, Reload: true}, {Mask: true},
	} {
		canWait := verbs[Enable]
		for _, i := range order {
			job := jobs[i]
			if !verbs[job.Verb] {
				continue
			}
			if failed[job.Unit] == nil {
				var wanted bool
				wanted, failed[job.Unit] = c.do(ctx, job)
				canWait = canWait && wanted && slices.ContainsFunc(jobs, func(other Job) bool { return other.Unit == job.Unit && other.Verb == Start })
			}
			errs[i] = failed[job.Unit]
			if errs[i] == nil && !verbs[Start] {
				edited = append(edited, i)
			}
		}
		// Links that only say who wants a unit that is started anyway are read while it settles.
		if edited != nil && !canWait {
			err := c.Reload(ctx)
			for _, i := range edited {
				errs[i] = err
			}
			edited = nil
		}
	}
	return errs
}

// socketsFirst returns the jobs' indexes in order, but for a socket's, which comes before its service's start.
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

// do also reports whether the job has only made links in .wants directories.
func (c *Client) do(ctx context.Context, job Job) (wanted bool, _ error) {
	if c.host.IsImage() {
		return false, c.offlineJob(ctx, job)
	}
	l, err := c.connect(ctx)
	if err != nil {
		return false, err
	}
	files := []string{job.Unit}
	switch job.Verb {
	case Enable:
		var links []sd.EnableUnitFileChange
		_, links, err = l.EnableUnitFilesContext(ctx, files, false, false)
		wanted = !slices.ContainsFunc(links, func(link sd.EnableUnitFileChange) bool { return !strings.HasSuffix(link.Filename, ".wants/"+job.Unit) })
	case Mask:
		_, err = l.MaskUnitFilesContext(ctx, files, false, false)
		if isError(err, "UnitExists") {
			err = errors.New(`its own file is in /etc/systemd/system, where the mask would go; remove that file, or declare it "stopped"`)
		}
	case Disable:
		for _, untilReboot := range []bool{false, true} {
			_, failure := l.DisableUnitFilesContext(ctx, files, untilReboot)
			err = errors.Join(err, failure)
		}
	case Unmask:
		for _, untilReboot := range []bool{false, true} {
			_, failure := l.UnmaskUnitFilesContext(ctx, files, untilReboot)
			err = errors.Join(err, failure)
		}
	default:
		err = c.runAround(ctx, l, job)
	}
	if err != nil {
		return false, fmt.Errorf("%s %s: %w", job.Verb, job.Unit, err)
	}
	if job.Done != nil {
		job.Done()
	}
	return wanted, nil
}

// runAround runs a job with the socket's service out of the way: systemd would stop the socket, and
// then refuse to start it.
func (c *Client) runAround(ctx context.Context, l *sd.Conn, job Job) error {
	if job.Serves == "" {
		return c.run(ctx, l, job)
	}
	served, err := c.loaded(ctx, job.Serves)
	if err != nil {
		return err
	}
	if served.Down() {
		return c.run(ctx, l, job)
	}
	// With the socket down, no client can start the service again in between.
	err = c.run(ctx, l, Job{Verb: Stop, Unit: job.Unit})
	if err != nil {
		return err
	}
	err = errors.Join(c.run(ctx, l, Job{Verb: Stop, Unit: served.Name}), c.run(ctx, l, job))
	if failure := c.run(ctx, l, Job{Verb: Start, Unit: served.Name}); failure != nil {
		err = errors.Join(err, fmt.Errorf("start %s: %w", served.Name, failure))
	}
	return err
}

// run queues a job and waits for it.
func (c *Client) run(ctx context.Context, l *sd.Conn, job Job) error {
	queue := map[Verb]func(context.Context, string, string, chan<- string) (int, error){
		Start: l.StartUnitContext, Stop: l.StopUnitContext, Restart: l.RestartUnitContext, Reload: l.ReloadUnitContext,
	}[job.Verb]
	if job.Verb == Start || job.Verb == Restart {
		// A unit that has crash-looped into its start limit refuses to start, however well it is mended.
		_ = l.ResetFailedUnitContext(ctx, job.Unit) // fails for a unit that is not loaded, which has no limit to lift
	}
	began := time.Now()
	finished := make(chan string, 1)
	if _, err := queue(ctx, job.Unit, "replace", finished); err != nil {
		if isError(err, "BadUnitSetting", "LoadFailed") {
			return fmt.Errorf("systemd cannot load it%s", c.Journal(ctx, job.Unit, began.Add(-time.Minute)))
		}
		return err
	}
	alive := time.NewTicker(250 * time.Millisecond)
	defer alive.Stop()
	for waited := 1; ; waited++ {
		select {
		case result := <-finished:
			return c.outcome(ctx, job, result, began)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-alive.C:
			if !l.Connected() {
				return errors.New("the connection to systemd was lost before the job ended")
			}
			if waited == 20 {
				event.Note(ctx, fmt.Sprintf("waiting for %s to %s", job.Unit, job.Verb))
			}
		}
	}
}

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
