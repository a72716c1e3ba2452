package states

import (
	"context"
	"errors"
	"fmt"
	"time"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// defaultWaitTimeout is the deadline of a wait that has no timeout.
const defaultWaitTimeout = time.Minute

// A pause until a port, a URL, a socket or a path is there.
//
// It fails after its `timeout`, or a minute. It is never a change, and a plan does not wait. If
// several things are given, it waits for all.
//
//	wait "journal" {
//	  socket  = "/run/systemd/journal/stdout"
//	  timeout = "30s"
//	}
type wait struct {
	resource.HoldsNothing
	// A `host:port`, or a port on 127.0.0.1, that must accept a connection.
	Port string `arg:"port"`
	// A URL that must answer a GET with a status below 400. Redirects and proxies are not followed.
	URL string `arg:"url"`
	// The status that `url` must answer with, in place of any below 400.
	Status int `arg:"status"`
	// Accept any certificate from `url`.
	Insecure bool `arg:"insecure" default:"false"`
	// A Unix socket that must accept a connection.
	Socket string `arg:"socket,path"`
	// A path that must exist.
	Path string `arg:"path,path"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Verifier
} = (*wait)(nil)

func (*wait) Traits() resource.Traits {
	return resource.Traits{Observes: true, NeedsRunningMachine: true}
}

func (w *wait) Validate(known resource.Known) error {
	if w.Port+w.URL+w.Socket+w.Path == "" && !known.IsLate("port", "url", "socket", "path") {
		return errors.New("it needs one of port, url, socket and path")
	}
	if _, err := hostPort(w.Port); w.Port != "" && err != nil {
		return resource.BadArg("port", "%v", err)
	}
	if err := checkURL(w.URL); w.URL != "" && err != nil {
		return resource.BadArg("url", "%v", err)
	}
	return nil
}

func (w *wait) Relations(resource.Known) resource.Relations {
	if w.Path == "" {
		return resource.Relations{}
	}
	return resource.Relations{Needs: []resource.Need{{Thing: resource.Path.Named(w.Path), Why: "what it waits for"}}}
}

func (w *wait) Plan(context.Context, *host.Reader) ([]resource.Change, error) { return nil, nil }

func (w *wait) check(ctx context.Context, h *host.Reader) error {
	if w.Path != "" {
		if found, err := h.Exists(w.Path); err != nil || !found {
			return errors.Join(err, errors.New(w.Path+" does not exist"))
		}
	}
	if w.Socket != "" {
		if err := dialOnce(ctx, "unix", w.Socket); err != nil {
			return err
		}
	}
	return (&health{TCP: w.Port, HTTP: w.URL, Status: w.Status, Insecure: w.Insecure}).check(ctx, h)
}

func (w *wait) Verify(ctx context.Context, h *host.Reader) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, defaultWaitTimeout, fmt.Errorf("timed out after %s", defaultWaitTimeout))
		defer cancel()
	}
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := w.check(ctx, h)
		if err == nil {
			return nil
		}
		if last == nil {
			event.Note(ctx, fmt.Sprintf("waiting: %v", err))
		}
		if last == nil || ctx.Err() == nil { // a try that the deadline cut short says less
			last = err
		}
		if err := host.Wait(ctx, pause); err != nil {
			return fmt.Errorf("%w: %w", err, last)
		}
	}
}
