package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/python"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// Python is a tree's own code. Its interpreter is started for the first that needs it, and shared by the
// minion and the one that renders its pillar.
type Python struct {
	// States has the functions of the tree's _states.
	States map[string]PythonFunction
	// HasState and RunState, if set, answer for trueup's own states in __states__.
	HasState func(name string) bool
	RunState func(name string, args jinja.Args, test bool) jinja.Value

	functions   map[string]PythonFunction
	interpreter *python.Interpreter
	// sharedBy is the minion whose grains and pillar the interpreter has, if they are current.
	sharedBy *Minion
}

// PythonFunction is one of a tree's own functions.
type PythonFunction struct {
	// IsLoaded is false if its module does not load yet, as without a package that a state installs.
	IsLoaded bool
	refusals jinja.Value
}

// Close ends the interpreter, if there is one.
func (p *Python) Close() {
	if p.interpreter != nil {
		p.interpreter.Close()
	}
}

// LoadPython reads the _modules, _states and _utils of some roots, if they have any. With withGrains it
// adds those of _grains to the minion's, except the fixed ones.
func (m *Minion) LoadPython(dirs []string, withGrains bool, fixed *jinja.Dict) {
	roots := m.Roots
	roots.Dirs = dirs
	has := func(dir string) bool {
		return slices.ContainsFunc(roots.List(dir), func(e Entry) bool { return strings.HasSuffix(e.Name, ".py") })
	}
	withGrains = withGrains && has("_grains")
	if !withGrains && !has("_modules") && !has("_states") && !has("_utils") {
		return
	}
	if !withGrains && m.machine().Which("python3") == "" {
		m.Add(diag.Warning, diag.Place{}, "The tree's own modules are missing", "They need python3, which is not installed.")
		return
	}
	err := jinja.Try(func() {
		m.callPython("scan", (&jinja.Dict{}).Put("roots", jinja.Strs(dirs...)))
		if withGrains {
			m.addPythonGrains(fixed)
		}
		m.Python.functions = m.describePython("modules")
		m.providePythonFunctions()
		m.Python.States = m.describePython("states")
	})
	if err != nil {
		m.Add(diag.Error, diag.Place{}, "Cannot load the tree's Python", diag.Sentence(err))
	}
}

func (m *Minion) addPythonGrains(fixed *jinja.Dict) {
	found := jinja.AsDict(m.callPython("grains", &jinja.Dict{}))
	m.refuseImports(found.Get(jinja.Str("refusals")))
	for _, problem := range jinja.Texts(found.Get(jinja.Str("problems"))) {
		m.Add(diag.Warning, diag.Place{}, "A grain of _grains is missing", problem)
	}
	id := m.Grains.Get(jinja.Str("id"))
	m.Grains.Update(jinja.AsDict(found.Get(jinja.Str("grains")))).Update(fixed).Put("id", id)
	m.Python.sharedBy = nil
}

func (m *Minion) describePython(kind string) map[string]PythonFunction {
	functions := map[string]PythonFunction{}
	for _, item := range jinja.Items(m.callPython("describe", (&jinja.Dict{}).Put("kind", jinja.Str(kind)))) {
		module := jinja.AsDict(item)
		if problem := module.Get(jinja.Str("problem")); jinja.Truth(problem) {
			m.Add(diag.Warning, diag.Place{}, "A module of the tree cannot be read", jinja.Text(problem))
		}
		f := PythonFunction{IsLoaded: jinja.Truth(module.Get(jinja.Str("is_loaded"))), refusals: module.Get(jinja.Str("refusals"))}
		for _, name := range jinja.Texts(module.Get(jinja.Str("functions"))) {
			if !functions[name].IsLoaded {
				functions[name] = f
			}
		}
	}
	return functions
}

// Overrides reports whether the function takes the place of trueup's own of that name. One whose module
// declines to load on this machine does not.
func (f PythonFunction) Overrides() bool { return f.IsLoaded || jinja.Truth(f.refusals) }

// providePythonFunctions gives the minion the functions of the tree's _modules.
func (m *Minion) providePythonFunctions() {
	functions := map[string]jinja.Func{}
	for name, f := range m.Python.functions {
		if m.Has(name) && !f.Overrides() {
			continue
		}
		functions[name] = func(a jinja.Args) jinja.Value {
			if !m.CanRun(f) {
				jinja.Fail("%s cannot be run", name)
			}
			m.Look()
			args := (&jinja.Dict{}).Put("name", jinja.Str(name)).Put("args", jinja.NewList(a.List...)).Put("kwargs", (&jinja.Dict{}).Update(a.Named))
			return m.callPython("function", args)
		}
	}
	m.Provide(functions)
}

// CanRun refuses each of Salt's names that a function's module needs and trueup lacks, and reports whether there is none.
func (m *Minion) CanRun(f PythonFunction) bool { return !m.refuseImports(f.refusals) }

// CheckFunction is CanRun for an execution function, which need not be the tree's own.
func (m *Minion) CheckFunction(name string) {
	if f, isOwn := m.Python.functions[name]; isOwn {
		m.CanRun(f)
	}
}

func (m *Minion) refuseImports(refusals jinja.Value) (hasAny bool) {
	for _, item := range jinja.Items(refusals) {
		refusal := jinja.AsDict(item)
		at := diag.Place{File: jinja.Text(refusal.Get(jinja.Str("file"))), Line: jinja.AsInt(refusal.Get(jinja.Str("line")))}
		m.Refuse(at, "The import of "+jinja.Text(refusal.Get(jinja.Str("name"))), "Of Salt's own Python, there are only some names of salt.utils and salt.exceptions.")
	}
	return jinja.Truth(refusals)
}

// CallState calls a function of the tree's _states. keywords are the arguments that every state has.
func (m *Minion) CallState(name string, arguments, keywords *jinja.Dict, test bool) jinja.Value {
	return m.callPython("state", (&jinja.Dict{}).Put("name", jinja.Str(name)).Put("arguments", arguments).Put("keywords", keywords).Put("test", jinja.Bool(test)))
}

// RunPython returns what the function run of a text gives. It fails by jinja.Fail.
func (m *Minion) RunPython(name, text string, vars *jinja.Dict) jinja.Value {
	result := jinja.AsDict(m.callPython("render", (&jinja.Dict{}).Put("shown", jinja.Str(name)).Put("text", jinja.Str(text)).Put("variables", vars)))
	if m.refuseImports(result.Get(jinja.Str("refusals"))) {
		jinja.Fail("%s cannot be run", name)
	}
	return result.Get(jinja.Str("value"))
}

// renderPython returns the data of an SLS that starts with #!py, or nil after an error.
func (m *Minion) renderPython(s SLS, text string, extra *jinja.Dict) (data *yaml11.Node) {
	start := diag.Place{File: s.File, Line: 1}
	before := m.refusals
	err := jinja.Try(func() {
		place := m.Parse(yaml11.Source{Name: s.File, Text: []byte("{}")})
		data = NodeOf(place, m.RunPython(s.File, text, s.Variables().Update(extra)))
	})
	if err != nil && m.refusals == before {
		m.Add(diag.Error, start, "Cannot render", diag.Sentence(err))
	}
	return data
}

func (m *Minion) callPython(operation string, args *jinja.Dict) jinja.Value {
	p := m.Python
	if p.interpreter == nil {
		path := m.machine().Which("python3")
		if path == "" {
			jinja.Fail("it needs python3, which is not installed")
		}
		p.interpreter = must(python.Start(path))
	}
	if p.sharedBy != m {
		p.sharedBy = m
		shared := (&jinja.Dict{}).Put("new_grains", m.Grains).Put("new_pillar", m.Pillar).Put("new_opts", m.global("opts"))
		p.interpreter.Call(m.ctx, "share", shared, m.servePython)
	}
	return p.interpreter.Call(m.ctx, operation, args, m.servePython)
}

// servePython answers the interpreter's calls.
func (m *Minion) servePython(operation string, given *jinja.Dict) jinja.Value {
	a := jinja.Args{Named: given}
	isState := a.Text(0, "kind", "") == "states"
	callArgs := func() jinja.Args {
		return jinja.Args{List: jinja.Items(a.Need(0, "args")), Named: jinja.AsDict(a.Need(0, "kwargs"))}
	}
	switch name := a.Text(0, "name", ""); operation {
	case "has":
		if isState {
			return jinja.Bool(m.Python.HasState != nil && m.Python.HasState(name))
		}
		_, isOwn := m.Python.functions[name]
		return jinja.Bool(a.Text(0, "kind", "") == "modules" && m.Has(name) && !isOwn)
	case "list":
		return jinja.Strs(slices.Sorted(maps.Keys(m.provided()))...)
	case "function":
		return cmp.Or(m.Invoke(name, callArgs()), jinja.None)
	case "state":
		return m.Python.RunState(name, callArgs(), a.Flag(0, "test", false))
	case "traverse":
		if found := Traverse(a.Need(0, "data"), a.Text(0, "key", ""), a.Text(0, "delimiter", ":"), nil); found != nil {
			return jinja.NewList(found)
		}
	case "load_yaml":
		return Load(a.Text(0, "text", ""))
	case "warn":
		m.Add(diag.Warning, diag.Place{}, a.Text(0, "text", ""), "")
	}
	return jinja.None
}
