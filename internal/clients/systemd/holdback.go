package systemd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"trueup/internal/host"
)

// HoldBack keeps those of the units that are down from starting, until release is called. Asking
// to start one succeeds and does nothing, so package scripts carry on.
//
// Each gets a drop-in whose condition fails while a file can be reached through a descriptor of
// this process. If we are killed, the hold ends with us. Unlike policy-rc.d it also works for rpm
// and for scripts that call systemctl themselves, and it touches nothing outside /run.
func (c *Client) HoldBack(ctx context.Context, w *host.Writer, names []string) (release func() error, err error) {
	var undo []func() error
	release = func() (err error) {
		for _, step := range undo {
			err = errors.Join(err, step())
		}
		if undo != nil {
			err = errors.Join(err, c.Reload(context.WithoutCancel(ctx)))
		}
		return err
	}
	if running, err := Running(c.host); err != nil || !running {
		return release, err
	}
	for _, name := range names {
		step, err := c.holdIfDown(ctx, w, name)
		if step != nil {
			undo = append(undo, step)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("hold %s back: %w", name, err), release())
		}
	}
	if undo != nil {
		if err := c.Reload(ctx); err != nil {
			return nil, errors.Join(err, release())
		}
	}
	return release, nil
}

// holdIfDown writes the drop-in for one unit. If undo is not nil it must be called, even after an error.
func (c *Client) holdIfDown(ctx context.Context, w *host.Writer, unit string) (undo func() error, err error) {
	u, err := c.Unit(ctx, unit)
	if err != nil || !u.Down() {
		return nil, err
	}
	dir := filepath.Join("/run/systemd/system", u.Name+".d")
	name := "zz-trueup-hold-" + rand.Text()[:10] + ".conf"
	path := filepath.Join(dir, name)
	if err := w.MkdirAll(dir); err != nil {
		return nil, err
	}
	gone, err := w.Temporary(path)
	if err != nil {
		return nil, err
	}
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	undo = func() error {
		if err := errors.Join(handle.Close(), w.Remove(path)); err != nil {
			return err
		}
		gone()
		_ = w.Remove(dir) // stays if it holds anything else
		return nil
	}
	condition := fmt.Sprintf("[Unit]\nConditionPathExists=!/proc/%d/fd/%d/%s\n", os.Getpid(), handle.Fd(), name)
	return undo, os.WriteFile(path, []byte(condition), 0o644)
}
