package jinja

import (
	"slices"
	"strings"

	"trueup/internal/diag"
)

// flow is how a statement ends.
type flow uint8

const (
	onward flow = iota
	broken
	continued
	// finished ends a template that has been rendered through the one that it extends.
	finished
)

type action func(*scope, *Output) flow

type statement struct {
	at diag.Place
	do action
}

func (e *Env) parse(name, text string) []statement {
	at := e.at
	e.at = diag.Place{File: name, Line: 1}
	p := &parser{Env: e, tokens: e.lex(text), namesUsed: map[string]bool{}}
	body, _ := p.body()
	e.at = at
	return body
}

func (e *Env) step() {
	e.steps++
	if e.steps > maxSteps {
		Fail("the template has taken more than %d steps", maxSteps)
	}
}

func (e *Env) run(body []statement, s *scope, out *Output) (how flow) {
	e.depth++
	if e.depth > 2*maxDepth {
		Fail("macros, blocks and templates are nested more than %d deep", 2*maxDepth)
	}
	for i := 0; i < len(body) && how == onward; i++ {
		e.at = body[i].at
		e.step()
		how = body[i].do(s, out)
	}
	e.depth--
	return how
}

func (e *Env) capture(body []statement, s *scope) Str {
	var out Output
	e.run(body, s, &out)
	return Str(out.String())
}

// plain makes an action of what cannot break a loop.
func plain(do func(*scope, *Output)) action {
	return func(s *scope, out *Output) flow {
		do(s, out)
		return onward
	}
}

// body parses up to one of the given words, which it returns, or else to the end.
func (p *parser) body(ends ...string) (body []statement, end string) {
	defer p.enter()()
	for start, parent := p.at, -1; ; {
		t := p.next()
		next := statement{at: p.at}
		switch t.kind {
		case endOfText:
			if ends != nil {
				p.at = start
				Fail("this has no %s", ends[len(ends)-1])
			} else if parent >= 0 { // its blocks must be known first
				body = append(slices.Concat(body[:parent], body[parent+1:]), body[parent])
			}
			return body, ""
		case data:
			next.do = plain(func(_ *scope, out *Output) { out.write(t.text, next.at, true) })
			if p.parentWanted && ends == nil {
				continue
			}
		case openPrint:
			value := p.tupleOf(p.expression)
			p.expect("}}")
			next.do = plain(func(s *scope, out *Output) { out.write(p.print(value(s)), next.at, false) })
		default:
			name := p.name()
			if slices.Contains(ends, name) {
				return body, name
			}
			if name == "extends" {
				parent = len(body)
			}
			next.do = p.statement(name)
			p.expect("%}")
		}
		body = append(body, next)
	}
}

// block ends the tag in hand, and parses a body up to its end word.
func (p *parser) block(ends ...string) ([]statement, string) {
	p.take(":")
	p.expect("%}")
	return p.body(ends...)
}

func (e *Env) print(v Value) string {
	if u, ok := v.(Undefined); ok && u.Name != "" && e.Lenient != nil {
		return e.Lenient(u.Name)
	}
	return Text(v)
}

// statement parses all of one but its last %}.
func (p *parser) statement(name string) action {
	switch name {
	case "if":
		return p.condition()
	case "for":
		return p.loop()
	case "break", "continue":
		if !p.inLoop {
			Fail("%s is outside a loop", name)
		}
		return func(*scope, *Output) flow { return map[string]flow{"break": broken, "continue": continued}[name] }
	case "do":
		value := p.tupleOf(p.expression)
		return plain(func(s *scope, _ *Output) { value(s) })
	case "set":
		assign := p.target()
		var value expression
		if p.take("=") {
			value = p.tupleOf(p.expression)
		} else {
			value = p.filtered(nil, "endset")
		}
		return plain(func(s *scope, _ *Output) { assign(s, value(s)) })
	case "with":
		return p.with()
	case "filter":
		at := p.at
		value := p.filtered([]transform{p.applied("filter", p.filter)}, "endfilter")
		return plain(func(s *scope, out *Output) { out.write(Text(value(s)), at, false) })
	case "macro":
		name := p.name()
		macro := p.macro(name, "endmacro")
		return plain(func(s *scope, _ *Output) { s.vars.Put(name, macro(s)) })
	case "call":
		return p.callBlock()
	case "load_yaml", "load_json", "load_text":
		p.expect("as")
		assign := p.target()
		text := p.filtered([]transform{p.loader(name)}, "endload")
		return plain(func(s *scope, _ *Output) { assign(s, text(s)) })
	case "include", "import", "from", "import_yaml", "import_json", "import_text", "extends", "block":
		return p.composition(name)
	}
	panic(failure("the tag " + name + " is unknown, or not expected here"))
}

// loader is the filter behind Salt's load_yaml, import_yaml and their kin.
func (p *parser) loader(tag string) transform {
	_, format, _ := strings.Cut(tag, "_")
	at := p.at
	return func(_ *scope, v Value) Value { return p.call(p.filter("load_"+format), Args{List: []Value{v}}, at) }
}

// filtered parses any filters and then a body, whose text they are applied to.
func (p *parser) filtered(filters []transform, end string) expression {
	for p.take("|") {
		filters = append(filters, p.applied("filter", p.filter))
	}
	body, _ := p.block(end)
	return func(s *scope) Value {
		var value Value = p.capture(body, s.within(nil))
		for _, filter := range filters {
			value = filter(s, value)
		}
		return value
	}
}

func (p *parser) condition() action {
	type branch struct {
		at   diag.Place
		test expression
		body []statement
	}
	var branches []branch
	for end := "elif"; end != "endif"; {
		b := branch{at: p.at, test: constant(Bool(true))}
		if end == "elif" {
			b.test = p.tupleOf(p.expression)
			b.body, end = p.block("elif", "else", "endif")
		} else {
			b.body, end = p.block("endif")
		}
		branches = append(branches, b)
	}
	return func(s *scope, out *Output) flow {
		for _, b := range branches {
			p.at = b.at
			if Truth(b.test(s)) {
				return p.run(b.body, s, out)
			}
		}
		return onward
	}
}

// target parses what can be assigned to: a name, a namespace's attribute, or several of those.
func (p *parser) target() func(*scope, Value) {
	defer p.enter()()
	var targets []func(*scope, Value)
	for {
		if p.take("(") {
			targets = append(targets, p.target())
			p.expect(")")
		} else if name := p.name(); p.take(".") {
			attribute := p.name()
			targets = append(targets, func(s *scope, v Value) {
				namespace, ok := s.find(name).(*Dict)
				if !ok || !namespace.object {
					Fail("%s is not a namespace, so set cannot change it; use do %[1]s.update(…)", name)
				}
				namespace.Put(attribute, v)
			})
		} else {
			targets = append(targets, func(s *scope, v Value) { s.vars.Put(name, v) })
		}
		if !p.take(",") {
			break
		}
	}
	if len(targets) == 1 {
		return targets[0]
	}
	return func(s *scope, v Value) {
		items := Items(v)
		if len(items) != len(targets) {
			Fail("%d values cannot be unpacked into %d names", len(items), len(targets))
		}
		for i, assign := range targets {
			assign(s, items[i])
		}
	}
}

func (p *parser) with() action {
	var setters []func(outer, inner *scope)
	for p.peek().kind != closing {
		assign := p.target()
		p.expect("=")
		value := p.expression()
		setters = append(setters, func(outer, inner *scope) { assign(inner, value(outer)) })
		p.take(",")
	}
	body, _ := p.block("endwith")
	return func(s *scope, out *Output) flow {
		inner := s.within(nil)
		for _, set := range setters {
			set(s, inner)
		}
		return p.run(body, inner, out)
	}
}

func (p *parser) loop() action {
	assign := p.target()
	p.expect("in")
	source := p.tupleOf(p.or)
	keep := constant(Bool(true))
	if p.take("if") {
		keep = p.expression()
	}
	p.take("recursive")
	wasInLoop := p.inLoop
	p.inLoop = true
	body, end := p.block("else", "endfor")
	var otherwise []statement
	p.inLoop = wasInLoop
	if end == "else" {
		otherwise, _ = p.block("endfor")
	}
	var run func(s *scope, out *Output, over Value, depth int)
	run = func(s *scope, out *Output, over Value, depth int) {
		items := slices.DeleteFunc(Items(over), func(item Value) bool {
			inner := s.within(nil)
			p.step()
			assign(inner, item)
			return !Truth(keep(inner))
		})
		if len(items) == 0 {
			p.run(otherwise, s.within(nil), out)
		}
		for i, item := range items {
			inner := s.within(nil)
			assign(inner, item)
			inner.vars.Put("loop", loopState(items, i, depth, func(a Args) Value {
				var within Output
				run(s, &within, a.Need(0, "iterable"), depth+1)
				return Str(within.String())
			}))
			if p.run(body, inner, out) == broken {
				break
			}
		}
	}
	return plain(func(s *scope, out *Output) { run(s, out, source(s), 0) })
}

// calledAs is the name under which an object has the function that calling it runs.
const calledAs = "__call__"

func loopState(items []Value, i, depth int, again Func) *Dict {
	return &Dict{object: true, Missing: func(name string) Value {
		switch {
		case name == "previtem" && i > 0:
			return items[i-1]
		case name == "nextitem" && i+1 < len(items):
			return items[i+1]
		}
		return map[string]Value{
			"index": Int(i + 1), "index0": Int(i), "revindex": Int(len(items) - i), "revindex0": Int(len(items) - i - 1), "length": Int(len(items)),
			"first": Bool(i == 0), "last": Bool(i == len(items)-1), "depth": Int(depth + 1), "depth0": Int(depth), calledAs: again,
			"cycle": Func(func(a Args) Value { return a.Need(i%max(len(a.List), 1), "value") }),
		}[name]
	}}
}
