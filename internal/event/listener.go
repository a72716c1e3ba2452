package event

import (
	"context"
	"io"
)

// Listener hears what the code below a run has to tell the user. It travels in the context, so a
// client needs to know nothing of the resource that it works for. A nil field hears nothing.
type Listener struct {
	Note        func(message string)
	Warn        func(summary, detail string)
	Show        func(Output)
	Transferred func(done, total int64)
	Follow      func(stream string) io.WriteCloser
}

type listenerKey struct{}

// WithListener returns a context in which Note, Warn, Show, Transferred and Follow go to l.
func WithListener(ctx context.Context, l Listener) context.Context {
	return context.WithValue(ctx, listenerKey{}, l)
}

func listenerOf(ctx context.Context) Listener {
	l, _ := ctx.Value(listenerKey{}).(Listener)
	return l
}

// Note tells the user about work in progress, such as whose lock it is waiting for.
func Note(ctx context.Context, message string) {
	if hear := listenerOf(ctx).Note; hear != nil {
		hear(message)
	}
}

// Warn adds a warning to the report, unless the resource goes on to fail.
func Warn(ctx context.Context, summary, detail string) {
	if hear := listenerOf(ctx).Warn; hear != nil {
		hear(summary, detail)
	}
}

// Show adds what a command wrote to the report, unless the resource is sensitive.
func Show(ctx context.Context, out Output) {
	if hear := listenerOf(ctx).Show; hear != nil {
		hear(out)
	}
}

// Transferred tells the user how many bytes of a download have come. total is 0 if it is not known.
func Transferred(ctx context.Context, done, total int64) {
	if hear := listenerOf(ctx).Transferred; hear != nil {
		hear(done, total)
	}
}

// Follow returns where to copy a running program's "stdout" or "stderr" for the user to see its last
// lines, or nil if it is not to be seen. It must be closed when the program has ended.
func Follow(ctx context.Context, stream string) io.WriteCloser {
	if hear := listenerOf(ctx).Follow; hear != nil {
		return hear(stream)
	}
	return nil
}
