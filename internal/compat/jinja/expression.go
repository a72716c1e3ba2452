package jinja

import (
	"slices"

	"trueup/internal/diag"
)

// expression is compiled source: it gives its value in a scope.
type expression func(*scope) Value

// transform is a filter, a test, a call or a lookup, which follows a value.
type transform func(*scope, Value) Value

type parser struct {
	*Env
	tokens       []token
	nesting      int
	inLoop       bool
	namesUsed    map[string]bool
	parentWanted bool
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	p.at.Line = t.line
	if t.kind != endOfText {
		p.tokens = p.tokens[1:]
	}
	return t
}

// sees reports whether the next tokens are these words or symbols.
func (p *parser) sees(texts ...string) bool {
	for i, text := range texts {
		if t := p.tokens[min(i, len(p.tokens)-1)]; t.text != text || t.kind < closing || t.kind == literal {
			return false
		}
	}
	return true
}

func (p *parser) take(texts ...string) bool {
	seen := p.sees(texts...)
	for i := 0; seen && i < len(texts); i++ {
		p.next()
	}
	return seen
}

func (p *parser) expect(text string) {
	if !p.take(text) {
		Fail("%s is expected, not %s", text, p.next().text)
	}
}

func (p *parser) name() string {
	t := p.next()
	if t.kind != word {
		Fail("a name is expected, not %s", t.text)
	}
	return t.text
}

// nest counts a level of nesting, or a link in a chain of operators, which is one when it is evaluated.
func (p *parser) nest(cost int) {
	p.nesting += cost
	if p.nesting > 50*maxDepth {
		Fail("this is nested more than %d deep, or chains too many operators", maxDepth)
	}
}

func (p *parser) enter() (leave func()) {
	before := p.nesting
	p.nest(50)
	return func() { p.nesting = before }
}

func constant(v Value) expression { return func(*scope) Value { return v } }

// tupleOf parses what may be a tuple without brackets.
func (p *parser) tupleOf(item func() expression) expression {
	items := []expression{item()}
	if !p.sees(",") {
		return items[0]
	}
	for p.take(",") && p.peek().kind != closing && !p.sees(")") {
		items = append(items, item())
	}
	return sequence(items, true)
}

func sequence(items []expression, isTuple bool) expression {
	return func(s *scope) Value {
		list := &List{Tuple: isTuple}
		for _, item := range items {
			list.Items = append(list.Items, item(s))
		}
		return list
	}
}

func (p *parser) expression() expression {
	defer p.enter()()
	value := p.or()
	for p.take("if") {
		then := value
		condition := p.or()
		otherwise := constant(Undefined{mild: true})
		p.nest(1)
		if p.take("else") {
			otherwise = p.expression()
		}
		value = func(s *scope) Value {
			if Truth(condition(s)) {
				return then(s)
			}
			return otherwise(s)
		}
	}
	return value
}

func (p *parser) or() expression {
	return p.logic("or", true, func() expression { return p.logic("and", false, p.not) })
}

func (p *parser) logic(operator string, stopsAt bool, operand func() expression) expression {
	value := operand()
	for p.take(operator) {
		left := value
		right := operand()
		p.nest(1)
		value = func(s *scope) Value {
			if first := left(s); Truth(first) == stopsAt {
				return first
			}
			return right(s)
		}
	}
	return value
}

func (p *parser) not() expression {
	if !p.take("not") {
		return p.comparison()
	}
	defer p.enter()()
	operand := p.not()
	return func(s *scope) Value { return Bool(!Truth(operand(s))) }
}

func (p *parser) comparison() expression {
	operands := []expression{p.arithmetic(0)}
	operators := []string{}
	for {
		operator := "not in"
		if !p.take("not", "in") {
			if !slices.ContainsFunc([]string{"==", "!=", "<", "<=", ">", ">=", "in"}, func(op string) bool { return p.sees(op) }) {
				break
			}
			operator = p.next().text
		}
		operators = append(operators, operator)
		operands = append(operands, p.arithmetic(0))
	}
	if len(operators) == 0 {
		return operands[0]
	}
	return func(s *scope) Value {
		left := operands[0](s)
		for i, operator := range operators {
			right := operands[i+1](s)
			if !holds(left, operator, right) {
				return Bool(false)
			}
			left = right
		}
		return Bool(true)
	}
}

// precedence lists the operators, the loosest first.
var precedence = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (p *parser) arithmetic(level int) expression {
	if level == len(precedence) {
		return p.chain(p.unary(), true)
	}
	value := p.arithmetic(level + 1)
	for p.peek().kind == symbol && slices.Contains(precedence[level], p.peek().text) {
		left := value
		operator := p.next().text
		right := p.arithmetic(level + 1)
		p.nest(1)
		value = func(s *scope) Value { return operate(left(s), operator, right(s)) }
	}
	return value
}

func (p *parser) unary() expression {
	if !p.sees("-") && !p.sees("+") {
		return p.chain(p.primary(), false)
	}
	defer p.enter()()
	operator := p.next().text
	operand := p.unary()
	return func(s *scope) Value { return operate(Int(0), operator, operand(s)) }
}

func (p *parser) primary() expression {
	t := p.next()
	switch {
	case t.kind == literal:
		for text, ok := t.value.(Str); ok && p.peek().text == "a string" && p.peek().kind == literal; t.value = text {
			text += p.next().value.(Str)
		}
		return constant(t.value)
	case t.kind == word:
		return p.variable(t.text)
	case t.text == "(" && p.take(")"):
		return sequence(nil, true)
	case t.text == "(":
		value := p.tupleOf(p.expression)
		p.expect(")")
		return value
	case t.text == "[":
		var items []expression
		p.commas("]", func() { items = append(items, p.expression()) })
		return sequence(items, false)
	case t.text == "{":
		var keys, values []expression
		p.commas("}", func() {
			keys = append(keys, p.expression())
			p.expect(":")
			values = append(values, p.expression())
		})
		return func(s *scope) Value {
			d := &Dict{}
			for i, key := range keys {
				d.Set(key(s), values[i](s))
			}
			return d
		}
	}
	panic(failure("a value is expected, not " + t.text))
}

func (p *parser) variable(name string) expression {
	switch name {
	case "true", "True", "false", "False":
		return constant(Bool(len(name) == len("true")))
	case "none", "None":
		return constant(None)
	}
	p.namesUsed[name] = true
	return func(s *scope) Value {
		if value := s.find(name); value != nil {
			return value
		}
		return p.undefined(name, "'"+name+"' is undefined")
	}
}

func (p *parser) commas(end string, item func()) {
	for !p.take(end) {
		item()
		if !p.sees(end) {
			p.expect(",")
		}
	}
}

// chain parses what follows a value: lookups and calls, or else filters, tests and calls.
func (p *parser) chain(value expression, filters bool) expression {
	for {
		var then transform
		switch {
		case p.take("("):
			args := p.arguments()
			at := p.at
			then = func(s *scope, v Value) Value { return p.call(v, args(s), at) }
		case filters && p.take("|"):
			then = p.applied("filter", p.filter)
		case filters && p.take("is"):
			negated := p.take("not")
			test := p.applied("test", p.test)
			then = func(s *scope, v Value) Value { return Bool(Truth(test(s, v)) != negated) }
		case !filters && p.take("."):
			if t := p.next(); t.kind == word {
				then = func(_ *scope, v Value) Value { return p.attribute(v, t.text) }
			} else if t.kind == literal {
				then = func(_ *scope, v Value) Value { return p.item(v, t.value) }
			} else {
				Fail("a name is expected, not %s", t.text)
			}
		case !filters && p.take("["):
			then = p.subscript()
		default:
			return value
		}
		operand := value
		p.nest(1)
		value = func(s *scope) Value { return then(s, operand(s)) }
	}
}

func (p *parser) subscript() transform {
	var parts []expression
	for {
		part := constant(None)
		if !p.sees(":") && !p.sees("]") {
			part = p.expression()
		}
		parts = append(parts, part)
		if len(parts) == 3 || !p.take(":") {
			break
		}
	}
	p.expect("]")
	if len(parts) == 1 {
		return func(s *scope, v Value) Value { return p.item(v, parts[0](s)) }
	}
	parts = append(parts, constant(None))
	return func(s *scope, v Value) Value { return slice(v, parts[0](s), parts[1](s), parts[2](s)) }
}

// applied parses a filter or a test. Its name is looked up only when it is used, so it may stand in a branch that is not taken.
func (p *parser) applied(kind string, find func(string) Func) transform {
	name := p.name()
	at := p.at
	args := func(*scope) Args { return Args{} }
	switch t := p.peek(); {
	case p.take("("):
		args = p.arguments()
	case kind == "test" && (t.kind == literal || p.sees("[") || p.sees("{") || (t.kind == word && !slices.Contains([]string{"else", "or", "and", "if", "is"}, t.text))):
		operand := p.chain(p.primary(), false)
		args = func(s *scope) Args { return Args{List: []Value{operand(s)}} }
	}
	return func(s *scope, v Value) Value {
		given := args(s)
		p.at = at
		return p.call(find(name), given.after(v), at)
	}
}

func (p *parser) arguments() func(*scope) Args {
	var adders []func(*scope, *Args)
	p.commas(")", func() {
		how := ""
		if p.sees("*") || p.sees("**") {
			how = p.next().text
		} else if p.peek().kind == word && p.sees(p.peek().text, "=") {
			how = p.name()
			p.next()
		}
		value := p.expression()
		adders = append(adders, func(s *scope, a *Args) {
			switch v := value(s); how {
			case "":
				a.List = append(a.List, v)
			case "*":
				a.List = append(a.List, Items(v)...)
			case "**":
				a.Named.Update(AsDict(v))
			default:
				a.Named.Put(how, v)
			}
		})
	})
	return func(s *scope) Args {
		a := Args{Named: &Dict{}}
		for _, add := range adders {
			add(s, &a)
		}
		return a
	}
}

func (e *Env) call(callee Value, args Args, at diag.Place) Value {
	e.at = at
	if object, ok := callee.(*Dict); ok && object.object && object.Get(Str(calledAs)) != nil {
		callee = object.Get(Str(calledAs))
	}
	f, ok := Defined(callee).(Func)
	if !ok {
		Fail("a value of type %s cannot be called", callee.typeName())
	}
	result := f(args)
	e.at = at
	return result
}
