package logincheck

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
)

const (
	// TimerCommand is the hidden command that waits for a proof. It takes the Dir.
	TimerCommand = "login-timer"

	description = "Take back a push's changes to logins, unless a new one works"

	// The unit is not in /etc/systemd/system, which states may purge.
	unitDir  = "/etc/systemd/system.control"
	unitFile = unitDir + "/trueup-login-check.service"
	unitLink = unitDir + "/multi-user.target.wants/trueup-login-check.service"

	// A shell starts the binary, since SELinux lets systemd itself run nothing from a cache.
	throughShell = `exec "$$0" "$$@"`
)

// The minute after a boot starts once a login could have come. It does not wait for network-online.target, which may never be
// reached. Nor does it name sshd's units: systemd loses a running service if a name that it has loaded becomes its alias.
const bootUnit = `[Unit]
Description=` + description + `
After=network.target systemd-user-sessions.service
RequiresMountsFor=%s

[Service]
ExecStart=/bin/sh -c '` + throughShell + `' %s ` + TimerCommand + ` %s
KillMode=process
Restart=on-abnormal
`

// startTimer starts a process that outlasts the login's, and has the next boot start another.
func (d Dir) startTimer(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	h := host.NewReader()
	defer h.Close()
	if hasSystemd, _ := systemd.Running(h); hasSystemd && os.Geteuid() == 0 { // if that cannot be told, it cannot be asked either
		if err := d.installBootUnit(ctx, h, self); err != nil && !errors.Is(err, syscall.EROFS) {
			return err
		}
		start := host.Tool("systemd-run", "--quiet", "--collect", "--description", description, "--property", "KillMode=process",
			"--property", "DefaultDependencies=no", "--property", "Conflicts=shutdown.target",
			"--property", "Restart=on-abnormal", "--property", "RestartForceExitStatus=SIGTERM", "--",
			"/bin/sh", "-c", throughShell, noVariables(self), TimerCommand, noVariables(string(d)))
		if _, err := h.Output(ctx, start); err == nil {
			return nil
		}
	}
	timer := exec.Command(self, TimerCommand, string(d))
	timer.Dir = "/"
	timer.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := timer.Start(); err != nil {
		return fmt.Errorf("start the timer: %w", err)
	}
	return timer.Process.Release()
}

func noVariables(word string) string { return strings.ReplaceAll(word, "$", "$$") }

func (d Dir) installBootUnit(ctx context.Context, h *host.Reader, self string) error {
	w := host.NewWriter(h, host.Unjournalled{})
	dir := systemd.Quote(string(d))
	text := fmt.Appendf(nil, bootUnit, dir, noVariables(systemd.Quote(self)), noVariables(dir))
	if err := w.MkdirAll(filepath.Dir(unitLink)); err != nil {
		return err
	}
	if err := w.WriteFile(ctx, unitFile, host.Put{Content: host.Bytes(text), Attrs: host.Attrs{Mode: new(uint32(0o644))}}); err != nil {
		return err
	}
	return w.Symlink(unitLink, unitFile, host.Attrs{})
}

func removeBootUnit() error {
	if _, err := os.Lstat(unitFile); err != nil || os.Geteuid() != 0 {
		return nil //nolint:nilerr // there is none, or it is root's
	}
	err := errors.Join(os.RemoveAll(unitLink), os.Remove(unitFile))
	_ = os.Remove(filepath.Dir(unitLink)) // these stay if they hold anything else
	_ = os.Remove(unitDir)
	return err
}

// Await is the timer. It returns once there is no check under way, with the outcome if it has taken things back itself.
func (d Dir) Await(ctx context.Context) (*Outcome, error) {
	var waitedFor time.Time
	for {
		ended, o, err := d.takeBackIfStill(ctx, waitedFor)
		if ended.IsZero() {
			return o, err
		}
		waitedFor = ended
		if err := d.sleep(ctx); err != nil {
			return nil, err
		}
	}
}

// takeBackIfStill waits for any run to end. It takes things back if the last to end is still the one that
// ended at the given time. Otherwise it returns when that ended, or the zero time if the check is over.
func (d Dir) takeBackIfStill(ctx context.Context, waitedFor time.Time) (ended time.Time, _ *Outcome, _ error) {
	held, err := d.lock(ctx)
	if err != nil {
		return time.Time{}, nil, err
	}
	defer held.Close()
	p, err := d.pending()
	if p == nil {
		return time.Time{}, nil, errors.Join(err, removeBootUnit())
	}
	changed, err := d.conclude(ctx, p)
	switch {
	case changed == nil:
		return time.Time{}, nil, err
	case waitedFor.IsZero() || (err == nil && !p.Ended.Equal(waitedFor)): // on a full disk, the time could not be kept
		return p.Ended, nil, nil
	}
	o, err := d.takeBack(context.WithoutCancel(ctx), p)
	return time.Time{}, o, err
}

// sleep lasts for the Grace, or until the check is over.
func (d Dir) sleep(ctx context.Context) error {
	for began := time.Now(); time.Since(began) < Grace; {
		if _, err := os.Stat(d.path(pendingName)); errors.Is(err, os.ErrNotExist) {
			return nil
		}
		if err := host.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
