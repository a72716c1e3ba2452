// Package demand works out, from the text of expressions, which parts of a value they can read. That
// tells how much of the inventory a host must be sent, and which facts other hosts must be asked for.
package demand

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// FactKey is the attribute under which a host has its facts. It is there only for those who name it.
const FactKey = "fact"

// Demand is what may be read of a value. A nil one is for a value that need not even exist, and the zero
// Demand for one that must exist and is not looked into. A Demand is never changed once it is made.
type Demand struct {
	// Whole means that all of it is read, except the facts of hosts. Compared means that it is compared whole with another value.
	Whole, Compared bool
	// Keys has what is read of single items, by their name or index, and Any what is read of each item.
	Keys map[string]*Demand
	Any  *Demand
	// Facts is what is read of the facts of every host within it, at any depth.
	Facts *Demand
}

// Exists returns the Demand for a value that is not looked into.
func Exists() *Demand { return &Demand{} }

// All returns the Demand for a value that is read whole.
func All() *Demand { return &Demand{Whole: true} }

// Each returns the Demand for a collection of which d is read of each item.
func Each(d *Demand) *Demand { return &Demand{Any: Union(d, Exists())} }

// Under returns the Demand for a value of which d is read under a path of keys.
func Under(d *Demand, path ...string) *Demand {
	for _, key := range slices.Backward(path) {
		d = &Demand{Keys: map[string]*Demand{key: Union(d, Exists())}}
	}
	return d
}

// Union returns what either reads.
func Union(a, b *Demand) *Demand {
	if a == nil {
		return b
	}
	if b == nil || a == b {
		return a
	}
	both := &Demand{Whole: a.Whole || b.Whole, Compared: a.Compared || b.Compared, Any: Union(a.Any, b.Any), Facts: Union(a.Facts, b.Facts)}
	if len(a.Keys)+len(b.Keys) > 0 {
		both.Keys = make(map[string]*Demand, len(a.Keys)+len(b.Keys))
		maps.Copy(both.Keys, a.Keys)
		for key, d := range b.Keys {
			both.Keys[key] = Union(both.Keys[key], d)
		}
	}
	return both
}

// Unnamed returns what is read of an item that Keys lacks.
func (d *Demand) Unnamed() *Demand {
	switch {
	case d == nil:
		return nil
	case d.Whole:
		return Union(d.Any, &Demand{Whole: true, Compared: d.Compared, Facts: d.Facts})
	}
	return d.Any
}

// Of returns what is read of one item, or nil.
func (d *Demand) Of(key string) *Demand {
	if d == nil {
		return nil
	}
	return Union(d.Keys[key], d.Unnamed())
}

// OfAny returns all that is read of any item of a mapping.
func (d *Demand) OfAny() *Demand { return d.ofKeys(func(string) bool { return true }) }

// OfAnyIndex returns all that is read of any item of a sequence.
func (d *Demand) OfAnyIndex() *Demand {
	return d.ofKeys(func(key string) bool {
		_, err := strconv.Atoi(key)
		return err == nil
	})
}

func (d *Demand) ofKeys(counts func(key string) bool) *Demand {
	if d == nil {
		return nil
	}
	all := d.Unnamed()
	for key, item := range d.Keys {
		if counts(key) {
			all = Union(all, item)
		}
	}
	return all
}

// OfFacts returns what is read of a host's facts, if d is what is read of the host. It is nil if they are not named.
func (d *Demand) OfFacts() *Demand {
	if d == nil {
		return nil
	}
	return Union(d.Keys[FactKey], d.Facts)
}

// NamedFacts returns all that is read of facts, at any depth.
func (d *Demand) NamedFacts() *Demand {
	if d == nil {
		return nil
	}
	facts := Union(d.OfFacts(), d.Any.NamedFacts())
	for key, item := range d.Keys {
		if key != FactKey {
			facts = Union(facts, item.NamedFacts())
		}
	}
	return facts
}

// Opaque returns what is read of a value that goes in an unknown way into one of which d is read.
func (d *Demand) Opaque() *Demand {
	return &Demand{Whole: true, Compared: d != nil && d.Compared, Facts: d.NamedFacts()}
}

// ThroughType returns what is read of a value that is converted to a type, if d is read of the result.
func (d *Demand) ThroughType(t cty.Type) *Demand {
	switch {
	case t == cty.DynamicPseudoType:
		return Union(d, Exists())
	case t.IsListType():
		return Each(d.OfAnyIndex().ThroughType(t.ElementType()))
	case t.IsMapType():
		return Each(d.OfAny().ThroughType(t.ElementType()))
	case t.IsObjectType():
		through := Each(nil) // an attribute that the type lacks is an error
		for name, attribute := range t.AttributeTypes() {
			inner := d.Of(name)
			if name == FactKey {
				inner = d.OfFacts()
			}
			through = Union(through, Under(inner.ThroughType(attribute), name))
		}
		return through
	}
	return d.Opaque()
}

// String returns a text that only an equal Demand has.
func (d *Demand) String() string {
	if d == nil {
		return "nothing"
	}
	var parts []string
	if d.Whole {
		parts = append(parts, "whole")
	}
	if d.Compared {
		parts = append(parts, "compared")
	}
	for _, key := range slices.Sorted(maps.Keys(d.Keys)) {
		parts = append(parts, strconv.Quote(key)+d.Keys[key].String())
	}
	if d.Any != nil {
		parts = append(parts, "*"+d.Any.String())
	}
	if d.Facts != nil {
		parts = append(parts, "facts"+d.Facts.String())
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// Cut returns what d reads of a value. A sequence keeps its length.
func (d *Demand) Cut(v cty.Value) cty.Value {
	if d != nil && d.Whole {
		return v
	}
	return d.MapItems(v, (*Demand).Cut)
}

// MapItems drops from a mapping the items that d does not read, and has each other item, or each of a
// sequence, replaced. Any other value comes back as it is.
func (d *Demand) MapItems(v cty.Value, replace func(*Demand, cty.Value) cty.Value) cty.Value {
	switch {
	case !v.IsKnown():
	case lang.IsMapping(v):
		fields := map[string]cty.Value{}
		for key, item := range v.Elements() {
			if inner := d.Of(key.AsString()); inner != nil {
				fields[key.AsString()] = replace(inner, item)
			}
		}
		return cty.ObjectVal(fields)
	case lang.IsSequence(v):
		var items []cty.Value
		for _, item := range v.Elements() {
			items = append(items, replace(d.Of(strconv.Itoa(len(items))), item))
		}
		return cty.TupleVal(items)
	}
	return v
}
