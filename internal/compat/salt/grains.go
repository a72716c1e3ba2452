package salt

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
)

func grainFunctions() stateFunctions {
	return stateFunctions{
		"grains.exists":       (*state).grainExists,
		"grains.present":      (*state).grainPresent,
		"grains.absent":       (*state).grainAbsent,
		"grains.list_present": (*state).grainListPresent,
		"grains.list_absent":  (*state).grainListAbsent,
		"grains.append":       (*state).grainAppend,
	}
}

// grainKey returns the path of the state's grain, with colons.
func (s *state) grainKey() string {
	return strings.ReplaceAll(s.name, cmp.Or(s.text("delimiter"), ":"), ":")
}

// grainValue returns a copy of a grain, or nil.
func (s *state) grainValue(key string) jinja.Value {
	if value := render.Traverse(s.Grains, key, ":", nil); value != nil {
		return jinja.Clone(value)
	}
	return nil
}

// changeGrain has the state work on its grain, whose value is nil if there is none.
func (s *state) changeGrain(work func(key string, old jinja.Value) answer) {
	key := s.grainKey()
	s.changesTemplates = true
	s.act(func() answer { return work(key, s.grainValue(key)) })
}

// valueArgument returns the argument `value`, which must be there but may be None.
func (s *state) valueArgument() jinja.Value {
	given := s.args.Get("value")
	if given == nil {
		jinja.Fail("it needs value")
	}
	return jinja.FromYAML(given.Take(), true)
}

func (s *state) grainExists() {
	key := s.grainKey()
	s.act(func() answer {
		if s.grainValue(key) == nil {
			return answer{failed: true, comment: "Grain does not exist"}
		}
		return answer{comment: "Grain exists"}
	})
}

func isCollection(value jinja.Value) bool {
	switch value.(type) {
	case *jinja.List, *jinja.Dict:
		return true
	}
	return false
}

func (s *state) grainPresent() {
	value := s.valueArgument()
	force := s.flag("force", false)
	s.changeGrain(func(key string, old jinja.Value) answer {
		if old != nil && jinja.Equal(old, value) {
			return answer{comment: "Grain is already set"}
		}
		if old != nil && old != jinja.None && !force && (isCollection(old) || isCollection(value)) {
			jinja.Fail("the grain %s exists, and it or its new value is a dict or a list; that takes force", key)
		}
		return s.setGrain(key, value, force, nil)
	})
}

func (s *state) grainAbsent() {
	force := s.flag("force", false)
	value := jinja.None
	if s.flag("destructive", false) {
		value = nil
	}
	s.changeGrain(func(key string, old jinja.Value) answer {
		switch {
		case old == nil || (old == jinja.None && value != nil):
			return answer{comment: "Grain " + key + " does not exist"}
		case isCollection(old) && !force:
			jinja.Fail("the grain %s is a dict or a list; to remove it takes force", key)
		case value == nil:
			return s.setGrain(key, nil, force, (&jinja.Dict{}).Put("deleted", jinja.Str(key)))
		}
		return s.setGrain(key, value, force, (&jinja.Dict{}).Put("grain", jinja.Str(key)).Put("value", value))
	})
}

// itemsOf returns the items of a list. Any other value is a list of one.
func itemsOf(value jinja.Value) []jinja.Value {
	if list, isList := value.(*jinja.List); isList {
		return list.Items
	}
	return []jinja.Value{value}
}

// grainList returns a grain that must be a list, or an empty one for a grain that is missing or empty.
func grainList(key string, value jinja.Value) *jinja.List {
	if value == nil || !jinja.Truth(value) {
		return jinja.NewList()
	}
	list, isList := value.(*jinja.List)
	if !isList {
		jinja.Fail("the grain %s is not a list", key)
	}
	return list
}

// addToGrain adds to a list what it lacks of a value's items.
func (s *state) addToGrain(key string, list *jinja.List, value jinja.Value, changes *jinja.Dict) answer {
	count := len(list.Items)
	for _, item := range itemsOf(value) {
		if !jinja.Contains(list, item) {
			list.Items = append(list.Items, item)
		}
	}
	if len(list.Items) == count {
		return answer{comment: "The value is already in grain " + key}
	}
	return s.setGrain(key, list, false, changes)
}

func (s *state) grainListPresent() {
	value := s.valueArgument()
	s.changeGrain(func(key string, old jinja.Value) answer {
		said := s.addToGrain(key, grainList(key, old), value, nil)
		if said.changes != nil {
			said.changes = (&jinja.Dict{}).Put("new", said.changes)
		}
		return said
	})
}

func (s *state) grainAppend() {
	value := s.valueArgument()
	converts := s.flag("convert", false)
	s.changeGrain(func(key string, old jinja.Value) answer {
		_, isList := old.(*jinja.List)
		switch {
		case old == nil:
			jinja.Fail("the grain %s does not exist", key)
		case !isList && !converts:
			jinja.Fail("the grain %s is not a list", key)
		case old == jinja.None:
			old = jinja.NewList()
		}
		return s.addToGrain(key, jinja.NewList(itemsOf(old)...), value, (&jinja.Dict{}).Put("added", value))
	})
}

func (s *state) grainListAbsent() {
	value := s.valueArgument()
	s.changeGrain(func(key string, old jinja.Value) answer {
		list := grainList(key, old)
		deleted := jinja.NewList()
		for _, item := range itemsOf(value) {
			if jinja.Contains(list, item) {
				deleted.Items = append(deleted.Items, item)
				list.Items = slices.DeleteFunc(list.Items, func(other jinja.Value) bool { return jinja.Equal(item, other) })
			}
		}
		if len(deleted.Items) == 0 {
			return answer{comment: "The value is absent from grain " + key}
		}
		return s.setGrain(key, list, false, (&jinja.Dict{}).Put("deleted", deleted))
	})
}

// setGrain stores a value at a path of the grains, or with nil removes it. Without other changes, it reports the whole grain.
func (s *state) setGrain(key string, value jinja.Value, force bool, changes *jinja.Dict) answer {
	comment := "Set grain " + key
	for colon := strings.LastIndexByte(key, ':'); colon >= 0; colon = strings.LastIndexByte(key, ':') {
		name := key[colon+1:]
		key = key[:colon]
		value = withEntry(s.grainValue(key), name, value, force)
	}
	if changes == nil {
		changes = (&jinja.Dict{}).Put(key, value)
	}
	if s.turn.IsDry() || s.current.isTrial {
		return answer{isPending: true, comment: comment, changes: changes}
	}
	file := filepath.Join(cmp.Or(s.ConfigDir, DefaultConfigDir), "grains")
	stored := withEntry(readGrains(file), key, value, false)
	s.manageFile(file, (&jinja.Dict{}).Put("contents", jinja.Str(render.Dump(stored, false, true)+"\n")).Put("makedirs", jinja.Bool(true)))
	withEntry(s.Grains, key, value, false)
	return answer{comment: comment, changes: changes}
}

func readGrains(file string) *jinja.Dict {
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		jinja.Fail("%v", err)
	}
	if grains, isDict := render.Load(string(text) + "\n").(*jinja.Dict); isDict {
		return grains
	}
	return &jinja.Dict{}
}

// withEntry gives a dict, or a list of dicts, a value under a name, and returns it. A nil value is removed.
func withEntry(holder jinja.Value, name string, value jinja.Value, force bool) jinja.Value {
	switch holder := holder.(type) {
	case *jinja.Dict:
		if value == nil {
			holder.Delete(jinja.Str(name))
			return holder
		}
		return holder.Put(name, value)
	case *jinja.List:
		for i, item := range holder.Items {
			if d, isDict := item.(*jinja.Dict); (isDict && d.Get(jinja.Str(name)) != nil) || item == jinja.Str(name) {
				holder.Items[i] = withEntry(item, name, value, force)
				return holder
			}
		}
		holder.Items = append(holder.Items, withEntry(nil, name, value, force))
		return holder
	}
	if holder != nil && holder != jinja.Str(name) && !force {
		jinja.Fail("the grain that would hold %s has another value; to replace that takes force", name)
	}
	return withEntry(&jinja.Dict{}, name, value, force)
}

// manageFile runs file.managed within the state's turn, and returns its changes.
func (s *state) manageFile(name string, args *jinja.Dict) *jinja.Dict {
	result := s.runState("file.managed", args.Put("name", jinja.Str(name)))
	if result.Get(jinja.Str("result")) == jinja.Bool(false) {
		jinja.Fail("%s", jinja.Text(result.Get(jinja.Str("comment"))))
	}
	return jinja.AsDict(result.Get(jinja.Str("changes")))
}
