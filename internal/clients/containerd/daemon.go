package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/pkgmgr"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
)

// What containerd has unless it is told otherwise.
const (
	Unit          = "containerd.service"
	DefaultConfig = "/etc/containerd/config.toml"
	DefaultHosts  = "/etc/containerd/certs.d"
	DefaultSocket = "/run/containerd/containerd.sock"
	defaultRoot   = "/var/lib/containerd"
	defaultState  = "/run/containerd"
	runcShim      = "io.containerd.runc.v2"
)

// Daemon is how the machine starts containerd. It need not be installed.
type Daemon struct {
	// Program is "" if there is none. HasUnit means that something starts it.
	Program string
	HasUnit bool
	// ConfigPath is the file that it reads, and Text what that holds.
	ConfigPath, Text string
	// Flags are the settings that its command line gives, and that override the file's.
	Flags Settings

	host *host.Reader
	// path is the PATH that its unit gives it, if any.
	path string
}

var flagKeys = map[string]Key{"root": Root, "state": State, "address": Address, "a": Address, "log-level": LogLevel, "l": LogLevel}

// Find reads containerd's unit and its config.
func Find(ctx context.Context, h *host.Reader) (*Daemon, error) {
	argv, err := commandLine(ctx, h)
	if err != nil {
		return nil, err
	}
	d := &Daemon{host: h, Program: h.Which("containerd"), ConfigPath: DefaultConfig, Flags: Settings{}}
	d.HasUnit = systemd.FileOf(h, Unit) != "" || argv != nil
	if env, err := systemd.CommandInFiles(h, Unit).Variables(h); err == nil {
		d.path = env["PATH"]
	}
	if len(argv) > 0 && isInstalled(h, argv[0]) {
		d.Program = h.Which(argv[0])
	}
	for i, word := range argv {
		name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		if !hasValue && i+1 < len(argv) {
			value = argv[i+1]
		}
		switch key, isSetting := flagKeys[name]; {
		case !strings.HasPrefix(word, "-") || value == "":
		case name == "config" || name == "c":
			d.ConfigPath = filepath.Join("/", value)
		case isSetting:
			d.Flags[key] = ValueOf(value)
		}
	}
	if real, err := h.RealPath(d.ConfigPath); err == nil {
		d.ConfigPath = real
	}
	d.Text, _, err = readOptional(h, d.ConfigPath)
	return d, err
}

// commandLine returns containerd's own program and arguments, from behind env, a shell or a script. It is nil if they cannot be told.
func commandLine(ctx context.Context, h *host.Reader) ([]string, error) {
	command := systemd.CommandInFiles(h, Unit)
	args, err := command.Arguments(h)
	if err != nil {
		return nil, err
	}
	argv := append([]string{command.Program}, args...)
	if i := slices.Index(argv, "-c"); i > 0 && i+1 < len(argv) && strings.HasSuffix(argv[0], "sh") {
		script := argv[i+1]
		argv = nil
		for _, word := range systemd.Words(script) {
			argv = append(argv, systemd.Unquote(word))
		}
	}
	isOwn := func(word string) bool { return filepath.Base(word) == "containerd" && !strings.Contains(word, "=") }
	if i := slices.IndexFunc(argv, isOwn); i >= 0 {
		return argv[i:], nil
	}
	if booted, _ := systemd.Running(h); !booted || h.IsImage() {
		return nil, nil
	}
	running, err := systemd.For(h).Command(ctx, Unit)
	line, _ := h.ReadFile(fmt.Sprintf("/proc/%d/cmdline", running.PID)) // mostly there is no such process
	if argv := strings.Split(string(line), "\x00"); isOwn(argv[0]) {
		return argv, err
	}
	return nil, err
}

func isInstalled(h *host.Reader, program string) bool {
	there, _ := h.Exists(h.Which(program)) // what cannot be reached cannot be run
	return h.Has(program) && there
}

func readOptional(h *host.Reader, path string) (text string, found bool, err error) {
	data, err := h.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	return string(data), err == nil, err
}

// Release asks the program for its release, and returns "" if there is none.
func (d *Daemon) Release(ctx context.Context) (Release, error) {
	if d.Program == "" {
		return "", nil
	}
	return ReleaseOf(ctx, d.host, d.Program)
}

// ReleaseOf asks a containerd program for its release.
func ReleaseOf(ctx context.Context, h *host.Reader, program string) (Release, error) {
	release, err := kubelet.ProgramVersion(ctx, h, program)
	return Release(release), err
}

// Package returns the installed package of containerd, or "".
func (d *Daemon) Package(ctx context.Context) (string, error) {
	m, err := pkgmgr.For(d.host, "")
	if err != nil || d.Program == "" {
		return "", nil //nolint:nilerr // a machine without a package manager has no package
	}
	installed, err := m.Installed(ctx)
	for _, name := range []string{"containerd", "containerd.io", "containerd2", "moby-containerd"} {
		if installed[name] != "" {
			return name, nil
		}
	}
	return "", err
}

// Current returns the canonical settings of its file and its flags. A file that is not TOML has none.
func (d *Daemon) Current() Settings {
	written, _ := Parse(d.Text)
	return Merged(written.Canonical(), d.Flags)
}

// Effective is Current, with what the config's imports make of it.
func (d *Daemon) Effective(ctx context.Context) Settings {
	s := d.Current()
	if s[Imports].IsEmpty() || d.Program == "" {
		return s
	}
	dump, _ := d.Judge().Dump(ctx, d.Text) // a config that the program refuses says only what it has
	return Merged(s, dump, d.Flags)
}

// HostsDirs returns the directories in which a daemon with these settings looks for hosts.toml files.
func (s Settings) HostsDirs() []string {
	return filepath.SplitList(cmp.Or(s.Get(HostsDirs), DefaultHosts))
}

// Socket returns where a daemon with these settings listens.
func (s Settings) Socket() string { return cmp.Or(s.Get(Address), DefaultSocket) }

// CheckNotEmbedded refuses a node whose Kubernetes brings a containerd of its own.
func CheckNotEmbedded(h *host.Reader) error {
	for _, name := range []string{"k3s", "rke2"} {
		dir := "/var/lib/rancher/" + name + "/agent/etc/containerd"
		found, _ := h.Exists(dir + "/config.toml") // the units tell too
		for _, unit := range []string{name, name + "-agent", name + "-server"} {
			command := systemd.CommandInFiles(h, unit+".service")
			isExternal := slices.ContainsFunc(command.Args, func(arg string) bool {
				return strings.HasPrefix(arg, "--container-runtime-endpoint") || arg == "--docker"
			})
			if isExternal {
				return nil
			}
			found = found || command.Program != ""
		}
		if found {
			return fmt.Errorf("this node runs %s, which has a containerd and a kubelet of its own, so these settings would not reach its pods; "+
				"declare /etc/rancher/%[1]s/registries.yaml and %s/config.toml.tmpl as files", name, dir)
		}
	}
	return nil
}
