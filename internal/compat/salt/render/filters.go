package render

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
	"trueup/internal/host"
)

// onText makes a filter or a function that applies do to its first argument, as text.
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

// regexpWithFlags compiles a pattern with the arguments ignorecase and multiline, which start at a position.
func regexpWithFlags(a Args, position int, pattern string) *regexp.Regexp {
	flags := ""
	if a.Flag(position, "ignorecase", false) {
		flags += "i"
	}
	if a.Flag(position+1, "multiline", false) {
		flags += "m"
	}
	return Regexp(pattern, flags)
}

// search makes a filter that returns the groups of a match, the whole match if there are no groups, or None.
func search(anchor string) Func {
	return func(a Args) Value {
		pattern := anchor + "(?:" + Text(a.Need(1, "rgx")) + ")"
		match := regexpWithFlags(a, 2, pattern).FindStringSubmatch(Text(a.List[0]))
		if match == nil {
			return None
		}
		if len(match) > 1 {
			match = match[1:]
		}
		return &List{Items: Strs(match...).Items, Tuple: true}
	}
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

// compareWith makes a filter that keeps the items that are in another list, or those that are not.
func compareWith(keepCommon bool) Func {
	return func(a Args) Value {
		drop := func(v Value) bool { return Contains(a.Need(1, "other"), v) != keepCommon }
		return distinct(slices.DeleteFunc(Items(a.List[0]), drop))
	}
}

// address reads an address, which may have a length.
func address(v Value) netip.Addr {
	text, _, _ := strings.Cut(Text(v), "/")
	parsed, _ := netip.ParseAddr(text) // after an error, the result is not valid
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
	all := map[string]Func{"which": m.which, "path_join": m.joinPath}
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
	"json":        toJSON,
	"load_json":   parse,
	"load_text":   onText(unchanged),
	"load_yaml":   parse,
	"python":      func(a Args) Value { return Str(Repr(a.List[0])) },
	"strftime":    dateFilter,
	"to_bool":     toBool,
	"to_bytes":    onText(unchanged),
	"to_num":      parse,
	"tojson": func(a Args) Value {
		named := (&Dict{}).Put("indent", a.Get(1, "indent", None)).Update(a.Named)
		return toJSON(Args{List: a.List[:1], Named: named})
	},
	"yaml":        func(a Args) Value { return Str(Dump(a.List[0], a.Flag(1, "flow_style", true), false)) },
	"yaml_dquote": onText(strconv.Quote),
	"yaml_encode": func(a Args) Value { return Str(JSON(a.List[0], JSONStyle{})) },
	"yaml_squote": onText(singleQuoted),
}

var textFilters = map[string]Func{
	"base64_decode": onText(decodeBase64),
	"base64_encode": onText(encodeBase64),
	"quote":         onText(host.ShellQuote),
	"regex_escape":  onText(regexp.QuoteMeta),
	"regex_match":   search(`\A`),
	"regex_replace": func(a Args) Value {
		pattern := regexpWithFlags(a, 3, Text(a.Need(1, "rgx")))
		return Str(pattern.ReplaceAllString(Text(a.List[0]), Replacement(Text(a.Need(2, "val")))))
	},
	"regex_search": search(""),
}

var collectionFilters = map[string]Func{
	"difference": compareWith(false),
	"flatten":    func(a Args) Value { return flatten(a.List[0], 0) },
	"intersect":  compareWith(true),
	"is_list":    func(a Args) Value { return Bool(isList(a.List[0])) },
	"sequence": func(a Args) Value {
		if isDict(Defined(a.List[0])) {
			return a.List[0]
		}
		return listOf(a.List[0])
	},
	"traverse": func(a Args) Value {
		return Traverse(Defined(a.List[0]), Text(a.Need(1, "key")), a.Text(3, "delimiter", ":"), a.Get(2, "default", None))
	},
	"union":  func(a Args) Value { return distinct(append(Items(a.List[0]), Items(a.Need(1, "other"))...)) },
	"unique": func(a Args) Value { return distinct(Items(a.List[0])) },
	"zip":    zip,

	"append_dict_key_value": atKey(func(old, given Value) Value { return extended(old, given) }),
	"extend_dict_key_value": atKey(func(old, given Value) Value { return extended(old, Items(given)...) }),
	"set_dict_key_value":    atKey(func(_, given Value) Value { return given }),
	"update_dict_key_value": atKey(func(old, given Value) Value { return dictOf(old).Update(AsDict(given)) }),
}

var addressFilters = map[string]Func{
	"ipaddr":  addressFilter(netip.Addr.IsValid),
	"ipv4":    addressFilter(netip.Addr.Is4),
	"ipv6":    addressFilter(netip.Addr.Is6),
	"is_ip":   func(a Args) Value { return Bool(address(a.List[0]).IsValid()) },
	"is_ipv4": func(a Args) Value { return Bool(address(a.List[0]).Is4()) },
	"is_ipv6": func(a Args) Value { return Bool(address(a.List[0]).Is6()) },
}

func unchanged(s string) string { return s }

func parse(a Args) Value { return Load(Text(a.List[0])) }

func toBool(a Args) Value {
	if text, ok := a.List[0].(Str); ok {
		return Bool(slices.Contains([]string{"yes", "1", "true"}, strings.ToLower(string(text))))
	}
	return Bool(Truth(a.List[0]))
}

// zip returns a tuple for each position, up to the end of the shortest argument.
func zip(a Args) Value {
	rows := NewList()
	for i := 0; ; i++ {
		row := &List{Tuple: true}
		for _, column := range a.List {
			items := Items(column)
			if i >= len(items) {
				return rows
			}
			row.Items = append(row.Items, items[i])
		}
		rows.Items = append(rows.Items, row)
	}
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
		"list":  func(a Args) Value { return Bool(isList(a.List[0])) },
		"match": func(a Args) Value { return Bool(search(`\A`)(a) != None) },
	}
}
