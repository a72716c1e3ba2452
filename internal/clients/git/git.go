// Package git runs the git commands that talk to a server, and ends those that stall. git can do
// that by itself only for HTTP, and only once it is connected.
package git

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// ErrStalled is in the error of a command that was ended because its server fell silent.
var ErrStalled = errors.New("nothing came from the server")

func stalled(limit time.Duration) error { return fmt.Errorf("%w for %s", ErrStalled, limit) }

// Ask runs a command with a short answer, such as ls-remote, which must come within stall.
func Ask(ctx context.Context, h *host.Reader, cmd host.Command, stall time.Duration) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stall, stalled(stall))
	defer cancel()
	return h.Output(ctx, cmd)
}

// Init returns the arguments that make a repository for a commit. Its id's length tells how the server names its objects.
func Init(commit string, args ...string) []string {
	if len(commit) == 2*sha256.Size {
		args = append(args, "--object-format=sha256")
	}
	return append([]string{"init", "--quiet"}, args...)
}

// Fetch returns the arguments for a Transfer that fetches. Without the setting, git would unpack a
// few large objects in silence.
func Fetch(args ...string) []string {
	return append([]string{"-c", "fetch.unpackLimit=1", "fetch", "--progress"}, args...)
}

// UpdateSubmodules returns the arguments for a Transfer that checks submodules out.
func UpdateSubmodules(args ...string) []string {
	return append([]string{"-c", "fetch.unpackLimit=1", "submodule", "update", "--progress", "--init", "--recursive"}, args...)
}

// Transfer runs a command for as long as it shows progress, and ends it if it shows none for stall.
// It runs at the top of a checkout.
func Transfer(ctx context.Context, h *host.Reader, cmd host.Command, stall time.Duration) error {
	log, err := os.CreateTemp("", "trueup-git")
	if err != nil {
		return err
	}
	defer log.Close()
	defer func() { _ = os.Remove(log.Name()) }()
	cmd.Log = log.Name()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		if fallsSilent(ctx, log, filepath.Join(cmd.Dir, ".git"), stall) {
			cancel(stalled(stall))
		}
	}()
	out, err := h.Run(ctx, cmd)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("git was ended: %w", context.Cause(ctx))
	case err != nil:
		return err
	}
	out.Stdout = withoutProgress(out.Stdout)
	return out.Err("git")
}

// fallsSilent waits until neither a log nor a repository has been written to for stall. The repository
// counts because git prints no progress for a submodule that it has already. It returns false if ctx ends first.
func fallsSilent(ctx context.Context, log *os.File, repository string, stall time.Duration) bool {
	var size int64
	written := lastWrite(repository)
	heard := time.Now()
	for host.Sleep(ctx, min(stall/10, time.Second)) == nil {
		if info, err := log.Stat(); err == nil && info.Size() != size {
			size = info.Size()
			heard = time.Now()
		}
		if time.Since(heard) < stall {
			continue
		}
		latest := lastWrite(repository)
		if !latest.After(written) || time.Since(latest) >= stall {
			return true
		}
		written = latest
		heard = time.Now()
	}
	return false
}

// lastWrite returns when anything in a directory was last written to.
func lastWrite(dir string) (last time.Time) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error { // files come and go meanwhile
		if err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
		return nil
	})
	return last
}

var progressLine = lazy.Regexp(`^(remote: )?([A-Z][a-z]+ (objects|deltas|files|connectivity): +\d|Total \d+ )`)

func withoutProgress(output string) string {
	var kept []string
	for line := range strings.FieldsFuncSeq(output, func(c rune) bool { return c == '\r' || c == '\n' }) {
		if !progressLine().MatchString(line) {
			kept = append(kept, line)
		}
	}
	return strings.Join(kept, "\n")
}
