// Package kubelet knows a node's kubelet: where it takes its settings from, which chain of proxy and
// runtime they lead to, what its version can work with, and how to point it elsewhere.
package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
)

// The files that kubeadm writes for kubelet, and ours beside them.
const (
	KubeadmFlags   = "/var/lib/kubelet/kubeadm-flags.env"
	InstanceConfig = "/var/lib/kubelet/instance-config.yaml"
	// RetiredFlags keeps the flags that were taken from kubelet and that another part of the node, or
	// a move back, still needs. It has a flag on each line.
	RetiredFlags = "/var/lib/kubelet/trueup-retired-flags"

	extraArgs = "KUBELET_EXTRA_ARGS"
)

// Kubelet is a node's kubelet as it was when it was read. It need not be installed.
type Kubelet struct {
	Unit systemd.Unit
	// Version is that of the program on disk, or "" if there is none.
	Version string
	// Chain is what it talks to, or would if it were started.
	Chain Chain
	// Configured means that it has the files that it needs to start. kubeadm's has not, until the node joins.
	Configured bool

	start
	host *host.Reader
	// wrapped means that the unit starts something else, so its flags cannot be traced.
	wrapped bool
	// home is the file for flags that have no place yet, if the user has named one.
	home             string
	configs          []config
	instance         *config
	retired          flags
	joined, kubeadms bool
}

// config is the keys of a KubeletConfiguration that matter here.
type config struct {
	path string

	Endpoint      string `yaml:"containerRuntimeEndpoint"`
	ImageEndpoint string `yaml:"imageServiceEndpoint"`
	CgroupDriver  string `yaml:"cgroupDriver"`
	HealthzPort   string `yaml:"healthzPort"`
	HealthzHost   string `yaml:"healthzBindAddress"`
}

// DefaultsFile returns the file from which this family's packages of kubelet take a user's flags.
func DefaultsFile(h *host.Reader) string {
	if there, _ := h.Exists("/etc/debian_version"); !there {
		if there, _ := h.Exists("/etc/sysconfig"); there {
			return "/etc/sysconfig/kubelet"
		}
	}
	return "/etc/default/kubelet"
}

// Read looks at the kubelet that a unit starts. flagsFile, if set, is an environment file that holds its flags.
func Read(ctx context.Context, h *host.Reader, unit, flagsFile string) (*Kubelet, error) {
	k := &Kubelet{host: h, home: flagsFile}
	var err error
	k.Unit, err = systemd.For(h).Unit(ctx, unit)
	if err != nil {
		return nil, err
	}
	command, err := systemd.For(h).Command(ctx, k.Unit.Name)
	if err != nil {
		return nil, err
	}
	program := []string{command.Program}
	sourced := false
	switch name := filepath.Base(command.Program); {
	// To take a misspelt name for a node with no kubelet would reconfigure the runtime under the real one.
	case name == "." && k.Unit.Name != "kubelet.service":
		return nil, fmt.Errorf("there is no unit %s", k.Unit.Name)
	case name == "hyperkube":
		program = append(program, "kubelet")
	case !strings.HasPrefix(name, "kubelet"):
		program = []string{"kubelet"}
		sourced = command.Program != ""
		command, err = k.suppose(command)
		if err != nil {
			return nil, err
		}
	}
	if flagsFile != "" && !slices.Contains(command.EnvironmentFiles, flagsFile) {
		return nil, fmt.Errorf("flags_file is %s, which is no EnvironmentFile of %s", flagsFile, k.Unit.Name)
	}
	k.Version, err = ProgramVersion(ctx, h, program...)
	if err != nil {
		return nil, err
	}
	k.start, err = expand(h, command, sourced)
	if err != nil {
		return nil, err
	}
	if err := k.readFiles(); err != nil {
		return nil, err
	}
	k.Chain, err = k.readChain(ctx)
	return k, err
}

// suppose stands in for a unit that is missing, or that runs a wrapper: the flags are in the file
// that the user has named, or else where the packages will look for them.
func (k *Kubelet) suppose(real systemd.Command) (systemd.Command, error) {
	k.wrapped = real.Program != "" && k.home == ""
	path := cmp.Or(k.home, DefaultsFile(k.host))
	text, _, err := readOptional(k.host, path)
	command := systemd.Command{Program: real.Program, PID: k.processBelow(real.PID), EnvironmentFiles: []string{path}}
	values, names := systemd.Environment{Text: text, Sourced: real.Program != ""}.Parse()
	for _, name := range names {
		if strings.HasPrefix(strings.TrimSpace(values[name]), "-") || (values[name] == "" && strings.HasSuffix(name, "ARGS")) {
			command.Args = append(command.Args, "$"+name)
		}
	}
	if command.Args == nil && real.Program != "" && k.home != "" {
		return command, cmp.Or(err, fmt.Errorf("flags_file is %s, but no variable there holds flags", path))
	}
	if command.Args == nil {
		command.Args = []string{"$" + extraArgs}
	}
	return command, err
}

// processBelow finds the kubelet that a wrapper has become or started, or returns 0.
func (k *Kubelet) processBelow(pid int) int {
	line, _ := k.host.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // there may be no such process
	if program, _, _ := strings.Cut(string(line), "\x00"); strings.HasPrefix(filepath.Base(program), "kubelet") && filepath.Ext(program) != ".sh" {
		return pid
	}
	children, _ := k.host.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", pid))
	for child := range strings.FieldsSeq(string(children)) {
		number, _ := strconv.Atoi(child)
		if found := k.processBelow(number); found != 0 {
			return found
		}
	}
	return 0
}

func (k *Kubelet) readFiles() error {
	exists := func(path string) bool {
		there, _ := k.host.Exists(path) // what we cannot reach, kubelet will complain of
		return there
	}
	kubeconfig := k.flags.get("kubeconfig")
	main := k.flags.get("config")
	k.joined, k.kubeadms = exists(kubeconfig), exists(KubeadmFlags)
	k.Configured = k.Version != "" && k.Program != "" && (main == "" || exists(main)) &&
		(kubeconfig == "" || k.joined || exists(k.flags.get("bootstrap-kubeconfig")))

	paths := []string{main}
	if dir := k.flags.get("config-dir"); dir != "" {
		names, _ := k.host.List(dir) // likewise
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return filepath.Ext(name) != ".conf" }) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	for _, path := range append(paths, InstanceConfig) {
		text, found, err := readOptional(k.host, path)
		c := config{path: path}
		if err == nil {
			err = yaml.Unmarshal([]byte(text), &c)
		}
		switch {
		case err != nil:
			return fmt.Errorf("read kubelet's configuration %s: %w", path, err)
		case found && path == InstanceConfig:
			k.instance = &c
		case found:
			k.configs = append(k.configs, c)
		}
	}
	text, _, err := readOptional(k.host, RetiredFlags)
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "--") {
			k.retired = append(k.retired, parseArgv([]string{strings.TrimSpace(line)})...)
		}
	}
	return err
}

// configured returns the value that the configuration files give a key. The last one counts.
func (k *Kubelet) configured(key func(config) string) (value string) {
	for _, c := range k.configs {
		value = cmp.Or(key(c), value)
	}
	return value
}

// CgroupDriver returns the driver that kubelet is set to, or "" if nothing has settled that yet.
func (k *Kubelet) CgroupDriver() string {
	driver := cmp.Or(k.flags.get("cgroup-driver"), k.configured(func(c config) string { return c.CgroupDriver }))
	if driver == "" && k.Configured {
		return "cgroupfs"
	}
	return driver
}

// HealthURL returns where kubelet says that it is well, or "" if it does not.
func (k *Kubelet) HealthURL() string {
	port := cmp.Or(k.flags.get("healthz-port"), k.configured(func(c config) string { return c.HealthzPort }), "10248")
	address := cmp.Or(k.flags.get("healthz-bind-address"), k.configured(func(c config) string { return c.HealthzHost }))
	if number, _ := strconv.Atoi(port); number <= 0 {
		return ""
	}
	if ip := net.ParseIP(address); ip == nil || ip.IsUnspecified() {
		address = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(address, port) + "/healthz"
}

// NodeName returns the name under which kubelet registers.
func (k *Kubelet) NodeName() string {
	name, _ := os.Hostname() // it cannot fail on Linux
	return strings.ToLower(cmp.Or(k.flags.get("hostname-override"), name))
}

// Wanted reports whether kubelet runs or tries to, so that a switch must end with it running.
func (k *Kubelet) Wanted() bool { return k.Configured && k.Unit.ActiveState != "inactive" }
