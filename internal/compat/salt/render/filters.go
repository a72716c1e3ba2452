package render

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
	"trueup/internal/host"
)

// onText makes a filter or a function of what takes its first argument as text.
func onText(do func(string) string) Func {
	return func(a Args) Value { return Str(do(Text(a.Need(0, "text")))) }
}

func toJSON(a Args) Value {
	return Str(JSON(a.Need(0, "value"), JSONStyle{Sorted: a.Flag(1, "sort_keys", true), Indent: a.Int(2, "indent", 0)}))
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
	"sha256": func(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) },
	"sha512": func(s string) string { return fmt.Sprintf("%x", sha512.Sum512([]byte(s))) },
}

func flagged(a Args, at int, pattern string) *regexp.Regexp {
	return Regexp(pattern, map[bool]string{true: "i"}[a.Flag(at, "ignorecase", false)]+map[bool]string{true: "m"}[a.Flag(at+1, "multiline", false)])
}

// search returns the groups, or None.
func search(anchor string) Func {
	return func(a Args) Value {
		match := flagged(a, 2, anchor+"(?:"+Text(a.Need(1, "rgx"))+")").FindStringSubmatch(Text(a.List[0]))
		if match == nil {
			return None
		}
		return &List{Items: Strs(match[min(1, len(match)-1):]...).Items, Tuple: true}
	}
}

func distinct(items []Value, keep func(Value) bool) *List {
	list := NewList()
	for _, item := range items {
		if keep(item) && !Contains(list, item) {
			list.Items = append(list.Items, item)
		}
	}
	return list
}

// address reads an address, which may have a length.
func address(v Value) netip.Addr {
	text, _, _ := strings.Cut(Text(v), "/")
	parsed, _ := netip.ParseAddr(text) // what is none is not valid
	return parsed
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
		at.Put(last, change(Traverse(at, last, "\x00", None), a.Need(2, "value")))
		return a.List[0]
	}
}

func extended(old Value, items ...Value) Value {
	if old == None {
		return NewList(items...)
	}
	return NewList(append(Items(old), items...)...)
}

func (m *Minion) filters() map[string]Func {
	all := map[string]Func{
		"yaml": func(a Args) Value { return Str(Dump(a.List[0], a.Flag(1, "flow_style", true), false)) },
		"json": toJSON, "tojson": func(a Args) Value {
			return toJSON(Args{List: a.List[:1], Named: (&Dict{}).Put("indent", a.Get(1, "indent", None)).Update(a.Named)})
		},
		"python":    func(a Args) Value { return Str(Repr(a.List[0])) },
		"load_yaml": func(a Args) Value { return Load(Text(a.List[0])) }, "load_json": func(a Args) Value { return Load(Text(a.List[0])) },
		"load_text": onText(func(s string) string { return s }), "to_bytes": onText(func(s string) string { return s }),
		"yaml_dquote": onText(strconv.Quote), "yaml_squote": onText(func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }),
		"yaml_encode": func(a Args) Value { return Str(JSON(a.List[0], JSONStyle{})) },
		"quote":       onText(host.ShellQuote), "regex_escape": onText(regexp.QuoteMeta), "base64_encode": onText(encodeBase64), "base64_decode": onText(decodeBase64),
		"regex_search": search(""), "regex_match": search(`\A`),
		"regex_replace": func(a Args) Value {
			return Str(flagged(a, 3, Text(a.Need(1, "rgx"))).ReplaceAllString(Text(a.List[0]), Replacement(Text(a.Need(2, "val")))))
		},
		"traverse": func(a Args) Value {
			return Traverse(Defined(a.List[0]), Text(a.Need(1, "key")), a.Text(3, "delimiter", ":"), a.Get(2, "default", None))
		},
		"to_bool": func(a Args) Value {
			if text, ok := a.List[0].(Str); ok {
				return Bool(slices.Contains([]string{"yes", "1", "true"}, strings.ToLower(string(text))))
			}
			return Bool(Truth(a.List[0]))
		},
		"to_num": func(a Args) Value { return Load(Text(a.List[0])) },
		"sequence": func(a Args) Value {
			if _, ok := Defined(a.List[0]).(*Dict); ok {
				return a.List[0]
			}
			return listOf(a.List[0])
		},
		"is_list": func(a Args) Value { return Bool(listOf(a.List[0]) == a.List[0]) },
		"unique":  func(a Args) Value { return distinct(Items(a.List[0]), func(Value) bool { return true }) },
		"union": func(a Args) Value {
			return distinct(append(Items(a.List[0]), Items(a.Need(1, "other"))...), func(Value) bool { return true })
		},
		"intersect": func(a Args) Value {
			return distinct(Items(a.List[0]), func(v Value) bool { return Contains(a.Need(1, "other"), v) })
		},
		"difference": func(a Args) Value {
			return distinct(Items(a.List[0]), func(v Value) bool { return !Contains(a.Need(1, "other"), v) })
		},
		"flatten": func(a Args) Value { return flatten(a.List[0], 0) },
		"zip": func(a Args) Value {
			rows := NewList()
			for i := 0; !slices.ContainsFunc(a.List, func(v Value) bool { return len(Items(v)) <= i }); i++ {
				row := &List{Tuple: true}
				for _, column := range a.List {
					row.Items = append(row.Items, Items(column)[i])
				}
				rows.Items = append(rows.Items, row)
			}
			return rows
		},
		"path_join": func(a Args) Value { return Str(path.Join(Texts(NewList(a.List...))...)) },
		"is_ip":     func(a Args) Value { return Bool(address(a.List[0]).IsValid()) },
		"is_ipv4":   func(a Args) Value { return Bool(address(a.List[0]).Is4()) },
		"is_ipv6":   func(a Args) Value { return Bool(address(a.List[0]).Is6()) },
		"ipaddr":    addressFilter(netip.Addr.IsValid), "ipv4": addressFilter(netip.Addr.Is4), "ipv6": addressFilter(netip.Addr.Is6),
		"strftime": dateFilter, "date_format": dateFilter,
		"which":                 m.which,
		"set_dict_key_value":    atKey(func(_, given Value) Value { return given }),
		"update_dict_key_value": atKey(func(old, given Value) Value { return dictOf(old).Update(AsDict(given)) }),
		"append_dict_key_value": atKey(func(old, given Value) Value { return extended(old, given) }),
		"extend_dict_key_value": atKey(func(old, given Value) Value { return extended(old, Items(given)...) }),
	}
	for name, digest := range digests {
		all[name] = onText(digest)
	}
	return all
}

func flatten(v Value, depth int) *List {
	flat := NewList()
	for _, item := range Items(v) {
		if _, nested := item.(*List); nested {
			flat.Items = append(flat.Items, flatten(item, Deeper(depth)).Items...)
		} else if item != None {
			flat.Items = append(flat.Items, item)
		}
	}
	return flat
}

func tests() map[string]Func {
	return map[string]Func{
		"list":  func(a Args) Value { return Bool(listOf(a.List[0]) == a.List[0]) },
		"match": func(a Args) Value { return Bool(search(`\A`)(a) != None) },
	}
}
