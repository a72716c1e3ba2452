package run

import (
	"slices"
	"testing"
)

func TestNamesIn(t *testing.T) {
	for text, want := range map[string][]string{
		"ExecStart=-/opt/app/1/run --config=/opt/app/1/conf\n": {"/opt/app/1/run", "/opt/app/1/conf"},
		"ssl_certificate \"/etc/ssl/old.pem\";\r\n":            {"/etc/ssl/old.pem"},
		"include 'extra.conf'":                                 {"include", "extra.conf"},
		"  # root /srv/old;\nserver_name example.com;\n":       nil,
		"\x00/lib/binary":                                      nil,
	} {
		if got := namesIn(text); !slices.Equal(got, want) {
			t.Errorf("%q names %q, and not %q", text, got, want)
		}
	}
}
