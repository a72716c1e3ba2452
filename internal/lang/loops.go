package lang

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"go.yaml.in/yaml/v3"
)

// These bound the rounds that a for expression takes and the text that it makes, together with all
// those nested in it.
const (
	maxRounds   = 1_000_000
	maxLoopText = 32 << 20
)

// meter is what one evaluation of a for has used.
type meter struct {
	loop         hcl.Range
	rounds, text atomic.Int64
}

func (m *meter) spent() bool { return m.rounds.Load() > maxRounds || m.text.Load() > maxLoopText }

// metered wraps a for's collection or its body, and counts what that evaluates to. It passes for a
// pair of parentheses, so that every walk of the syntax tree can see through it.
type metered struct {
	*hclsyntax.ParenthesesExpr
	*meter
	isBody bool
	// isFirst marks the collection of the outermost for, with which each evaluation begins.
	isFirst bool
}

// Value implements hcl.Expression.
func (m *metered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if m.isFirst {
		m.rounds.Store(0)
		m.text.Store(0)
	} else if m.spent() {
		return cty.DynamicVal, nil
	}
	v, diags := m.Expression.Value(ctx)
	switch plain, _ := v.Unmark(); {
	case !plain.IsKnown() || plain.IsNull():
		return v, diags
	case m.isBody && plain.Type() == cty.String:
		m.text.Add(int64(len(plain.AsString())))
	case !m.isBody && plain.CanIterateElements():
		m.rounds.Add(int64(plain.LengthInt()))
	}
	if m.spent() && !diags.HasErrors() {
		return cty.DynamicVal, Errorf(m.loop, "Too much work",
			"A for, with those within it, can take %d rounds and make %d MiB of text.", maxRounds, maxLoopText>>20)
	}
	return v, diags
}

// meterLoops bounds each for in what has been parsed from a text, since a few short ones can fill any memory.
func meterLoops(root hclsyntax.Node, text []byte) {
	if !bytes.Contains(text, []byte("for")) {
		return
	}
	var outer *meter
	_ = hclsyntax.VisitAll(root, func(node hclsyntax.Node) hcl.Diagnostics {
		loop, ok := node.(*hclsyntax.ForExpr)
		if !ok {
			return nil
		}
		outermost := outer == nil || !outer.loop.ContainsOffset(loop.SrcRange.Start.Byte)
		if outermost {
			outer = &meter{loop: loop.SrcRange}
		}
		loop.CollExpr = &metered{ParenthesesExpr: parenthesize(loop.CollExpr), meter: outer, isFirst: outermost}
		loop.ValExpr = &metered{ParenthesesExpr: parenthesize(loop.ValExpr), meter: outer, isBody: true}
		return nil
	})
}

func parenthesize(inner hclsyntax.Expression) *hclsyntax.ParenthesesExpr {
	return &hclsyntax.ParenthesesExpr{Expression: inner, SrcRange: inner.Range()}
}

// checked returns a function whose known arguments must first pass a check.
func checked(inner function.Function, check func(args []cty.Value) error) function.Function {
	return function.New(&function.Spec{
		Params: inner.Params(), VarParam: inner.VarParam(), Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if err := check(args); err != nil {
				return cty.NilVal, err
			}
			return inner.Call(args)
		},
	})
}

// boundedProduct refuses arguments of setproduct whose product is too large.
func boundedProduct(args []cty.Value) error {
	size := 1
	for _, arg := range args {
		arg, _ = arg.Unmark()
		if arg.IsKnown() && arg.CanIterateElements() {
			size *= arg.LengthInt()
			if size > maxRounds {
				return fmt.Errorf("it would have more than %d items", maxRounds)
			}
		}
	}
	return nil
}

// boundedYAML refuses text that nests too deeply or expands too many aliases. yamldecode's library has
// no such bounds, so one that has them reads the text first. Other faults are left to yamldecode.
func boundedYAML(args []cty.Value) error {
	var document any
	text, _ := args[0].Unmark()
	if !text.IsKnown() || text.IsNull() {
		return nil
	}
	err := yaml.Unmarshal([]byte(text.AsString()), &document)
	if err != nil && (strings.Contains(err.Error(), "max depth") || strings.Contains(err.Error(), "excessive aliasing")) {
		return err
	}
	return nil
}
