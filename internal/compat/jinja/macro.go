package jinja

// parameter is a parameter of a macro. Its default is nil if it has none.
type parameter struct {
	name      string
	otherwise expression
}

// macro is a compiled macro, or the body of a call block.
type macro struct {
	env        *Env
	name       string
	parameters []parameter
	body       []statement
	// namesUsed has the variables that the body reads. It takes extra arguments only if it reads varargs or kwargs.
	namesUsed map[string]bool
}

// parameters parses a macro's list of parameters, if there is one.
func (p *parser) parameters() (all []parameter) {
	if !p.take("(") {
		return nil
	}
	p.commas(")", func() {
		next := parameter{name: p.name()}
		if p.take("=") {
			next.otherwise = p.expression()
		}
		all = append(all, next)
	})
	return all
}

// macro parses a macro's body. The expression gives a function that sees the scope that it is evaluated in.
func (p *parser) macro(name string, parameters []parameter, end string) expression {
	m := &macro{env: p.Env, name: name, parameters: parameters, namesUsed: map[string]bool{}}
	outerNames := p.namesUsed
	wasInLoop := p.inLoop
	p.namesUsed = m.namesUsed
	p.inLoop = false
	m.body, _ = p.block(end)
	p.namesUsed = outerNames
	p.inLoop = wasInLoop
	return func(home *scope) Value {
		return Func(func(a Args) Value { return m.env.capture(m.body, m.bind(home, a)) })
	}
}

// bind returns a scope within home that has the arguments of a call.
func (m *macro) bind(home *scope, a Args) *scope {
	s := home.within(nil)
	kwargs := (&Dict{}).Update(a.Named)
	for i, parameter := range m.parameters {
		value := a.Get(i, parameter.name, nil)
		kwargs.Delete(Str(parameter.name))
		if value == nil && parameter.otherwise != nil {
			value = parameter.otherwise(s)
		} else if value == nil {
			value = m.env.undefined(parameter.name, "the macro "+m.name+" was not given "+parameter.name)
		}
		s.vars.Put(parameter.name, value)
	}
	if caller := kwargs.Get(Str("caller")); caller != nil {
		s.vars.Put("caller", caller)
		kwargs.Delete(Str("caller"))
	}
	varargs := a.from(len(m.parameters)).List
	if len(varargs) > 0 && !m.namesUsed["varargs"] {
		Fail("the macro %s takes at most %d arguments", m.name, len(m.parameters))
	}
	if kwargs.Len() > 0 && !m.namesUsed["kwargs"] {
		Fail("the macro %s takes no argument %s", m.name, Text(kwargs.keys[0]))
	}
	// A parameter of either name wins.
	if s.vars.Get(Str("varargs")) == nil {
		s.vars.Put("varargs", tuple(varargs...))
	}
	if s.vars.Get(Str("kwargs")) == nil {
		s.vars.Put("kwargs", kwargs)
	}
	return s
}

func (p *parser) callBlock() action {
	parameters := p.parameters()
	callee := p.primary()
	for p.take(".") {
		module := callee
		name := p.name()
		callee = func(s *scope) Value { return p.attribute(module(s), name) }
	}
	p.expect("(")
	at := p.at
	args := p.arguments()
	caller := p.macro("caller", parameters, "endcall")
	return plain(func(s *scope, out *Output) {
		given := args(s)
		given.Named.Put("caller", caller(s))
		out.write(Text(p.call(callee(s), given, at)), at, false)
	})
}
