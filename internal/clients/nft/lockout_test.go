package nft

import (
	"cmp"
	"testing"
)

func TestLockoutNamesTheRuleThatClosesSSHToEveryone(t *testing.T) {
	ssh := []string{SSH}
	low := Rule{Name: "low", Action: Drop, Port: []string{"1-1024"}}
	tunnel := Rule{Name: "tunnel", Action: Accept, Port: ssh, Interface: []string{"wg0"}}
	admins := Rule{Name: "admins", Action: Accept, Port: ssh, From: []string{"10.0.0.0/8"}}
	for name, test := range map[string]struct {
		rules []Rule
		want  string
	}{
		"a range":                {[]Rule{low}, "low"},
		"all of TCP, first":      {[]Rule{admins, {Name: "tcp", Action: Reject, Protocol: []string{"tcp"}, Order: -1}}, "tcp"},
		"every address":          {[]Rule{{Name: "world", Action: Drop, From: []string{"0.0.0.0/0"}}}, "world"},
		"a missing interface":    {[]Rule{tunnel}, "tunnel"},
		"an exception":           {[]Rule{low, admins}, ""},
		"another way in":         {[]Rule{tunnel, admins}, ""},
		"an interface's prefix":  {[]Rule{{Action: Accept, Port: ssh, Interface: []string{"eth*"}}}, ""},
		"a denial that is meant": {[]Rule{low, {Name: "no ssh", Action: Drop, Port: []string{"22"}}}, ""},
		"one network":            {[]Rule{{Action: Drop, From: []string{"192.0.2.0/24"}}}, ""},
		"UDP":                    {[]Rule{{Action: Drop, Protocol: []string{"udp"}}}, ""},
	} {
		for i := range test.rules {
			test.rules[i].Chain = Input
		}
		got := ""
		if rule := Lockout(Policy{Input: Drop}, test.rules, []int{22}, []string{"lo", "eth0"}); rule != nil {
			got = cmp.Or(rule.Name, "a rule without a name")
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
