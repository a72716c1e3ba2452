// Package bake runs states for an image: on the machine that builds it, or in a directory that is not
// running. It then leaves what a clone needs, and takes away what no two clones may share.
package bake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/job"
	"trueup/internal/mode/push"
	"trueup/internal/resource"
)

// Options describe one bake.
type Options struct {
	Settings job.Settings
	// Root is the image's directory, if it is not this machine.
	Root string
	Seal bool
	// SealUsers are the users whose SSH keys go too.
	SealUsers                    []string
	FirstBoot, Install, Manifest bool
}

// Outcome is how a bake ended. Manifest is set only if one was asked for, and the bake succeeded.
type Outcome struct {
	Report   *event.Report
	Manifest *Manifest
}

// Run bakes the states that push.Pack has written to states. Whatever goes wrong is in the report.
func Run(ctx context.Context, states io.Reader, opts Options, c job.Controls) Outcome {
	if root, err := filepath.EvalSymlinks(opts.Root); opts.Root != "" && (err != nil || root != "/") {
		return runInRoot(ctx, states, opts, c)
	}
	return (&oven{Options: opts, controls: c}).run(ctx, states)
}

// oven is a bake of the files at /.
type oven struct {
	Options
	controls job.Controls
	// loaded, if set, is told of the states before they run.
	loaded func(*engine.States) error

	tree   string
	parcel push.Parcel
	states *engine.States
	image  resource.Image
}

// Fail sends the report of a bake that could not begin.
func (o Options) Fail(c job.Controls, diags []diag.Diagnostic) Outcome {
	finished := event.New(event.RunFinished)
	finished.Report = o.Settings.NewReport()
	finished.Report.Diagnostics = diags
	o.name(finished.Report)
	finished.Report.Conclude()
	c.Events(finished)
	return Outcome{Report: finished.Report}
}

func (o Options) name(report *event.Report) {
	if !o.Settings.Plan {
		report.Command = "bake"
	}
}

// makeTree makes the place for the states, in memory if programs can run from there. It is gone
// with a builder's next boot, and with --root as soon as we are.
func makeTree() (string, error) {
	for _, dir := range []string{"/run", "/dev/shm"} {
		var st unix.Statfs_t
		if unix.Statfs(dir, &st) == nil && !isNoExec(&st) {
			if tree, err := os.MkdirTemp(dir, treePrefix); err == nil {
				return tree, nil
			}
		}
	}
	return os.MkdirTemp("/var/tmp", treePrefix)
}

const treePrefix = "trueup-bake-"

func (o *oven) run(ctx context.Context, states io.Reader) (outcome Outcome) {
	var err error
	o.tree, err = makeTree()
	if err == nil {
		defer func() { _ = os.RemoveAll(o.tree) }()
		o.parcel, err = push.Unpack(states, o.tree)
	}
	if err == nil {
		err = os.Chdir(o.tree) // so that paths are shown as the parcel has them
	}
	if err != nil {
		return o.Fail(o.controls, diag.Failure("Cannot receive the states", err))
	}
	src := o.parcel.Source(o.tree)
	src.Bake = true
	translated, notes := o.parcel.Translate(ctx, o.tree, &src)
	if diag.HasErrors(notes) {
		return o.Fail(o.controls, notes)
	}
	o.controls = o.controls.Tracing(translated)
	var diags []diag.Diagnostic
	o.states, diags = engine.Load(src)
	if o.states == nil {
		return o.Fail(o.controls, diags)
	}
	buildKeys, err := o.readBuildKeys(ctx)
	if err == nil && o.loaded != nil {
		err = o.loaded(o.states)
	}
	if err != nil {
		return o.Fail(o.controls, diag.Failure("Cannot bake", err))
	}

	o.image.Files = map[string]bool{}
	controls := o.controls
	controls.Image = &o.image
	outcome.Report = job.RunSource(ctx, src, o.Settings, controls, func(report *event.Report) {
		o.name(report)
		report.Diagnostics = append(notes, report.Diagnostics...)
		o.finish(report, "image.install", o.Install || o.FirstBoot, o.planInstall)
		o.finish(report, "image.first_boot", o.FirstBoot, func() ([]step, error) { return o.planFirstBoot(report) })
		o.finish(report, "image.seal", o.Seal, func() ([]step, error) { return o.planSeal(buildKeys) })
		report.Conclude()
		if o.Manifest && report.Success && !o.Settings.Plan {
			outcome.Manifest, err = o.describe(ctx, report)
			if err != nil {
				report.Diagnostics = append(report.Diagnostics, diag.Failure("Cannot make the manifest", err)...)
			}
		}
	})
	return outcome
}

// step is one change of ours to the image, beside those of the states.
type step struct {
	summary string
	do      func() error
}

// finish plans or takes some steps, and reports them as it would a resource's. A failed bake gets none,
// so that it can be looked into.
func (o *oven) finish(report *event.Report, address string, wanted bool, plan func() ([]step, error)) {
	report.Conclude()
	if !wanted {
		return
	}
	result := event.Result{Address: address, Status: event.OK, Changes: []event.ChangeReport{}, File: "the command line"}
	steps, err := plan()
	if !report.Success {
		result.Status = event.Skipped
		result.Reason = "the bake has failed"
		result.Blocked = true
		steps = nil
		err = nil
	}
	for _, s := range steps {
		if err == nil && !o.Settings.Plan {
			err = s.do()
			if err != nil {
				err = fmt.Errorf("%s: %w", s.summary, err)
			}
		}
		if err == nil {
			result.Status = event.Changed
			result.Changes = append(result.Changes, event.ChangeReport{Summary: s.summary})
		}
	}
	if err != nil {
		result.Status = event.Failed
		result.Error = err.Error()
	}
	report.Resources = append(report.Resources, result)
	finished := event.New(event.ResourceFinished)
	finished.Address = address
	finished.Result = &result
	o.controls.Events(finished)
}

// write returns the step that gives a file its content, or none if it has that.
func write(path string, content []byte, mode os.FileMode) []step {
	if have, err := os.ReadFile(path); err == nil && string(have) == string(content) {
		return nil
	}
	return []step{{"write " + path, func() error {
		fresh := filepath.Join(filepath.Dir(path), ".trueup-new")
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(fresh)); err != nil {
			return err
		}
		if err := errors.Join(os.WriteFile(fresh, content, mode), os.Chmod(fresh, mode)); err != nil {
			return errors.Join(err, os.RemoveAll(fresh))
		}
		return os.Rename(fresh, path)
	}}}
}

func unitPaths(name string) (file, link string) {
	return "/etc/systemd/system/" + name, "/etc/systemd/system/multi-user.target.wants/" + name
}

// installUnit returns the steps that have a unit of ours start at boot.
func installUnit(name, text string) []step {
	file, link := unitPaths(name)
	steps := write(file, []byte(text), 0o644)
	if _, err := os.Lstat(link); err != nil {
		steps = append(steps, step{"enable " + name, func() error { return errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(file, link)) }})
	}
	return steps
}
