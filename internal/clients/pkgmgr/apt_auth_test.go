package pkgmgr

import "testing"

func TestSplitAptLogin(t *testing.T) {
	for _, c := range []struct{ address, bare, login string }{
		{"https://u:p@example.com/apt", "https://example.com/apt", "machine example.com/apt/ login u password p\n"},
		{"http://u:p%40q@example.com:81/", "http://example.com:81/", "machine http://example.com:81/ login u password p@q\n"},
		{"https://token@example.com", "https://example.com", "machine example.com/ login token\n"},
		{"https://example.com/a@b", "https://example.com/a@b", ""},
		{"https://u:two%20words@example.com", "https://u:two%20words@example.com", ""},
		{"ssh://u@example.com/apt", "ssh://u@example.com/apt", ""},
	} {
		if bare, login := SplitAptLogin(c.address); bare != c.bare || login != c.login {
			t.Errorf("%s gives %s and %q", c.address, bare, login)
		}
	}
}
