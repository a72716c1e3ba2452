package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"trueup/engine"
	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
)

// appliedVariable tells a new binary which version of the states the old one has applied.
const appliedVariable = "TRUEUP_WATCH_APPLIED"

// inheritedVersion returns what an earlier binary has applied in this process, which is mostly nothing.
func inheritedVersion() (applied version) {
	_ = json.Unmarshal([]byte(os.Getenv(appliedVariable)), &applied) // without it, they are applied anew
	_ = os.Unsetenv(appliedVariable)
	return applied
}

// self is the watch's own process, and the files that it was started from.
type self struct {
	started host.Instant
	unit    string

	binary string
	// known is the file at that path which needs no action: the one that runs, or one that cannot.
	known os.FileInfo
	// contents has what each file of Options.ExitOnChange held at the start.
	contents map[string]string
}

func newSelf(ctx context.Context, exitOnChange []string) *self {
	h := host.NewReader()
	defer h.Close()
	s := &self{started: host.Now(), unit: systemd.For(h).OwnUnit(ctx), contents: map[string]string{}}
	s.binary, _ = os.Executable() // without /proc, a new binary goes unnoticed
	s.known, _ = os.Stat("/proc/self/exe")
	for _, path := range exitOnChange {
		s.contents[path] = contentOf(path)
	}
	return s
}

func contentOf(path string) string {
	data, _ := os.ReadFile(path) // a missing file counts as empty
	return digest(data)
}

func (s *self) paths() []string {
	paths := []string{s.binary}
	for path := range s.contents {
		paths = append(paths, path)
	}
	return paths
}

// changedFile returns one of Options.ExitOnChange that is no longer as it was, or "".
func (s *self) changedFile() string {
	for path, was := range s.contents {
		if contentOf(path) != was {
			return path
		}
	}
	return ""
}

// isReplaced reports whether another trueup, which can watch, has taken the place of this one's binary.
// The old one must not go on: it may have been declared as the source of that very file.
func (s *self) isReplaced(ctx context.Context) (bool, error) {
	now, err := os.Stat(s.binary)
	if err != nil || s.known == nil {
		return false, nil // there is none to run
	}
	if running, err := os.Stat("/proc/self/exe"); err != nil || os.SameFile(now, running) {
		return false, nil // likewise
	}
	if os.SameFile(now, s.known) && now.ModTime().Equal(s.known.ModTime()) && now.Mode() == s.known.Mode() {
		return false, nil
	}
	s.known = now
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	h := host.NewReader()
	defer h.Close()
	help, err := h.Output(ctx, host.Tool(s.binary, "watch", "--help"))
	if err == nil && !strings.Contains(help, "trueup watch") {
		err = fmt.Errorf("%s has no command watch", s.binary)
	}
	return err == nil, err
}

// restart runs the new binary in this process. It returns only if that fails.
func (s *self) restart(applied version) error {
	encoded, _ := json.Marshal(applied) // it has only a number and a string
	environ := append(os.Environ(), appliedVariable+"="+string(encoded))
	return fmt.Errorf("start %s: %w", s.binary, syscall.Exec(s.binary, os.Args, environ)) //nolint:gosec // it is our own path
}

// settleOwnUnit has systemd restart the watch's own unit, if a run has left that owed. It does not wait.
func (s *self) settleOwnUnit(ctx context.Context, report *event.Report) error {
	i := slices.IndexFunc(report.Resources, func(r event.Result) bool { return r.Reason == engine.OwnUnitReason })
	if i < 0 {
		return nil
	}
	address := report.Resources[i].Address
	if !slices.ContainsFunc(report.Owed, func(o event.Owed) bool { return o.Address == address }) {
		return fmt.Errorf("%s would stop the watch itself; trueup apply does that", address)
	}
	h := host.NewReader()
	defer h.Close()
	if err := systemd.For(h).Reload(ctx); err != nil {
		return err
	}
	_, err := h.Output(ctx, host.Tool("systemctl", "--no-block", "restart", "--", s.unit))
	return err
}
