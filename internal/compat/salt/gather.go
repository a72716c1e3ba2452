package salt

import (
	"cmp"
	"slices"
	"strings"

	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// declaration is a state as an SLS declares it: one function under one id, before `names` is expanded.
type declaration struct {
	id, module, function string
	sls                  render.SLS
	at                   diag.Place
	// args maps each argument's name to its value.
	args *yaml11.Node
}

// highState is what some SLS files declare, with all that they include. The name is Salt's.
type highState struct {
	*render.Minion
	declared []*declaration
	ids      map[string][]*declaration
	// includes has the names that each SLS includes.
	includes   map[string][]string
	read       map[render.SLS]bool
	extensions []*declaration
	// excludedIDs and excludedSLS are left out of the run. The latter are globs.
	excludedIDs, excludedSLS []string
}

// gather renders the tree's states. It records problems in the minion's findings.
func (t Tree) gather(m *render.Minion) *highState {
	h := &highState{
		Minion:      m,
		ids:         map[string][]*declaration{},
		includes:    map[string][]string{},
		excludedSLS: t.Exclude,
		read:        map[render.SLS]bool{},
	}
	if t.States != "" {
		h.readData(m.Parse(yaml11.Source{Name: "state.single", Text: []byte(t.States)}), render.SLS{})
		return h
	}
	defer m.ScrubFindings()
	if m.Roots.Dirs == nil && t.Environments == nil && m.Roots.Environment() == render.Base {
		m.Add(diag.Error, diag.Place{}, "No file root",
			"There is no /srv/salt, and the minion's configuration names no other. Give --file-root.")
		return h
	}
	if t.SLS == nil {
		h.includeTop()
	}
	for _, name := range t.SLS {
		h.include("", name, diag.Place{}, render.SLS{})
	}
	for _, extension := range h.extensions {
		h.extend(extension)
	}
	h.declared = slices.DeleteFunc(h.declared, h.isExcluded)
	return h
}

func (h *highState) includeTop() {
	names, found := h.Top()
	if !found {
		h.Add(diag.Error, diag.Place{}, "No top file",
			"There is no top.sls in "+h.Roots.String()+". Add one, or name the SLS files.")
		return
	}
	if names == nil && !diag.HasErrors(h.Diagnostics) {
		h.Add(diag.Error, diag.Place{File: "top.sls", Line: 1}, "No states for "+h.ID(),
			"No target of the top file matches this minion.")
	}
	for _, name := range names {
		h.include(name.Environment, name.Name.Str(), name.Name.Place, render.SLS{})
	}
}

func (h *highState) isExcluded(d *declaration) bool {
	return slices.Contains(h.excludedIDs, d.id) ||
		slices.ContainsFunc(h.excludedSLS, func(glob string) bool { return render.Glob(glob, d.sls.Name) })
}

// include reads the SLS files that a name stands for, unless they have been read already.
func (h *highState) include(environment, name string, at diag.Place, within render.SLS) {
	defer h.In(environment)()
	files := h.Roots.Expand(name, within)
	if files == nil {
		var known []string
		for _, sls := range h.Roots.Expand("*", render.SLS{}) {
			known = append(known, sls.Name)
		}
		h.Add(diag.Error, at, "There is no SLS "+name,
			"It was looked for in "+h.Roots.String()+"."+diag.Suggest(name, known))
	}
	for _, sls := range files {
		h.includes[within.Name] = append(h.includes[within.Name], sls.Name)
		if !h.read[sls] {
			h.read[sls] = true
			h.includes[sls.Name] = slices.Clip(h.includes[sls.Name]) // it counts as included even if it includes nothing
			h.readData(h.Render(sls, nil), sls)
		}
	}
}

// readData adds the declarations of an SLS. What it includes comes before its own states, wherever that is written.
func (h *highState) readData(data *yaml11.Node, sls render.SLS) {
	if data.Given() && !data.Is(yaml11.Map) {
		h.Add(diag.Error, data.Place, "Invalid SLS "+sls.Name, "It must be a mapping of ids to states.")
		return
	}
	// Its extensions come before theirs, so an included SLS has the last word.
	for _, pair := range data.Get("extend").Entries() {
		h.extensions = append(h.extensions, h.declarations(pair, sls)...)
	}
	for _, item := range data.Get("include").List() {
		h.readInclude(item, sls)
	}
	for _, item := range data.Get("exclude").List() {
		if item.Is(yaml11.Map) {
			h.excludedIDs = append(h.excludedIDs, item.Get("id").Strs()...)
			item = item.Get("sls")
		}
		h.excludedSLS = append(h.excludedSLS, item.Strs()...)
	}
	for _, pair := range data.Entries() {
		id := pair.Key.Text
		if id == "include" || id == "exclude" || id == "extend" {
			continue
		}
		if first := h.ids[id]; first != nil {
			h.Diagnostics = append(h.Diagnostics, diag.Diagnostic{
				Severity: diag.Error,
				Summary:  "The id " + id + " is declared twice",
				Place:    pair.Key.Place,
				Related:  []diag.Place{first[0].at},
			})
			continue
		}
		for _, d := range h.declarations(pair, sls) {
			h.declare(d)
		}
	}
}

// readInclude follows an item of `include`, which is a name or a mapping of an environment to a name.
func (h *highState) readInclude(item *yaml11.Node, within render.SLS) {
	environment := within.Environment
	if item.Is(yaml11.Map) && len(item.Pairs) == 1 {
		environment = item.Pairs[0].Key.Text
		item = item.Pairs[0].Value
	}
	h.include(environment, item.Str(), item.Place, within)
}

// declare adds a declaration, which must have a function by now.
func (h *highState) declare(d *declaration) {
	if d.function == "" {
		h.Add(diag.Error, d.at, "The state "+d.id+" has no function",
			"Write it as "+d.module+".FUNCTION, with its arguments in a list below.")
		return
	}
	h.declared = append(h.declared, d)
	h.ids[d.id] = append(h.ids[d.id], d)
}

// declarations reads what stands below an id.
func (h *highState) declarations(id yaml11.Pair, sls render.SLS) (all []*declaration) {
	var body []yaml11.Pair
	switch {
	case id.Value.Is(yaml11.Map):
		// Salt moves those that are written as module.function behind the others.
		isDotted := func(pair yaml11.Pair) int { return min(strings.Count(pair.Key.Text, "."), 1) }
		body = slices.SortedStableFunc(slices.Values(id.Value.Pairs), func(a, b yaml11.Pair) int { return isDotted(a) - isDotted(b) })
	case id.Value.Is(yaml11.String): // a function without arguments
		body = []yaml11.Pair{{Key: id.Value}}
	default:
		h.Add(diag.Error, id.Key.Place, "Invalid state "+id.Key.Text, "Below an id must stand a function, such as pkg.installed.")
		return nil
	}
	for _, pair := range body {
		d := &declaration{id: id.Key.Text, sls: sls, at: pair.Key.Place, args: pair.Key.Like(yaml11.Map, "")}
		d.module, d.function, _ = strings.Cut(pair.Key.Text, ".")
		switch {
		case slices.ContainsFunc(all, func(other *declaration) bool { return other.module == d.module }):
			h.Add(diag.Error, d.at, "The id "+d.id+" has two states of "+d.module, "Give each an id of its own.")
		case pair.Key.Text == "require" || pair.Key.Text == "watch":
			h.Add(diag.Warning, d.at, "This "+d.module+" has no effect", "It stands beside the function, where Salt ignores it. Move it among the arguments.")
		case pair.Value.Given() && !pair.Value.Is(yaml11.List):
			h.Add(diag.Error, d.at, "Invalid arguments of "+pair.Key.Text, `They must be a list, with "- " before each.`)
		default:
			if function := h.readArguments(d.args, pair.Value); function != "" {
				d.function = function
			}
			all = append(all, d)
		}
	}
	return all
}

// readArguments copies a list of arguments into a mapping. A bare word in the list names the state's
// function, and is returned.
func (h *highState) readArguments(into, list *yaml11.Node) (function string) {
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

// extend applies an entry of `extend` to the declaration that has its id, or else its name.
func (h *highState) extend(extension *declaration) {
	candidates := h.ids[extension.id]
	if candidates == nil {
		candidates = h.withName(extension.module, extension.id)
	}
	if candidates == nil {
		if !diag.HasErrors(h.Diagnostics) { // otherwise the id may be in an SLS that has failed
			h.Add(diag.Error, extension.at, "Cannot extend "+extension.id,
				"No SLS of this run declares that id. Include the one that does.")
		}
		return
	}
	i := slices.IndexFunc(candidates, func(d *declaration) bool { return d.module == extension.module })
	if i < 0 {
		h.declare(extension)
		return
	}
	target := candidates[i]
	target.function = cmp.Or(extension.function, target.function)
	for _, arg := range extension.args.Pairs {
		setArgument(target.args, arg.Key.Text, arg.Value)
		if arg.Key.Text == "name" {
			target.args.Set("names", arg.Value.Like(yaml11.Null, ""))
		}
	}
}

// withName returns the declarations of a module whose name argument is the given one.
func (h *highState) withName(module, name string) (found []*declaration) {
	for _, d := range h.declared {
		if d.module != module {
			continue
		}
		if given := d.args.Get("name"); given.Is(yaml11.String) && given.Text == name {
			found = append(found, d)
		}
	}
	return found
}

// collectIncludes adds to found an SLS's name, and those of all that it includes.
func (h *highState) collectIncludes(name string, found map[string]bool) {
	if !found[name] {
		found[name] = true
		for _, included := range h.includes[name] {
			h.collectIncludes(included, found)
		}
	}
}
