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

	"trueup/engine"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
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
	FormatVersion int                `json:"format_version"`
	Path          string             `json:"path"`
	Environ       []string           `json:"environ"`
	VarFiles      []string           `json:"var_files"`
	Vars          []string           `json:"vars"`
	Targets       []string           `json:"targets"`
	Tags          []string           `json:"tags"`
	Allow         []resource.Consent `json:"allow"`
	Rebooted      []string           `json:"rebooted"`
}

func paths(stateDir string) (binary, settings string) {
	return filepath.Join(stateDir, "resume", "trueup"), filepath.Join(stateDir, "resume", "run.json")
}

// Arrange returns the engine's BeforeReboot for a run.
func Arrange(src engine.Source, opts engine.Options) func(w *host.Writer, stateDir, address string) error {
	return func(w *host.Writer, stateDir, address string) (err error) {
		run := saved{
			FormatVersion: formatVersion, Vars: src.Vars, Targets: opts.Targets, Tags: opts.Tags, Allow: opts.Allow,
			Environ:  slices.DeleteFunc(slices.Clone(src.Environ), func(entry string) bool { return !strings.HasPrefix(entry, "TRUEUP_VAR_") }),
			Rebooted: append(slices.Clone(opts.Rebooted), address),
		}
		if run.Path, err = lasting(src.Path); err != nil {
			return err
		}
		for _, file := range src.VarFiles {
			if file, err = lasting(file); err != nil {
				return err
			}
			run.VarFiles = append(run.VarFiles, file)
		}
		if stateDir, err = lasting(stateDir); err != nil {
			return err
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
	for _, file := range []struct {
		path    string
		content *host.Content
		mode    uint32
	}{
		{binaryPath, &host.Content{Size: self.Size(), Open: func() (io.ReadCloser, error) { return os.Open("/proc/self/exe") }}, 0o700},
		{settingsPath, host.Bytes(settings), 0o600},
		{unitPath, host.Bytes(fmt.Appendf(nil, unit, quote(run.Path), quote(stateDir), quote(binaryPath), strings.ReplaceAll(quote(stateDir), "$", "$$"))), 0o644},
	} {
		if err := w.MkdirAll(filepath.Dir(file.path)); err != nil {
			return err
		} else if err := w.WriteFile(ctx, file.path, host.Put{Content: file.content, Attrs: host.Attrs{Mode: &file.mode}}); err != nil {
			return err
		}
	}
	return errors.Join(w.MkdirAll(filepath.Dir(linkPath)), w.Symlink(linkPath, unitPath, host.Attrs{}))
}

// Reboot asks systemd for an orderly reboot, and returns once that is queued.
func Reboot() error {
	h := host.NewReader(nil)
	defer h.Close()
	if _, err := h.Output(context.Background(), host.Tool("systemctl", "--no-block", "reboot")); err != nil {
		return fmt.Errorf("reboot: %w", err)
	}
	return nil
}

// Take returns the run that was saved, and removes all trace of it: it is tried once.
func Take(stateDir string) (src engine.Source, opts engine.Options, err error) {
	binaryPath, settingsPath := paths(stateDir)
	var run saved
	data, err := os.ReadFile(settingsPath)
	if err == nil {
		err = json.Unmarshal(data, &run)
	}
	if err = errors.Join(err, os.Remove(linkPath), os.Remove(unitPath), os.RemoveAll(filepath.Dir(binaryPath))); err != nil {
		return src, opts, fmt.Errorf("take up the run again: %w", err)
	}
	return engine.Source{Path: run.Path, Environ: run.Environ, VarFiles: run.VarFiles, Vars: run.Vars},
		engine.Options{StateDir: stateDir, Targets: run.Targets, Tags: run.Tags, Allow: run.Allow, Rebooted: run.Rebooted}, nil
}
