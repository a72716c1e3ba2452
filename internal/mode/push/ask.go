package push

import (
	"cmp"
	"context"
	"errors"
	"time"

	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/input/inventory"
	"trueup/internal/input/sources"
	"trueup/internal/job"
	"trueup/internal/ui/report"
)

// round is one errand to each of a command's hosts.
type round struct {
	*pusher
	hosts []inventory.Host
	began time.Time
}

// newRound finds the hosts. It reads no states and no values, so it decrypts nothing. There are no hosts
// if any diagnostic is an error.
func newRound(ctx context.Context, opts Options, pace pace) (*round, []diag.Diagnostic) {
	r := &round{pusher: &pusher{Options: opts}, began: time.Now()}
	r.binaries.warm()
	inv, diags := job.OpenInventory(ctx, job.Spec{Path: ".", Inventory: opts.Spec.Inventory}, &sources.Store{ReadOnly: true})
	if inv == nil {
		return r, diags
	}
	hosts, err := inv.Select(opts.Hosts, opts.Limits)
	if err != nil {
		return r, append(diags, diag.Failure("No hosts to ask", err)...)
	}
	rules, err := r.rulesFor(inv, hosts, pace)
	if err := errors.Join(err, findSSH()); err != nil {
		return r, append(diags, diag.Failure("Cannot ask the hosts", err)...)
	}
	r.hosts = hosts
	r.rules = rules
	r.SSH.gate = &loginGate{}
	r.SSH.Interactive = r.MayAsk && len(hosts) == 1
	return r, diags
}

// send gives each host the errand when the rules allow, and gives take each reply, which returns the host's status.
func (r *round) send(ctx context.Context, e *Errand, take func(name string, got reply) report.HostStatus) {
	started := event.New(event.PushStarted)
	started.Command = r.Settings.NewReport().Command
	started.Total = len(r.hosts)
	r.emit(started)

	turn := func(i int) report.HostStatus {
		s := &session{pusher: r.pusher, host: r.hosts[i]}
		began := time.Now()
		s.emit(event.New(event.HostStarted))
		got := r.sendErrand(ctx, s.host, e, s.emit, s.transfers("trueup"))
		got.took = time.Since(began)
		status := take(s.host.Name, got)
		finished := event.New(event.HostFinished)
		finished.Message = string(status)
		finished.Report = &event.Report{DurationMS: got.took.Milliseconds()}
		s.emit(finished)
		return status
	}
	takeTurns(ctx, r.rules, "interrupted before it was asked", turn, func(i int, why string) {
		take(r.hosts[i].Name, failedReply(report.HostNotRun, errors.New(why)))
	})
}

// Ask gives an errand other than an undo to the hosts of opts, of which the states, the hooks and the
// review do not count. command names it in the result, which has whatever goes wrong.
func Ask(ctx context.Context, opts Options, command string, e Errand) *report.Answers {
	pace := atOnce
	if e.Command != nil {
		pace = inBatches
	}
	r, diags := newRound(ctx, opts, pace)
	answers := report.NewAnswers(command, r.rules.names)
	answers.Diagnostics = append(answers.Diagnostics, diags...)
	if r.hosts != nil {
		e.complete(len(r.hosts))
		r.send(ctx, &e, func(name string, got reply) report.HostStatus {
			answer := e.shown(got)
			answers.Add(name, answer)
			return answer.Status
		})
	}
	answers.Conclude(time.Since(r.began))
	return answers
}

// complete adds to an errand what the user does not say.
func (e *Errand) complete(hosts int) {
	if e.Command != nil {
		e.Command.Limit = outputLimit(hosts)
	}
	if e.Pause != nil {
		e.Pause.By = person()
	}
}

// shown returns a reply as the user sees it.
func (e *Errand) shown(got reply) report.Answer {
	answer := got.Found
	answer.Status = got.status
	answer.Error = got.Error
	switch {
	case len(e.Facts) == 1:
		answer.Facts = got.Facts[e.Facts[0]]
	case e.Command != nil:
		answer.CommandOutput = got.Outcome.output()
		if code := answer.ExitCode; code != nil && *code != 0 {
			answer.Status = report.HostFailed
		}
	case answer.Chain != nil && !answer.Healthy:
		answer.Status = report.HostFailed
	}
	return answer
}

// Undo has each of the hosts of opts undo a run of its own, with opts.Settings. Whatever goes wrong is in the report.
func Undo(ctx context.Context, opts Options, e Errand) *report.Fleet {
	pace := inBatches
	if opts.Settings.Plan {
		pace = atOnce
	}
	r, diags := newRound(ctx, opts, pace)
	fleet := report.NewFleet(opts.Settings.Plan)
	fleet.Command = "undo"
	fleet.Diagnostics = append(fleet.Diagnostics, diags...)
	if r.hosts != nil {
		e.Undo.Settings = opts.Settings
		r.send(ctx, &e, func(name string, got reply) report.HostStatus {
			h := report.Host{Status: got.status, Error: got.Error, Report: cmp.Or(got.Report, event.NewReport("undo"))}
			h.DurationMS = got.took.Milliseconds()
			switch {
			case h.Status != report.HostOK:
			case !h.Success:
				h.Status = report.HostFailed
			case h.Summary.Changed+h.Summary.Deferred > 0:
				h.Status = report.HostChanged
			}
			fleet.Add(name, h)
			return h.Status
		})
		fleet.SetOrder(r.rules.names)
	}
	fleet.Conclude(time.Since(r.began))
	return fleet
}
