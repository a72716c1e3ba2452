package push

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/input/inventory"
	"trueup/internal/mode/logincheck"
	"trueup/internal/ui/report"
)

// errOldBoot means that a host which is to reboot has not gone down yet.
var errOldBoot = errors.New("it has not rebooted")

// session is the push to one host.
type session struct {
	*pusher
	host    inventory.Host
	request request
	result  report.Host
	// door is the way in, and loginTime how long that has taken.
	door      *door
	loginTime time.Duration
	bootID    string
	// hooked means that the host has come to its first change, and hookErr that --before-host then failed.
	hooked  bool
	hookErr error
	// demand is set while the host waits for a new login, and drain while it is owed --after-host.
	demand *logincheck.Demand
	drain  *drain
	// failure is what has gone wrong after the run.
	failure error
	// temporary has the files to remove at the end.
	temporary []string
	// partial has the results that have come, for a report that does not.
	partial []event.Result
	// saved is the host's plan, if it is to be kept.
	saved *event.SavedPlan
}

func (s *session) emit(e event.Event) {
	e.Host = s.host.Name
	s.pusher.emit(e)
}

func (s *session) note(text string) { s.emit(event.NewProgress(text)) }

// transfers returns a function that tells, now and then, how far the sending of something is.
func (s *session) transfers(what string) func(done, total int64) {
	var told time.Time
	return func(done, total int64) {
		if time.Since(told) > 200*time.Millisecond {
			e := event.New(event.Transfer)
			e.Message = "sending " + what
			e.Bytes = done
			e.TotalBytes = total
			told = time.Now()
			s.emit(e)
		}
	}
}

func (s *session) run(ctx context.Context) report.Host {
	began := time.Now()
	s.emit(event.New(event.HostStarted))
	s.result.Report = s.Settings.NewReport()
	status, err := s.visitUntilDone(ctx)
	isOwed := s.drain != nil || (s.hooked && s.request.Drains && s.failure == nil && err != nil)
	if isOwed && s.hookErr == nil && s.AfterHost != "" {
		s.warn("--after-host has not run", "It runs only for a host that has succeeded. The next push that succeeds there runs it.")
	}
	switch r := s.result.Report; {
	case s.hookErr != nil:
		s.result.Report = s.Settings.NewReport()
		s.result.Status = report.HostFailed
		s.result.Error = s.hookErr.Error() + "\nNothing was changed."
	case err != nil:
		r.Resources = append(r.Resources, s.partial...)
		r.Conclude()
		r.Success = false
		s.result.Status = status
		s.result.Error = err.Error()
	case !r.Success:
		s.result.Status = report.HostFailed
	case r.Summary.Changed+r.Summary.Deferred > 0:
		s.result.Status = report.HostChanged
	default:
		s.result.Status = report.HostOK
	}
	s.result.DurationMS = time.Since(began).Milliseconds()
	finished := event.New(event.HostFinished)
	finished.Message = string(s.result.Status)
	finished.Report = s.result.Report
	s.emit(finished)
	return s.result
}

// visitUntilDone runs the states, again after each reboot. With an error, the status says of which kind.
func (s *session) visitUntilDone(ctx context.Context) (report.HostStatus, error) {
	defer func() {
		for _, path := range s.temporary {
			_ = os.Remove(path) // it has only public keys
		}
	}()
	s.completeRequest()
	s.door = &door{host: s.host, ssh: s.SSH.forHost(s.host)}
	status, err := s.visit(ctx, s.door, "")
	for err == nil && s.result.Reboot != "" {
		status, err = s.afterReboot(ctx)
	}
	switch {
	case err == nil:
		return report.HostFailed, s.failure
	case status == report.HostCutOff && s.hooked && s.hookErr == nil && s.request.Check != "" && s.result.Reboot == "":
		return s.afterCut(ctx, err)
	}
	return status, err
}

func (s *session) completeRequest() {
	s.request.Sender = s.sender()
	if s.Settings.Plan {
		return
	}
	if !s.NoLoginCheck && (s.host.LoginCheck == nil || *s.host.LoginCheck) {
		s.request.Check = rand.Text()
	}
	s.request.Drains = s.AfterHost != ""
	s.request.Ask = s.request.Check != "" || s.request.Drains || s.BeforeHost != ""
}

func (s *session) warn(summary, detail string) {
	s.result.Diagnostics = append(s.result.Diagnostics, diag.Diagnostic{Severity: diag.Warning, Summary: summary, Detail: detail})
}

// afterReboot waits for the host to come back, and runs the states again.
func (s *session) afterReboot(ctx context.Context) (report.HostStatus, error) {
	s.note("waiting for it to reboot")
	s.request.Settings.Rebooted = append(slices.Clip(s.request.Settings.Rebooted), s.result.Reboot)
	s.request.Settings.Forget = nil
	deadline := time.Now().Add(s.RebootTimeout)
	old := s.bootID
	doors := []*door{s.door}
	if s.demand != nil {
		doors = s.doors()
	}
	var (
		status report.HostStatus
		err    error
	)
	for pause := time.Second; ; {
		if host.Wait(ctx, pause) != nil {
			return report.HostCutOff, errors.New("it is rebooting, and the push was interrupted; push again to go on")
		}
		// On its way down or up, a host may fail in any way.
		cameBy := s.tryDoors(doors, func(d *door) (bool, report.HostStatus, error) {
			status, err = s.visit(ctx, d, old)
			return s.bootID != old, status, err
		})
		if cameBy != nil {
			return status, err
		}
		if time.Now().After(deadline) {
			return report.HostUnreachable, fmt.Errorf("it has not come back %s after its reboot: %w", s.RebootTimeout, err)
		}
		pause = time.Second
		for _, d := range doors {
			if d.isShut && s.demand != nil {
				pause = refusalPause
			}
			d.isShut = false
		}
	}
}

// visit makes one connection and runs the states, unless the host is still on the given boot. With an
// error, the status says of which kind.
func (s *session) visit(ctx context.Context, d *door, oldBoot string) (report.HostStatus, error) {
	began := time.Now()
	c, err := dial(d.host)
	if err != nil {
		return report.HostUnreachable, err
	}
	// Until the run has begun there is nothing to finish.
	begun := make(chan *speaker, 1)
	over := make(chan struct{})
	defer close(over)
	go s.relayStops(ctx, c, begun, over)

	status := report.HostUnreachable
	var greeting *hello
	err = c.logIn(d.ssh)
	if err == nil {
		s.loginTime = time.Since(began)
		status = report.HostFailed
		added, _ := c.keyNews()
		for _, news := range added {
			s.warn("A host key was accepted without a check", news)
		}
		greeting, err = c.startAgent(&s.binaries, s.transfers("trueup"))
	}
	if err == nil && oldBoot != "" && greeting.BootID == oldBoot {
		c.close()
		return report.HostUnreachable, errOldBoot
	}
	if err == nil {
		s.bootID = greeting.BootID
		s.result.Reboot = ""
		s.moveTo(d)
		status = report.HostCutOff
		err = s.converse(ctx, c, begun)
	}
	code, early, late := c.close()
	if err == nil {
		return "", nil
	}
	if errors.Is(err, errNoPillar) {
		return report.HostFailed, err
	}
	return s.explain(status, c.reason(), code, early, late)
}

// explain words the end of a connection that brought no report.
func (s *session) explain(status report.HostStatus, reason error, code int, early, late string) (report.HostStatus, error) {
	const sshFailed = 255
	if status == report.HostFailed && reason == nil && (code == sshFailed || code < 0) {
		status = report.HostCutOff
	}
	switch {
	case status == report.HostCutOff:
		text := strings.TrimSpace(fmt.Sprint(cmp.Or(reason, errors.New("the connection ended before the run did")), "\n", late))
		return status, errors.New(text + "\nThe host finishes the change in hand and stops. Push again to complete the job.")
	case reason != nil:
		return status, reason
	case strings.Contains(late, "a password is required"), strings.Contains(late, "interactive authentication is required"): // the latter is sudo-rs
		return status, errors.New("sudo wants a password; give --ask-sudo-pass")
	case status == report.HostFailed:
		return status, errors.New(cmp.Or(late, fmt.Sprintf("its shell exited with code %d", code)))
	case strings.Contains(early, "REMOTE HOST IDENTIFICATION HAS CHANGED"):
		return status, errors.New("its host key has changed; if the new key is right, remove the old one with ssh-keygen -R")
	case strings.Contains(early, "Host key verification failed"):
		return status, errors.New("its host key is not known; check it by running ssh to it once, or give -o StrictHostKeyChecking=accept-new")
	}
	// What comes before ssh's last words is mostly a banner.
	lines := strings.Split(early, "\n")
	return status, errors.New(cmp.Or(strings.Join(lines[max(len(lines)-4, 0):], "\n"), fmt.Sprintf("ssh exited with code %d", code)))
}

func (s *session) relayStops(ctx context.Context, c *connection, begun <-chan *speaker, over <-chan struct{}) {
	select {
	case <-over:
		return
	case <-host.Stopped(ctx):
	}
	select {
	case out := <-begun:
		out.say(message{Stop: stopSoon})
		select {
		case <-over:
		case <-ctx.Done():
			out.say(message{Stop: stopNow})
		}
	default:
		c.end(errors.New("the push was interrupted before it began here"))
	}
}
