package cloudconfig

import (
	"cmp"
	"path"

	"go.yaml.in/yaml/v3"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/statedir"
)

// saltMinion sets up a minion. One that has no master needs no Salt, since trueup's salt-call applies its states.
func (t *translator) saltMinion() {
	step := t.step("salt_minion", Final)
	config := t.config.Get("salt_minion")
	if config == nil {
		return
	}
	dir := cmp.Or(config.Get("config_dir").Str(), "/etc/salt")
	name := cmp.Or(config.Get("pkg_name").Str(), "salt-minion")
	unit := cmp.Or(config.Get("service_name").Str(), "salt-minion")
	if config.Get("conf").Get("file_client").Str() != "local" {
		step.Add("package", name, "name", config.Place)
		files := t.minionFiles(step, config, dir)
		step.Add("service", unit, "name", config.Place).Set("enabled", "true").Set("watch", refs(files))
		return
	}
	files := t.minionFiles(step, config, dir)
	if t.hasProgram("salt-minion") {
		step.Add("service", unit, "name", config.Place).Set("ensure", `"stopped"`).Set("enabled", "false")
	}
	if t.Program != "" && !t.hasProgram("salt-call") { // later scripts count on the command
		step.Add("symlink", "/usr/local/bin/salt-call", "path", config.Place).Set("target", hcl.Quote(t.Program)).Set("makedirs", "true")
	}
	argv := hcl.Texts(cmp.Or(t.Program, "trueup"), "salt-call", "--local", "--config-dir", dir, "state.apply")
	run := t.command(step, "salt_call", config.Place, argv).Set("require", refs(files))
	if !t.Booting { // the run that calls it holds the lock on the usual state directory
		run.Set("env", hcl.Object(hcl.Field{Name: statedir.Variable, Value: `"/var/lib/trueup-salt-call"`}))
	}
}

func (t *translator) minionFiles(step *Step, config *yaml11.Node, dir string) (files []*hcl.Block) {
	add := func(name, text, mode string, from *yaml11.Node) {
		files = append(files, t.configFile(step, name, text, mode, from))
	}
	if conf := config.Get("conf"); conf.Given() {
		add(path.Join(dir, "minion"), asYAML(conf), "0644", conf)
	}
	if grains := config.Get("grains"); grains.Given() {
		add(path.Join(dir, "grains"), asYAML(grains), "0644", grains)
	}
	keys := path.Join(dir, "pki")
	if t.exists(keys + "/minion") {
		keys += "/minion"
	}
	keys = cmp.Or(config.Get("pki_dir").Str(), keys)
	public := config.Get("public_key")
	private := config.Get("private_key")
	if public.Given() && private.Given() {
		step.Add("directory", keys, "path", private.Place).Set("mode", `"0700"`).Set("makedirs", "true").Set("creates", hcl.Quote(keys))
		add(keys+"/minion.pub", public.Str(), "0644", public)
		add(keys+"/minion.pem", private.Str(), "0600", private)
	} else if half := cmp.Or(public, private); half.Given() {
		half.Errorf("It needs both public_key and private_key.")
	}
	return files
}

// asYAML returns a value as a document that YAML 1.1 reads to the same value.
func asYAML(n *yaml11.Node) string {
	text, err := yaml.Marshal(yamlNode(n.Take()))
	if err != nil {
		n.Errorf("It cannot be written as YAML: %v.", err)
	}
	return string(text)
}

func yamlNode(n *yaml11.Node) *yaml.Node {
	out := &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text}
	switch n.Kind {
	case yaml11.List:
		out.Kind = yaml.SequenceNode
	case yaml11.Map:
		out.Kind = yaml.MappingNode
	case yaml11.Null:
		out.Value = "null"
	case yaml11.String:
		if yaml11.Resolve(n.Text) != yaml11.String {
			out.Style = yaml.DoubleQuotedStyle
		}
	default:
	}
	for _, item := range n.Items {
		out.Content = append(out.Content, yamlNode(item))
	}
	for _, pair := range n.Pairs {
		out.Content = append(out.Content, yamlNode(pair.Key), yamlNode(pair.Value))
	}
	return out
}
