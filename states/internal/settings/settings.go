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
	"go.yaml.in/yaml/v3"

	"trueup/internal/lang"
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

// Setting is a key and its value, or the words to change in that. With neither, the key is removed.
type Setting struct {
	Key   Key
	Value any
	Words *Words
}

// wholeNumber is the digits of one that may not fit an int64.
type wholeNumber string

// MarshalJSON implements json.Marshaler.
func (n wholeNumber) MarshalJSON() ([]byte, error) { return []byte(n), nil }

// MarshalYAML implements yaml.Marshaler.
func (n wholeNumber) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(n)}, nil
}

// late stands for a value that is not known yet. It may turn out to be anything, null included.
type late struct{}

// IsLate reports whether nothing is known of the value yet, not even that there is one.
func (s Setting) IsLate() bool {
	_, isLate := s.Value.(late)
	return isLate
}

// IsKnown reports whether all of the value is known, with every item of a list.
func (s Setting) IsKnown() bool { return !hasLeaf[late](s.Value) }

// hasLeaf reports whether a value is a T, or holds one.
func hasLeaf[T any](value any) bool {
	var items []any
	switch value := value.(type) {
	case table:
		items = slices.Collect(maps.Values(value))
	case []any:
		items = value
	}
	_, isOne := value.(T)
	return isOne || slices.ContainsFunc(items, hasLeaf[T])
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
		return lang.Text(v)
	case t == cty.Bool:
		return v.True()
	case t == cty.Number:
		if whole, accuracy := v.AsBigFloat().Int64(); accuracy == big.Exact {
			return whole
		}
		if v.AsBigFloat().IsInt() {
			return wholeNumber(v.AsBigFloat().Text('f', 0))
		}
		fraction, _ := v.AsBigFloat().Float64()
		return fraction
	case t.IsObjectType() || t.IsMapType():
		fields := table{}
		for name, item := range v.AsValueMap() {
			fields[lang.Exact(name)] = fromCty(item)
		}
		return fields
	}
	items := []any{}
	for _, item := range v.Elements() {
		items = append(items, fromCty(item))
	}
	return items
}

// File is a file to edit.
type File struct {
	Path, Format string
	// OwnQuotes has a value that is wholly in quotes written as it is, rather than quoted again.
	OwnQuotes bool
	// Machine has the other files that its program reads. If it is nil, there are none.
	Machine Files
}

// Result is an edited file.
type Result struct {
	Text      string
	Overrides []Override
}

// Check refuses settings that the format cannot hold, or that contradict each other. It passes over
// a late value, which may turn out to be null.
func (f File) Check(all []Setting) error {
	d, isFlat := dialectOf(f)
	removed := map[string]bool{}
	given := map[string]bool{}
	for _, s := range all {
		if s.IsLate() {
			continue
		}
		name := strings.Join(s.Key, "\n")
		if s.Value == nil && s.Words == nil {
			removed[name] = true
		} else if given[name] {
			return fmt.Errorf("%s is both in set and in words", s.Key)
		}
		given[name] = s.Value != nil
		for i := range s.Key {
			if removed[strings.Join(s.Key[:i+1], "\n")] && (s.Value != nil || s.Words != nil) {
				return fmt.Errorf("%s is both set and removed", s.Key)
			}
		}
		if isFlat {
			if err := d.check(s, f.OwnQuotes); err != nil {
				return fmt.Errorf("%s: %w", s.Key, err)
			}
		}
	}
	return nil
}

// Identity returns a name for a key that all its spellings share.
func (f File) Identity(s Setting) string {
	d, isFlat := dialectOf(f)
	if !isFlat {
		return s.Key.String()
	}
	section, name, err := d.locate(Setting{Key: s.Key, Value: ""}, nil)
	if err != nil {
		return s.Key.String()
	}
	return strings.TrimPrefix(d.foldSection(section)+"."+d.foldName(name), ".")
}

const byteOrderMark = "\ufeff"

// Edit returns text with the settings made, all of which must be known. If it has them all, it
// comes back as it is.
func (f File) Edit(text string, all []Setting) (Result, error) {
	before := strings.TrimPrefix(text, byteOrderMark)
	once, err := f.edit(before, all)
	if err != nil {
		return Result{}, err
	}
	if once.Text != before {
		if twice, err := f.edit(once.Text, all); err != nil || twice.Text != once.Text {
			return Result{}, errors.New("the new values would not be read back from it; look for a quote that is not closed")
		}
	}
	once.Text = strings.TrimSuffix(text, before) + once.Text
	return once, nil
}

// Apply is Edit for a file that is read by itself.
func Apply(format, text string, all []Setting) (string, error) {
	result, err := File{Format: format}.Edit(text, all)
	return result.Text, err
}

// HasNeighbours reports whether other files can override this one.
func (f File) HasNeighbours() bool { return f.Format == "systemd" || orderOf(f).files != nil }

// Overrides lists the settings that the file's program does not have, as things stand.
func (f File) Overrides(text string, all []Setting) ([]Override, error) {
	d, isFlat := dialectOf(f)
	if !isFlat {
		return nil, nil
	}
	read, err := f.newDraft(d, strings.TrimPrefix(text, byteOrderMark))
	if err != nil {
		return nil, err
	}
	targets, err := read.aimAll(all)
	return slices.DeleteFunc(read.overrides(targets), func(o Override) bool { return o.File == "" }), err
}

func (f File) edit(text string, all []Setting) (result Result, err error) {
	if d, isFlat := dialectOf(f); isFlat {
		return f.editFlat(d, text, all)
	}
	switch f.Format {
	case "toml":
		result.Text, err = nested{decode: decodeTOML, edit: oneByOne(changeTOML)}.applyToFile(text, all)
	case "json":
		result.Text, err = nested{decode: decodeJSON, edit: oneByOne(changeJSON)}.applyToFile(text, all)
	case "yaml":
		result.Text, err = nested{decode: decodeYAML, edit: editYAML}.applyToFile(text, all)
	default:
		err = fmt.Errorf("there is no format %q", f.Format)
	}
	return result, err
}

// indentOf returns the spaces and tabs that text starts with.
func indentOf(text string) string { return text[:len(text)-len(strings.TrimLeft(text, " \t"))] }
