package nft

import (
	"slices"
	"strconv"
	"strings"
)

// Lockout returns the rule by which nobody could reach any of sshd's ports, or nil. A rule that denies such a port by
// its own name or number is meant, and is no lockout. With nil for interfaces, every interface counts as there.
func Lockout(policy Policy, rules []Rule, sshd []int, interfaces []string) *Rule {
	rules = slices.SortedFunc(slices.Values(rules), compareRules)
	var culprit *Rule
	for _, port := range sshd {
		culprit = closer(policy, rules, port, interfaces)
		if culprit == nil {
			return nil
		}
	}
	return culprit
}

func closer(policy Policy, rules []Rule, port int, interfaces []string) *Rule {
	rules = slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return !r.hasTCPPort(port) || r.MatchesNothing() })
	names := func(r Rule) bool { return slices.Contains(r.Port, SSH) || slices.Contains(r.Port, strconv.Itoa(port)) }
	if slices.ContainsFunc(rules, func(r Rule) bool { return r.deniesAll() && names(r) }) {
		return nil
	}
	var unreachable *Rule
	for _, rule := range rules {
		switch {
		case rule.deniesAll():
			return &rule
		case rule.Action != Accept:
		case rule.arrivesBy(interfaces):
			return nil
		case names(rule) && policy.Input != Accept:
			unreachable = &rule
		}
	}
	return unreachable
}

func (r Rule) hasTCPPort(port int) bool {
	isTCP := r.Protocol == nil || slices.Contains(r.Protocol, "tcp") || slices.Contains(r.Protocol, "6")
	return r.Chain == Input && isTCP && (r.Port == nil || slices.ContainsFunc(r.Port, func(text string) bool {
		ports, _ := parsePorts(text) // only SSH is not a range
		return text == SSH || (ports.first <= port && port <= ports.last)
	}))
}

func (r Rule) deniesAll() bool {
	isAll := func(list []string) bool { return list == nil || slices.Contains(addressSet(list, "ip"), "0.0.0.0/0") }
	return r.Action != Accept && r.Interface == nil && isAll(r.From) && isAll(r.To)
}

func (r Rule) arrivesBy(interfaces []string) bool {
	return interfaces == nil || r.Interface == nil || slices.ContainsFunc(r.Interface, func(want string) bool {
		prefix, isPrefix := strings.CutSuffix(want, "*")
		return slices.ContainsFunc(interfaces, func(have string) bool { return have == want || (isPrefix && strings.HasPrefix(have, prefix)) })
	})
}
