package jinja

import (
	"slices"
	"strings"
)

// typeTests lists the types that pass each test. Numbers include booleans, as in Python.
var typeTests = map[string]string{
	"undefined": "undefined",
	"none":      "None",
	"string":    "str",
	"boolean":   "bool",
	"integer":   "int",
	"float":     "float",
	"number":    "int float bool",
	"mapping":   "dict",
	"iterable":  "str list dict",
	"sequence":  "str list dict",
	"callable":  "function",
	"defined":   "None str bool int float dict list function",
}

// comparisons has the operator for each test that compares.
var comparisons = map[string]string{
	"eq":          "==",
	"equalto":     "==",
	"==":          "==",
	"ne":          "!=",
	"!=":          "!=",
	"lt":          "<",
	"lessthan":    "<",
	"<":           "<",
	"le":          "<=",
	"<=":          "<=",
	"gt":          ">",
	"greaterthan": ">",
	">":           ">",
	"ge":          ">=",
	">=":          ">=",
	"in":          "in",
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
		case "filter":
			return Bool(e.findFilter(Text(v)) != nil)
		case "lower", "upper":
			return textQuestion(Text(v), "is"+name)(a)
		}
		panic(failure("the test " + name + " is not supported"))
	}
}
