package jinja

import (
	"slices"
	"strings"
	"sync"
)

// typeTests lists the types that pass each test. Numbers include booleans, as in Python.
var typeTests = map[string]string{
	"undefined": "undefined", "none": "None", "string": "str", "boolean": "bool", "integer": "int", "float": "float", "number": "int float bool",
	"mapping": "dict", "iterable": "str list dict", "sequence": "str list dict", "callable": "function",
	"defined": "None str bool int float dict list function",
}

var comparisons = map[string]string{
	"eq": "==", "equalto": "==", "==": "==", "ne": "!=", "!=": "!=", "lt": "<", "lessthan": "<", "<": "<", "le": "<=", "<=": "<=",
	"gt": ">", "greaterthan": ">", ">": ">", "ge": ">=", ">=": ">=", "in": "in",
}

// test finds a test, or fails.
func (e *Env) test(name string) Func {
	if own := e.Tests[name]; own != nil {
		return own
	}
	return func(a Args) Value {
		v := a.List[0]
		if types, ok := typeTests[name]; ok {
			return Bool(slices.Contains(strings.Fields(types), v.typeName()))
		}
		if operator, ok := comparisons[name]; ok {
			return Bool(holds(v, operator, a.Need(1, "other")))
		}
		switch name {
		case "true", "false":
			return Bool(v == Bool(name == "true"))
		case "sameas":
			return Bool(v.typeName() != "function" && v == a.Get(1, "other", None))
		case "odd", "even":
			return Bool(Truth(operate(v, "%", Int(2))) == (name == "odd"))
		case "divisibleby":
			return Bool(!Truth(operate(v, "%", a.Need(1, "num"))))
		case "lower", "upper":
			return textQuestion(Text(v), "is"+name)(a)
		}
		panic(failure("the test " + name + " is not supported"))
	}
}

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
		"range": func(a Args) Value {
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
		},
		"joiner": func(a Args) Value {
			next := Str("")
			return Func(func(Args) (text Value) {
				text = next
				next = Str(a.Text(0, "sep", ", "))
				return text
			})
		},
	}
})
