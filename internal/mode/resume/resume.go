// Package resume carries a run across a reboot. It leaves the binary and the run's settings in the
// state directory, and a unit that starts them once.
package resume

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/input/secret"
	"trueup/internal/job"
	"trueup/internal/lang"
)

const (
	// Command is the hidden command that the unit runs.
	Command = "after-reboot"

	formatVersion = 1
	unitPath      = "/etc/systemd/system/trueup-resume.service"
	linkPath      = "/etc/systemd/system/multi-user.target.wants/trueup-resume.service"
)

// The unit is not a oneshot: that would hold up multi-user.target, which a declared service may wait for.
const unit = `[Unit]
Description=Go on with the trueup run that rebooted this machine
Wants=network-online.target
After=network-online.target
RequiresMountsFor=%s %s

[Service]
Environment=HOME=/root
ExecStart=%s ` + Command + ` %s
KillMode=mixed
`

// saved is a run to go on with.
type saved struct {
	FormatVersion int `json:"format_version"`
	job.Spec
	job.Settings
}

func paths(stateDir string) (binary, settings string) {
	return filepath.Join(stateDir, "resume", "trueup"), filepath.Join(stateDir, "resume", "run.json")
}

// Arrange returns the BeforeReboot for a run.
func Arrange(spec job.Spec, settings job.Settings) func(w *host.Writer, stateDir, address string) error {
	return func(w *host.Writer, stateDir, address string) (err error) {
		run := saved{formatVersion, spec, settings}
		run.Rebooted = append(slices.Clone(settings.Rebooted), address)
		run.Forget = nil
		run.VarFiles = slices.Clone(spec.VarFiles)
		run.AgeKeys = slices.Clone(spec.AgeKeys)
		if run.AgeKeys == nil {
			run.AgeKeys = filepath.SplitList(os.Getenv(secret.KeyVariable))
		}
		needed := []*string{&run.Path, &run.Inventory, &stateDir}
		for _, list := range [][]string{run.VarFiles, run.AgeKeys} {
			for i := range list {
				needed = append(needed, &list[i])
			}
		}
		for _, path := range needed {
			// What is not here is among the fetched states, and is found there again.
			if _, err := os.Stat(*path); err != nil {
				continue
			} else if *path, err = lasting(*path); err != nil {
				return err
			}
		}
		if run.MetricsFile != "" {
			run.MetricsFile, err = filepath.Abs(run.MetricsFile)
			if err != nil {
				return err
			}
		}
		return run.install(w, stateDir)
	}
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

func (run saved) install(w *host.Writer, stateDir string) error {
	ctx := context.Background()
	settings, err := json.Marshal(run)
	if err != nil {
		return err
	}
	// The binary is copied because its own place may not last, as with go run.
	self, err := os.Stat("/proc/self/exe")
	if err != nil {
		return err
	}
	binaryPath, settingsPath := paths(stateDir)
	quote := systemd.Quote
	states := run.Path
	if lang.IsURL(states) {
		states = stateDir
	}
	for _, file := range []struct {
		path    string
		content *host.Content
		mode    uint32
	}{
		{binaryPath, &host.Content{Size: self.Size(), Open: func() (io.ReadCloser, error) { return os.Open("/proc/self/exe") }}, 0o700},
		{settingsPath, host.Bytes(settings), 0o600},
		{unitPath, host.Bytes(fmt.Appendf(nil, unit, quote(states), quote(stateDir), quote(binaryPath), strings.ReplaceAll(quote(stateDir), "$", "$$"))), 0o644},
	} {
		if err := w.MkdirAll(filepath.Dir(file.path)); err != nil {
			return err
		}
		if err := w.WriteFile(ctx, file.path, host.Put{Content: file.content, Attrs: host.Attrs{Mode: &file.mode}}); err != nil {
			return err
		}
	}
	return errors.Join(w.MkdirAll(filepath.Dir(linkPath)), w.Symlink(linkPath, unitPath, host.Attrs{}))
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

// Take returns the run that was saved, and removes all trace of it: it is tried once.
func Take(stateDir string) (spec job.Spec, settings job.Settings, err error) {
	binaryPath, settingsPath := paths(stateDir)
	var run saved
	data, err := os.ReadFile(settingsPath)
	if err == nil {
		err = json.Unmarshal(data, &run)
	}
	err = errors.Join(err, os.Remove(linkPath), os.Remove(unitPath), os.RemoveAll(filepath.Dir(binaryPath)))
	if err != nil {
		return spec, settings, fmt.Errorf("take up the run again: %w", err)
	}
	run.StateDir = stateDir
	return run.Spec, run.Settings, nil
}
