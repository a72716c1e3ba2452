// Package settings sets and removes keys in the text of a configuration file, and leaves the rest.
//
// Values are what the formats' decoders give, hence `any`: maps, slices, strings, numbers and bools.
package settings

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// Key is the names that lead to a value.
type Key []string

func (k Key) String() string { return strings.Join(k, ".") }

// within reports whether k is outer, or lies below it.
func (k Key) within(outer Key) bool {
	return len(outer) <= len(k) && slices.Equal(k[:len(outer)], outer)
}

// name returns the last of the names, and parent those before it.
func (k Key) name() string { return k[len(k)-1] }
func (k Key) parent() Key  { return k[:len(k)-1] }

// Setting is a key and its value. A nil Value means that the key is removed.
type Setting struct {
	Key   Key
	Value any
}

// late stands for a value that is not known yet. It may turn out to be anything, null included.
type late struct{}

// IsLate reports whether nothing is known of the value yet, not even that there is one.
func (s Setting) IsLate() bool {
	_, isLate := s.Value.(late)
	return isLate
}

// IsKnown reports whether all of the value is known, with every item of a list.
func (s Setting) IsKnown() bool { return isKnown(s.Value) }

func isKnown(value any) bool {
	var items []any
	switch value := value.(type) {
	case late:
		return false
	case table:
		items = slices.Collect(maps.Values(value))
	case []any:
		items = value
	}
	return !slices.ContainsFunc(items, func(item any) bool { return !isKnown(item) })
}

type table = map[string]any

// Leaves flattens an object. An empty one is a leaf, as is an unknown value, and a null is left out.
func Leaves(v cty.Value) ([]Setting, error) {
	root, ok := fromCty(v).(table)
	if !ok {
		return nil, errors.New("it must be an object, such as { key = \"value\" }")
	}
	return leaves(nil, root), nil
}

func leaves(at Key, t table) (all []Setting) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		key := append(slices.Clip(at), name)
		if inner, ok := t[name].(table); ok && len(inner) > 0 {
			all = append(all, leaves(key, inner)...)
		} else if t[name] != nil {
			all = append(all, Setting{Key: key, Value: t[name]})
		}
	}
	return all
}

func fromCty(v cty.Value) any {
	switch t := v.Type(); {
	case !v.IsKnown():
		return late{}
	case v.IsNull():
		return nil
	case t == cty.String:
		return v.AsString()
	case t == cty.Bool:
		return v.True()
	case t == cty.Number:
		if whole, accuracy := v.AsBigFloat().Int64(); accuracy == big.Exact {
			return whole
		}
		fraction, _ := v.AsBigFloat().Float64()
		return fraction
	case t.IsObjectType() || t.IsMapType():
		fields := table{}
		for name, item := range v.AsValueMap() {
			fields[name] = fromCty(item)
		}
		return fields
	}
	items := []any{}
	for _, item := range v.Elements() {
		items = append(items, fromCty(item))
	}
	return items
}

// Check refuses settings that the format cannot hold, or that contradict each other. It passes over
// a late value, which may turn out to be null.
func Check(format string, all []Setting) error {
	for i, s := range all {
		if s.IsLate() {
			continue
		}
		for _, earlier := range all[:i] {
			if s.Value != nil && earlier.Value == nil && s.Key.within(earlier.Key) {
				return fmt.Errorf("%s is both set and removed", s.Key)
			}
		}
		if format == "ini" || format == "env" {
			if err := checkFlat(format, s); err != nil {
				return fmt.Errorf("%s: %w", s.Key, err)
			}
		}
	}
	return nil
}

// Apply returns text with the settings made, all of which must be known. If it has them all, it
// comes back as it is.
func Apply(format, text string, all []Setting) (string, error) {
	once, err := apply(format, text, all)
	if err != nil || once == text {
		return once, err
	}
	if twice, err := apply(format, once, all); err != nil || twice != once {
		return "", errors.New("the new values would not be read back from it; look for a quote that is not closed")
	}
	return once, nil
}

func apply(format, text string, all []Setting) (string, error) {
	switch format {
	case "ini":
		return applyINI(text, all)
	case "env":
		return applyEnv(text, all)
	case "toml":
		return nested{decode: decodeTOML, change: changeTOML}.applyToFile(text, all)
	case "json":
		return nested{decode: decodeJSON, change: changeJSON}.applyToFile(text, all)
	case "yaml":
		return nested{decode: decodeYAML, change: changeYAML}.applyToFile(text, all)
	}
	return "", fmt.Errorf("there is no format %q", format)
}

// indentOf returns the spaces and tabs that text starts with.
func indentOf(text string) string { return text[:len(text)-len(strings.TrimLeft(text, " \t"))] }
