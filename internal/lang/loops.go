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

// A for, with all those within it, can take so many rounds and make so much text.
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

// metered is a for's collection or its body. It is in parentheses, which every walk of the tree knows.
type metered struct {
	*hclsyntax.ParenthesesExpr
	*meter
	isBody, isFirst bool
}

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
		return cty.DynamicVal, Errorf(m.loop, "Too much work", "A for, with those within it, can take %d rounds and make %d MiB of text.", maxRounds, maxLoopText>>20)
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
		if loop, ok := node.(*hclsyntax.ForExpr); ok {
			first := outer == nil || !outer.loop.ContainsOffset(loop.SrcRange.Start.Byte)
			if first {
				outer = &meter{loop: loop.SrcRange}
			}
			wrap := func(inner hclsyntax.Expression) *metered {
				return &metered{ParenthesesExpr: &hclsyntax.ParenthesesExpr{Expression: inner, SrcRange: inner.Range()}, meter: outer}
			}
			collection := wrap(loop.CollExpr)
			body := wrap(loop.ValExpr)
			collection.isFirst = first
			body.isBody = true
			loop.CollExpr = collection
			loop.ValExpr = body
		}
		return nil
	})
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

// boundedYAML has a library that bounds nesting and aliases read the text first. Other faults are left to the decoder.
func boundedYAML(args []cty.Value) error {
	var document any
	text, _ := args[0].Unmark()
	if !text.IsKnown() || text.IsNull() {
		return nil
	}
	err := yaml.Unmarshal([]byte(text.AsString()), &document)
	for _, words := range []string{"max depth", "excessive aliasing"} {
		if err != nil && strings.Contains(err.Error(), words) {
			return err
		}
	}
	return nil
}
