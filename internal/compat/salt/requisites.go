package salt

import (
	"slices"
	"strings"

	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

var (
	// reversible are the requisites that have an _in form.
	reversible = []string{"require", "watch", "onchanges", "onfail", "prereq", "listen", "use"}
	requisites = slices.Concat(reversible, []string{"require_any", "watch_any", "onchanges_any", "onfail_any", "onfail_all"})
)

func isRequisite(name string) bool {
	return slices.Contains(requisites, name) || slices.Contains(reversible, strings.TrimSuffix(name, "_in"))
}

// link finds the states that each state's requisites mean.
func (t *translator) link() {
	t.byName = map[string][]*state{}
	for _, s := range t.states {
		for _, key := range slices.Compact([]string{s.id, s.name}) {
			t.byName[key] = append(t.byName[key], s)
		}
	}
	for _, s := range t.states {
		for _, kind := range requisites {
			s.depend(kind, s.targets(s.arg(kind))...)
		}
		for _, kind := range reversible {
			for _, other := range s.targets(s.arg(kind + "_in")) {
				other.depend(kind, s)
			}
		}
	}
	for _, s := range t.states {
		for _, other := range s.edges["use"] {
			s.inheritArguments(other)
		}
	}
}

// depend adds edges of some kind. It leaves out those that exist, and one to the state itself.
func (s *state) depend(kind string, others ...*state) {
	if kind == "onfail_any" {
		kind = "onfail"
	}
	for _, other := range others {
		if other != s && !slices.Contains(s.edges[kind], other) {
			s.edges[kind] = append(s.edges[kind], other)
		}
	}
}

// targets returns the states that the items of a requisite name. An item without a module is an id.
func (s *state) targets(list *yaml11.Node) (found []*state) {
	for _, item := range list.Take().List() {
		pairs := item.Pairs
		if !item.Is(yaml11.Map) && item.Given() {
			pairs = []yaml11.Pair{{Key: item.Like(yaml11.String, "id"), Value: item}}
		}
		for _, pair := range pairs {
			module, _, _ := strings.Cut(pair.Key.Text, ".")
			for _, pattern := range pair.Value.Strs() {
				found = append(found, s.matching(module, pattern, item.Place)...)
			}
		}
	}
	return found
}

// matching returns the states that one item of a requisite names, and records an error if there are none.
func (s *state) matching(module, pattern string, at diag.Place) []*state {
	if module == "sls" {
		return s.statesOfSLS(pattern, at)
	}
	candidates := s.byName[pattern]
	if strings.ContainsAny(pattern, "*?[") {
		candidates = s.states
	}
	var found []*state
	for _, other := range candidates {
		if (module == "id" || module == other.module) && other.isNamedBy(pattern) {
			found = append(found, other)
		}
	}
	if found == nil && s.complete {
		s.Add(diag.Error, at, "The requisite "+module+": "+pattern+" is not found", s.notFoundHint(pattern))
	}
	return found
}

func (s *state) isNamedBy(pattern string) bool {
	return pattern == s.id || pattern == s.name || render.Glob(pattern, s.id) || render.Glob(pattern, s.name)
}

func (t *translator) notFoundHint(name string) string {
	if others := t.byName[name]; others != nil {
		return "That is a state of " + others[0].module + "."
	}
	var ids []string
	for _, s := range t.states {
		ids = append(ids, s.id)
	}
	return "No state of this run has that id or name." + diag.Suggest(name, ids)
}

// statesOfSLS returns the states of the SLS files that match a pattern, and of all that those include.
func (s *state) statesOfSLS(pattern string, at diag.Place) []*state {
	if strings.HasPrefix(pattern, ".") {
		if expanded := s.Roots.Expand(pattern, s.sls); len(expanded) == 1 {
			pattern = expanded[0].Name
		}
	}
	files := map[string]bool{}
	for name := range s.includes {
		if name != "" && render.Glob(pattern, name) {
			s.collectIncludes(name, files)
		}
	}
	if len(files) == 0 && s.complete {
		s.Add(diag.Error, at, "The requisite sls: "+pattern+" is not found", "That SLS is not part of this run. Include it.")
	}
	// If the required SLS includes this state's own, the state must not wait for its neighbours.
	namesOwnSLS := render.Glob(pattern, s.sls.Name)
	var found []*state
	for _, other := range s.states {
		if files[other.sls.Name] && (other.sls != s.sls || namesOwnSLS) {
			found = append(found, other)
		}
	}
	return found
}

// predecessors returns the states that must run before each state.
func (t *translator) predecessors() map[*state][]*state {
	before := map[*state][]*state{}
	for _, s := range t.states {
		for _, kind := range requisites {
			for _, other := range s.edges[kind] {
				switch kind {
				case "listen", "use": // these say nothing about order
				case "prereq":
					before[other] = append(before[other], s)
				default:
					before[s] = append(before[s], other)
				}
			}
		}
	}
	return before
}

// schedule gives each state its position in the run. To carry out failhard, it makes each state
// require the last one before it that has that flag.
func (t *translator) schedule(failhard bool) {
	before := t.predecessors()
	seen := map[*state]bool{}
	var lastFailhard *state
	var visit func(s *state)
	visit = func(s *state) {
		if seen[s] {
			return
		}
		seen[s] = true
		for _, other := range before[s] {
			visit(other)
		}
		s.position = t.nextPosition
		t.nextPosition++
		// A state that handles that very failure must still run.
		if lastFailhard != nil && !slices.Contains(s.edges["onfail"], lastFailhard) {
			s.depend("require", lastFailhard)
		}
		if s.flag("failhard", failhard) {
			lastFailhard = s
		}
	}
	for _, s := range t.states {
		visit(s)
	}
}
