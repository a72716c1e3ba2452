// Package settings sets and removes keys in the text of a configuration file, and leaves the rest.
//
// Values are what the formats' decoders give, hence `any`: maps, slices, strings, numbers and bools.
package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/states/internal/lines"
)

// Key is the names that lead to a value.
type Key []string

func (k Key) String() string { return strings.Join(k, ".") }

func (k Key) within(outer Key) bool {
	return len(outer) <= len(k) && slices.Equal(k[:len(outer)], outer)
}

// Setting is a key and its value. A nil Value means that the key is removed.
type Setting struct {
	Key   Key
	Value any
}

type table = map[string]any

// Leaves flattens an object. An empty one is a leaf, and a null is left out.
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
			all = append(all, Setting{key, t[name]})
		}
	}
	return all
}

func fromCty(v cty.Value) any {
	switch t := v.Type(); {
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

// nested is a format whose values have types and can nest.
type nested struct {
	decode func(text string) (table, error)
	// change sets or removes one key. If it is to be set, whatever lies on the way to it is a table.
	change func(text string, s Setting) (string, error)
}

// Check refuses settings that the format cannot hold, or that contradict each other.
func Check(format string, all []Setting) error {
	for i, s := range all {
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

// Apply returns text with the settings made. If it has them all, it comes back as it is.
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
	}
	f := map[string]nested{"toml": {decodeTOML, changeTOML}, "json": {decodeJSON, changeJSON}, "yaml": {decodeYAML, changeYAML}}[format]
	body := strings.TrimPrefix(text, "\ufeff")
	crlf := lines.End(body) == "\r\n"
	before := strings.ReplaceAll(body, "\r\n", "\n")
	if !crlf {
		before = body
	}
	after, err := f.apply(before, all)
	if err != nil || after == before {
		return text, err
	}
	if crlf {
		after = strings.ReplaceAll(after, "\n", "\r\n")
	}
	return text[:len(text)-len(body)] + after, nil
}

func (f nested) apply(text string, all []Setting) (string, error) {
	want, err := f.decode(text)
	if err != nil {
		return "", err
	}
	edited := text
	for _, s := range all {
		if changed, err := put(want, s); err != nil {
			return "", err
		} else if !changed {
			continue
		}
		edited, err = f.change(edited, s)
		if err != nil {
			return "", fmt.Errorf("%s: %w", s.Key, err)
		}
	}
	// The text was edited in place, so make sure that it says what was meant, and nothing else changed.
	if got, err := f.decode(edited); err != nil || !same(withoutEmpty(got), withoutEmpty(want)) {
		return "", errors.New("the file is laid out so that this edit would not give the right values, as with a YAML alias or a repeated key; declare all of it with a file block")
	}
	return edited, nil
}

// put makes a setting in a decoded document, and reports whether that changed it.
func put(t table, s Setting) (bool, error) {
	for i, name := range s.Key[:len(s.Key)-1] {
		inner, isTable := t[name].(table)
		switch _, isList := t[name].([]any); {
		case isList:
			return false, fmt.Errorf("%s is a list, which is only set or removed as a whole", s.Key[:i+1])
		case !isTable && s.Value == nil:
			return false, nil
		case !isTable && t[name] != nil:
			return false, fmt.Errorf("%s cannot be set, since %s holds a value and not keys", s.Key, s.Key[:i+1])
		case !isTable:
			inner = table{}
			t[name] = inner
		}
		t = inner
	}
	name := s.Key[len(s.Key)-1]
	old, present := t[name]
	if s.Value == nil {
		delete(t, name)
		return present, nil
	}
	_, wasTable := old.(table)
	if wasTable && !isEmptyTable(old) && !isEmptyTable(s.Value) {
		return false, fmt.Errorf("%s holds keys, which a plain value would destroy; name one of them, or remove it first", s.Key)
	}
	if _, wasFloat := old.(float64); wasFloat { // HCL cannot tell 2 from 2.0, but a reader of TOML can
		if whole, isWhole := s.Value.(int64); isWhole {
			s.Value = float64(whole)
		}
	}
	if _, isTable := s.Value.(table); (isTable && wasTable) || (present && same(old, s.Value)) { // {} asks only that there be a table
		return false, nil
	}
	t[name] = s.Value
	if isEmptyTable(s.Value) {
		t[name] = table{} // later settings must not fill the declared value
	}
	return true, nil
}

func isEmptyTable(v any) bool {
	t, ok := v.(table)
	return ok && len(t) == 0
}

// withoutEmpty drops tables that hold nothing: in TOML, one may go with its last key.
func withoutEmpty(t table) table {
	kept := table{}
	for name, v := range t {
		if inner, ok := v.(table); ok {
			v = withoutEmpty(inner)
		}
		if !isEmptyTable(v) {
			kept[name] = v
		}
	}
	return kept
}

// same compares values as JSON, in which 1 and 1.0 agree.
func same(a, b any) bool {
	left, leftErr := json.Marshal(a)
	right, rightErr := json.Marshal(b)
	if leftErr != nil || rightErr != nil { // an infinity, or a YAML key that is no string
		return fmt.Sprint(a) == fmt.Sprint(b)
	}
	return string(left) == string(right)
}

// nest wraps a value in tables for the names that lead to it.
func nest(key Key, value any) any {
	for _, name := range slices.Backward(key) {
		value = table{name: value}
	}
	return value
}
