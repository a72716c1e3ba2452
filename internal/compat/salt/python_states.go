package salt

import (
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
)

// addPythonStates adds the functions of the tree's _states, and lets those call trueup's.
func (t *translator) addPythonStates() {
	builtIn := allFunctions()
	for name, f := range t.Python.States {
		if builtIn[name] == nil || f.Overrides() {
			t.functions[name] = (*state).pythonState
		}
	}
	if t.Python.RunState != nil {
		return
	}
	t.Python.HasState = func(name string) bool { return builtIn[name] != nil }
	t.Python.RunState = func(name string, a jinja.Args, test bool) jinja.Value {
		if len(a.List) > 1 {
			jinja.Fail("give the arguments of %s after its name by their names", name)
		}
		wasTrial := t.current.isTrial
		t.current.isTrial = test
		defer func() { t.current.isTrial = wasTrial }()
		args := (&jinja.Dict{}).Put("name", a.Need(0, "name"))
		for key, value := range a.Named.All() {
			// A state may pass on all that it was given.
			if text := jinja.Text(key); !isRequisite(text) && !strings.HasPrefix(text, "__") {
				args.Set(key, value)
			}
		}
		return t.runState(name, args)
	}
}

func (s *state) pythonState() {
	s.CanRun(s.Python.States[s.fullName()])
	arguments := (&jinja.Dict{}).Put("name", jinja.Str(s.name))
	keywords := (&jinja.Dict{}).Put("__id__", jinja.Str(s.id)).Put("__sls__", jinja.Str(s.sls.Name))
	for _, arg := range s.args.Pairs {
		switch name := arg.Key.Text; {
		case name == "name" || name == "names":
		case isRequisite(name) || isStateKeyword(name):
			keywords.Put(name, jinja.FromYAML(arg.Value, true))
		default:
			arguments.Put(name, jinja.FromYAML(arg.Value, true))
		}
	}
	watcher := s.module + ".mod_watch"
	_, canWatch := s.Python.States[watcher]
	if canWatch {
		s.watchAs = "watch"
		s.listener = func(*state) *hcl.Block { return nil }
	}
	s.act(func() answer {
		var said answer
		if !s.isListening {
			said = s.callPython(s.fullName(), arguments, keywords)
		}
		if canWatch && !said.failed && said.changes.Len() == 0 && (s.isListening || s.turn.IsRefreshed()) {
			said = s.callPython(watcher, arguments.Put("sfun", jinja.Str(s.function)), keywords)
		}
		return said
	})
}

func (s *state) callPython(function string, arguments, keywords *jinja.Dict) answer {
	result, isDict := s.CallState(function, arguments, keywords, s.turn.IsDry()).(*jinja.Dict)
	if !isDict || result.Get(jinja.Str("result")) == nil || result.Get(jinja.Str("changes")) == nil {
		jinja.Fail("%s must return a dict with name, result, changes and comment", function)
	}
	fields := jinja.Args{Named: result}
	verdict := fields.Need(0, "result")
	said := answer{
		failed:    verdict != jinja.None && !jinja.Truth(verdict),
		isPending: verdict == jinja.None && s.turn.IsDry(),
		comment:   fields.Text(0, "comment", ""),
		changes:   jinja.AsDict(fields.Need(0, "changes")),
	}
	if lines, isList := fields.Get(0, "comment", nil).(*jinja.List); isList {
		said.comment = strings.Join(jinja.Texts(lines), "\n")
	}
	return said
}
