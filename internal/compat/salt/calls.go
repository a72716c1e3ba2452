package salt

import (
	"cmp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

func callFunctions() stateFunctions {
	return stateFunctions{"module.run": (*state).runCalls, "module.wait": (*state).runCalls, "module.watch": (*state).runCalls}
}

// isStateKeyword reports whether every state takes an argument that is no requisite.
func isStateKeyword(name string) bool {
	return slices.Contains([]string{
		"name", "names", "order", "failhard", "onlyif", "unless", "creates", "retry", "check_cmd", "cmd_opts_exclude", "parallel",
		"fire_event", "aggregate", "reload_modules", "reload_grains", "reload_pillar", "saltenv", "__env__", "runas", "runas_password",
	}, name)
}

// ownArguments returns those that are for the state's function.
func (s *state) ownArguments() (own []yaml11.Pair) {
	for _, arg := range s.args.Pairs {
		if !isRequisite(arg.Key.Text) && (!isStateKeyword(arg.Key.Text) || arg.Key.Text == "runas") {
			own = append(own, arg)
		}
	}
	return own
}

// call is one call of an execution function.
type call struct {
	// key is the one that its result has among the state's changes.
	key, function string
	args          jinja.Args
}

// calls reads both forms of module.run: the function is the state's name, or the key of each argument.
func (s *state) calls() (calls []call) {
	own := s.ownArguments()
	if len(own) == 0 || slices.ContainsFunc(own, func(arg yaml11.Pair) bool { return !strings.Contains(arg.Key.Text, ".") }) {
		return []call{s.namedCall(own)}
	}
	for _, arg := range own {
		function, _, _ := strings.Cut(arg.Key.Text, ":")
		c := call{key: arg.Key.Text, function: function, args: jinja.Args{Named: &jinja.Dict{}}}
		for _, item := range arg.Value.Take().List() {
			value := jinja.FromYAML(item, true)
			if named, isNamed := value.(*jinja.Dict); isNamed {
				c.args.Named.Update(named)
			} else {
				c.args.List = append(c.args.List, value)
			}
		}
		calls = append(calls, c)
	}
	return calls
}

// namedCall reads the form in which an argument that a state has too is written with m_ before it.
func (s *state) namedCall(own []yaml11.Pair) call {
	c := call{key: "ret", function: s.name, args: jinja.Args{Named: &jinja.Dict{}}}
	for _, arg := range own {
		value := jinja.FromYAML(arg.Value, true)
		switch name := strings.TrimPrefix(arg.Key.Text, "m_"); {
		case name == "kwargs" && arg.Value.Is(yaml11.Map):
			c.args.Named.Update(jinja.AsDict(value))
		case name == "args" && arg.Value.Is(yaml11.List):
			c.args.List = jinja.Items(value)
		case slices.Contains([]string{"name", "names", "fun", "state", "saltenv"}, name):
			c.args.Named.Put(name, value)
		default:
			c.args.Named.Put(arg.Key.Text, value)
		}
	}
	return c
}

func (s *state) runCalls() {
	calls := s.calls()
	if s.function != "run" {
		s.watchAs = "onchanges"
	}
	if len(calls) == 1 && s.callAsBlock(calls[0]) {
		return
	}
	for _, c := range calls {
		s.requireFunction(c.function, s.at)
		s.checkCall(c)
	}
	s.listener = func(*state) *hcl.Block { return nil }
	s.act(func() answer { return s.makeCalls(calls) })
}

// callAsBlock translates the functions that need no turn of their own, and so can be imported.
func (s *state) callAsBlock(c call) bool {
	var run hcl.Expr
	switch verb := strings.TrimPrefix(c.function, "service."); c.function {
	case "pkg.refresh_db":
		if s.here {
			return false
		}
		s.comment = "The indexes are refreshed when a package needs that."
		return true
	case "service.systemctl_reload":
		run = hcl.Texts("systemctl", "daemon-reload")
	case "service.restart", "service.reload", "service.start", "service.stop":
		run = hcl.Texts("systemctl", verb, "--", jinja.Text(c.args.Need(0, "name")))
	default:
		return false
	}
	s.listener = func(s *state) *hcl.Block { return s.add("command", "").Set("run", run).Set("live", "true") }
	s.listener(s)
	return true
}

func (s *state) makeCalls(calls []call) answer {
	said := answer{changes: &jinja.Dict{}, isPending: s.turn.IsDry()}
	var comments []string
	for _, c := range calls {
		if said.isPending {
			comments = append(comments, "call "+c.function)
			continue
		}
		result := s.Invoke(c.function, c.args)
		hasFailed := isFailure(result, c.key == "ret")
		if !hasFailed || c.key == "ret" {
			said.changes.Put(c.key, result)
		}
		if hasFailed {
			said.failed = true
			comments = append(comments, c.function+" has failed: "+jinja.Text(result))
		} else {
			comments = append(comments, "call "+c.function)
		}
	}
	said.comment = strings.Join(comments, ", ")
	return said
}

// isFailure judges a function's result as module.run does. With deep, a `result` of False counts at any depth.
func isFailure(result jinja.Value, deep bool) bool {
	dict, isDict := result.(*jinja.Dict)
	if !isDict {
		return result == jinja.Bool(false)
	}
	if cmp.Or(dict.Get(jinja.Str("retcode")), jinja.Value(jinja.Int(0))) != jinja.Int(0) {
		return true
	}
	return deep && holdsFalseResult(dict)
}

func holdsFalseResult(dict *jinja.Dict) bool {
	for key, value := range dict.All() {
		inner, isDict := value.(*jinja.Dict)
		if (key == jinja.Str("result") && value == jinja.Bool(false)) || (isDict && holdsFalseResult(inner)) {
			return true
		}
	}
	return false
}
