package jinja

// heritage is what a template shares with those that it extends.
type heritage struct {
	// blocks has the versions of each block, with that of the most derived template first.
	blocks map[string][][]statement
	// parent names the template that is to be rendered once the current one has ended.
	parent Value
}

func (s *scope) findHeritage() *heritage {
	for s.heritage == nil {
		s = s.outer
	}
	return s.heritage
}

// inheriting wraps the body of a template that has blocks or extends another.
func (p *parser) inheriting(body []statement) []statement {
	return []statement{{at: body[0].at, do: plain(func(s *scope, out *Output) {
		if s.heritage == nil {
			s.heritage = &heritage{blocks: map[string][][]statement{}}
			s.vars.Put("self", NewObject(func(name string) Value { return p.blockFunction(s.heritage.blocks[name], s) }))
		}
		for name, version := range p.blocks {
			s.heritage.blocks[name] = append(s.heritage.blocks[name], version)
		}
		for i := range body {
			if s.heritage.parent == nil {
				p.run(body[i:i+1], s, out)
			} else {
				p.capture(body[i:i+1], s) // what follows extends prints nothing
			}
		}
		if parent := s.heritage.parent; parent != nil {
			s.heritage.parent = nil
			_, inherited := p.load(parent, false)
			p.run(inherited, s, out)
		}
	})}}
}

func (p *parser) extension(template expression) action {
	p.inherits = true
	return plain(func(s *scope, _ *Output) {
		h := s.findHeritage()
		if h.parent != nil {
			Fail("the template extends more than one")
		}
		h.parent = Defined(template(s))
	})
}

func (p *parser) namedBlock() action {
	p.inherits = true
	name := p.name()
	p.take("scoped")
	required := p.take("required")
	wasInLoop := p.inLoop
	p.inLoop = false
	body, _ := p.block("endblock")
	p.inLoop = wasInLoop
	p.take(name)
	if _, twice := p.blocks[name]; twice {
		Fail("the block %s is defined twice", name)
	}
	p.blocks[name] = body
	return plain(func(s *scope, out *Output) {
		h := s.findHeritage()
		switch {
		case h.parent != nil:
		case required && len(h.blocks[name]) < 2:
			Fail("the required block %s is missing", name)
		default:
			p.runBlock(h.blocks[name], s, out)
		}
	})
}

// runBlock runs the first version of a block, which gets the next one as super.
func (e *Env) runBlock(versions [][]statement, s *scope, out *Output) {
	if len(versions) == 0 { // the block is in a macro, which another template has called
		return
	}
	inner := s.within(nil)
	inner.vars.Put("super", e.undefined("super", "no template that this one extends has the block"))
	if super := e.blockFunction(versions[1:], s); super != nil {
		inner.vars.Put("super", super)
	}
	e.run(versions[0], inner, out)
}

// blockFunction returns a function that renders a block, or nil if that has no version.
func (e *Env) blockFunction(versions [][]statement, s *scope) Value {
	if len(versions) == 0 {
		return nil
	}
	return Func(func(Args) Value {
		var out Output
		e.runBlock(versions, s, &out)
		return Str(out.String())
	})
}
