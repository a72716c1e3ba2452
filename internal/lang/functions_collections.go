package lang

import (
	"errors"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

func collectionFunctions() functions {
	anything := cty.DynamicPseudoType
	optional := &function.Parameter{Name: "values", Type: anything, AllowNull: true, AllowDynamicType: true}
	lists := []function.Parameter{
		{Name: "values", Type: cty.List(anything)}, {Name: "keys", Type: cty.List(anything)}, {Name: "search", Type: cty.List(anything)},
	}
	return functions{
		"alltrue":   ofKnown(param("list", cty.List(cty.Bool)), nil, allTrue),
		"anytrue":   ofKnown(param("list", cty.List(cty.Bool)), nil, anyTrue),
		"coalesce":  ofKnown(nil, optional, coalesce),
		"deepmerge": ofKnown(nil, optional, deepMergeAll),
		"distinct":  distinctFunc(),
		"index":     ofKnown(append(param("list", anything), param("value", anything)...), nil, indexOf),
		"length":    function.New(&function.Spec{Params: param("value", anything), Type: function.StaticReturnType(cty.Number), Impl: length}),
		"lookup":    lookupFunc(),
		"matchkeys": ofKnown(lists, nil, matchKeys),
		"one":       ofKnown(param("list", anything), nil, one),
		"sum":       ofKnown(param("list", cty.List(cty.Number)), nil, sum),
		"transpose": ofKnown(param("values", cty.Map(cty.List(cty.String))), nil, transpose),
	}
}

// IsMapping reports whether v is an object or a map, and not null.
func IsMapping(v cty.Value) bool {
	return !v.IsNull() && (v.Type().IsObjectType() || v.Type().IsMapType())
}

// IsSequence reports whether v is a list, a set or a tuple, and not null.
func IsSequence(v cty.Value) bool {
	return !v.IsNull() && (v.Type().IsListType() || v.Type().IsSetType() || v.Type().IsTupleType())
}

// DeepMerge lays one value over another: objects merge key by key, and anything else is replaced.
func DeepMerge(base, over cty.Value) cty.Value {
	base, baseMarks := base.Unmark()
	over, overMarks := over.Unmark()
	if !IsMapping(base) || !IsMapping(over) {
		return over.WithMarks(overMarks)
	}
	merged := map[string]cty.Value{}
	for key, v := range base.AsValueMap() {
		merged[key] = v.WithMarks(baseMarks)
	}
	for key, v := range over.AsValueMap() {
		v = v.WithMarks(overMarks)
		if old, ok := merged[key]; ok {
			v = DeepMerge(old, v)
		}
		merged[key] = v
	}
	return cty.ObjectVal(merged)
}

func deepMergeAll(args []cty.Value) (cty.Value, error) {
	merged := cty.EmptyObjectVal
	for i, arg := range args {
		if arg.IsNull() {
			continue
		}
		if !IsMapping(arg) {
			return cty.NilVal, function.NewArgErrorf(i, "an object or a map is required")
		}
		merged = DeepMerge(merged, arg)
	}
	return merged, nil
}

func allTrue(args []cty.Value) (cty.Value, error) {
	for _, item := range args[0].AsValueSlice() {
		if !item.RawEquals(cty.True) {
			return cty.False, nil
		}
	}
	return cty.True, nil
}

func anyTrue(args []cty.Value) (cty.Value, error) {
	return cty.BoolVal(slices.ContainsFunc(args[0].AsValueSlice(), cty.True.RawEquals)), nil
}

// coalesce returns the first argument that is neither null nor an empty string.
func coalesce(args []cty.Value) (cty.Value, error) {
	types := make([]cty.Type, len(args))
	for i, arg := range args {
		types[i] = arg.Type()
	}
	common, _ := convert.UnifyUnsafe(types)
	if common == cty.NilType {
		return cty.NilVal, errors.New("the arguments must have one type")
	}
	for _, arg := range args {
		if !arg.IsNull() && !arg.RawEquals(cty.StringVal("")) {
			return convert.Convert(arg, common)
		}
	}
	return cty.NilVal, errors.New("every argument is null or empty")
}

// distinctFunc differs from the library's in not comparing each item with every other.
func distinctFunc() function.Function {
	return function.New(&function.Spec{
		Params: stdlib.DistinctFunc.Params(),
		Type:   func(args []cty.Value) (cty.Type, error) { return args[0].Type(), nil },
		Impl: func(args []cty.Value, list cty.Type) (cty.Value, error) {
			if !args[0].IsWhollyKnown() {
				return cty.UnknownVal(list), nil
			}
			seen := cty.NewValueSet(list.ElementType())
			var items []cty.Value
			for _, item := range args[0].Elements() {
				if !seen.Has(item) {
					seen.Add(item)
					items = append(items, item)
				}
			}
			return listOf(list.ElementType(), items), nil
		},
	})
}

func indexOf(args []cty.Value) (cty.Value, error) {
	if !IsSequence(args[0]) {
		return cty.NilVal, function.NewArgErrorf(0, "a list is required")
	}
	i := slices.IndexFunc(args[0].AsValueSlice(), func(v cty.Value) bool { return v.Equals(args[1]).True() })
	if i < 0 {
		return cty.NilVal, errors.New("the list does not hold that value")
	}
	return cty.NumberIntVal(int64(i)), nil
}

func length(args []cty.Value, _ cty.Type) (cty.Value, error) {
	switch v := args[0]; {
	case v.Type() == cty.String:
		return stdlib.Strlen(v)
	case v.Type().IsObjectType():
		return cty.NumberIntVal(int64(len(v.Type().AttributeTypes()))), nil
	case v.Type().IsCollectionType() || v.Type().IsTupleType():
		return v.Length(), nil
	}
	return cty.NilVal, function.NewArgErrorf(0, "a string or a collection is required")
}

// lookupFunc differs from the library's in taking a null default, or none.
func lookupFunc() function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "map", Type: cty.DynamicPseudoType, AllowMarked: true}, {Name: "key", Type: cty.String}},
		VarParam: &function.Parameter{
			Name: "default", Type: cty.DynamicPseudoType,
			AllowNull: true, AllowUnknown: true, AllowDynamicType: true, AllowMarked: true,
		},
		Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			m, marks := args[0].Unmark()
			key := args[1].AsString()
			switch v, has := attribute(m, key); {
			case len(args) > 3:
				return cty.NilVal, errors.New("it takes a map, a key and one default")
			case !IsMapping(m):
				return cty.NilVal, function.NewArgErrorf(0, "an object or a map is required")
			case has:
				return v.WithMarks(marks), nil
			case len(args) == 3:
				return args[2].WithMarks(marks), nil
			default:
				return cty.NilVal, fmt.Errorf("there is no key %q, and no default", key)
			}
		},
	})
}

func matchKeys(args []cty.Value) (cty.Value, error) {
	values := args[0].AsValueSlice()
	keys := args[1].AsValueSlice()
	search, err := convert.Convert(args[2], args[1].Type())
	if err != nil {
		return cty.NilVal, errors.New("the keys and the search list must have one type")
	}
	if len(values) != len(keys) {
		return cty.NilVal, errors.New("there must be as many keys as values")
	}
	wanted := cty.NewValueSet(search.Type().ElementType())
	for _, key := range search.Elements() {
		wanted.Add(key)
	}
	var found []cty.Value
	for i, key := range keys {
		if key.Type().Equals(wanted.ElementType()) && wanted.Has(key) {
			found = append(found, values[i])
		}
	}
	return listOf(args[0].Type().ElementType(), found), nil
}

func listOf(element cty.Type, values []cty.Value) cty.Value {
	if len(values) == 0 {
		return cty.ListValEmpty(element)
	}
	return cty.ListVal(values)
}

func one(args []cty.Value) (cty.Value, error) {
	switch {
	case !IsSequence(args[0]) || args[0].LengthInt() > 1:
		return cty.NilVal, function.NewArgErrorf(0, "a list of one element or none is required")
	case args[0].LengthInt() == 0:
		return cty.NullVal(cty.DynamicPseudoType), nil
	}
	return args[0].AsValueSlice()[0], nil
}

func sum(args []cty.Value) (cty.Value, error) {
	numbers := args[0].AsValueSlice()
	if len(numbers) == 0 || slices.ContainsFunc(numbers, cty.Value.IsNull) {
		return cty.NilVal, function.NewArgErrorf(0, "one or more numbers are required")
	}
	total := cty.Zero
	for _, n := range numbers {
		total = total.Add(n)
	}
	return total, nil
}

func transpose(args []cty.Value) (cty.Value, error) {
	swapped := map[string][]cty.Value{}
	for key, list := range args[0].Elements() {
		if list.IsNull() || slices.ContainsFunc(list.AsValueSlice(), cty.Value.IsNull) {
			return cty.NilVal, function.NewArgErrorf(0, "it must hold no null")
		}
		for _, item := range list.AsValueSlice() {
			swapped[item.AsString()] = append(swapped[item.AsString()], key)
		}
	}
	if len(swapped) == 0 {
		return cty.MapValEmpty(cty.List(cty.String)), nil
	}
	lists := map[string]cty.Value{}
	for key, items := range swapped {
		lists[key] = cty.ListVal(items)
	}
	return cty.MapVal(lists), nil
}
