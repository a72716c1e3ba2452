// Package firstboot keeps states in an image, and applies them on each of its clones to finish what
// the bake had to leave out.
package firstboot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/engine"
	"trueup/internal/clients/systemd"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/lang"
	"trueup/internal/statedir"
)

const keptName = "run.json"

// Kept is what an image keeps for its clones, beside the states. It is a stored format.
type Kept struct {
	statedir.Header
	job.Parcel
	Targets []string `json:"targets"`
	Tags    []string `json:"tags"`
	Exclude []string `json:"exclude,omitempty"`
	// Held are the units that do not start before the states have been applied.
	Held []string `json:"held"`
	// Stranded are the resources that the bake could not make, and that need a value which was left out.
	Stranded []string `json:"stranded"`
}

// Keep leaves a copy of the states in tree in the state directory.
func Keep(dir statedir.Dir, tree string, kept Kept) error {
	if err := clearPlace(dir); err != nil {
		return err
	}
	if err := copyTree(tree, dir.Path(statedir.FirstBoot)); err != nil {
		return err
	}
	if err := statedir.Write(dir.Path(statedir.FirstBoot, keptName), &kept); err != nil {
		return err
	}
	return linkFromDefault(dir)
}

// copyTree keeps the modes of what is in a tree, since they tell which files are private.
func copyTree(from, to string) error {
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return os.Chmod(filepath.Join(to, name), info.Mode().Perm())
	})
}

func clearPlace(dir statedir.Dir) error {
	if err := dir.MakePrivate(); err != nil {
		return err
	}
	return os.RemoveAll(dir.Path(statedir.FirstBoot))
}

// linkFromDefault lets a boot, which knows only the default state directory, find the states in another.
func linkFromDefault(dir statedir.Dir) error {
	usual, err := statedir.Default()
	if err != nil || Find(usual) == Find(dir) {
		return err
	}
	if err := clearPlace(usual); err != nil {
		return err
	}
	return os.Symlink(dir.Path(statedir.FirstBoot), usual.Path(statedir.FirstBoot))
}

// Find returns the state directory in which a bake has left its states, given the default one.
func Find(dir statedir.Dir) statedir.Dir {
	kept, err := filepath.EvalSymlinks(dir.Path(statedir.FirstBoot))
	if err != nil {
		return dir
	}
	return statedir.Dir(filepath.Dir(kept))
}

// Run applies the states that were left in dir, with any further values. Until that has succeeded,
// every boot tries again. The report is nil if they could not be started.
func Run(ctx context.Context, dir statedir.Dir, values []lang.Entry, hooks engine.Hooks) (*event.Report, error) {
	var kept Kept
	found, err := statedir.Read(dir.Path(statedir.FirstBoot, keptName), &kept)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, errors.New("the image has no states; bake leaves them with --first-boot")
	}
	if err := os.WriteFile(begunPath, nil, 0o644); err != nil {
		return nil, err
	}
	for _, value := range values {
		kept.give(value)
	}
	settings := engine.Settings{StateDir: string(dir), Targets: kept.Targets, Tags: kept.Tags, Exclude: kept.Exclude}
	states, diags := kept.Open(ctx, dir.Path(statedir.FirstBoot), false)
	if diag.HasErrors(diags) {
		return settings.Refuse(diags), nil
	}
	states.Stranded = kept.Stranded
	report := states.Run(ctx, settings, hooks).Report
	return report, release(ctx, kept.Held, report.Success)
}

// give sets a variable. One whose value was left out of the image is a secret.
func (k *Kept) give(value lang.Entry) {
	in := &k.Inputs
	if i := slices.Index(in.Withheld, value.Name); i >= 0 {
		in.Withheld = slices.Delete(in.Withheld, i, i+1)
		in.Secret = append(in.Secret, value.Name)
	}
	in.Values = append(in.Values, value)
	in.Pairs = slices.DeleteFunc(in.Pairs, func(pair string) bool { return strings.HasPrefix(pair, value.Name+"=") })
}

// release starts the held units, since the run may have had to skip one. After a failure it starts
// only sshd, so that someone can still get in, and all stays in place for the next boot.
func release(ctx context.Context, held []string, succeeded bool) (err error) {
	h := host.NewReader()
	defer h.Close()
	if succeeded {
		err = uninstall(ctx, h, held)
	}
	var starts []systemd.Job
	for _, unit := range held {
		if succeeded || systemd.Stem(unit) == "ssh" || systemd.Stem(unit) == "sshd" {
			starts = append(starts, systemd.Job{Verb: systemd.Start, Unit: unit})
		}
	}
	return errors.Join(append(systemd.For(h).Do(ctx, starts), err)...)
}

// uninstall removes the holds, and once they are all gone the unit.
func uninstall(ctx context.Context, h *host.Reader, held []string) (err error) {
	for _, unit := range held {
		err = errors.Join(err, os.RemoveAll(HoldPath(unit)))
		_ = os.Remove(filepath.Dir(HoldPath(unit))) // it stays if it holds anything else
	}
	if err != nil {
		return err
	}
	file, link := systemd.BootUnitPaths(UnitName)
	return errors.Join(os.RemoveAll(link), os.RemoveAll(file), systemd.For(h).Reload(ctx))
}
