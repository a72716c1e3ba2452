package salt

import (
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

var (
	// reversible are the requisites that have an _in form.
	reversible = []string{"require", "watch", "onchanges", "onfail", "prereq", "listen", "use"}
	// requisites are in the order in which Salt runs what they name.
	requisites = []string{
		"require", "require_any", "watch", "watch_any", "prereq", "onfail", "onfail_any", "onfail_all", "onchanges", "onchanges_any", "listen", "use",
	}
)

func isRequisite(name string) bool {
	return slices.Contains(requisites, name) || slices.Contains(reversible, strings.TrimSuffix(name, "_in"))
}

// link finds the states that each state's requisites mean.
func (t *translator) link() {
	t.byName = map[string][]*state{}
	t.bySLS = map[string][]*state{}
	t.selections = map[selector]selection{}
	t.slsGroups = map[string]*state{}
	t.othersOf = map[neighbourhood]*state{}
	t.reversed = map[reversal]*state{}
	t.links = map[link]bool{}
	for _, s := range t.states {
		for _, key := range slices.Compact([]string{s.id, s.name}) {
			t.byName[key] = append(t.byName[key], s)
		}
		t.bySLS[s.sls.Name] = append(t.bySLS[s.sls.Name], s)
	}
	for _, s := range t.states {
		for _, kind := range requisites {
			s.depend(kind, s.targets(kind)...)
		}
		for _, kind := range reversible {
			for _, other := range s.targets(kind + "_in") {
				s.precede(kind, other)
			}
		}
	}
	for _, s := range t.states {
		if s.lostRequisites != nil { // it fails whatever the others come to
			clear(s.edges)
		}
	}
	// What a state has only inherited is not passed on.
	written := map[*state][]yaml11.Pair{}
	for _, s := range t.states {
		written[s] = s.args.Pairs
	}
	for _, s := range t.states {
		for _, other := range s.edges["use"] {
			s.inheritArguments(written[other])
		}
	}
}

// link is an edge between two states.
type link struct {
	from, to *state
	kind     string
}

// depend adds edges of some kind. It leaves out those that exist, and one to the state itself.
func (s *state) depend(kind string, others ...*state) {
	if kind == "onfail_any" {
		kind = "onfail"
	}
	if !slices.Contains(groupable, kind) {
		others = ungroup(others...)
	}
	for _, other := range others {
		if edge := (link{from: s, to: other, kind: kind}); other != s && !s.links[edge] {
			s.links[edge] = true
			s.edges[kind] = append(s.edges[kind], other)
			other.countUser()
		}
	}
}

// reversal is a group as the target of a requisite such as require_in.
type reversal struct {
	kind   string
	target *state
}

// precede makes a state, or each of a group, depend on s. All that precede one group form a group themselves.
func (s *state) precede(kind string, target *state) {
	earlier := s
	if target.group != nil && slices.Contains(groupable, kind) {
		key := reversal{kind: kind, target: target}
		if known := s.reversed[key]; known != nil {
			known.group.add(s)
			return
		}
		earlier = s.newGroup(kind+"_in_"+strings.TrimPrefix(target.id, "all_of_"), target.at, s)
		s.reversed[key] = earlier
	}
	for _, other := range ungroup(target) {
		other.depend(kind, earlier)
	}
}

// targets returns the states and groups that the items of a requisite name. An item without a module is an id.
func (s *state) targets(kind string) (found []*state) {
	for _, item := range s.arg(kind).Take().List() {
		pairs := item.Pairs
		if !item.Is(yaml11.Map) && item.Given() {
			pairs = []yaml11.Pair{{Key: item.Like(yaml11.String, "id"), Value: item}}
		}
		for _, pair := range pairs {
			module, _, _ := strings.Cut(pair.Key.Text, ".")
			for _, pattern := range pair.Value.Strs() {
				isReversed := strings.HasSuffix(kind, "_in")
				mayLack := strings.HasPrefix(kind, "use") || (module == "sls" && isReversed) || (!item.Is(yaml11.Map) && (isReversed || kind == "listen"))
				if mayLack && !strings.HasPrefix(pattern, ".") && s.selected(selector{module: module, pattern: pattern}, item.Place).group == nil {
					s.Add(diag.Warning, item.Place, kind+" of "+pattern+" does nothing, as in Salt", s.notFoundHint(pattern))
					continue
				}
				found = append(found, s.matching(kind, module, pattern, item.Place)...)
			}
		}
	}
	return found
}

// matching returns what one item of a requisite names, and records an error if that is nothing.
func (s *state) matching(kind, module, pattern string, at diag.Place) []*state {
	if module == "sls" && strings.HasPrefix(pattern, ".") {
		if expanded := s.Roots.In(s.sls.Environment).Expand(pattern, s.sls); len(expanded) == 1 {
			pattern = expanded[0].Name
		}
	}
	found := s.selected(selector{module: module, pattern: pattern}, at)
	switch {
	case found.group == nil:
		s.reportNotFound(kind, module, pattern, at)
		return nil
	case module == "sls" && found.holds(s) && !render.Glob(pattern, s.sls.Name):
		return s.withoutNeighbours(found.group)
	case found.holds(s):
		return ungroup(found.group)
	}
	return found.group.unlessEmpty()
}

func (t *translator) selected(item selector, at diag.Place) selection {
	found, known := t.selections[item]
	if known {
		return found
	}
	if item.module == "sls" {
		found = t.selectSLS(item.pattern, at)
	} else {
		found = t.selectNamed(item, at)
	}
	t.selections[item] = found
	return found
}

// neighbourhood is a group as the states of one SLS see it.
type neighbourhood struct {
	group *state
	sls   string
}

// withoutNeighbours is for a required SLS that includes the state's own. The state must not wait for its neighbours.
func (s *state) withoutNeighbours(g *state) []*state {
	key := neighbourhood{group: g, sls: s.sls.Name}
	if s.othersOf[key] == nil {
		others := slices.DeleteFunc(ungroup(g), func(other *state) bool { return other.sls.Name == s.sls.Name })
		s.othersOf[key] = s.newGroup(strings.TrimPrefix(g.id, "all_of_"), g.at, others...)
	}
	return s.othersOf[key].unlessEmpty()
}

func (s *state) reportNotFound(kind, module, pattern string, at diag.Place) {
	if !s.complete {
		return
	}
	hint := "That SLS is not part of this run. Include it."
	if module != "sls" {
		hint = s.notFoundHint(pattern)
	}
	s.Add(diag.Error, at, "The requisite "+module+": "+pattern+" is not found", hint)
	if last := len(s.Diagnostics) - 1; s.here && kind != "listen" && !strings.HasSuffix(kind, "_in") {
		s.lostRequisites = append(s.lostRequisites, errorLine(s.Diagnostics[last]))
		s.Diagnostics = s.Diagnostics[:last]
	}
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

// keepOnly leaves the states of one id, and those that must run before them.
func (t *translator) keepOnly(id string) {
	before := t.predecessors()
	kept := map[*state]bool{}
	var keep func(all []*state)
	keep = func(all []*state) {
		for _, s := range ungroup(all...) {
			if !kept[s] {
				kept[s] = true
				keep(before[s])
				keep(s.edges["prereq"])
			}
		}
	}
	keep(slices.DeleteFunc(slices.Clone(t.byName[id]), func(s *state) bool { return s.id != id }))
	if len(kept) == 0 && t.complete {
		t.Add(diag.Error, diag.Place{}, "There is no id "+id, t.notFoundHint(id))
	}
	t.states = slices.DeleteFunc(t.states, func(s *state) bool { return !kept[s] })
	for _, s := range t.states {
		delete(s.edges, "listen")
	}
}

// schedule puts the states in the order of the run. To carry out failhard, it makes each state
// require the last one before it that has that flag.
func (t *translator) schedule(failhard bool) {
	before := t.predecessors()
	isTest := jinja.Truth(render.Traverse(t.Config, "test", ":", jinja.None))
	seen := map[*state]bool{}
	var lastFailhard *state
	var visit func(all ...*state)
	visit = func(all ...*state) {
		for _, s := range all {
			if seen[s] {
				continue
			}
			seen[s] = true
			if s.group != nil {
				visit(s.group.members...)
				continue
			}
			visit(before[s]...)
			// Whether a state is about to change can be told only once its own requisites have run.
			for _, target := range s.edges["prereq"] {
				visit(slices.DeleteFunc(slices.Clone(before[target]), func(other *state) bool { return slices.Contains(other.edges["prereq"], target) })...)
			}
			s.position = t.nextPosition
			t.nextPosition++
			if lastFailhard != nil {
				s.depend("require", lastFailhard)
			}
			s.stopsRun = s.flag("failhard", failhard) && !isTest
			if s.stopsRun {
				lastFailhard = s
			}
		}
	}
	visit(t.states...)
	slices.SortFunc(t.states, func(a, b *state) int { return a.position - b.position })
}
