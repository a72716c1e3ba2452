package jinja

import (
	"slices"
	"strings"

	"trueup/internal/diag"
)

// flow is how a statement ends.
type flow uint8

const (
	flowNext flow = iota
	flowBreak
	flowContinue
)

// action is a compiled statement: it runs in a scope, and writes to an output.
type action func(*scope, *Output) flow

type statement struct {
	at diag.Place
	do action
}

func (e *Env) parse(name, text string) []statement {
	at := e.at
	e.at = diag.Place{File: name, Line: 1}
	p := &parser{Env: e, tokens: e.lex(text), namesUsed: map[string]bool{}, blocks: map[string][]statement{}}
	body, _ := p.body()
	e.at = at
	if p.inherits {
		return p.inheriting(body)
	}
	return body
}

func (e *Env) step() {
	e.steps++
	if e.steps > maxSteps {
		Fail("the template has taken more than %d steps", maxSteps)
	}
}

// run runs statements until one of them ends otherwise than with flowNext.
func (e *Env) run(body []statement, s *scope, out *Output) flow {
	e.depth++
	if e.depth > 2*maxDepth {
		Fail("macros, blocks and templates are nested more than %d deep", 2*maxDepth)
	}
	how := flowNext
	for _, statement := range body {
		e.at = statement.at
		e.step()
		how = statement.do(s, out)
		if how != flowNext {
			break
		}
	}
	e.depth--
	return how
}

// capture runs statements and returns their output.
func (e *Env) capture(body []statement, s *scope) Str {
	var out Output
	e.run(body, s, &out)
	return Str(out.String())
}

// plain makes an action of a function that never changes the flow.
func plain(do func(*scope, *Output)) action {
	return func(s *scope, out *Output) flow {
		do(s, out)
		return flowNext
	}
}

// body parses up to one of the given words, which it returns, or else to the end.
func (p *parser) body(ends ...string) (body []statement, end string) {
	defer p.enter()()
	start := p.at
	for {
		t := p.next()
		next := statement{at: p.at}
		switch t.kind {
		case endOfText:
			if ends != nil {
				p.at = start
				Fail("this has no %s", ends[len(ends)-1])
			}
			return body, ""
		case data:
			next.do = plain(func(_ *scope, out *Output) { p.emit(out, t.text, next.at, true) })
		case openPrint:
			value := p.tupleOf(p.expression)
			p.expect("}}")
			next.do = plain(func(s *scope, out *Output) {
				v := value(s)
				if p.Finalize != nil {
					v = p.Finalize(v)
				}
				p.emit(out, p.print(v), next.at, false)
			})
		default:
			name := p.name()
			if slices.Contains(ends, name) {
				return body, name
			}
			next.do = p.statement(name)
			p.expect("%}")
		}
		body = append(body, next)
	}
}

// block ends the current tag, and parses a body up to its end word.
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

// statement parses the statement that starts with a name, up to but without its last %}.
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
		how := flowBreak
		if name == "continue" {
			how = flowContinue
		}
		return func(*scope, *Output) flow { return how }
	case "do":
		value := p.tupleOf(p.expression)
		return plain(func(s *scope, _ *Output) { value(s) })
	case "set":
		return p.set()
	case "with":
		return p.with()
	case "filter":
		at := p.at
		value := p.filtered([]transform{p.applied("filter", p.filter)}, "endfilter")
		return plain(func(s *scope, out *Output) { out.write(Text(value(s)), at, false) })
	case "macro":
		name := p.name()
		macro := p.macro(name, p.parameters(), "endmacro")
		return plain(func(s *scope, _ *Output) { s.vars.Put(name, macro(s)) })
	case "print":
		value := p.tupleOf(p.expression)
		at := p.at
		return plain(func(s *scope, out *Output) { p.emit(out, p.print(value(s)), at, false) })
	case "profile": // Salt only logs how long the body takes
		p.expect("as")
		p.expression()
		body, _ := p.block("endprofile")
		return func(s *scope, out *Output) flow { return p.run(body, s, out) }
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

// set parses both forms of that statement: with a value, and with a body up to endset.
func (p *parser) set() action {
	assign := p.target()
	var value expression
	if p.take("=") {
		value = p.tupleOf(p.expression)
	} else {
		value = p.filtered(nil, "endset")
	}
	return plain(func(s *scope, _ *Output) { assign(s, value(s)) })
}

// loader returns the filter behind one of Salt's tags, such as load_yaml or import_json.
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
		return flowNext
	}
}

// target parses what can be assigned to: a name, a namespace's attribute, or several of those.
func (p *parser) target() func(*scope, Value) {
	defer p.enter()()
	var targets []func(*scope, Value)
	targets = append(targets, p.singleTarget())
	for p.take(",") {
		targets = append(targets, p.singleTarget())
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

func (p *parser) singleTarget() func(*scope, Value) {
	if p.take("(") {
		assign := p.target()
		p.expect(")")
		return assign
	}
	name := p.name()
	if !p.take(".") {
		return func(s *scope, v Value) { s.vars.Put(name, v) }
	}
	attribute := p.name()
	return func(s *scope, v Value) {
		namespace, ok := s.find(name).(*Dict)
		if !ok || !namespace.object {
			Fail("%s is not a namespace, so set cannot change it; use do %[1]s.update(…)", name)
		}
		namespace.Put(attribute, v)
	}
}

// with parses that statement, whose variables are seen only in its body.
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
