// Package dbserver is what the clients of database servers have in common: answers that many
// resources share, and the wait for a server that is starting.
package dbserver

import (
	"context"
	"errors"
	"sync"
	"time"

	"trueup/internal/event"
	"trueup/internal/host"
)

const (
	// listenLimit is how long a server that this run may have started is given to open its socket.
	listenLimit = 10 * time.Second
	// recoveryLimit is how long one that says it is starting is given to finish.
	recoveryLimit = 2 * time.Minute
)

// DownError says that a server takes no connections, as opposed to refusing our login or a statement.
type DownError struct {
	// Starting means that it has answered, and is not ready yet.
	Starting bool
	Problem  string
}

func (e *DownError) Error() string { return e.Problem }

// Answers holds what one server has said since the machine last changed. It is safe for concurrent use.
type Answers struct {
	host *host.Reader

	mu      sync.Mutex
	touches int64
	kept    map[question]any
	// gaveUp keeps each of many resources from waiting for the same dead server.
	gaveUp bool
}

type question struct{ database, query string }

type answer[T any] struct {
	value T
	err   error
}

// NewAnswers returns Answers that hold until something touches h.
func NewAnswers(h *host.Reader) *Answers { return &Answers{host: h} }

// Forget drops the answers, as a statement that changes the server must.
func (a *Answers) Forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.kept = nil
}

// Ask returns the answer to a query in a database, and calls fetch only if it has none. The caller must not alter it.
func Ask[T any](ctx context.Context, a *Answers, database, query string, fetch func() (T, error)) (T, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if touches := a.host.Touches(); a.kept == nil || touches != a.touches {
		a.kept = map[question]any{}
		a.touches = touches
	}
	key := question{database, query}
	if kept, ok := a.kept[key].(answer[T]); ok {
		return kept.value, kept.err
	}
	value, err := await(ctx, a, fetch)
	if _, isDown := errors.AsType[*DownError](err); err == nil || (isDown && a.host.Untouched()) {
		a.kept[key] = answer[T]{value, err}
	}
	return value, err
}

// await calls fetch until the server is up, or has had its time.
func await[T any](ctx context.Context, a *Answers, fetch func() (T, error)) (T, error) {
	start := time.Now()
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		value, err := fetch()
		down, isDown := errors.AsType[*DownError](err)
		if !isDown {
			a.gaveUp = false
			return value, err
		}
		limit := listenLimit
		if down.Starting {
			limit = recoveryLimit
		} else if a.host.Untouched() {
			return value, err
		}
		if a.gaveUp || time.Since(start) > limit {
			a.gaveUp = true
			return value, err
		}
		if pause == 400*time.Millisecond {
			event.Note(ctx, "waiting for the server: "+down.Problem)
		}
		if stopped := host.Wait(ctx, pause); stopped != nil {
			return value, stopped
		}
	}
}
