package lang

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// Redacted stands where a secret was.
const Redacted = "(sensitive)"

const (
	// A secret shorter than minAnywhere is scrubbed only as a whole word, or no text would be left.
	minAnywhere = 4
	// What is merely computed from a secret, or is one line of it, is remembered from minDerived on.
	minDerived = 6
)

type sensitiveMark struct{}

// IsSensitive reports whether any part of v is.
func IsSensitive(v cty.Value) bool { return v.ContainsMarked() }

// Secrets is the text of every sensitive value seen so far. The marks on values decide what is
// hidden; this catches what comes back another way, as in a command's output.
type Secrets struct {
	mu    sync.Mutex
	known map[string]bool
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
		}
	}
	return v.Mark(sensitiveMark{})
}

// notice remembers the text of a value that was computed from a secret.
func (s *Secrets) notice(v cty.Value) {
	v, marks := v.Unmark()
	if len(marks) == 0 {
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
		return v.AsString(), true
	case v.Type() == cty.Number:
		return v.AsBigFloat().Text('f', -1), true
	}
	return "", false
}

// add remembers text, also as Go's and JSON's quoting would spell it.
func (s *Secrets) add(text string, minLength int) {
	if len(text) < minLength {
		return
	}
	quoted := strconv.Quote(text)
	encoded, _ := json.Marshal(text) // a string always encodes
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known[text], s.known[quoted[1:len(quoted)-1]], s.known[string(encoded[1:len(encoded)-1])] = true, true, true
}

// Scrub replaces every known secret in text. Secrets that overlap go together.
func (s *Secrets) Scrub(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var spans [][2]int
	for secret := range s.known {
		for from := 0; from < len(text); from++ {
			i := strings.Index(text[from:], secret)
			if i < 0 {
				break
			}
			from += i
			if end := from + len(secret); len(secret) >= minAnywhere || (!inWord(text, from-1) && !inWord(text, end)) {
				spans = append(spans, [2]int{from, end})
			}
		}
	}
	if spans == nil {
		return text
	}
	slices.SortFunc(spans, func(a, b [2]int) int { return a[0] - b[0] })
	var out strings.Builder
	done := 0
	for _, span := range spans {
		if span[0] >= done {
			out.WriteString(text[done:span[0]] + Redacted)
		}
		done = max(done, span[1])
	}
	return out.String() + text[done:]
}

func inWord(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return (c >= '0' && c <= '9') || (c|0x20 >= 'a' && c|0x20 <= 'z')
}

// discreet wraps a function so that it cannot repeat a sensitive argument in an error, and so that
// what it computes from one is scrubbed too.
func (s *Secrets) discreet(inner function.Function) function.Function {
	open := func(p function.Parameter) function.Parameter {
		p.AllowMarked = true
		p.AllowUnknown = true
		p.AllowNull = true
		p.AllowDynamicType = true
		return p
	}
	spec := &function.Spec{
		Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			v, err := inner.Call(args)
			if err == nil {
				s.notice(v)
				return v, nil
			}
			if _, inTemplate := errors.AsType[*TemplateError](err); inTemplate {
				return cty.NilVal, err
			}
			if slices.ContainsFunc(args, IsSensitive) {
				return cty.NilVal, errors.New("the reason is hidden, because an argument is sensitive")
			}
			return cty.NilVal, err
		},
	}
	for _, p := range inner.Params() {
		spec.Params = append(spec.Params, open(p))
	}
	if p := inner.VarParam(); p != nil {
		spec.VarParam = new(open(*p))
	}
	return function.New(spec)
}

func (s *Secrets) functions() map[string]function.Function {
	of := func(impl func(cty.Value) cty.Value) function.Function {
		return function.New(&function.Spec{
			Params: []function.Parameter{{
				Name: "value", Type: cty.DynamicPseudoType,
				AllowMarked: true, AllowUnknown: true, AllowNull: true, AllowDynamicType: true,
			}},
			Type: function.StaticReturnType(cty.DynamicPseudoType),
			Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args[0]), nil },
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
		return cty.StringVal(s.Scrub(v.AsString()))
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
