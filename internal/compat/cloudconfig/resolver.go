package cloudconfig

import (
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

func (t *translator) resolvConf() {
	step := t.step("resolv_conf", Network)
	config := t.config.Get("resolv_conf")
	manage := t.config.Get("manage_resolv_conf")
	switch {
	case manage.Flag(false) && config.Given():
		t.unlessInvalid(step, func() {
			step.Add("file", "/etc/resolv.conf", "path", config.Place).
				Set("content", hcl.Script(t.resolvConfText(config))).
				Set("mode", `"0644"`).
				Set("follow", "true").
				Set("makedirs", "true")
		})
	case manage.Flag(false):
		manage.Note(diag.Warning, "manage_resolv_conf is not carried out", "It needs resolv_conf.")
	case config.Given() && manage == nil:
		config.Take().Note(diag.Warning, "resolv_conf is not carried out", "It needs manage_resolv_conf: true.")
	default:
		config.Take()
	}
}

func (t *translator) resolvConfText(config *yaml11.Node) string {
	text := "# Written at first boot, since manage_resolv_conf is true.\n"
	variables := &jinja.Dict{}
	add := func(keyword string, words ...string) {
		if line := oneLine(words...); line != "" {
			text += keyword + " " + line + "\n"
		}
	}
	list := func(key string) []string {
		words := config.Get(key).Strs()
		if words != nil {
			variables.Put(key, jinja.Strs(words...))
		}
		return words
	}
	for _, server := range list("nameservers") {
		add("nameserver", server)
	}
	add("search", list("searchdomains")...)
	if domain := config.Get("domain").Str(); domain != "" {
		variables.Put("domain", jinja.Str(domain))
		add("domain", domain)
	}
	add("sortlist", list("sortlist")...)

	var flags, settings []string
	options := &jinja.Dict{}
	for _, option := range config.Get("options").Entries() {
		if !option.Value.Is(yaml11.Bool) {
			settings = append(settings, option.Key.Text+":"+option.Value.Str())
			options.Put(option.Key.Text, jinja.Str(option.Value.Str()))
		} else if option.Value.Flag(false) {
			flags = append(flags, option.Key.Text)
		}
	}
	slices.Sort(settings)
	add("options", slices.Concat(flags, settings)...)
	variables.Put("flags", jinja.Strs(flags...)).Put("options", options)
	if own, found := t.renderImageTemplate("resolv.conf", variables); found {
		return strings.TrimSuffix(own, "\n") + "\n"
	}
	return text
}
