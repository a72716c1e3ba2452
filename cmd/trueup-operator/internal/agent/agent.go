// Package agent runs on each node. It plans what its NodeReport assigns, applies in the turns that it is
// given, and reports. The runs are the host's own units, so the agent may die at any moment.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/report"
)

// Job is one run of trueup. Its JSON is kept on the host while it runs.
type Job struct {
	api.Assignment
	// Turn is the id of the turn that it is an apply for. A plan has none.
	Turn string `json:"turn,omitempty"`
	// Undo has the run undone if it fails.
	Undo bool `json:"undo,omitempty"`
}

// Machine is the host that an agent works on.
type Machine interface {
	// Recipient is its public age key.
	Recipient() string
	// Unfinished returns the job that has not been forgotten yet, or nil.
	Unfinished() *Job
	// Run starts a job unless it is the unfinished one, and waits for its report. An error means that it is to be tried again.
	Run(ctx context.Context, job Job) (*report.Document, error)
	// Forget drops the unfinished job, and the files of all revisions but some.
	Forget(keep []api.Subject) error
}

// Agent is one node's.
type Agent struct {
	Cluster *Cluster
	Machine Machine

	// planned has what each assignment was last planned with, and when it is due again.
	planned map[api.Subject]schedule
}

type schedule struct {
	with api.Assignment
	due  time.Time
}

// retryAfter is the most that a plan which has failed, or a new node's apply, waits to be tried again.
const retryAfter = time.Minute

// Run works until ctx ends.
func (a *Agent) Run(ctx context.Context) {
	a.planned = map[api.Subject]schedule{}
	go a.Cluster.Follow(ctx)
	for failures := 0; ctx.Err() == nil; {
		wait, err := a.step(ctx)
		failures++
		if err != nil && ctx.Err() == nil {
			slog.Warn("trying again", "error", err)
			wait = jitter(min(100*time.Millisecond<<min(failures, 10), retryAfter))
		} else {
			failures = 0
		}
		select {
		case <-ctx.Done():
		case <-a.Cluster.Changed:
		case <-time.After(wait):
		}
	}
}

// jitter spreads the nodes of a fleet over time.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/5+1) }

// step does the one thing that is most urgent, and returns how long nothing else is due.
func (a *Agent) step(ctx context.Context) (time.Duration, error) {
	own := a.Cluster.Report()
	if own == nil {
		return time.Hour, nil
	}
	if job := a.Machine.Unfinished(); job != nil {
		return 0, a.finish(ctx, *job)
	}
	if err := a.write(ctx, own, func(*api.NodeReport) {}); err != nil {
		return 0, err
	}
	own = a.Cluster.Report()
	if turn := own.Spec.Turn; turn != nil && turn.Cleared && a.isUsable(own.Spec.AssignmentOf(turn.Subject)) {
		if run := own.Status.RunOf(turn.Subject); run != nil && (run.Turn != turn.ID || run.Phase == api.PhaseApplying) {
			return 0, a.takeTurn(ctx, own)
		}
	}
	wait := time.Hour
	for _, assignment := range own.Spec.Assignments {
		if assignment.Suspended || !a.isUsable(&assignment) {
			continue
		}
		left := a.untilDue(assignment, own.Status.RunOf(assignment.Subject))
		if left <= 0 {
			return 0, a.finish(ctx, Job{Assignment: assignment})
		}
		wait = min(wait, left)
	}
	return wait, nil
}

// isUsable reports whether the node can read an assignment's sensitive values, if it has any.
func (a *Agent) isUsable(assignment *api.Assignment) bool {
	return assignment != nil && (assignment.Secrets == nil || assignment.Secrets.Recipient == a.Machine.Recipient())
}

func (a *Agent) untilDue(assignment api.Assignment, run *api.Run) time.Duration {
	last, isKnown := a.planned[assignment.Subject]
	if run == nil || !isKnown || !slices.Equal(last.with.Allow, assignment.Allow) || last.with.Interval != assignment.Interval {
		return 0
	}
	return time.Until(last.due)
}

// takeTurn says that it has begun before it does. That fails if the turn has been taken away meanwhile.
func (a *Agent) takeTurn(ctx context.Context, own *api.NodeReport) error {
	turn := *own.Spec.Turn
	job := Job{Assignment: *own.Spec.AssignmentOf(turn.Subject), Turn: turn.ID, Undo: !own.Status.RunOf(turn.Subject).Reached}
	err := a.write(ctx, own, func(r *api.NodeReport) { begin(r.Status.RunOf(turn.Subject), turn.ID) })
	if err != nil {
		return err
	}
	if turn.Gentle { // the plan may be old by now
		plan := Job{Assignment: job.Assignment}
		doc, err := a.Machine.Run(ctx, plan)
		if err != nil {
			return err
		}
		if doc.IsDisruptive() {
			return a.record(ctx, plan, doc)
		}
		if err := a.forget(); err != nil {
			return err
		}
	}
	return a.finish(ctx, job)
}

// finish runs a job, or waits for it, and reports.
func (a *Agent) finish(ctx context.Context, job Job) error {
	doc, err := a.Machine.Run(ctx, job)
	if err != nil {
		return err
	}
	return a.record(ctx, job, doc)
}

func (a *Agent) record(ctx context.Context, job Job, doc *report.Document) error {
	own := a.Cluster.Report()
	if own == nil {
		return errors.New("the node has no NodeReport")
	}
	if err := a.write(ctx, own, func(r *api.NodeReport) { note(&r.Status, job, doc) }); err != nil {
		return err
	}
	slog.Info(doc.Command, "state", job.State, "revision", job.Revision, "result", doc.Message())
	wait := job.Interval.Duration
	if doc.IsPaused() || (!doc.Success && (job.Turn == "" || job.Joining)) {
		wait = min(wait, retryAfter)
	}
	if job.Turn != "" { // what it has changed may be another revision's drift
		for subject := range a.planned {
			if subject.State == job.State {
				delete(a.planned, subject)
			}
		}
	}
	a.planned[job.Subject] = schedule{with: job.Assignment, due: time.Now().Add(jitter(wait))}
	return a.forget()
}

func (a *Agent) forget() error {
	var keep []api.Subject
	if own := a.Cluster.Report(); own != nil {
		for _, assignment := range own.Spec.Assignments {
			keep = append(keep, assignment.Subject)
		}
	}
	for subject := range a.planned {
		if !slices.Contains(keep, subject) {
			delete(a.planned, subject)
		}
	}
	return a.Machine.Forget(keep)
}

// write edits the status, and stores it if that makes a difference.
func (a *Agent) write(ctx context.Context, own *api.NodeReport, edit func(*api.NodeReport)) error {
	next := own.DeepCopy()
	edit(next)
	tidy(next, a.Machine.Recipient())
	return a.Cluster.WriteStatus(ctx, own, next)
}
