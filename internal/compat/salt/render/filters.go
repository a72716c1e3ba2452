package render

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
)

// onText makes a filter or a function that applies do to its first argument, as text.
func onText(do func(string) string) Func {
	return func(a Args) Value { return Str(do(Text(a.Need(0, "text")))) }
}

func toJSON(a Args) Value {
	return Str(JSON(a.Need(0, "value"), JSONStyle{Sorted: a.Flag(1, "sort_keys", true), Indent: a.Int(2, "indent", 0), Unicode: true}))
}

func encodeBase64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

func decodeBase64(s string) string {
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(s), ""))
	if err != nil {
		Fail("%v", err)
	}
	return string(data)
}

var digests = map[string]func(string) string{
	"md5":    func(s string) string { return fmt.Sprintf("%x", md5.Sum([]byte(s))) },
	"sha1":   func(s string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(s))) },
	"sha224": func(s string) string { return fmt.Sprintf("%x", sha256.Sum224([]byte(s))) },
	"sha384": func(s string) string { return fmt.Sprintf("%x", sha512.Sum384([]byte(s))) },
	"sha256": func(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) },
	"sha512": func(s string) string { return fmt.Sprintf("%x", sha512.Sum512([]byte(s))) },
}

func distinct(items []Value) *List {
	list := NewList()
	for _, item := range items {
		if !Contains(list, item) {
			list.Items = append(list.Items, item)
		}
	}
	return list
}

// atKey makes a filter that changes what a dict has at a path, and makes the dicts on the way.
func atKey(change func(old, given Value) Value) Func {
	return func(a Args) Value {
		keys := strings.Split(Text(a.Need(1, "keys")), a.Text(3, "delimiter", ":"))
		at := AsDict(a.List[0])
		for _, key := range keys[:len(keys)-1] {
			if _, ok := at.Get(Str(key)).(*Dict); !ok {
				at.Put(key, &Dict{})
			}
			at = AsDict(at.Get(Str(key)))
		}
		last := keys[len(keys)-1]
		old := Traverse(at, last, "\x00", None) // no key has that delimiter, so last is one key
		at.Put(last, change(old, a.Need(2, "value")))
		return a.List[0]
	}
}

func extended(old Value, items ...Value) Value {
	if old == None {
		return NewList(items...)
	}
	return NewList(append(Items(old), items...)...)
}

// filters returns Salt's filters, which add to Jinja's own.
func (m *Minion) filters() map[string]Func {
	all := m.looking(m.fileFilters())
	all["path_join"] = m.joinPath
	maps.Copy(all, randomFilters)
	maps.Copy(all, conversionFilters)
	maps.Copy(all, textFilters)
	maps.Copy(all, collectionFilters)
	maps.Copy(all, addressFilters)
	for name, digest := range digests {
		all[name] = onText(digest)
	}
	return all
}

var conversionFilters = map[string]Func{
	"date_format": dateFilter,
	"dict_to_sls_yaml_params": func(a Args) Value {
		given := AsDict(a.List[0])
		list := mapItems(given, func(key Value) Value { return (&Dict{}).Set(key, given.Get(key)) })
		return Str(saltYAML(a.Get(1, "flow_style", Bool(false))).dump(list))
	},
	"json":             toJSON,
	"json_decode_dict": first,
	"json_decode_list": first,
	"json_encode_dict": first,
	"json_encode_list": first,
	"method_call": func(a Args) Value {
		if method := Method(a.List[0], Text(a.Need(1, "f_name"))); method != nil && len(a.List) > 1 {
			return method(Args{List: a.List[2:], Named: a.Named})
		}
		return None
	},
	"load_json":   func(a Args) Value { return FromJSON(Text(a.List[0])) },
	"load_text":   onText(unchanged),
	"load_yaml":   parse,
	"python":      func(a Args) Value { return Str(Pretty(a.List[0])) },
	"strftime":    dateFilter,
	"to_bool":     toBool,
	"to_bytes":    onText(unchanged),
	"to_num":      func(a Args) Value { return toNumber(Text(a.List[0])) },
	"str_to_num":  func(a Args) Value { return toNumber(Text(a.List[0])) },
	"yaml":        func(a Args) Value { return Str(saltYAML(a.Get(1, "flow_style", Bool(true))).dump(a.List[0])) },
	"yaml_dquote": onText(doubleQuoted),
	"yaml_encode": func(a Args) Value {
		if text, isText := a.List[0].(Str); isText {
			return Str(doubleQuoted(string(text)))
		}
		return Str(yamlScalar(a.List[0]))
	},
	"yaml_squote": onText(singleQuoted),
}

func first(a Args) Value { return a.List[0] }

func unchanged(s string) string { return s }

func parse(a Args) Value { return Load(Text(a.List[0])) }

func toBool(a Args) Value {
	if text, ok := a.List[0].(Str); ok {
		return Bool(slices.Contains([]string{"yes", "1", "true"}, strings.ToLower(string(text))))
	}
	if n, ok := a.List[0].(Int); ok {
		return Bool(n > 0)
	}
	return Bool(Truth(a.List[0]))
}

func tests() map[string]Func {
	return map[string]Func{
		"list":  func(a Args) Value { return Bool(isList(a.List[0])) },
		"match": func(a Args) Value { return Bool(textFilters["regex_match"](a) != None) },
	}
}
