package pkgmgr

import "testing"

func TestPins(t *testing.T) {
	for _, c := range []struct {
		pin, version string
		want         bool
	}{
		{"1.2-1", "1:1.2-1", true},
		{"1.2", "1:1.2-3", true},
		{"1.2", "1.20-1", false},
		{"1.2-1", "1.2-2", false},
		{"2:1.2-1", "1:1.2-1", false},
		{"0:1.2", "1.2-1", true},
		{"1.10*", "1:1.10~rc1-1", true},
		{"1.2.*", "1.20.1-1", false},
		{">=1:1.10", "1:1.10~rc1-1", false},
		{">=1:1.10", "2.0-1", false},
		{">= 1.10", "1:1.2-1", false},
		{"> 1.2", "1.2-5", false},
		{">= 1.2, < 2, != 1.5*", "1.5.1-1", false},
		{">= 1.2, < 2, != 1.5*", "1.6-1", true},
	} {
		pin, err := ParsePin(c.pin)
		if err != nil {
			t.Fatal(err)
		}
		for name, compare := range map[string]func(a, b string) int{"deb": (&apt{}).compare, "rpm": compareRPM} {
			if got := pin.allows(c.version, compare); got != c.want {
				t.Errorf("%s: %q allows %s = %t", name, c.pin, c.version, got)
			}
		}
	}
	for _, bad := range []string{"latest", "1 2", ">1.*", "1,", "-1", "1;reboot", "~> 1.2"} {
		if _, err := ParsePin(bad); err == nil {
			t.Errorf("%q was taken for a version", bad)
		}
	}
}

func TestNamesThatWouldMeanSomethingElse(t *testing.T) {
	for _, bad := range []string{"-y", "nginx-", "nginx=1", "a b", "lib*", "./a.deb", "~nfoo", "?all", "@-group", ""} {
		if CheckName(bad) == nil {
			t.Errorf("%q was taken for a name", bad)
		}
	}
	for _, good := range []string{"g++", "libc6:i386", "containerd.io", "NetworkManager"} {
		if err := CheckName(good); err != nil {
			t.Error(err)
		}
	}
}
