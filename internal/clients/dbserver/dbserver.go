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

// LoginError says that a server is up, and does not let us in.
type LoginError struct{ Problem string }

func (e *LoginError) Error() string { return e.Problem }

// Answers holds what one server has said since the machine last changed. It is safe for concurrent use.
type Answers struct {
	host *host.Reader

	mu      sync.Mutex
	touches int64
	kept    map[question]any
	// gaveUp keeps each of many resources from waiting for the same dead server.
	gaveUp bool
	// down is the last failure to connect. It is the answer to every question until the machine is touched,
	// and after a connection has timed out, also until downUntil.
	down      error
	downUntil time.Time
}

type question struct{ database, query string }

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
		if time.Now().After(a.downUntil) {
			a.down = nil
		}
	}
	key := question{database, query}
	if kept, ok := a.kept[key].(T); ok {
		return kept, nil
	}
	if a.down != nil {
		var none T
		return none, a.down
	}
	value, err := await(ctx, a, fetch)
	if err == nil {
		a.kept[key] = value
	}
	return value, err
}

// await calls fetch until the server is up, or has had its time.
func await[T any](ctx context.Context, a *Answers, fetch func() (T, error)) (T, error) {
	start := time.Now()
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		asked := time.Now()
		value, err := fetch()
		down, isDown := errors.AsType[*DownError](err)
		if !isDown {
			a.gaveUp = false
			return value, err
		}
		limit := listenLimit
		if down.Starting {
			limit = recoveryLimit
		}
		isOverdue := a.gaveUp || time.Since(start) > limit
		if isOverdue || (!down.Starting && a.host.Untouched()) {
			a.gaveUp = isOverdue
			a.down = err
			if time.Since(asked) > listenLimit {
				a.downUntil = time.Now().Add(time.Second)
			}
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
