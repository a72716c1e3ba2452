package jinja

import (
	"sync"
)

// functions are the globals that Jinja has.
var functions = sync.OnceValue(func() map[string]Func {
	dict := func(a Args) *Dict { return (&Dict{}).Update(AsDict(a.Get(0, "", &Dict{}))).Update(a.Named) }
	return map[string]Func{
		"dict": func(a Args) Value { return dict(a) },
		"namespace": func(a Args) Value {
			namespace := dict(a)
			namespace.object = true
			return namespace
		},
		"range":  rangeOf,
		"joiner": joiner,
		"cycler": cycler,
	}
})

func rangeOf(a Args) Value {
	if len(a.List) == 1 {
		a = a.after(Int(0))
	}
	list := NewList()
	end := AsInt(a.Need(1, "stop"))
	step := a.Int(2, "step", 1)
	for i := AsInt(a.List[0]); (step > 0 && i < end) || (step < 0 && i > end); i += step {
		list.Items = append(list.Items, Int(i))
		checkCount(len(list.Items))
	}
	return list
}

// joiner returns a function that gives "" on its first call, and the separator on every later one.
func joiner(a Args) Value {
	next := Str("")
	return Func(func(Args) Value {
		text := next
		next = Str(a.Text(0, "sep", ", "))
		return text
	})
}

func cycler(a Args) Value {
	a.Need(0, "item")
	position := 0
	return NewObject(func(name string) Value {
		switch name {
		case "current":
			return a.List[position]
		case "reset":
			return procedure(func(Args) { position = 0 })
		case "next":
			return Func(func(Args) Value {
				item := a.List[position]
				position = (position + 1) % len(a.List)
				return item
			})
		}
		return nil
	})
}
