package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// Argument is the value of a resource's argument, spelled so that two can be compared.
type Argument struct {
	Name, Text string
	// Late means that it is not known yet.
	Late bool
	// Secret means that it is sensitive or made of a private file, and Public that it cannot hold a secret.
	Secret, Public bool
}

// Arguments returns those that the resource has been given, with the outputs that are known by now. For a
// type block's resource, the commands of its type are among them.
func (r *Resource) Arguments() ([]Argument, error) {
	if r.instance == nil {
		return nil, nil
	}
	var all []Argument
	err := r.instance.scope.later(func() {
		all = r.arguments("")
		if user := r.instance.block.user; user != nil {
			all = append(all, r.instance.scope.commandsOf(user).arguments("its type's ")...)
		}
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (r *Resource) arguments(prefix string) (all []Argument) {
	i := r.instance
	for _, field := range r.Type.Args() {
		if field.Watches || (i.block.user == nil && i.block.attr(field.Name) == nil) {
			continue
		}
		given := i.arg(field).value
		v, marks := i.scope.files.Memo.UnmarkDeep(given)
		arg := Argument{Name: prefix + field.Name, Late: !v.IsWhollyKnown(), Secret: len(marks) > 0, Public: field.Early || field.Public}
		if v.IsNull() {
			continue
		}
		if !arg.Late {
			_, privateFile := i.withPrivateMarks(field.Name, given)
			arg.Secret = arg.Secret || privateFile != ""
			arg.Public = arg.Public || v.Type() == cty.Bool || field.Name == "mode" // a listing shows a mode
			arg.Text = spell(v)
		}
		all = append(all, arg)
	}
	return all
}

// spell returns a text that no other value has. Strings are not escaped, so a secret can be found in it.
func spell(v cty.Value) string {
	var parts []string
	switch {
	case v.IsNull():
		return "null"
	case v.Type() == cty.String:
		return `"` + strings.ReplaceAll(lang.Text(v), "\x00", "\x00\x00") + "\x00."
	case v.Type() == cty.Number:
		return v.AsBigFloat().Text('g', -1)
	case v.Type() == cty.Bool:
		return strconv.FormatBool(v.True())
	case lang.IsMapping(v):
		fields := v.AsValueMap()
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			parts = append(parts, spell(cty.StringVal(key))+"="+spell(fields[key]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	for _, item := range v.Elements() {
		parts = append(parts, spell(item))
	}
	return "[" + strings.Join(parts, ",") + "]"
}

// ReadsPrivately reports whether a file that the resource reads is closed to some who may read the states.
func (r *Resource) ReadsPrivately(path string) bool {
	return r.instance == nil || r.instance.scope.isPrivate(path)
}
