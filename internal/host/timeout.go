package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"trueup/internal/diag"
)

// A time limit ends a run in three steps. When it passes, there is a stop request. After a grace the
// context is cancelled, which ends the changes in progress. What even that does not end is left behind.

const (
	minGrace = time.Second
	maxGrace = 10 * time.Minute
	// windUp is how long a cancelled run has to end its programs and write its records.
	windUp = 3 * killGrace
	// abandonAfter is how long Await goes on waiting. That lets work which is about to end do so.
	abandonAfter = 500 * time.Millisecond
)

type limitKey struct{}

type timeLimit struct {
	limit time.Duration
	end   time.Time
	// recoveries counts the work that must not be left behind.
	recoveries atomic.Int64
	overrun    chan struct{}
}

var errOverdue = errors.New("the run took longer than --timeout")

func (l *timeLimit) err() error { return fmt.Errorf("%w %s", errOverdue, l.limit) }

// IsOverdue reports whether the run's time limit has cancelled ctx.
func IsOverdue(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errOverdue) }

// grace is how long the changes in progress have to finish, once a time limit has passed.
func grace(limit time.Duration) time.Duration { return min(max(limit/10, minGrace), maxGrace) }

// WithTimeLimit returns the context for a run that may take so long. Zero is no limit. The context has
// no deadline, since a wait would take that in place of its own.
func WithTimeLimit(parent context.Context, limit time.Duration) context.Context {
	ctx, _ := StartTimeLimit(parent, limit)
	return ctx
}

// StartTimeLimit is WithTimeLimit for a process that outlives the run. It calls release once that is over.
func StartTimeLimit(parent context.Context, limit time.Duration) (_ context.Context, release func()) {
	if limit == 0 {
		return parent, func() {}
	}
	l := &timeLimit{limit: limit, end: time.Now().Add(limit), overrun: make(chan struct{})}
	ctx, cancel := context.WithCancelCause(context.WithValue(parent, limitKey{}, l))
	ctx, stop := WithStop(ctx)
	timer := time.AfterFunc(limit, func() {
		stop()
		time.Sleep(grace(limit))
		cancel(l.err())
		time.Sleep(windUp)
		for l.recoveries.Load() > 0 {
			time.Sleep(windUp)
		}
		close(l.overrun)
	})
	return ctx, func() {
		timer.Stop()
		stop()
		cancel(nil)
	}
}

// Overrun returns a channel that is closed when a run should long have ended for its time limit.
func Overrun(ctx context.Context) <-chan struct{} {
	if l, limited := ctx.Value(limitKey{}).(*timeLimit); limited {
		return l.overrun
	}
	return nil
}

// Recovering returns a context for putting right a change that has failed, which nothing cancels or
// leaves behind until done is called. That work must have time limits of its own.
func Recovering(ctx context.Context) (recovery context.Context, done func()) {
	done = func() {}
	if l, limited := ctx.Value(limitKey{}).(*timeLimit); limited {
		l.recoveries.Add(1)
		done = func() { l.recoveries.Add(-1) }
	}
	return context.WithoutCancel(ctx), done
}

// NoteOverdue adds an error to diags if the time limit has passed, unless they have it.
func NoteOverdue(ctx context.Context, diags []diag.Diagnostic) []diag.Diagnostic {
	const summary = "Timed out"
	l, limited := ctx.Value(limitKey{}).(*timeLimit)
	noted := slices.ContainsFunc(diags, func(d diag.Diagnostic) bool { return d.Summary == summary })
	if !limited || noted || time.Now().Before(l.end) {
		return diags
	}
	return append(diags, diag.Failure(summary, l.err())...)
}

// UnlessStopped returns the results of work that changes nothing on the machine, and that may never
// look at its context: an evaluation, or a read that hangs. After a stop request it leaves the work
// behind and returns an error, so the caller must not touch what the work uses.
func UnlessStopped[T any](ctx context.Context, work func() (T, []diag.Diagnostic)) (T, []diag.Diagnostic) {
	var (
		value T
		diags []diag.Diagnostic
	)
	if !Await(Stopped(ctx), func() { value, diags = work() }) {
		var none T
		return none, diag.Failure("Interrupted", errors.New("the run was asked to stop while it read the states"))
	}
	return value, diags
}

// Await does some work and reports whether it has ended. Soon after giveUp is closed, it leaves the work behind.
func Await(giveUp <-chan struct{}, work func()) bool {
	if giveUp == nil {
		work()
		return true
	}
	done := make(chan struct{})
	go func() {
		work()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-giveUp:
	}
	select {
	case <-done:
		return true
	case <-time.After(abandonAfter):
		return false
	}
}
