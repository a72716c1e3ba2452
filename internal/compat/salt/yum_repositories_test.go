package salt

import "testing"

func TestWithSettings(t *testing.T) {
	settings := []yumSetting{{"baseurl", "https://a"}, {name: "mirrorlist"}, {"gpgkey", "x y"}, {"enabled", "1"}}
	for _, test := range []struct{ name, have, want string }{
		{"a new section", "[r]\n", "[r]\nbaseurl=https://a\ngpgkey=x y\nenabled=1\n"},
		{"other lines stay", "[r]\nmirrorlist=m\n#enabled=1\nenabled = 0\ngpgkey=x\n z\ncost=1\n\n", "[r]\n#enabled=1\nenabled=1\ngpgkey=x y\ncost=1\nbaseurl=https://a\n\n"},
		{"spacing is no difference", "[r]\nbaseurl = https://a\ngpgkey=x\n  y\nenabled=1\n", "[r]\nbaseurl = https://a\ngpgkey=x\n  y\nenabled=1\n"},
	} {
		if got := textOf(withSettings(linesOf(test.have), settings, nil)); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
