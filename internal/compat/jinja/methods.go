package jinja

import (
	"slices"
)

// method returns the method of that name, bound to v, or nil.
func method(v Value, name string) Value {
	var f Func
	switch v := v.(type) {
	case Str:
		f = textMethod(string(v), name)
	case *List:
		f = listMethod(v, name)
	case *Dict:
		if !v.object {
			f = dictMethod(v, name)
		}
	}
	if f == nil {
		return nil
	}
	return f
}

// Method returns the method of a name that a value has, or nil.
func Method(v Value, name string) Func {
	f, _ := method(v, name).(Func)
	return f
}

// procedure makes a method that returns None.
func procedure(do func(Args)) Func {
	return func(a Args) Value {
		do(a)
		return None
	}
}

func pairs(d *Dict) *List {
	list := NewList()
	for key, value := range d.All() {
		list.Items = append(list.Items, tuple(key, value))
	}
	return list
}

func dictMethod(d *Dict, name string) Func {
	switch name {
	case "get":
		return func(a Args) Value { return getOrDefault(d, a) }
	case "setdefault":
		return func(a Args) Value {
			value := getOrDefault(d, a)
			d.Set(a.Need(0, "key"), value)
			return value
		}
	case "pop":
		return func(a Args) Value {
			key := a.Need(0, "key")
			if d.Get(key) == nil && len(a.List) == 1 {
				Fail("the dict has no %s", Repr(key))
			}
			value := getOrDefault(d, a)
			d.Delete(key)
			return value
		}
	case "popitem":
		return func(Args) Value {
			if d.Len() == 0 {
				Fail("the dict is empty")
			}
			last := pairs(d).Items[d.Len()-1]
			d.Delete(Items(last)[0])
			return last
		}
	case "items", "iteritems":
		return func(Args) Value { return pairs(d) }
	case "keys", "iterkeys":
		return func(Args) Value { return NewList(Items(d)...) }
	case "values", "itervalues":
		return func(Args) Value {
			return each(d, func(key Value) Value { return d.Get(key) })
		}
	case "has_key", "__contains__":
		return func(a Args) Value { return Bool(Contains(d, a.Need(0, "key"))) }
	case "update":
		return procedure(func(a Args) { d.Update(AsDict(a.Get(0, "", &Dict{}))).Update(a.Named) })
	case "__setitem__":
		return procedure(func(a Args) { d.Set(a.Need(0, "key"), a.Need(1, "value")) })
	case "copy":
		return func(Args) Value { return (&Dict{Ordered: d.Ordered}).Update(d) }
	case "fromkeys":
		return func(a Args) Value {
			return AsDict(each(a.Need(0, "keys"), func(key Value) Value { return tuple(key, a.Get(1, "value", None)) }))
		}
	case "clear":
		return procedure(func(Args) {
			d.keys = nil
			d.values = nil
		})
	}
	return nil
}

func getOrDefault(d *Dict, a Args) Value {
	if value := d.Get(a.Need(0, "key")); value != nil {
		return value
	}
	return a.Get(1, "default", None)
}

// each returns a list of what change makes of each of v's items.
func each(v Value, change func(Value) Value) *List {
	items := Items(v)
	for i, item := range items {
		items[i] = change(item)
	}
	return NewList(items...)
}

func listMethod(l *List, name string) Func {
	index := func(a Args) int {
		i := slices.IndexFunc(l.Items, func(v Value) bool { return Equal(v, a.Need(0, "value")) })
		if i < 0 {
			Fail("the value is not in the list")
		}
		return i
	}
	insert := func(i int, items ...Value) {
		checkCount(len(l.Items) + len(items))
		l.Items = slices.Insert(l.Items, max(min(i, len(l.Items)), 0), items...)
	}
	position := func(a Args) int {
		if i := a.Int(0, "index", -1); i >= 0 {
			return i
		}
		return a.Int(0, "index", -1) + len(l.Items)
	}
	switch name {
	case "append":
		return procedure(func(a Args) { insert(len(l.Items), a.Need(0, "value")) })
	case "extend":
		return procedure(func(a Args) { insert(len(l.Items), Items(a.Need(0, "values"))...) })
	case "insert":
		return procedure(func(a Args) { insert(position(a), a.Need(1, "value")) })
	case "remove":
		return procedure(func(a Args) { l.Items = slices.Delete(l.Items, index(a), index(a)+1) })
	case "pop":
		return func(a Args) Value {
			i := position(a)
			if i < 0 || i >= len(l.Items) {
				Fail("the list has no such item to pop")
			}
			item := l.Items[i]
			l.Items = slices.Delete(l.Items, i, i+1)
			return item
		}
	case "index":
		return func(a Args) Value { return Int(index(a)) }
	case "count":
		return func(a Args) Value {
			return Int(len(slices.DeleteFunc(Items(l), func(v Value) bool { return !Equal(v, a.Need(0, "value")) })))
		}
	case "sort":
		return procedure(func(a Args) {
			l.Items = sorted(l.Items, func(v Value) Value { return v }, a.Flag(0, "reverse", false))
		})
	case "reverse":
		return procedure(func(Args) { slices.Reverse(l.Items) })
	case "copy":
		return func(Args) Value { return NewList(Items(l)...) }
	case "clear":
		return procedure(func(Args) { l.Items = nil })
	}
	return nil
}
