package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
	"trueup/states/internal/settings"
)

// kubeletArgs is the arguments that say which kubelet is to talk to which runtime.
type kubeletArgs struct {
	// What runs its pods.
	Runtime string `arg:"runtime,required" enum:"containerd,cri-dockerd,dockershim"`
	// That runtime's socket, if not its usual one. For `"dockershim"`, none means the one built into kubelet.
	Socket string `arg:"socket"`
	// The proxy in front of it, if there is one.
	Proxy *criProxy `arg:"criproxy"`
	// The driver that kubelet is to have. Without this, the one that it has.
	CgroupDriver string `arg:"cgroup_driver" enum:"systemd,cgroupfs"`
	// Where kubelet asks for images, if not at the runtime's endpoint.
	ImageEndpoint string `arg:"image_endpoint"`
	// The image that holds a pod's namespaces open, for a kubelet that takes it.
	SandboxImage string `arg:"sandbox_image"`
	// Where the CNI plugins are, for a dockershim.
	CNIBinDir string `arg:"cni_bin_dir"`
	// Where their configuration is, for a dockershim.
	CNIConfDir string `arg:"cni_conf_dir"`
	// More flags, each as `"--name=value"`. Removing a flag from this list does not remove it from kubelet.
	ExtraArgs []string `arg:"extra_args,public"`
	// Labels for the node.
	Labels map[string]string `arg:"node_labels"`
	// The names of labels that it must not have.
	RemoveLabels []string `arg:"remove_labels"`
	// A RuntimeClass that the cluster needs, which selects the nodes with `node_labels`.
	Class *runtimeClass `arg:"runtime_class"`
	// The node's name in the cluster, if not the one that kubelet's flags or the host name give.
	NodeName string `arg:"node_name,public"`
	// Kubelet's unit.
	Unit string `arg:"unit,early" default:"kubelet"`
	// The environment file that holds kubelet's flags, if it cannot be found from its unit.
	FlagsFile string `arg:"flags_file,early,path"`

	declared resource.Declared
}

type criProxy struct {
	// Where it listens.
	Socket string `arg:"socket" default:"/run/criproxy.sock"`
	// Its release.
	Version string `arg:"version,quoted" default:"0.14.0"`
	// The sockets of its further runtimes, by id.
	Runtimes map[string]string `arg:"runtimes"`
	// The text of `criproxy.service`, which is then written while kubelet is down.
	Unit string `arg:"unit"`
}

type runtimeClass struct {
	// What pods ask for.
	Name string `arg:"name"`
	// The runtime's handler for them.
	Handler string `arg:"handler"`
}

var (
	labelName  = lazy.Regexp(`^([a-z0-9][a-z0-9.-]*/)?[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$`)
	labelValue = lazy.Regexp(`^([A-Za-z0-9]([\w.-]*[A-Za-z0-9])?)?$`)
	objectName = lazy.Regexp(`^[a-z0-9][a-z0-9.-]*$`)
)

func (p *kubeletArgs) SetDeclared(declared resource.Declared) { p.declared = declared }

func (p *kubeletArgs) Validate(known resource.Known) error {
	errs := []error{
		plainText("sandbox_image", p.SandboxImage, " \t"),
		plainText("cni_bin_dir", p.CNIBinDir, ""),
		plainText("cni_conf_dir", p.CNIConfDir, ""),
		p.checkChain(known),
	}
	if p.NodeName != "" && !objectName().MatchString(p.NodeName) {
		errs = append(errs, resource.BadArg("node_name", "%q is not a node's name", p.NodeName))
	}
	errs = append(errs, p.checkClass(known), p.checkLabels())
	if err := kubelet.CheckExtraArgs(p.ExtraArgs); err != nil {
		errs = append(errs, resource.BadArg("extra_args", "%v", err))
	}
	if err := systemd.CheckName(p.unit()); err != nil {
		errs = append(errs, resource.BadArg("unit", "%v", err))
	}
	return errors.Join(errs...)
}

// checkChain checks the sockets, and what the built-in dockershim rules out.
func (p *kubeletArgs) checkChain(known resource.Known) error {
	errs := []error{checkSocket("socket", p.Socket), checkSocket("image_endpoint", p.ImageEndpoint)}
	if p.Proxy != nil {
		errs = append(errs, checkSocket("criproxy", p.Proxy.Socket))
	}
	builtIn := !known.IsLate("runtime", "socket") && p.chain().Runtime.BuiltIn()
	if builtIn && p.Proxy != nil {
		errs = append(errs, resource.BadArg("criproxy", "it cannot stand in front of the built-in %s, "+
			"which stops when kubelet looks elsewhere; give the socket of a standalone one", p.Runtime))
	}
	if builtIn && p.ImageEndpoint != "" {
		errs = append(errs, resource.BadArg("image_endpoint", "the built-in %s pulls images itself", p.Runtime))
	}
	return errors.Join(errs...)
}

func checkSocket(arg, text string) error {
	if text != "" && (!strings.HasPrefix(kubelet.Socket(text), "/") || plainText(arg, text, "") != nil) {
		return resource.BadArg(arg, "%q is not the whole path of a socket", text)
	}
	return nil
}

func (p *kubeletArgs) checkClass(known resource.Known) error {
	if p.Class == nil {
		return nil
	}
	for _, name := range []string{p.Class.Name, p.Class.Handler} {
		mayBeLate := name == "" && known.IsLate("runtime_class")
		if !mayBeLate && !objectName().MatchString(name) {
			return resource.BadArg("runtime_class", "%q needs a name and a handler, in lower case", p.Class.Name)
		}
	}
	return nil
}

func (p *kubeletArgs) checkLabels() error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(p.Labels)) {
		if !labelName().MatchString(name) || !labelValue().MatchString(p.Labels[name]) {
			errs = append(errs, resource.BadArg("node_labels", "%q is not a valid label", name+"="+p.Labels[name]))
		}
	}
	for _, name := range p.RemoveLabels {
		if _, alsoSet := p.Labels[name]; alsoSet || !labelName().MatchString(name) {
			errs = append(errs, resource.BadArg("remove_labels", "%q is not a label's name, or is in node_labels too", name))
		}
	}
	return errors.Join(errs...)
}

func (*kubeletArgs) Traits() resource.Traits { return resource.Traits{NeedsRunningMachine: true} }

func (p *kubeletArgs) unit() string { return systemd.FullName(p.Unit) }

// needs puts a resource after whatever the states do to kubelet.
func (p *kubeletArgs) needs() []resource.Need {
	needs := []resource.Need{
		{Thing: resource.Package.Named("kubelet"), Why: "kubelet's package"},
		{Thing: resource.UnitFile.Named(p.unit()), Why: "kubelet's unit file"},
		{Thing: unitDropIn.Named(p.unit()), Why: "kubelet's drop-in"},
	}
	flagsFile := cmp.Or(p.FlagsFile, kubelet.KubeadmFlags)
	for _, path := range []string{flagsFile, "/etc/default/kubelet", "/etc/sysconfig/kubelet", "/var/lib/kubelet/config.yaml"} {
		needs = append(needs, resource.Need{Thing: resource.Path.Named(path), Why: "kubelet's settings", Reads: true})
	}
	return needs
}

// Prepare reloads systemd if kubelet's unit files have changed, so that Plan sees them as they are.
func (p *kubeletArgs) Prepare(ctx context.Context, w *host.Writer) error {
	return systemd.For(w.Reader).ReloadIfStale(ctx, p.unit())
}

func (p *kubeletArgs) chain() kubelet.Chain {
	chain := kubelet.Chain{Runtime: kubelet.Runtime{Name: p.Runtime, Socket: kubelet.Socket(p.Socket)}}
	if p.Socket == "" && p.Runtime != kubelet.Dockershim {
		chain.Runtime.Socket = kubelet.DefaultSocket(p.Runtime)
	}
	if p.Proxy != nil {
		chain.Proxy = kubelet.Socket(p.Proxy.Socket)
		chain.Others = map[string]string{}
		for id, socket := range p.Proxy.Runtimes {
			chain.Others[id] = kubelet.Socket(socket)
		}
	}
	return chain
}

func (p *kubeletArgs) want() kubelet.Want {
	want := kubelet.Want{
		Chain: p.chain(), CgroupDriver: p.CgroupDriver, SandboxImage: p.SandboxImage, CNIBinDir: p.CNIBinDir, CNIConfDir: p.CNIConfDir,
		ExtraArgs: p.ExtraArgs, Labels: p.Labels, RemoveLabels: p.RemoveLabels,
	}
	if p.ImageEndpoint != "" {
		want.ImageEndpoint = "unix://" + kubelet.Socket(p.ImageEndpoint)
	}
	return want
}

func (p *kubeletArgs) cluster(k *kubelet.Kubelet, kubeconfig string) kubelet.Cluster {
	c := kubelet.Cluster{Kubelet: k, Want: p.want(), Kubeconfig: kubeconfig, Node: cmp.Or(p.NodeName, k.NodeName())}
	if p.Class != nil {
		c.Class = p.Class.Name
		c.Handler = p.Class.Handler
	}
	return c
}

// checkVersionsMatch refuses versions that cannot work together.
func (p *kubeletArgs) checkVersionsMatch(k *kubelet.Kubelet, runtime *kubelet.Link) error {
	var proxy *kubelet.Link
	if p.Proxy != nil {
		proxy = &kubelet.Link{Name: "criproxy", Version: p.Proxy.Version, APIs: kubelet.Serves("criproxy", p.Proxy.Version)}
	}
	if p.chain().Runtime.BuiltIn() {
		runtime = nil
	}
	return kubelet.Mismatch(k.Version, proxy, runtime)
}

// rewrites plans the files that give kubelet what is wanted.
func (p *kubeletArgs) rewrites(h *host.Reader, k *kubelet.Kubelet, want kubelet.Want) ([]resource.Change, error) {
	edits, err := k.Edits(want)
	if err != nil {
		return nil, err
	}
	var s steps
	for _, e := range edits {
		if owner, claimed := p.declared.Claimant(resource.Path.Named(e.Path)); claimed {
			return nil, fmt.Errorf("%s would have to change, but %s declares it, so each would undo the other; "+
				"make the change there, or set manage = false", e.Path, owner.Address)
		}
		var keys []settings.Setting
		for _, name := range slices.Sorted(maps.Keys(e.Keys)) {
			keys = append(keys, settings.Setting{Key: settings.Key{name}, Value: e.Keys[name]})
		}
		if e.Text == nil && keys == nil {
			s.add(planOwned(h, e.Path, absent, "", 0))
			continue
		}
		s.add(edit{path: e.Path, summary: "edit " + e.Path, create: true, rereads: true, rewrite: func(text string) (string, error) {
			if e.Text != nil {
				return *e.Text, nil
			}
			if strings.HasPrefix(strings.TrimLeft(text, "\ufeff \t\r\n"), "{") {
				return settings.Apply("json", text, keys)
			}
			return settings.Apply("yaml", text, keys)
		}}.plan(h))
	}
	return s.result()
}
