package states

import (
	"testing"

	"github.com/hashicorp/go-version"
)

func TestWhatSudoRSIgnores(t *testing.T) {
	for _, c := range []struct {
		rule         string
		before, from bool // 0.2.13
	}{
		{`ada ALL=(root) NOPASSWD: /usr/bin/tru*, /bin/a b\,c\*`, false, false},
		{`ada ALL=(root) /bin/a b, /bin/c d *`, true, false},
		{`ada ALL=ALL, !/bin/a b*`, true, true},
		{`ada ALL=(root) /bin/a ^b.c$`, true, true},
		{`ada 192.0.2.1=(root) /bin/a`, true, true},
		{`# ada ALL=(root) /bin/a b*`, false, false},
		{`Defaults env_keep += "/a b*"`, false, false},
	} {
		before := whyIgnored(c.rule, version.Must(version.NewVersion("0.2.8"))) != ""
		from := whyIgnored(c.rule, version.Must(version.NewVersion("0.2.13"))) != ""
		if before != c.before || from != c.from {
			t.Errorf("%s: ignored before 0.2.13: %t, and from it: %t", c.rule, before, from)
		}
	}
}
