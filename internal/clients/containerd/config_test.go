package containerd

import (
	"strings"
	"testing"
)

func canonical(t *testing.T, text string) Settings {
	t.Helper()
	written, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return written.Canonical()
}

// lines returns a config's settings, each as "key = value" on a line, with CRI for the long names of its plugins.
func lines(t *testing.T, text string) string {
	t.Helper()
	written, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	short := strings.NewReplacer(oldCRI.String(), "CRI", runtimePlugin.String(), "RUNTIME", imagesPlugin.String(), "IMAGES")
	all := "\n"
	for _, key := range written.Keys() {
		all += short.Replace(key.String()) + " = " + string(written[key]) + "\n"
	}
	return all
}

func TestATakeoverKeepsWhatItFinds(t *testing.T) {
	for _, c := range []struct {
		name, found, declared string
		release               Release
		driver                string
		// has are lines of the result, and lacks are texts that are in none.
		has, lacks []string
	}{
		{
			name: "mirrors of the old kind rule out a directory of hosts", release: "1.7.24", driver: "cgroupfs",
			found: `version = 2
				proxy_plugins.remote = { type = "snapshot", address = "/run/remote.sock" }
				[plugins."io.containerd.grpc.v1.cri"]
				registry.mirrors."old.test".endpoint = ["https://new.test"]
				containerd.default_runtime_name = "runc"
				containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", base_runtime_spec = "/etc/base.json" }`,
			has: []string{
				`CRI.registry.config_path = ''`, `CRI.registry.mirrors."old.test".endpoint = ['https://new.test']`,
				`proxy_plugins.remote.type = 'snapshot'`, `CRI.containerd.runtimes.runc.base_runtime_spec = '/etc/base.json'`,
			},
			lacks: []string{"SystemdCgroup"},
		},
		{
			name: "schema 2 is split between two plugins, and its socket becomes one", release: "2.4.2", driver: "systemd",
			found: `version = 2
				imports = ["/etc/containerd/more/*.toml"]
				grpc.address = "/run/moved.sock"
				metrics.address = "127.0.0.1:1338"
				[plugins."io.containerd.grpc.v1.cri"]
				sandbox_image = "local/pause"
				stream_server_address = "127.0.0.1"
				max_container_log_line_size = -1
				cni.bin_dir = "/home/node/bin"
				containerd.discard_unpacked_layers = true
				registry.config_path = "/etc/a:/etc/b"`,
			has: []string{
				`version = 4`, `imports = ['/etc/containerd/more/*.toml']`, `plugins."io.containerd.server.v1.grpc".address = '/run/moved.sock'`,
				`plugins."io.containerd.server.v1.metrics".address = '127.0.0.1:1338'`, `IMAGES.pinned_images.sandbox = 'local/pause'`,
				`CRI.stream_server_address = '127.0.0.1'`, `RUNTIME.max_container_log_line_size = -1`, `RUNTIME.cni.bin_dirs = ['/home/node/bin']`,
				`IMAGES.discard_unpacked_layers = true`, `IMAGES.registry.config_path = '/etc/a:/etc/b'`,
			},
		},
		{
			name: "a config without a version has short names, and may turn CRI off", release: "1.6.20", driver: "systemd",
			found: `oom_score = -999
				disabled_plugins = ["cri", "restart"]
				plugins.linux.shim_debug = true`,
			has: []string{
				`oom_score = -999`, `disabled_plugins = ['io.containerd.internal.v1.restart']`, `plugins."io.containerd.runtime.v1.linux".shim_debug = true`,
				`CRI.sandbox_image = 'default/pause'`, `CRI.containerd.runtimes.runc.options.SystemdCgroup = true`,
			},
		},
		{
			name: "a vendor's default handler stays, and a declared one gets the driver", release: "2.1.4", driver: "systemd",
			found: `version = 3
				[plugins."io.containerd.cri.v1.runtime".containerd]
				default_runtime_name = "gpu"
				runtimes.gpu = { runtime_type = "io.containerd.runc.v2", options = { BinaryName = "/opt/gpu", SystemdCgroup = true } }
				runtimes.vm.runtime_type = "io.containerd.vm.v2"`,
			declared: `plugins."io.containerd.grpc.v1.cri".containerd.runtimes.gpu.options.BinaryName = "/opt/new"`,
			has: []string{
				`RUNTIME.containerd.default_runtime_name = 'gpu'`, `RUNTIME.containerd.runtimes.gpu.options.BinaryName = '/opt/new'`,
				`RUNTIME.containerd.runtimes.runc.options.SystemdCgroup = true`,
			},
			lacks: []string{"vm.options"},
		},
		{
			name: "an option in lower case is the same option", release: "1.7.24", driver: "cgroupfs",
			found: `version = 2
				[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
				options = { systemdCgroup = true, binaryName = "/opt/runc" }`,
			has:   []string{`CRI.containerd.runtimes.runc.options.SystemdCgroup = false`, `CRI.containerd.runtimes.runc.options.BinaryName = '/opt/runc'`},
			lacks: []string{"systemdCgroup", "binaryName"},
		},
		{
			name: "a name that two plugins have is the images' in schema 2", release: "1.7.24", driver: "systemd",
			found: `version = 4
				plugins."io.containerd.cri.v1.images".stats_collect_period = 10
				plugins."io.containerd.cri.v1.runtime".stats_collect_period = "1s"`,
			has: []string{`CRI.stats_collect_period = 10`},
		},
		{
			name: "schema 4 goes back to 2", release: "1.7.24", driver: "systemd",
			found: `version = 4
				plugins."io.containerd.server.v1.grpc".address = "/run/moved.sock"
				plugins."io.containerd.cri.v1.images".snapshotter = "native"
				plugins."io.containerd.cri.v1.runtime".cni.bin_dirs = ["/cni"]`,
			has: []string{`version = 2`, `grpc.address = '/run/moved.sock'`, `CRI.containerd.snapshotter = 'native'`, `CRI.cni.bin_dir = '/cni'`},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			found := canonical(t, c.found)
			enableCRI(found)
			want := Want{
				Defaults: Settings{SandboxImage: ValueOf("default/pause"), HostsDirs: ValueOf(DefaultHosts)}, Additions: canonical(t, c.declared), Driver: c.driver,
			}
			config, err := want.Compose(c.release, Found{Settings: found})
			if err != nil {
				t.Fatal(err)
			}
			got := lines(t, config.Text)
			for _, line := range c.has {
				if !strings.Contains(got, "\n"+line+"\n") {
					t.Errorf("%s is not among:%s", line, got)
				}
			}
			for _, text := range c.lacks {
				if strings.Contains(got, text) {
					t.Errorf("%s is among:%s", text, got)
				}
			}
		})
	}
}

func TestAConfigThatSaysTheSameIsLeftAlone(t *testing.T) {
	config, err := Want{Driver: "systemd"}.Compose("1.6.20", Found{})
	if err != nil {
		t.Fatal(err)
	}
	const runc = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc]\nruntime_type = \"io.containerd.runc.v2\"\n"
	for text, want := range map[string]bool{
		Notice + runc + "options.SystemdCgroup = true":  true,
		Notice + runc + "options.SystemdCgroup = false": false,
		runc + "options.SystemdCgroup = true":           false,
	} {
		if got := (&Daemon{Text: text}).IsCurrent(config); got != want {
			t.Errorf("IsCurrent is %t for:\n%s", got, text)
		}
	}
}

func TestCredentialsAreFound(t *testing.T) {
	for text, want := range map[string]bool{
		`a.auth.password = "x"`: true, `a.identitytoken = "x"`: true, `header.Authorization = ["Basic x"]`: true,
		`[host."https://me:x@a.test"]`: true, `password = "cut off`: true,
		`a.auth.password = ""`: false, `[host."https://a.test:5000/v2"]`: false, `x509_key_pair_streaming.tls_key_file = "/key"`: false,
	} {
		if HasCredential(text) != want {
			t.Errorf("HasCredential is %t for %s", !want, text)
		}
	}
}

func TestMirrorsKeepTheirOrder(t *testing.T) {
	hosts, err := ParseHosts("\ufeffserver = 'https://s.test'\r\n[host.'https://z.test']\r\n[host.'https://a.test']\r\nca = '/ca'\r\n")
	if err != nil {
		t.Fatal(err)
	}
	if got := hosts.Text(); got != "server = 'https://s.test'\n\n[host.'https://z.test']\n\n[host.'https://a.test']\nca = '/ca'\n" {
		t.Errorf("the file is:\n%s", got)
	}
	if got := hosts.WithoutFallback().Text(); got != "ca = '/ca'\nserver = 'https://a.test'\n\n[host.'https://z.test']\n" {
		t.Errorf("without a fallback, the file is:\n%s", got)
	}
}
