package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ErrHidden means that no reload would make systemd read a unit's file.
var ErrHidden = errors.New("runs as a transient unit, such as systemd-run makes, which hides its file")

// ReloadIfStale reloads systemd if it has yet to read the unit's files as they are.
func (c *Client) ReloadIfStale(ctx context.Context, name string) error {
	if c.host.IsImage() {
		return nil
	}
	look := c.loaded
	if c.host.Untouched() { // the answer is kept for those who ask next
		look = c.Unit
	}
	u, err := look(ctx, name)
	if err != nil || !u.stale() {
		return err
	}
	if strings.HasPrefix(u.files[0], "/run/systemd/transient/") && u.hasFile() {
		return fmt.Errorf("%s %w; stop it first", u.Name, ErrHidden)
	}
	return c.Reload(ctx)
}

func (u Unit) hasFile() bool {
	return slices.ContainsFunc(unitDirs, func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, u.Name))
		return err == nil
	})
}

// maxFinds is about how many lookups cost as much as one reload.
const maxFinds = 20

// Finds reports whether systemd takes up these new unit files without a reload. It mostly does,
// unless it has loaded a unit of that name from elsewhere.
func (c *Client) Finds(ctx context.Context, paths []string) bool {
	return len(paths) <= maxFinds && !slices.ContainsFunc(paths, func(path string) bool {
		u, err := c.loaded(ctx, filepath.Base(path)) // fails for a template
		return err != nil || u.loadState != "loaded" || u.files[0] != path || u.stale()
	})
}

// stale reports whether systemd has yet to read the unit's files as they are. Its own flag misses
// files in places where it found none before, so those are looked at too.
func (u Unit) stale() bool {
	if u.needsReload {
		return true
	}
	names := slices.Compact([]string{u.Name, Template(u.Name)})
	for _, dir := range unitDirs {
		for _, name := range names {
			entries, _ := os.ReadDir(filepath.Join(dir, name+".d")) // mostly there is none
			for _, entry := range entries {
				loaded := slices.ContainsFunc(u.files[1:], func(path string) bool { return filepath.Base(path) == entry.Name() })
				if !loaded && u.loadState == "loaded" && strings.HasSuffix(entry.Name(), ".conf") && entry.Name()[0] != '.' {
					return true
				}
			}
		}
	}
	for _, name := range names {
		for _, dir := range unitDirs {
			if strongest, err := os.Stat(filepath.Join(dir, name)); err == nil {
				loaded, err := os.Stat(u.files[0])
				return !strings.HasPrefix(u.files[0], "/run/systemd/generator") && (err != nil || !os.SameFile(strongest, loaded))
			}
		}
	}
	return false
}
