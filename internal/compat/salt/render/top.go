package render

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// Glob is fnmatch, in which * matches a slash too.
func Glob(pattern, text string) bool {
	if !strings.ContainsAny(pattern, "*?[") {
		return pattern == text
	}
	source := strings.NewReplacer(`\*`, ".*", `\?`, ".", `\[!`, "[^", `\[`, "[", `\]`, "]").Replace(regexp.QuoteMeta(pattern))
	matches, err := regexp.MatchString("(?s)^"+source+"$", text)
	return matches || (err != nil && pattern == text)
}

// Top returns the entries of top.sls that are for this minion, and whether there is that file.
func (m *Minion) Top() (names []*yaml11.Node, found bool) {
	if m.Roots.Find("top.sls") == "" {
		return nil, false
	}
	for _, environment := range m.Render(SLS{"top", "top.sls"}, nil).Entries() {
		for _, target := range environment.Value.Entries() {
			var own []*yaml11.Node
			kind := "compound"
			optional := false
			matches := false
			for _, item := range target.Value.List() {
				if !item.Is(yaml11.Map) {
					own = append(own, item)
					continue
				}
				kind = cmp.Or(item.Get("match").Str(), kind)
				optional = optional || item.Get("ignore_missing").Flag(false)
			}
			if err := jinja.Try(func() { matches = m.Match(kind, target.Key.Text, m.ID()) }); err != nil {
				m.Add(diag.Error, target.Key.Place, "Invalid target", err.Error()+".")
			} else if matches && environment.Key.Text != "base" {
				m.Refuse(target.Key.Place, "The environment "+environment.Key.Text, "There is only base. Give its roots, with a top file that calls it that.")
			} else if matches {
				names = append(names, slices.DeleteFunc(own, func(n *yaml11.Node) bool { return optional && m.Roots.Expand(n.Str(), SLS{}) == nil })...)
			}
		}
	}
	return names, true
}

var compoundLetters = map[string]string{"G": "grain", "P": "grain_pcre", "I": "pillar", "J": "pillar_pcre", "L": "list", "E": "pcre", "S": "ipcidr", "N": "nodegroup"}

// Match reports whether a target is for the minion of some id. It fails as a template does.
func (m *Minion) Match(kind, target, id string) bool {
	byRegexp := func(pattern, text string) bool { return Regexp("^(?:"+pattern+")", "").MatchString(text) }
	switch kind {
	case "glob":
		return Glob(target, id)
	case "pcre":
		return byRegexp(target, id)
	case "list":
		return slices.Contains(strings.Split(strings.ReplaceAll(target, " ", ""), ","), id)
	case "grain", "pillar", "pillar_exact":
		return matchData(map[bool]*jinja.Dict{true: m.Grains, false: m.Pillar}[kind == "grain"], target, Glob)
	case "grain_pcre", "pillar_pcre":
		return matchData(map[bool]*jinja.Dict{true: m.Grains, false: m.Pillar}[kind == "grain_pcre"], target, byRegexp)
	case "ipcidr":
		network, _ := netip.ParsePrefix(target) // it may be an address
		return slices.ContainsFunc(slices.Concat(m.addresses("ipv4"), m.addresses("ipv6")), func(text string) bool {
			address, _ := netip.ParseAddr(text)
			return text == target || network.Contains(address)
		})
	case "nodegroup":
		group := Traverse(m.Config, "nodegroups:"+target, ":", nil)
		if group == nil {
			jinja.Fail("the minion's configuration has no nodegroup %s", target)
		}
		words := jinja.Texts(listOf(group))
		if len(words) > 1 && !strings.ContainsAny(strings.Join(words, ""), "@*") {
			return slices.Contains(words, id)
		}
		return m.Match("compound", strings.Join(words, " "), id)
	case "compound":
		c := &compound{m, id, strings.Fields(target)}
		matches := c.or()
		if len(c.words) > 0 {
			jinja.Fail("%s is not expected in the target", c.words[0])
		}
		return matches
	}
	return jinja.Truth(fail("there is no matcher " + kind))
}

func (m *Minion) addresses(grain string) []string {
	return jinja.Texts(listOf(Traverse(m.Grains, grain, ":", jinja.NewList())))
}

// matchData tries each colon as the one between the key and the pattern. Case does not count.
func matchData(data *jinja.Dict, target string, fits func(pattern, text string) bool) bool {
	for i, c := range target {
		if value := Traverse(data, target[:i], ":", nil); c == ':' && value != nil {
			if d, ok := value.(*jinja.Dict); ok {
				value = jinja.NewList(jinja.Items(d)...)
			}
			if slices.ContainsFunc(jinja.Texts(listOf(value)), func(text string) bool {
				return fits(target[i+1:], text) || fits(strings.ToLower(target[i+1:]), strings.ToLower(text))
			}) {
				return true
			}
		}
	}
	return false
}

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
		if letter == "N" && strings.Contains(jinja.Repr(Traverse(c.Config, "nodegroups:"+target, ":", jinja.None)), "N@") {
			jinja.Fail("a nodegroup within a nodegroup is not supported")
		}
		return c.Match(cmp.Or(compoundLetters[letter], letter+"@"), target, c.id)
	}
	return Glob(word, c.id)
}
