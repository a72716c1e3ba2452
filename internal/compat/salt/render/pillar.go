package render

import (
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// LoadPillar renders the pillar that some roots have for the minion, with extra on top of it.
func (m *Minion) LoadPillar(roots Roots, extra *jinja.Dict) {
	own := NewMinion(m.ctx, roots, m.Grains, m.Config, m.Host)
	// Only what the command line gives can be read while the rest is rendered, as in Salt.
	own.Pillar.Update(extra)
	loaded := map[string]bool{}
	names, hasTop := own.Top()
	if !hasTop && slices.ContainsFunc(roots.List(""), func(e Entry) bool { return strings.HasSuffix(e.Name, ".sls") }) {
		m.Add(diag.Warning, diag.Place{}, "The pillar has no top.sls", "So none of the files in "+strings.Join(roots, ", ")+" is read.")
	}
	for _, name := range names {
		own.mergePillar(m.Pillar, own.includePillar(name, SLS{}, nil, loaded))
	}
	own.mergePillar(m.Pillar, extra)
	for _, d := range own.Diagnostics {
		if d.File != "" {
			d.File = "pillar:" + d.File
		}
		m.Diagnostics = append(m.Diagnostics, d)
	}
	if external := m.Config.Get(jinja.Str("ext_pillar")); external != nil && jinja.Truth(external) {
		m.Refuse(diag.Place{}, "ext_pillar", "Only files of pillar are read.")
	}
}

func (m *Minion) mergePillar(into, later *jinja.Dict) {
	if strategy := jinja.Text(Traverse(m.Config, "pillar_source_merging_strategy", ":", jinja.None)); strategy == "overwrite" || strategy == "none" {
		into.Update(later)
	} else {
		merge(into, later, jinja.Truth(Traverse(m.Config, "pillar_merge_lists", ":", jinja.None)))
	}
}

func (m *Minion) includePillar(name *yaml11.Node, within SLS, defaults *jinja.Dict, loaded map[string]bool) *jinja.Dict {
	all := &jinja.Dict{}
	files := m.Roots.Expand(name.Str(), within)
	if files == nil {
		m.Add(diag.Error, name.Place, "There is no pillar "+name.Text, "It was looked for in "+strings.Join(m.Roots, ", ")+".")
	}
	for _, file := range files {
		if loaded[file.Name] {
			continue
		}
		loaded[file.Name] = true
		data := m.Render(file, defaults)
		for _, item := range data.Get("include").List() {
			var options *yaml11.Node
			if item.Is(yaml11.Map) && len(item.Pairs) == 1 {
				options = item.Pairs[0].Value
				item = item.Pairs[0].Key
			}
			given, _ := jinja.FromYAML(options.Get("defaults"), true).(*jinja.Dict)
			included := m.includePillar(item, file, given, loaded)
			for _, key := range slices.Backward(strings.FieldsFunc(options.Get("key").Str(), func(c rune) bool { return c == ':' })) {
				included = (&jinja.Dict{}).Put(key, included)
			}
			m.mergePillar(all, included)
		}
		// A file's own values win over those that it includes.
		if own, ok := jinja.FromYAML(data, true).(*jinja.Dict); ok {
			own.Delete(jinja.Str("include"))
			m.mergePillar(all, own)
		}
		// What is only included may be so again elsewhere, under another key.
		loaded[file.Name] = within.Name == ""
	}
	return all
}
