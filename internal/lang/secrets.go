package lang

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// Redacted stands where a secret was.
const Redacted = "(sensitive)"

const (
	// minAnywhere is the length from which a secret is scrubbed even inside a word. Doing that for a
	// shorter one would leave no text.
	minAnywhere = 4
	// minDerived is the length from which one line of a secret, or text computed from it, is a secret too.
	minDerived = 6
)

type sensitiveMark struct{}

// IsSensitive reports whether any part of v is sensitive.
func IsSensitive(v cty.Value) bool { return v.ContainsMarked() }

// Secrets is the text of every sensitive value seen so far. The marks on values decide what is
// hidden; this catches what comes back another way, as in a command's output.
type Secrets struct {
	mu    sync.Mutex
	known map[string]bool
	// unindexed are those that have come since text was last searched.
	unindexed []string
	needles   needles
	squeezed  *squeezedNeedles
	// base is set for an Extension. taken counts the secrets that it has from there, under the lock of base.
	base  *Secrets
	taken int
}

// NewSecrets returns an empty set.
func NewSecrets() *Secrets { return &Secrets{known: map[string]bool{}} }

// Mark makes v sensitive and remembers its text.
func (s *Secrets) Mark(v cty.Value) cty.Value {
	plain, _ := v.UnmarkDeep()
	for _, leaf := range cty.DeepValues(plain) {
		if text, ok := leafText(leaf); ok {
			s.add(text, 1)
			s.add(strings.TrimSpace(text), 1)
			for line := range strings.Lines(text) {
				s.add(strings.TrimSpace(line), minDerived)
			}
			s.addURLParts(strings.TrimSpace(text))
		}
	}
	return v.Mark(sensitiveMark{})
}

// notice remembers the text of a value that was computed from a secret.
func (s *Secrets) notice(v cty.Value) {
	if !v.HasMark(sensitiveMark{}) {
		return
	}
	v, _ = v.UnmarkDeep()
	for _, leaf := range cty.DeepValues(v) {
		if text, ok := leafText(leaf); ok {
			s.add(text, minDerived)
		}
	}
}

func leafText(v cty.Value) (string, bool) {
	switch {
	case !v.IsKnown() || v.IsNull():
		return "", false
	case v.Type() == cty.String:
		return Text(v), true
	case v.Type() == cty.Number:
		return v.AsBigFloat().Text('f', -1), true
	}
	return "", false
}

func (s *Secrets) add(text string, minLength int) {
	if len(text) < minLength {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.known[text] {
		s.known[text] = true
		s.unindexed = append(s.unindexed, text)
	}
}

// guard wraps a function so that it cannot repeat a sensitive argument in an error, and so that
// what it computes from one is scrubbed too.
func (s *Secrets) guard(inner function.Function) function.Function {
	spec := &function.Spec{
		Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			v, err := inner.Call(args)
			if err != nil {
				return cty.NilVal, hideReason(err, args)
			}
			s.notice(v)
			return v, nil
		},
	}
	for _, p := range inner.Params() {
		spec.Params = append(spec.Params, acceptAnything(p))
	}
	if p := inner.VarParam(); p != nil {
		spec.VarParam = new(acceptAnything(*p))
	}
	return function.New(spec)
}

// hideReason replaces a function's error if an argument is sensitive. A fault within a template is
// kept, since that hides its own secrets.
func hideReason(err error, args []cty.Value) error {
	_, inTemplate := errors.AsType[*TemplateError](err)
	_, isLeftBehind := errors.AsType[LeftBehindError](err)
	if inTemplate || isLeftBehind || !slices.ContainsFunc(args, IsSensitive) {
		return err
	}
	return errors.New("the reason is hidden, because an argument is sensitive")
}

// acceptAnything keeps cty from dealing with marked, unknown and null arguments before the call.
func acceptAnything(p function.Parameter) function.Parameter {
	p.AllowMarked = true
	p.AllowUnknown = true
	p.AllowNull = true
	p.AllowDynamicType = true
	return p
}

// functions returns those that set, remove and test the sensitive mark.
func (s *Secrets) functions() map[string]function.Function {
	of := func(impl func(cty.Value) cty.Value) function.Function {
		return function.New(&function.Spec{
			Params: []function.Parameter{acceptAnything(function.Parameter{Name: "value", Type: cty.DynamicPseudoType})},
			Type:   function.StaticReturnType(cty.DynamicPseudoType),
			Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args[0]), nil },
		})
	}
	return map[string]function.Function{
		"sensitive": of(s.Mark),
		"nonsensitive": of(func(v cty.Value) cty.Value {
			v, _ = v.UnmarkDeep()
			return v
		}),
		"issensitive": of(func(v cty.Value) cty.Value {
			if !v.IsKnown() && !v.IsMarked() {
				return cty.UnknownVal(cty.Bool)
			}
			return cty.BoolVal(v.IsMarked())
		}),
	}
}

// Redact returns v for showing: its sensitive parts are replaced, and its strings scrubbed.
func (s *Secrets) Redact(v cty.Value) cty.Value {
	switch {
	case v.IsMarked():
		return cty.StringVal(Redacted)
	case !v.IsKnown() || v.IsNull():
		return v
	case v.Type() == cty.String:
		return ExactString(s.Scrub(Text(v)))
	case IsSequence(v):
		items := v.AsValueSlice()
		for i, item := range items {
			items[i] = s.Redact(item)
		}
		return cty.TupleVal(items)
	case IsMapping(v):
		fields := map[string]cty.Value{}
		for key, item := range v.AsValueMap() {
			fields[s.Scrub(key)] = s.Redact(item)
		}
		return cty.ObjectVal(fields)
	}
	return v
}

// MarkLeaves makes each string, number and bool in v sensitive, but not its keys or its shape.
func (s *Secrets) MarkLeaves(v cty.Value) cty.Value {
	v, _ = v.UnmarkDeep()
	v, _ = cty.Transform(v, func(_ cty.Path, part cty.Value) (cty.Value, error) { // this callback never fails
		if plain, _ := part.Unmark(); plain.Type().IsPrimitiveType() && !plain.IsNull() {
			return s.Mark(part), nil
		}
		return part, nil
	})
	return v
}

// Learn remembers the text of those parts of v that were made sensitive elsewhere.
func (s *Secrets) Learn(v cty.Value) {
	for _, part := range cty.DeepValues(v) {
		if part.IsMarked() {
			s.Mark(part)
		}
	}
}

// IsEmpty reports whether no secret has been seen.
func (s *Secrets) IsEmpty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.known) == 0
}
