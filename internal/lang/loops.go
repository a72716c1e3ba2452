package lang

import (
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
// those nested in it. They also bound the items and the text that one function makes.
const (
	maxRounds = 1_000_000
	maxText   = 32 << 20
)

// meter is what one evaluation of a for has used. A nil one stands for no for.
type meter struct {
	loop         hcl.Range
	rounds, text atomic.Int64
	// spared counts the rounds that the current body has not taken, since their result was remembered.
	spared atomic.Int64
}

func (m *meter) spent() bool {
	return m != nil && (m.rounds.Load() > maxRounds || m.text.Load() > maxText)
}

func (m *meter) taken() int64 {
	if m == nil {
		return 0
	}
	return m.rounds.Load()
}

func (m *meter) spare(rounds int64) {
	if m != nil {
		m.spared.Add(rounds)
	}
}

// metered wraps a for's collection or its body, and counts what that evaluates to.
type metered struct {
	wrapper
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
	outer := m.spared.Swap(0)
	v, diags := m.Expression.Value(ctx)
	// Rounds that were spared still count if their items are in the result, since those are walked later.
	if spared := m.spared.Swap(outer); spared > 0 && m.isBody {
		m.rounds.Add(min(spared, int64(m.memo.measure(v).items)))
	}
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
			"A for, with those within it, can take %d rounds and make %d MiB of text.", maxRounds, maxText>>20)
	}
	return v, diags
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
