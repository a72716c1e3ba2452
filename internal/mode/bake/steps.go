package bake

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
)

// step is one change of ours to the image, beside those of the states.
type step struct {
	summary string
	do      func() error
}

// take plans or takes some steps, and reports them as it would a resource's. A failed bake gets none,
// so that it can be looked into.
func (b *baker) take(address string, plan func() ([]step, error)) {
	report := b.outcome.Report
	result := event.Result{Address: address, Status: event.OK, Changes: []event.ChangeReport{}, File: "the command line"}
	if !report.Success {
		result.Status = event.Skipped
		result.Reason = "the bake has failed"
		result.Blocked = true
	} else if err := b.takeAll(plan, &result); err != nil {
		result.Status = event.Failed
		result.Error = err.Error()
	}
	report.Resources = append(report.Resources, result)
	report.Conclude()
	b.send(event.NewResult(&result))
}

func (b *baker) takeAll(plan func() ([]step, error), result *event.Result) error {
	steps, err := plan()
	if err != nil {
		return err
	}
	for _, s := range steps {
		if !b.Settings.Plan {
			if err := s.do(); err != nil {
				return fmt.Errorf("%s: %w", s.summary, err)
			}
		}
		result.Status = event.Changed
		result.Changes = append(result.Changes, event.ChangeReport{Summary: s.summary})
	}
	return nil
}

// write returns the step that gives a file its content, or none if it has that.
func write(path string, content []byte, mode uint32) []step {
	if have, err := os.ReadFile(path); err == nil && bytes.Equal(have, content) {
		return nil
	}
	return []step{{summary: "write " + path, do: func() error {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		return host.WriteWhole(path, host.Put{Content: host.Bytes(content), Attrs: host.Attrs{Mode: &mode}})
	}}}
}

func remove(path string) step {
	return step{summary: "remove " + path, do: func() error { return os.RemoveAll(path) }}
}

// installUnit returns the steps that have a unit of ours start at boot.
func installUnit(name, text string) []step {
	file, link := systemd.BootUnitPaths(name)
	steps := write(file, []byte(text), 0o644)
	if _, err := os.Lstat(link); err == nil {
		return steps
	}
	return append(steps, step{summary: "enable " + name, do: func() error {
		return errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(file, link))
	}})
}
