package lang

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Gap stands where an empty value has gone into a longer text. It is a character that Unicode never assigns.
const Gap = "\uFDD0"

// CloseGaps returns the text as it is without Gaps.
func CloseGaps(text string) string { return strings.ReplaceAll(text, Gap, "") }

// firstInserted has, for each function that builds text of its arguments, the position of the first that goes into it.
var firstInserted = map[string]int{
	"compact": 0, "format": 1, "formatlist": 1, "join": 1, "replace": 2, "templatefile": 1, "templatestring": 1,
}

// WithGaps returns a copy of expr in whose value a Gap shows each empty value that went into a text.
// A value that is empty as a whole stays so, and so conditions decide as they do in expr.
func WithGaps(expr hclsyntax.Expression) hclsyntax.Expression {
	switch e := expr.(type) {
	case *hclsyntax.TemplateExpr:
		copied := *e
		copied.Parts = allWithGaps(e.Parts, 0)
		return mapText(&copied, emptyIfOnlyGaps)
	case *hclsyntax.FunctionCallExpr:
		first, buildsText := firstInserted[e.Name]
		if !buildsText {
			first = len(e.Args)
		}
		copied := *e
		copied.Args = allWithGaps(e.Args, first)
		return mapText(&copied, emptyIfOnlyGaps)
	case *hclsyntax.TemplateWrapExpr:
		return WithGaps(e.Wrapped)
	case *hclsyntax.ParenthesesExpr:
		return WithGaps(e.Expression)
	case interface{ UnwrapExpression() hcl.Expression }: // one of our own, such as the limit on a loop, which expr has kept
		if inner, ok := e.UnwrapExpression().(hclsyntax.Expression); ok {
			return WithGaps(inner)
		}
	case *hclsyntax.ConditionalExpr:
		copied := *e
		copied.TrueResult = WithGaps(e.TrueResult)
		copied.FalseResult = WithGaps(e.FalseResult)
		return &copied
	}
	return collectionWithGaps(expr)
}

// collectionWithGaps is WithGaps for what makes a collection, or takes an item from one.
func collectionWithGaps(expr hclsyntax.Expression) hclsyntax.Expression {
	switch e := expr.(type) {
	case *hclsyntax.TupleConsExpr:
		copied := *e
		copied.Exprs = allWithGaps(e.Exprs, len(e.Exprs))
		return &copied
	case *hclsyntax.ObjectConsExpr:
		copied := *e
		copied.Items = slices.Clone(e.Items)
		for i, item := range e.Items {
			copied.Items[i].ValueExpr = WithGaps(item.ValueExpr)
			if key, ok := item.KeyExpr.(*hclsyntax.ObjectConsKeyExpr); ok {
				copied.Items[i].KeyExpr = &hclsyntax.ObjectConsKeyExpr{Wrapped: WithGaps(key.Wrapped), ForceNonLiteral: key.ForceNonLiteral}
			}
		}
		return &copied
	case *hclsyntax.ForExpr:
		copied := *e
		copied.CollExpr = WithGaps(e.CollExpr)
		copied.KeyExpr = WithGaps(e.KeyExpr)
		copied.ValExpr = WithGaps(e.ValExpr)
		return &copied
	case *hclsyntax.TemplateJoinExpr:
		return &hclsyntax.TemplateJoinExpr{Tuple: WithGaps(e.Tuple)}
	case *hclsyntax.IndexExpr:
		copied := *e
		copied.Collection = WithGaps(e.Collection)
		return &copied
	case *hclsyntax.RelativeTraversalExpr:
		copied := *e
		copied.Source = WithGaps(e.Source)
		return &copied
	}
	return expr
}

// allWithGaps applies WithGaps to each of a list. Those from position inserted on go into a text.
func allWithGaps(exprs []hclsyntax.Expression, inserted int) []hclsyntax.Expression {
	copied := make([]hclsyntax.Expression, len(exprs))
	for i, expr := range exprs {
		copied[i] = WithGaps(expr)
		if i >= inserted && !isLiteral(expr) {
			copied[i] = mapText(copied[i], gapIfEmpty)
		}
	}
	return copied
}

func isLiteral(expr hclsyntax.Expression) bool {
	template, isTemplate := expr.(*hclsyntax.TemplateExpr)
	_, literal := expr.(*hclsyntax.LiteralValueExpr)
	return literal || (isTemplate && template.IsStringLiteral())
}

func gapIfEmpty(text string) string {
	if text == "" || text == "." { // the basename and the dirname of ""
		return Gap + text
	}
	return text
}

func emptyIfOnlyGaps(text string) string {
	if CloseGaps(text) == "" {
		return ""
	}
	return text
}

// textMapper passes each string in the value of an expression through a function.
type textMapper struct {
	*hclsyntax.ParenthesesExpr
	change func(string) string
}

func mapText(expr hclsyntax.Expression, change func(string) string) hclsyntax.Expression {
	return &textMapper{ParenthesesExpr: parenthesize(expr), change: change}
}

// Value implements hcl.Expression. The value loses its marks: it is only looked at, and never shown.
func (m *textMapper) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := m.Expression.Value(ctx)
	v, _ = v.UnmarkDeep()
	v, _ = cty.Transform(v, func(_ cty.Path, part cty.Value) (cty.Value, error) { // this returns no error
		if part.Type() == cty.String && part.IsKnown() && !part.IsNull() {
			return cty.StringVal(m.change(part.AsString())), nil
		}
		return part, nil
	})
	return v, diags
}
