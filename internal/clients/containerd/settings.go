// Package containerd knows a node's containerd: how it is started, what its config says in each of its
// schemas, what of that a takeover keeps, and whether the program and the running daemon agree with it.
package containerd

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"trueup/internal/lang/lazy"
)

// Key names a setting by its tables and its own name.
type Key string

const separator = "\x00"

// KeyOf joins names into a key.
func KeyOf(names ...string) Key { return Key(strings.Join(names, separator)) }

// Names returns the tables that lead to the setting, and then its own name.
func (k Key) Names() []string { return strings.Split(string(k), separator) }

// Name returns the setting's own name.
func (k Key) Name() string { return string(k[strings.LastIndex(string(k), separator)+1:]) }

// In returns a key within the table k.
func (k Key) In(names ...string) Key { return k + separator + KeyOf(names...) }

// Within reports whether k is the table, or lies in it.
func (k Key) Within(table Key) bool {
	return k == table || strings.HasPrefix(string(k), string(table)+separator)
}

var (
	bareName   = lazy.Regexp(`^[\w-]+$`)
	secretName = lazy.Regexp(`(?i)password|^auth$|token|authorization|secret|api[-_]?key`)
	urlLogin   = lazy.Regexp(`://[^/@\s]*:[^/@\s]*@`)
)

// String spells the key as TOML does.
func (k Key) String() string {
	names := k.Names()
	for i, name := range names {
		if !bareName().MatchString(name) {
			names[i] = strconv.Quote(name)
		}
	}
	return strings.Join(names, ".")
}

// Value is a setting's value, as TOML writes it on one line.
type Value string

// document is a TOML table, whose values may be of any type.
type document = map[string]any

// ValueOf encodes a value.
func ValueOf[T any](value T) Value {
	var out bytes.Buffer
	_ = toml.NewEncoder(&out).SetTablesInline(true).Encode(document{"v": value}) // it is a plain value
	return Value(strings.TrimSpace(strings.TrimPrefix(out.String(), "v = ")))
}

// Decode returns the zero T for a value of another type, or for none.
func Decode[T any](v Value) T {
	var holder struct{ V T }
	_ = toml.Unmarshal([]byte("v = "+v), &holder)
	return holder.V
}

// IsEmpty reports whether the value leaves the choice to containerd.
func (v Value) IsEmpty() bool { return v == "" || v == "''" || v == "[]" }

// IsZero reports whether the value is its type's zero, which is what a setting that is left out has.
func (v Value) IsZero() bool { return v.IsEmpty() || v == "false" || v == "0" }

// Means reports whether two values are the same to containerd, which respells numbers and durations.
func (v Value) Means(other Value) bool {
	if v == other || (v.IsEmpty() && other.IsEmpty()) {
		return true
	}
	if one, err := time.ParseDuration(Decode[string](v)); err == nil {
		two, err := time.ParseDuration(Decode[string](other))
		return err == nil && one == two
	}
	return strings.TrimSuffix(string(v), ".0") == strings.TrimSuffix(string(other), ".0")
}

// Settings are the values of a config. A table that holds nothing has no part in them.
type Settings map[Key]Value

// Parse reads TOML.
func Parse(text string) (Settings, error) {
	var doc document
	if err := toml.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &doc); err != nil {
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := at.Position()
			return nil, fmt.Errorf("line %d is not valid TOML", line) // the decoder's own words may quote a password
		}
		return nil, err
	}
	s := Settings{}
	s.add(nil, doc)
	return s, nil
}

func (s Settings) add(tables []string, doc document) {
	for name, value := range doc {
		names := append(slices.Clone(tables), name)
		if table, isTable := value.(document); isTable {
			s.add(names, table)
		} else {
			s[KeyOf(names...)] = ValueOf(value)
		}
	}
}

// Text returns the settings as TOML.
func (s Settings) Text() string {
	doc := document{}
	for _, key := range s.Keys() {
		table := doc
		names := key.Names()
		for _, name := range names[:len(names)-1] {
			if _, isTable := table[name].(document); !isTable {
				table[name] = document{}
			}
			table = table[name].(document)
		}
		table[key.Name()] = Decode[any](s[key])
	}
	text, _ := toml.Marshal(doc) // every value came from the same library
	return string(text)
}

// Keys returns the keys in order.
func (s Settings) Keys() []Key { return slices.Sorted(maps.Keys(s)) }

// Get returns a setting that is a string, or "".
func (s Settings) Get(key Key) string { return Decode[string](s[key]) }

// List returns a setting that is a list of strings.
func (s Settings) List(key Key) []string { return Decode[[]string](s[key]) }

// Has reports whether a table holds a value that is not zero.
func (s Settings) Has(table Key) bool {
	for key, value := range s {
		if key.Within(table) && !value.IsZero() {
			return true
		}
	}
	return false
}

// Tables returns the names of what a table holds, in order.
func (s Settings) Tables(table Key) []string {
	var names []string
	depth := len(table.Names())
	for key := range s {
		if key != table && key.Within(table) {
			names = append(names, key.Names()[depth])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Within returns the settings that lie in any of the tables.
func (s Settings) Within(tables ...Key) Settings {
	inner := Merged(s)
	maps.DeleteFunc(inner, func(key Key, _ Value) bool { return !slices.ContainsFunc(tables, key.Within) })
	return inner
}

// Drop removes a setting, or a table with all that it holds.
func (s Settings) Drop(table Key) {
	maps.DeleteFunc(s, func(key Key, _ Value) bool { return key.Within(table) })
}

// IsSecret reports whether a setting is a credential.
func (s Settings) IsSecret(key Key) bool {
	value := s[key]
	isText := strings.ContainsAny(string(value), `'"`) && !value.IsEmpty()
	return isText && (secretName().MatchString(key.Name()) || urlLogin().MatchString(string(value)))
}

// HasCredential reports whether a config or a hosts.toml has one. A text that is not TOML has if any line looks so.
func HasCredential(text string) bool {
	s, err := Parse(text)
	return urlLogin().MatchString(text) || slices.ContainsFunc(s.Keys(), s.IsSecret) || (err != nil && secretName().MatchString(text))
}

// Show returns a setting's value for a message.
func (s Settings) Show(key Key) string {
	switch {
	case s.IsSecret(key):
		return "(sensitive)"
	case s[key] == "":
		return "nothing"
	}
	return string(s[key])
}

// Merged returns the settings of all the layers, of which a later one wins.
func Merged(layers ...Settings) Settings {
	all := Settings{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// JoinKeys lists keys for a message.
func JoinKeys(keys []Key) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.String()
	}
	return strings.Join(names, ", ")
}
