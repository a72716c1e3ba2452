package lang

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"trueup/internal/diag"
)

const (
	// chunkTokens is about how much of a template is parsed at a time. The parser is quadratic in
	// a template's length, so a long one is cut between lines of plain text.
	chunkTokens      = 256
	maxTemplateDepth = 32
)

// template is a parsed template, whose chunks render one after another.
type template struct {
	chunks []hclsyntax.Expression
	refs   []hcl.Traversal
	// path is its file, if it is from one.
	path string
}

// TemplateError carries faults that lie within a template file, with their own positions.
type TemplateError struct{ Diags hcl.Diagnostics }

func (e *TemplateError) Error() string { return e.Diags.Error() }

// parseTemplate parses text in chunks, each of which ends outside any sequence or directive.
func (m *Memo) parseTemplate(name string, text []byte) (*template, hcl.Diagnostics) {
	if diags := checkUTF8(name, text); diags != nil {
		return nil, diags
	}
	tokens, _ := hclsyntax.LexTemplate(text, name, hcl.InitialPos) // the parser reports these
	t := &template{}
	first := 0
	depth := 0
	for i, token := range tokens {
		depth += directiveStep(tokens, i)
		switch token.Type {
		case hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			depth++
		case hclsyntax.TokenTemplateSeqEnd:
			depth--
		}
		canCut := depth == 0 && i-first >= chunkTokens && startsLine(tokens, i)
		if !canCut && token.Type != hclsyntax.TokenEOF {
			continue
		}
		if diags := checkTokens(tokens[first:i]); diags != nil {
			return nil, diags
		}
		start := tokens[first].Range.Start
		source := text[start.Byte:token.Range.Start.Byte]
		chunk, diags := hclsyntax.ParseTemplate(source, name, start)
		if diags.HasErrors() {
			return nil, hintEscapes(diags, text)
		}
		chunk = m.rewrite(chunk)
		t.chunks = append(t.chunks, chunk)
		t.refs = append(t.refs, chunk.Variables()...)
		first = i
	}
	return t, nil
}

// startsLine reports whether a template can be cut before tokens[i]: plain text lies on both
// sides, so no strip marker reaches across, and no byte order mark would be dropped.
func startsLine(tokens hclsyntax.Tokens, i int) bool {
	before := tokens[i-1]
	after := tokens[i]
	return before.Type == hclsyntax.TokenStringLit && after.Type == hclsyntax.TokenStringLit &&
		bytes.HasSuffix(before.Bytes, []byte("\n")) && !bytes.HasPrefix(after.Bytes, []byte("\ufeff"))
}

// template returns the template in a file, which is parsed only once.
func (f *Files) template(path string) (*template, error) {
	f.mu.Lock()
	t := f.templates[path]
	f.mu.Unlock()
	if t != nil {
		return t, nil
	}
	text, err := f.Read(path)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(text, []byte{0xff, 0xfe}) || bytes.HasPrefix(text, []byte{0xfe, 0xff}) {
		return nil, fmt.Errorf("%s is UTF-16; save it as UTF-8", path)
	}
	if utf8.Valid(text) { // or else the parser says where it is not
		text = []byte(protectTemplate(string(text)))
	}
	f.remember(path, text)
	t, diags := f.Memo.parseTemplate(path, text)
	if diags != nil {
		return nil, &TemplateError{Diags: diags}
	}
	t.path = path
	f.mu.Lock()
	defer f.mu.Unlock()
	f.templates[path] = t
	return t, nil
}

// TemplateParts returns the text of a template file, and its expressions.
func (f *Files) TemplateParts(path string) (text string, parts []hclsyntax.Expression, err error) {
	t, err := f.template(path)
	if err != nil {
		return "", nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return string(f.texts[path]), t.chunks, nil
}

// Render evaluates the template file at path. Relative paths within it start at dir. What it reads
// from a private file marks the result.
func (f *Files) Render(dir, path string, vars cty.Value) (cty.Value, error) {
	t, err := f.template(path)
	if err != nil {
		return cty.NilVal, err
	}
	return f.render(t, vars, f.functions(scopeKey{dir: dir, depth: 1, marking: true}))
}

func (f *Files) render(t *template, vars cty.Value, functions *hcl.EvalContext) (cty.Value, error) {
	vars, marks := vars.Unmark()
	if !vars.Type().IsObjectType() && !vars.Type().IsMapType() {
		return cty.NilVal, errors.New("a template's values are an object, such as { port = 80 }")
	}
	ctx := functions.NewChild()
	ctx.Variables = map[string]cty.Value{}
	for name, v := range vars.AsValueMap() {
		ctx.Variables[name] = v.WithMarks(marks)
	}
	if diags := t.checkReferences(ctx); diags != nil {
		return cty.NilVal, &TemplateError{Diags: diags}
	}
	return t.evaluate(ctx, marks)
}

// checkReferences reports each name that the template uses but was not given.
func (t *template) checkReferences(ctx *hcl.EvalContext) hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, ref := range t.refs {
		if _, ok := ctx.Variables[ref.RootName()]; !ok {
			hint := diag.Suggest(ref.RootName(), slices.Collect(maps.Keys(ctx.Variables)))
			if hint == "" {
				hint = EscapeHint
			}
			diags = append(diags, Errorf(ref[0].SourceRange(), "Unknown template value",
				"The template was given no value named %q.%s", ref.RootName(), hint)...)
		}
	}
	return diags
}

// evaluate joins the chunks' text. The result has the given marks, and those of every chunk.
func (t *template) evaluate(ctx *hcl.EvalContext, marks cty.ValueMarks) (cty.Value, error) {
	var text strings.Builder
	known := true
	found := []cty.ValueMarks{marks}
	for _, chunk := range t.chunks {
		v, chunkDiags := Evaluate(chunk, ctx)
		if chunkDiags.HasErrors() {
			return cty.NilVal, &TemplateError{Diags: chunkDiags}
		}
		v, chunkMarks := v.UnmarkDeep()
		v, err := convert.Convert(v, cty.String)
		if err != nil || v.IsNull() {
			return cty.NilVal, &TemplateError{Diags: Errorf(chunk.Range(), "Invalid template result", "A template must give a string.")}
		}
		found = append(found, chunkMarks)
		known = known && v.IsKnown()
		if known {
			text.WriteString(v.AsString())
		}
	}
	if !known {
		return cty.UnknownVal(cty.String).WithMarks(found...), nil
	}
	return cty.StringVal(text.String()).WithMarks(found...), nil
}

// templateFunc builds templatefile or templatestring from a way to find the template.
func (f *Files) templateFunc(in scopeKey, find func(string) (*template, error)) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{
			{Name: "template", Type: cty.String},
			// The marks go into the template, so that an error there knows which values to hide.
			{Name: "vars", Type: cty.DynamicPseudoType, AllowMarked: true, AllowUnknown: true, AllowDynamicType: true},
		},
		Type: function.StaticReturnType(cty.String),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if in.depth >= maxTemplateDepth {
				return cty.NilVal, fmt.Errorf("templates call each other more than %d deep", maxTemplateDepth)
			}
			t, err := find(args[0].AsString())
			if err != nil {
				return cty.NilVal, err
			}
			if !args[1].IsKnown() {
				return cty.UnknownVal(cty.String).WithSameMarks(args[1]), nil
			}
			within := in
			within.depth++
			v, err := f.render(t, unseal(args[1]), f.functions(within))
			if err != nil || t.path == "" {
				return v, err
			}
			return f.madeOf(in, t.path, v), nil
		},
	})
}
