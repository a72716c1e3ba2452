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
	// Configured means that it has the files that it needs to start. Under kubeadm it has not
	// until the node joins.
	Configured bool

	start
	host *host.Reader
	// wrapped means that the unit starts something else, so its flags cannot be traced.
	wrapped bool
	// flagsFile is the file for flags that have no place yet, if the user has named one.
	flagsFile string
	// configs are its configuration files, of which a later one overrides an earlier.
	configs []config
	// instance is the InstanceConfig, if there is one.
	instance *config
	// retired is what RetiredFlags holds.
	retired flags
	// joined means that it has its kubeconfig, and byKubeadm that KubeadmFlags exists.
	joined, byKubeadm bool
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
	isDebian, _ := h.Exists("/etc/debian_version")
	hasSysconfig, _ := h.Exists("/etc/sysconfig")
	if hasSysconfig && !isDebian {
		return "/etc/sysconfig/kubelet"
	}
	return "/etc/default/kubelet"
}

// Read looks at the kubelet that a unit starts. flagsFile, if set, is an environment file that holds its flags.
func Read(ctx context.Context, h *host.Reader, unit, flagsFile string) (*Kubelet, error) {
	k := &Kubelet{host: h, flagsFile: flagsFile}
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
	case name == "." && k.Unit.Name != "kubelet.service": // "." is the base of no program at all
		// The name may be misspelt. Going on as if the node had no kubelet would reconfigure the
		// runtime under the real one.
		return nil, fmt.Errorf("there is no unit %s", k.Unit.Name)
	case name == "hyperkube":
		program = append(program, "kubelet")
	case !strings.HasPrefix(name, "kubelet"):
		program = []string{"kubelet"}
		sourced = command.Program != ""
		command, err = k.assumeCommand(command)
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

// ReadAgain looks at the same kubelet as it is now.
func (k *Kubelet) ReadAgain(ctx context.Context) (*Kubelet, error) {
	return Read(ctx, k.host, k.Unit.Name, k.flagsFile)
}

// assumeCommand stands in for a unit that is missing, or that runs a wrapper: the flags are in the file
// that the user has named, or else where the packages will look for them.
func (k *Kubelet) assumeCommand(actual systemd.Command) (systemd.Command, error) {
	hasWrapper := actual.Program != ""
	k.wrapped = hasWrapper && k.flagsFile == ""
	path := cmp.Or(k.flagsFile, DefaultsFile(k.host))
	text, _, err := readOptional(k.host, path)
	if err != nil {
		return systemd.Command{}, err
	}
	args := flagVariables(systemd.Environment{Text: text, Sourced: hasWrapper})
	if args == nil && hasWrapper && k.flagsFile != "" {
		return systemd.Command{}, fmt.Errorf("flags_file is %s, but no variable there holds flags", path)
	}
	if args == nil {
		args = []string{"$" + extraArgs}
	}
	return systemd.Command{Program: actual.Program, Args: args, PID: k.processBelow(actual.PID), EnvironmentFiles: []string{path}}, nil
}

// flagVariables returns, each as $NAME, the variables that hold flags or are empty and named for them.
func flagVariables(file systemd.Environment) []string {
	var found []string
	values, names := file.Parse()
	for _, name := range names {
		value := values[name]
		if strings.HasPrefix(strings.TrimSpace(value), "-") || (value == "" && strings.HasSuffix(name, "ARGS")) {
			found = append(found, "$"+name)
		}
	}
	return found
}

// processBelow finds the kubelet that a wrapper has become or started, or returns 0.
func (k *Kubelet) processBelow(pid int) int {
	line, _ := k.host.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // there may be no such process
	program, _, _ := strings.Cut(string(line), "\x00")
	if strings.HasPrefix(filepath.Base(program), "kubelet") && filepath.Ext(program) != ".sh" {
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

// readFiles reads the files that the flags name, and those that kubeadm and we keep beside them.
func (k *Kubelet) readFiles() error {
	k.joined = k.exists(k.flags.get("kubeconfig"))
	k.byKubeadm = k.exists(KubeadmFlags)
	hasConfig := k.flags.get("config") == "" || k.exists(k.flags.get("config"))
	hasKubeconfig := k.flags.get("kubeconfig") == "" || k.joined || k.exists(k.flags.get("bootstrap-kubeconfig"))
	k.Configured = k.Version != "" && k.Program != "" && hasConfig && hasKubeconfig

	for _, path := range append(k.configPaths(), InstanceConfig) {
		c, err := readConfig(k.host, path)
		switch {
		case err != nil:
			return fmt.Errorf("read kubelet's configuration %s: %w", path, err)
		case path == InstanceConfig:
			k.instance = c
		case c != nil:
			k.configs = append(k.configs, *c)
		}
	}
	text, _, err := readOptional(k.host, RetiredFlags)
	if err != nil {
		return err
	}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "--") {
			k.retired = append(k.retired, parseArgument(strings.TrimSpace(line)))
		}
	}
	return nil
}

// exists takes a file that cannot be reached for a missing one. kubelet itself will complain of it.
func (k *Kubelet) exists(path string) bool {
	there, _ := k.host.Exists(path)
	return there
}

// configPaths returns the main configuration file, and then its drop-ins.
func (k *Kubelet) configPaths() []string {
	paths := []string{k.flags.get("config")}
	dir := k.flags.get("config-dir")
	if dir == "" {
		return paths
	}
	names, _ := k.host.List(dir) // kubelet complains of a directory that cannot be read
	for _, name := range names {
		if filepath.Ext(name) == ".conf" {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// readConfig returns nil if the file is missing.
func readConfig(h *host.Reader, path string) (*config, error) {
	text, found, err := readOptional(h, path)
	if err != nil || !found {
		return nil, err
	}
	c := &config{path: path}
	if err := yaml.Unmarshal([]byte(text), c); err != nil {
		return nil, err
	}
	return c, nil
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

// HealthURL returns the URL of kubelet's health check, or "" if that is turned off.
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
