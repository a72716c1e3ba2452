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
	name = resolveAlias(name)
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

// resolveAlias returns the unit that name is a link to, or else name.
func resolveAlias(name string) string {
	for _, dir := range unitDirs {
		target, err := os.Readlink(filepath.Join(dir, name))
		if err != nil {
			continue
		}
		if other := filepath.Base(target); filepath.Ext(other) == filepath.Ext(name) && !IsTemplate(other) {
			return other
		}
	}
	return name
}

func (c *Client) offlineJob(ctx context.Context, job Job) error {
	if !slices.Contains([]Verb{Enable, Disable, Mask, Unmask}, job.Verb) {
		return fmt.Errorf("%s %s: nothing runs in an image", job.Verb, job.Unit)
	}
	_, err := c.host.Output(ctx, host.Tool("systemctl", "--root=/", string(job.Verb), "--", job.Unit))
	return err
}
