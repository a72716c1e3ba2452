// Package containerdhcl describes a node's containerd as a call of builtin/containerd.
package containerdhcl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/pelletier/go-toml/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/clients/containerd"
	"trueup/internal/host"
)

// Describe returns the module block for this node. It has no credential: those stay on the node, where a takeover keeps them.
func Describe(ctx context.Context, h *host.Reader) (string, error) {
	if err := containerd.CheckNotEmbedded(h); err != nil {
		return "", err
	}
	d, err := containerd.Find(ctx, h)
	if err != nil {
		return "", err
	}
	if d.Program == "" {
		return "", errors.New("this machine has no containerd")
	}
	settings, err := d.Chosen(ctx)
	if err != nil {
		return "", err
	}
	b := &block{inputs: containerd.Settings{}, settings: settings}
	if err := b.addInstall(ctx, d); err != nil {
		return "", err
	}
	release, _ := d.Release(ctx) // Chosen has asked for it
	b.leaveOutSecrets(release)
	if !settings[containerd.HostsDirs].IsEmpty() {
		b.addMirrors(h, settings.HostsDirs()[0])
	}
	b.addInputs(release)
	return b.text()
}

// block is the module block. Its inputs are kept as TOML, and settings are those that have yet to get a place in them.
type block struct {
	inputs, settings containerd.Settings
	notes            []string
}

func (b *block) addInstall(ctx context.Context, d *containerd.Daemon) error {
	name, err := d.Package(ctx)
	switch dir := filepath.Dir(d.Program); {
	case name == "" || (dir != "/usr/bin" && dir != "/usr/sbin"):
		b.inputs["install"] = containerd.ValueOf("none")
	case name != "containerd":
		b.inputs["package"] = containerd.ValueOf(name)
	}
	return err
}

func (b *block) leaveOutSecrets(r containerd.Release) {
	for _, key := range b.settings.Keys() {
		if b.settings.IsSecret(key) {
			b.notes = append(b.notes, key.For(r).String()+" stays on the node. Declare it from a sensitive variable.")
			delete(b.settings, key)
		}
	}
}

// mirrorKeys are those of a hosts.toml that a mirror has under the same name.
var mirrorKeys = []containerd.Key{"ca", "capabilities", "override_path", "skip_verify"}

func (b *block) addMirrors(h *host.Reader, root string) {
	names, _ := h.List(root) // there may be no such directory
	for _, name := range names {
		path := filepath.Join(root, name, "hosts.toml")
		data, _ := h.ReadFile(path) // a directory may hold only certificates
		hosts, err := containerd.ParseHosts(string(data))
		isWhole := err == nil && len(hosts.Server) == 0
		var mirrors []string
		for _, m := range hosts.Mirrors {
			if containerd.HasCredential(m.URL) {
				isWhole = false
				break // those after it would get ahead of it
			}
			fields := []string{"url = " + string(containerd.ValueOf(m.URL))}
			for _, key := range m.Settings.Within(mirrorKeys...).Keys() {
				fields = append(fields, fmt.Sprintf("%s = %s", key, m.Settings[key]))
			}
			isWhole = isWhole && len(fields) > len(m.Settings)
			mirrors = append(mirrors, "{"+strings.Join(fields, ", ")+"}")
		}
		if mirrors != nil {
			b.inputs[containerd.KeyOf("registry_mirrors", containerd.RegistryOf(name))] = containerd.Value("[" + strings.Join(mirrors, ", ") + "]")
		}
		if !isWhole {
			b.notes = append(b.notes, path+" says more than this, which stays on the node.")
		}
	}
}

var (
	inputOf = map[containerd.Key]containerd.Key{
		containerd.Root: "root", containerd.State: "state", containerd.Address: "address", containerd.LogLevel: "log_level",
		containerd.SandboxImage: "sandbox_image", containerd.Snapshotter: "snapshotter", containerd.DefaultHandler: "default_runtime",
		containerd.CNIConfDir: containerd.KeyOf("cni", "conf_dir"),
	}
	handlerKeys = []string{"base_runtime_spec", "container_annotations", "options", "pod_annotations", "runtime_path", "runtime_type", "snapshotter"}
)

func (b *block) addInputs(r containerd.Release) {
	s := b.settings
	driver := s[containerd.RuncDriver]
	b.inputs["cgroup_driver"] = containerd.ValueOf(s.Within(containerd.RuncDriver).Driver())
	for _, name := range s.Tables(containerd.Handlers) {
		if key := containerd.Handlers.In(name, "options", "SystemdCgroup"); s[key] == driver {
			delete(s, key)
		}
	}
	if name := s.Get(containerd.DefaultHandler); name == "runc" || !slices.Contains(s.Tables(containerd.Handlers), name) {
		delete(s, containerd.DefaultHandler)
	}
	if dirs := s.List(containerd.CNIBinDirs); len(dirs) == 1 {
		b.inputs[containerd.KeyOf("cni", "bin_dir")] = containerd.ValueOf(dirs[0])
		delete(s, containerd.CNIBinDirs)
	}
	if s[containerd.NRIDisabled] == "false" {
		b.inputs[containerd.KeyOf("nri", "enabled")] = "true"
	}
	delete(s, containerd.NRIDisabled)
	if dirs := s.HostsDirs(); len(dirs) > 1 || dirs[0] == containerd.DefaultHosts {
		delete(s, containerd.HostsDirs)
	}
	if !s[containerd.Imports].IsEmpty() && r.Schema() == 2 {
		b.notes = append(b.notes, "Its imports, "+string(s[containerd.Imports])+", stay on the node.")
		delete(s, containerd.Imports)
	}
	inHandlers := s.Below(containerd.Handlers)
	maps.DeleteFunc(inHandlers, func(key containerd.Key, _ containerd.Value) bool {
		return !slices.Contains(handlerKeys, key.Names()[1])
	})
	for key, value := range inHandlers {
		b.inputs[containerd.Key("runtimes").In(string(key))] = value
		delete(s, containerd.Handlers.In(string(key)))
	}
	for key, input := range inputOf {
		if !s[key].IsEmpty() {
			b.inputs[input] = s[key]
		}
		delete(s, key)
	}
	for key, value := range s.For(r) {
		if key != containerd.Version {
			b.inputs[containerd.Key("config_additions").In(string(key))] = value
		}
	}
}

func (b *block) text() (string, error) {
	var inputs map[string]any
	if err := toml.Unmarshal([]byte(b.inputs.Text()), &inputs); err != nil {
		return "", err
	}
	data, err := json.Marshal(inputs)
	var all ctyjson.SimpleJSONValue
	if err := errors.Join(err, all.UnmarshalJSON(data)); err != nil {
		return "", err
	}
	file := hclwrite.NewEmptyFile()
	body := file.Body().AppendNewBlock("module", []string{"containerd"}).Body()
	body.SetAttributeValue("source", cty.StringVal("builtin/containerd"))
	for _, isPlain := range []bool{true, false} {
		for name, value := range all.Elements() {
			if value.Type().IsPrimitiveType() != isPlain {
				continue
			}
			if !isPlain {
				body.AppendNewline()
			}
			body.SetAttributeValue(name.AsString(), value)
		}
	}
	var notes strings.Builder
	for _, note := range b.notes {
		notes.WriteString("# " + strings.ReplaceAll(note, "\n", " ") + "\n")
	}
	return notes.String() + string(file.Bytes()), nil
}
