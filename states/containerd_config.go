package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"trueup/internal/clients/containerd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// The config of containerd, in the file that its unit reads and in the schema of its release.
//
// Settings are TOML in any of containerd's schemas, as `tomlencode` writes it. The first time, those that the machine has are
// [taken over](container-runtimes.md#taking-over-a-containerd). Before the file is written, containerd must accept it and show each declared
// value. It does not restart containerd; a `service` that watches it does. `builtin/containerd` has both.
//
//	containerd_config "main" {
//	  settings = tomlencode({ debug = { level = "warn" } })
//	}
type containerdConfig struct {
	containerdArgs
	// The release that it is for, if not the one that the program names.
	Version string `arg:"version,quoted"`
}

// containerdArgs is the arguments that say what containerd's config is to be.
type containerdArgs struct {
	adoptArg
	// Settings that count where the machine had none.
	Defaults string `arg:"defaults"`
	// Settings that count over those of the machine.
	Settings string `arg:"settings"`
	// Settings that count over all others.
	Additions string `arg:"additions"`
	// The handlers to have besides runc. One without a `runtime_type` gets runc's shim.
	Handlers []string `arg:"handlers"`
	// The cgroup driver of the handlers that have runc's shim. It must be that of a kubelet which runs on it.
	Driver string `arg:"cgroup_driver" default:"systemd" enum:"systemd,cgroupfs"`
	// Whether it must read `hosts.toml` files.
	UsesHosts bool `arg:"uses_hosts" default:"false"`
	// The whole text, in place of all the settings.
	Override *string `arg:"override"`
	// Whether the machine had no containerd before this run, so that the config of its package is not kept.
	IsNew bool `arg:"is_new" default:"false"`

	resource.Secrecy
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Implier
} = (*containerdConfig)(nil)

func (a *containerdArgs) Validate(resource.Known) error {
	_, err := a.want()
	return err
}

func (c *containerdConfig) Relations(resource.Known) resource.Relations {
	r := ownedRelations(present, containerd.DefaultConfig)
	r.Needs = append(packageNeed("containerd", "containerd.io"),
		resource.Need{Thing: resource.UnitFile.Named(containerd.Unit), Why: "its unit file"},
		resource.Need{Thing: unitDropIn.Named(containerd.Unit), Why: "its drop-in"})
	return r
}

func (c *containerdConfig) Manages(ctx context.Context, h *host.Reader) []resource.Managed {
	managed := wholly(containerd.FoundPath)
	if d, err := containerd.Find(ctx, h); err == nil {
		managed = append(managed, wholly(d.ConfigPath)...)
	}
	return managed
}

func (c *containerdConfig) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	d, err := containerd.Find(ctx, h)
	if err != nil {
		return nil, err
	}
	if d.Program == "" {
		return []resource.Change{{Summary: "write " + d.ConfigPath, Missing: missingProgram(h, "containerd", "containerd")}}, nil
	}
	release := containerd.Release(c.Version)
	if release == "" {
		release, err = d.Release(ctx)
		if err != nil {
			return nil, err
		}
	}
	w, err := c.compose(ctx, d, release)
	if err == nil && !d.IsCurrent(w.config) {
		err = w.check(ctx, d.Judge())
	}
	if err != nil {
		return nil, fmt.Errorf("containerd %s keeps its old config: %w", release, err)
	}
	var all steps
	all.add(w.planRecord(h))
	all.add(w.planConfig(ctx, h))
	if !c.keeps() {
		all.add(w.planFile(h, containerd.FoundPath, absent, ""))
	}
	return all.result()
}

func (a *containerdArgs) want() (containerd.Want, error) {
	var errs []error
	read := func(arg, text string) containerd.Settings {
		written, err := containerd.Parse(text)
		if err != nil {
			errs = append(errs, resource.BadArg(arg, "%v", err))
		}
		return written.Canonical()
	}
	if a.Override != nil {
		read("override", *a.Override)
	}
	want := containerd.Want{
		Defaults: read("defaults", a.Defaults), Settings: read("settings", a.Settings), Additions: read("additions", a.Additions),
		Handlers: a.Handlers, Driver: a.Driver, UsesHosts: a.UsesHosts, Override: a.Override,
	}
	return want, errors.Join(errs...)
}

// configWrite is a config on its way to a daemon.
type configWrite struct {
	*containerdArgs
	daemon *containerd.Daemon
	found  containerd.Found
	config containerd.Config
}

func (a *containerdArgs) compose(ctx context.Context, d *containerd.Daemon, release containerd.Release) (w configWrite, err error) {
	w = configWrite{containerdArgs: a, daemon: d}
	w.found, err = foundIn(ctx, d, a.adoptArg, a.Override, a.IsNew)
	if err != nil {
		return w, err
	}
	want, _ := a.want() // Validate has checked it
	w.config, err = want.Compose(release, w.found)
	if err != nil {
		return w, err
	}
	return w, d.CheckFlags(w.config)
}

// check refuses a config that the judge does not take, or that would harm what runs. A judge without a program takes any.
func (w configWrite) check(ctx context.Context, judge containerd.Judge) error {
	next := w.config.Settings
	if judge.Program != "" {
		dump, err := judge.Check(ctx, w.config)
		if err != nil {
			return err
		}
		next = containerd.Merged(next, dump)
	}
	if err := errors.Join(w.daemon.CheckWritable(), w.daemon.CheckMove(ctx, next)); err != nil {
		return err
	}
	ofKubelet, runs, err := w.daemon.KubeletDriver(ctx)
	if driver := cmp.Or(next.Driver(), "cgroupfs"); runs && driver != ofKubelet {
		return fmt.Errorf("kubelet runs on it with the cgroup driver %s, and no pod would start under %s; "+
			"set cgroup_driver = %[1]q, or drain the node and stop kubelet first", ofKubelet, driver)
	}
	return err
}

func (w configWrite) planRecord(h *host.Reader) ([]resource.Change, error) {
	if w.found.Record == "" {
		return nil, nil
	}
	return w.planFile(h, containerd.FoundPath, present, w.found.Record)
}

func (w configWrite) planConfig(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	d := w.daemon
	if d.IsCurrent(w.config) {
		changes, err := w.planFile(h, d.ConfigPath, present, d.Text)
		for i := range changes {
			changes[i].Inert = true // only its mode or owner changes
		}
		return changes, err
	}
	changes, err := w.planFile(h, d.ConfigPath, present, w.config.Text)
	replaces := !w.keeps() || (w.Override != nil && w.found.Record != "")
	if err != nil || !replaces || w.IsNew {
		return changes, err
	}
	defaults, err := d.Judge().Defaults(ctx)
	var dropped []string
	for _, key := range d.Dropped(w.config, defaults) {
		dropped = append(dropped, "\n  drop "+key.String())
	}
	changes[0].Summary += strings.Join(dropped, "")
	return changes, err
}

// planFile plans a file of settings. One with a credential is root's alone, and no other is opened wider than it is.
func (w configWrite) planFile(h *host.Reader, path, ensure, text string) ([]resource.Change, error) {
	old, err := readText(h, path)
	if err != nil {
		return nil, err
	}
	have, err := h.Stat(path)
	if err != nil {
		return nil, err
	}
	mode := resource.Mode(host.DefaultFileMode)
	if have.Kind == host.File {
		mode &= resource.Mode(have.Mode)
	}
	f := ownedFile{path: path, ensure: ensure, text: text, mode: &mode}
	if path != containerd.FoundPath {
		f.whySecret = w.WhySecret("defaults", "settings", "additions", "override")
	}
	f.whySecret = cmp.Or(f.whySecret, credentialIn(text))
	if f.whySecret != "" {
		mode = resource.Mode(host.SecretFileMode)
	}
	f.whySecret = cmp.Or(f.whySecret, credentialIn(old)) // the diff would show it
	return f.plan(h)
}

// credentialIn says why a config or a hosts.toml is a secret, or returns "".
func credentialIn(text string) string {
	if containerd.HasCredential(text) {
		return "it holds a credential"
	}
	return ""
}
