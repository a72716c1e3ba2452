package salt

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

// references returns a reference to each block of some states.
func references(states ...*state) (refs []hcl.Expr) {
	for _, s := range states {
		for _, b := range s.blocks {
			refs = append(refs, b.Ref())
		}
	}
	return refs
}

// connect writes a state's requisites into its blocks, once all states have their blocks.
func (s *state) connect() {
	edges := s.blockEdges()
	if s.probe != nil {
		all := slices.Concat(edges["require"], edges["watch"], edges["onchanges"])
		s.probe.Set("require", hcl.List(distinct(all)...))
	}
	for i, b := range s.blocks {
		if s.watchAs == "onchanges" && edges["onchanges"] == nil { // it waits for nothing, so it never runs
			b.Set("when", "false")
		}
		for _, kind := range []string{"require", "watch", "onchanges", "onfail", "prereq"} {
			refs := edges[kind]
			if kind == "require" && s.followsPreviousBlock(i) {
				refs = append(slices.Clip(refs), s.blocks[i-1].Ref())
			}
			if b.Get(kind) == "" {
				b.Set(kind, hcl.List(distinct(refs)...))
			}
		}
	}
}

// followsPreviousBlock reports whether a block requires the one before it. Packages do not require
// each other, so that they can be installed together.
func (s *state) followsPreviousBlock(i int) bool {
	return i > 0 && (s.blocks[i].Type != "package" || s.blocks[i-1].Type != "package")
}

// blockEdges returns the references for each of HCL's kinds of edge. It adds helper blocks for the
// requisites that HCL lacks.
func (s *state) blockEdges() map[string][]hcl.Expr {
	for _, kind := range []string{"watch_any", "onchanges_any"} {
		if len(s.edges[kind]) > 1 {
			s.warn(kind+" is stricter than in Salt", "The state is skipped if any of those fails.")
		}
		s.depend(strings.TrimSuffix(kind, "_any"), s.edges[kind]...)
	}
	edges := map[string][]hcl.Expr{}
	for _, kind := range slices.Sorted(maps.Keys(s.edges)) {
		others := s.edges[kind]
		if kind == "watch" {
			kind = cmp.Or(s.watchAs, "require")
		}
		edges[kind] = append(edges[kind], s.referTo(kind, others)...)
	}
	s.listen(edges)
	if others := s.edges["onfail_all"]; others != nil {
		edges["onchanges"] = append(edges["onchanges"], s.ifAllFail(others).Ref())
	}
	if others := s.edges["require_any"]; others != nil {
		allFailed := s.ifAllFail(others)
		check := s.addHelper("assert", "require_any").
			Set("condition", "false").
			Set("message", hcl.Quote("all states of require_any have failed")).
			Set("onchanges", hcl.List(allFailed.Ref()))
		edges["require"] = append(edges["require"], check.Ref())
	}
	return edges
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
		b := s.addHelper("command", "without_"+other.id).
			Set("run", hcl.Texts("true")).
			Set("onfail", hcl.List(references(other)...))
		if last != nil {
			b.Set("onchanges", hcl.List(last.Ref()))
		}
		last = b
	}
	return last
}

// listen carries out the requisite of that name. A service that runs after all of its targets simply
// watches them. Any other state gets a listener at the end of the run.
func (s *state) listen(edges map[string][]hcl.Expr) {
	targets := s.edges["listen"]
	if targets == nil || s.blocks == nil {
		return
	}
	runsLater := func(other *state) bool { return other.position > s.position }
	switch {
	case s.watchAs == "watch" && !slices.ContainsFunc(targets, runsLater):
		edges["watch"] = append(edges["watch"], edges["listen"]...)
	case s.listener == nil:
		s.warn("listen does nothing for "+s.fullName(), "Only a running service and a command can react to a change.")
	case s.watchAs == "watch":
		s.addListener().Set("watch", hcl.List(edges["listen"]...))
	default:
		s.addListener().Set("onchanges", hcl.List(edges["listen"]...))
	}
}

// addListener adds a copy of the state at the end of the run, named as in Salt, and returns its block.
func (s *state) addListener() *hcl.Block {
	if s.listenerFile == nil {
		s.listenerFile = s.NewFile("listeners")
	}
	listener := &state{
		translator:  s.translator,
		declaration: s.declaration,
		name:        s.name,
		position:    s.nextPosition,
		file:        s.listenerFile,
	}
	listener.id = "listener_" + s.id
	listener.function = "mod_watch"
	s.listeners = append(s.listeners, listener)
	s.nextPosition++
	return s.listener(listener)
}
