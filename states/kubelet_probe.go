package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/containerd"
	"trueup/internal/clients/docker"
	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// What a runtime must know of this node's kubelet, and whether the two can work together.
//
// It changes nothing, and needs no runtime to be there yet, so what installs one can require it.
// It fails for a pair that cannot work, with the reason and a pair that would. Its arguments are those of
// the [`kubelet_runtime`](#kubelet_runtime) that is to follow. `builtin/kubernetes-node` uses both.
//
//	kubelet_probe "node" {
//	  runtime = "containerd"
//	}
//
//	file "/etc/kubelet-flags" {
//	  content = join(" ", kubelet_probe.node.flags)
//	}
type kubeletProbe struct {
	resource.HoldsNothing
	kubeletArgs
	// The runtime's release, if that is known before it is installed.
	RuntimeVersion string `arg:"runtime_version,quoted"`
	// Otherwise, the program to ask for it, if that is installed.
	RuntimeProgram string `arg:"runtime_program"`
	// The runtime's driver, if it cannot be given another. Docker's is looked up.
	RuntimeDriver string `arg:"runtime_cgroup_driver" enum:"systemd,cgroupfs"`
	// Units that are to be stopped afterwards, so kubelet's unit must not require them.
	Stops []string `arg:"stops"`
	// Units that may be restarted during the move. Containers outside Kubernetes must survive that.
	Restarts []string `arg:"restarts"`
	// Whether kubelet's files are going to be edited, so that it must be possible.
	Manage bool `arg:"manage" default:"true"`

	// Kubelet's release, or "" if there is none yet.
	Version string `out:"version"`
	// The driver for kubelet and its runtime: the declared one, or kubelet's, or the runtime's, or `"systemd"`.
	Driver string `out:"cgroup_driver"`
	// What kubelet has or had as `sandbox_image`, `cni_bin_dir` and `cni_conf_dir`, under those names, if anything.
	Inherited map[string]string `out:"inherited"`
	// The flags with which a standalone dockershim or cri-dockerd takes over kubelet's network settings.
	ShimFlags []string `out:"shim_flags"`
	// The flags that this kubelet needs for this runtime.
	Flags []string `out:"flags"`
	// The calls of kubectl that tell the cluster of it.
	ClusterCommands []string `out:"cluster_commands"`
	// Those of `"criproxy"`, `"dockershim"` (the standalone one), `"cri-dockerd"`, `"docker"` and `"containerd"` that kubelet depends on now.
	InUse []string `out:"in_use"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Preparer
} = (*kubeletProbe)(nil)

func (*kubeletProbe) Traits() resource.Traits {
	return resource.Traits{Observes: true}
}

func (p *kubeletProbe) Relations(resource.Known) resource.Relations {
	return resource.Relations{Needs: p.needs()}
}

func (p *kubeletProbe) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	if err := containerd.CheckNotEmbedded(h); err != nil {
		return nil, err
	}
	k, err := kubelet.Read(ctx, h, p.unit(), p.FlagsFile)
	if err != nil {
		return nil, err
	}
	if err := p.checkVersions(ctx, h, k); err != nil {
		return nil, err
	}
	p.Driver, err = p.chooseDriver(ctx, h, k)
	if err != nil {
		return nil, err
	}
	want := p.want()
	want.CgroupDriver = p.Driver
	p.Flags, err = k.Flags(want)
	if err != nil {
		return nil, err
	}
	p.Version = k.Version
	p.ShimFlags = k.ShimFlags(want)
	p.Inherited = map[string]string{
		"sandbox_image": k.SandboxImageFor(p.Runtime), "cni_bin_dir": k.Inherited("cni-bin-dir"), "cni_conf_dir": k.Inherited("cni-conf-dir"),
	}
	maps.DeleteFunc(p.Inherited, func(_, value string) bool { return value == "" })
	p.ClusterCommands = []string{}
	p.InUse = inUse(k)
	for _, task := range p.cluster(k, "").All() {
		p.ClusterCommands = append(p.ClusterCommands, task.String())
	}
	if p.Manage {
		if _, err := p.rewrites(h, k, want); err != nil {
			return nil, err
		}
	}
	return nil, errors.Join(p.checkStops(h, k), p.checkOtherContainers(ctx, h, k))
}

func inUse(k *kubelet.Kubelet) []string {
	names := []string{}
	if !k.Configured {
		return names
	}
	runtime := k.Chain.Runtime
	if k.Chain.Proxy != "" {
		names = append(names, "criproxy")
	}
	if runtime.OnDocker() {
		names = append(names, "docker")
	}
	if !runtime.BuiltIn() {
		names = append(names, runtime.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *kubeletProbe) checkVersions(ctx context.Context, h *host.Reader, k *kubelet.Kubelet) (err error) {
	release := kubelet.Release(p.RuntimeVersion)
	if release == "" && p.RuntimeProgram != "" {
		release, err = kubelet.ProgramVersion(ctx, h, p.RuntimeProgram)
		if err != nil {
			return err
		}
	}
	if err := p.checkVersionsMatch(k, &kubelet.Link{Name: p.Runtime, Version: release, APIs: kubelet.Serves(p.Runtime, release)}); err != nil {
		return err
	}
	if p.Runtime == kubelet.Dockershim && p.Socket != "" {
		return kubelet.CheckStandalone(cmp.Or(p.RuntimeProgram, "the dockershim"), release)
	}
	return nil
}

func (p *kubeletProbe) chooseDriver(ctx context.Context, h *host.Reader, k *kubelet.Kubelet) (_ string, err error) {
	target := p.chain().Runtime
	has := k.DriverInUse(ctx)
	fixed := p.RuntimeDriver
	whose := p.Runtime + "'s"
	remedy := "change it there"
	if target.OnDocker() {
		// Changing Docker's driver takes a restart, which would end containers that are not ours.
		whose = "Docker's"
		remedy = "change native.cgroupdriver in /etc/docker/daemon.json and restart Docker"
		fixed, err = docker.CgroupDriver(ctx, h, k.DockerSocket())
		if err != nil {
			return "", err
		}
	}
	driver := cmp.Or(p.CgroupDriver, has, fixed, "systemd")
	if fixed != "" && fixed != driver {
		return "", fmt.Errorf("kubelet's cgroup driver would be %s and %s is %s, and they must be the same; "+
			"set cgroup_driver = %q, or %s", driver, whose, fixed, fixed, remedy)
	}
	unfinished, err := resource.Recall[switchMemo](ctx, switchKey(p.unit()))
	if err != nil {
		return "", err
	}
	staysOnRuntime := unfinished.Step == "" && k.Unit.Active() && k.Chain.Runtime.Socket == target.Socket
	if staysOnRuntime && driver != has && !target.OnDocker() {
		if live := k.Ask(ctx, target).CgroupDriver; live != "" && live != driver {
			return "", fmt.Errorf("kubelet and %s run with the cgroup driver %s, and to change both at once would leave no way back; "+
				"set cgroup_driver = %q, or drain the node and stop kubelet first", p.Runtime, live, live)
		}
	}
	return driver, nil
}

func (p *kubeletProbe) checkStops(h *host.Reader, k *kubelet.Kubelet) error {
	for _, name := range p.Stops {
		unit := systemd.FullName(name)
		// A requirement that comes from the other unit's RequiredBy= ends when that unit is disabled.
		linked, err := h.Exists("/etc/systemd/system/" + k.Unit.Name + ".requires/" + unit)
		if err != nil {
			return err
		}
		if !linked && slices.Contains(k.Unit.Requires, unit) {
			return fmt.Errorf("%s requires %s, and would stop with it; take that out of kubelet's unit first", k.Unit.Name, unit)
		}
	}
	return nil
}

// checkOtherContainers refuses a move from Docker on which the restart of another unit would take Docker down too.
func (p *kubeletProbe) checkOtherContainers(ctx context.Context, h *host.Reader, k *kubelet.Kubelet) error {
	if len(p.Restarts) == 0 || !k.Chain.Runtime.OnDocker() || slices.Contains(p.Stops, "docker") {
		return nil
	}
	unit, err := systemd.For(h).Unit(ctx, "docker.service")
	if err != nil || !unit.Active() {
		return err
	}
	i := slices.IndexFunc(p.Restarts, func(name string) bool { return slices.Contains(unit.Requires, systemd.FullName(name)) })
	if i < 0 {
		return nil
	}
	client, err := docker.Dial(ctx, h, k.DockerSocket())
	if err != nil || client.LiveRestoreEnabled {
		return err
	}
	others, err := client.OtherContainers(ctx)
	if others != nil {
		err = fmt.Errorf(`docker.service restarts whenever %s does, which would end containers that are not Kubernetes': %s; `+
			`set "live-restore": true in /etc/docker/daemon.json and reload Docker, or stop them`, p.Restarts[i], strings.Join(others, ", "))
	}
	return err
}
