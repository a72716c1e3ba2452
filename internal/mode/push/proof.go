package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/internal/host"
	"trueup/internal/mode/logincheck"
	"trueup/internal/ui/report"
)

// These say for how long a new login is tried. sshd is back within moments, and a network may need a lease.
const (
	sshdPatience    = 5 * time.Second
	networkPatience = 30 * time.Second
	// cutPatience is for a host whose connection has ended in mid-run.
	cutPatience = 15 * time.Second
	// timerPatience outlasts the host's own timer.
	timerPatience = logincheck.Grace + 30*time.Second
	// leastLoginTime is what one attempt is given, unless the push's first login was slow.
	leastLoginTime = 10 * time.Second
)

// knock logs in anew, with the push's privilege, and has the agent do one follow-up.
func (s *session) knock(ctx context.Context, d *door, ask func(began time.Time) followUp) (*followUpReply, report.HostStatus, error) {
	began := time.Now()
	ssh := d.ssh
	ssh.ConnectTimeout = min(ssh.ConnectTimeout, max(leastLoginTime, 4*s.loginTime))
	c, err := dial(d.host)
	if err != nil {
		return nil, report.HostUnreachable, err
	}
	defer context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })()
	status := report.HostUnreachable
	err = c.logIn(ssh)
	if err == nil {
		status = report.HostFailed
		_, err = c.startAgent(&s.binaries, s.transfers("trueup"))
	}
	var reply *followUpReply
	if err == nil {
		status = report.HostUnreachable
		out, hangUp := c.talk()
		reply, err = newFollowUps(c, out).ask(ctx, ask(began))
		hangUp()
	}
	code, early, late := c.close()
	switch {
	case reply != nil:
		return reply, report.HostFailed, err
	case mentions(c.reason(), "no login within"):
		return nil, status, fmt.Errorf("there was no login within %s", ssh.ConnectTimeout.Round(time.Second))
	}
	status, err = s.explain(status, c.reason(), code, early, late)
	return nil, status, err
}

// proveBy brings a proof by one door, and again through a trial sshd if the host asks for that.
func (s *session) proveBy(ctx context.Context, d *door) (*followUpReply, report.HostStatus, error) {
	proof := func(isTried bool) func(time.Time) followUp {
		return func(began time.Time) followUp {
			return followUp{Proof: &logincheck.Proof{Push: s.request.Check, Age: time.Since(began), IsTried: isTried}}
		}
	}
	// Without the host's keys, ssh could not know a trial sshd.
	reply, status, err := s.knock(ctx, d, proof(s.demand == nil || s.demand.HostKeys == nil))
	if err != nil || !reply.NeedsTrial {
		return reply, status, err
	}
	trial, closeTrial, err := s.openTrial(d)
	if errors.Is(err, errNoTrial) {
		return s.knock(ctx, d, proof(true))
	}
	if err != nil {
		return nil, report.HostUnreachable, err
	}
	defer closeTrial()
	reply, _, err = s.knock(ctx, trial, proof(true))
	if err != nil {
		return nil, report.HostFailed, fmt.Errorf("it works now, but not with an sshd that has read the new files: %w", err)
	}
	return reply, status, nil
}

// prove logs in anew until the host tells how its check has ended. The outcome is nil if there was nothing to prove.
func (s *session) prove(ctx context.Context, patience, pause time.Duration) (outcome *logincheck.Outcome, _ error) {
	doors := s.doors()
	deadline := time.Now().Add(patience)
	try := func(d *door) (bool, report.HostStatus, error) {
		reply, status, err := s.proveBy(ctx, d)
		switch {
		case err != nil:
			return false, status, err
		case reply.TooEarly:
			deadline = time.Now().Add(patience)
			return false, report.HostUnreachable, errors.New("the run was still going on")
		case reply.Objection != "":
			return false, status, errors.New("it works now, but " + reply.Objection)
		case reply.Outcome == nil && s.demand != nil:
			return false, status, errors.New("it leads to another machine, or has not the privilege of the push")
		}
		outcome = reply.Outcome
		return true, status, nil
	}
	for {
		if d := s.tryDoors(doors, try); d != nil {
			if outcome != nil && !outcome.TakenBack {
				s.moveTo(d)
			}
			return outcome, nil
		}
		mayOpen := slices.ContainsFunc(doors, func(d *door) bool { return !d.isShut })
		if !mayOpen || time.Now().After(deadline) || host.Sleep(ctx, pause) != nil {
			return nil, problemsOf(doors)
		}
	}
}

// checkLogin answers a host's demand for a new login. If there is none, it has the host take its changes back.
func (s *session) checkLogin(ctx context.Context, first *followUps) error {
	s.note("checking that a new login works")
	patience := sshdPatience
	if slices.Contains(s.demand.Changed, logincheck.AreaNetwork) {
		patience = networkPatience
	}
	outcome, why := s.prove(ctx, patience, time.Second)
	if outcome != nil && !outcome.TakenBack {
		return nil
	}
	if outcome != nil {
		return s.lockOut(nil, outcome, nil)
	}
	s.note("taking back what shuts us out")
	if reply, err := first.ask(ctx, followUp{TakeBack: s.request.Check}); err == nil {
		outcome = reply.Outcome
	}
	if outcome != nil && !outcome.TakenBack { // another push has joined the check, and proved it
		return nil
	}
	return s.awaitRescue(ctx, why, outcome)
}

// awaitRescue sees whether a host that has shut us out lets us in again. Without an outcome, it waits for the host's timer.
func (s *session) awaitRescue(ctx context.Context, why error, outcome *logincheck.Outcome) error {
	s.demand.Ports = nil
	s.demand.Users = nil
	if outcome != nil {
		_, err := s.prove(ctx, networkPatience, time.Second)
		return s.lockOut(why, outcome, err)
	}
	s.note("waiting for its timer")
	for deadline := time.Now().Add(timerPatience); ; {
		outcome, err := s.prove(ctx, 0, 0)
		switch {
		case outcome != nil && !outcome.TakenBack:
			return nil
		case outcome != nil:
			return s.lockOut(why, outcome, nil)
		case time.Now().After(deadline) || host.Wait(ctx, refusalPause) != nil:
			return s.lockOut(why, nil, err)
		}
	}
}

// refusalPause keeps logins that are refused far enough apart not to be taken for an attack.
const refusalPause = 10 * time.Second

// lockOut words a failed check. why is the failure of the new login, and still that of one after the taking back.
func (s *session) lockOut(why error, outcome *logincheck.Outcome, still error) error {
	what := "what logins depend on"
	if s.demand != nil {
		var areas []string
		for _, area := range s.demand.Changed {
			areas = append(areas, string(area))
		}
		what = strings.Join(areas, ", ")
	}
	lines := []string{"no new login worked after the changes to " + what}
	list := func(heading string, items ...string) {
		if items != nil {
			lines = append(lines, heading, "  "+strings.ReplaceAll(strings.Join(items, "\n"), "\n", "\n  "))
		}
	}
	if why != nil {
		lines = nil
		list("no new login worked after the changes to "+what+":", why.Error())
	}
	if outcome == nil {
		list("The host takes them back by itself after a minute, but that has not been seen:", cmp.Or(still, errors.New("interrupted")).Error())
		return errors.New(strings.Join(lines, "\n"))
	}
	list("The host has taken them back:", outcome.Done...)
	list("It has not done all:", outcome.Failed...)
	if still != nil {
		list("A new login still fails:", still.Error())
	} else {
		lines = append(lines, "Logins work again. The other changes stay.")
	}
	return errors.New(strings.Join(append(lines, "If the login needs a person, or this is meant, give --no-login-check."), "\n"))
}

// afterCut looks for a host whose connection has ended in mid-run, since it may be waiting for a proof. It returns how the host has fared.
func (s *session) afterCut(ctx context.Context, cut error) (report.HostStatus, error) {
	if ctx.Err() != nil {
		return report.HostCutOff, cut
	}
	s.note("checking that a new login works")
	outcome, err := s.prove(ctx, cutPatience, time.Second)
	switch {
	case err != nil:
		return report.HostCutOff, fmt.Errorf("%w\nNo new login works. If the run has changed what logins depend on, the host takes that back a minute after its end", cut)
	case outcome != nil && outcome.TakenBack:
		return report.HostFailed, s.lockOut(nil, outcome, nil)
	}
	return report.HostCutOff, cut
}
