package salt

import (
	"os"
	"strings"

	"trueup/internal/compat/jinja"
)

var environFunctions = stateFunctions{"environ.setenv": (*state).setenv}

// setenv changes trueup's own environment, which later commands and templates get.
func (s *state) setenv() {
	s.ignore("update_minion permanent")
	value := s.valueArgument()
	unsets := s.flag("false_unsets", false)
	clears := s.flag("clear_all", false)
	s.act(func() answer {
		wanted := (&jinja.Dict{}).Put(s.name, value)
		if several, isDict := value.(*jinja.Dict); isDict {
			wanted = (&jinja.Dict{}).Update(several)
		}
		for _, entry := range os.Environ() {
			if name, _, _ := strings.Cut(entry, "="); clears && wanted.Get(jinja.Str(name)) == nil {
				wanted.Put(name, jinja.Bool(false))
			}
		}
		changes := environmentChanges(wanted, unsets)
		if changes.Len() == 0 {
			return answer{comment: "The variables are set already"}
		}
		if !s.turn.IsDry() && !s.current.isTrial {
			changeEnvironment(changes)
		}
		return answer{comment: "Set " + strings.Join(jinja.Texts(changes), ", "), changes: changes}
	})
}

// environmentChanges returns the variables that differ from what is wanted. One that must go has None.
func environmentChanges(wanted *jinja.Dict, falseUnsets bool) *jinja.Dict {
	changes := &jinja.Dict{}
	for name, value := range wanted.All() {
		old, isSet := os.LookupEnv(jinja.Text(name))
		text, isText := value.(jinja.Str)
		switch {
		case isText:
			if string(text) != old {
				changes.Set(name, text)
			}
		case value != jinja.Bool(false):
			jinja.Fail("the value of %s must be text or False", jinja.Text(name))
		case falseUnsets && isSet:
			changes.Set(name, jinja.None)
		case !falseUnsets && (!isSet || old != ""):
			changes.Set(name, jinja.Str(""))
		}
	}
	return changes
}

func changeEnvironment(changes *jinja.Dict) {
	for name, value := range changes.All() {
		err := os.Unsetenv(jinja.Text(name))
		if value != jinja.None {
			err = os.Setenv(jinja.Text(name), jinja.Text(value))
		}
		if err != nil {
			jinja.Fail("set %s: %v", jinja.Text(name), err)
		}
	}
}
