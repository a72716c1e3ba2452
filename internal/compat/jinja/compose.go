package jinja

import (
	"strings"
)

// context parses whether another template sees this one's variables, which by default it does if shared
// is true. It returns the function that makes that template's scope.
func (p *parser) context(shared bool) func(s *scope, name string) *scope {
	if p.take("with", "context") {
		shared = true
	} else if p.take("without", "context") {
		shared = false
	}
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
		return p.extension(template)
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
	for !p.sees("with", "context") && !p.sees("without", "context") {
		name := p.name()
		if strings.HasPrefix(name, "_") {
			Fail("%s starts with _, so it cannot be imported", name)
		}
		alias := name
		if p.take("as") {
			alias = p.name()
		}
		names = append(names, name)
		aliases = append(aliases, alias)
		if !p.take(",") {
			break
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
