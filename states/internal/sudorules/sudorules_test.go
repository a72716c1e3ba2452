package sudorules

import "testing"

func TestMakeRoot(t *testing.T) {
	for _, c := range []struct {
		text                  string
		withPassword, without bool
	}{
		{"", false, false},
		{"ann ALL=(ALL:ALL) ALL", true, false},
		{"ann\tALL = (root) NOPASSWD: ALL # why", true, true},
		{"bob, ann ALL=NOPASSWD:SETENV: ALL", true, true},
		{"%adm ALL=(ALL) \\\n  NOPASSWD: ALL", true, true},
		{"%sudo ALL=(ALL) NOPASSWD: ALL", false, false},
		{"# ann ALL=(ALL) ALL", false, false},
		{"ann ALL=(www) NOPASSWD: ALL", false, false},
		{"ann ALL=(ALL) NOPASSWD: /bin/ls", false, false},
		{"ann ALL=(ALL) NOPASSWD: /bin/ls a\\,b, ALL", true, true},
		{"ann ALL=(www) NOPASSWD: /bin/ls, (root) PASSWD: ALL", true, false},
		{"ann ALL=(ALL) NOPASSWD: ALL\n%adm ALL=(ALL) ALL", true, false},
		{"ann ALL=(ALL) ALL\nann ALL=(ALL) !ALL", false, false},
		{"ALL, !ann ALL=(ALL) ALL", false, false},
		{"User_Alias A = bob : B = A, %adm\nB ALL=(ALL) ALL", true, false},
		{"User_Alias A = A\nA ALL=(ALL) ALL", false, false},
		{"Defaults:ann !authenticate\nann ALL=(ALL) ALL", true, true},
		{"Defaults:bob !authenticate\nann ALL=(ALL) ALL", true, false},
		{"@includedir /etc/sudoers.d", true, true},
		{"#include sudoers.d/old.bak", true, false},
	} {
		files := map[string]string{
			"/etc/sudoers": c.text + "\n", "/etc/sudoers.d/ann": "ann ALL=(ALL) NOPASSWD: ALL\n", "/etc/sudoers.d/old.bak": "ann ALL=(ALL) ALL\n",
		}
		rules := Read("/etc/sudoers", func(path string) string { return files[path] }, func(string) []string { return []string{"old.bak", "ann"} })
		if got := rules.MakeRoot("ann", []string{"adm"}, true); got != c.withPassword {
			t.Errorf("%q with a password: got %t", c.text, got)
		}
		if got := rules.MakeRoot("ann", []string{"adm"}, false); got != c.without {
			t.Errorf("%q without a password: got %t", c.text, got)
		}
	}
}
