package containerd

import (
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// Settings are compared and merged under the names that they have in schema 3, the canonical ones.
const (
	plugins       Key = "plugins"
	oldCRI            = plugins + separator + "io.containerd.grpc.v1.cri"
	runtimePlugin     = plugins + separator + "io.containerd.cri.v1.runtime"
	imagesPlugin      = plugins + separator + "io.containerd.cri.v1.images"
	serverPlugins     = plugins + separator + "io.containerd.server.v1."
	nri               = plugins + separator + "io.containerd.nri.v1.nri"
	registry          = imagesPlugin + separator + "registry"

	Version  Key = "version"
	Root     Key = "root"
	State    Key = "state"
	Imports  Key = "imports"
	Address  Key = "grpc" + separator + "address"
	LogLevel Key = "debug" + separator + "level"

	Handlers       = runtimePlugin + separator + "containerd" + separator + "runtimes"
	DefaultHandler = runtimePlugin + separator + "containerd" + separator + "default_runtime_name"
	CNIBinDirs     = runtimePlugin + separator + "cni" + separator + "bin_dirs"
	CNIConfDir     = runtimePlugin + separator + "cni" + separator + "conf_dir"
	SandboxImage   = imagesPlugin + separator + "pinned_images" + separator + "sandbox"
	Snapshotter    = imagesPlugin + separator + "snapshotter"
	NRIDisabled    = nri + separator + "disable"
	HostsDirs      = registry + separator + "config_path"

	cniBinDir       = runtimePlugin + separator + "cni" + separator + "bin_dir"
	disabledPlugins = Key("disabled_plugins")
	requiredPlugins = Key("required_plugins")
)

// Release is a release of containerd, such as "1.7.24".
type Release string

// AtLeast reports whether it is the given one or later.
func (r Release) AtLeast(first string) bool {
	v, err := version.NewVersion(string(r))
	return err == nil && v.Core().GreaterThanOrEqual(version.Must(version.NewVersion(first)))
}

// Schema returns the newest version of the config that the release reads.
func (r Release) Schema() int {
	switch {
	case r.AtLeast("2.3"):
		return 4
	case r.AtLeast("2.0"):
		return 3
	}
	return 2
}

// Schema returns the version that a config says it has.
func (s Settings) Schema() int { return max(Decode[int](s[Version]), 1) }

// move is a setting or a table that has another name in another schema.
type move struct{ canonical, other Key }

// splitOfCRI says where schema 2 has what schema 3 gives to two plugins. The first that matches counts.
var splitOfCRI = []move{
	{SandboxImage, oldCRI.In("sandbox_image")},
	{Snapshotter, oldCRI.In("containerd", "snapshotter")},
	{imagesPlugin.In("disable_snapshot_annotations"), oldCRI.In("containerd", "disable_snapshot_annotations")},
	{imagesPlugin.In("discard_unpacked_layers"), oldCRI.In("containerd", "discard_unpacked_layers")},
	{runtimePlugin, oldCRI},
	{imagesPlugin, oldCRI},
}

var (
	ofImages = []string{
		"registry", "image_decryption", "max_concurrent_downloads", "image_pull_progress_timeout", "image_pull_with_sync_fs", "stats_collect_period",
	}
	ofCRIServer = []string{
		"disable_tcp_service", "stream_server_address", "stream_server_port", "stream_idle_timeout", "enable_tls_streaming", "x509_key_pair_streaming",
	}
)

// servers says where schema 4 has the settings of the sockets.
var servers = []move{
	{KeyOf("grpc", "tcp_address"), (serverPlugins + "grpc-tcp").In("address")},
	{KeyOf("grpc", "tcp_tls_ca"), (serverPlugins + "grpc-tcp").In("tls_ca")},
	{KeyOf("grpc", "tcp_tls_cert"), (serverPlugins + "grpc-tcp").In("tls_cert")},
	{KeyOf("grpc", "tcp_tls_key"), (serverPlugins + "grpc-tcp").In("tls_key")},
	{KeyOf("grpc", "tcp_tls_common_name"), (serverPlugins + "grpc-tcp").In("tls_common_name")},
	{"grpc", serverPlugins + "grpc"},
	{"ttrpc", serverPlugins + "ttrpc"},
	{KeyOf("debug", "address"), (serverPlugins + "debug").In("address")},
	{KeyOf("debug", "uid"), (serverPlugins + "debug").In("uid")},
	{KeyOf("debug", "gid"), (serverPlugins + "debug").In("gid")},
	{KeyOf("metrics", "address"), (serverPlugins + "metrics").In("address")},
	{KeyOf("metrics", "grpc_histogram"), plugins.In("io.containerd.metrics.v1.grpc-prometheus", "grpc_histogram")},
}

// shortNames has the kinds of the plugins that schema 1 calls by their last name alone.
var shortNames = map[string]string{
	"cgroups": "monitor.v1", "linux": "runtime.v1", "task": "runtime.v2", "scheduler": "gc.v1", "bolt": "metadata.v1",
	"opt": "internal.v1", "restart": "internal.v1", "tracing": "internal.v1", "otlp": "tracing.processor.v1", "nri": "nri.v1",
	"aufs": "snapshotter.v1", "btrfs": "snapshotter.v1", "devmapper": "snapshotter.v1", "native": "snapshotter.v1",
	"overlayfs": "snapshotter.v1", "zfs": "snapshotter.v1",
}

func longName(plugin string) string {
	switch kind, isKnown := shortNames[plugin]; {
	case strings.Contains(plugin, "."):
		return plugin
	case isKnown:
		return "io.containerd." + kind + "." + plugin
	case strings.HasSuffix(plugin, "-service"):
		return "io.containerd.service.v1." + plugin
	}
	return "io.containerd.grpc.v1." + plugin
}

func (k Key) moved(from, to Key) Key { return to + k[len(from):] }

// canonical returns the canonical name of a key of any schema.
func (k Key) canonical() Key {
	names := k.Names()
	if len(names) < 3 || Key(names[0]) != plugins {
		return k
	}
	names[1] = longName(names[1])
	k = KeyOf(names...)
	switch {
	case k.Within(oldCRI) && slices.Contains(ofCRIServer, names[2]):
		return k
	case k.Within(oldCRI) && slices.Contains(ofImages, names[2]):
		return k.moved(oldCRI, imagesPlugin)
	}
	for _, m := range slices.Concat(splitOfCRI, servers) {
		if k.Within(m.other) {
			k = k.moved(m.other, m.canonical)
			break
		}
	}
	switch {
	case k == cniBinDir:
		return CNIBinDirs
	case k.isOfHandler("sandbox_mode"):
		return k[:len(k)-len("sandbox_mode")] + "sandboxer"
	case k.Within(Handlers) && names[len(names)-2] == "options":
		if i := slices.IndexFunc(runcOptions, func(name string) bool { return strings.EqualFold(name, k.Name()) }); i >= 0 {
			return k[:len(k)-len(k.Name())] + Key(runcOptions[i])
		}
	}
	return k
}

// runcOptions are those of runc's shim, which also reads them in lower case.
var runcOptions = []string{
	"BinaryName", "CriuImagePath", "CriuPath", "CriuWorkPath", "IoGid", "IoUid", "NoNewKeyring", "NoPivotRoot", "Root", "ShimCgroup", "SystemdCgroup",
}

func (k Key) isOfHandler(name string) bool {
	return k.Within(Handlers) && k.Name() == name && len(k.Names()) == len(Handlers.Names())+2
}

// For returns the name that a canonical key has in a release's newest schema.
func (k Key) For(r Release) Key {
	if k == CNIBinDirs && !r.AtLeast("2.1") {
		k = cniBinDir
	}
	var moves []move
	switch r.Schema() {
	case 2:
		moves = splitOfCRI
		if k.isOfHandler("sandboxer") {
			k = k[:len(k)-len("sandboxer")] + "sandbox_mode"
		}
	case 4:
		moves = servers
	}
	for _, m := range moves {
		if k.Within(m.canonical) {
			return k.moved(m.canonical, m.other)
		}
	}
	return k
}

// isMisplaced reports whether a key belongs to another schema than that of its file.
func (k Key) isMisplaced(schema int) bool {
	names := k.Names()
	switch {
	case len(names) < 3 || Key(names[0]) != plugins:
		return false
	case schema == 1:
		return strings.Contains(names[1], ".")
	case schema == 2:
		return k.Within(runtimePlugin) || k.Within(imagesPlugin) || !strings.Contains(names[1], ".")
	}
	return k.Within(oldCRI) && !slices.Contains(ofCRIServer, names[2])
}

// Canonical returns the settings of any schema under their canonical names, without a version. If a setting
// is there under two names, the one that is not zero counts, and then that of the file's own schema.
func (s Settings) Canonical() Settings {
	all := Settings{}
	schema := s.Schema()
	for _, key := range s.Keys() {
		value := s[key]
		if key.Name() == "bin_dir" && key.canonical() == CNIBinDirs && !value.IsEmpty() {
			value = ValueOf([]string{s.Get(key)})
		}
		if !all[key.canonical()].IsZero() && (value.IsZero() || key.isMisplaced(schema)) {
			continue
		}
		all[key.canonical()] = value
	}
	if all[CNIBinDirs].IsEmpty() {
		delete(all, CNIBinDirs)
	}
	delete(all, Version)
	return all
}

// For returns canonical settings in a release's newest schema.
func (s Settings) For(r Release) Settings {
	all := Settings{Version: ValueOf(r.Schema())}
	for key, value := range s {
		name := key.For(r)
		switch {
		case key == CNIBinDirs && name.Name() == "bin_dir":
			all[name] = ValueOf(append(s.List(key), "")[0])
		case r.Schema() == 2 && key.Within(runtimePlugin) && name.canonical() != key: // there the name means the images' setting
		case name.Within(plugins) && !key.Within(plugins) && value.IsEmpty(): // a socket's plugin would take "" at its word
		default:
			all[name] = value
		}
	}
	return all
}
