// Package resume carries a run across a reboot. It leaves the binary and the run's settings in the
// state directory, and a unit that starts them once.
package resume

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/engine"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/input/secret"
	"trueup/internal/job"
	"trueup/internal/lang"
	"trueup/internal/statedir"
)

const (
	// Command is the hidden command that the unit runs.
	Command = "after-reboot"

	unitName = "trueup-resume.service"
)

// The unit is not a oneshot: that would hold up multi-user.target, which a declared service may wait for.
// A shell starts the binary, since SELinux lets systemd itself run nothing from the state directory.
const unit = `[Unit]
Description=Go on with the trueup run that rebooted this machine
Wants=network-online.target
After=network-online.target
RequiresMountsFor=%s %s

[Service]
Environment=HOME=/root
ExecStart=/bin/sh -c 'exec "$$0" "$$@"' %s ` + Command + ` %s
KillMode=process
`

// saved is a run to go on with.
type saved struct {
	statedir.Header
	job.Spec
	engine.Settings
}

const (
	binaryName   = "trueup"
	settingsName = "run.json"
)

// Arrange returns the BeforeReboot for a run.
func Arrange(spec job.Spec, settings engine.Settings) func(w *host.Writer, dir statedir.Dir, address string) error {
	return func(w *host.Writer, dir statedir.Dir, address string) error {
		run := saved{Spec: spec, Settings: settings}
		run.Rebooted = append(slices.Clone(settings.Rebooted), address)
		run.Forget = nil
		run.VarFiles = slices.Clone(spec.VarFiles)
		run.SignedBy = slices.Clone(spec.SignedBy)
		run.AgeKeys = slices.Clone(spec.AgeKeys)
		if run.AgeKeys == nil {
			run.AgeKeys = filepath.SplitList(os.Getenv(secret.KeyVariable))
		}
		if err := run.anchorPaths(); err != nil {
			return err
		}
		if _, err := lasting(string(dir)); err != nil {
			return err
		}
		return run.install(w, dir)
	}
}

// anchorPaths makes the run's paths absolute, and refuses any that a boot would take away.
func (run *saved) anchorPaths() (err error) {
	needed := []*string{&run.Path, &run.Inventory}
	for _, list := range [][]string{run.VarFiles, run.AgeKeys, run.SignedBy} {
		for i := range list {
			needed = append(needed, &list[i])
		}
	}
	for _, path := range needed {
		if _, err := os.Stat(*path); err != nil {
			continue // it is among the fetched states, and is found there again
		}
		*path, err = lasting(*path)
		if err != nil {
			return err
		}
	}
	if run.MetricsFile != "" {
		run.MetricsFile, err = filepath.Abs(run.MetricsFile)
	}
	return err
}

// lasting returns the absolute form of a path, if it will still be there after a boot.
func lasting(path string) (string, error) {
	path, err := filepath.Abs(path)
	for _, volatile := range []string{"/tmp/", "/run/", "/dev/", "/proc/"} {
		if strings.HasPrefix(path+"/", volatile) {
			return "", fmt.Errorf("the run needs %s after the boot, but %s does not outlast one; move it, or reboot by hand and apply again", path, volatile)
		}
	}
	return path, err
}

func (run *saved) install(w *host.Writer, dir statedir.Dir) error {
	if _, err := dir.MakeSubdir(statedir.Resume); err != nil {
		return err
	}
	// The binary is copied because its own place may not last, as with go run.
	self, err := os.Stat("/proc/self/exe")
	if err != nil {
		return err
	}
	binary := dir.Path(statedir.Resume, binaryName)
	content := &host.Content{Size: self.Size(), Open: func() (io.ReadCloser, error) { return os.Open("/proc/self/exe") }}
	if err := put(w, binary, content, 0o700); err != nil {
		return err
	}
	if err := statedir.Write(dir.Path(statedir.Resume, settingsName), run); err != nil {
		return err
	}
	states := run.Path
	if lang.IsURL(states) {
		states = string(dir)
	}
	quotedDir := systemd.Quote(string(dir))
	text := fmt.Appendf(nil, unit, systemd.Quote(states), quotedDir, strings.ReplaceAll(systemd.Quote(binary), "$", "$$"), strings.ReplaceAll(quotedDir, "$", "$$"))
	file, link := systemd.BootUnitPaths(unitName)
	if err := put(w, file, host.Bytes(text), 0o644); err != nil {
		return err
	}
	return errors.Join(w.MkdirAll(filepath.Dir(link)), w.Symlink(link, file, host.Attrs{}))
}

func put(w *host.Writer, path string, content *host.Content, mode uint32) error {
	if err := w.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return w.WriteFile(context.Background(), path, host.Put{Content: content, Attrs: host.Attrs{Mode: &mode}})
}

// Reboot asks systemd for an orderly reboot, and returns once that is queued.
func Reboot() error {
	h := host.NewReader()
	defer h.Close()
	if _, err := h.Output(context.Background(), host.Tool("systemctl", "--no-block", "reboot")); err != nil {
		return fmt.Errorf("reboot: %w", err)
	}
	return nil
}

// Take returns the run that was saved, and removes all trace of it: it is tried once. What a later
// release has saved is refused, and stays for that one.
func Take(dir statedir.Dir) (job.Spec, engine.Settings, error) {
	var run saved
	found, err := statedir.Read(dir.Path(statedir.Resume, settingsName), &run)
	if err == nil && !found {
		err = errors.New("none is saved in " + string(dir))
	}
	if !errors.Is(err, statedir.ErrLaterFormat) {
		file, link := systemd.BootUnitPaths(unitName)
		err = errors.Join(err, os.Remove(link), os.Remove(file), os.RemoveAll(dir.Path(statedir.Resume)))
	}
	if err != nil {
		return job.Spec{}, engine.Settings{}, fmt.Errorf("take up the run again: %w", err)
	}
	run.StateDir = string(dir)
	return run.Spec, run.Settings, nil
}
