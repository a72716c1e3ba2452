package nft

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

// Policy says what becomes of a packet that no rule matches. Its JSON is a stored format.
type Policy struct {
	Input string `json:"input"`
	// Forward is empty if forwarding is not declared.
	Forward string `json:"forward,omitzero"`
}

// Check checks a policy that has been read from a file.
func (p Policy) Check() error {
	if !isAction(p.Input) || (p.Forward != "" && !isAction(p.Forward)) {
		return fmt.Errorf("each policy must be %s, %s or %s", Accept, Drop, Reject)
	}
	return nil
}

// replaceTable starts a ruleset. A table that is not there cannot be deleted, so it is added first.
const replaceTable = "add table " + Table + "\ndelete table " + Table + "\n\n"

// These are the rules that every firewall has.
const (
	established = `ct state established,related accept`
	loopback    = `iifname "lo" accept`
	icmpErrors  = `icmp type { destination-unreachable, time-exceeded, parameter-problem } accept`
	icmp6Errors = `icmpv6 type { destination-unreachable, packet-too-big, time-exceeded, parameter-problem } accept`
	discovery   = `icmpv6 type { mld-listener-query, nd-router-solicit, nd-router-advert, nd-neighbor-solicit, nd-neighbor-advert } accept`
	ping        = `icmp type echo-request accept`
	ping6       = `icmpv6 type echo-request accept`
	dhcp        = `meta nfproto ipv4 udp sport 67 udp dport 68 accept comment "DHCP replies"`
	dhcp6       = `ip6 daddr fe80::/10 udp dport 546 accept comment "DHCPv6 replies"`
	invalid     = `ct state invalid drop comment "invalid, so a rejection could end a good connection"`
)

// Render returns a file that replaces our table in one transaction. It is written as nft lists it.
func Render(policy Policy, rules []Rule, sshd []int) string {
	rules = slices.SortedFunc(slices.Values(rules), compareRules)
	var text strings.Builder
	fmt.Fprintf(&text, "%stable %s {\n\tset sshd {\n\t\ttype inet_service\n%s\n\t}\n", replaceTable, Table, sshdElements(sshd))
	last := append([]string{ping, ping6, dhcp, dhcp6}, keepSSHOpen(rules)...)
	writeChain(&text, Input, policy.Input, rules, []string{established, loopback, icmpErrors, icmp6Errors, discovery}, last)
	if policy.Forward != "" || slices.ContainsFunc(rules, func(r Rule) bool { return r.Chain == Forward }) {
		writeChain(&text, Forward, cmp.Or(policy.Forward, Accept), rules, []string{established}, nil)
	}
	return text.String() + "}\n"
}

// compareRules puts an exception before the rule that it is an exception to, and otherwise a denial first.
func compareRules(a, b Rule) int {
	rank := func(r Rule) int {
		rank := 0
		if r.From == nil && r.Interface == nil {
			rank += 2
		}
		if r.Action == Accept {
			rank++
		}
		return rank
	}
	return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(rank(a), rank(b)), strings.Compare(a.Name, b.Name))
}

// keepSSHOpen does not depend on which ports sshd has, so that WithSSHD needs no rules.
func keepSSHOpen(rules []Rule) []string {
	var taken []int
	for _, rule := range rules {
		if rule.takesOverSSH() {
			return nil
		}
		taken = append(taken, rule.singlePorts()...)
	}
	if taken == nil {
		return []string{`tcp dport @sshd accept comment "sshd"`}
	}
	return []string{"tcp dport @sshd tcp dport != " + set(spellNumbers(taken)) + ` accept comment "sshd, unless a rule has its port"`}
}

// writeChain puts the rules between first and last, except that those with an order below 0 lead.
func writeChain(text *strings.Builder, chain, policy string, rules []Rule, first, last []string) {
	var leading, others []string
	for _, rule := range rules {
		switch {
		case rule.Chain != chain:
		case rule.Order < 0:
			leading = append(leading, rule.lines()...)
		default:
			others = append(others, rule.lines()...)
		}
	}
	lines := slices.Concat(leading, first, others, last)
	if policy == Reject {
		lines = append(lines, invalid, Reject)
		policy = Drop
	}
	fmt.Fprintf(text, "\n\tchain %s {\n\t\ttype filter hook %s priority filter; policy %s;\n", chain, chain, policy)
	for _, line := range lines {
		text.WriteString("\t\t" + line + "\n")
	}
	text.WriteString("\t}\n")
}

var elementsLine = lazy.Regexp(`(?m)^\t\telements = \{.*\}$`)

func sshdElements(ports []int) string {
	return "\t\telements = { " + strings.Join(spellNumbers(ports), ", ") + " }"
}

// WithSSHD returns a rendered ruleset with other ports for sshd.
func WithSSHD(ruleset string, ports []int) string {
	return elementsLine().ReplaceAllLiteralString(ruleset, sshdElements(ports))
}

// TableOf returns the part of a rendered ruleset that the kernel lists.
func TableOf(ruleset string) string {
	_, table, _ := strings.Cut(ruleset, replaceTable)
	return table
}
