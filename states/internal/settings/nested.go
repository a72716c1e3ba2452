package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/states/internal/lines"
)

// nested is a format whose values have types and can nest.
type nested struct {
	decode func(text string) (table, error)
	// edit turns the text of have into that of want, which differ by the given settings.
	edit func(text string, have, want table, changed []Setting) (string, error)
}

// oneByOne makes an edit of a function that sets or removes one key. If that is to be set, whatever lies
// on the way to it is a table.
func oneByOne(change func(string, Setting) (string, error)) func(string, table, table, []Setting) (string, error) {
	return func(text string, _, _ table, changed []Setting) (_ string, err error) {
		for _, s := range changed {
			text, err = change(text, s)
			if err != nil {
				return "", fmt.Errorf("%s: %w", s.Key, err)
			}
		}
		return text, nil
	}
}

// applyToFile hides CRLF line ends from the parser, and puts them back afterwards.
func (f nested) applyToFile(text string, all []Setting) (string, error) {
	before := text
	crlf := lines.End(before) == "\r\n"
	if crlf {
		before = strings.ReplaceAll(before, "\r\n", "\n")
	}
	after, err := f.apply(before, all)
	if err != nil || after == before {
		return text, err
	}
	if crlf {
		after = strings.ReplaceAll(after, "\n", "\r\n")
	}
	return after, nil
}

// apply makes each setting twice: in the decoded document, which says whether anything changes and
// what the result must be, and in the text.
func (f nested) apply(text string, all []Setting) (string, error) {
	want, err := f.decode(text)
	if err != nil {
		return "", err
	}
	var changed []Setting
	for _, s := range all {
		if s.Words != nil {
			s, err = withWords(want, s)
			if err != nil {
				return "", err
			}
		}
		differs, err := put(want, &s)
		if err != nil {
			return "", err
		}
		if differs {
			changed = append(changed, s)
		}
	}
	if changed == nil {
		return text, nil
	}
	have, _ := f.decode(text) // it has just been decoded
	edited, err := f.edit(text, have, want, changed)
	if err != nil {
		return "", err
	}
	// The text was edited in place, so make sure that it says what was meant, and nothing else changed.
	if got, err := f.decode(edited); err != nil || !same(withoutEmpty(got), withoutEmpty(want)) {
		return "", errors.New("the file is laid out so that this edit would not give the right values, " +
			"as with a YAML alias or a repeated key; declare all of it with a file block")
	}
	return edited, nil
}

// withWords returns the setting of the whole value that a change of words comes to.
func withWords(document table, s Setting) (Setting, error) {
	t, err := tableFor(document, s)
	old := t[s.Key.name()]
	if err != nil || (old == nil && s.Words.Add == nil) {
		return Setting{Key: append(slices.Clip(s.Key), "")}, err // the removal of what is not there
	}
	value, err := s.Words.inValue(old)
	if err != nil {
		return s, fmt.Errorf("%s: %w", s.Key, err)
	}
	return Setting{Key: s.Key, Value: value}, nil
}

// put makes a setting in a decoded document, and reports whether that changed it.
func put(document table, s *Setting) (bool, error) {
	t, err := tableFor(document, *s)
	if err != nil || t == nil {
		return false, err
	}
	name := s.Key.name()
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
		if whole, isWhole := s.Value.(int64); isWhole && int64(float64(whole)) == whole {
			s.Value = float64(whole)
		}
	}
	if _, isTable := s.Value.(table); isTable && wasTable { // {} asks only that there be a table
		return false, nil
	}
	if present && same(old, s.Value) {
		return false, nil
	}
	t[name] = s.Value
	if isEmptyTable(s.Value) {
		t[name] = table{} // later settings must not fill the declared value
	}
	return true, nil
}

// tableFor returns the table that holds a setting's key, and makes those on the way if the key is to be
// set. It is nil if a key that is to be removed has no table.
func tableFor(t table, s Setting) (table, error) {
	for i, name := range s.Key.parent() {
		switch value := t[name].(type) {
		case table:
			t = value
		case []any:
			return nil, fmt.Errorf("%s is a list, which is only set or removed as a whole", s.Key[:i+1])
		default:
			if s.Value == nil {
				return nil, nil
			}
			if value != nil {
				return nil, fmt.Errorf("%s cannot be set, since %s holds a value and not keys", s.Key, s.Key[:i+1])
			}
			inner := table{}
			t[name] = inner
			t = inner
		}
	}
	return t, nil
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
func same(a, b any) bool { return canonical(a) == canonical(b) }

func canonical(v any) string {
	text, err := json.Marshal(v)
	if err != nil { // an infinity
		return fmt.Sprint(v)
	}
	return string(text)
}

// nest wraps a value in tables for the names that lead to it.
func nest(key Key, value any) any {
	for _, name := range slices.Backward(key) {
		value = table{name: value}
	}
	return value
}
