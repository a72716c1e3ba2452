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
	if strings.HasPrefix(u.file, "/run/systemd/transient/") && strongestFile(u.Name) != nil {
		return fmt.Errorf("%s %w; stop it first", u.Name, ErrHidden)
	}
	return c.Reload(ctx)
}

// maxFinds is about how many lookups cost as much as one reload.
const maxFinds = 20

// LoadsWithoutReload reports whether systemd takes up these new unit files without a reload. It mostly does,
// unless it has loaded a unit of that name from elsewhere.
func (c *Client) LoadsWithoutReload(ctx context.Context, paths []string) bool {
	if len(paths) > maxFinds {
		return false
	}
	for _, path := range paths {
		u, err := c.loaded(ctx, filepath.Base(path)) // fails for a template
		if err != nil || u.loadState != "loaded" || u.file != path || u.stale() {
			return false
		}
	}
	return true
}

// stale reports whether systemd has yet to read the unit's files as they are. Its own flag misses
// files in places where it found none before, so those are looked at too.
func (u Unit) stale() bool {
	if u.needsReload || (u.loadState == "not-found" && scriptFor(u.Name) != "") {
		return true
	}
	names := slices.Compact([]string{u.Name, Template(u.Name)})
	return u.hasUnreadDropIn(names) || u.hasUnreadFile(names)
}

// hasUnreadDropIn reports whether a drop-in for one of the names is not among those that are loaded.
func (u Unit) hasUnreadDropIn(names []string) bool {
	if u.loadState != "loaded" {
		return false
	}
	for _, dir := range unitDirs {
		for _, name := range names {
			entries, _ := os.ReadDir(filepath.Join(dir, name+".d")) // mostly there is none
			for _, entry := range entries {
				counts := strings.HasSuffix(entry.Name(), ".conf") && !strings.HasPrefix(entry.Name(), ".")
				loaded := slices.ContainsFunc(u.dropIns, func(path string) bool { return filepath.Base(path) == entry.Name() })
				if counts && !loaded {
					return true
				}
			}
		}
	}
	return false
}

// hasUnreadFile reports whether the first of the names that has a file has one other than the loaded one.
func (u Unit) hasUnreadFile(names []string) bool {
	if isGenerated(u.file) {
		return false
	}
	for _, name := range names {
		if strongest := strongestFile(name); strongest != nil {
			loaded, err := os.Stat(u.file)
			return err != nil || !os.SameFile(strongest, loaded)
		}
	}
	return false
}
