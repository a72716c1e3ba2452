package salt

import (
	"cmp"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
)

var testFunctions = map[string]func(*state){
	"test.nop":                     func(s *state) { s.args.Take() },
	"test.succeed_without_changes": func(s *state) { s.pretend(true, false) }, "test.succeed_with_changes": func(s *state) { s.pretend(true, true) },
	"test.fail_without_changes": func(s *state) { s.pretend(false, false) }, "test.fail_with_changes": func(s *state) { s.pretend(false, true) },
	"test.configurable_test_state": func(s *state) { s.pretend(s.flag("result", true), s.flag("changes", true)) },
	"test.show_notification": func(s *state) {
		s.comment = s.text("text")
		if !s.conditional() {
			s.warn(s.name, strings.TrimSpace(s.comment))
		}
	},
	"test.check_pillar": (*state).checkPillar,
}

func (s *state) pretend(succeeds, changes bool) {
	s.ignore("warnings")
	s.comment = s.text("comment")
	if !succeeds {
		s.fail(cmp.Or(s.comment, s.name))
	} else if changes {
		s.add("command", "").Set("run", hcl.Texts("true"))
	}
}

func (s *state) checkPillar() {
	s.ignore("verbose")
	var faults []string
	for _, kind := range []string{"present", "boolean", "integer", "string", "listing", "dictionary"} {
		for _, key := range s.arg(kind).Strs() {
			is := ""
			value := render.Traverse(s.Pillar, key, ":", nil)
			switch value.(type) {
			case jinja.Bool:
				is = "boolean"
			case jinja.Int:
				is = "integer"
			case jinja.Str:
				is = "string"
			case *jinja.List:
				is = "listing"
			case *jinja.Dict:
				is = "dictionary"
			}
			if value == nil {
				faults = append(faults, key+" is missing from the pillar")
			} else if kind != "present" && kind != is {
				faults = append(faults, key+" is no "+kind)
			}
		}
	}
	if faults != nil {
		s.fail(strings.Join(faults, "; "))
	}
}
