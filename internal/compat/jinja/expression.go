package jinja

import (
	"slices"

	"trueup/internal/diag"
)

// expression is compiled source: it gives its value in a scope.
type expression func(*scope) Value

// transform is a filter, a test, a call or a lookup, which follows a value.
type transform func(*scope, Value) Value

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
		otherwise := constant(Undefined{tolerant: true})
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

// logic parses a chain of "and" or "or". Its value is the first operand whose truth is stopsAt, or the last.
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
	var operators []string
	for operator := p.comparisonOperator(); operator != ""; operator = p.comparisonOperator() {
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

// comparisonOperator takes the next token if it is such an operator. Otherwise it returns "".
func (p *parser) comparisonOperator() string {
	if p.take("not", "in") {
		return "not in"
	}
	for _, operator := range []string{"==", "!=", "<", "<=", ">", ">=", "in"} {
		if p.take(operator) {
			return operator
		}
	}
	return ""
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
		endsText := (operator == "+" || operator == "~") && !p.sees("+") && !p.sees("~")
		value = func(s *scope) Value {
			a := left(s)
			result := operate(a, operator, right(s))
			if before, isText := a.(Str); isText && endsText && result == a {
				p.noteCut(string(before))
			}
			return result
		}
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
		return constant(p.joinStrings(t.value))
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
		return p.dict()
	}
	panic(failure("a value is expected, not " + t.text))
}

// joinStrings adds the string literals that directly follow a string to it.
func (p *parser) joinStrings(first Value) Value {
	text, isText := first.(Str)
	if !isText {
		return first
	}
	for {
		more, isText := p.peek().value.(Str)
		if !isText {
			return text
		}
		p.next()
		text += more
	}
}

// dict parses a dict after its opening brace.
func (p *parser) dict() expression {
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

func (p *parser) variable(name string) expression {
	switch name {
	case "true", "True":
		return constant(Bool(true))
	case "false", "False":
		return constant(Bool(false))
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
			then = p.member()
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

// member parses what follows a dot: a name, or an index.
func (p *parser) member() transform {
	t := p.next()
	switch t.kind {
	case word:
		return func(_ *scope, v Value) Value { return p.attribute(v, t.text) }
	case literal:
		return func(_ *scope, v Value) Value { return p.item(v, t.value) }
	}
	panic(failure("a name is expected, not " + t.text))
}

// subscript parses an index or a slice after its opening bracket.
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
	return func(s *scope, v Value) Value { return Slice(v, parts[0](s), parts[1](s), parts[2](s)) }
}

// seesBareArgument reports whether a test's name is followed by an argument without brackets, as in "is divisibleby 3".
func (p *parser) seesBareArgument() bool {
	t := p.peek()
	if t.kind == word {
		return !slices.Contains([]string{"else", "or", "and", "if", "is"}, t.text)
	}
	return t.kind == literal || p.sees("[") || p.sees("{")
}

// applied parses a filter or a test. Its name is looked up only when it is used, so an unknown one may
// stand in a branch that is not taken.
func (p *parser) applied(kind string, find func(string) Func) transform {
	name := p.name()
	at := p.at
	args := func(*scope) Args { return Args{} }
	switch {
	case p.take("("):
		args = p.arguments()
	case kind == "test" && p.seesBareArgument():
		operand := p.chain(p.primary(), false)
		args = func(s *scope) Args { return Args{List: []Value{operand(s)}} }
	}
	return func(s *scope, v Value) Value {
		given := args(s)
		p.at = at
		return p.call(find(name), given.after(v), at)
	}
}

// arguments parses the arguments of a call after its opening bracket.
func (p *parser) arguments() func(*scope) Args {
	var adders []func(*scope, *Args)
	p.commas(")", func() {
		how := "" // "" for a positional argument, "*" or "**" for one that is unpacked, or else its name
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
	if u, ok := callee.(Undefined); ok && u.instead != nil {
		callee = *u.instead
	}
	f, ok := Defined(callee).(Func)
	if !ok {
		Fail("a value of type %s cannot be called", callee.typeName())
	}
	result := f(args)
	e.at = at
	return result
}
