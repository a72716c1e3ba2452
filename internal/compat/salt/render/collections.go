package render

import (
	"cmp"
	"slices"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
)

var collectionFilters = map[string]Func{
	"avg":                           average,
	"combinations":                  arrangements(func(chosen []int, next int) bool { return len(chosen) == 0 || next > chosen[len(chosen)-1] }),
	"combinations_with_replacement": arrangements(func(chosen []int, next int) bool { return len(chosen) == 0 || next >= chosen[len(chosen)-1] }),
	"compare_dicts":                 compareDicts,
	"compare_lists":                 compareLists,
	"compress": func(a Args) Value {
		return mapItems(keepItems(zip(a, nil), func(row Value) bool { return Truth(Items(row)[1]) }), func(row Value) Value { return Items(row)[0] })
	},
	"difference":       func(a Args) Value { return distinct(without(a.List[0], a.Need(1, "other")).Items) },
	"exactly_n_true":   func(a Args) Value { return Bool(len(keepItems(a.List[0], Truth).Items) == a.Int(1, "amount", 1)) },
	"exactly_one_true": func(a Args) Value { return Bool(len(keepItems(a.List[0], Truth).Items) == 1) },
	"flatten": func(a Args) Value {
		return flatten(a.List[0], a.Int(1, "levels", -1), a.Flag(2, "preserve_nulls", false), 0)
	},
	"intersect":    func(a Args) Value { return distinct(without(a.List[0], without(a.List[0], a.Need(1, "other"))).Items) },
	"is_iter":      func(a Args) Value { return Bool(isList(a.List[0]) || isDict(a.List[0])) },
	"is_list":      func(a Args) Value { return Bool(isList(a.List[0])) },
	"json_query":   jsonQuery,
	"max":          extreme(slices.MaxFunc),
	"min":          extreme(slices.MinFunc),
	"permutations": arrangements(func(chosen []int, next int) bool { return !slices.Contains(chosen, next) }),
	"product":      product,
	"sequence": func(a Args) Value {
		if isDict(Defined(a.List[0])) {
			return a.List[0]
		}
		return listOf(a.List[0])
	},
	"sorted_ignorecase": func(a Args) Value {
		texts := Texts(a.List[0])
		slices.SortStableFunc(texts, func(x, y string) int { return strings.Compare(strings.ToLower(x), strings.ToLower(y)) })
		return Strs(texts...)
	},
	"substring_in_list": func(a Args) Value {
		return Bool(slices.ContainsFunc(Items(a.Need(1, "list_to_search")), func(v Value) bool { return Contains(v, a.List[0]) }))
	},
	"symmetric_difference": func(a Args) Value {
		return distinct(append(without(a.List[0], a.Need(1, "other")).Items, without(a.Need(1, "other"), a.List[0]).Items...))
	},
	"traverse": func(a Args) Value {
		return Traverse(Defined(a.List[0]), Text(a.Need(1, "key")), a.Text(3, "delimiter", ":"), a.Get(2, "default", None))
	},
	"union":       func(a Args) Value { return distinct(append(Items(a.List[0]), Items(a.Need(1, "other"))...)) },
	"unique":      func(a Args) Value { return distinct(Items(a.List[0])) },
	"zip":         func(a Args) Value { return zip(a, nil) },
	"zip_longest": func(a Args) Value { return zip(a, a.Get(byNameOnly, "fillvalue", None)) },

	"append_dict_key_value": atKey(func(old, given Value) Value { return extended(old, given) }),
	"extend_dict_key_value": atKey(func(old, given Value) Value { return extended(old, Items(given)...) }),
	"set_dict_key_value":    atKey(func(_, given Value) Value { return given }),
	"update_dict_key_value": atKey(func(old, given Value) Value { return dictOf(old).Update(AsDict(given)) }),
}

func mapItems(v Value, change func(Value) Value) *List {
	list := NewList(Items(v)...)
	for i, item := range list.Items {
		list.Items[i] = change(item)
	}
	return list
}

func keepItems(v Value, keep func(Value) bool) *List {
	return NewList(slices.DeleteFunc(Items(v), func(item Value) bool { return !keep(item) })...)
}

func without(v, other Value) *List {
	return keepItems(v, func(item Value) bool { return !Contains(other, item) })
}

func extreme(pick func([]Value, func(a, b Value) int) Value) Func {
	return func(a Args) Value {
		if len(a.List) > 1 || a.Named.Len() > 0 || len(Items(a.List[0])) == 0 {
			Fail("min and max take a list that is not empty, and in Salt no options")
		}
		return pick(Items(a.List[0]), Compare)
	}
}

func average(a Args) Value {
	var sum Float
	items := Items(listOf(a.List[0]))
	for _, item := range items {
		if fraction, ok := item.(Float); ok {
			sum += fraction
		} else {
			sum += Float(AsInt(item))
		}
	}
	if len(items) == 0 {
		Fail("an empty list has no average")
	}
	return sum / Float(len(items))
}

func compareLists(a Args) Value {
	changes := &Dict{}
	if added := without(a.Need(1, "new"), a.List[0]); Truth(added) {
		changes.Put("new", added)
	}
	if removed := without(a.List[0], a.Need(1, "new")); Truth(removed) {
		changes.Put("old", removed)
	}
	return changes
}

func compareDicts(a Args) Value {
	old := dictOf(a.List[0])
	fresh := dictOf(a.Need(1, "new"))
	changes := &Dict{}
	for key := range copyDict(old).Update(fresh).All() {
		if old.Get(key) == nil || fresh.Get(key) == nil || !Equal(old.Get(key), fresh.Get(key)) {
			changes.Set(key, (&Dict{}).Put("old", cmp.Or[Value](old.Get(key), Str(""))).Put("new", cmp.Or[Value](fresh.Get(key), Str(""))))
		}
	}
	return changes
}

// zip returns a tuple for each position: up to the end of the shortest argument, or with a fill, of the longest.
func zip(a Args, fill Value) *List {
	var columns [][]Value
	var lengths []int
	for _, column := range a.List {
		columns = append(columns, Items(column))
		lengths = append(lengths, len(Items(column)))
	}
	count := slices.Min(lengths)
	if fill != nil {
		count = slices.Max(lengths)
	}
	rows := NewList()
	for i := range count {
		row := &List{Tuple: true}
		for _, items := range columns {
			row.Items = append(row.Items, cmp.Or(itemAt(NewList(items...), i), fill))
		}
		rows.Items = append(rows.Items, row)
	}
	return rows
}

// tuples returns each way to take one item of each column. allows is given the positions of the items so far, and of the next.
func tuples(columns [][]Value, allows func(chosen []int, next int) bool) Value {
	all := NewList()
	steps := 0
	var extend func(chosen []int, row []Value)
	extend = func(chosen []int, row []Value) {
		steps++
		if steps > 1_000_000 || len(columns) > 1000 {
			Fail("there are too many combinations")
		}
		if len(row) == len(columns) {
			all.Items = append(all.Items, &List{Items: slices.Clone(row), Tuple: true})
			return
		}
		for i, item := range columns[len(row)] {
			if allows(chosen, i) {
				extend(append(chosen, i), append(row, item))
			}
		}
	}
	extend(nil, nil)
	return all
}

func arrangements(allows func(chosen []int, next int) bool) Func {
	return func(a Args) Value {
		items := Items(a.List[0])
		return tuples(slices.Repeat([][]Value{items}, min(max(a.Int(1, "r", len(items)), 0), 1001)), allows)
	}
}

func product(a Args) Value {
	var columns [][]Value
	for _, column := range a.List {
		columns = append(columns, Items(column))
	}
	return tuples(slices.Repeat(columns, min(max(a.Int(byNameOnly, "repeat", 1), 0), 1001)), func([]int, int) bool { return true })
}

// flatten opens some levels of nested lists, or all of them if that is negative.
func flatten(v Value, levels int, keepNulls bool, depth int) *List {
	flat := NewList()
	for _, item := range Items(v) {
		if (isList(item) || isDict(item)) && levels != 0 {
			flat.Items = append(flat.Items, flatten(item, levels-1, keepNulls, Deeper(depth)).Items...)
		} else if keepNulls || !Contains(NewList(None, Str("None"), Str("null")), item) {
			flat.Items = append(flat.Items, item)
		}
	}
	return flat
}
