package jinja

import (
	"slices"
)

// forLoop is a compiled for statement.
type forLoop struct {
	env    *Env
	assign func(*scope, Value)
	// keep is the condition after "if", which filters the items.
	keep            expression
	body, otherwise []statement
}

func (p *parser) loop() action {
	l := &forLoop{env: p.Env, assign: p.target(), keep: constant(Bool(true))}
	p.expect("in")
	source := p.tupleOf(p.or)
	if p.take("if") {
		l.keep = p.expression()
	}
	p.take("recursive")
	wasInLoop := p.inLoop
	p.inLoop = true
	body, end := p.block("else", "endfor")
	p.inLoop = wasInLoop
	l.body = body
	if end == "else" {
		l.otherwise, _ = p.block("endfor")
	}
	return plain(func(s *scope, out *Output) { l.run(s, out, source(s), 0) })
}

// run runs the loop over a value. depth counts the calls of loop() that have led here.
func (l *forLoop) run(s *scope, out *Output, over Value, depth int) {
	items := slices.DeleteFunc(Items(over), func(item Value) bool {
		inner := s.within(nil)
		l.env.step()
		l.assign(inner, item)
		return !Truth(l.keep(inner))
	})
	if len(items) == 0 {
		l.env.run(l.otherwise, s.within(nil), out)
	}
	recurse := func(a Args) Value {
		var nested Output
		l.run(s, &nested, a.Need(0, "iterable"), depth+1)
		return Str(nested.String())
	}
	last := None
	changed := func(a Args) Value {
		before := last
		last = tuple(a.List...)
		return Bool(!Equal(before, last))
	}
	for i, item := range items {
		inner := s.within(nil)
		l.assign(inner, item)
		inner.vars.Put("loop", loopState(items, i, depth, recurse, changed))
		if l.env.run(l.body, inner, out) == flowBreak {
			break
		}
	}
}

// calledAs is the name under which an object has the function that calling it runs.
const calledAs = "__call__"

// loopState returns the variable `loop` for the item at i.
func loopState(items []Value, i, depth int, recurse, changed Func) *Dict {
	return NewObject(func(name string) Value {
		switch name {
		case "index":
			return Int(i + 1)
		case "index0":
			return Int(i)
		case "revindex":
			return Int(len(items) - i)
		case "revindex0":
			return Int(len(items) - i - 1)
		case "length":
			return Int(len(items))
		case "first":
			return Bool(i == 0)
		case "last":
			return Bool(i == len(items)-1)
		case "depth":
			return Int(depth + 1)
		case "depth0":
			return Int(depth)
		case "previtem":
			if i > 0 {
				return items[i-1]
			}
		case "nextitem":
			if i+1 < len(items) {
				return items[i+1]
			}
		case "cycle":
			return Func(func(a Args) Value { return a.Need(i%max(len(a.List), 1), "value") })
		case "changed":
			return changed
		case calledAs:
			return recurse
		}
		return nil
	})
}
