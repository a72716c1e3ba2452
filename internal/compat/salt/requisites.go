package salt

import (
	"cmp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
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
			s.borrow(other)
		}
	}
}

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

func (s *state) matching(module, pattern string, at diag.Place) (found []*state) {
	files := map[string]bool{}
	among := s.byName[pattern]
	if module == "sls" {
		if expanded := s.Roots.Expand(pattern, s.sls); strings.HasPrefix(pattern, ".") && len(expanded) == 1 {
			pattern = expanded[0].Name
		}
		for name := range s.includes {
			if name != "" && render.Glob(pattern, name) {
				s.within(name, files)
			}
		}
		if len(files) > 0 {
			// A file that includes this one's own would otherwise make it wait for its neighbours.
			return slices.DeleteFunc(slices.Clone(s.states), func(other *state) bool {
				return !files[other.sls.Name] || (other.sls == s.sls && !render.Glob(pattern, s.sls.Name))
			})
		}
		among = nil
	} else if strings.ContainsAny(pattern, "*?[") {
		among = s.states
	}
	for _, other := range among {
		if (module == "id" || module == other.module) && (pattern == other.id || pattern == other.name || render.Glob(pattern, other.id) || render.Glob(pattern, other.name)) {
			found = append(found, other)
		}
	}
	if found == nil && s.whole {
		var ids []string
		for _, other := range s.states {
			ids = append(ids, other.id)
		}
		detail := "No state of this run has that id or name." + diag.Suggest(pattern, ids)
		if other := s.byName[pattern]; module == "sls" {
			detail = "That SLS is not part of this run. Include it."
		} else if other != nil {
			detail = "That is a state of " + other[0].module + "."
		}
		s.Add(diag.Error, at, "The requisite "+module+": "+pattern+" is not found", detail)
	}
	return found
}

// schedule puts the states in the order in which they run, and has each follow the last before it with failhard.
func (t *translator) schedule(failhard bool) {
	before := map[*state][]*state{}
	for _, s := range t.states {
		for _, kind := range requisites {
			for _, other := range s.edges[kind] {
				if kind == "prereq" {
					before[other] = append(before[other], s)
				} else if kind != "listen" && kind != "use" {
					before[s] = append(before[s], other)
				}
			}
		}
	}
	var (
		visit func(s *state)
		hard  *state
	)
	seen := map[*state]bool{}
	visit = func(s *state) {
		if seen[s] {
			return
		}
		seen[s] = true
		for _, other := range before[s] {
			visit(other)
		}
		// One that is there for that failure still runs.
		s.turn = t.turns
		t.turns = t.turns + 1
		if hard != nil && !slices.Contains(s.edges["onfail"], hard) {
			s.depend("require", hard)
		}
		if s.flag("failhard", failhard) {
			hard = s
		}
	}
	for _, s := range t.states {
		visit(s)
	}
}

func references(lists ...[]*state) (refs []hcl.Expr) {
	for _, s := range slices.Concat(lists...) {
		for _, b := range s.blocks {
			refs = append(refs, b.Ref())
		}
	}
	return refs
}

// connect writes a state's edges, once all states have their blocks.
func (s *state) connect() {
	for _, kind := range []string{"watch_any", "onchanges_any"} {
		if len(s.edges[kind]) > 1 {
			s.warn(kind+" is stricter than in Salt", "The state is skipped if any of those fails.")
		}
		s.depend(strings.TrimSuffix(kind, "_any"), s.edges[kind]...)
	}
	edges := map[string][]hcl.Expr{}
	for kind, others := range s.edges {
		edges[kind] = references(others)
	}
	s.listen(edges)
	if s.onWatch != "watch" {
		as := cmp.Or(s.onWatch, "require")
		edges[as], edges["watch"] = append(edges[as], edges["watch"]...), nil
	}
	if all := s.edges["onfail_all"]; all != nil {
		edges["onchanges"] = append(edges["onchanges"], s.ifAllFail(all).Ref())
	}
	if all := s.edges["require_any"]; all != nil {
		failed := s.ifAllFail(all)
		edges["require"] = append(edges["require"], s.helper("assert", "require_any").Set("condition", "false").
			Set("message", hcl.Quote("all states of require_any have failed")).Set("onchanges", hcl.List(failed.Ref())).Ref())
	}
	if s.probe != nil {
		s.probe.Set("require", hcl.List(distinct(slices.Concat(edges["require"], edges["watch"], edges["onchanges"]))...))
	}
	for i, b := range s.blocks {
		if s.onWatch == "onchanges" && edges["onchanges"] == nil {
			b.Set("when", "false")
		}
		for _, kind := range []string{"require", "watch", "onchanges", "onfail", "prereq"} {
			own := edges[kind]
			if kind == "require" && i > 0 && (b.Type != "package" || s.blocks[i-1].Type != "package") {
				own = append(slices.Clip(own), s.blocks[i-1].Ref())
			}
			b.Set(kind, hcl.When(b.Get(kind) == "", hcl.List(distinct(own)...)))
		}
	}
}

func distinct(refs []hcl.Expr) (once []hcl.Expr) {
	seen := map[hcl.Expr]bool{}
	for _, ref := range refs {
		if !seen[ref] {
			seen[ref] = true
			once = append(once, ref)
		}
	}
	return once
}

// ifAllFail returns a block that changes only if each of some states has failed.
func (s *state) ifAllFail(all []*state) (last *hcl.Block) {
	for _, other := range all {
		b := s.helper("command", "without_"+other.id).Set("run", hcl.Texts("true")).Set("onfail", hcl.List(references([]*state{other})...))
		if last != nil {
			b.Set("onchanges", hcl.List(last.Ref()))
		}
		last = b
	}
	return last
}

// listen has a service watch what comes before it anyway. Anything else gets a second block, at the end.
func (s *state) listen(edges map[string][]hcl.Expr) {
	switch targets := s.edges["listen"]; {
	case targets == nil || s.blocks == nil:
	case s.onWatch == "watch" && !slices.ContainsFunc(targets, func(other *state) bool { return other.turn > s.turn }):
		edges["watch"] = append(edges["watch"], edges["listen"]...)
	case s.listener == nil:
		s.warn("listen does nothing for "+s.module+"."+s.function, "Only a running service and a command can react to a change.")
	default:
		twin := &state{translator: s.translator, declaration: s.declaration, name: s.name, turn: s.turns}
		twin.id = "listener_" + s.id
		twin.function = "mod_watch"
		twin.file = s.lastFile()
		s.listeners = append(s.listeners, twin)
		s.turns = s.turns + 1
		s.listener(twin).Set(map[bool]string{true: "watch", false: "onchanges"}[s.onWatch == "watch"], hcl.List(edges["listen"]...))
	}
}
