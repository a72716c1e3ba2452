package jinja

// parser compiles tokens to closures.
type parser struct {
	*Env
	// tokens are those that have not been read yet. The last is always endOfText.
	tokens  []token
	nesting int
	inLoop  bool
	// namesUsed has the variables that the current macro reads, to tell whether it takes varargs and kwargs.
	namesUsed map[string]bool
	// inherits means that the template has a block or extends another. blocks has the body of each block.
	inherits bool
	blocks   map[string][]statement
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
		t := p.tokens[min(i, len(p.tokens)-1)]
		isSyntax := t.kind == word || t.kind == symbol || t.kind == closing
		if !isSyntax || t.text != text {
			return false
		}
	}
	return true
}

// take skips the next tokens if they are these words or symbols, and reports whether they were.
func (p *parser) take(texts ...string) bool {
	if !p.sees(texts...) {
		return false
	}
	for range texts {
		p.next()
	}
	return true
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

// levelCost is what a level of nesting counts for. A link in a chain of operators counts for 1, since it
// too is a nested call when it is evaluated.
const levelCost = 50

// nest adds to the depth of what is being parsed, and fails before that could overflow the stack.
func (p *parser) nest(cost int) {
	p.nesting += cost
	if p.nesting > levelCost*maxDepth {
		Fail("this is nested more than %d deep, or chains too many operators", maxDepth)
	}
}

// enter starts a level of nesting, and returns the function that ends it.
func (p *parser) enter() (leave func()) {
	before := p.nesting
	p.nest(levelCost)
	return func() { p.nesting = before }
}

// commas calls item for each item of a list with commas, up to and including its end.
func (p *parser) commas(end string, item func()) {
	for !p.take(end) {
		item()
		if !p.sees(end) {
			p.expect(",")
		}
	}
}
