package push

import (
	"context"
	"errors"
	"fmt"
	"time"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/mode/logincheck"
	"trueup/internal/statedir"
)

// errTakenBack refuses to go on after a reboot with states that have shut the push out.
var errTakenBack = errors.New("the host has taken back changes of this push")

// apply runs the states that have landed, under the login check, and tells the workstation what is to follow.
func (a *agent) apply(ctx context.Context, l *landing, r *request, events *event.Stream) (*event.Report, ending) {
	states, diags := r.Open(ctx, l.tree, false)
	if diag.HasErrors(diags) {
		return r.Settings.Refuse(diags), ending{}
	}
	states.Name = "push"
	states.Sender = r.Sender
	guard, err := a.joinCheck(ctx, r, events)
	if err != nil {
		return r.Settings.Refuse(diag.Failure("Cannot go on", err)), ending{Outcome: logincheck.In(a.dir).OutcomeOf(r.Check)}
	}
	hooks := engine.Hooks{Events: events.Send}
	var unarmed error
	if r.Ask {
		hooks.BeforeChanges = func(dir statedir.Dir) error {
			unarmed = a.beforeChanges(ctx, r, guard, dir)
			return unarmed
		}
	}
	if guard != nil {
		hooks.Refreshing = guard.NoteRefresh
	}
	outcome := states.Run(ctx, r.Settings, hooks)
	outcome.Report.Prepend(diags)
	if unarmed != nil && !errors.Is(unarmed, host.ErrStopped) {
		outcome.Report.Fail("Nothing was changed", unarmed)
	}
	end := ending{Drain: readDrain(a.dir)}
	if guard != nil {
		end.Demand, err = guard.End(context.Background(), outcome.States) //nolint:contextcheck // also after a stop request
		if err != nil {
			outcome.Report.Fail("Cannot finish the login check", err)
		}
	}
	return job.Conclude(outcome, r.Settings), end
}

// joinCheck returns nil for a run that is not guarded.
func (a *agent) joinCheck(ctx context.Context, r *request, events *event.Stream) (*logincheck.Guard, error) {
	if r.Settings.Plan {
		return nil, nil
	}
	checks := logincheck.In(a.dir)
	waiting, cancel := host.UntilStopped(ctx)
	defer cancel()
	err := checks.AwaitOthers(waiting, r.Check, r.Sender.PushedBy, func() { events.Send(event.NewProgress("waiting for another push's login check")) })
	if err != nil {
		return nil, err
	}
	if r.Check == "" {
		return nil, checks.Waive(ctx)
	}
	guard, err := checks.Join(ctx, r.Check)
	if outcome := checks.OutcomeOf(r.Check); err == nil && outcome != nil && outcome.TakenBack {
		return nil, errTakenBack
	}
	return guard, err
}

// beforeChanges waits for the workstation's leave, and then arms the guard, if there is one.
func (a *agent) beforeChanges(ctx context.Context, r *request, guard *logincheck.Guard, dir statedir.Dir) error {
	// The note comes first, since the connection may be lost while the host is being drained.
	isNewDrain := r.Drains && readDrain(a.dir) == nil
	if isNewDrain {
		if err := statedir.Write(drainPath(a.dir), &drain{By: r.Sender.PushedBy, Since: time.Now(), Limits: limitsOf(r.Settings)}); err != nil {
			return fmt.Errorf("note that the host is drained: %w", err)
		}
	}
	a.out.say(message{Ask: true})
	var given *leave
	select {
	case given = <-a.proceed:
	case <-host.Stopped(ctx):
		return host.ErrStopped
	}
	if given.Refused && isNewDrain {
		return errors.Join(host.ErrStopped, forgetDrain(a.dir))
	}
	if given.Refused {
		return host.ErrStopped
	}
	if guard == nil {
		return nil
	}
	if err := guard.Arm(ctx, given.Credentials, dir, r.Sender.PushedBy); err != nil {
		return fmt.Errorf("arm the login check: %w; --no-login-check does without", err)
	}
	return nil
}
