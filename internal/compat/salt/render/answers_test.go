package render

import (
	"os"
	"strings"
	"testing"

	"trueup/internal/compat/jinja"
)

const answersPillar = `{app: {port: 80, users: [a, b], none: null, "off": false, list: [{k: 1}, {j: 2}]}, roles: [web], master: from-pillar}`

func TestAsRealSalt(t *testing.T) {
	text, err := os.ReadFile("testdata/answers.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, pair := range strings.Split(strings.TrimSpace(string(text)), "\n\n")[1:] {
		line, want, _ := strings.Cut(pair, "\n")
		template := strings.ReplaceAll(line, `\N`, "\n")
		if value, isYAML := strings.CutPrefix(template, "Y "); isYAML {
			template = "{% load_yaml as v %}\nk: " + value + "\n{% endload %}{{ [v.k] }}"
		}
		grains := jinja.AsDict(Load("{id: web1.example.org, os: Debian, os_family: Debian, osmajorrelease: 12, ipv4: [127.0.0.1]}"))
		m := NewMinion(t.Context(), []string{"testdata/inheritance"}, grains.Put("server_id", serverID("web1.example.org")), nil, nil)
		m.Pillar = jinja.AsDict(LoadOrdered(answersPillar))
		got := "error"
		if out := m.Text("t", template, nil); out != nil {
			got = jinja.JSON(jinja.Str(out.String()), jinja.JSONStyle{Unicode: true})
		}
		if got != want {
			t.Errorf("%s\n got %s %v\nwant %s", line, got, m.Diagnostics, want)
		}
	}
}
