package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/cri"
	"trueup/internal/clients/docker"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
)

// Part is one program of the chain, as it is now. Its JSON is what `trueup runtime --json` prints.
type Part struct {
	// Role is "kubelet", "proxy", "runtime", or "secondary" for a further runtime behind the proxy.
	Role    string `json:"role"`
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Socket  string `json:"socket,omitempty"`
	// State is the ActiveState of the part's unit.
	State        string          `json:"state,omitempty"`
	APIs         []string        `json:"cri_versions"`
	CgroupDriver string          `json:"cgroup_driver,omitempty"`
	Conditions   []cri.Condition `json:"conditions,omitempty"`
	Handlers     []string        `json:"handlers,omitempty"`
	Sandboxes    *Count          `json:"sandboxes,omitempty"`
	// Error is why it could not be asked.
	Error string `json:"error,omitempty"`

	status cri.Status
}

// Count is how many sandboxes a runtime has.
type Count struct {
	Total int `json:"total"`
	Ready int `json:"ready"`
}

// Holds fails unless the part answers, and reports the condition as true.
func (p Part) Holds(condition string) error {
	if p.Error != "" {
		return fmt.Errorf("%s does not answer: %s", p.Name, p.Error)
	}
	if err := p.status.Holds(condition); err != nil {
		return fmt.Errorf("%s: %w", p.Name, err)
	}
	return nil
}

// Link returns what a check of versions needs of the part.
func (p Part) Link() *Link { return &Link{Name: p.Name, Version: p.Version, APIs: p.APIs} }

// Ask asks a runtime about itself. The built-in dockershim answers while kubelet runs.
func (k *Kubelet) Ask(ctx context.Context, r Runtime) Part {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	p := Part{Role: "runtime", Name: r.Name, Socket: r.Socket, APIs: []string{}}
	if r.BuiltIn() {
		p.Socket = cmp.Or(Socket(k.inEffect().get("container-runtime-endpoint")), DefaultSocket(Dockershim))
	}
	if r.OnDocker() && docker.IsStopped(ctx, k.host) { // a shim would wait for it, and its socket would start both
		p.Error = docker.ErrDown.Error()
		return p
	}
	client, err := cri.Dial(ctx, p.Socket)
	if err != nil {
		p.Error = err.Error()
		return p
	}
	defer client.Close()
	if p.Name == r.Socket { // the socket did not tell us its name
		p.Name = client.Name
	}
	p.Version = strings.TrimPrefix(client.Version, "v")
	if client.Name == Containerd && client.API == v1 && !r.OnDocker() { // it would note a call of v1alpha2 as a deprecated use
		p.APIs = Serves(Containerd, Release(p.Version))
	} else {
		p.APIs = client.Served(ctx)
	}
	if r.OnDocker() {
		p.Version = "on Docker " + p.Version
	}
	p.status, err = client.Status(ctx)
	if err != nil {
		p.Error = err.Error()
	}
	p.Conditions = p.status.Conditions
	p.Handlers = p.status.Handlers
	p.CgroupDriver = p.status.CgroupDriver
	if r.OnDocker() && p.CgroupDriver == "" {
		p.CgroupDriver, _ = docker.CgroupDriver(ctx, k.host, k.DockerSocket()) // if it is down, the conditions say so
	}
	if sandboxes, err := client.Sandboxes(ctx); err == nil {
		p.Sandboxes = &Count{Total: len(sandboxes)}
		for _, s := range sandboxes {
			if s.Ready {
				p.Sandboxes.Ready++
			}
		}
	}
	return p
}

// DriverInUse returns the driver that kubelet's pods are under, which from 1.31 on a runtime can dictate.
func (k *Kubelet) DriverInUse(ctx context.Context) string {
	if k.Configured && AtLeast(k.Version, "1.31") && !k.Chain.Runtime.BuiltIn() {
		if p := k.Ask(ctx, k.Chain.Runtime); p.status.TellsDriver {
			return p.CgroupDriver
		}
	}
	return k.CgroupDriver()
}

// findings are the problems that an inspection has found.
type findings []string

func (f *findings) addf(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

// check adds err, unless that is nil.
func (f *findings) check(err error) {
	if err != nil {
		*f = append(*f, err.Error())
	}
}

// InspectUnit is Inspect for this machine's kubelet, with the arguments of Read.
func InspectUnit(ctx context.Context, unit, flagsFile string) (parts []Part, problems []string) {
	h := host.NewReader()
	defer h.Close()
	k, err := Read(ctx, h, systemd.FullName(unit), flagsFile)
	if err != nil {
		return []Part{}, []string{err.Error()}
	}
	return k.Inspect(ctx)
}

// Inspect returns the chain as it is live, and what is wrong with it.
func (k *Kubelet) Inspect(ctx context.Context) (parts []Part, problems []string) {
	if k.Version == "" || k.Program == "" {
		return k.withoutKubelet(ctx), []string{"there is no kubelet with a unit " + k.Unit.Name}
	}
	found := findings{}
	kubelet := k.inspectSelf(ctx, &found)
	parts = []Part{kubelet}

	var proxy *Link
	if k.Chain.Proxy != "" {
		var part Part
		part, proxy = k.inspectProxy(ctx, &found)
		parts = append(parts, part)
	}
	for _, r := range slices.Backward(k.Chain.Runtimes()) {
		p := k.Ask(ctx, r)
		found.check(p.Holds(cri.RuntimeReady))
		if r == k.Chain.Runtime {
			k.checkPrimary(&p, kubelet, proxy, &found)
		} else {
			p.Role = "secondary"
		}
		parts = append(parts, p)
	}
	k.checkStrayPods(ctx, &found)
	return parts, found
}

// RunningVersion returns the release of the process if one runs, and otherwise that of the program.
func (k *Kubelet) RunningVersion(ctx context.Context) string {
	if k.live == nil || !strings.HasSuffix(k.Program, "kubelet") {
		return k.Version
	}
	path := fmt.Sprintf("/proc/%d/exe", k.PID)
	process, _ := os.Stat(path) // it may just have gone
	program, _ := os.Stat(k.Program)
	target, _ := os.Readlink(path)
	if os.SameFile(process, program) || !strings.Contains(filepath.Base(target), "kubelet") {
		return k.Version
	}
	running, _ := ProgramVersion(ctx, k.host, path)
	return cmp.Or(running, k.Version)
}

// inspectSelf returns kubelet's own part, with the release of the process if one runs.
func (k *Kubelet) inspectSelf(ctx context.Context, found *findings) Part {
	release := k.RunningVersion(ctx)
	if !k.Unit.Active() {
		found.addf("%s is %s (%s)", k.Unit.Name, k.Unit.ActiveState, k.Unit.SubState)
	}
	for _, f := range k.flags {
		if k.refuses(f.name) {
			found.addf("kubelet %s does not start with --%s, which was removed in %s", k.Version, f.name, removedIn(f.name))
		}
	}
	if next := k.endpoint(k.flags); next != k.endpoint(k.inEffect()) {
		found.addf("kubelet runs on %s, but its files would start it on %s", k.Chain, cmp.Or(next, "the built-in dockershim"))
	}
	return Part{
		Role: "kubelet", Name: "kubelet", Version: release, State: k.Unit.ActiveState,
		APIs: Speaks(release), CgroupDriver: k.DriverInUse(ctx),
	}
}

// inspectProxy asks criproxy. It passes questions on, so only the versions that it serves are its own.
func (k *Kubelet) inspectProxy(ctx context.Context, found *findings) (Part, *Link) {
	asked := k.Ask(ctx, Runtime{Name: "criproxy", Socket: k.Chain.Proxy})
	unit, _ := systemd.For(k.host).Unit(ctx, ProxyUnit) // it has just been read
	part := Part{
		Role: "proxy", Name: asked.Name, Socket: asked.Socket, State: unit.ActiveState,
		APIs: asked.APIs, Sandboxes: asked.Sandboxes, Error: asked.Error,
	}
	if asked.Error != "" {
		found.check(asked.Holds(cri.RuntimeReady))
		return part, &Link{Name: "criproxy", APIs: Serves("criproxy", "")}
	}
	return part, &Link{Name: "criproxy", APIs: asked.APIs}
}

// checkPrimary checks that kubelet can work with the primary runtime, and marks a built-in one as such.
func (k *Kubelet) checkPrimary(p *Part, kubelet Part, proxy *Link, found *findings) {
	if k.Chain.Runtime.BuiltIn() {
		p.Name = "dockershim (built in)"
		found.check(Mismatch(kubelet.Version, nil, nil))
	} else if p.Error == "" {
		found.check(Mismatch(kubelet.Version, proxy, p.Link()))
	}
	if p.Error == "" {
		found.check(p.Holds(cri.NetworkReady))
	}
	if p.CgroupDriver != "" && kubelet.CgroupDriver != "" && p.CgroupDriver != kubelet.CgroupDriver {
		found.addf("kubelet's cgroup driver is %s and %s's is %s; they must be the same",
			kubelet.CgroupDriver, k.Chain.Runtime.Name, p.CgroupDriver)
	}
}

// withoutKubelet returns the runtimes that answer on their default sockets.
func (k *Kubelet) withoutKubelet(ctx context.Context) []Part {
	parts := []Part{}
	for _, name := range []string{Containerd, CRIDockerd, Dockershim} {
		if p := k.Ask(ctx, Runtime{Name: name, Socket: DefaultSocket(name)}); p.Error == "" {
			parts = append(parts, p)
		}
	}
	return parts
}

// checkStrayPods looks for pods that still run where kubelet no longer looks, as a switch by hand leaves them.
func (k *Kubelet) checkStrayPods(ctx context.Context, found *findings) {
	other := Runtime{Name: Dockershim}
	name := "Docker"
	if k.Chain.Runtime.OnDocker() {
		other = Runtime{Name: Containerd, Socket: DefaultSocket(Containerd)}
		name = Containerd
	}
	sandboxes, _ := k.Sandboxes(ctx, other) // mostly it is not there at all
	if running, _ := Running(sandboxes); running != nil && !slices.Contains(k.Chain.Runtimes(), other) {
		found.addf("%s still runs pods that kubelet cannot see: %s", name, strings.Join(running, ", "))
	}
}
