package systemd

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
)

// In an image, units are only files, which systemctl reads and links without a manager. None of them runs.

func (c *Client) offlineUnit(ctx context.Context, name string) (Unit, error) {
	for _, dir := range unitDirs {
		if target, err := os.Readlink(filepath.Join(dir, name)); err == nil && filepath.Ext(target) == filepath.Ext(name) && !IsTemplate(filepath.Base(target)) {
			name = filepath.Base(target) // it is an alias
			break
		}
	}
	u := Unit{Name: name, Names: []string{name}, ActiveState: "inactive", SubState: "dead", loadState: "not-found"}
	if !c.host.Has("systemctl") {
		return u, nil
	}
	out, err := c.host.Run(ctx, host.Tool("systemctl", "--root=/", "is-enabled", "--", name))
	state := strings.TrimSpace(out.Stdout)
	switch {
	case err != nil:
		return u, err
	case state != "" && state != "not-found":
		u.FileState = state
		u.loadState = "loaded"
	case state == "" && !strings.Contains(out.Stderr, "No such file"):
		return u, fmt.Errorf("ask whether %s is enabled: %w", name, out.Err("systemctl"))
	}
	return u, nil
}

func (c *Client) offlineJob(ctx context.Context, job Job) error {
	if !slices.Contains([]Verb{Enable, Disable, Mask, Unmask}, job.Verb) {
		return fmt.Errorf("%s %s: nothing runs in an image", job.Verb, job.Unit)
	}
	_, err := c.host.Output(ctx, host.Tool("systemctl", "--root=/", string(job.Verb), "--", job.Unit))
	return err
}
