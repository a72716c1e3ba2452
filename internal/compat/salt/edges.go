package salt

import (
	"cmp"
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
		if s.watchAs == "onchanges" && s.edges["watch"] == nil && s.edges["watch_any"] == nil && s.turn == nil { // it waits for nothing, so it never runs
			b.Set("when", "false")
		}
		for _, kind := range []string{"require", "require_any", "watch", "onchanges", "onfail", "prereq"} {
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
	// Salt wants a change among each of the two, and a block has one list.
	has := func(kind string) bool { return len(s.edges[kind])+len(s.edges[kind+"_any"]) > 0 }
	if has("onchanges") && (s.edges["onfail_all"] != nil || (s.watchAs == "onchanges" && has("watch"))) {
		s.Refuse(s.at, "This combination of requisites", "Beside onchanges there can be no onfail_all, and no watch of a state that waits.")
	}
	edges := map[string][]hcl.Expr{}
	for _, kind := range []string{"require", "watch", "onchanges", "onfail", "prereq"} {
		as := kind
		if kind == "watch" {
			as = cmp.Or(s.watchAs, "require")
		}
		edges[as] = append(edges[as], s.referTo(as, s.edges[kind])...)
	}
	if others := s.edges["require_any"]; others != nil {
		check := s.addHelper("assert", "require_any").Set("condition", "true").Set("require_any", hcl.List(wholes(others)...))
		edges["require"] = append(edges["require"], check.Ref())
	}
	if s.watchAs != "" {
		edges[s.watchAs] = append(edges[s.watchAs], references(s.edges["watch_any"]...)...)
	}
	edges["onchanges"] = append(edges["onchanges"], references(s.edges["onchanges_any"]...)...)
	edges["require_any"] = references(slices.Concat(s.edges["watch_any"], s.edges["onchanges_any"])...)
	s.listen(edges)
	if others := s.edges["onfail_all"]; others != nil {
		edges["onchanges"] = append(edges["onchanges"], s.ifAllFail(others).Ref())
	}
	return edges
}

// wholes returns a reference for each state that fails if any of its blocks does.
func wholes(states []*state) (refs []hcl.Expr) {
	for _, s := range states {
		if len(s.blocks) == 1 {
			refs = append(refs, s.blocks[0].Ref())
		} else {
			refs = append(refs, s.addHelper("assert", "whole").Set("condition", "true").Set("require", hcl.List(references(s)...)).Ref())
		}
	}
	return refs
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

// listen carries out the requisite of that name, by a listener at the end of the run.
func (s *state) listen(edges map[string][]hcl.Expr) {
	targets := references(s.edges["listen"]...)
	if targets == nil || s.blocks == nil {
		return
	}
	// An HCL service is owed its restart as one thing, and sshd must watch its files to have them rolled back.
	isBlock := s.watchAs == "watch" && !s.isPreview() && (!s.here || slices.Contains([]string{"ssh", "sshd"}, strings.TrimSuffix(s.name, ".service")))
	runsLater := func(other *state) bool { return other.position > s.position }
	switch {
	case s.listener == nil:
		s.warn("listen does nothing for "+s.fullName(), "Only a running service, a command and a call can react to a change.")
	case isBlock && !slices.ContainsFunc(s.edges["listen"], runsLater):
		edges["watch"] = append(edges["watch"], targets...)
	case isBlock:
		s.listener(s.newListener()).Set("watch", hcl.List(targets...))
	case s.here:
		listener := s.newListener()
		listener.listensFor = s
		listener.addInTurnBlock().Set("onchanges", hcl.List(targets...)).Set("require_any", hcl.List(targets...))
	default:
		s.listener(s.newListener()).Set("onchanges", hcl.List(targets...)).Set("require_any", hcl.List(targets...))
	}
}

// newListener returns a copy of the state at the end of the run, named as in Salt.
func (s *state) newListener() *state {
	if s.listenerFile == nil {
		s.listenerFile = s.NewFile("listeners")
	}
	listener := &state{
		translator:  s.translator,
		declaration: s.declaration,
		name:        s.name,
		fromNames:   s.fromNames,
		isHidden:    s.isHidden,
		position:    s.nextPosition,
		file:        s.listenerFile,
	}
	listener.id = "listener_" + s.id
	listener.function = "mod_watch"
	s.listeners = append(s.listeners, listener)
	s.nextPosition++
	return listener
}
