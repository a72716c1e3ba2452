package cloudconfig

import (
	"bytes"
	"errors"
	"runtime"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// InstanceData is what cloud-init has in instance-data.json, and gives to templates.
func (in Input) InstanceData() *jinja.Dict {
	optional := func(text string) jinja.Value {
		if text == "" {
			return jinja.None
		}
		return jinja.Str(text)
	}
	v1 := &jinja.Dict{}
	short, _ := splitHostname(in.Hostname)
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	for _, field := range [][2]string{
		{"instance_id", in.InstanceID}, {"local_hostname", short}, {"cloud_name", in.Provider}, {"cloud_id", in.Provider},
		{"platform", strings.Replace(in.Provider, "aws", "ec2", 1)}, {"region", in.Region}, {"availability_zone", in.Zone},
		{"distro", in.OS.ID}, {"variant", in.OS.ID}, {"distro_release", in.OS.Codename}, {"distro_version", in.OS.Version}, {"machine", machine},
	} {
		v1.Put(field[0], optional(field[1]))
	}
	v1.Put("public_ssh_keys", jinja.Strs(in.Keys...))
	meta, ok := jinja.FromYAML(new(yaml11.Findings).Parse(yaml11.Source{Text: in.MetaData}), false).(*jinja.Dict)
	if !ok {
		meta = &jinja.Dict{}
	}
	for _, field := range [][2]string{{"instance-id", in.InstanceID}, {"local-hostname", in.Hostname}, {"hostname", in.Hostname}} {
		if meta.Get(jinja.Str(field[0])) == nil && field[1] != "" {
			meta.Put(field[0], jinja.Str(field[1]))
		}
	}
	return (&jinja.Dict{}).Put("v1", v1).Put("ds", (&jinja.Dict{}).Put("meta_data", meta))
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
		if alias := jinja.Str(strings.NewReplacer("-", "_", ".", "_").Replace(jinja.Text(key))); d.Get(alias) == nil {
			d.Set(alias, value)
		}
	}
}

func (t *translator) takeTemplate(all *parts, p part, text []byte) error {
	if sniff(text) == "jinja2" {
		// A comment takes the header's place, so the lines keep their numbers.
		start := bytes.Index(text, []byte("##"))
		_, rest, _ := bytes.Cut(text[start:], []byte("\n"))
		text = bytes.Join([][]byte{[]byte("{#"), text[:start], []byte("#}\n"), rest}, nil)
	}
	if !t.Booting {
		t.Add(diag.Warning, p.place(), "The template is filled in with this machine's data", "That is its host name, and what its last boot has learnt. A boot has the platform's.")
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
