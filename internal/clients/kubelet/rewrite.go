package kubelet

import (
	"cmp"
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
	// Unlabels are the names of labels to take away.
	Unlabels []string
}

// CheckExtraArgs refuses what is no flag, and the flags that follow from the chain.
func CheckExtraArgs(args []string) error {
	for _, argument := range args {
		switch f := parseArgv([]string{argument})[0]; {
		case !strings.HasPrefix(argument, "--") || f.name == "" || strings.ContainsAny(f.name, " \t") || strings.ContainsAny(argument, "\r\n\x00"):
			return fmt.Errorf("%q is not one flag; write each as \"--name=value\"", argument)
		case slices.Contains([]string{"container-runtime", "container-runtime-endpoint", "image-service-endpoint", "cgroup-driver"}, f.name):
			return fmt.Errorf("--%s follows from the other arguments, so it cannot be given here", f.name)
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
	keys     map[string]map[string]string // by path
}

func (k *Kubelet) rewrite(want Want) (*rewriter, error) {
	r := &rewriter{Kubelet: k, want: want, next: slices.Clone(k.flags), kept: slices.Clone(k.retired), keys: map[string]map[string]string{}}
	r.variable = r.homeVariable()
	if want.Chain.Runtime.BuiltIn() {
		r.toBuiltIn()
	} else {
		r.toEndpoint()
	}
	if r.refuses("pod-infra-container-image") {
		r.retire("pod-infra-container-image")
	} else if want.SandboxImage != "" && (want.Chain.Runtime.BuiltIn() || r.next.has("pod-infra-container-image")) {
		r.set("pod-infra-container-image", want.SandboxImage)
	}
	if want.CgroupDriver != "" {
		r.setDriver()
	}
	labels := map[string]string{}
	for _, f := range parseArgv(want.ExtraArgs) {
		switch {
		case r.refuses(f.name):
			return nil, fmt.Errorf("extra_args has --%s, with which kubelet does not start from %s on, and this is %s", f.name, removedIn(f.name), k.Version)
		case f.name == "node-labels":
			for pair := range strings.SplitSeq(f.value, ",") {
				name, value, _ := strings.Cut(pair, "=")
				labels[name] = value
			}
		default:
			r.put(f)
		}
	}
	maps.Copy(labels, want.Labels)
	r.relabel(labels, want.Unlabels)
	return r, nil
}

// homeVariable picks the variable for new flags: in the user's file, beside the flags of the runtime, kubeadm's, or the last.
func (r *rewriter) homeVariable() string {
	candidates := slices.Clone(r.variables)
	if inHome := slices.DeleteFunc(slices.Clone(candidates), func(name string) bool { return r.fileOf[name] != r.home }); r.home != "" && len(inHome) > 0 {
		candidates = inHome
	} else if r.home != "" {
		candidates = slices.DeleteFunc(candidates, func(name string) bool { return r.fileOf[name] != "" })
	}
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

// retire drops flags, and keeps their values.
func (r *rewriter) retire(names ...string) {
	for _, f := range r.next.only(names...) {
		r.kept = append(slices.DeleteFunc(r.kept, func(old flag) bool { return old.name == f.name }), f)
	}
	r.drop(names...)
}

func (r *rewriter) setKey(c config, key, old, value string) {
	if old != value && Socket(old) != Socket(value) {
		if r.keys[c.path] == nil {
			r.keys[c.path] = map[string]string{}
		}
		r.keys[c.path][key] = value
	}
}

func (r *rewriter) toBuiltIn() {
	if r.endpoint(r.flags) != "" {
		r.drop("container-runtime", "container-runtime-endpoint", "image-service-endpoint")
		for _, f := range r.forDocker() {
			if f.value != "" {
				r.put(f)
			}
		}
	}
	r.kept = nil
	for _, f := range r.want.cniFlags() {
		r.put(f)
	}
}

func (w Want) cniFlags() flags {
	return slices.DeleteFunc(flags{newFlag("cni-bin-dir", w.CNIBinDir), newFlag("cni-conf-dir", w.CNIConfDir)}, func(f flag) bool { return f.value == "" })
}

func (r *rewriter) toEndpoint() {
	endpoint := r.want.Chain.Endpoint()
	runtime := r.want.Chain.Runtime
	if plugin := r.forDocker().only("network-plugin"); plugin[0].value == "" && !r.kept.has("network-plugin") {
		r.kept = append(r.kept, plugin...)
	}
	r.retire(slices.DeleteFunc(slices.Clone(dockerFlags), parseArgv(r.want.ExtraArgs).has)...)

	// With no kubelet yet, only the parts that never served v1 tell that it will be an old one.
	switch old := r.Version == "" && (r.want.Chain.Proxy != "" || runtime.Name == Dockershim); {
	case old || !since(r.Version, "1.24"):
		r.set("container-runtime", "remote")
	case since(r.Version, "1.27") || r.next.get("container-runtime") != "remote":
		r.drop("container-runtime")
	}

	// A flag beats the files, so each that is there has to agree.
	inFiles := false
	for i, c := range r.configs {
		if c.Endpoint != "" || (i == 0 && r.instance != nil) {
			r.setKey(c, "containerRuntimeEndpoint", c.Endpoint, endpoint)
			inFiles = since(r.Version, "1.27")
		}
	}
	if r.instance != nil {
		r.setKey(*r.instance, "containerRuntimeEndpoint", r.instance.Endpoint, endpoint)
	}
	isDefault := r.Configured && since(r.Version, "1.27") && Socket(endpoint) == DefaultSocket(Containerd)
	if r.next.has("container-runtime-endpoint") || (!inFiles && !isDefault) {
		r.setSocket("container-runtime-endpoint", endpoint)
	}
	r.setImageEndpoint(endpoint)
}

// setSocket is set, but leaves another spelling of the same socket.
func (r *rewriter) setSocket(name, endpoint string) {
	if !r.next.has(name) || slices.ContainsFunc(r.next, func(f flag) bool { return f.name == name && Socket(f.value) != Socket(endpoint) }) {
		r.set(name, endpoint)
	}
}

// setImageEndpoint makes one that is not declared follow the runtime's, unless it is a service of its
// own in front of a runtime that stays.
func (r *rewriter) setImageEndpoint(endpoint string) {
	follow := func(old string) string {
		apart := Socket(old) != Socket(r.Chain.Endpoint()) && runtimeAt(Socket(old)).Name == Socket(old) && Socket(old) != DefaultSocket("criproxy")
		if r.want.ImageEndpoint == "" && apart && r.Chain.Runtime.Socket == r.want.Chain.Runtime.Socket {
			return old
		}
		return cmp.Or(r.want.ImageEndpoint, endpoint)
	}
	inFiles := false
	for _, c := range r.configs {
		if c.ImageEndpoint != "" {
			r.setKey(c, "imageServiceEndpoint", c.ImageEndpoint, follow(c.ImageEndpoint))
			inFiles = since(r.Version, "1.27")
		}
	}
	if old := r.next.get("image-service-endpoint"); old != "" || (r.want.ImageEndpoint != "" && !inFiles) {
		r.setSocket("image-service-endpoint", follow(old))
	}
}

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
	case inFiles || r.CgroupDriver() == r.want.CgroupDriver:
	case len(r.configs) > 0:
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
		if strings.Join(pairs, ",") != f.value {
			r.next[i] = newFlag(f.name, strings.Join(pairs, ","))
			r.next[i].variable = f.variable
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		if last < 0 || (r.next[last].variable == "" && r.variable != "") {
			last = len(r.next)
			r.next = append(r.next, flag{variable: r.variable})
		}
		added := newFlag("node-labels", strings.TrimPrefix(r.next[last].value+","+name+"="+missing[name], ","))
		added.variable = r.next[last].variable
		r.next[last] = added
	}
	r.next = slices.DeleteFunc(r.next, func(f flag) bool { return f.name == "node-labels" && f.value == "" && !slices.Contains(r.flags, f) })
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
