package lang

import (
	"reflect"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// call is a call of a function. It keeps the result within the limits, and keeps cty from walking a
// large argument more often than it must. HCL still makes the call, and words its errors.
type call struct {
	wrapper
	node *hclsyntax.FunctionCallExpr
}

// Value implements hcl.Expression.
func (c *call) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	name := c.node.Name
	fn, exists := findFunction(ctx, name)
	switch {
	case !exists:
		return c.node.Value(ctx)
	case name == "try" || name == "can":
		return c.attempt(ctx)
	}
	args, expanded, diags := c.arguments(ctx)
	switch {
	case diags.HasErrors():
		return cty.DynamicVal, diags
	case !expanded:
		return c.invoke(ctx, args, true)
	case name == "templatefile" || name == "templatestring":
		return c.invoke(ctx, c.memo.sealValues(args), false)
	case mayVary(name):
		return c.invoke(ctx, args, false)
	}
	if slices.ContainsFunc(args, c.memo.isLargeContainer) {
		if v, found := c.memo.answer(name, args); found {
			return v, nil
		}
		args = c.memo.narrow(name, args)
	}
	question := name + " " + c.memo.circumstances(ctx, readsFiles(name))
	return c.memo.once(question, args, func(large bool) (cty.Value, hcl.Diagnostics) {
		if diags := c.checkGrowth(args); diags != nil {
			return cty.DynamicVal, diags
		}
		if large {
			args = c.memo.convertArguments(name, fn, args)
		}
		return c.invoke(ctx, args, false)
	})
}

func findFunction(ctx *hcl.EvalContext, name string) (function.Function, bool) {
	for ; ctx != nil; ctx = ctx.Parent() {
		if fn, exists := ctx.Functions[name]; exists {
			return fn, true
		}
	}
	return function.Function{}, false
}

// arguments evaluates the arguments. expanded is false if the last is followed by ... and is no known sequence.
func (c *call) arguments(ctx *hcl.EvalContext) (args []cty.Value, expanded bool, diags hcl.Diagnostics) {
	for _, arg := range c.node.Args {
		v, more := arg.Value(ctx)
		args = append(args, v)
		diags = append(diags, more...)
	}
	if !c.node.ExpandFinal {
		return args, true, diags
	}
	last, marks := args[len(args)-1].Unmark()
	if !last.IsKnown() || !IsSequence(last) {
		return args, false, diags
	}
	args = args[:len(args)-1]
	for _, item := range last.Elements() {
		args = append(args, item.WithMarks(marks))
	}
	return args, true, diags
}

// invoke has HCL call the function with arguments that have been evaluated.
func (c *call) invoke(ctx *hcl.EvalContext, args []cty.Value, expandFinal bool) (cty.Value, hcl.Diagnostics) {
	node := *c.node
	node.ExpandFinal = expandFinal
	node.Args = make([]hclsyntax.Expression, len(args))
	for i, arg := range args {
		written := c.node.Args[min(i, len(c.node.Args)-1)]
		node.Args[i] = &given{ParenthesesExpr: parenthesize(written), value: arg}
	}
	v, diags := node.Value(ctx)
	return checkString(v, diags, c.node.Range())
}

// attempt is try or can. Their own code evaluates an expression twice, and walks its value.
func (c *call) attempt(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	isCan := c.node.Name == "can"
	if c.node.ExpandFinal || (isCan && len(c.node.Args) != 1) {
		return c.node.Value(ctx)
	}
	failed := *c.node
	failed.Args = nil
	for _, arg := range c.node.Args {
		tried := evaluateNow(arg, ctx)
		if slices.ContainsFunc(tried.diags, readsLeftBehind) || slices.ContainsFunc(tried.diags, c.memo.lacksHostFacts) {
			return cty.DynamicVal, tried.diags
		}
		if tried.diags.HasErrors() {
			failed.Args = append(failed.Args, tried)
			continue
		}
		switch known := c.memo.IsWhollyKnown(tried.value); {
		case isCan && known:
			return cty.True, nil
		case isCan:
			return cty.UnknownVal(cty.Bool), nil
		case known:
			return tried.value, nil
		}
		return cty.DynamicVal, nil
	}
	return failed.Value(ctx)
}

// convertArguments converts those arguments that must be collections, which HCL would do more slowly.
func (m *Memo) convertArguments(name string, fn function.Function, args []cty.Value) []cty.Value {
	params := fn.Params()
	args = slices.Clone(args)
	for i, arg := range args {
		want := cty.DynamicPseudoType
		switch {
		case name == "tolist":
			want = cty.List(want)
		case name == "toset":
			want = cty.Set(want)
		case name == "tomap":
			want = cty.Map(want)
		case i < len(params):
			want = params[i].Type
		case fn.VarParam() != nil:
			want = fn.VarParam().Type
		}
		if converted, err := m.Convert(arg, want); err == nil {
			args[i] = converted
		}
	}
	return args
}

// sealed is the type in which a template's values pass by cty, which would walk them several times.
var sealed = cty.Capsule("values", reflect.TypeFor[cty.Value]())

// sealValues returns the arguments for templatefile or templatestring, with large values sealed.
func (m *Memo) sealValues(args []cty.Value) []cty.Value {
	if len(args) != 2 || !m.isLargeContainer(args[1]) {
		return args
	}
	return []cty.Value{args[0], cty.CapsuleVal(sealed, &args[1])}
}

func unseal(v cty.Value) cty.Value {
	if v.Type().IsCapsuleType() && v.Type().Equals(sealed) {
		return *v.EncapsulatedValue().(*cty.Value)
	}
	return v
}
