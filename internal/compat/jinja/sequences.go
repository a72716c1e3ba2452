package jinja

import (
	"math/rand/v2"
	"slices"
	"strings"
)

func (e *Env) sequenceFilter(name string) Func {
	on := func(do func(items []Value, a Args) Value) Func {
		return func(a Args) Value { return do(Items(a.List[0]), a.from(1)) }
	}
	switch name {
	case "list":
		return on(func(items []Value, _ Args) Value { return NewList(items...) })
	case "length", "count":
		return on(func(items []Value, _ Args) Value { return Int(len(items)) })
	case "first", "last", "min", "max":
		return on(func(items []Value, a Args) Value { return e.pick(name, items, a) })
	case "join":
		return on(func(items []Value, a Args) Value {
			parts := each(NewList(items...), e.getter(a.Get(1, "attribute", None), false))
			return Str(Join(Texts(parts), a.Text(0, "d", "")))
		})
	case "reverse":
		return func(a Args) Value { return Slice(a.List[0], None, None, Int(-1)) }
	case "sort":
		return on(func(items []Value, a Args) Value {
			return NewList(sorted(items, e.sortKey(a, 1), a.Flag(0, "reverse", false))...)
		})
	case "items":
		return func(a Args) Value {
			if _, missing := a.List[0].(Undefined); missing {
				return NewList()
			}
			return pairs(AsDict(a.List[0]))
		}
	case "dictsort":
		return e.dictSort
	case "unique":
		return on(e.unique)
	case "sum":
		return on(e.sum)
	case "attr":
		return func(a Args) Value { return e.attribute(a.List[0], a.Text(1, "name", "")) }
	case "batch":
		return on(batch)
	case "slice":
		return on(columns)
	case "random":
		return on(func(items []Value, _ Args) Value {
			if len(items) == 0 {
				return e.undefined(name, "an empty sequence has no random item")
			}
			return items[rand.IntN(len(items))]
		})
	case "groupby":
		return on(e.groupBy)
	case "map":
		return e.mapped
	case "select", "reject", "selectattr", "rejectattr":
		return func(a Args) Value { return e.selected(name, itemsIfAny(a.List[0]), a.from(1)) }
	}
	return nil
}

func sorted(items []Value, key func(Value) Value, reverse bool) []Value {
	slices.SortStableFunc(items, func(a, b Value) int {
		if reverse {
			return Compare(key(b), key(a))
		}
		return Compare(key(a), key(b))
	})
	return items
}

// getter returns a function that looks up a dotted attribute, or nothing for None. With fold, it returns
// text in lower case.
func (e *Env) getter(attribute Value, fold bool) func(Value) Value {
	return func(v Value) Value {
		if attribute != None {
			for step := range strings.SplitSeq(Text(attribute), ".") {
				v = e.item(v, keyOf(step))
			}
		}
		if text, ok := v.(Str); ok && fold {
			return Str(strings.ToLower(string(text)))
		}
		return v
	}
}

// sortKey returns what to compare items by, from the arguments case_sensitive and attribute, which start at a position.
func (e *Env) sortKey(a Args, position int) func(Value) Value {
	attribute := a.Get(position+1, "attribute", None)
	fold := !a.Flag(position, "case_sensitive", false)
	if !strings.Contains(Text(attribute), ",") {
		return e.getter(attribute, fold)
	}
	names := Strs(strings.Split(Text(attribute), ",")...)
	return func(v Value) Value { return each(names, func(name Value) Value { return e.getter(name, fold)(v) }) }
}

// pick is the filter first, last, min or max.
func (e *Env) pick(filter string, items []Value, a Args) Value {
	if len(items) == 0 {
		return e.undefined(filter, "an empty sequence has no "+filter)
	}
	switch filter {
	case "first":
		return items[0]
	case "last":
		return items[len(items)-1]
	}
	return sorted(items, e.sortKey(a, 0), filter == "max")[0]
}

func (e *Env) dictSort(a Args) Value {
	column := Int(0)
	if a.Text(2, "by", "key") == "value" {
		column = 1
	}
	key := e.getter(column, !a.Flag(1, "case_sensitive", false))
	return NewList(sorted(pairs(AsDict(a.List[0])).Items, key, a.Flag(3, "reverse", false))...)
}

func (e *Env) unique(items []Value, a Args) Value {
	seen := &Dict{}
	kept := NewList()
	for _, item := range items {
		key := e.sortKey(a, 0)(item)
		if seen.Get(key) == nil {
			seen.Set(key, None)
			kept.Items = append(kept.Items, item)
		}
	}
	return kept
}

func (e *Env) sum(items []Value, a Args) Value {
	sum := a.Get(1, "start", Int(0))
	get := e.getter(a.Get(0, "attribute", None), false)
	for _, item := range items {
		sum = operate(sum, "+", get(item))
	}
	return sum
}

func batch(items []Value, a Args) Value {
	batches := NewList()
	size := max(a.Int(0, "linecount", 1), 1)
	for chunk := range slices.Chunk(items, size) {
		if fill := a.Get(1, "fill_with", None); fill != None {
			checkCount(size)
			chunk = append(chunk, slices.Repeat([]Value{fill}, size-len(chunk))...)
		}
		batches.Items = append(batches.Items, NewList(chunk...))
	}
	return batches
}

// columns is the filter slice. The first lists get the items that are left over.
func columns(items []Value, a Args) Value {
	count := max(AsInt(a.Need(0, "slices")), 1)
	checkCount(count)
	size := len(items) / count
	longer := len(items) % count
	all := NewList()
	for i := range count {
		column := slices.Clone(items[i*size+min(i, longer) : (i+1)*size+min(i+1, longer)])
		if fill := a.Get(1, "fill_with", None); fill != None && i >= longer {
			column = append(column, fill)
		}
		all.Items = append(all.Items, NewList(column...))
	}
	return all
}

func (e *Env) groupBy(items []Value, a Args) Value {
	keyBy := func(fold bool) func(Value) Value {
		return func(item Value) Value {
			key := e.getter(a.Need(0, "attribute"), false)(item)
			if otherwise := a.Get(1, "default", None); key.typeName() == "undefined" && otherwise != None {
				key = otherwise
			}
			return e.getter(None, fold)(key)
		}
	}
	key := keyBy(!a.Flag(2, "case_sensitive", false))
	groups := NewList()
	var members *List
	for _, item := range sorted(items, key, false) {
		if members == nil || !Equal(key(members.Items[0]), key(item)) {
			members = NewList()
			groups.Items = append(groups.Items, &List{Items: []Value{keyBy(false)(item), members}, Tuple: true, fields: []string{"grouper", "list"}})
		}
		members.Items = append(members.Items, item)
	}
	return groups
}

// mapped is the filter map, which applies another filter to each item or looks up an attribute.
func (e *Env) mapped(a Args) Value {
	return each(NewList(itemsIfAny(a.List[0])...), func(v Value) Value {
		if len(a.List) > 1 {
			return e.filter(Text(a.List[1]))(a.from(2).after(v))
		}
		v = e.getter(a.Need(1, "attribute"), false)(v)
		if _, missing := v.(Undefined); missing {
			return a.Get(1, "default", v)
		}
		return v
	})
}

// selected is the filter select, reject, selectattr or rejectattr.
func (e *Env) selected(filter string, items []Value, a Args) Value {
	subject := e.getter(None, false)
	if strings.HasSuffix(filter, "attr") {
		subject = e.getter(a.Need(0, "attribute"), false)
		a = a.from(1)
	}
	return NewList(slices.DeleteFunc(items, func(v Value) bool {
		v = subject(v)
		if len(a.List) > 0 {
			v = e.test(Text(a.List[0]))(a.from(1).after(v))
		}
		return Truth(v) != strings.HasPrefix(filter, "select")
	})...)
}

// itemsIfAny is Items, except that any false value, such as None, is empty.
func itemsIfAny(v Value) []Value {
	if !Truth(v) {
		return nil
	}
	return Items(v)
}
