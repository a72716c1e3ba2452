package demand

import (
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Tracer follows a Demand backwards through an expression, to the names that it reads. It may find more
// than an evaluation would read, and never less.
type Tracer struct {
	// Read is told of each use of a name that the expression does not bind itself.
	Read func(name hcl.TraverseRoot, d *Demand)
	// Keys returns all the values that a computed key can have, or nil if it cannot tell.
	Keys func(key hclsyntax.Expression) []string
	// Template returns the path and the parts of the template file that an expression names. The path is "" if it cannot tell.
	Template func(path hclsyntax.Expression) (string, []hclsyntax.Expression)

	// bound has what is read of the names that the enclosing for expressions declare, and items of the items of splats.
	bound map[string]**Demand
	items map[*hclsyntax.AnonSymbolExpr]*Demand
	// templates has the paths of those that are being traced.
	templates []string
}

// Trace follows what is read of an expression's value. All of its operands are evaluated, so each is at least there.
func (t *Tracer) Trace(expr hclsyntax.Expression, d *Demand) {
	if expr == nil {
		return
	}
	d = Union(d, Exists())
	switch node := hcl.UnwrapExpression(expr).(type) {
	case *hclsyntax.ScopeTraversalExpr:
		t.read(node.Traversal, d)
	case *hclsyntax.RelativeTraversalExpr:
		t.Trace(node.Source, along(node.Traversal, d))
	case *hclsyntax.IndexExpr:
		t.Trace(node.Collection, t.at(node.Key, d))
	case *hclsyntax.ParenthesesExpr:
		t.Trace(node.Expression, d)
	case *hclsyntax.TemplateWrapExpr:
		t.Trace(node.Wrapped, d)
	case *hclsyntax.TemplateExpr:
		t.traceEach(node.Parts, All())
	case *hclsyntax.TemplateJoinExpr:
		t.Trace(node.Tuple, All())
	case *hclsyntax.UnaryOpExpr:
		t.Trace(node.Val, All())
	case *hclsyntax.BinaryOpExpr:
		t.Trace(node.LHS, operand(node.RHS))
		t.Trace(node.RHS, operand(node.LHS))
	case *hclsyntax.ConditionalExpr:
		t.Trace(node.Condition, All())
		t.Trace(node.TrueResult, branch(node.FalseResult, d))
		t.Trace(node.FalseResult, branch(node.TrueResult, d))
	case *hclsyntax.TupleConsExpr:
		for i, item := range node.Exprs {
			t.Trace(item, d.Of(strconv.Itoa(i)))
		}
	case *hclsyntax.ObjectConsExpr:
		t.traceObject(node, d)
	case *hclsyntax.ForExpr:
		t.traceFor(node, d)
	case *hclsyntax.SplatExpr:
		t.traceSplat(node, d)
	case *hclsyntax.AnonSymbolExpr:
		t.items[node] = Union(t.items[node], d)
	case *hclsyntax.FunctionCallExpr:
		t.traceCall(node, d)
	default:
		for _, traversal := range node.Variables() {
			t.read(traversal, d.Opaque())
		}
	}
}

func (t *Tracer) traceEach(exprs []hclsyntax.Expression, d *Demand) {
	for _, expr := range exprs {
		t.Trace(expr, d)
	}
}

func (t *Tracer) read(traversal hcl.Traversal, d *Demand) {
	root := traversal[0].(hcl.TraverseRoot)
	d = along(traversal[1:], d)
	if sum := t.bound[root.Name]; sum != nil {
		*sum = Union(*sum, d)
		return
	}
	t.Read(root, d)
}

// along returns what is read of a value, if d is read of what a traversal of it gives.
func along(traversal hcl.Traversal, d *Demand) *Demand {
	for _, step := range slices.Backward(traversal) {
		switch step := step.(type) {
		case hcl.TraverseAttr:
			d = Under(d, step.Name)
		case hcl.TraverseIndex:
			if key, ok := text(step.Key); ok {
				d = Under(d, key)
			} else {
				d = Each(d)
			}
		default:
			d = d.Opaque()
		}
	}
	return d
}

func text(key cty.Value) (string, bool) {
	key, err := convert.Convert(key, cty.String)
	if err != nil || !key.IsKnown() || key.IsNull() || key.IsMarked() {
		return "", false
	}
	return key.AsString(), true
}

// constant returns the text of a key that needs no evaluation.
func constant(key hclsyntax.Expression) (string, bool) {
	v, diags := key.Value(nil)
	if diags.HasErrors() {
		return "", false
	}
	return text(v)
}

// at traces a key, and returns what is read of a collection if d is read of its item under that key.
func (t *Tracer) at(key hclsyntax.Expression, d *Demand) *Demand {
	if name, ok := constant(key); ok {
		return Under(d, name)
	}
	t.Trace(key, All())
	var keys []string
	if !t.usesBound(key) {
		keys = t.Keys(key)
	}
	if keys == nil {
		return Each(d)
	}
	collection := &Demand{Keys: map[string]*Demand{}}
	for _, name := range keys {
		collection.Keys[name] = d
	}
	return collection
}

func (t *Tracer) usesBound(expr hclsyntax.Expression) bool {
	return slices.ContainsFunc(expr.Variables(), func(name hcl.Traversal) bool { return t.bound[name.RootName()] != nil })
}

// operand returns what an operator reads of one side.
func operand(other hclsyntax.Expression) *Demand {
	v, diags := other.Value(nil)
	switch {
	case diags.HasErrors():
		return &Demand{Whole: true, Compared: true}
	case v.IsNull():
		return Exists()
	}
	return All()
}

// branch returns what a conditional reads of one of its results. It converts both to one type, and that
// follows from all that they hold, unless the other one holds nothing.
func branch(other hclsyntax.Expression, d *Demand) *Demand {
	v, diags := other.Value(nil)
	switch {
	case diags.HasErrors():
	case v.IsNull():
		return d
	case v.RawEquals(cty.EmptyTupleVal):
		return Each(d.OfAnyIndex())
	case v.RawEquals(cty.EmptyObjectVal):
		return Each(d.OfAny())
	}
	return d.Opaque()
}

func (t *Tracer) traceObject(node *hclsyntax.ObjectConsExpr, d *Demand) {
	for _, item := range node.Items {
		if key, ok := constant(item.KeyExpr); ok {
			t.Trace(item.ValueExpr, d.Of(key))
			continue
		}
		t.Trace(item.KeyExpr, All())
		t.Trace(item.ValueExpr, d.OfAny())
	}
}

func (t *Tracer) traceFor(node *hclsyntax.ForExpr, d *Demand) {
	var key, item *Demand
	outer := t.bound
	t.bound = map[string]**Demand{}
	maps.Copy(t.bound, outer)
	t.bound[node.KeyVar] = &key
	t.bound[node.ValVar] = &item

	result := d.OfAnyIndex()
	if node.KeyExpr != nil {
		result = d.OfAny()
	}
	if node.Group {
		result = result.OfAnyIndex()
	}
	t.Trace(node.KeyExpr, All())
	t.Trace(node.ValExpr, result)
	t.Trace(node.CondExpr, All())

	t.bound = outer
	if facts := key.NamedFacts(); facts != nil { // the key of a set's item is the item
		item = Union(item, key)
	}
	t.Trace(node.CollExpr, Each(item))
}

func (t *Tracer) traceSplat(node *hclsyntax.SplatExpr, d *Demand) {
	if t.items == nil {
		t.items = map[*hclsyntax.AnonSymbolExpr]*Demand{}
	}
	delete(t.items, node.Item)
	t.Trace(node.Each, d.OfAnyIndex())
	item := t.items[node.Item]
	// A splat takes what is no sequence for its one item.
	source := Each(item)
	if item != nil {
		source = Union(source, &Demand{Whole: item.Whole, Keys: item.Keys, Facts: item.Facts})
	}
	t.Trace(node.Source, source)
}
