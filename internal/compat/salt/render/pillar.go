package render

import (
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// LoadPillar renders the pillar that some roots have for the minion, with extra on top of it. The roots are
// those of base. others and only are as for SetEnvironments.
func (m *Minion) LoadPillar(roots []string, others []Environment, only string, extra *jinja.Dict) {
	// The pillar has roots of its own, so another minion renders it.
	master := NewMinion(m.ctx, roots, m.Grains, m.Config, m.Host)
	master.SetEnvironments(others, only)
	master.isForPillar = true
	master.pillarRoots = master.Roots
	m.pillarRoots = master.Roots
	master.Secrets = m.Secrets
	defer m.ScrubFindings()
	if only != "" && only != Base && master.Roots.Dirs == nil && (roots != nil || others != nil) {
		m.Add(diag.Warning, diag.Place{}, "The pillar is empty", "It has no environment "+only+".")
	}
	master.Python = m.Python
	master.providePythonFunctions()
	defer func() { m.Python.sharedBy = nil }()
	// Only what the command line gives can be read while the rest is rendered, as in Salt.
	master.Pillar.Update(extra)
	loaded := map[SLS]bool{}
	names, hasTop := master.Top()
	if !hasTop && slices.ContainsFunc(master.Roots.List(""), func(e Entry) bool { return strings.HasSuffix(e.Name, ".sls") }) {
		m.Add(diag.Warning, diag.Place{}, "The pillar has no top.sls",
			"So none of the files in "+master.Roots.String()+" is read.")
	}
	for _, name := range names {
		leave := master.In(name.Environment)
		master.mergePillar(m.Pillar, master.includePillar(name.Name, SLS{}, nil, loaded))
		leave()
	}
	master.mergePillar(m.Pillar, extra)
	m.decryptPillar()
	for _, d := range master.Diagnostics {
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
	strategy := jinja.Text(m.option("pillar_source_merging_strategy"))
	if strategy == "overwrite" || strategy == "none" {
		into.Update(later)
	} else {
		merge(into, later, jinja.Truth(m.option("pillar_merge_lists")))
	}
}

// includePillar renders the pillar files that a name stands for. loaded has those that must not be read again.
func (m *Minion) includePillar(name *yaml11.Node, within SLS, defaults *jinja.Dict, loaded map[SLS]bool) *jinja.Dict {
	all := &jinja.Dict{}
	files := m.Roots.Expand(name.Str(), within)
	if files == nil {
		m.Add(diag.Error, name.Place, "There is no pillar "+name.Text, "It was looked for in "+m.Roots.String()+".")
	}
	for _, file := range files {
		if loaded[file] {
			continue
		}
		loaded[file] = true
		data := m.Render(file, defaults)
		for _, item := range data.Get("include").List() {
			m.mergePillar(all, m.includeItem(item, file, loaded))
		}
		// A file's own values win over those that it includes.
		if own, ok := jinja.FromYAML(data, true).(*jinja.Dict); ok {
			own.Delete(jinja.Str("include"))
			m.mergePillar(all, own)
		}
		// A file that the top file does not name may be included again, under another key.
		loaded[file] = within.Name == ""
	}
	return all
}

// includeItem renders an item of `include`: a name, or a mapping of a name to its key and its defaults.
func (m *Minion) includeItem(item *yaml11.Node, within SLS, loaded map[SLS]bool) *jinja.Dict {
	var options *yaml11.Node
	if item.Is(yaml11.Map) && len(item.Pairs) == 1 {
		options = item.Pairs[0].Value
		item = item.Pairs[0].Key
	}
	defaults, _ := jinja.FromYAML(options.Get("defaults"), true).(*jinja.Dict)
	included := m.includePillar(item, within, defaults, loaded)
	keys := strings.FieldsFunc(options.Get("key").Str(), func(c rune) bool { return c == ':' })
	for _, key := range slices.Backward(keys) {
		included = (&jinja.Dict{}).Put(key, included)
	}
	return included
}
