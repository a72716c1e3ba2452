package render

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
)

var globToRegexp = strings.NewReplacer(`\*`, ".*", `\?`, ".", `\[!`, "[^", `\[`, "[", `\]`, "]")

// Glob matches as Python's fnmatch does, in which * also matches a slash. A malformed pattern matches only itself.
func Glob(pattern, text string) bool { return Globber(pattern)(text) }

// Globber returns Glob for one pattern.
func Globber(pattern string) func(text string) bool {
	if strings.ContainsAny(pattern, "*?[") {
		if compiled, err := regexp.Compile("(?s)^" + globToRegexp.Replace(regexp.QuoteMeta(pattern)) + "$"); err == nil {
			return compiled.MatchString
		}
	}
	return func(text string) bool { return text == pattern }
}

// compoundLetters has the matcher for each prefix, such as G@, of a compound target.
var compoundLetters = map[string]string{
	"G": "grain",
	"P": "grain_pcre",
	"I": "pillar",
	"J": "pillar_pcre",
	"L": "list",
	"E": "pcre",
	"S": "ipcidr",
	"N": "nodegroup",
}

// Match reports whether a target is for the minion of some id. It fails as a template does.
func (m *Minion) Match(kind, target, id string) bool {
	switch kind {
	case "glob":
		return Glob(target, id)
	case "pcre":
		return matchesStart(target, id)
	case "list":
		return slices.Contains(strings.Split(strings.ReplaceAll(target, " ", ""), ","), id)
	case "grain":
		return matchData(m.Grains, target, Glob)
	case "grain_pcre":
		return matchData(m.Grains, target, matchesStart)
	case "pillar_exact":
		return matchData(m.Pillar, target, strings.EqualFold)
	case "pillar":
		return matchData(m.Pillar, target, Glob)
	case "pillar_pcre":
		return matchData(m.Pillar, target, matchesStart)
	case "ipcidr":
		return m.matchAddress(target)
	case "nodegroup":
		return m.matchNodegroup(target, id)
	case "compound":
		return m.matchCompound(target, id)
	}
	jinja.Fail("there is no matcher %s", kind)
	return false
}

// matchAddress reports whether the minion has an address, or one within a network.
func (m *Minion) matchAddress(target string) bool {
	network, _ := netip.ParsePrefix(target) // if it is a plain address, the network contains nothing
	for _, text := range slices.Concat(m.addresses("ipv4"), m.addresses("ipv6")) {
		address, _ := netip.ParseAddr(text) // an invalid one is in no network
		if text == target || network.Contains(address) {
			return true
		}
	}
	return false
}

// matchNodegroup matches a group of the configuration, which is a list of ids or a compound target.
func (m *Minion) matchNodegroup(name, id string) bool {
	group := Traverse(m.Config, "nodegroups:"+name, ":", nil)
	if group == nil {
		jinja.Fail("the minion's configuration has no nodegroup %s", name)
	}
	if slices.Contains(m.openGroups, name) {
		jinja.Fail("the nodegroup %s holds itself", name)
	}
	m.openGroups = append(m.openGroups, name)
	defer func() { m.openGroups = m.openGroups[:len(m.openGroups)-1] }()
	words := jinja.Texts(listOf(group))
	if len(words) > 1 && !strings.ContainsAny(strings.Join(words, ""), "@*") {
		return slices.Contains(words, id)
	}
	return m.matchCompound(strings.Join(words, " "), id)
}

func (m *Minion) matchCompound(target, id string) bool {
	c := &compound{Minion: m, id: id, words: strings.Fields(target)}
	matches := c.or()
	if len(c.words) > 0 {
		jinja.Fail("%s is not expected in the target", c.words[0])
	}
	return matches
}

func (m *Minion) addresses(grain string) []string {
	return jinja.Texts(listOf(Traverse(m.Grains, grain, ":", jinja.NewList())))
}

// matchData matches a target such as os:Debian against the grains or the pillar, ignoring case. Both the
// key and the pattern may have colons, so it tries each colon as the one between them.
func matchData(data *jinja.Dict, target string, match func(pattern, text string) bool) bool {
	for i, c := range target {
		if c != ':' {
			continue
		}
		value := Traverse(data, target[:i], ":", nil)
		if value == nil {
			continue
		}
		if matchValue(value, target[i+1:], match) {
			return true
		}
	}
	return false
}

// matchValue matches a pattern against a value, the items of a list, or the keys of a dict. *: stands for any key.
func matchValue(value jinja.Value, pattern string, match func(pattern, text string) bool) bool {
	return slices.ContainsFunc(listOf(value).Items, func(item jinja.Value) bool {
		d, ok := item.(*jinja.Dict)
		if !ok {
			return match(strings.ToLower(pattern), strings.ToLower(jinja.Text(item)))
		}
		rest, anyKey := strings.CutPrefix(pattern, "*:")
		if (rest == "*" && d.Len() > 0) || jinja.Contains(d, jinja.Str(rest)) || matchData(d, rest, match) {
			return true
		}
		return anyKey && slices.ContainsFunc(jinja.Items(d), func(key jinja.Value) bool { return matchValue(d.Get(key), rest, match) })
	})
}

// compound evaluates a compound target while it parses it. words are those that it has not read yet.
type compound struct {
	*Minion
	id    string
	words []string
}

func (c *compound) take(word string) bool {
	taken := len(c.words) > 0 && c.words[0] == word
	if taken {
		c.words = c.words[1:]
	}
	return taken
}

func (c *compound) or() bool {
	matches := c.and()
	for c.take("or") {
		matches = c.and() || matches
	}
	return matches
}

// and also takes "a not b" for "a and not b", as Salt does.
func (c *compound) and() bool {
	matches := c.term()
	for c.take("and") || (len(c.words) > 0 && c.words[0] == "not") {
		matches = c.term() && matches
	}
	return matches
}

func (c *compound) term() bool {
	switch {
	case len(c.words) == 0 || len(c.words) > 1000:
		jinja.Fail("the target ends too early, or has more than 1,000 words")
	case c.take("not"):
		return !c.term()
	case c.take("("):
		matches := c.or()
		if !c.take(")") {
			jinja.Fail("a ( of the target has no ); each needs spaces around it")
		}
		return matches
	}
	word := c.words[0]
	c.words = c.words[1:]
	if letter, target, ok := strings.Cut(word, "@"); ok && len(letter) == 1 {
		return c.Match(cmp.Or(compoundLetters[letter], letter+"@"), target, c.id)
	}
	return Glob(word, c.id)
}
