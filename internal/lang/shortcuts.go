package lang

import (
	"maps"
	"math/big"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Some functions need only a small part of a large argument, and another part in each call. A Memo
// cannot spare those calls, so this file makes them cheap. What it cannot be sure of, it leaves alone.

func (m *Memo) isLargeContainer(v cty.Value) bool {
	return v.IsKnown() && (IsMapping(v) || IsSequence(v)) && m.measure(v).isLarge()
}

// answer returns the result of a call, if that is plain to see.
func (m *Memo) answer(name string, args []cty.Value) (cty.Value, bool) {
	switch {
	case name == "merge":
		return m.mergeObjects(args)
	case name == "index" && len(args) == 2:
		if s, ok := m.search(args[0], args[1]); ok && s.positions != nil {
			return cty.NumberIntVal(int64(s.positions[0])).WithMarks(s.marks), true
		}
	}
	return cty.NilVal, false
}

// mergeObjects merges without a look at the attributes' values.
func (m *Memo) mergeObjects(args []cty.Value) (cty.Value, bool) {
	isOther := func(v cty.Value) bool { return v.IsMarked() || !v.IsKnown() || !IsMapping(v) }
	if slices.ContainsFunc(args, isOther) || !slices.ContainsFunc(args, func(v cty.Value) bool { return v.Type().IsObjectType() }) {
		return cty.NilVal, false
	}
	key, _ := m.describe("merge objects", args...)
	earlier, found := m.recall(key)
	if found {
		return earlier.value, true
	}
	merged := map[string]cty.Value{}
	for _, arg := range args {
		maps.Copy(merged, arg.AsValueMap())
	}
	v := cty.ObjectVal(merged)
	m.measure(v) // so that its weight counts
	m.remember(key, remembered{value: v})
	return v, true
}

// narrow returns arguments for which a function gives the same result, and which are smaller if possible.
func (m *Memo) narrow(name string, args []cty.Value) []cty.Value {
	var smaller []cty.Value
	switch count := len(args); {
	case name == "lookup" && (count == 2 || count == 3):
		smaller = narrowLookup(args)
	case name == "element" && count == 2:
		smaller = narrowElement(args[0], args[1])
	case name == "slice" && count == 3:
		smaller = narrowSlice(args[0], args[1], args[2])
	case (name == "contains" || name == "index") && count == 2:
		if s, ok := m.search(args[0], args[1]); ok && (name == "contains" || s.positions == nil) {
			smaller = []cty.Value{cty.TupleVal(m.itemsAt(s.list, s.positions)).WithMarks(s.marks), args[1]}
		}
	case name == "matchkeys" && count == 3:
		smaller = m.narrowMatchKeys(args[0], args[1], args[2])
	case name == "setintersection" && count == 2 && m.isLargeContainer(args[0]):
		smaller = slices.Clone(args)
		smaller[0] = m.stringsAmong(args[0], args[1])
	case (name == "setintersection" || name == "setsubtract") && count == 2:
		smaller = slices.Clone(args)
		smaller[1] = m.stringsAmong(args[1], args[0])
	case name == "coalesce" && count == 2:
		smaller = m.narrowCoalesce(args[0], args[1])
	case name == "coalescelist" && count == 2:
		smaller = m.narrowCoalesceList(args[0], args[1])
	}
	if smaller == nil {
		return args
	}
	return smaller
}

func narrowLookup(args []cty.Value) []cty.Value {
	mapping, marks := args[0].Unmark()
	key, _ := args[1].Unmark()
	key, err := convert.Convert(key, cty.String)
	if err != nil || !key.IsKnown() || key.IsNull() || !mapping.IsKnown() || !IsMapping(mapping) {
		return nil
	}
	if v, has := attribute(mapping, key.AsString()); has {
		return []cty.Value{cty.ObjectVal(map[string]cty.Value{key.AsString(): v}).WithMarks(marks), args[1]}
	}
	return append([]cty.Value{cty.EmptyObjectVal.WithMarks(marks)}, args[1:]...)
}

// attribute returns what a known object or map, which has no mark of its own, has under a name.
func attribute(mapping cty.Value, name string) (cty.Value, bool) {
	switch key := cty.StringVal(name); {
	case mapping.Type().IsObjectType() && mapping.Type().HasAttribute(name):
		return mapping.GetAttr(name), true
	case mapping.Type().IsMapType() && mapping.HasIndex(key).True():
		return mapping.Index(key), true
	}
	return cty.NilVal, false
}

// naturalNumber returns false unless v is a known whole number, and not negative.
func naturalNumber(v cty.Value) (int, bool) {
	v, _ = v.Unmark()
	v, err := convert.Convert(v, cty.Number)
	if err != nil || !v.IsKnown() || v.IsNull() {
		return 0, false
	}
	n, accuracy := v.AsBigFloat().Int64()
	return int(n), accuracy == big.Exact && n >= 0
}

func isIndexable(v cty.Value) bool { return v.IsKnown() && IsSequence(v) && !v.Type().IsSetType() }

// part returns a list or a tuple, as whole is, of the items at some positions.
func part(whole cty.Value, positions ...int) cty.Value {
	var items []cty.Value
	for _, i := range positions {
		items = append(items, whole.Index(cty.NumberIntVal(int64(i))))
	}
	if whole.Type().IsListType() {
		return listOf(whole.Type().ElementType(), items)
	}
	return cty.TupleVal(items)
}

func narrowElement(list, index cty.Value) []cty.Value {
	list, marks := list.Unmark()
	i, ok := naturalNumber(index)
	if !ok || !isIndexable(list) {
		return nil
	}
	return []cty.Value{part(list, i%list.LengthInt()).WithMarks(marks), cty.Zero.WithSameMarks(index)}
}

func narrowSlice(list, start, end cty.Value) []cty.Value {
	list, marks := list.Unmark()
	from, hasStart := naturalNumber(start)
	to, hasEnd := naturalNumber(end)
	// A long slice is better remembered, which takes the same arguments each time.
	if !hasStart || !hasEnd || !isIndexable(list) || from > to || to > list.LengthInt() || to-from > list.LengthInt()/4 {
		return nil
	}
	var positions []int
	for i := from; i < to; i++ {
		positions = append(positions, i)
	}
	length := cty.NumberIntVal(int64(len(positions)))
	return []cty.Value{part(list, positions...).WithMarks(marks), cty.Zero.WithSameMarks(start), length.WithSameMarks(end)}
}

// searched is where a value is in a sequence.
type searched struct {
	// list is the sequence without marks, and marks are those of both.
	list      cty.Value
	marks     cty.ValueMarks
	positions []int
}

// search returns false unless list is a large sequence, and both are wholly known.
func (m *Memo) search(list, wanted cty.Value) (searched, bool) {
	if !IsSequence(list) || !m.isLargeContainer(list) || !m.IsWhollyKnown(list) || !m.IsWhollyKnown(wanted) || wanted.IsNull() {
		return searched{}, false
	}
	list, listMarks := m.UnmarkDeep(list)
	wanted, wantedMarks := m.UnmarkDeep(wanted)
	index := m.indexOf(list)
	s := searched{list: list, marks: cty.NewValueMarks(listMarks, wantedMarks)}
	for _, i := range index.positions[wanted.Hash()] {
		if index.items[i].Equals(wanted).True() {
			s.positions = append(s.positions, i)
		}
	}
	return s, true
}

func (m *Memo) indexOf(list cty.Value) remembered {
	return m.about("index", list, func() remembered {
		r := remembered{items: list.AsValueSlice(), positions: map[int][]int{}, types: itemTypes(list)}
		for i, item := range r.items {
			r.positions[item.Hash()] = append(r.positions[item.Hash()], i)
		}
		return r
	})
}

// itemsAt returns the first of the items at some positions, if there is one.
func (m *Memo) itemsAt(list cty.Value, positions []int) []cty.Value {
	if positions == nil {
		return nil
	}
	return []cty.Value{m.indexOf(list).items[positions[0]]}
}

// searchStrings finds each of a few strings in a large sequence of strings.
func (m *Memo) searchStrings(list, few cty.Value) (all searched, ok bool) {
	few, _ = few.Unmark()
	onlyStrings := func(types []cty.Type) bool { return len(types) == 1 && types[0] == cty.String }
	if !few.IsKnown() || !IsSequence(few) || m.isLargeContainer(few) || !onlyStrings(itemTypes(few)) {
		return searched{}, false
	}
	for _, wanted := range few.Elements() {
		s, found := m.search(list, wanted)
		if !found || !onlyStrings(m.indexOf(s.list).types) {
			return searched{}, false
		}
		all = searched{list: s.list, marks: cty.NewValueMarks(all.marks, s.marks), positions: append(all.positions, s.positions...)}
		ok = true
	}
	slices.Sort(all.positions)
	all.positions = slices.Compact(all.positions)
	return all, ok
}

// stringsAmong returns those of a list's strings that are among a few others, or else the list as it is.
func (m *Memo) stringsAmong(list, few cty.Value) cty.Value {
	s, ok := m.searchStrings(list, few)
	if !ok {
		return list
	}
	var items []cty.Value
	for _, i := range s.positions {
		items = append(items, m.indexOf(s.list).items[i])
	}
	return listOf(cty.String, items).WithMarks(s.marks)
}

func (m *Memo) narrowMatchKeys(values, keys, wanted cty.Value) []cty.Value {
	s, ok := m.searchStrings(keys, wanted)
	values, err := m.Convert(values, cty.List(cty.DynamicPseudoType))
	if !ok || err != nil || !m.IsWhollyKnown(values) {
		return nil
	}
	values, marks := m.UnmarkDeep(values)
	if !isIndexable(values) || !isIndexable(s.list) || values.LengthInt() != s.list.LengthInt() {
		return nil
	}
	found := listOf(cty.String, part(s.list, s.positions...).AsValueSlice())
	return []cty.Value{part(values, s.positions...).WithMarks(marks), found.WithMarks(s.marks), wanted}
}

func (m *Memo) narrowCoalesce(first, second cty.Value) []cty.Value {
	first, second = m.alike(first, second)
	if !first.Type().IsCollectionType() || !first.Type().Equals(second.Type()) || first.IsNull() || !m.IsWhollyKnown(second) {
		return nil
	}
	_, marks := m.UnmarkDeep(second)
	return []cty.Value{first.WithMarks(marks)}
}

func (m *Memo) narrowCoalesceList(first, second cty.Value) []cty.Value {
	plain, _ := first.Unmark()
	if !isIndexable(plain) || plain.LengthInt() == 0 || !isIndexable(second) {
		return nil
	}
	_, marks := m.UnmarkDeep(second)
	return []cty.Value{first.WithMarks(marks)}
}
