package salt

import (
	"cmp"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
)

var testFunctions = stateFunctions{
	"test.nop":                     func(s *state) { s.args.Take() },
	"test.succeed_without_changes": func(s *state) { s.testOutcome(true, false) },
	"test.succeed_with_changes":    func(s *state) { s.testOutcome(true, true) },
	"test.fail_without_changes":    func(s *state) { s.testOutcome(false, false) },
	"test.fail_with_changes":       func(s *state) { s.testOutcome(false, true) },
	"test.configurable_test_state": func(s *state) { s.testOutcome(s.flag("result", true), s.flag("changes", true)) },
	"test.show_notification": func(s *state) {
		defer s.refuseOnly("")
		s.comment = s.text("text")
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
	if !succeeds {
		s.failAtRun(cmp.Or(s.comment, s.name))
	} else if changes {
		s.add("command", "").Set("run", hcl.Texts("true"))
	}
}

func (s *state) checkPillar() {
	s.ignore("verbose")
	var faults []string
	for _, kind := range []string{"present", "boolean", "integer", "string", "listing", "dictionary"} {
		for _, key := range s.arg(kind).Strs() {
			value := render.Traverse(s.Pillar, key, ":", nil)
			if value == nil {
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
