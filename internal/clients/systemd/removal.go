package systemd

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Instances lists the loaded units that the unit file of this name defines: its own, or those of a template.
func (c *Client) Instances(ctx context.Context, file string) ([]string, error) {
	if !IsTemplate(file) {
		return []string{file}, nil
	}
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	units, err := conn.ListUnitsByPatternsContext(ctx, nil, []string{strings.Replace(file, "@", "@*", 1)})
	var names []string
	for _, u := range units {
		if strongestFile(u.Name) == nil { // or else it has a file of its own
			names = append(names, u.Name)
		}
	}
	slices.Sort(names)
	return names, err
}

// Successor reports whether the unit of the file at path outlives the removal of that file. If so, file
// takes its place, or is empty where a generator will make one.
func Successor(path string) (file string, outlives bool) {
	name := filepath.Base(path)
	own, _ := os.Lstat(path) // it may be gone already
	for _, candidate := range slices.Compact([]string{name, Template(name)}) {
		for _, dir := range unitDirs {
			other := filepath.Join(dir, candidate)
			if info, err := os.Lstat(other); err == nil && !os.SameFile(info, own) {
				return other, true
			}
		}
	}
	for _, source := range []string{"/run/systemd/generator/" + name, "/etc/init.d/" + strings.TrimSuffix(name, ".service")} {
		if _, err := os.Stat(source); err == nil {
			return "", true
		}
	}
	return "", false
}

// Retire stops a unit whose file is going, and clears any failure of its, which systemd would list until the next boot.
func (c *Client) Retire(ctx context.Context, unit string) error {
	u, err := c.loaded(ctx, unit)
	if err != nil {
		return err
	}
	if !u.Down() {
		if err := c.Do(ctx, []Job{{Verb: Stop, Unit: unit}})[0]; err != nil {
			return err
		}
	}
	conn, err := c.connect(ctx)
	if err == nil {
		_ = conn.ResetFailedUnitContext(ctx, unit) // fails for a unit that is no longer loaded
	}
	return err
}
