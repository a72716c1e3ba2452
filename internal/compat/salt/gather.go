package salt

import (
	"cmp"
	"slices"
	"strings"

	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// declaration is one function under one id, as an SLS has it.
type declaration struct {
	id, module, function string
	sls                  render.SLS
	at                   diag.Place
	// args is a mapping.
	args *yaml11.Node
}

// high is all that some SLS files declare, with what they include.
type high struct {
	*render.Minion
	declared []*declaration
	ids      map[string][]*declaration
	// includes has the names that each SLS includes.
	includes             map[string][]string
	extensions           []*declaration
	excludedID, excluded []string
}

// gather renders the tree's states. What is wrong is among the minion's findings.
func (t Tree) gather(m *render.Minion) *high {
	h := &high{Minion: m, ids: map[string][]*declaration{}, includes: map[string][]string{}, excluded: t.Exclude}
	if m.Roots == nil {
		m.Add(diag.Error, diag.Place{}, "No file root", "There is no /srv/salt, and the minion's configuration names no other. Give --file-root.")
		return h
	}
	if m.Roots.List("_grains") != nil {
		m.Add(diag.Warning, diag.Place{}, "The grains of _grains are missing", "They are Python. Put their values in the file grains of the minion's configuration.")
	}
	for _, name := range t.SLS {
		h.include(name, diag.Place{}, render.SLS{})
	}
	if t.SLS == nil {
		names, found := m.Top()
		if !found {
			m.Add(diag.Error, diag.Place{}, "No top file", "There is no top.sls in "+strings.Join(m.Roots, ", ")+". Add one, or name the SLS files.")
		} else if names == nil && !diag.HasErrors(m.Diagnostics) {
			m.Add(diag.Error, diag.Place{File: "top.sls", Line: 1}, "No states for "+m.ID(), "No target of the top file matches this minion.")
		}
		for _, name := range names {
			h.include(name.Str(), name.Place, render.SLS{})
		}
	}
	for _, extension := range h.extensions {
		h.extend(extension)
	}
	h.declared = slices.DeleteFunc(h.declared, func(d *declaration) bool {
		return slices.Contains(h.excludedID, d.id) || slices.ContainsFunc(h.excluded, func(glob string) bool { return render.Glob(glob, d.sls.Name) })
	})
	return h
}

func (h *high) include(name string, at diag.Place, within render.SLS) {
	files := h.Roots.Expand(name, within)
	if files == nil {
		var known []string
		for _, sls := range h.Roots.Expand("*", render.SLS{}) {
			known = append(known, sls.Name)
		}
		h.Add(diag.Error, at, "There is no SLS "+name, "It was looked for in "+strings.Join(h.Roots, ", ")+"."+diag.Suggest(name, known))
	}
	for _, sls := range files {
		h.includes[within.Name] = append(h.includes[within.Name], sls.Name)
		if _, seen := h.includes[sls.Name]; !seen {
			h.includes[sls.Name] = nil
			h.read(sls)
		}
	}
}

// read takes an SLS in. What it includes comes before its own states, wherever that is written.
func (h *high) read(sls render.SLS) {
	data := h.Render(sls, nil)
	if data.Given() && !data.Is(yaml11.Map) {
		h.Add(diag.Error, data.Place, "Invalid SLS "+sls.Name, "It must be a mapping of ids to states.")
		return
	}
	for _, item := range data.Get("include").List() {
		if item.Is(yaml11.Map) && len(item.Pairs) == 1 && item.Pairs[0].Key.Text == "base" {
			item = item.Pairs[0].Value
		} else if item.Is(yaml11.Map) {
			h.Refuse(item.Place, "An include from another environment", "There is only base.")
			continue
		}
		h.include(item.Str(), item.Place, sls)
	}
	for _, item := range data.Get("exclude").List() {
		if item.Is(yaml11.Map) {
			h.excludedID = append(h.excludedID, item.Get("id").Strs()...)
			item = item.Get("sls")
		}
		h.excluded = append(h.excluded, item.Strs()...)
	}
	for _, pair := range data.Get("extend").Entries() {
		h.extensions = append(h.extensions, h.declarations(pair, sls)...)
	}
	for _, pair := range data.Entries() {
		id := pair.Key.Text
		if id == "include" || id == "exclude" || id == "extend" {
			continue
		}
		if first := h.ids[id]; first != nil {
			h.Diagnostics = append(h.Diagnostics, diag.Diagnostic{
				Severity: diag.Error, Summary: "The id " + id + " is declared twice", Place: pair.Key.Place, Related: []diag.Place{first[0].at},
			})
			continue
		}
		for _, d := range h.declarations(pair, sls) {
			h.declare(d)
		}
	}
}

func (h *high) declare(d *declaration) {
	if d.function == "" {
		h.Add(diag.Error, d.at, "The state "+d.id+" has no function", "Write it as "+d.module+".FUNCTION, with its arguments in a list below.")
		return
	}
	h.declared = append(h.declared, d)
	h.ids[d.id] = append(h.ids[d.id], d)
}

// declarations reads what stands below an id.
func (h *high) declarations(id yaml11.Pair, sls render.SLS) (all []*declaration) {
	body := []yaml11.Pair{{Key: id.Value}}
	if id.Value.Is(yaml11.Map) {
		body = id.Value.Pairs
	} else if !id.Value.Is(yaml11.String) {
		h.Add(diag.Error, id.Key.Place, "Invalid state "+id.Key.Text, "Below an id must stand a function, such as pkg.installed.")
		return nil
	}
	for _, pair := range body {
		d := &declaration{id: id.Key.Text, sls: sls, at: pair.Key.Place, args: pair.Key.Like(yaml11.Map, "")}
		d.module, d.function, _ = strings.Cut(pair.Key.Text, ".")
		switch {
		case slices.ContainsFunc(all, func(other *declaration) bool { return other.module == d.module }):
			h.Add(diag.Error, d.at, "The id "+d.id+" has two states of "+d.module, "Give each an id of its own.")
		case pair.Value.Given() && !pair.Value.Is(yaml11.List):
			h.Add(diag.Error, d.at, "Invalid arguments of "+pair.Key.Text, `They must be a list, with "- " before each.`)
		default:
			all = append(all, d)
			d.function = cmp.Or(h.arguments(d.args, pair.Value), d.function)
		}
	}
	return all
}

// arguments puts a list of them in a mapping, and returns the word among them that names a function.
func (h *high) arguments(into, list *yaml11.Node) (function string) {
	for _, item := range list.List() {
		if (item.Is(yaml11.String) && strings.ContainsAny(item.Text, ": ")) || item.Is(yaml11.List) {
			h.Add(diag.Error, item.Place, "Invalid argument", `Each is written as "- name: value", with a space after the colon.`)
		} else if item.Is(yaml11.String) {
			function = item.Text
		}
		for _, arg := range item.Pairs {
			setArgument(into, arg.Key.Text, arg.Value)
		}
	}
	return function
}

// setArgument replaces an argument, or adds to it if it is a requisite.
func setArgument(args *yaml11.Node, name string, value *yaml11.Node) {
	if old := args.Get(name); isRequisite(name) && old.Given() && value.Given() {
		both := old.Like(yaml11.List, "")
		both.Items = slices.Concat(old.List(), value.List())
		value = both
	}
	value.Path = name
	args.Set(name, value)
}

func (h *high) extend(extension *declaration) {
	among := h.ids[extension.id]
	if among == nil { // it may be meant by its name
		among = slices.DeleteFunc(slices.Clone(h.declared), func(d *declaration) bool {
			return d.module != extension.module || !d.args.Get("name").Is(yaml11.String) || d.args.Get("name").Text != extension.id
		})
	}
	i := slices.IndexFunc(among, func(d *declaration) bool { return d.module == extension.module })
	switch {
	case len(among) == 0 && diag.HasErrors(h.Diagnostics): // its SLS may be one that has failed
	case len(among) == 0:
		h.Add(diag.Error, extension.at, "Cannot extend "+extension.id, "No SLS of this run declares that id. Include the one that does.")
	case i < 0:
		h.declare(extension)
	default:
		among[i].function = cmp.Or(extension.function, among[i].function)
		for _, arg := range extension.args.Pairs {
			setArgument(among[i].args, arg.Key.Text, arg.Value)
			if arg.Key.Text == "name" {
				among[i].args.Set("names", arg.Value.Like(yaml11.Null, ""))
			}
		}
	}
}

// within adds to found an SLS's name, and those of all that it includes.
func (h *high) within(name string, found map[string]bool) {
	if !found[name] {
		found[name] = true
		for _, included := range h.includes[name] {
			h.within(included, found)
		}
	}
}
