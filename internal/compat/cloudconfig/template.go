package cloudconfig

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// machineNames has what uname calls each of Go's architectures.
var machineNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// InstanceData returns what cloud-init has in instance-data.json, and gives to templates.
func (in Input) InstanceData() *jinja.Dict {
	ds := (&jinja.Dict{}).Put("meta_data", in.metaData())
	return (&jinja.Dict{}).Put("v1", in.standardData()).Put("ds", ds)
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

// metaData returns the platform's own data, with the id and the host name added if it lacks them.
func (in Input) metaData() *jinja.Dict {
	var ignored yaml11.Findings
	meta, ok := jinja.FromYAML(ignored.Parse(yaml11.Source{Text: in.MetaData}), false).(*jinja.Dict)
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

func (t *translator) takeTemplate(all *parts, p part, text []byte) error {
	if sniff(text) == "jinja2" {
		// A comment takes the header's place, so the lines keep their numbers.
		start := bytes.Index(text, []byte("##"))
		_, rest, _ := bytes.Cut(text[start:], []byte("\n"))
		text = fmt.Appendf(nil, "{#%s#}\n%s", text[:start], rest)
	}
	if !t.Booting {
		t.Add(diag.Warning, p.place(), "The template is filled in with this machine's data",
			"That is its host name, and what its last boot has learnt. A boot has the platform's.")
	}
	env := &jinja.Env{Globals: Variables(t.InstanceData()), TrimBlocks: true}
	env.Lenient = func(name string) string {
		t.Add(diag.Warning, env.Here(), "The instance data has no "+name, "It is written as CI_MISSING_JINJA_VAR/"+name+".")
		return "CI_MISSING_JINJA_VAR/" + name
	}
	out, err := env.Render(p.name, string(text), nil)
	if err != nil {
		t.Add(diag.Error, err.Place, "Invalid template", err.Problem)
		return nil //nolint:nilerr // it is among the findings
	}
	p.body = []byte(out.String())
	p.kind = ""
	p.locate = out.Locate
	if sniff(p.body) == "" {
		return errors.New("the line after ## template: jinja does not say what it is; put #cloud-config or #!/bin/sh there")
	}
	return t.takeApart(all, p)
}
