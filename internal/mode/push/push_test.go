package push

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/input/sources"
	"trueup/internal/job"
	"trueup/internal/statedir"
)

// target is a scratch directory that stands for a host.
type target struct {
	t   *testing.T
	dir string
}

func newTarget(t *testing.T, states string) *target {
	t.Helper()
	tg := &target{t: t, dir: t.TempDir()}
	t.Chdir(tg.dir) // the agent changes it, and this changes it back
	t.Setenv(statedir.Variable, tg.path("state"))
	tg.write("site/main.hcl", states)
	tg.write("landing/bin/trueup", "")
	return tg
}

func (tg *target) path(name string) string { return filepath.Join(tg.dir, name) }

func (tg *target) write(name, content string) {
	tg.t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(tg.path(name)), 0o755), os.WriteFile(tg.path(name), []byte(content), 0o644)); err != nil {
		tg.t.Fatal(err)
	}
}

// countingWriter counts what the workstation sends.
type countingWriter struct {
	io.WriteCloser
	n atomic.Int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.n.Add(int64(len(p)))
	return w.WriteCloser.Write(p)
}

// push has both ends talk over two pipes, in place of ssh. It returns the session and how many bytes were sent.
func (tg *target) push(opts Options) (*session, int64) {
	t := tg.t
	t.Helper()
	opts.Spec.Path = tg.path("site")
	opts.Hosts = []string{"web1"}
	opts.Parallel = 1
	opts.Events = func(event.Event) {}
	sessions, diags := (&pusher{Options: opts, cwd: tg.dir}).prepare(t.Context(), &sources.Store{ReadOnly: true})
	if len(sessions) != 1 {
		t.Fatalf("there is nothing to push: %+v", diags)
	}
	s := sessions[0]
	s.result.Report = opts.Settings.NewReport()
	s.NoLoginCheck = true // it would arm a timer on this machine
	s.sender = func() engine.Sender { return engine.Sender{} }
	s.completeRequest()

	agentIn, toAgent := io.Pipe()
	fromAgent, agentOut := io.Pipe()
	served := make(chan error)
	go func() { served <- Serve(tg.path("landing"), agentIn, agentOut) }()
	sent := &countingWriter{WriteCloser: toAgent}
	c := &connection{stdin: sent, in: newListener(fromAgent)}
	if m, err := c.in.next(); err != nil || m.Hello.Protocol != protocolVersion {
		t.Fatalf("the agent began with %+v, %v", m, err)
	}
	err := s.converse(t.Context(), c, make(chan *speaker, 1))
	if err := errors.Join(err, toAgent.Close(), <-served, os.Chdir(tg.dir)); err != nil {
		t.Fatal(err)
	}
	return s, sent.n.Load()
}

const copyStates = `
variable "to" {}
file "copy" {
  path   = var.to
  source = "large"
}
`

func TestPushSendsALargeFileOnce(t *testing.T) {
	tg := newTarget(t, copyStates)
	large := strings.Repeat("0123456789", 100_000)
	tg.write("site/large", large)
	opts := Options{Spec: job.Spec{Vars: []string{"to=" + tg.path("copy")}}}

	s, sent := tg.push(opts)
	if copied, _ := os.ReadFile(tg.path("copy")); string(copied) != large || sent < int64(len(large)) {
		t.Fatalf("%d bytes were sent and %d copied: %+v", sent, len(copied), s.result.Report)
	}
	if result := s.result.Resources[0]; result.Status != event.Changed || result.File != "site/main.hcl" || result.Line != 3 {
		t.Errorf("the result is %+v", result)
	}
	if _, err := os.Stat(tg.path("landing/tree")); err == nil {
		t.Error("the states were left on the host")
	}

	s, sent = tg.push(opts)
	if s.result.Summary != (event.Summary{OK: 1}) || sent > 10_000 {
		t.Errorf("the second push sent %d bytes, and gave %+v", sent, s.result.Summary)
	}
}

func TestPushChangesNothingIfTheHookFails(t *testing.T) {
	tg := newTarget(t, copyStates)
	tg.write("site/large", "small")
	s, _ := tg.push(Options{Spec: job.Spec{Vars: []string{"to=" + tg.path("copy")}}, BeforeHost: `echo "no $TRUEUP_HOST"; exit 1`})
	if _, err := os.Stat(tg.path("copy")); err == nil || s.result.Success || !strings.Contains(fmt.Sprint(s.hookErr), "no web1") {
		t.Errorf("the hook gave %v, and the run %+v", s.hookErr, s.result.Report)
	}
}

func TestShare(t *testing.T) {
	for text, want := range map[string]int{"3": 3, "0": 0, "25%": 2, "100%": 10, "5%": 0, "101%": -1, "-1": -1, "many": -1} {
		var share Share
		got := -1
		if share.Set(text) == nil {
			got = share.of(10)
		}
		if got != want {
			t.Errorf("%s of 10 hosts is %d, not %d", text, got, want)
		}
	}
}
