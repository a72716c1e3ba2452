package host

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// LabelRule is a line of an SELinux policy's file_contexts.
type LabelRule struct {
	Pattern string
	// Class is the kind of file that it is for, such as "-d", or "" for all.
	Class string
	// Label is NoLabel for paths that the policy leaves alone.
	Label string

	// prefix is the text that every match starts with. A policy has thousands of patterns, so only
	// those whose prefix fits are compiled.
	prefix   string
	compiled func() *regexp.Regexp
}

// NoLabel stands in a rule in the place of a label.
const NoLabel = "<<none>>"

// NewLabelRule returns a rule. One whose pattern Go cannot compile matches nothing.
func NewLabelRule(pattern, class, label string) LabelRule {
	return LabelRule{
		Pattern: pattern, Class: class, Label: label, prefix: literalPrefix(pattern),
		compiled: sync.OnceValue(func() *regexp.Regexp {
			compiled, _ := regexp.Compile(`(?s)^(?:` + pattern + `)$`)
			return compiled
		}),
	}
}

// ParseLabelRules reads a file_contexts file.
func ParseLabelRules(text string) (rules []LabelRule) {
	for line := range strings.Lines(text) {
		switch f := strings.Fields(line); {
		case len(f) < 2 || f[0][0] == '#':
		case len(f) == 2:
			rules = append(rules, NewLabelRule(f[0], "", f[1]))
		default:
			rules = append(rules, NewLabelRule(f[0], f[1], f[2]))
		}
	}
	return rules
}

func literalPrefix(pattern string) string {
	depth := 0
	for _, c := range pattern {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == '|' && depth == 0:
			return ""
		}
	}
	var prefix []byte
	for i := 0; i < len(pattern); i++ {
		c := pattern[i]
		switch {
		case c == '\\' && i+1 < len(pattern) && strings.IndexByte(`.+-*?()[]{}|^$\/`, pattern[i+1]) >= 0:
			i++
			c = pattern[i]
		case strings.IndexByte("?*{", c) >= 0 && len(prefix) > 0: // the last character may be missing
			return string(prefix[:len(prefix)-1])
		case strings.IndexByte(`\.^$?*+|[({`, c) >= 0:
			return string(prefix)
		}
		prefix = append(prefix, c)
	}
	return string(prefix)
}

// Prefix returns the text that every path which the rule matches starts with.
func (r LabelRule) Prefix() string { return r.prefix }

// isPlain reports whether the pattern is only one path. Such a rule beats all others.
func (r LabelRule) isPlain() bool { return strings.ReplaceAll(r.Pattern, `\`, "") == r.prefix }

// Matches reports whether the rule is for a path of the given kind.
func (r LabelRule) Matches(path string, kind Kind) bool {
	if !strings.HasPrefix(path, r.prefix) || (r.Class != "" && r.Class != classOf(kind)) {
		return false
	}
	return r.compiled() != nil && r.compiled().MatchString(path)
}

func classOf(kind Kind) string {
	switch kind {
	case File:
		return "--"
	case Directory:
		return "-d"
	case Symlink:
		return "-l"
	}
	return ""
}

// labelPolicy is what an SELinux policy says of paths.
type labelPolicy struct {
	// rules are in the order in which they are tried.
	rules []LabelRule
	// equals has the administrator's and then the distribution's directories that are labelled as others are.
	equals [2][][]string
	// customizable has the types that are given by hand or by a program, and that restorecon leaves alone.
	customizable []string
}

// newLabelPolicy reads the files of a policy, by their names within its contexts directory.
func newLabelPolicy(read func(name string) string) *labelPolicy {
	p := &labelPolicy{customizable: strings.Fields(read("customizable_types"))}
	var plain []LabelRule
	for _, suffix := range []string{"", ".homedirs", ".local"} {
		for _, rule := range ParseLabelRules(read("files/file_contexts" + suffix)) {
			if rule.isPlain() {
				plain = append(plain, rule)
			} else {
				p.rules = append(p.rules, rule)
			}
		}
	}
	p.rules = append(p.rules, plain...)
	slices.Reverse(p.rules)
	for i, suffix := range []string{".subs", ".subs_dist"} {
		for line := range strings.Lines(read("files/file_contexts" + suffix)) {
			if f := strings.Fields(line); len(f) == 2 && f[0][0] == '/' {
				p.equals[i] = append(p.equals[i], f)
			}
		}
	}
	return p
}

// labelOf returns the label that a path should have, or "" if the policy does not say.
func (p *labelPolicy) labelOf(path string, kind Kind) string {
	for _, pairs := range p.equals {
		for _, pair := range slices.Backward(pairs) {
			if rest, found := strings.CutPrefix(path, pair[0]); found && (rest == "" || rest[0] == '/') {
				path = strings.TrimSuffix(pair[1], "/") + rest
				break
			}
		}
	}
	for i := range p.rules {
		if p.rules[i].Matches(path, kind) {
			return strings.TrimPrefix(p.rules[i].Label, NoLabel)
		}
	}
	return ""
}

// LabelType returns the type in a label such as system_u:object_r:etc_t:s0.
func LabelType(label string) string {
	if parts := strings.SplitN(strings.TrimRight(label, "\x00"), ":", 4); len(parts) >= 3 {
		return parts[2]
	}
	return ""
}
