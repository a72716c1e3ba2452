package cloudconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang/lazy"
)

// machineNames has what uname calls each of Go's architectures.
var machineNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// InstanceData returns what cloud-init has in instance-data.json, and gives to templates.
func (in Input) InstanceData() *jinja.Dict {
	ds := (&jinja.Dict{}).Put("meta_data", in.metaData())
	image, ok := jinja.FromYAML(ImageConfig(in.Root, &yaml11.Findings{}), false).(*jinja.Dict)
	if !ok {
		image = &jinja.Dict{}
	}
	return (&jinja.Dict{}).Put("v1", in.standardData()).Put("ds", ds).Put("merged_system_cfg", image).Put("merged_cfg", image)
}

// standardData returns the keys that are the same on every platform. One that is not known is None.
func (in Input) standardData() *jinja.Dict {
	v1 := &jinja.Dict{}
	put := func(key, text string) {
		if text == "" {
			v1.Put(key, jinja.None)
		} else {
			v1.Put(key, jinja.Str(text))
		}
	}
	short, _ := splitHostname(in.Hostname)
	put("instance_id", in.InstanceID)
	put("local_hostname", short)
	put("cloud_name", in.Provider)
	put("cloud_id", in.Provider)
	put("platform", strings.Replace(in.Provider, "aws", "ec2", 1))
	put("region", in.Region)
	put("availability_zone", in.Zone)
	put("distro", in.OS.ID)
	put("variant", in.OS.ID)
	put("distro_release", in.OS.Codename)
	put("distro_version", in.OS.Version)
	put("machine", machineNames[runtime.GOARCH])
	return v1.Put("public_ssh_keys", jinja.Strs(in.Keys...))
}

// metaNode returns the platform's own data. No fault that is found in it is reported.
func (in Input) metaNode() *yaml11.Node {
	return (&yaml11.Findings{}).Parse(yaml11.Source{Text: in.MetaData})
}

// metaData returns the platform's own data, with the id and the host name added if it lacks them.
func (in Input) metaData() *jinja.Dict {
	meta, ok := jinja.FromYAML(in.metaNode(), false).(*jinja.Dict)
	if !ok {
		meta = &jinja.Dict{}
	}
	putDefault := func(key, text string) {
		if meta.Get(jinja.Str(key)) == nil && text != "" {
			meta.Put(key, jinja.Str(text))
		}
	}
	putDefault("instance-id", in.InstanceID)
	putDefault("local-hostname", in.Hostname)
	putDefault("hostname", in.Hostname)
	return meta
}

// Variables is InstanceData with the short names that templates and queries may use.
func Variables(data *jinja.Dict) *jinja.Dict {
	addAliases(data)
	v1, _ := data.Get(jinja.Str("v1")).(*jinja.Dict)
	return (&jinja.Dict{}).Update(v1).Update(data)
}

// addAliases lets local-hostname be written as local_hostname.
func addAliases(d *jinja.Dict) {
	for key, value := range d.All() {
		if inner, ok := value.(*jinja.Dict); ok {
			addAliases(inner)
		}
		alias := jinja.Str(strings.NewReplacer("-", "_", ".", "_").Replace(jinja.Text(key)))
		if d.Get(alias) == nil {
			d.Set(alias, value)
		}
	}
}

// missingData starts the warning about a name that a template uses and the instance data lacks.
const missingData = "The instance data has no "

// renderJinja fills in a template. After an error, which is among the findings, it returns nil.
func (t *translator) renderJinja(name string, text []byte, variables *jinja.Dict) *jinja.Output {
	if sniff(text) == "jinja2" {
		// A comment takes the header's place, so the lines keep their numbers.
		start := bytes.Index(text, []byte("##"))
		_, rest, _ := bytes.Cut(text[start:], []byte("\n"))
		text = fmt.Appendf(nil, "{#%s#}\n%s", text[:start], rest)
	}
	env := &jinja.Env{Globals: variables, Spacing: jinja.Spacing{TrimBlocks: true}}
	env.Lenient = func(name string) string {
		t.Add(diag.Warning, env.Here(), missingData+name, "It is written as CI_MISSING_JINJA_VAR/"+name+".")
		return "CI_MISSING_JINJA_VAR/" + name
	}
	out, err := env.Render(name, string(text), nil)
	if err != nil {
		t.Add(diag.Error, err.Place, "Invalid template", err.Problem)
		return nil
	}
	return out
}

// basicVariable matches $name and ${name}, which is all that a template has unless its first line says Jinja.
var basicVariable = lazy.Regexp(`\$\{\w+\}|\$\w+`)

// renderFile fills in the template of a file, such as /etc/hosts, and reports whether it is valid.
func (t *translator) renderFile(name, text string, variables *jinja.Dict) (string, bool) {
	if sniff([]byte(text)) == "jinja2" {
		out := t.renderJinja(name, []byte(text), variables)
		if out == nil {
			return "", false
		}
		return out.String(), true
	}
	if first, rest, _ := strings.Cut(text, "\n"); strings.ReplaceAll(first, " ", "") == "##template:basic" {
		text = rest
	}
	return basicVariable().ReplaceAllStringFunc(text, func(word string) string {
		if value := variables.Get(jinja.Str(strings.Trim(word, "${}"))); value != nil {
			return jinja.Text(value)
		}
		return word
	}), true
}

// renderImageTemplate fills in one of the templates in /etc/cloud/templates. It reports false if the image has
// none of that name, or if that is not valid.
func (t *translator) renderImageTemplate(name string, variables *jinja.Dict) (string, bool) {
	dir := t.config.Get("system_info").Get("paths").Get("templates_dir").Str()
	file := path.Join(cmp.Or(dir, "/etc/cloud/templates"), name+".tmpl")
	if !t.exists(file) {
		return "", false
	}
	return t.renderFile(file, t.readFile(file), variables)
}

func (t *translator) takeTemplate(all *parts, p part, text []byte) error {
	if !t.Booting {
		t.Add(diag.Warning, p.place(), "The template is filled in with this machine's data",
			"That is its host name, and what its last boot has learnt. A boot has the platform's.")
	}
	out := t.renderJinja(p.name, text, Variables(t.InstanceData()))
	if out == nil {
		return nil
	}
	p.body = []byte(out.String())
	p.kind = ""
	p.locate = out.Locate
	if sniff(p.body) == "" && strings.TrimSpace(out.String()) != "" {
		return errors.New("the line after ## template: jinja does not say what it is; put #cloud-config or #!/bin/sh there")
	}
	return t.takeApart(all, p)
}
