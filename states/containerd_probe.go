package states

import (
	"cmp"
	"context"

	"trueup/internal/clients/containerd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// What the machine has of containerd, before anything is done to it.
//
// It changes nothing, and fails on a node of k3s or RKE2, whose containerd is another. `builtin/containerd` starts with it.
//
//	containerd_probe "found" {}
//
//	file "/etc/containerd-socket" {
//	  content = containerd_probe.found.socket
//	}
type containerdProbe struct {
	resource.HoldsNothing
	adoptArg
	// The whole text that its config is to have, if that is not generated.
	Override *string `arg:"override"`

	// The program that its unit starts, or that is on the `PATH`; or "".
	Program string `out:"program"`
	// The installed package of containerd, such as `"containerd.io"`, or "".
	Package string `out:"package"`
	// Whether it has a program and a unit.
	Installed bool `out:"installed"`
	// Whether the machine has no program, config or mirror of it.
	IsNew bool `out:"is_new"`
	// Whether what the states do not declare is kept.
	Keeps bool `out:"keeps"`
	// The socket that it has unless another is declared.
	Socket string `out:"socket"`
	// The cgroup driver of the kubelet that is on it, or else the one that it was found with, or `"systemd"`.
	Driver string `out:"cgroup_driver"`
}

// adoptArg is the argument of the types that take over what they find.
type adoptArg struct {
	// With `"keep"`, what it had before trueup managed it stays unless it is declared. `"replace"` starts clean.
	Adopt string `arg:"adopt" default:"keep" enum:"keep,replace"`
}

func (a adoptArg) keeps() bool { return a.Adopt == "keep" }

func (p *containerdProbe) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	if err := containerd.CheckNotEmbedded(h); err != nil {
		return nil, err
	}
	d, err := containerd.Find(ctx, h)
	if err != nil {
		return nil, err
	}
	p.Package, err = d.Package(ctx)
	if err != nil {
		return nil, err
	}
	p.Program = d.Program
	p.Installed = d.Program != "" && d.HasUnit
	p.IsNew = d.IsNew()
	found, err := foundIn(ctx, d, p.adoptArg, p.Override, p.IsNew)
	if err != nil {
		return nil, err
	}
	p.Keeps = found.Settings != nil
	kept := found.Settings
	if p.Override != nil {
		written, _ := containerd.Parse(*p.Override) // its fault is reported where it is written
		kept = written.Canonical()
	}
	p.Socket = containerd.Merged(kept, d.Flags).Socket()
	ofKubelet, _, err := d.KubeletDriver(ctx)
	switch {
	case p.Override != nil:
		p.Driver = cmp.Or(kept.Driver(), "cgroupfs")
	case kept.Has(containerd.Handlers): // one that does not name a driver has cgroupfs
		p.Driver = cmp.Or(ofKubelet, kept.Driver(), "cgroupfs")
	default:
		p.Driver = cmp.Or(ofKubelet, kept.Driver(), "systemd")
	}
	return nil, err
}

// foundIn returns what is kept of a containerd. isNew means that all it has now came with its package, in this run.
func foundIn(ctx context.Context, d *containerd.Daemon, a adoptArg, override *string, isNew bool) (containerd.Found, error) {
	if !a.keeps() {
		return containerd.Found{}, nil
	}
	if override == nil && !isNew {
		return d.Kept(ctx)
	}
	found, err := d.Recorded()
	isOurs := d.IsManaged() || (override != nil && *override == d.Text && !isNew)
	if err != nil || found.Settings != nil || isOurs {
		return found, err
	}
	return containerd.NothingFound(), nil
}
