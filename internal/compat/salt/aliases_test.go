package salt

import (
	"strings"
	"testing"
)

func TestAnAliasIncludesTheLinesThatContinueIt(t *testing.T) {
	const file = "root: alice # boss\nteam: alice,\n# new\n  bob\n\n# last\nweb:\troot"
	for _, test := range []struct{ name, targets, want string }{
		{"team", "", "root: alice # boss\n# new\n\n# last\nweb:\troot"},
		{"team", "carol", "root: alice # boss\nteam: carol\n# new\n\n# last\nweb:\troot"},
		{"team", "alice bob", file},
		{"web", "root", file},
		{"root", "bob", strings.Replace(file, "alice", "bob", 1)},
		{"new", "a b", file + "\nnew: a, b"},
	} {
		var targets []string
		targets = append(targets, strings.Fields(test.targets)...)
		if got := strings.Join(withAlias(strings.Split(file, "\n"), test.name, targets), "\n"); got != test.want {
			t.Errorf("%s: %s gives %q, want %q", test.name, test.targets, got, test.want)
		}
	}
}
