package jinja

import (
	"slices"
	"strings"
)

// parameters parses a macro's, if it has any.
func (p *parser) parameters() (names []string, defaults []expression) {
	if p.take("(") {
		p.commas(")", func() {
			names = append(names, p.name())
			defaults = append(defaults, nil)
			if p.take("=") {
				defaults[len(names)-1] = p.expression()
			}
		})
	}
	return names, defaults
}

func (p *parser) macro(name, end string) expression {
	names, defaults := p.parameters()
	return p.macroBody(name, names, defaults, end)
}

func (p *parser) macroBody(macro string, names []string, defaults []expression, end string) expression {
	outerNames := p.namesUsed
	wasInLoop := p.inLoop
	used := map[string]bool{}
	p.namesUsed = used
	p.inLoop = false
	body, _ := p.block(end)
	p.namesUsed = outerNames
	p.inLoop = wasInLoop
	return func(home *scope) Value {
		return Func(func(a Args) Value {
			s := home.within(nil)
			extra := (&Dict{}).Update(a.Named)
			for i, name := range names {
				value := a.Get(i, name, nil)
				extra.Delete(Str(name))
				if value == nil && defaults[i] != nil {
					value = defaults[i](s)
				} else if value == nil {
					value = p.undefined(name, "the macro "+macro+" was not given "+name)
				}
				s.vars.Put(name, value)
			}
			if caller := extra.Get(Str("caller")); caller != nil {
				s.vars.Put("caller", caller)
				extra.Delete(Str("caller"))
			}
			if len(a.List) > len(names) && !used["varargs"] {
				Fail("the macro %s takes at most %d arguments", macro, len(names))
			} else if extra.Len() > 0 && !used["kwargs"] {
				Fail("the macro %s takes no argument %s", macro, Text(extra.keys[0]))
			}
			for name, value := range map[string]Value{"varargs": tuple(a.List[min(len(names), len(a.List)):]...), "kwargs": extra} {
				if !slices.Contains(names, name) {
					s.vars.Put(name, value)
				}
			}
			return p.capture(body, s)
		})
	}
}

func (p *parser) callBlock() action {
	names, defaults := p.parameters()
	callee := p.primary()
	for p.take(".") {
		module := callee
		name := p.name()
		callee = func(s *scope) Value { return p.attribute(module(s), name) }
	}
	p.expect("(")
	at := p.at
	args := p.arguments()
	caller := p.macroBody("caller", names, defaults, "endcall")
	return plain(func(s *scope, out *Output) {
		given := args(s)
		given.Named.Put("caller", caller(s))
		out.write(Text(p.call(callee(s), given, at)), at, false)
	})
}

// context parses whether another template sees this one's variables, and returns what gives it its scope.
func (p *parser) context(shared bool) func(s *scope, name string) *scope {
	shared = p.take("with", "context") || (!p.take("without", "context") && shared)
	return func(s *scope, name string) *scope {
		if shared {
			return s.within(nil)
		}
		return p.top(name).within(nil)
	}
}

// module parses the end of an import. The module has what the template sets, and prints as its text.
func (p *parser) module(template expression) func(*scope) *Dict {
	scopeFor := p.context(false)
	return func(s *scope) *Dict {
		at := p.at
		name, body := p.load(template(s), false)
		inner := scopeFor(s, name)
		inner.vars.text = new(string(p.capture(body, inner)))
		inner.vars.object = true
		p.at = at
		return inner.vars
	}
}

// composition parses the statements by which templates use each other.
func (p *parser) composition(tag string) action {
	if tag == "block" {
		return p.namedBlock()
	}
	template := p.expression()
	switch tag {
	case "extends":
		p.parentWanted = true
		return func(s *scope, out *Output) flow {
			_, body := p.load(template(s), false)
			p.run(body, s, out)
			return finished
		}
	case "include":
		optional := p.take("ignore", "missing")
		scopeFor := p.context(true)
		return plain(func(s *scope, out *Output) {
			name, body := p.load(template(s), optional)
			p.run(body, scopeFor(s, name), out)
		})
	case "from":
		return p.importNames(template)
	}
	p.expect("as")
	name := p.name()
	module := p.module(template)
	load := p.loader(tag)
	return plain(func(s *scope, _ *Output) {
		if tag == "import" {
			s.vars.Put(name, module(s))
		} else {
			s.vars.Put(name, load(s, module(s)))
		}
	})
}

func (p *parser) importNames(template expression) action {
	p.expect("import")
	var names, aliases []string
	for more := true; more && !p.sees("with", "context") && !p.sees("without", "context"); more = p.take(",") {
		name := p.name()
		names = append(names, name)
		aliases = append(aliases, name)
		if strings.HasPrefix(name, "_") {
			Fail("%s starts with _, so it cannot be imported", name)
		} else if p.take("as") {
			aliases[len(names)-1] = p.name()
		}
	}
	module := p.module(template)
	return plain(func(s *scope, _ *Output) {
		from := module(s)
		for i, name := range names {
			value := from.Get(Str(name))
			if value == nil {
				value = p.undefined(name, Text(template(s))+" does not set "+name)
			}
			s.vars.Put(aliases[i], value)
		}
	})
}

// namedBlock keeps a block's versions in a variable that no template can name, the youngest first.
func (p *parser) namedBlock() action {
	name := p.name()
	p.take("scoped")
	at := p.at
	overrides := p.parentWanted
	body, _ := p.block("endblock")
	p.take(name)
	return plain(func(s *scope, out *Output) {
		var versions []Value
		if known, ok := s.find("block " + name).(*List); ok {
			versions = slices.Clone(known.Items)
		}
		versions = append(versions, Func(func(a Args) Value { return p.capture(body, s.within(a.Named)) }))
		if overrides {
			s.vars.Put("block "+name, NewList(versions...))
			return
		}
		var render Func
		for _, version := range slices.Backward(versions) {
			vars := &Dict{}
			if render != nil {
				vars.Put("super", render)
			}
			render = func(Args) Value { return version.(Func)(Args{Named: vars}) }
		}
		out.write(Text(render(Args{})), at, false)
	})
}
