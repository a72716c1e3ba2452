package lang

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// wrapper stands in the syntax tree in place of a node. It passes for a pair of parentheses, so that
// every walk of the tree can see through it.
type wrapper struct {
	*hclsyntax.ParenthesesExpr
	memo *Memo
}

// UnwrapExpression lets HCL's static analysis, such as that of a type, reach the node.
func (w wrapper) UnwrapExpression() hcl.Expression { return w.Expression }

// given is an expression that has been evaluated already.
type given struct {
	*hclsyntax.ParenthesesExpr
	value cty.Value
	diags hcl.Diagnostics
}

// Value implements hcl.Expression.
func (g *given) Value(*hcl.EvalContext) (cty.Value, hcl.Diagnostics) { return g.value, g.diags }

func evaluateNow(expr hclsyntax.Expression, ctx *hcl.EvalContext) *given {
	value, diags := expr.Value(ctx)
	return &given{ParenthesesExpr: parenthesize(expr), value: value, diags: diags}
}

// rewriter wraps the nodes whose cost follows the size of a value, so that they use a Memo.
type rewriter struct {
	memo *Memo
	// meter is that of the for around the node, if there is one.
	meter *meter
	// varying and reading count the calls so far whose results differ each time, and that read files.
	varying, reading int
	// afterStar means that the node may depend on the item of a splat, which no variable names.
	afterStar bool
}

// rewriteBody readies every expression in a body for evaluation.
func (m *Memo) rewriteBody(body *hclsyntax.Body) {
	for _, attr := range body.Attributes {
		attr.Expr = m.rewrite(attr.Expr)
	}
	for _, block := range body.Blocks {
		m.rewriteBody(block.Body)
	}
}

func (m *Memo) rewrite(expr hclsyntax.Expression) hclsyntax.Expression {
	(&rewriter{memo: m}).visit(&expr)
	return expr
}

func (r *rewriter) wrap(expr hclsyntax.Expression) wrapper {
	return wrapper{ParenthesesExpr: parenthesize(expr), memo: r.memo}
}

func (r *rewriter) visit(places ...*hclsyntax.Expression) {
	for _, place := range places {
		before := *r
		switch node := (*place).(type) {
		case *hclsyntax.FunctionCallExpr:
			r.visitCall(node)
			*place = &call{wrapper: r.wrap(node), node: node}
		case *hclsyntax.ConditionalExpr:
			r.visit(&node.Condition, &node.TrueResult, &node.FalseResult)
			*place = &choice{wrapper: r.wrap(node), node: node}
		case *hclsyntax.BinaryOpExpr:
			r.visit(&node.LHS, &node.RHS)
			if node.Op == hclsyntax.OpEqual || node.Op == hclsyntax.OpNotEqual {
				*place = &comparison{wrapper: r.wrap(node), node: node}
			}
		case *hclsyntax.ForExpr:
			r.visitLoop(node)
			r.reuse(place, before)
		case *hclsyntax.SplatExpr:
			r.visit(&node.Source)
			r.afterStar = true
			r.visit(&node.Each)
			r.afterStar = before.afterStar
			r.reuse(place, before)
		default:
			r.visit(operands(node)...)
		}
	}
}

// operands returns the places of a node's children.
func operands(expr hclsyntax.Expression) (places []*hclsyntax.Expression) {
	switch node := expr.(type) {
	case *hclsyntax.ParenthesesExpr:
		places = append(places, &node.Expression)
	case *hclsyntax.UnaryOpExpr:
		places = append(places, &node.Val)
	case *hclsyntax.RelativeTraversalExpr:
		places = append(places, &node.Source)
	case *hclsyntax.IndexExpr:
		places = append(places, &node.Collection, &node.Key)
	case *hclsyntax.TemplateWrapExpr:
		places = append(places, &node.Wrapped)
	case *hclsyntax.TemplateJoinExpr:
		places = append(places, &node.Tuple)
	case *hclsyntax.ObjectConsKeyExpr:
		places = append(places, &node.Wrapped)
	case *hclsyntax.TemplateExpr:
		for i := range node.Parts {
			places = append(places, &node.Parts[i])
		}
	case *hclsyntax.TupleConsExpr:
		for i := range node.Exprs {
			places = append(places, &node.Exprs[i])
		}
	case *hclsyntax.ObjectConsExpr:
		for i := range node.Items {
			places = append(places, &node.Items[i].KeyExpr, &node.Items[i].ValueExpr)
		}
	}
	return places
}

// mayVary reports whether a function can give another result for the same arguments and files.
func mayVary(name string) bool {
	return slices.Contains([]string{"bcrypt", "timestamp", "uuid", "templatefile", "templatestring"}, name)
}

func readsFiles(name string) bool { return strings.HasPrefix(name, "file") }

func (r *rewriter) visitCall(node *hclsyntax.FunctionCallExpr) {
	if mayVary(node.Name) {
		r.varying++
	}
	if readsFiles(node.Name) {
		r.reading++
	}
	for i, arg := range node.Args {
		before := *r
		r.visit(&node.Args[i])
		if len(operands(arg)) >= largeCost { // a long list or map that is written out
			r.reuse(&node.Args[i], before)
		}
	}
}

// visitLoop also bounds the for, since a few short ones can fill any memory.
func (r *rewriter) visitLoop(loop *hclsyntax.ForExpr) {
	outer := r.meter
	if outer == nil {
		r.meter = &meter{loop: loop.SrcRange}
	}
	r.visit(&loop.CollExpr, &loop.KeyExpr, &loop.ValExpr, &loop.CondExpr)
	loop.CollExpr = &metered{wrapper: r.wrap(loop.CollExpr), meter: r.meter, isFirst: outer == nil}
	loop.ValExpr = &metered{wrapper: r.wrap(loop.ValExpr), meter: r.meter, isBody: true}
	r.meter = outer
}

// reuse wraps a node that has just been visited, unless its value may vary.
func (r *rewriter) reuse(place *hclsyntax.Expression, before rewriter) {
	if node := *place; r.varying == before.varying && !r.afterStar {
		*place = &reused{wrapper: r.wrap(node), meter: r.meter, readsFiles: r.reading > before.reading, inputs: sync.OnceValue(node.Variables)}
	}
}

// reused is an expression that is not evaluated again for the same values of the variables that it names.
type reused struct {
	wrapper
	meter      *meter
	readsFiles bool
	inputs     func() []hcl.Traversal
}

// Value implements hcl.Expression.
func (r *reused) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	question := fmt.Sprintf("%p %s", r, r.memo.circumstances(ctx, r.readsFiles))
	var inputs []cty.Value
	for _, traversal := range r.inputs() {
		v, diags := traversal.TraverseAbs(ctx)
		if diags.HasErrors() { // which a try may catch
			question += fmt.Sprint(" without ", len(inputs))
			v = cty.DynamicVal
		}
		inputs = append(inputs, v)
	}
	key, in := r.memo.describe(question, inputs...)
	if earlier, found := r.memo.recall(key); found {
		r.meter.spare(earlier.rounds)
		return earlier.value, nil
	}
	before := r.meter.taken()
	v, diags := r.Expression.Value(ctx)
	if len(diags) == 0 && !r.meter.spent() && (r.memo.measure(v).isLarge() || in.isLarge()) {
		r.memo.remember(key, remembered{value: v, rounds: r.meter.taken() - before, of: r})
	}
	return v, diags
}

// circumstances spells what a result may depend on beside its arguments: the directory at which the
// functions' paths start, and if it reads files then the time.
func (m *Memo) circumstances(ctx *hcl.EvalContext, readsFiles bool) string {
	for ctx != nil && ctx.Functions == nil {
		ctx = ctx.Parent()
	}
	if readsFiles {
		return fmt.Sprintf("%p %d", ctx, m.readingNumber())
	}
	return fmt.Sprintf("%p", ctx)
}

// once returns the value of an operation on some values. It is computed only once if they or it are large.
func (m *Memo) once(question string, operands []cty.Value, compute func(large bool) (cty.Value, hcl.Diagnostics)) (cty.Value, hcl.Diagnostics) {
	key, in := m.describe(question, operands...)
	if earlier, found := m.recall(key); found {
		return earlier.value, nil
	}
	v, diags := compute(in.isLarge())
	if len(diags) == 0 && (m.measure(v).isLarge() || in.isLarge()) {
		m.remember(key, remembered{value: v})
	}
	return v, diags
}

// comparison is == or !=.
type comparison struct {
	wrapper
	node *hclsyntax.BinaryOpExpr
}

// Value implements hcl.Expression.
func (c *comparison) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	left := evaluateNow(c.node.LHS, ctx)
	right := evaluateNow(c.node.RHS, ctx)
	node := &hclsyntax.BinaryOpExpr{LHS: left, Op: c.node.Op, RHS: right, SrcRange: c.node.SrcRange}
	if len(left.diags)+len(right.diags) > 0 || (isPrimitive(left.value) && isPrimitive(right.value)) {
		return node.Value(ctx)
	}
	question := fmt.Sprintf("compare %p", c.node.Op)
	return c.memo.once(question, []cty.Value{left.value, right.value}, func(bool) (cty.Value, hcl.Diagnostics) { return node.Value(ctx) })
}

func isPrimitive(v cty.Value) bool {
	return v.Type().IsPrimitiveType() || v.Type() == cty.DynamicPseudoType
}

// choice is a conditional.
type choice struct {
	wrapper
	node *hclsyntax.ConditionalExpr
}

// Value implements hcl.Expression.
func (c *choice) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	ifTrue := evaluateNow(c.node.TrueResult, ctx)
	ifFalse := evaluateNow(c.node.FalseResult, ctx)
	condition := evaluateNow(c.node.Condition, ctx)
	node := &hclsyntax.ConditionalExpr{Condition: condition, TrueResult: ifTrue, FalseResult: ifFalse, SrcRange: c.node.SrcRange}
	if len(condition.diags) > 0 || (isPrimitive(ifTrue.value) && isPrimitive(ifFalse.value)) {
		return node.Value(ctx)
	}
	question := fmt.Sprint("choose ", len(ifTrue.diags), len(ifFalse.diags))
	return c.memo.once(question, []cty.Value{condition.value, ifTrue.value, ifFalse.value}, func(large bool) (cty.Value, hcl.Diagnostics) {
		if large {
			ifTrue.value, ifFalse.value = c.memo.alike(ifTrue.value, ifFalse.value)
		}
		return node.Value(ctx)
	})
}

// alike converts two values to the collection type that they have in common, if they plainly have one.
func (m *Memo) alike(a, b cty.Value) (cty.Value, cty.Value) {
	common, found := m.commonCollection(a, b)
	if !found {
		return a, b
	}
	newA, errA := m.Convert(a, common)
	newB, errB := m.Convert(b, common)
	if errA != nil || errB != nil {
		return a, b
	}
	return newA, newB
}
