package kubelet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Want is what kubelet is to be set to. An empty field is left as it is.
type Want struct {
	Chain                               Chain
	CgroupDriver, ImageEndpoint         string
	SandboxImage, CNIBinDir, CNIConfDir string
	ExtraArgs                           []string
	Labels                              map[string]string
	// RemoveLabels are the names of labels to take away.
	RemoveLabels []string
}

// chainFlags are the flags whose values follow from the chain.
var chainFlags = []string{"container-runtime", "container-runtime-endpoint", "image-service-endpoint", "cgroup-driver"}

// CheckExtraArgs refuses what is no flag, and the flags that follow from the chain.
func CheckExtraArgs(args []string) error {
	for _, argument := range args {
		name := parseArgument(argument).name
		validName := name != "" && !strings.ContainsAny(name, " \t")
		if !strings.HasPrefix(argument, "--") || !validName || strings.ContainsAny(argument, "\r\n\x00") {
			return fmt.Errorf(`%q is not one flag; write each as "--name=value"`, argument)
		}
		if slices.Contains(chainFlags, name) {
			return fmt.Errorf("--%s follows from the other arguments, so it cannot be given here", name)
		}
	}
	return nil
}

// rewriter changes a copy of kubelet's settings.
type rewriter struct {
	*Kubelet
	want Want
	// next and kept are what flags and retired become.
	next, kept flags
	// variable is where new flags go.
	variable string
	// keys holds the keys to set in each configuration file, by its path.
	keys map[string]map[string]string
}

// rewrite works out the settings that give kubelet what is wanted.
func (k *Kubelet) rewrite(want Want) (*rewriter, error) {
	r := &rewriter{Kubelet: k, want: want, next: slices.Clone(k.flags), kept: slices.Clone(k.retired), keys: map[string]map[string]string{}}
	r.variable = r.variableForNewFlags()
	if want.Chain.Runtime.BuiltIn() {
		r.toBuiltIn()
	} else {
		r.toEndpoint()
	}
	r.setSandboxImage()
	if want.CgroupDriver != "" {
		r.setDriver()
	}
	extra := parseArgv(want.ExtraArgs)
	for _, f := range extra {
		if r.refuses(f.name) {
			return nil, fmt.Errorf("extra_args has --%s, with which kubelet does not start from %s on, and this is %s",
				f.name, removedIn(f.name), k.Version)
		}
		if f.name != "node-labels" {
			r.put(f)
		}
	}
	labels := extra.labels()
	maps.Copy(labels, want.Labels)
	r.relabel(labels, want.RemoveLabels)
	return r, nil
}

// sandboxFlag names the sandbox image to the built-in dockershim. Up to 1.29 it also keeps that image from being collected.
const sandboxFlag = "pod-infra-container-image"

func (r *rewriter) setSandboxImage() {
	to := r.want.Chain.Runtime
	if r.Chain.Runtime.OnDocker() && to.Name == Containerd && r.isKubeadms(sandboxFlag) {
		r.keep(sandboxFlag)
	}
	switch hasEffect := r.next.has(sandboxFlag) && (r.Version == "" || !AtLeast(r.Version, "1.30")); {
	case r.refuses(sandboxFlag):
		r.retire(sandboxFlag)
	case r.want.SandboxImage != "" && (to.BuiltIn() || hasEffect):
		r.set(sandboxFlag, r.want.SandboxImage)
	}
}

func (k *Kubelet) isKubeadms(name string) bool {
	f, has := k.flags.find(name)
	return has && k.fileOf[f.variable] == KubeadmFlags
}

// SandboxImageFor returns the sandbox image that a runtime takes over from kubelet, or "". The flag that kubeadm
// writes at a join or an upgrade does not count for a containerd that kubelet is on, whose image would change with it.
func (k *Kubelet) SandboxImageFor(runtime string) string {
	if runtime == Containerd && k.Chain.Runtime.Name == Containerd && k.isKubeadms(sandboxFlag) {
		return k.retired.get(sandboxFlag)
	}
	return k.Inherited(sandboxFlag)
}

// usableVariables returns the variables that new flags may go in. If the user has named a file, those
// are the ones that it sets, or else the ones that no file sets yet.
func (r *rewriter) usableVariables() []string {
	if r.flagsFile == "" {
		return r.variables
	}
	if own := r.variablesIn(r.flagsFile); own != nil {
		return own
	}
	return r.variablesIn("")
}

// variableForNewFlags prefers the variable that has the runtime's flags, then kubeadm's, then
// KUBELET_EXTRA_ARGS, and then the last one. It is "" if there is none.
func (r *rewriter) variableForNewFlags() string {
	candidates := r.usableVariables()
	for _, name := range []string{"container-runtime-endpoint", "container-runtime", "network-plugin"} {
		if f, _ := r.flags.find(name); slices.Contains(candidates, f.variable) {
			return f.variable
		}
	}
	if i := slices.IndexFunc(candidates, func(name string) bool { return r.fileOf[name] == KubeadmFlags }); i >= 0 {
		return candidates[i]
	}
	if slices.Contains(candidates, extraArgs) {
		return extraArgs
	}
	if len(candidates) > 0 {
		return candidates[len(candidates)-1]
	}
	return ""
}

// put gives a flag its value wherever it stands, or adds it.
func (r *rewriter) put(f flag) {
	for i, old := range r.next {
		f.variable = old.variable
		if old.name == f.name && old.value != f.value {
			r.next[i] = f
		}
	}
	if !r.next.has(f.name) {
		f.variable = r.variable
		r.next = append(r.next, f)
	}
}

func (r *rewriter) set(name, value string) { r.put(newFlag(name, value)) }

func (r *rewriter) drop(names ...string) {
	r.next = slices.DeleteFunc(r.next, func(f flag) bool { return slices.Contains(names, f.name) })
}

// keep notes the values of flags among the retired ones.
func (r *rewriter) keep(names ...string) {
	for _, f := range r.next.only(names...) {
		r.kept = append(slices.DeleteFunc(r.kept, func(old flag) bool { return old.name == f.name }), f)
	}
}

// retire drops flags, and keeps their values.
func (r *rewriter) retire(names ...string) {
	r.keep(names...)
	r.drop(names...)
}

// setKey changes a key in a configuration file, unless old is another spelling of the same socket.
func (r *rewriter) setKey(c config, key, old, value string) {
	if Socket(old) == Socket(value) {
		return
	}
	if r.keys[c.path] == nil {
		r.keys[c.path] = map[string]string{}
	}
	r.keys[c.path][key] = value
}

// toBuiltIn points kubelet at its own dockershim, and gives it back the flags that were retired.
func (r *rewriter) toBuiltIn() {
	if r.endpoint(r.flags) != "" {
		r.drop("container-runtime", "container-runtime-endpoint", "image-service-endpoint")
		for _, f := range r.forDocker().withValues() {
			r.put(f)
		}
	}
	r.kept = nil
	for _, f := range r.want.cniFlags() {
		r.put(f)
	}
}

func (w Want) cniFlags() flags {
	return flags{newFlag("cni-bin-dir", w.CNIBinDir), newFlag("cni-conf-dir", w.CNIConfDir)}.withValues()
}

// toEndpoint points kubelet at a runtime's socket.
func (r *rewriter) toEndpoint() {
	r.retireDockerFlags()
	r.setRemote()
	endpoint := r.want.Chain.Endpoint()
	r.setRuntimeEndpoint(endpoint)
	r.setImageEndpoint(endpoint)
}

// retireDockerFlags retires the flags of the built-in dockershim, except those that the user asks for.
func (r *rewriter) retireDockerFlags() {
	// That kubelet left the network to Docker must be remembered too, although no flag said so.
	if r.forDocker().get("network-plugin") == "" && !r.kept.has("network-plugin") {
		r.kept = append(r.kept, newFlag("network-plugin", ""))
	}
	extra := parseArgv(r.want.ExtraArgs)
	for _, name := range dockerFlags {
		if !extra.has(name) {
			r.retire(name)
		}
	}
}

// setRemote gives --container-runtime=remote to a kubelet that needs it, and takes it from one that
// refuses it.
func (r *rewriter) setRemote() {
	// With no kubelet yet, only the parts that never served v1 tell that it will be an old one.
	willBeOld := r.Version == "" && (r.want.Chain.Proxy != "" || r.want.Chain.Runtime.Name == Dockershim)
	switch {
	case willBeOld || !AtLeast(r.Version, "1.24"):
		r.set("container-runtime", "remote")
	case AtLeast(r.Version, "1.27") || r.next.get("container-runtime") != "remote":
		r.drop("container-runtime")
	}
}

// setRuntimeEndpoint changes the endpoint wherever it is given, since a flag overrides the files and
// all must agree. It adds the flag only if neither a file nor kubelet's default gives the endpoint.
func (r *rewriter) setRuntimeEndpoint(endpoint string) {
	inFiles := false
	for _, c := range r.configs {
		if c.Endpoint != "" || (r.isMain(c) && r.instance != nil) {
			r.setKey(c, "containerRuntimeEndpoint", c.Endpoint, endpoint)
			inFiles = AtLeast(r.Version, "1.27")
		}
	}
	if r.instance != nil {
		r.setKey(*r.instance, "containerRuntimeEndpoint", r.instance.Endpoint, endpoint)
	}
	isDefault := r.Configured && AtLeast(r.Version, "1.27") && Socket(endpoint) == DefaultSocket(Containerd)
	if r.next.has("container-runtime-endpoint") || (!inFiles && !isDefault) {
		r.setSocket("container-runtime-endpoint", endpoint)
	}
}

// setSocket is set, but leaves another spelling of the same socket.
func (r *rewriter) setSocket(name, endpoint string) {
	leadsElsewhere := func(f flag) bool { return f.name == name && Socket(f.value) != Socket(endpoint) }
	if !r.next.has(name) || slices.ContainsFunc(r.next, leadsElsewhere) {
		r.set(name, endpoint)
	}
}

// imageEndpointAfter returns what an image endpoint becomes. One that is not declared follows the
// runtime's, unless it is a service of its own in front of a runtime that stays.
func (r *rewriter) imageEndpointAfter(old, runtimeEndpoint string) string {
	if r.want.ImageEndpoint != "" {
		return r.want.ImageEndpoint
	}
	socket := Socket(old)
	isOwnService := socket != Socket(r.Chain.Endpoint()) && runtimeName(socket) == "" && socket != DefaultSocket("criproxy")
	if isOwnService && r.Chain.Runtime.Socket == r.want.Chain.Runtime.Socket {
		return old
	}
	return runtimeEndpoint
}

func (r *rewriter) setImageEndpoint(endpoint string) {
	inFiles := false
	for _, c := range r.configs {
		if c.ImageEndpoint != "" {
			r.setKey(c, "imageServiceEndpoint", c.ImageEndpoint, r.imageEndpointAfter(c.ImageEndpoint, endpoint))
			inFiles = AtLeast(r.Version, "1.27")
		}
	}
	if old := r.next.get("image-service-endpoint"); old != "" || (r.want.ImageEndpoint != "" && !inFiles) {
		r.setSocket("image-service-endpoint", r.imageEndpointAfter(old, endpoint))
	}
}

// isMain reports whether a configuration file is no drop-in. Before a join, there may be only drop-ins.
func (r *rewriter) isMain(c config) bool { return c.path == r.flags.get("config") }

// setDriver changes the cgroup driver wherever it is given. If it is given nowhere, the main
// configuration file is preferred to a flag.
func (r *rewriter) setDriver() {
	inFiles := false
	for _, c := range r.configs {
		if c.CgroupDriver != "" {
			r.setKey(c, "cgroupDriver", c.CgroupDriver, r.want.CgroupDriver)
			inFiles = true
		}
	}
	switch {
	case r.next.has("cgroup-driver"):
		r.set("cgroup-driver", r.want.CgroupDriver)
	case inFiles || r.CgroupDriver() == r.want.CgroupDriver: // nothing more is needed
	case len(r.configs) > 0 && r.isMain(r.configs[0]):
		r.setKey(r.configs[0], "cgroupDriver", "", r.want.CgroupDriver)
	default:
		r.set("cgroup-driver", r.want.CgroupDriver)
	}
}

// relabel edits --node-labels, whose values add up when it is given more than once.
func (r *rewriter) relabel(labels map[string]string, unlabels []string) {
	missing := maps.Clone(labels)
	last := -1
	for i, f := range r.next {
		if f.name != "node-labels" {
			continue
		}
		pairs := slices.DeleteFunc(strings.Split(f.value, ","), func(pair string) bool {
			name, value, _ := strings.Cut(pair, "=")
			wanted, declared := labels[name]
			if declared && wanted == value {
				delete(missing, name)
			}
			return (declared && wanted != value) || slices.Contains(unlabels, name)
		})
		last = i
		if value := strings.Join(pairs, ","); value != f.value {
			r.next[i] = f.withValue(value)
		}
	}
	r.addLabels(missing, last)
	emptiedHere := func(f flag) bool { return f.name == "node-labels" && f.value == "" && !slices.Contains(r.flags, f) }
	r.next = slices.DeleteFunc(r.next, emptiedHere)
}

// addLabels appends to the --node-labels at an index. If the index is -1, or that flag is on the
// ExecStart line while a variable could hold another, it adds a flag.
func (r *rewriter) addLabels(labels map[string]string, at int) {
	if len(labels) == 0 {
		return
	}
	if at < 0 || (r.next[at].variable == "" && r.variable != "") {
		at = len(r.next)
		r.next = append(r.next, flag{name: "node-labels", variable: r.variable})
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		value := r.next[at].value + "," + name + "=" + labels[name]
		r.next[at] = r.next[at].withValue(strings.TrimPrefix(value, ","))
	}
}

// forDocker returns the dockerFlags that kubelet has or had. network-plugin is always among them:
// empty if kubelet leaves the network to Docker, and "cni" if it never said.
func (k *Kubelet) forDocker() flags {
	plugin := newFlag("network-plugin", "cni")
	if k.Configured && k.endpoint(k.flags) == "" {
		plugin.value = ""
	}
	return slices.Concat(flags{plugin}, k.retired, k.flags).only(dockerFlags...)
}

// Inherited returns the value that kubelet has or had for a flag which is now the runtime's business.
func (k *Kubelet) Inherited(name string) string { return slices.Concat(k.retired, k.flags).get(name) }

// ShimFlags returns the flags for a dockershim or a cri-dockerd that takes over from the built-in one.
func (k *Kubelet) ShimFlags(want Want) []string {
	return slices.Concat(k.forDocker(), want.cniFlags()).only(shimFlags...).strings()
}
