package render

import (
	"cmp"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
)

func (m *Minion) pillarGet(a Args) Value {
	otherwise := a.Get(1, "default", Str(""))
	value := Traverse(m.Pillar, Text(a.Need(0, "key")), a.Text(4, "delimiter", ":"), otherwise)
	switch {
	case isDict(otherwise) && isDict(value) && a.Flag(2, "merge", false):
		return merged(otherwise, value, a.Flag(3, "merge_nested_lists", false))
	case isList(otherwise) && isList(value) && a.Flag(2, "merge", false):
		return distinct(append(Items(otherwise), Items(value)...))
	}
	return value
}

// configGet looks a key up in the configuration, the grains and the pillar. The first that has it wins.
func (m *Minion) configGet(a Args) Value {
	key := Text(a.Need(0, "key"))
	delimiter := a.Text(2, "delimiter", ":")
	merges := func(weak, strong Value) bool { return isDict(weak) && isDict(strong) && a.Text(3, "merge", "") != "" }
	var found Value
	sources := []Value{Traverse(m.Pillar, "master", ":", None), m.Pillar, m.Grains, m.global("opts")}
	for i, omit := range []string{"omit_master", "omit_pillar", "omit_grains", "omit_opts"} {
		if a.Flag(byNameOnly, omit, false) {
			continue
		}
		value := Traverse(sources[i], key, delimiter, nil)
		if merges(found, value) {
			found = merged(found, value, false)
		} else if value != nil {
			found = value
		}
	}
	return cmp.Or(found, a.Get(1, "default", Str("")))
}

// defaultsGet looks a key such as nginx:port up in the file nginx/defaults.yaml or nginx/defaults.json.
func (m *Minion) defaultsGet(a Args) Value {
	formula, key, hasKey := strings.Cut(Text(a.Need(0, "key")), ":")
	defaults := None
	for _, file := range []string{"/defaults.json", "/defaults.yaml"} {
		if _, text, err := m.load(formula+file, ""); err == nil {
			defaults = Load(text)
		}
	}
	if !hasKey {
		return defaults
	}
	return Traverse(defaults, key, ":", a.Get(1, "default", Str("")))
}

// filterBy picks the entry of a table that a grain or a pillar value matches. The result is the entry
// named by base, overridden by the one that was picked, overridden by the argument merge.
func filterBy(source *Dict, key string, a Args) Value {
	table := dictOf(a.Need(0, "lookup_dict"))
	var picked Value
	for _, value := range Texts(listOf(Traverse(source, key, ":", NewList()))) {
		for name, entry := range table.All() {
			if (picked == nil || picked == None) && Glob(Text(name), value) {
				picked = entry
				break
			}
		}
	}
	if picked == nil || picked == None {
		picked = cmp.Or(table.Get(a.Get(3, "default", Str("default"))), None)
	}
	if base := table.Get(a.Get(4, "base", None)); base != nil && picked == None {
		picked = Clone(base)
	} else if base != nil && isDict(base) {
		picked = merged(base, picked, false)
	}
	if over := a.Get(2, "merge", None); Truth(over) {
		return merged(picked, over, false)
	}
	return picked
}

func items(source *Dict, a Args) Value {
	found := &Dict{}
	for _, key := range Texts(NewList(a.List...)) {
		found.Put(key, Traverse(source, key, a.Text(byNameOnly, "delimiter", ":"), a.Get(byNameOnly, "default", Str(""))))
	}
	return found
}

// Serialize writes a value in YAML or JSON, or fails as a template does.
func Serialize(format string, v Value, options Args) string {
	switch strings.ToLower(format) {
	case "yaml":
		return serializedYAML(v, options)
	case "json":
		style := JSONStyle{Sorted: options.Flag(0, "sort_keys", false), Indent: options.Int(0, "indent", 0), Unicode: !options.Flag(0, "ensure_ascii", false)}
		if separators := Texts(listOf(options.Get(0, "separators", None))); len(separators) == 2 {
			style.Comma = separators[0]
			style.Colon = separators[1]
		}
		return JSON(v, style)
	}
	Fail("the serializer %s is not supported", format)
	return ""
}

// lookupFunctions returns the functions that read the pillar, the grains and the configuration.
func (m *Minion) lookupFunctions() map[string]Func {
	return map[string]Func{
		"config.get":   m.configGet,
		"config.items": func(Args) Value { return m.global("opts") },
		"config.option": func(a Args) Value { // its key is no path
			return m.configGet(Args{List: []Value{a.Need(0, "value"), a.Get(1, "default", Str("")), Str("\x00")}})
		},
		"defaults.get":     m.defaultsGet,
		"grains.equals":    func(a Args) Value { return Bool(m.Grain(Text(a.Need(0, "key"))) == Text(a.Need(1, "value"))) },
		"pillar.fetch":     m.pillarGet,
		"pillar.data":      func(Args) Value { return m.Pillar },
		"pillar.ls":        func(Args) Value { return NewList(Items(m.Pillar)...) },
		"grains.filter_by": func(a Args) Value { return filterBy(m.Grains, a.Text(1, "grain", "os_family"), a) },
		"grains.get": func(a Args) Value {
			return Traverse(m.Grains, Text(a.Need(0, "key")), a.Text(2, "delimiter", ":"), a.Get(1, "default", Str("")))
		},
		"grains.has_value": func(a Args) Value { return Bool(Traverse(m.Grains, Text(a.Need(0, "key")), ":", nil) != nil) },
		"grains.item":      func(a Args) Value { return items(m.Grains, a) },
		"grains.items":     func(Args) Value { return m.Grains },
		"grains.ls":        func(Args) Value { return NewList(SortedKeys(m.Grains, true)...) },
		"pillar.filter_by": func(a Args) Value { return filterBy(m.Pillar, Text(a.Need(1, "pillar")), a) },
		"pillar.get":       m.pillarGet,
		"pillar.item":      func(a Args) Value { return items(m.Pillar, a) },
		"pillar.items": func(a Args) Value {
			if len(a.List) > 0 {
				return items(m.Pillar, a)
			}
			return m.Pillar
		},
		"pillar.keys": func(a Args) Value {
			return NewList(Items(Traverse(m.Pillar, Text(a.Need(0, "key")), ":", &Dict{}))...)
		},
		"pillar.raw": func(Args) Value { return m.Pillar },
	}
}

// mergeFunctions are the functions that combine or copy data.
var mergeFunctions = map[string]Func{
	"defaults.deepcopy": func(a Args) Value { return Clone(a.Need(0, "source")) },
	"defaults.merge": func(a Args) Value {
		into := dictOf(a.Need(0, "dest"))
		if !a.Flag(3, "in_place", true) {
			into = copyDict(into)
		}
		return merge(into, dictOf(a.Need(1, "src")), a.Flag(2, "merge_lists", false))
	},
	"defaults.update": func(a Args) Value {
		all := dictOf(a.Need(0, "dest"))
		if !a.Flag(3, "in_place", true) {
			all = copyDict(all)
		}
		for name, own := range all.All() {
			all.Set(name, merged(a.Need(1, "defaults"), own, a.Flag(2, "merge_lists", true)))
		}
		return all
	},
	"slsutil.merge": func(a Args) Value { return mergeByStrategy(a.Need(0, "obj_a"), a.Need(1, "obj_b"), a, 2) },
	"slsutil.merge_all": func(a Args) Value {
		var result Value = &Dict{}
		for _, item := range Items(a.Need(0, "lst")) {
			result = mergeByStrategy(result, item, a, 1)
		}
		return result
	},
	"slsutil.update": func(a Args) Value {
		return merge(AsDict(a.Need(0, "dest")), dictOf(a.Need(1, "upd")), a.Flag(3, "merge_lists", false))
	},
}

// mergeByStrategy merges as the arguments strategy, renderer and merge_lists say, which start at a position.
func mergeByStrategy(base, later Value, a Args, position int) Value {
	strategy := a.Text(position, "strategy", "smart")
	if strategy == "none" {
		strategy = "recurse"
	}
	if strategy == "overwrite" {
		return copyDict(base).Update(dictOf(later))
	}
	if strategy != "smart" && strategy != "recurse" {
		Fail("the merging strategy %s is not supported", strategy)
	}
	return merged(base, later, a.Flag(position+2, "merge_lists", false))
}
