package lang

import (
	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"

	"trueup/internal/lang/lazy"
)

// YAML takes +15550100, 41872e3 and True for numbers and bools. Only a variable's type tells whether that
// was meant, so an Entry carries both readings until it meets its variable.

var (
	// plainScalar matches the numbers and bools that convert back to the text that they were.
	plainScalar = lazy.Regexp(`^(0|-?[1-9]\d{0,17}|true|false)$`)
	wholeNumber = lazy.Regexp(`^[-+]?[1-9]\d*$`)
)

// retagAsText makes strings of all numbers and bools, and reports whether any would have lost its spelling.
func retagAsText(node *yaml.Node) (isLossy bool) {
	if node.Tag == "!!int" || node.Tag == "!!float" || node.Tag == "!!bool" {
		node.Tag = "!!str"
		return !plainScalar().MatchString(node.Value)
	}
	for _, child := range node.Content {
		isLossy = retagAsText(child) || isLossy
	}
	return isLossy
}

// withAllDigits mends a whole number that the decoder has rounded.
func withAllDigits(v cty.Value, typed string, _ cty.Type) cty.Value {
	if exact, err := cty.ParseNumberVal(typed); err == nil && wholeNumber().MatchString(typed) {
		return exact
	}
	return v
}

// For returns the entry's value for a variable of a type: what is to be a string is as it was typed.
func (e Entry) For(want cty.Type) cty.Value {
	if !e.hasTyped() {
		return e.Value
	}
	return eachScalar(e.Value, e.AsTyped, want, func(v cty.Value, typed string, want cty.Type) cty.Value {
		if want == cty.String && !plainScalar().MatchString(typed) {
			return cty.StringVal(typed)
		}
		return v
	})
}

// Over returns the entry laid over an earlier one of its name.
func (e Entry) Over(under Entry) Entry {
	if e.hasTyped() || under.hasTyped() {
		e.AsTyped = DeepMerge(under.typed(), e.typed())
	}
	if plain, _ := e.Value.Unmark(); under.Fault != "" && IsMapping(plain) { // it may have had more keys
		return under
	}
	e.Value = DeepMerge(under.Value, e.Value)
	return e
}

func (e Entry) hasTyped() bool { return e.AsTyped.Type() != cty.NilType }

func (e Entry) typed() cty.Value {
	if e.hasTyped() {
		return e.AsTyped
	}
	plain, _ := e.Value.UnmarkDeep()
	return plain
}

// eachScalar returns v with each number and bool that has a text in typed replaced. Marks stay where they are.
func eachScalar(v, typed cty.Value, want cty.Type, replace func(v cty.Value, typed string, want cty.Type) cty.Value) cty.Value {
	plain, marks := v.Unmark()
	switch {
	case !plain.IsKnown() || plain.IsNull() || !typed.IsKnown() || typed.IsNull() || plain.Type() == cty.String:
		return v
	case plain.Type().IsPrimitiveType() && typed.Type() == cty.String:
		return replace(plain, typed.AsString(), want).WithMarks(marks)
	case plain.Type().IsObjectType() && typed.Type().IsObjectType():
		items := plain.AsValueMap()
		for name, item := range items {
			if typed.Type().HasAttribute(name) {
				items[name] = eachScalar(item, typed.GetAttr(name), partOf(want, name, 0), replace)
			}
		}
		return cty.ObjectVal(items).WithMarks(marks)
	case plain.Type().IsTupleType() && typed.Type().IsTupleType() && plain.LengthInt() == typed.LengthInt():
		items := plain.AsValueSlice()
		for i, text := range typed.AsValueSlice() {
			items[i] = eachScalar(items[i], text, partOf(want, "", i), replace)
		}
		return cty.TupleVal(items).WithMarks(marks)
	}
	return v
}

// partOf returns the type that a container's type asks of the item with the given name or index.
func partOf(t cty.Type, name string, index int) cty.Type {
	switch {
	case t.IsCollectionType():
		return t.ElementType()
	case t.IsObjectType() && t.HasAttribute(name):
		return t.AttributeType(name)
	case t.IsTupleType() && index < t.Length():
		return t.TupleElementType(index)
	}
	return cty.DynamicPseudoType
}
