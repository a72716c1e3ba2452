package host

import (
	"context"
	"errors"
	"time"
)

// A run can be ended in two ways. Cancelling its context ends the changes in progress too. A stop
// request is gentler: those finish, and nothing more begins. Both travel in the context.

// ErrStopped ends a wait because the run was asked to stop.
var ErrStopped = errors.New("interrupted while waiting")

type stopKey struct{}

// WithStop returns a context, and a function that asks the work in it to stop. A stop request for
// the parent reaches it too.
func WithStop(parent context.Context) (context.Context, func()) {
	signal, stop := context.WithCancel(stopSignal(parent))
	return context.WithValue(parent, stopKey{}, signal), stop
}

func stopSignal(ctx context.Context) context.Context {
	if signal, ok := ctx.Value(stopKey{}).(context.Context); ok {
		return signal
	}
	return context.Background()
}

// Stopped returns a channel that is closed at a stop request.
func Stopped(ctx context.Context) <-chan struct{} { return stopSignal(ctx).Done() }

// Stopping reports whether the run was asked to start nothing more.
func Stopping(ctx context.Context) bool { return stopSignal(ctx).Err() != nil }

// UntilStopped returns a context that a stop request cancels, for work that has changed nothing
// yet and so need not finish.
func UntilStopped(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	release := context.AfterFunc(stopSignal(parent), func() { cancel(ErrStopped) })
	return ctx, func() {
		release()
		cancel(nil)
	}
}

// Wait pauses between attempts at something that has not begun. A stop request ends it early.
func Wait(ctx context.Context, d time.Duration) error { return sleep(ctx, d, Stopped(ctx)) }

// Sleep pauses within a change in progress, which a stop request must not cut short.
func Sleep(ctx context.Context, d time.Duration) error { return sleep(ctx, d, nil) }

func sleep(ctx context.Context, d time.Duration, stop <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-stop:
		return ErrStopped
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
