package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// Premises returns what decides a resource's work beside the values of its arguments: the formulas of the
// late ones, its guards, its written edges, and how often and how long it is tried.
func (r *Resource) Premises() ([]Argument, error) {
	if r.instance == nil {
		return nil, nil
	}
	var all []Argument
	err := r.instance.scope.later(func() {
		all = r.formulas("")
		if user := r.instance.block.user; user != nil {
			all = append(all, r.instance.scope.commandsOf(user).formulas("its type's ")...)
		}
		for _, g := range r.Guards {
			all = append(all, g.premises(r)...)
		}
	})
	if err != nil {
		return nil, err
	}
	return append(all, r.plainPremises()...), nil
}

func (r *Resource) formulas(prefix string) (all []Argument) {
	i := r.instance
	for _, field := range r.Type.Args() {
		attr := i.block.attr(field.Name)
		if field.Watches || attr == nil {
			continue
		}
		if v, marks := i.scope.files.Memo.UnmarkDeep(i.arg(field).value); !v.IsWhollyKnown() {
			arg := formulaOf(prefix+field.Name, i, attr)
			arg.Secret = arg.Secret || len(marks) > 0
			arg.Public = field.Public || field.Name == "mode"
			all = append(all, arg)
		}
	}
	return all
}

// premises returns the guards as they bear on r.
func (g *Guard) premises(r *Resource) (all []Argument) {
	i := g.instance
	for _, name := range []string{"onlyif", "unless", "creates"} {
		attr := i.block.attr(name)
		if attr == nil {
			continue
		}
		given := i.scope.eval(attr.Expr, i, forValue).value
		v, marks := given.UnmarkDeep()
		if v.IsNull() {
			continue
		}
		var arg Argument
		if v.IsWhollyKnown() {
			_, privateFile := i.withPrivateMarks(name, given)
			arg = Argument{Name: name, Text: spell(v), Secret: privateFile != ""}
		} else {
			arg = formulaOf(name, i, attr)
		}
		if g.Address != r.Address {
			arg.Name += " of " + g.Address
		}
		arg.Secret = arg.Secret || len(marks) > 0
		arg.Public = !r.Traits.Sensitive // it goes into no file, and the process list shows it
		all = append(all, arg)
	}
	return all
}

func (r *Resource) plainPremises() (all []Argument) {
	texts := map[string][]string{}
	for _, edge := range r.Edges {
		if edge.Via == ViaReference {
			continue
		}
		other := "nothing"
		if edge.Other != nil {
			other = edge.Other.Address
		}
		name := strings.TrimSuffix(edge.Via, "_in")
		texts[name] = append(texts[name], edge.Gate+" to "+other)
	}
	if r.Retry.Attempts > 1 {
		texts["retry"] = []string{fmt.Sprint(r.Retry)}
	}
	if r.Timeout > 0 {
		texts["timeout"] = []string{r.Timeout.String()}
	}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		slices.Sort(texts[name])
		all = append(all, Argument{Name: name, Text: strings.Join(slices.Compact(texts[name]), "\n"), Public: true})
	}
	return all
}

// Written returns an argument for a reader: a known text as it is, and anything else as the states have it.
func (r *Resource) Written(name string) (text string, err error) {
	i := r.instance
	if i == nil || i.block.attr(name) == nil {
		return "", nil
	}
	var written string
	err = i.scope.later(func() {
		s := i.scope
		expr := i.block.attr(name).Expr
		if v := s.eval(expr, i, forValue).value; v.IsKnown() && !v.IsMarked() && !v.IsNull() && v.Type() == cty.String {
			written = lang.Text(v)
			return
		}
		written = s.files.Text(expr.Range())
	})
	if err != nil {
		return "", err
	}
	return written, nil
}
