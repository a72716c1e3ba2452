// Package jinja renders Jinja templates over Python's values.
//
// Salt's formulas are programs that change shared dicts and lists in place. The library gonja copies
// those, so it cannot run them. testdata/cases.txt has what real Jinja makes of each test template.
//
// The lexer cuts a template into tokens, and the parser compiles those to Go closures, which Env runs.
// An error anywhere calls Fail, which unwinds to the nearest Try.
package jinja

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"trueup/internal/diag"
)

// The limits, which are far above real use.
const (
	maxDepth = 200
	maxText  = 32 << 20
	maxItems = 1_000_000
	maxSteps = 2_000_000
)

// Spacing says which space around a template's statements is kept.
type Spacing struct {
	// TrimBlocks drops the first newline after a statement, and LstripBlocks the indentation before one.
	TrimBlocks, LstripBlocks bool
	// KeepTrailingNewline keeps the last newline of an included template.
	KeepTrailingNewline bool
}

// source is all that parsing a template depends on.
type source struct {
	name, text string
	spacing    Spacing
}

// Env is what templates are rendered in.
type Env struct {
	// Load returns the full name and the text of a template that another names. A missing one is fs.ErrNotExist.
	Load func(name, from string) (string, string, error)
	// Globals are seen by every template. Locals, if set, returns further variables for one template.
	Globals *Dict
	Locals  func(name string) *Dict
	// Filters and Tests add to the built-in ones, or take their place.
	Filters, Tests map[string]Func
	Spacing
	// Lenient, if set, returns the text that an undefined value prints as. Such a value is then false and empty.
	Lenient func(name string) string

	// Chainable makes an attribute or an item of an undefined value undefined too, and no error yet.
	Chainable bool
	// Finalize, if set, is given the value of each {{ }}, and returns the one to print.
	Finalize func(Value) Value

	// Cut, if set, is given each line, so far, that ends in a / only because the value after that was empty.
	Cut func(before string)

	parsed map[source][]statement
	// at is what is being rendered, for errors.
	at           diag.Place
	depth, steps int
}

// Error is a fault in a template.
type Error struct {
	diag.Place
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem) }

// failure unwinds a rendering, and Try catches it.
type failure string

// Fail ends the rendering with an error, at the place that it has reached.
func Fail(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

// Try calls do, and returns the error with which that has failed.
func Try(do func()) (err error) {
	defer func() {
		switch caught := recover().(type) {
		case nil:
		case failure:
			err = errors.New(string(caught))
		default:
			panic(caught)
		}
	}()
	do()
	return nil
}

func checkSize(bytes int) {
	if bytes > maxText {
		Fail("a text has grown past the limit of %d MiB", maxText>>20)
	}
}

func checkCount(items int) {
	if items > maxItems {
		Fail("a list has grown past the limit of %d items", maxItems)
	}
}

// Output is a rendered template.
type Output struct {
	text strings.Builder
	// lines has the origin of each line's first character that is not a space. It is nil if nobody will ask.
	lines []diag.Place
	// placed means that the current line has such a character already.
	placed bool
	// afterEmpty means that the text ends in a / and an empty value.
	afterEmpty bool
}

func (o *Output) String() string { return o.text.String() }

// Locate tells which line of which template has given a line of the output.
func (o *Output) Locate(line int) diag.Place {
	line = max(min(line, len(o.lines)), 1)
	return o.lines[line-1]
}

// write adds text. A template's own text is literal: its lines are those of the source.
func (o *Output) write(text string, at diag.Place, literal bool) {
	checkSize(o.text.Len() + len(text))
	o.text.WriteString(text)
	if o.lines == nil {
		return
	}
	for line := range strings.Lines(text) {
		if !o.placed {
			o.lines[len(o.lines)-1] = at
			o.placed = strings.TrimSpace(line) != ""
		}
		if strings.HasSuffix(line, "\n") {
			if literal {
				at.Line++
			}
			o.lines = append(o.lines, at)
			o.placed = false
		}
	}
}

// noteCut tells Cut of a text to which nothing has been added, if it ends in a /.
func (e *Env) noteCut(before string) {
	if e.Cut != nil && strings.HasSuffix(before, "/") {
		e.Cut(before[strings.LastIndexByte(before, '\n')+1:])
	}
}

// emit writes text. Only what follows an empty value tells whether that has ended a word, or begun one.
func (e *Env) emit(out *Output, text string, at diag.Place, literal bool) {
	rest := strings.TrimLeft(text, "/")
	if out.afterEmpty && rest != "" && strings.ContainsAny(rest[:1], " \t\r\n'\":,]}") {
		e.noteCut(out.String())
	}
	out.afterEmpty = rest == "" && (out.afterEmpty || (text == "" && !literal && strings.HasSuffix(out.String(), "/")))
	out.write(text, at, literal)
}

// Here is the place that the rendering has reached.
func (e *Env) Here() diag.Place { return e.at }

// Render renders a template with some variables. Unlike those that it includes, it keeps its last newline.
func (e *Env) Render(name, text string, vars *Dict) (*Output, *Error) {
	start := diag.Place{File: name, Line: 1}
	out := &Output{lines: []diag.Place{start}}
	at := e.at
	depth := e.depth
	defer func() {
		e.at = at
		e.depth = depth
	}()
	e.at = start
	if depth == 0 {
		e.steps = 0
	}
	err := Try(func() {
		top := e.top(name).within(vars)
		e.run(e.parse(name, text), top.within(nil), out)
		if strings.HasSuffix(text, "\n") {
			e.emit(out, "\n", e.at, false)
		}
	})
	if err != nil {
		return nil, &Error{Place: e.at, Problem: err.Error()}
	}
	return out, nil
}

// scope holds variables, and leads to those around them.
type scope struct {
	vars  *Dict
	outer *scope
	// heritage is set in the outermost scope of a template that has blocks.
	heritage *heritage
}

// within returns a new scope inside s, which starts with a copy of some variables.
func (s *scope) within(vars *Dict) *scope { return &scope{vars: (&Dict{}).Update(vars), outer: s} }

func (s *scope) find(name string) Value {
	for ; s != nil; s = s.outer {
		if value := s.vars.Get(Str(name)); value != nil {
			return value
		}
	}
	if value := functions()[name]; value != nil {
		return value
	}
	return nil
}

// top returns the outermost scope of a template.
func (e *Env) top(name string) *scope {
	top := &scope{vars: e.Globals}
	if e.Locals != nil {
		return top.within(e.Locals(name))
	}
	return top
}

// load returns the full name and the statements of the first of the named templates that exists.
func (e *Env) load(names Value, optional bool) (string, []statement) {
	if _, one := names.(Str); one {
		names = NewList(names)
	}
	for _, name := range Items(names) {
		if e.Load == nil {
			break
		}
		whole, text, err := e.Load(Text(name), e.at.File)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			Fail("%v", err)
		}
		if e.parsed == nil {
			e.parsed = map[source][]statement{}
		}
		key := source{name: whole, text: text, spacing: e.Spacing}
		if e.parsed[key] == nil {
			e.parsed[key] = e.parse(whole, text)
		}
		return whole, e.parsed[key]
	}
	if !optional {
		Fail("there is no template %s", strings.Trim(Repr(names), "[]"))
	}
	return "", nil
}
