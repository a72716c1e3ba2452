package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// turn is what the steps of one resource's turn work on. What they come to is in their outcome.
type turn struct {
	node    *graph.Node
	started time.Time
	// repairing marks the work of a rollback, which goes on when the run is asked to stop and is
	// not itself rolled back.
	repairing bool
	// looksAhead marks one that a prereq takes, only to see whether it would change anything.
	looksAhead bool
	// rollback is set once its files have been rolled back.
	rollback *rollback
	// awaitEarlier is set while earlier turns may be running beside this one. It waits for them to end.
	awaitEarlier func()

	// These are set as the turn is admitted.
	trail     trail
	debts     []journal.Debt
	resource  resource.Resource
	sensitive bool

	// These are what the resource has had to say.
	warnings []diag.Diagnostic
	output   *event.Output
	// parts has the digests of a composite's parts, in a plan that is reviewed.
	parts map[string]event.Digest
}

// trail is what passes along edges, from a finished turn to those that follow it.
type trail struct {
	// pending, opaque and removal name, in a plan, a change on the trail: any, one that may do
	// anything, and one of those that takes something away.
	pending, opaque, removal string
	// install names one that installs or removes packages.
	install string
	// unbaked names a resource that has left something to the running machine.
	unbaked string
	// unmounted are the mount points below which nothing can be written into an image.
	unmounted []string
	// maybeUnbaked names, in a plan, a deferred resource that may turn out to leave something.
	maybeUnbaked string
}

func (t *trail) join(other trail) {
	t.pending = cmp.Or(t.pending, other.pending)
	t.opaque = cmp.Or(t.opaque, other.opaque)
	t.removal = cmp.Or(t.removal, other.removal)
	t.install = cmp.Or(t.install, other.install)
	t.unbaked = cmp.Or(t.unbaked, other.unbaked)
	t.maybeUnbaked = cmp.Or(t.maybeUnbaked, other.maybeUnbaked)
	for _, path := range other.unmounted {
		if !slices.Contains(t.unmounted, path) {
			t.unmounted = append(t.unmounted, path)
		}
	}
}

// finished is all that is kept of a turn that is over.
type finished struct {
	node     *graph.Node
	result   event.Result
	warnings []diag.Diagnostic
	// skip has the node's own address if it is the culprit, or the awaited reboot, itself.
	skip
	trail trail
	// followsUnbaked means that something before it was left to the running machine.
	followsUnbaked bool
	// waitsFor is the consent that a change of its waits for, if any does.
	waitsFor resource.Consent
	// deed is set in an apply, for a resource that has come to be as declared.
	deed *deed
	// overridable is its resource, if that must be asked at the end of the run whether it is in effect.
	overridable resource.Overridable
	// resource has all its arguments, if the turn got that far. reached means that gates and guards let it through.
	resource           resource.Resource
	sensitive, reached bool
}

func (f *finished) failed() bool { return f.result.Status == event.Failed }

func newTurn(n *graph.Node) *turn { return &turn{node: n, started: time.Now()} }

func (r *runner) begin(n *graph.Node) *turn {
	e := event.New(event.ResourceStarted)
	e.Address = n.Address
	r.emit(e)
	return newTurn(n)
}

// stopping reports whether a turn must begin nothing more.
func (r *runner) stopping(ctx context.Context, t *turn) bool {
	return !t.repairing && (host.Stopping(ctx) || r.rebootFor() != "")
}

// listening returns a context in which what the resource has to say becomes its events and warnings.
func (r *runner) listening(ctx context.Context, t *turn) context.Context {
	return event.WithListener(ctx, event.Listener{
		Note: func(message string) {
			e := event.NewProgress(r.scrub(message))
			e.Address = t.node.Address
			r.emit(e)
		},
		Transferred: func(done, total int64) {
			e := event.New(event.Transfer)
			e.Address = t.node.Address
			e.Bytes = done
			e.TotalBytes = total
			r.emit(e)
		},
		Warn: func(summary, detail string) {
			warning := diag.Diagnostic{Severity: diag.Warning, Summary: r.scrub(summary), Detail: r.scrub(detail)}
			if !slices.ContainsFunc(t.warnings, func(d diag.Diagnostic) bool { return d.Summary == warning.Summary }) {
				t.warnings = append(t.warnings, warning)
			}
		},
		Follow: func(stream string) io.WriteCloser { return r.follow(t, stream) },
		Show: func(out event.Output) {
			if !t.sensitive {
				t.output = &event.Output{ExitCode: out.ExitCode, Stdout: r.scrub(out.Stdout), Stderr: r.scrub(out.Stderr)}
			}
		},
	})
}

// bounded returns the context for one attempt.
func (r *runner) bounded(ctx context.Context, t *turn) (context.Context, context.CancelFunc) {
	ctx = r.listening(ctx, t)
	if limit := t.node.Timeout; limit > 0 {
		return context.WithTimeoutCause(ctx, limit, fmt.Errorf("timed out after %s", limit))
	}
	return ctx, func() {}
}

// close makes the record of a turn from its last outcome.
func (r *runner) close(t *turn, o outcome) *finished {
	address := t.node.Address
	if o.reached() && (o.made != nil || t.node.IsLate()) {
		r.Graph.Resurvey(t.node, t.resource)
	}
	f := &finished{node: t.node, result: r.resultOf(t, o), skip: o.skip, trail: t.trail, followsUnbaked: t.trail.unbaked != ""}
	f.resource = t.resource
	f.sensitive = t.sensitive
	f.reached = o.reached()
	if r.Baking && f.result.Unbaked {
		f.trail.unbaked = address
		f.trail.unmounted = slices.Concat(t.trail.unmounted, mountPoints(o.live()))
	}
	if o.err != nil {
		f.culprit = address
		return f
	}
	f.warnings = t.warnings
	if withheld := o.withheld(); withheld != nil {
		f.waitsFor = withheld[0].Consent
		f.result.WaitsFor = string(f.waitsFor)
	}
	f.result.Disruptive = r.Plan && isDisruptive(t, o)
	if slices.ContainsFunc(o.withheld(), needsReboot) || r.rebootFor() == address {
		f.awaited = address
	}
	return f
}

func isDisruptive(t *turn, o outcome) bool {
	if o.proposal == nil {
		return o.status == event.Deferred && t.node.Traits.MayDisrupt
	}
	return slices.ContainsFunc(o.changes(), func(c resource.Change) bool { return c.Disrupts })
}

// resultOf words an outcome for the user, with no secret in it.
func (r *runner) resultOf(t *turn, o outcome) event.Result {
	o = mentionLive(o)
	result := event.Result{
		Address:    t.node.Address,
		Status:     o.status,
		Changes:    r.scrubbed(o.made),
		Reason:     r.scrub(o.reason),
		Output:     t.output,
		Off:        t.node.Off && !t.node.Unshaped,
		Blocked:    o.skip.blocked(),
		Unbaked:    o.skip.left || o.live() != nil,
		RolledBack: o.rolledBack || errors.Is(o.err, resource.ErrPutBack),
		Attempts:   o.attempts,
		File:       r.Config.Files.DisplayPath(t.node.Range.Filename),
		Line:       t.node.Range.Start.Line,
		DurationMS: time.Since(t.started).Milliseconds(),
	}
	if o.err != nil {
		result.Status = event.Failed
		result.Reason = ""
		result.Error = r.scrub(o.err.Error())
		result.Blocked = false
	}
	return result
}

// finish reports a turn, and lets its dependants see it.
func (r *runner) finish(f *finished) {
	r.finished[f.node.Position].Store(f)
	r.emit(event.NewResult(&f.result))
}
