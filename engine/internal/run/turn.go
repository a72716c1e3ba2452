package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// turn is one resource's way through a run. Once its status or err is set, it is over.
type turn struct {
	*runner
	node     *graph.Node
	started  time.Time
	result   event.Result
	err      error
	warnings []diag.Diagnostic

	res       resource.Resource
	sensitive bool
	debts     []journal.Debt
	// changes are to be made now; withheld wait for the user's consent.
	changes, withheld []resource.Change
	// unsure is why a plan cannot tell whether the changes will be made.
	unsure string
	// reached means that gates and guards let it through.
	reached bool
	// repairing marks the work of a rollback, which goes on when the run is asked to stop and is
	// not itself rolled back.
	repairing bool

	// left means that it was skipped for another run to do, and afterLeft that it follows one that was.
	// live has the summaries of the changes that a bake leaves out.
	left, afterLeft bool
	live            []string
	unbaked         unbaked

	// culprit is the failed resource that this one is skipped for, or this one itself. awaited is
	// likewise a reboot that has not happened.
	culprit, awaited string
	interrupted      bool
	// pending and opaque name, in a plan, a change that this one follows by edges or is itself:
	// any change, and one that may do anything.
	pending, opaque string
}

func (r *runner) newTurn(n *graph.Node) *turn {
	return &turn{runner: r, node: n, started: time.Now(), result: event.Result{
		Address: n.Address, Changes: []event.ChangeReport{}, File: r.Config.Files.DisplayPath(n.Range.Filename), Line: n.Range.Start.Line,
	}}
}

func (r *runner) begin(n *graph.Node) *turn {
	e := event.New(event.ResourceStarted)
	e.Address = n.Address
	r.emit(e)
	return r.newTurn(n)
}

func (t *turn) over() bool { return t.result.Status != "" || t.err != nil }

func (t *turn) stopping() bool { return (t.stopRequested() || t.rebootFor() != "") && !t.repairing }

func (t *turn) end(status event.Status, reason string) {
	t.result.Status = status
	t.result.Reason = reason
}

// noting returns a context whose progress notes become this resource's events.
func (t *turn) noting(ctx context.Context) context.Context {
	return event.WithListener(ctx, event.Listener{
		Transferred: func(done, total int64) {
			e := event.New(event.Transfer)
			e.Address = t.node.Address
			e.Bytes = done
			e.TotalBytes = total
			t.emit(e)
		},
		Warn: func(summary, detail string) {
			if !slices.ContainsFunc(t.warnings, func(d diag.Diagnostic) bool { return d.Summary == t.scrub(summary) }) {
				t.warnings = append(t.warnings, diag.Diagnostic{Severity: diag.Warning, Summary: t.scrub(summary), Detail: t.scrub(detail)})
			}
		},
		Show: func(out event.Output) {
			if !t.sensitive {
				t.result.Output = &event.Output{ExitCode: out.ExitCode, Stdout: t.scrub(out.Stdout), Stderr: t.scrub(out.Stderr)}
			}
		},
		Note: func(message string) {
			e := event.NewProgress(t.scrub(message))
			e.Address = t.node.Address
			t.emit(e)
		},
	})
}

// bounded returns the context for one attempt.
func (t *turn) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if limit := t.node.Timeout; limit > 0 {
		return context.WithTimeoutCause(t.noting(ctx), limit, fmt.Errorf("timed out after %s", limit))
	}
	return t.noting(ctx), func() {}
}

// apply takes the whole turn on its own, with retries.
func (t *turn) apply(ctx context.Context) {
	if t.admit(ctx) {
		t.attempt(ctx)
		for retry, tries := t.node.Retry, 1; t.err != nil && tries < retry.Attempts && !t.stopRequested(); tries++ {
			problem, _, _ := strings.Cut(t.err.Error(), "\n")
			event.Note(t.noting(ctx), fmt.Sprintf("attempt %d of %d failed, trying again in %s: %s",
				tries, retry.Attempts, retry.Interval, strings.TrimSuffix(problem, ":")))
			if host.Wait(ctx, retry.Interval) != nil {
				break
			}
			t.err = nil
			t.result.Attempts = tries + 1
			t.attempt(ctx)
		}
	}
	t.conclude(ctx)
}

func (t *turn) attempt(ctx context.Context) {
	limited, cancel := t.bounded(ctx)
	defer cancel()
	t.assess(limited)
	switch {
	case t.over():
	case t.changes != nil && t.announce():
		t.attempt(ctx) // that wait is no part of its timeout, and the machine may have changed meanwhile
	default:
		t.execute(limited, []*turn{t})
		t.confirm(limited)
	}
}

// assess asks the guards, and then the resource what it would change.
func (t *turn) assess(ctx context.Context) {
	t.guard(ctx)
	if t.over() {
		return
	}
	t.reached = true
	t.survey(ctx)
}

func (t *turn) survey(ctx context.Context) {
	t.changes = nil
	t.withheld = nil
	if preparer, ok := t.res.(resource.Preparer); ok && t.writer != nil {
		t.err = preparer.Prepare(ctx, t.writer)
		if t.err != nil {
			return
		}
	}
	var changes []resource.Change
	changes, t.err = t.changesFor(ctx, t.debts)
	if t.err != nil {
		return
	}
	for _, change := range changes {
		if change.Consent != "" && !t.allows(change.Consent) {
			t.withheld = append(t.withheld, change)
		} else {
			t.changes = append(t.changes, change)
		}
	}
}

func (t *turn) allows(consent resource.Consent) bool {
	// A reboot that is owed again straight after it was made would be owed after the next one too.
	return slices.Contains(t.Allow, consent) && (consent != resource.AllowReboot || !slices.Contains(t.Rebooted, t.node.Address))
}

func needsReboot(c resource.Change) bool { return c.Consent == resource.AllowReboot }

func (t *turn) changesFor(ctx context.Context, debts []journal.Debt) ([]resource.Change, error) {
	var causes []resource.Cause
	for _, debt := range debts {
		if !debt.OnChanges {
			causes = append(causes, resource.Cause{Via: debt.Via, Paths: debt.Paths, Done: debt.Done})
		}
	}
	if refresher, ok := t.res.(resource.Refresher); ok && causes != nil {
		changes, err := refresher.PlanRefresh(ctx, t.Host, causes)
		return t.sift(changes), err
	}
	changes, err := t.res.Plan(ctx, t.Host)
	return t.sift(changes), err
}

// confirm checks that the resource works, and that its changes got it there.
func (t *turn) confirm(ctx context.Context) {
	if t.over() {
		return
	}
	// While a restart is held back, the process that runs says nothing about the new state.
	if verifier, ok := t.res.(resource.Verifier); ok && t.withheld == nil && !t.Host.IsImage() {
		t.err = verifier.Verify(ctx, t.Host)
		if t.err != nil {
			return
		}
	}
	if t.runsOnRefresh() {
		t.noteUncreated(ctx)
	}
	lasting := func(c resource.Change) bool { return !c.Action }
	if !slices.ContainsFunc(t.changes, lasting) {
		return
	}
	var left []resource.Change
	left, t.err = t.res.Plan(ctx, t.Host)
	if t.err != nil {
		return
	}
	if i := slices.IndexFunc(t.sift(left), lasting); i >= 0 {
		t.err = fmt.Errorf("it is still not as declared after the change; left to do: %s", left[i].Summary)
	}
}

// conclude settles the debts, the outputs and the status of an apply.
func (t *turn) conclude(ctx context.Context) {
	if t.err == nil && t.reached {
		t.err = errors.Join(t.settle(), t.publish(t.noting(ctx)), t.contribute(ctx))
	}
	switch {
	case errors.Is(t.err, host.ErrStopped):
		t.err = nil
		t.interrupt()
	case t.err != nil:
		t.rollBack(ctx)
	case t.over():
		t.err = t.passOver()
	case len(t.result.Changes) > 0:
		t.end(event.Changed, t.heldBack())
	case t.withheld != nil:
		t.end(event.Deferred, t.heldBack())
	default:
		t.end(event.OK, "")
	}
	t.result.DurationMS = time.Since(t.started).Milliseconds()
}

func (t *turn) heldBack() string {
	if t.withheld == nil {
		return ""
	}
	return fmt.Sprintf("%s is owed, and waits for %s", t.withheld[0].Summary, t.withheld[0].Consent)
}

// publish makes the resource's outputs known, if anything reads them.
func (t *turn) publish(ctx context.Context) error {
	if producer, ok := t.res.(resource.Producer); ok && t.node.Read {
		if err := producer.Produce(ctx, t.Host); err != nil {
			return err
		}
		t.node.Publish(t.res)
	}
	return nil
}

// passOver closes a turn that a gate or a guard ended. That answers its onchanges, but a refresh
// stays owed.
func (t *turn) passOver() error {
	if t.result.Blocked || t.node.Off || t.left {
		return nil
	}
	if t.node.Read {
		t.node.Publish(nil)
	}
	return t.Journal.Pay(slices.DeleteFunc(slices.Clone(t.debts), func(d journal.Debt) bool { return !d.OnChanges }))
}

// finish reports the turn, and lets its dependants see it.
func (t *turn) finish() {
	t.wordLive()
	if t.err != nil {
		t.end(event.Failed, "")
		t.result.Error = t.scrub(t.err.Error())
		t.result.Blocked = false
		t.culprit = t.node.Address
		t.result.RolledBack = t.result.RolledBack || errors.Is(t.err, resource.ErrPutBack)
		t.warnings = nil
	}
	if t.err == nil && (slices.ContainsFunc(t.withheld, needsReboot) || t.rebootFor() == t.node.Address) {
		t.awaited = t.node.Address
	}
	t.result.Reason = t.scrub(t.result.Reason)
	for i, change := range t.result.Changes {
		t.result.Changes[i] = event.ChangeReport{Summary: t.scrub(change.Summary), Diff: t.scrub(change.Diff)}
	}
	t.res = nil
	t.changes = nil
	t.debts = nil
	t.finished[t.node.Position].Store(t)
	e := event.New(event.ResourceFinished)
	e.Address = t.node.Address
	e.Result = &t.result
	t.emit(e)
}
