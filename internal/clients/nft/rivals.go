package nft

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// A packet must pass every base chain on its hook, so an accept in ours does not help against a drop in
// another. The other chains are followed for a new connection from anywhere, as far as ports tell.

// Rival is another's base chain that stops what our rules accept.
type Rival struct {
	// Chain names it with its table, and Manager is the program whose it is, if that is known.
	Chain, Manager string
	// Stops names the rules and their ports.
	Stops []string
}

// Rivals looks through the other nftables tables, and those of iptables-legacy.
func (k Kernel) Rivals(ctx context.Context, h *host.Reader, rules []Rule, sshd []int) ([]Rival, error) {
	var tables []foreignTable
	for _, name := range k.others {
		listing, err := list(ctx, h, name)
		if err != nil {
			return nil, err
		}
		tables = append(tables, parseTable(name, listing))
	}
	for _, family := range []string{"ip", "ip6"} {
		names, _ := h.ReadFile("/proc/net/" + family + "_tables_names") // mostly the module is not loaded
		program := family + "tables-legacy-save"
		if h.IsImage() || !slices.Contains(strings.Fields(string(names)), "filter") || !h.Has(program) {
			continue
		}
		saved, err := h.Output(ctx, host.Tool(program, "-t", "filter"))
		if err != nil {
			return nil, err
		}
		tables = append(tables, parseLegacy(family, saved))
	}
	var rivals []Rival
	probes := probesOf(rules, sshd)
	for _, table := range tables {
		rivals = append(rivals, table.rivals(probes)...)
	}
	return rivals, nil
}

// probe is a connection that our rules accept. Without a port it stands for a rule that has none.
type probe struct {
	rule, chain string
	// family is empty for both.
	family   string
	protocol string
	port     int
}

func probesOf(rules []Rule, sshd []int) (probes []probe) {
	for _, port := range sshd {
		probes = append(probes, probe{rule: "sshd", chain: Input, protocol: "tcp", port: port})
	}
	for _, rule := range rules {
		if rule.Action != Accept || rule.MatchesNothing() {
			continue
		}
		p := probe{rule: rule.Name, chain: rule.Chain}
		if matches := rule.addressMatches(); len(matches) == 1 {
			p.family, _, _ = strings.Cut(matches[0], " ")
		}
		if rule.Port == nil {
			probes = append(probes, p)
		}
		for _, text := range rule.Port {
			ports, err := parsePorts(text)
			if err != nil { // sshd's are there already
				continue
			}
			for _, protocol := range rule.portProtocols() {
				p.protocol = protocol
				p.port = ports.first
				probes = append(probes, p)
			}
		}
	}
	return probes
}

func (p probe) String() string {
	if p.port == 0 {
		return p.rule
	}
	return fmt.Sprintf("%s (%d/%s)", p.rule, p.port, p.protocol)
}

type foreignTable struct {
	name, family, manager string
	bases                 []foreignBase
	chains                map[string][]foreignRule
}

type foreignBase struct{ chain, hook, policy string }

type foreignRule struct {
	// verdict is an action, "return", "jump" or "goto", or "" for a rule that decides nothing.
	verdict, target string
	protocol        string
	// ports is nil if it names none, and empty if they are in a named set.
	ports []portRange
	// narrow means that it has other conditions, which are not followed.
	narrow bool
}

func (t foreignTable) rivals(probes []probe) (rivals []Rival) {
	for _, base := range t.bases {
		rival := Rival{Chain: "chain " + base.chain + " of " + t.name, Manager: t.manager}
		for _, p := range probes {
			passesHere := p.chain == base.hook && (t.family == "inet" || p.family == "" || p.family == t.family)
			if passesHere && cmp.Or(t.follow(base.chain, p, false, 0), base.policy) != Accept {
				rival.Stops = append(rival.Stops, p.String())
			}
		}
		if rival.Stops != nil {
			rivals = append(rivals, rival)
		}
	}
	return rivals
}

// follow returns a chain's action for a probe, or "" if it has none. Where conditions narrow the way to a rule,
// it counts only if it accepts that very port.
func (t foreignTable) follow(chain string, p probe, isNarrow bool, depth int) string {
	const maxDepth = 16 // the kernel's
	for _, rule := range t.chains[chain] {
		hasPort := slices.ContainsFunc(rule.ports, func(r portRange) bool { return r.first <= p.port && p.port <= r.last })
		if (rule.ports != nil && !hasPort) || (rule.protocol != "" && rule.protocol != p.protocol) {
			continue
		}
		isNarrowHere := (isNarrow || rule.narrow) && !hasPort
		verdict := rule.verdict
		if rule.target != "" && depth < maxDepth {
			verdict = t.follow(rule.target, p, isNarrowHere, depth+1)
		}
		switch {
		case verdict == Accept && (!isNarrowHere || rule.target != ""):
			return Accept
		case rule.narrow && rule.verdict == "return": // the rest of the chain is for the other packets
			isNarrow = true
		case rule.narrow || isNarrow:
		case isAction(verdict):
			return verdict
		case rule.verdict == "return" || rule.verdict == "goto":
			return ""
		}
	}
	return ""
}

var (
	baseChain   = lazy.Regexp(`^\s*type filter hook (input|forward) .*policy (\w+);`)
	verdictOf   = lazy.Regexp(`(?:^| )(?:(accept|drop|return)|(?:xt target "?)?((?i:reject))"?(?: with .*)?|(jump|goto) "?([^\s"]+)"?)$`)
	portsOf     = lazy.Regexp(`\b(tcp|udp|sctp|th) dport (\{[^}]*\}|[\d-]+|@\S+)`)
	transportOf = lazy.Regexp(`\b(?:meta l4proto|ip protocol|ip6 nexthdr) (6|17|tcp|udp)\b`)
	// harmless is what does not narrow a rule for a new connection.
	harmless = lazy.Regexp(`\bcomment ".*"|\bcounter\b( packets \d+ bytes \d+)?|\bct state ([a-z,]*new[a-z,]*|\{[^}]*new[^}]*\})|\blog\b( prefix "[^"]*")?`)
)

// parseTable reads nft's listing.
func parseTable(name, listing string) foreignTable {
	family, _, _ := strings.Cut(name, " ")
	t := foreignTable{name: "table " + name, family: family, manager: managerOf(listing), chains: map[string][]foreignRule{}}
	if strings.Contains(listing, "\n\tflags dormant") {
		return t
	}
	chain := ""
	for line := range strings.Lines(listing) {
		if rest, ok := strings.CutPrefix(line, "\tchain "); ok {
			chain, _, _ = strings.Cut(rest, " ")
			continue
		}
		if match := baseChain().FindStringSubmatch(line); match != nil {
			t.bases = append(t.bases, foreignBase{chain, match[1], match[2]})
			continue
		}
		line = strings.TrimSpace(harmless().ReplaceAllString(line, ""))
		verdict := verdictOf().FindStringSubmatch(line)
		if verdict == nil {
			continue
		}
		rule := foreignRule{verdict: strings.ToLower(verdict[1] + verdict[2] + verdict[3]), target: verdict[4]}
		line = strings.TrimSuffix(line, verdict[0])
		if match := transportOf().FindStringSubmatch(line); match != nil {
			rule.protocol = strings.NewReplacer("6", "tcp", "17", "udp").Replace(match[1])
			line = strings.Replace(line, match[0], "", 1)
		}
		if match := portsOf().FindStringSubmatch(line); match != nil {
			if match[1] != "th" {
				rule.protocol = match[1]
			}
			rule.ports = portsIn(match[2])
			line = strings.Replace(line, match[0], "", 1)
		}
		rule.narrow = strings.TrimSpace(line) != ""
		t.chains[chain] = append(t.chains[chain], rule)
	}
	return t
}

// parseLegacy reads the output of iptables-save.
func parseLegacy(family, saved string) foreignTable {
	t := foreignTable{name: family + "tables-legacy", family: family, manager: managerOf(saved), chains: map[string][]foreignRule{}}
	for line := range strings.Lines(saved) {
		words := strings.Fields(legacyText().ReplaceAllString(line, ""))
		switch {
		case len(words) < 2:
		case words[0] == ":INPUT" || words[0] == ":FORWARD":
			t.bases = append(t.bases, foreignBase{words[0][1:], strings.ToLower(words[0][1:]), strings.ToLower(words[1])})
		case words[0] == "-A":
			t.chains[words[1]] = append(t.chains[words[1]], parseLegacyRule(words[2:]))
		}
	}
	return t
}

var legacyText = lazy.Regexp(`--comment ("(\\.|[^"])*"|\S+)|--(ct)?state NEW\b`)

func parseLegacyRule(words []string) (rule foreignRule) {
	for i := 0; i+1 < len(words); i += 2 {
		value := words[i+1]
		switch words[i] {
		case "-m", "--reject-with":
		case "-p":
			rule.protocol = value
		case "--dport", "--dports":
			rule.ports = portsIn(strings.ReplaceAll(value, ":", "-"))
		case "-g":
			rule.verdict = "goto"
			rule.target = value
		case "-j":
			rule.verdict = strings.ToLower(value)
			if !isAction(rule.verdict) && rule.verdict != "return" {
				rule.target = value
			}
		default:
			rule.narrow = true
			i-- // it may have no value
		}
	}
	return rule
}

func portsIn(text string) []portRange {
	ranges := []portRange{}
	for _, item := range strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune("{}, ", c) }) {
		first, last, _ := strings.Cut(item, "-")
		low, errLow := strconv.Atoi(first)
		high, errHigh := strconv.Atoi(cmp.Or(last, first))
		if errLow == nil && errHigh == nil {
			ranges = append(ranges, portRange{low, high})
		}
	}
	return ranges
}

func managerOf(listing string) string {
	switch {
	case strings.Contains(listing, "ufw-before-input"), strings.Contains(listing, "ufw6-before-input"):
		return "ufw"
	case strings.HasPrefix(listing, "table inet firewalld "), strings.Contains(listing, "INPUT_ZONES"):
		return "firewalld"
	}
	return ""
}
