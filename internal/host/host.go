// Package host is the machine that trueup runs on: its files, processes, accounts and facts.
//
// Access comes in two strengths. A Reader only looks, and is all that a plan is given. A Writer
// can also change the machine, and keeps every file whole while it does.
package host

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// ErrStopped ends a wait because the run was asked to stop.
var ErrStopped = errors.New("interrupted while waiting")

// Reader looks at the machine. It is safe for concurrent use and lasts for one run.
type Reader struct {
	// touched means that the run has begun to change the machine.
	touched atomic.Bool
	// Baking means that these files are an image's. Nothing of it runs, and the kernel is not its own.
	Baking bool

	stop <-chan struct{}

	mu      sync.Mutex
	shared  sync.Map
	closers []io.Closer

	store    Store
	supposed sync.Map // of *Content, by path

	users  parsedFile[userTable]
	groups parsedFile[groupTable]
}

// NewReader returns a Reader whose waits end when stop is closed. stop may be nil.
func NewReader(stop <-chan struct{}) *Reader {
	return &Reader{stop: stop}
}

// Close releases the clients that were made through Shared.
func (r *Reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	for _, c := range r.closers {
		errs = append(errs, c.Close())
	}
	r.closers = nil
	return errors.Join(errs...)
}

// Stopping reports whether the run was asked to start nothing more.
func (r *Reader) Stopping() bool {
	select {
	case <-r.stop:
		return true
	default:
		return false
	}
}

// Wait pauses between attempts at something that has not begun. A stop request ends it early.
func (r *Reader) Wait(ctx context.Context, d time.Duration) error {
	return sleep(ctx, d, r.stop)
}

// Sleep pauses within a change in hand, which a stop request must not cut short.
func Sleep(ctx context.Context, d time.Duration) error {
	return sleep(ctx, d, nil)
}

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

// ReadFile reads one of the system's own files, following links. Managed files go through Open.
func (r *Reader) ReadFile(path string) ([]byte, error) {
	return os.ReadFile(path)
}

type sharedKey[T any] struct{ name string }

// Shared returns the run's one *T of the given name, made on first use. It is how resources share
// a connection or a database. A *T that is an io.Closer is closed with the Reader.
func Shared[T any](r *Reader, name string, create func() *T) *T {
	r.mu.Lock()
	defer r.mu.Unlock()
	stored, ok := r.shared.Load(sharedKey[T]{name})
	if !ok {
		stored = create()
		r.shared.Store(sharedKey[T]{name}, stored)
		if c, ok := stored.(io.Closer); ok {
			r.closers = append(r.closers, c)
		}
	}
	return stored.(*T)
}

// Journal lets the next run clear up after a Writer that was killed in mid-change.
type Journal interface {
	// Temporary announces a path that is about to be made and must not outlive the run.
	Temporary(path string) (gone func(), err error)
	// InPlace runs write, which overwrites path, and puts the old content back unless it finishes.
	InPlace(path string, write func() error) error
}

// Writer changes the machine.
type Writer struct {
	*Reader
	journal Journal
}

// NewWriter returns a Writer that records its unfinished work in j.
func NewWriter(r *Reader, j Journal) *Writer {
	return &Writer{Reader: r, journal: j}
}

// Temporary announces a path that the next run removes if this one dies before calling gone.
func (w *Writer) Temporary(path string) (gone func(), err error) {
	return w.journal.Temporary(path)
}

type noteKey struct{}

// WithNotes returns a context whose progress notes go to hear.
func WithNotes(ctx context.Context, hear func(message string)) context.Context {
	return context.WithValue(ctx, noteKey{}, hear)
}

type warningKey struct{}

// WithWarnings returns a context whose warnings go to hear.
func WithWarnings(ctx context.Context, hear func(summary, detail string)) context.Context {
	return context.WithValue(ctx, warningKey{}, hear)
}

// Warn puts something that is left to the user in the report, unless the resource goes on to fail.
func Warn(ctx context.Context, summary, detail string) {
	if hear, ok := ctx.Value(warningKey{}).(func(string, string)); ok {
		hear(summary, detail)
	}
}

type showKey struct{}

// WithShown returns a context in which the outcomes that are to be shown go to hear.
func WithShown(ctx context.Context, hear func(Outcome)) context.Context {
	return context.WithValue(ctx, showKey{}, hear)
}

// Show puts what a command wrote in the report, unless the resource is sensitive.
func Show(ctx context.Context, out Outcome) {
	if hear, ok := ctx.Value(showKey{}).(func(Outcome)); ok {
		hear(out)
	}
}

type transferKey struct{}

// WithTransfers returns a context whose downloads report to hear.
func WithTransfers(ctx context.Context, hear func(done, total int64)) context.Context {
	return context.WithValue(ctx, transferKey{}, hear)
}

// Transferred tells the user how many bytes of a download have come. total is 0 if it is not known.
func Transferred(ctx context.Context, done, total int64) {
	if hear, ok := ctx.Value(transferKey{}).(func(int64, int64)); ok {
		hear(done, total)
	}
}

// Note tells the user about work in hand, such as whose lock it is waiting for.
func Note(ctx context.Context, message string) {
	if hear, ok := ctx.Value(noteKey{}).(func(string)); ok {
		hear(message)
	}
}

// Touch says that the run is about to change the machine.
func (r *Reader) Touch() { r.touched.Store(true) }

// Untouched reports whether the run has only looked so far, so that an answer of a moment ago still holds.
func (r *Reader) Untouched() bool { return !r.touched.Load() }
