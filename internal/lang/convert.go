package lang

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// To find the type that a collection's items have in common, cty compares each item's with every
// other's. This file gives it only the types that differ, and leaves every hard case and error to it.

// Convert is convert.Convert, in a time that follows the size of v.
func (m *Memo) Convert(v cty.Value, want cty.Type) (cty.Value, error) {
	if !want.IsPrimitiveType() && want != cty.DynamicPseudoType && m.measure(v).isLarge() {
		converted := m.Derive("convert "+want.GoString(), v, func() cty.Value {
			converted, _ := convertItems(v, want)
			return converted
		})
		if converted.Type() != cty.NilType {
			return converted, nil
		}
	}
	return convert.Convert(v, want)
}

// ApplyDefaults is defaults.Apply, for a value that is then converted to the defaults' type.
func (m *Memo) ApplyDefaults(defaults *typeexpr.Defaults, v cty.Value) cty.Value {
	return defaults.Apply(m.loosen(defaults, v))
}

// loosen makes objects and tuples of the large collections in v that get defaults, whose items then need no common type.
func (m *Memo) loosen(defaults *typeexpr.Defaults, v cty.Value) cty.Value {
	if defaults == nil || !m.isLargeContainer(v) {
		return v
	}
	v, marks := v.Unmark()
	switch {
	case defaults.Type.IsCollectionType():
		v, _ = mapItems(v, func(item cty.Value) (cty.Value, bool) { return m.loosen(defaults.Children[""], item), true })
	case v.Type().IsObjectType():
		attrs := v.AsValueMap()
		for name, attr := range attrs {
			attrs[name] = m.loosen(defaults.Children[name], attr)
		}
		v = cty.ObjectVal(attrs)
	}
	return v.WithMarks(marks)
}

// convertItems converts v an item at a time, and reports whether that has worked.
func convertItems(v cty.Value, want cty.Type) (converted cty.Value, ok bool) {
	plain, marks := v.Unmark()
	switch {
	case !plain.IsKnown() || plain.Type().IsSetType() || (!IsSequence(plain) && !IsMapping(plain)) || plain.LengthInt() == 0:
	case plain.Type().Equals(want):
		return v, true
	case want.IsCollectionType() && want.IsMapType() == IsMapping(plain):
		converted, ok = toCollection(plain, want)
	case want.IsObjectType() && plain.Type().IsObjectType():
		converted, ok = toObject(plain, want)
	}
	if ok {
		return converted.WithMarks(marks), true
	}
	converted, err := convert.Convert(v, want)
	if err != nil {
		return cty.NilVal, false
	}
	return converted, true
}

func toObject(v cty.Value, want cty.Type) (cty.Value, bool) {
	attrs := map[string]cty.Value{}
	for name, t := range want.AttributeTypes() {
		attr := cty.NullVal(t.WithoutOptionalAttributesDeep())
		ok := want.AttributeOptional(name)
		if v.Type().HasAttribute(name) {
			attr, ok = convertItems(v.GetAttr(name), t)
		}
		if !ok {
			return cty.NilVal, false
		}
		if attr.IsNull() {
			attr = cty.NullVal(attr.Type().WithoutOptionalAttributesDeep())
		}
		attrs[name] = attr
	}
	return cty.ObjectVal(attrs), true
}

func toCollection(v cty.Value, want cty.Type) (cty.Value, bool) {
	to := func(t cty.Type) (ok bool) {
		v, ok = mapItems(v, func(item cty.Value) (cty.Value, bool) { return convertItems(item, t) })
		return ok
	}
	element := want.ElementType()
	if element != cty.DynamicPseudoType && !to(element) {
		return cty.NilVal, false
	}
	types := itemTypes(v)
	if len(types) > 1 {
		common, _ := convert.UnifyUnsafe(types)
		mayUnify := element == cty.DynamicPseudoType || !want.IsSetType()
		if !mayUnify || common == cty.NilType || common.HasDynamicTypes() || !to(common) {
			return cty.NilVal, false
		}
	}
	switch {
	case want.IsMapType():
		return cty.MapVal(v.AsValueMap()), true
	case want.IsSetType():
		return cty.SetVal(v.AsValueSlice()), true
	}
	return cty.ListVal(v.AsValueSlice()), true
}

// mapItems returns an object or a tuple of what change makes of v's items, unless that refuses one.
func mapItems(v cty.Value, change func(cty.Value) (cty.Value, bool)) (cty.Value, bool) {
	var ok bool
	if IsMapping(v) {
		items := v.AsValueMap()
		for name, item := range items {
			items[name], ok = change(item)
			if !ok {
				return cty.NilVal, false
			}
		}
		return cty.ObjectVal(items), true
	}
	items := v.AsValueSlice()
	for i, item := range items {
		items[i], ok = change(item)
		if !ok {
			return cty.NilVal, false
		}
	}
	return cty.TupleVal(items), true
}

// itemTypes returns the types that a container's items have, each once.
func itemTypes(v cty.Value) []cty.Type {
	var all []cty.Type
	switch t := v.Type(); {
	case t.IsCollectionType():
		return []cty.Type{t.ElementType()}
	case t.IsTupleType():
		all = t.TupleElementTypes()
	default:
		for _, name := range slices.Sorted(maps.Keys(t.AttributeTypes())) {
			all = append(all, t.AttributeType(name))
		}
	}
	var types []cty.Type
	for _, t := range all {
		// Past a few, finding repeats would itself take quadratic time.
		if !slices.ContainsFunc(types[:min(len(types), largeCost)], t.Equals) {
			types = append(types, t)
		}
	}
	return types
}

// commonCollection returns the map or list type that cty would unify two containers to. It returns
// false if they may have another in common, or none.
func (m *Memo) commonCollection(a, b cty.Value) (cty.Type, bool) {
	a, _ = a.Unmark()
	b, _ = b.Unmark()
	isOrdered := func(v cty.Value) bool { return IsSequence(v) && !v.Type().IsSetType() }
	collection := cty.List
	switch {
	case !a.IsKnown() || !b.IsKnown():
		return cty.NilType, false
	case IsMapping(a) && IsMapping(b):
		collection = cty.Map
	case !isOrdered(a) || !isOrdered(b):
		return cty.NilType, false
	}
	if !a.Type().IsCollectionType() && !b.Type().IsCollectionType() && a.LengthInt() == b.LengthInt() {
		return cty.NilType, false
	}
	typesOf := func(v cty.Value) []cty.Type {
		return m.about("types", v, func() remembered { return remembered{types: itemTypes(v)} }).types
	}
	common, _ := convert.UnifyUnsafe(slices.Concat(typesOf(a), typesOf(b)))
	if common == cty.NilType || common.HasDynamicTypes() {
		return cty.NilType, false
	}
	return collection(common), true
}
