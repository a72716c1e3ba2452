package salt

import (
	"slices"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

// accumulator is what one file.accumulated has for a file.
type accumulator struct {
	name     string
	position int
	texts    []jinja.Value
	// targets are the ids and names in its require_in and watch_in.
	targets []string
	// mayBeSkipped means that only its turn tells whether it counts, which then sets hasRun.
	mayBeSkipped, hasRun bool
}

func (s *state) accumulated() {
	own := &accumulator{name: s.name, position: s.position, mayBeSkipped: s.conditional() || s.usesMachine}
	for _, target := range slices.Concat(s.arg("require_in").List(), s.arg("watch_in").List()) {
		if !target.Is(yaml11.Map) {
			own.targets = append(own.targets, target.Str())
		} else if name := target.Copy().Get("file").Str(); name != "" {
			own.targets = append(own.targets, name)
		}
	}
	for _, item := range s.args.Get("text").Take().List() {
		own.texts = append(own.texts, jinja.FromYAML(item, true))
	}
	file := s.text("filename")
	switch {
	case file == "" || !s.args.Get("text").Given():
		s.failAtRun("it needs filename and text")
		return
	case own.targets == nil:
		s.failAtRun("no file state is in its require_in or watch_in")
		return
	}
	s.refuseOnly("")
	if s.turn == nil {
		s.accumulators[file] = append(s.accumulators[file], own)
	}
	if !own.mayBeSkipped && s.turn == nil {
		return
	}
	s.act(func() answer {
		own.mayBeSkipped = true
		own.hasRun = true
		s.accumulators[file] = append(s.accumulators[file], own)
		return answer{}
	})
}

// charged returns the accumulators that earlier states have filled for the state's file.
func (s *state) charged() (found []*accumulator) {
	for _, a := range s.accumulators[s.name] {
		if a.position > s.position {
			continue
		}
		if a.mayBeSkipped {
			s.dependsOnMachine()
		}
		if a.hasRun || !a.mayBeSkipped {
			found = append(found, a)
		}
	}
	slices.SortStableFunc(found, func(a, b *accumulator) int { return a.position - b.position })
	return found
}

// textsByName joins the accumulators that have the same name, with each text once.
func textsByName(all []*accumulator) *jinja.Dict {
	byName := &jinja.Dict{}
	for _, a := range all {
		list, ok := byName.Get(jinja.Str(a.name)).(*jinja.List)
		if !ok {
			list = jinja.NewList()
			byName.Put(a.name, list)
		}
		for _, text := range a.texts {
			if !jinja.Contains(list, text) {
				list.Items = append(list.Items, text)
			}
		}
	}
	return byName
}

// accumulatedLines returns the texts of the accumulators that name the state, or if none does, of all for its file.
func (s *state) accumulatedLines() (lines []string) {
	all := s.charged()
	isOwn := map[string]bool{}
	for _, a := range all {
		if slices.Contains(a.targets, s.id) {
			isOwn[a.name] = true
		}
	}
	for name, texts := range textsByName(all).All() {
		if len(isOwn) == 0 || isOwn[jinja.Text(name)] {
			lines = append(lines, jinja.Texts(texts)...)
		}
	}
	return lines
}
