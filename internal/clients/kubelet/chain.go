package kubelet

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// The runtimes that a node can be moved between.
const (
	Containerd = "containerd"
	CRIDockerd = "cri-dockerd"
	Dockershim = "dockershim"
)

// The units of the parts that a switch has to restart itself.
const (
	ProxyUnit = "criproxy.service"
	ShimUnit  = "dockershim.service"
)

// DefaultSocket returns where a runtime or "criproxy" listens unless it is told otherwise.
func DefaultSocket(name string) string {
	if name == Containerd {
		return "/run/containerd/containerd.sock"
	}
	return "/run/" + name + ".sock"
}

// Runtime is something that runs pods. Its JSON is a stored format.
type Runtime struct {
	Name string `json:"name"`
	// Socket is empty for the dockershim that is built into kubelet.
	Socket string `json:"socket,omitempty"`
}

// BuiltIn reports whether it lives and dies with kubelet.
func (r Runtime) BuiltIn() bool { return r.Socket == "" }

// OnDocker reports whether Docker holds its pods.
func (r Runtime) OnDocker() bool { return r.Name == Dockershim || r.Name == CRIDockerd }

func (r Runtime) String() string {
	if r.BuiltIn() {
		return "the built-in dockershim"
	}
	return r.Name
}

// Chain is what stands behind kubelet. Its JSON is a stored format.
type Chain struct {
	Runtime Runtime `json:"runtime"`
	// Proxy is criproxy's socket, if that is in front, and Others the further sockets that it serves, by id.
	Proxy  string            `json:"proxy,omitempty"`
	Others map[string]string `json:"others,omitempty"`
}

// Socket returns the path in an endpoint, in the one spelling that paths are compared in.
func Socket(endpoint string) string {
	if endpoint == "" {
		return ""
	}
	path := filepath.Clean(strings.TrimPrefix(endpoint, "unix://"))
	if rest, ok := strings.CutPrefix(path, "/var/run/"); ok {
		return "/run/" + rest
	}
	return path
}

// Endpoint returns what kubelet is given, or "" for its built-in dockershim.
func (c Chain) Endpoint() string {
	if c.Runtime.BuiltIn() {
		return ""
	}
	return "unix://" + cmp.Or(c.Proxy, c.Runtime.Socket)
}

// Same reports whether both lead to the same sockets.
func (c Chain) Same(other Chain) bool {
	return c.Runtime.Socket == other.Runtime.Socket && c.Proxy == other.Proxy && maps.Equal(c.Others, other.Others)
}

func (c Chain) String() string {
	if c.Proxy != "" {
		return c.Runtime.String() + " behind criproxy"
	}
	return c.Runtime.String()
}

// Runtimes lists the chain's runtimes. The primary one comes last, since the others may run as its pods.
func (c Chain) Runtimes() []Runtime {
	var all []Runtime
	for _, id := range slices.Sorted(maps.Keys(c.Others)) {
		all = append(all, Runtime{Name: id, Socket: c.Others[id]})
	}
	return append(all, c.Runtime)
}

// runtimeAt names a runtime by its socket, since one that is down cannot be asked. A runtime that we
// do not know has the socket for its name.
func runtimeAt(socket string) Runtime {
	return Runtime{Name: cmp.Or(runtimeName(socket), socket), Socket: socket}
}

// runtimeName returns the known runtime that a socket is named after, or "".
func runtimeName(socket string) string {
	for _, name := range []string{CRIDockerd, Dockershim, Containerd} {
		if strings.Contains(filepath.Base(socket), name) {
			return name
		}
	}
	return ""
}

// endpoint returns the socket that the flags lead to, or "" for the built-in dockershim. It is also "" for
// a kubelet that was upgraded past that shim and so cannot start, since its pods are still there.
func (k *Kubelet) endpoint(given flags) string {
	socket := Socket(given.get("container-runtime-endpoint"))
	switch {
	case k.Version != "" && !AtLeast(k.Version, "1.24") && given.get("container-runtime") != "remote":
		return ""
	case given.get("container-runtime") == "docker":
		return ""
	case socket != "":
		return socket
	case !AtLeast(k.Version, "1.24"):
		return DefaultSocket(Dockershim)
	case !AtLeast(k.Version, "1.27") || k.Version == "":
		return ""
	}
	socket = Socket(k.configured(func(c config) string { return c.Endpoint }))
	if socket != "" || given.has("network-plugin") {
		return socket
	}
	return DefaultSocket(Containerd)
}

// readChain follows kubelet's endpoint, through criproxy if that is what listens there.
func (k *Kubelet) readChain(ctx context.Context) (Chain, error) {
	socket := k.endpoint(k.inEffect())
	if socket == "" {
		return Chain{Runtime: Runtime{Name: Dockershim}}, nil
	}
	proxy, err := readStart(ctx, k.host, ProxyUnit)
	if err != nil {
		return Chain{}, err
	}
	given := proxy.inEffect()
	listensOn := Socket(cmp.Or(given.get("listen"), DefaultSocket("criproxy")))
	if proxy.Program == "" || listensOn != socket {
		return Chain{Runtime: runtimeAt(socket)}, nil
	}
	// --connect has the primary runtime's socket, and then id:socket for each of the others.
	connect := strings.Split(cmp.Or(given.get("connect"), DefaultSocket(Dockershim)), ",")
	chain := Chain{Runtime: runtimeAt(Socket(connect[0])), Proxy: socket, Others: map[string]string{}}
	for _, entry := range connect[1:] {
		if id, path, ok := strings.Cut(entry, ":"); ok {
			chain.Others[id] = Socket(path)
		}
	}
	return chain, nil
}
