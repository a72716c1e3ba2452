// Package valuefile reads and sets single keys in the text of a file of values, and keeps the rest of that
// text. Its errors quote no value, since they may be secrets.
package valuefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
	"trueup/states"
)

// Key is a variable's name, and the keys within it.
type Key []string

func (k Key) String() string { return strings.Join(k, ".") }

var keyStep = lazy.Regexp(`^(?:\.([^.\[\]="\s]+)|\[(\d+)\]|\[("(?:[^"\\]|\\.)*")\])`)

// CutKey reads a key as `trueup values` spells it, such as db.users["a.b"]. rest is "", or starts with =.
func CutKey(text string) (key Key, rest string, err error) {
	invalid := errors.New(`a key is a name, or names with dots such as db.password; write one that has a dot or a space as db["a.b"]`)
	rest = text
	if !strings.HasPrefix(text, "[") {
		rest = "." + text
	}
	for key == nil || (rest != "" && rest[0] != '=') {
		match := keyStep().FindStringSubmatch(rest)
		if match == nil {
			return nil, "", invalid
		}
		name := match[1] + match[2]
		if match[3] != "" {
			name, err = strconv.Unquote(match[3])
			if err != nil {
				return nil, "", invalid
			}
		}
		key = append(key, name)
		rest = rest[len(match[0]):]
	}
	return key, rest, nil
}

// read returns all values of a file, whose name tells its format. With asTyped, YAML's numbers keep their spelling.
func read(name string, text []byte, asTyped bool) (cty.Value, error) {
	path, _ := filepath.Abs(name) // it fails only where no file could have been read
	entries, diags := lang.NewFiles(os.DirFS("/"), lang.NewSecrets()).ReadData(path, text)
	if diags.HasErrors() {
		return cty.NilVal, errors.New("its text is not a valid file of values; mend it with trueup secret edit")
	}
	fields := map[string]cty.Value{}
	for _, entry := range entries {
		if asTyped {
			entry.Value = entry.For(allStrings(entry.Value.Type()))
		}
		fields[entry.Name], _ = entry.Value.UnmarkDeep()
	}
	return cty.ObjectVal(fields), nil
}

// allStrings returns a type of the same shape, with a string for each number and bool.
func allStrings(t cty.Type) cty.Type {
	switch {
	case t.IsObjectType():
		fields := map[string]cty.Type{}
		for name, field := range t.AttributeTypes() {
			fields[name] = allStrings(field)
		}
		return cty.Object(fields)
	case t.IsTupleType():
		var items []cty.Type
		for _, item := range t.TupleElementTypes() {
			items = append(items, allStrings(item))
		}
		return cty.Tuple(items)
	}
	return cty.String
}

// Get returns the value of a key, or with no key all values. With asText, a number or a bool that YAML
// spells in its own way, such as 0x1f, is the text that a variable of type string would get.
func Get(name string, text []byte, key Key, asText bool) (cty.Value, error) {
	all, err := read(name, text, false)
	if err != nil {
		return all, err
	}
	v, err := at(all, key)
	if err != nil || !asText || !v.Type().IsPrimitiveType() {
		return v, err
	}
	all, _ = read(name, text, true) // it has just been read
	return at(all, key)
}

func at(v cty.Value, key Key) (cty.Value, error) {
	for i, name := range key {
		items := map[string]cty.Value{}
		if lang.IsMapping(v) {
			items = v.AsValueMap()
		} else if lang.IsSequence(v) {
			for index, item := range v.AsValueSlice() {
				items[strconv.Itoa(index)] = item
			}
		}
		var found bool
		v, found = items[name]
		if !found {
			return v, errors.New(strings.TrimSuffix("it has no "+key[:i+1].String()+"."+diag.Suggest(name, slices.Sorted(maps.Keys(items))), "."))
		}
	}
	return v, nil
}

// JSON spells a value as JSON, with all the digits of its numbers.
func JSON(v cty.Value) string {
	encoded, _ := ctyjson.SimpleJSONValue{Value: v}.MarshalJSON() // it is known, and has no marks
	return lang.Exact(string(encoded))
}

// FromText returns a string, unless it would be read back as another.
func FromText(text string) (cty.Value, error) {
	switch {
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return cty.NilVal, errors.New("the value is not text; encode it, as with base64")
	case cty.NormalizeString(text) != text:
		return cty.NilVal, errors.New("the value is not in Unicode's normal form NFC, in which files of values are read; encode it, as with base64")
	}
	return cty.StringVal(text), nil
}

// FromJSON reads a value that is given as JSON.
func FromJSON(text string) (cty.Value, error) {
	invalid := errors.New("the value is not JSON")
	if !json.Valid([]byte(text)) {
		return cty.NilVal, invalid
	}
	all, err := read("value.json", []byte(`{"v":`+text+"}"), false)
	if err != nil {
		return cty.NilVal, invalid
	}
	return all.GetAttr("v"), nil
}

// Set returns the text with a value for a key. What is read back from the result is checked.
func Set(name string, text []byte, key Key, value cty.Value) ([]byte, error) {
	ext := strings.ToLower(filepath.Ext(name))
	if ext == ".json" && strings.TrimSpace(string(text)) == "" {
		text = []byte("{}\n")
	}
	before, err := read(name, text, false)
	if err != nil {
		return nil, err
	}
	want, err := with(before, key, 0, value)
	if err != nil || JSON(want) == JSON(before) {
		return text, err
	}
	old, missing := at(before, key)
	var edited string
	switch ext {
	case ".json", ".yaml", ".yml", ".toml":
		format := strings.Replace(ext[1:], "yml", "yaml", 1)
		edited, err = states.SetKey(format, string(text), key, value, missing == nil && (lang.IsMapping(old) || lang.IsMapping(value)))
	default:
		edited = setInHCL(string(text), key, value)
	}
	after, readErr := read(name, []byte(edited), false)
	if err != nil || readErr != nil || JSON(after) != JSON(want) {
		return nil, fmt.Errorf("%s cannot be given this value in place, as when it is computed, is shared by an alias or is to hold a null; use trueup secret edit", key)
	}
	return []byte(edited), nil
}

// with returns v, which is at key[:depth], with a value at key. It refuses to lose anything but that key's own plain value.
func with(v cty.Value, key Key, depth int, value cty.Value) (cty.Value, error) {
	if depth == len(key) {
		if !v.IsNull() && !v.Type().IsPrimitiveType() && v.LengthInt() > 0 && value.Type().IsPrimitiveType() {
			return v, fmt.Errorf("%s holds several values, which this one would replace; name one of its keys, or give all with --json", key)
		}
		return value, nil
	}
	if !v.IsNull() && !lang.IsMapping(v) {
		return v, fmt.Errorf("%s is no mapping, so it cannot have the key %s", key[:depth], key[depth])
	}
	fields := map[string]cty.Value{}
	if !v.IsNull() {
		maps.Copy(fields, v.AsValueMap())
	}
	inner, found := fields[key[depth]]
	if !found {
		inner = cty.NullVal(cty.DynamicPseudoType)
	}
	inner, err := with(inner, key, depth+1, value)
	fields[key[depth]] = inner
	return cty.ObjectVal(fields), err
}
