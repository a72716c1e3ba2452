package render

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/lang/pyregexp"
)

var textFilters = map[string]Func{
	"base64_decode":             onText(decodeBase64),
	"base64_encode":             onText(encodeBase64),
	"check_whitelist_blacklist": isAllowed,
	"contains_whitespace":       func(a Args) Value { return Bool(strings.ContainsFunc(Text(a.List[0]), unicode.IsSpace)) },
	"hmac":                      checkSignature,
	"hmac_compute":              func(a Args) Value { return Str(hex.EncodeToString(signature(a))) },
	"human_to_bytes":            humanToBytes,
	"is_hex": func(a Args) Value {
		_, ok := new(big.Int).SetString(strings.TrimPrefix(strings.ToLower(Text(a.List[0])), "0x"), 16)
		return Bool(ok)
	},
	"quote":        onText(host.ShellQuote),
	"regex_escape": onText(pyregexp.Escape),
	"regex_match":  search((*pyregexp.Regexp).Match),
	"regex_replace": func(a Args) Value {
		replaced, _, err := patternWithFlags(a, 3).Sub(Text(a.Need(2, "val")), Text(a.List[0]), 0)
		return Str(must(replaced, err))
	},
	"regex_search":  search((*pyregexp.Regexp).Search),
	"skip":          func(Args) Value { return Str("") },
	"to_camelcase":  camelCase,
	"to_snake_case": onText(snakeCase),
	"uuid":          onText(nameUUID),
}

// patternWithFlags compiles the second argument, with the arguments ignorecase and multiline, which start at a position.
func patternWithFlags(a Args, position int) *pyregexp.Regexp {
	var flags pyregexp.Flags
	if a.Flag(position, "ignorecase", false) {
		flags |= pyregexp.IgnoreCase
	}
	if a.Flag(position+1, "multiline", false) {
		flags |= pyregexp.Multiline
	}
	return must(pyregexp.Compile(Text(a.Need(1, "rgx")), flags))
}

// search makes a filter that returns the groups of a match, the whole match if there are no groups, or None.
func search(find func(*pyregexp.Regexp, string) (*pyregexp.Match, error)) Func {
	return func(a Args) Value {
		pattern := patternWithFlags(a, 2)
		match := must(find(pattern, Text(a.List[0])))
		if match == nil {
			return None
		}
		groups := &List{Tuple: true}
		for i := min(1, pattern.Groups()); i <= pattern.Groups(); i++ {
			group := None
			if text, tookPart := match.Group(i); tookPart {
				group = Str(text)
			}
			groups.Items = append(groups.Items, group)
		}
		return groups
	}
}

// matchesStart is re.match.
func matchesStart(pattern, text string) bool {
	return must(must(pyregexp.Compile(pattern, 0)).Match(text)) != nil
}

func isAllowed(a Args) Value {
	listed := func(list Value) bool {
		return slices.ContainsFunc(Texts(listOf(list)), func(entry string) bool {
			pattern, err := pyregexp.Compile(entry, 0)
			return Glob(entry, Text(a.List[0])) || (err == nil && must(pattern.FullMatch(Text(a.List[0]))) != nil)
		})
	}
	allowed := a.Get(1, "whitelist", None)
	denied := a.Get(2, "blacklist", None)
	return Bool((!Truth(allowed) || listed(allowed)) && (!Truth(denied) || !listed(denied)))
}

func digestOf(algorithm, text string) string {
	if digests[algorithm] == nil {
		Fail("the digest %s is not supported", algorithm)
	}
	return digests[algorithm](text)
}

func signature(a Args) []byte {
	mac := hmac.New(sha256.New, []byte(Text(a.Need(1, "shared_secret"))))
	mac.Write([]byte(Text(a.Need(0, "string"))))
	return mac.Sum(nil)
}

func checkSignature(a Args) Value {
	return Bool(encodeBase64(string(signature(a))) == Text(a.Need(2, "challenge_hmac")))
}

// nameUUID returns the UUID of version 5 that a name has in Salt's namespace.
func nameUUID(name string) string {
	id := sha1.Sum(append(must(hex.DecodeString("91633ebf1c865e33935a28061f4b480e")), name...))
	id[6] = id[6]&0x0f | 0x50
	id[8] = id[8]&0x3f | 0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
}

// toNumber returns the number that a text spells, or else the text.
func toNumber(text string) Value {
	if n, ok := new(big.Int).SetString(strings.TrimSpace(text), 10); ok {
		return FromBig(n)
	}
	if n, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
		return Float(n)
	}
	return Str(text)
}

var humanSize = lazy.Regexp(`^(\d+\.?\d*|\.\d+)\s*(b|[kmgtpezy](?:i?b)?|)$`)

func humanToBytes(a Args) Value {
	m := humanSize().FindStringSubmatch(strings.ToLower(strings.TrimSpace(Text(a.List[0]))))
	if m == nil {
		return Int(0)
	}
	unit := m[2]
	if unit == "" {
		unit = strings.ToLower(a.Text(1, "default_unit", "")) + "b"
	}
	base := 1024.0
	if len(unit) == 2 && a.Flag(2, "handle_metric", false) {
		base = 1000
	}
	size := must(strconv.ParseFloat(m[1], 64)) * math.Pow(base, float64(strings.IndexByte("bkmgtpezy", unit[0])))
	return toNumber(strconv.FormatFloat(math.Floor(size), 'f', 0, 64))
}

func snakeCase(text string) string {
	var out strings.Builder
	chars := []rune(text)
	for i, c := range chars {
		if i > 0 && unicode.IsUpper(c) && (unicode.IsLower(chars[i-1]) || (i+1 < len(chars) && unicode.IsLower(chars[i+1]))) {
			out.WriteByte('_')
		}
		out.WriteRune(unicode.ToLower(c))
	}
	return out.String()
}

func camelCase(a Args) Value {
	words := strings.Split(Text(a.List[0]), "_")
	for i, word := range words {
		if i > 0 || a.Flag(1, "uppercamel", false) {
			words[i] = Text(Method(Str(word), "capitalize")(Args{}))
		}
	}
	return Str(strings.Join(words, ""))
}
