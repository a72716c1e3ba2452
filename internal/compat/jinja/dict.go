package jinja

import (
	"iter"
	"slices"
)

// Dict keeps its keys in the order in which they came.
type Dict struct {
	keys   []Value
	values map[Value]Value
	// Ordered marks an OrderedDict, whose keys Salt does not sort when it writes YAML.
	Ordered bool
	// Missing, if set, supplies the value for a name that is not there, or nil.
	Missing func(name string) Value
	// object marks a namespace or a module, which has no methods. A module prints as its text.
	object bool
	text   *string
}

// NewObject returns a Dict that has no methods to hide its names.
func NewObject(missing func(name string) Value) *Dict { return &Dict{object: true, Missing: missing} }

// hashable returns the Go map key for a value, or fails for one that Python cannot hash.
func hashable(key Value) Value {
	switch k := Defined(key).(type) {
	case *List:
		if k.Tuple {
			return Str("\x00" + Repr(k))
		}
	case *Dict, Func:
	default:
		return key
	}
	panic(failure("a " + key.typeName() + " cannot be a key"))
}

// Get returns a key's value, or nil. A nil Dict is empty.
func (d *Dict) Get(key Value) Value {
	if d == nil {
		return nil
	}
	value := d.values[hashable(key)]
	if name, ok := key.(Str); ok && value == nil && d.Missing != nil {
		return d.Missing(string(name))
	}
	return value
}

// Set gives a key a value, and returns the Dict.
func (d *Dict) Set(key, value Value) *Dict {
	if d.values == nil {
		d.values = map[Value]Value{}
	}
	if _, has := d.values[hashable(key)]; !has {
		d.keys = append(d.keys, key)
	}
	d.values[hashable(key)] = value
	return d
}

// Put is like Set for a key that is a string.
func (d *Dict) Put(name string, value Value) *Dict { return d.Set(Str(name), value) }

// Delete removes a key.
func (d *Dict) Delete(key Value) {
	delete(d.values, hashable(key))
	d.keys = slices.DeleteFunc(slices.Clone(d.keys), func(k Value) bool { return hashable(k) == hashable(key) })
}

// Len counts the keys.
func (d *Dict) Len() int {
	if d == nil {
		return 0
	}
	return len(d.keys)
}

// All yields the keys and values.
func (d *Dict) All() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		if d == nil {
			return
		}
		for _, key := range d.keys {
			if value := d.values[hashable(key)]; value != nil && !yield(key, value) {
				return
			}
		}
	}
}

// Update sets all that other has, and returns the Dict.
func (d *Dict) Update(other *Dict) *Dict {
	for key, value := range other.All() {
		d.Set(key, value)
	}
	return d
}
