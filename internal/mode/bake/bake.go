// Package bake runs states for an image: on the machine that builds it, or in a directory that is not
// running. It then leaves what a clone needs, and takes away what no two clones may share.
package bake

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/mode/boot"
)

// Options describe one bake.
type Options struct {
	Settings engine.Settings
	// Root is the image's directory, if it is not this machine.
	Root string
	Seal bool
	// SealUsers are the build users, whose passwords, keys and histories go too.
	SealUsers                    []string
	FirstBoot, Install, Manifest bool

	// ownStateDir is the state_dir of states that lie on the very machine which is baked. It counts in
	// place of their copy's, since a later apply of them will look there.
	ownStateDir string
}

// Outcome is how a bake ended. Manifest is set only if one was asked for, and the bake succeeded.
type Outcome struct {
	Report   *event.Report `json:"report"`
	Manifest *Manifest     `json:"manifest,omitempty"`
}

// Run packs the states that spec names, and bakes them. Whatever goes wrong is in the report, which
// is left for the caller to send.
func Run(ctx context.Context, spec job.Spec, opts Options, send func(event.Event)) Outcome {
	packed, diags := host.UnlessStopped(ctx, func() (*Packed, []diag.Diagnostic) { return Pack(ctx, spec, nil) })
	if packed == nil {
		return opts.refuse(diags)
	}
	if !opts.hasRoot() {
		opts.ownStateDir = packed.stateDir
	}
	r, w := io.Pipe()
	defer func() { _ = r.Close() }() // which ends the writer, if the bake has not read all
	go func() { w.CloseWithError(packed.Write(w)) }()
	outcome := RunPacked(ctx, r, opts, send)
	outcome.Report.Prepend(diags)
	return outcome
}

// RunPacked is Run for states that a Packed has written.
func RunPacked(ctx context.Context, packed io.Reader, opts Options, send func(event.Event)) Outcome {
	if opts.hasRoot() {
		return runInRoot(ctx, packed, opts, send)
	}
	return (&baker{Options: opts, send: send}).run(ctx, packed)
}

// hasRoot reports whether the image is a directory, and not this machine.
func (o Options) hasRoot() bool {
	root, err := filepath.EvalSymlinks(o.Root)
	return o.Root != "" && (err != nil || root != "/")
}

// baker bakes the files at /.
type baker struct {
	Options
	send func(event.Event)
	// loaded, if set, is told of the states before they run.
	loaded func(*engine.States) error

	// tree is the directory that the states are unpacked in.
	tree    string
	parcel  job.Parcel
	states  *engine.States
	builder builder
	outcome engine.Outcome
}

// refuse returns the outcome of a bake that could not begin.
func (o Options) refuse(diags []diag.Diagnostic) Outcome {
	report := o.Settings.Refuse(diags)
	o.nameCommand(report)
	return Outcome{Report: report}
}

func (o Options) nameCommand(report *event.Report) {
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

func (b *baker) run(ctx context.Context, packed io.Reader) Outcome {
	err := b.receive(packed)
	defer func() { _ = os.RemoveAll(b.tree) }()
	if err != nil {
		return b.refuse(diag.Failure("Cannot receive the states", err))
	}
	states, notes := b.parcel.Open(ctx, b.tree, true)
	if diag.HasErrors(notes) {
		return b.refuse(notes)
	}
	if b.ownStateDir != "" {
		states.MoveStateDir = func(string) string { return b.ownStateDir }
	}
	if faults := b.prepare(ctx, states); faults != nil {
		return b.refuse(faults)
	}

	b.outcome = states.Run(ctx, b.Settings, engine.Hooks{Events: b.send})
	report := b.outcome.Report
	b.nameCommand(report)
	report.Prepend(notes)
	b.finishImage(ctx)
	report.Diagnostics = append(report.Diagnostics, boot.UnusedSettings(ctx)...)
	if !b.Manifest || !report.Success || b.Settings.Plan {
		return Outcome{Report: report}
	}
	manifest, err := b.describe(ctx, report)
	if err != nil {
		report.Fail("Cannot make the manifest", err)
		report.Conclude()
	}
	return Outcome{Report: report, Manifest: manifest}
}

func (b *baker) receive(packed io.Reader) (err error) {
	b.tree, err = makeTree()
	if err != nil {
		return err
	}
	b.parcel, err = unpack(packed, b.tree)
	if err != nil {
		return err
	}
	return os.Chdir(b.tree) // so that paths are shown as the parcel has them
}

// prepare does what must come before the states run. It returns nil unless something is wrong.
func (b *baker) prepare(ctx context.Context, states job.States) (faults []diag.Diagnostic) {
	b.states, faults = host.UnlessStopped(ctx, states.Load)
	if b.states == nil {
		return faults
	}
	var err error
	b.builder, err = b.readBuilder(ctx)
	if err == nil && b.loaded != nil {
		err = b.loaded(b.states)
	}
	if err != nil {
		return diag.Failure("Cannot bake", err)
	}
	return nil
}

// finishImage makes the changes that the command line has asked for, beside those of the states.
func (b *baker) finishImage(ctx context.Context) {
	if b.Install || b.FirstBoot {
		b.take("image.install", b.planInstall)
	}
	if b.FirstBoot {
		b.warnOfStranded()
		b.take("image.first_boot", b.planFirstBoot)
	}
	if b.Seal {
		b.take("image.seal", func() ([]step, error) { return b.planSeal(ctx) })
	}
	b.labelImage()
}
