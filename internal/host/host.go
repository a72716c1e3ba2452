// Package host is the machine that trueup runs on: its files, programs, accounts and facts.
//
// Access comes in two strengths. A Reader only looks, and is all that a plan is given. A Writer
// can also change the machine, and keeps every file whole while it does. Neither knows of the run
// that uses it: a stop request, progress notes and memos travel in the context.
package host

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

// Machine says what a Reader looks at. The zero Machine is this one, running.
type Machine struct {
	// Image means that these files are an image's: nothing of it runs, and the kernel is not its own.
	Image bool
	// Programs, if set, takes the place of the machine's own programs, as a test needs.
	Programs Programs
	// Forecast, if set, has the Reader see the machine as the changes of a plan would leave it.
	Forecast *Forecast
	// Observer, if set, is told what the Reader looks at.
	Observer Observer
}

// Programs finds and runs a machine's programs.
type Programs interface {
	// Run runs c to its end. An exit code is an Outcome, not an error.
	Run(ctx context.Context, c Command) (Outcome, error)
	// Which returns the file that would run for a program, or "".
	Which(program string) string
}

// Reader looks at the machine. It is safe for concurrent use.
type Reader struct {
	machine Machine
	// touches counts the times that the machine may have changed since the Reader was made.
	touches atomic.Int64
	// unobserved counts the callers that keep the Observer from being told.
	unobserved atomic.Int64

	mu      sync.Mutex
	shared  sync.Map
	closers []io.Closer

	users  parsedFile[userTable]
	groups parsedFile[groupTable]
}

// NewReader returns a Reader of this machine, as it runs.
func NewReader() *Reader { return Machine{}.NewReader() }

// NewReader returns a Reader of the machine.
func (m Machine) NewReader() *Reader {
	r := &Reader{machine: m}
	if m.Programs == nil {
		r.machine.Programs = processes{r}
	}
	return r
}

// IsImage reports whether the files are those of an image, in which nothing runs.
func (r *Reader) IsImage() bool { return r.machine.Image }

// Touch records that the machine is about to change.
func (r *Reader) Touch() { r.touches.Add(1) }

// Touches counts the calls of Touch. A cached answer holds for as long as the count stays the same.
func (r *Reader) Touches() int64 { return r.touches.Load() }

// Untouched reports whether nothing has been changed yet, so that a cached answer still holds.
func (r *Reader) Untouched() bool { return r.Touches() == 0 }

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

type sharedKey[T any] struct{ name string }

// Shared returns the Reader's one *T of the given name, made on first use. It is how resources share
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

// Unjournalled is the Journal of a Writer that works outside a run.
type Unjournalled struct{}

// Temporary implements Journal.
func (Unjournalled) Temporary(string) (func(), error) { return func() {}, nil }

// InPlace implements Journal.
func (Unjournalled) InPlace(_ string, write func() error) error { return write() }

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
