package salt

import (
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// guardSettings are the arguments that a state of any module lends to the commands of its guards.
var guardSettings = []string{"cwd", "runas", "env", "prepend_path", "umask", "timeout", "success_retcodes", "shell"}

// lentSettings returns those of guardSettings that the state has, and does not exclude.
func (s *state) lentSettings() *jinja.Dict {
	settings := &jinja.Dict{}
	excluded := s.arg("cmd_opts_exclude").Strs()
	for _, name := range guardSettings {
		if value := s.arg(name); value != nil && !slices.Contains(excluded, name) {
			settings.Put(name, jinja.FromYAML(value, true))
		}
	}
	return settings
}

// guardsNeedTurn reports whether the state's guards do more than HCL's can. It refuses a function that is not supported.
func (s *state) guardsNeedTurn() bool {
	items := slices.Concat(s.args.Get("onlyif").List(), s.args.Get("unless").List())
	callsFunction := false
	for _, item := range items {
		if item.Is(yaml11.Map) && s.here {
			hasOnePath := len(item.Get("args", "path").List()) == 1
			s.requireFunction(item.Get("fun").Str(), item.Place)
			callsFunction = callsFunction || !hasOnePath || fileTests[item.Get("fun").Str()] == "" || item.Get("get_return") != nil
			eachSlot(item.Get("args").OrNull(item), 1, func(*yaml11.Node, *slot) { callsFunction = true })
		}
	}
	if s.hasEmptyOnlyIf() {
		return true
	}
	if items == nil || !s.here {
		return s.here && s.hasCheck()
	}
	settings := s.lentSettings()
	if s.module == "cmd" && s.arg("cmd_opts_exclude") == nil { // a command block lends these itself
		for _, name := range []string{"env", "timeout", "shell"} {
			settings.Delete(jinja.Str(name))
		}
		if isDir(s.text("cwd")) {
			settings.Delete(jinja.Str("cwd"))
		}
	}
	return callsFunction || settings.Len() > 0 || s.hasCheck()
}

// hasEmptyOnlyIf reports whether a condition is missing, as when a template has left it out. That must not count as met.
func (s *state) hasEmptyOnlyIf() bool {
	onlyIf := s.args.Get("onlyif")
	return onlyIf.Given() && onlyIf.Text == "" && len(onlyIf.Items)+len(onlyIf.Pairs) == 0
}

func (s *state) requireFunction(name string, at diag.Place) {
	if !s.Has(name) {
		s.Refuse(at, "The function "+name, "")
	}
	s.CheckFunction(name)
}

// askGuards asks the guards as Salt does, and returns why they skip the state, or "".
func (s *state) askGuards() (reason string) {
	onlyIf := s.args.Get("onlyif").List()
	unless := s.args.Get("unless").List()
	creates := s.arg("creates").Strs()
	if len(onlyIf)+len(unless)+len(creates) > 0 {
		s.dependsOnMachine()
	}
	switch {
	case s.hasEmptyOnlyIf():
		jinja.Fail("onlyif is empty")
	case !s.allHold(onlyIf):
		return "onlyif condition is false"
	case len(unless) > 0 && s.allHold(unless):
		return "unless condition is true"
	case len(creates) > 0 && !slices.ContainsFunc(creates, func(path string) bool { return !exists(path) }):
		return strings.Join(creates, ", ") + " exists"
	}
	return ""
}

func (s *state) allHold(tests []*yaml11.Node) bool {
	return !slices.ContainsFunc(tests, func(test *yaml11.Node) bool { return !s.holds(test) })
}

func (s *state) holds(test *yaml11.Node) bool {
	if !test.Is(yaml11.Map) {
		return s.succeeds(commandText(test), s.lentSettings())
	}
	args := jinja.Args{Named: &jinja.Dict{}}
	for _, pair := range test.Entries() {
		eachSlot(pair.Value, 2, s.fillSlot)
		switch name := pair.Key.Text; name {
		case "fun", "get_return":
		case "args":
			args.List = jinja.Items(jinja.FromYAML(pair.Value, true))
		default:
			args.Named.Put(name, jinja.FromYAML(pair.Value, true))
		}
	}
	s.Retcode = 0
	result := s.Invoke(test.Get("fun").Str(), args)
	if key := test.Get("get_return").Str(); key != "" {
		result = render.Traverse(result, key, ":", jinja.None)
	}
	return s.Retcode == 0 && jinja.Truth(result)
}

// succeeds runs a command of a guard. One that cannot be started has not succeeded.
func (s *state) succeeds(command string, settings *jinja.Dict) bool {
	if settings.Get(jinja.Str("shell")) == nil {
		settings.Put("shell", jinja.Str(s.Grain("shell")))
	}
	accepted := []jinja.Value{jinja.Int(0)}
	if codes, isList := settings.Get(jinja.Str("success_retcodes")).(*jinja.List); isList {
		accepted = append(accepted, codes.Items...)
	}
	settings.Put("python_shell", jinja.Bool(true))
	var code jinja.Value
	err := jinja.Try(func() {
		code = s.Invoke("cmd.retcode", jinja.Args{List: []jinja.Value{jinja.Str(command)}, Named: settings})
	})
	return err == nil && slices.Contains(accepted, code)
}

// hasCheck reports whether check_cmd decides the state's result. For file.managed, it validates the new content instead.
func (s *state) hasCheck() bool {
	return s.arg("check_cmd") != nil && s.fullName() != "file.managed" && s.fullName() != "file.serialize"
}

func (s *state) check() {
	for _, command := range s.arg("check_cmd").List() {
		if !s.succeeds(commandText(command), &jinja.Dict{}) {
			jinja.Fail("check_cmd determined the state failed")
		}
	}
}
