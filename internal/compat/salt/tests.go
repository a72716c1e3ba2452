package salt

import (
	"cmp"
	"math/rand/v2"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
)

var testFunctions = stateFunctions{
	"test.nop": func(s *state) {
		s.args.Take()
		s.reactToWatch()
	},
	"test.succeed_without_changes": func(s *state) { s.testOutcome(true, false) },
	"test.succeed_with_changes":    func(s *state) { s.testOutcome(true, true) },
	"test.fail_without_changes":    func(s *state) { s.testOutcome(false, false) },
	"test.fail_with_changes":       func(s *state) { s.testOutcome(false, true) },
	"test.configurable_test_state": func(s *state) { s.testOutcome(s.testChoice("result"), s.testChoice("changes")) },
	"test.show_notification": func(s *state) {
		defer s.refuseOnly("")
		s.comment = s.text("text")
		if s.comment == "" {
			s.failAtRun("it needs text")
			return
		}
		s.reactToWatch()
		if !s.conditional() {
			s.warn(s.name, strings.TrimSpace(s.comment))
		}
	},
	"test.check_pillar": (*state).checkPillar,
}

func (s *state) testOutcome(succeeds, changes bool) {
	s.ignore("warnings")
	if s.function != "configurable_test_state" {
		defer s.refuseOnly("")
	}
	s.comment = s.text("comment")
	s.listener = (*state).addPretendedChange
	switch {
	case changes && !succeeds && s.here:
		pretended := render.Load("testing: {old: Unchanged, new: Something pretended to change}")
		s.act(func() answer {
			isDry := s.turn.IsDry()
			return answer{failed: !isDry, isPending: isDry, comment: cmp.Or(s.comment, s.name), changes: jinja.AsDict(pretended)}
		})
	case !succeeds:
		s.failAtRun(cmp.Or(s.comment, s.name))
	case changes:
		s.addPretendedChange()
	default:
		s.reactToWatch()
	}
}

func (s *state) addPretendedChange() *hcl.Block {
	return s.add("command", "").Set("run", hcl.Texts("true"))
}

// reactToWatch makes a state that changes nothing count as a change when something that it watches has changed.
func (s *state) reactToWatch() {
	s.listener = (*state).addPretendedChange
	if s.edges["watch"] != nil || s.edges["watch_any"] != nil {
		s.skipIf(s.addPretendedChange(), "true")
		s.watchAs = "watch"
	}
}

// testChoice returns a flag of configurable_test_state, which may be "random".
func (s *state) testChoice(name string) bool {
	if strings.EqualFold(s.text(name), "random") {
		return rand.N(2) == 0
	}
	return s.flag(name, true)
}

func (s *state) checkPillar() {
	s.ignore("verbose")
	var faults []string
	for _, kind := range []string{"present", "boolean", "integer", "string", "listing", "dictionary"} {
		for _, key := range s.arg(kind).Strs() {
			value := render.Traverse(s.Pillar, key, ":", nil)
			if value == nil || value == jinja.None {
				faults = append(faults, key+" is missing from the pillar")
			} else if kind != "present" && kind != pillarKind(value) {
				faults = append(faults, key+" is no "+kind)
			}
		}
	}
	if faults != nil {
		s.failAtRun(strings.Join(faults, "; "))
	}
}

// pillarKind returns the argument of test.check_pillar that asks for a value's type.
func pillarKind(value jinja.Value) string {
	switch value.(type) {
	case jinja.Bool:
		return "boolean"
	case jinja.Int:
		return "integer"
	case jinja.Str:
		return "string"
	case *jinja.List:
		return "listing"
	case *jinja.Dict:
		return "dictionary"
	}
	return ""
}

// reactAsTest has a state of the module test count as changed if something that it watches, or listens to, has.
func (s *state) reactAsTest() {
	s.listener = func(s *state) *hcl.Block { return s.add("command", "").Set("run", hcl.Texts("true")) }
	if s.blocks == nil && s.edges["onchanges"] == nil && (s.edges["watch"] != nil || s.edges["watch_any"] != nil) {
		s.listener(s)
		s.watchAs = "onchanges"
	}
}
