package nft

import (
	"slices"
	"strings"
	"testing"
)

func TestARuleInNftsWords(t *testing.T) {
	for _, test := range []struct {
		rule Rule
		want []string
	}{
		{Rule{Port: []string{"90-99", "80", "95-100", "80"}}, []string{"tcp dport { 80, 90-100 }"}},
		{Rule{Port: []string{"ssh", "53"}, Protocol: []string{"udp"}}, []string{"udp dport @sshd", "udp dport 53"}},
		{Rule{Protocol: []string{"icmp", "47"}}, []string{"meta l4proto { 1, 47, 58 }"}},
		{Rule{From: []string{"10.1.2.3", "10.0.0.0/8", "::ffff:192.0.2.1", "fd00::/8"}}, []string{"ip saddr { 10.0.0.0/8, 192.0.2.1 }", "ip6 saddr fd00::/8"}},
		{Rule{From: []string{"10.0.0.0-10.0.0.3", "10.0.1.1-10.0.1.4"}}, []string{"ip saddr { 10.0.0.0/30, 10.0.1.1-10.0.1.4 }"}},
		{Rule{From: []string{"0.0.0.0/0", "::/0"}, To: []string{"fd00::1"}}, []string{"ip6 saddr ::/0 ip6 daddr fd00::1"}},
		{Rule{Port: []string{"80"}, From: []string{}}, nil},
		{Rule{Port: []string{"80"}, To: []string{}}, nil},
		{Rule{Port: []string{"80"}, Interface: []string{}}, nil},
		{Rule{Port: []string{"80"}, Protocol: []string{}}, nil},
		{Rule{Port: []string{}, From: []string{"::1"}}, nil},
		{Rule{Protocol: []string{}, From: []string{"::1"}}, nil},
	} {
		test.rule.Name = "a"
		test.rule.Action = Accept
		var got []string
		for _, line := range test.rule.lines() {
			got = append(got, strings.TrimSuffix(line, ` accept comment "a"`))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%+v gives %q, want %q", test.rule, got, test.want)
		}
	}
}

func TestALongCommentIsCutBetweenCharacters(t *testing.T) {
	got := Rule{Name: "ab", Comment: strings.Repeat("é", 100)}.comment()
	if want := ` comment "ab: ` + strings.Repeat("é", 61) + `"`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestWhichRulesTakeOverSSH(t *testing.T) {
	for _, test := range []struct {
		rule Rule
		want bool
	}{
		{Rule{Chain: Input, Action: Accept, Port: []string{"ssh"}}, true},
		{Rule{Chain: Input, Action: Accept, Port: []string{"80", "2222"}}, true},
		{Rule{Chain: Input, Action: Accept, Port: []string{"22"}}, false},
		{Rule{Chain: Input, Action: Accept, Port: []string{"2000-3000"}}, false},
		{Rule{Chain: Input, Action: Accept, Port: []string{"2222"}, Protocol: []string{"udp"}}, false},
		{Rule{Chain: Input, Action: Drop, Port: []string{"ssh"}}, false},
		{Rule{Chain: Forward, Action: Accept, Port: []string{"2222"}}, false},
	} {
		if got := test.rule.TakesOver([]int{2222}); got != test.want {
			t.Errorf("%+v: got %t", test.rule, got)
		}
	}
}

func TestWhatOtherChainsStop(t *testing.T) {
	rules := []Rule{
		{Name: "web", Chain: Input, Action: Accept, Port: []string{"80"}},
		{Name: "db", Chain: Input, Action: Accept, Port: []string{"5432"}, From: []string{"10.0.0.1"}},
	}
	const sshd, web, db = "sshd (22/tcp)", "web (80/tcp)", "db (5432/tcp)"
	table := func(name, policy string, lines ...string) foreignTable {
		return parseTable(name, "\tchain in {\n\t\ttype filter hook input priority filter; policy "+policy+";\n"+strings.Join(lines, "\n"))
	}
	for name, test := range map[string]struct {
		table foreignTable
		want  []string
	}{
		"a policy":       {table("ip a", Drop, `iifname "lo" accept`, "ct state established accept", "udp dport 80 accept"), []string{sshd, web, db}},
		"another family": {table("ip6 a", Drop, "tcp dport { 20-25, 80 } ct state new counter accept"), nil},
		"one port":       {table("inet a", Accept, `tcp dport 80 drop comment "accept"`, "ip saddr 192.0.2.1 drop"), []string{web}},
		"zones": {table("inet a", Accept, "jump zones", "reject with icmpx admin-prohibited",
			"\tchain zones {", `iifname "docker0" goto trusted`, `iifname "eth0" goto public`,
			"\tchain trusted {", "accept", "\tchain public {", "tcp dport 22 ct state { new, untracked } accept"), []string{web, db}},
		"a return": {table("ip a", Accept, "jump local", "\tchain local {", "fib daddr type local return", "drop"), nil},
		"legacy": {parseLegacy("ip", `:INPUT ACCEPT [0:0]
-A INPUT -i lo -j ACCEPT
-A INPUT -p tcp -m state --state NEW -m multiport --dports 22,5000:6000 -m comment --comment "a -j DROP" -j ACCEPT
-A INPUT -j REJECT --reject-with icmp-host-prohibited`), []string{web}},
	} {
		var got []string
		for _, rival := range test.table.rivals(probesOf(rules, []int{22})) {
			got = append(got, rival.Stops...)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s stops %q, want %q", name, got, test.want)
		}
	}
}
