package salt

import (
	"maps"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/salt/render"
	"trueup/internal/diag"
)

// One requisite can name many states, such as all of an SLS. If many states have that requisite, an
// edge from each to each would take quadratic time and memory. So those that are named form a group, which
// stands among the edges as one state, and where that pays it becomes one block that joins them.

// maxSpared is how many edges a block must spare for a group to become one. Small trees get none.
const maxSpared = 200

// groupable are the requisites that mean the same for a group as for each of its members.
var groupable = []string{"require", "watch", "onchanges"}

// group is what a state has if it only stands for others.
type group struct {
	// members are states, or further groups.
	members []*state
	// users counts the states and groups that name it.
	users int
	// refs has what stands for the members in each of HCL's kinds of edge.
	refs map[string][]hcl.Expr
}

func (t *translator) newGroup(name string, at diag.Place, members ...*state) *state {
	g := &state{translator: t, group: &group{refs: map[string][]hcl.Expr{}}}
	g.id = "all_of_" + name
	g.at = at
	g.group.add(members...)
	return g
}

func (g *group) add(members ...*state) {
	for _, member := range members {
		if member.group == nil || member.group.members != nil {
			member.countUser()
			g.members = append(g.members, member)
		}
	}
}

// unlessEmpty returns a group as a list, which has nothing if the group has no members.
func (s *state) unlessEmpty() []*state {
	if s.group.members == nil {
		return nil
	}
	return []*state{s}
}

func (s *state) countUser() {
	if s.group != nil {
		s.group.users++
	}
}

// ungroup returns the states that some states and groups stand for, each once.
func ungroup(all ...*state) (states []*state) {
	seen := map[*state]bool{}
	var visit func(all []*state)
	visit = func(all []*state) {
		for _, s := range all {
			if seen[s] {
				continue
			}
			seen[s] = true
			if s.group == nil {
				states = append(states, s)
			} else {
				visit(s.group.members)
			}
		}
	}
	visit(all)
	return states
}

// referTo returns what stands for some states and groups in one of the state's edges of a kind.
func (s *state) referTo(kind string, others []*state) (refs []hcl.Expr) {
	for _, other := range others {
		if other.group == nil {
			refs = append(refs, references(other)...)
			continue
		}
		if other.group.refs[kind] == nil {
			other.group.refs[kind] = s.join(kind, other)
		}
		refs = append(refs, other.group.refs[kind]...)
	}
	return refs
}

// join returns references to a group's members, or to a new block that fails or changes if one of them does.
func (s *state) join(kind string, g *state) []hcl.Expr {
	refs := distinct(s.referTo(kind, g.group.members))
	if (g.group.users-1)*(len(refs)-1) <= maxSpared {
		return refs
	}
	if kind == "require" {
		b := s.file.Add("assert", g.id, "", g.at).Set("condition", "true").Set("require", hcl.List(refs...))
		return []hcl.Expr{b.Ref()}
	}
	b := s.file.Add("command", g.id, "", g.at).Set("run", hcl.Texts("true")).Set("onchanges", hcl.List(refs...))
	return []hcl.Expr{b.Ref()}
}

// selector is an item of a requisite, such as {"sls", "nginx"}.
type selector struct{ module, pattern string }

// selection is what a selector names.
type selection struct {
	// group is nil if it names nothing.
	group *state
	// holds reports whether a state is among them.
	holds func(*state) bool
}

// selectNamed finds the states of a module, or with "id" of any, that have a matching id or name.
func (t *translator) selectNamed(item selector, at diag.Place) selection {
	matches := render.Globber(item.pattern)
	holds := func(s *state) bool {
		isNamed := item.pattern == s.id || item.pattern == s.name || matches(s.id) || matches(s.name)
		return isNamed && (item.module == "id" || item.module == s.module)
	}
	candidates := t.byName[item.pattern]
	if isPattern(item.pattern) {
		candidates = t.states
	}
	found := slices.DeleteFunc(slices.Clone(candidates), func(s *state) bool { return !holds(s) })
	if len(found) == 0 {
		return selection{}
	}
	return selection{group: t.newGroup(item.pattern, at, found...), holds: holds}
}

func isPattern(text string) bool { return strings.ContainsAny(text, "*?[") }

// selectSLS finds the states of the SLS files that match a pattern, and of all that those include.
func (t *translator) selectSLS(pattern string, at diag.Place) selection {
	names := []string{pattern}
	if isPattern(pattern) {
		names = slices.Sorted(maps.Keys(t.includes))
	}
	matches := render.Globber(pattern)
	names = slices.DeleteFunc(names, func(name string) bool {
		_, exists := t.includes[name]
		return name == "" || !exists || !matches(name)
	})
	if len(names) == 0 {
		return selection{}
	}
	// Whether it holds one SLS is mostly asked for each state of that in a row.
	var asked *string
	var answer bool
	holds := func(s *state) bool {
		if asked == nil || *asked != s.sls.Name {
			asked = &s.sls.Name
			answer = t.reach(names...)[s.sls.Name]
		}
		return answer
	}
	if len(names) == 1 {
		return selection{group: t.groupOfSLS(names[0], at), holds: holds}
	}
	all := t.newGroup(pattern, at)
	for _, name := range names {
		all.group.add(t.groupOfSLS(name, at))
	}
	return selection{group: all, holds: holds}
}

// reach returns the names of some SLS files, and of all that they include.
func (t *translator) reach(names ...string) map[string]bool {
	found := map[string]bool{}
	for _, name := range names {
		t.collectIncludes(name, found)
	}
	return found
}

// groupOfSLS returns the group of an SLS's states, and the groups of those that it includes. No group
// may hold itself, so an SLS in a circle of includes has all their states as its own.
func (t *translator) groupOfSLS(name string, at diag.Place) *state {
	if g := t.slsGroups[name]; g != nil {
		return g
	}
	g := t.newGroup(name, at)
	t.slsGroups[name] = g
	if included := t.reach(t.includes[name]...); included[name] {
		g.group.add(slices.DeleteFunc(slices.Clone(t.states), func(s *state) bool { return !included[s.sls.Name] })...)
		return g
	}
	for _, included := range t.includes[name] {
		g.group.add(t.groupOfSLS(included, at))
	}
	g.group.add(t.bySLS[name]...)
	return g
}
