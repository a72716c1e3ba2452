package config

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// formula spells how a late value will be computed: its expression, the known values and the files that
// this reads, and in turn the expressions of the late ones. Only the outputs that it waits for are left out.
type formula struct {
	text   strings.Builder
	secret bool
	seen   map[formulaStep]bool
	// templates has the paths of those that have been added.
	templates map[string]bool
}

type formulaStep struct {
	scope *scope
	self  *instance
	attr  *hclsyntax.Attribute
}

// formulaOf returns the formula of an attribute that is evaluated for i, as an argument of the given name.
func formulaOf(name string, i *instance, attr *hclsyntax.Attribute) Argument {
	f := formula{seen: map[formulaStep]bool{}, templates: map[string]bool{}}
	f.addAttribute(i.scope, i, attr)
	// An unknown value does not tell whether a private file goes into it.
	return Argument{Name: name, Text: f.text.String(), Secret: f.secret || i.scope.files.HasReadPrivate()}
}

func (f *formula) addText(text string) { f.text.WriteString(spell(lang.ExactString(text))) }

// addValue adds a value if it is wholly known, and reports whether it is.
func (f *formula) addValue(s *scope, v cty.Value) bool {
	v, marks := s.files.Memo.UnmarkDeep(v)
	f.secret = f.secret || len(marks) > 0
	if !v.IsWhollyKnown() {
		return false
	}
	f.text.WriteString(spell(v) + ";")
	return true
}

// addAttribute takes a nil attr for one that is not written.
func (f *formula) addAttribute(s *scope, self *instance, attr *hclsyntax.Attribute) {
	step := formulaStep{scope: s, self: self, attr: attr}
	if attr == nil || f.seen[step] {
		return
	}
	f.seen[step] = true
	tokens, _ := hclsyntax.LexConfig([]byte(s.files.Text(attr.Range())+"\n"), "", hcl.InitialPos) // it has been parsed
	for _, token := range tokens {
		if token.Type != hclsyntax.TokenComment && token.Type != hclsyntax.TokenNewline {
			f.addText(string(token.Bytes))
		}
	}
	e := evaluation{scope: s, self: self}
	ctx := e.context(attr.Expr)
	for _, ref := range s.references(attr.Expr) {
		if !f.addValue(s, e.narrowest(ctx, ref)) {
			f.addOrigin(&e, ref)
		}
	}
	f.addFiles(s, attr.Expr, ctx)
}

// narrowest returns just the part of a value that ref names, since another part may differ in each run.
func (e *evaluation) narrowest(ctx *hcl.EvalContext, ref reference) cty.Value {
	v, isGiven := ctx.Variables[ref[0].name]
	if !isGiven {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	for i := 1; v.IsKnown(); i++ {
		name, isNamed := e.name(ref, i)
		if !isNamed {
			break
		}
		part, diags := hcl.Index(v, cty.StringVal(name), nil)
		if diags.HasErrors() { // which try may catch
			return cty.NullVal(cty.DynamicPseudoType)
		}
		v = part
	}
	return v
}

// addOrigin adds the expressions that give a reference its late value.
func (f *formula) addOrigin(e *evaluation, ref reference) {
	switch root := ref[0].name; root {
	case "path", "fact":
	case "local":
		for _, name := range pick(e, ref, 1, e.module.locals) {
			f.addAttribute(e.scope, nil, e.module.locals[name])
		}
	case "var":
		for _, name := range pick(e, ref, 1, e.module.variables) {
			f.addVariable(e.scope, name)
		}
	case "each":
		f.addAttribute(e.scope, nil, e.self.block.attr("for_each"))
	default:
		for _, label := range pick(e, ref, 1, e.module.named[root]) {
			x := e.expand(e.module.named[root][label])
			if x.byKey == nil && len(x.instances) == 1 {
				f.addInstance(e, x.instances[0], ref, 2)
			}
			for _, key := range pick(e, ref, 2, x.byKey) {
				f.addInstance(e, x.byKey[key], ref, 3)
			}
		}
	}
}

func (f *formula) addVariable(s *scope, name string) {
	declared := s.module.variables[name]
	f.secret = f.secret || declared.sensitive
	for _, setting := range []string{"type", "default"} {
		if attr := declared.Body.Attributes[setting]; attr != nil {
			f.addText(s.files.Text(attr.Expr.Range()))
		}
	}
	if s.call != nil {
		f.addAttribute(s.call.scope, s.call, s.call.block.attr(name))
	}
}

// addInstance adds the attribute that position at of ref names, or else those of the instance as a whole.
func (f *formula) addInstance(e *evaluation, i *instance, ref reference, at int) {
	if i.off {
		return
	}
	names := i.wholeNames()
	if name, isNamed := e.name(ref, at); isNamed {
		names = []string{name}
	}
	for _, name := range names {
		f.addText(i.address + "." + name)
		switch {
		case !i.has(name), f.addValue(i.scope, i.attribute(name).value):
		case i.child != nil:
			f.addAttribute(i.child, nil, i.child.module.outputs[name].Body.Attributes["value"])
		default:
			f.addAttribute(i.scope, i, i.block.attr(name))
		}
	}
}

// addFiles adds what the calls in an expression read from files whose paths are known.
func (f *formula) addFiles(s *scope, expr hclsyntax.Expression, ctx *hcl.EvalContext) {
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics { // it reports nothing
		call, isCall := node.(*hclsyntax.FunctionCallExpr)
		switch {
		case !isCall:
		case call.Name == "templatefile" && len(call.Args) == 2:
			path, _ := call.Args[0].Value(ctx) // one that fails is unknown
			vars, _ := call.Args[1].Value(ctx)
			if name, isKnown := keyName(path); isKnown {
				f.addTemplate(s, lang.Abs(s.module.dir, lang.Exact(name)), vars)
			}
		case strings.HasPrefix(call.Name, "file"):
			if v, diags := call.Value(ctx); !diags.HasErrors() {
				f.addValue(s, v)
			}
		}
		return nil
	})
}

func (f *formula) addTemplate(s *scope, path string, vars cty.Value) {
	if f.templates[path] {
		return
	}
	f.templates[path] = true
	text, parts, err := s.files.TemplateParts(path)
	if err != nil { // the evaluation reports it, if it gets there
		return
	}
	f.addText(text)
	f.secret = f.secret || s.isPrivate(path)
	ctx := s.functions.NewChild()
	if vars.IsKnown() && !vars.IsNull() && !vars.IsMarked() && lang.IsMapping(vars) {
		ctx.Variables = vars.AsValueMap()
	}
	for _, part := range parts {
		f.addFiles(s, part, ctx)
	}
}
