package jinja

import (
	"io/fs"
	"os"
	"strconv"
	"strings"
	"testing"

	"trueup/test/mutants"
)

func testEnv() *Env {
	templates := map[string]string{
		"lib": "{% set v = 3 %}{% macro m() %}{{ seen is defined }}{% endmacro %}text\n", "part": "<{{ seen | d }}>\n",
		"base": "[{% block b %}base{% endblock %}]", "self": "{% include 'self' %}", "bad": "\n{{ nothing }}",
	}
	return &Env{Load: func(name, _ string) (string, string, error) {
		if text, ok := templates[name]; ok {
			return name, text, nil
		}
		return "", "", fs.ErrNotExist
	}}
}

func cases(t testing.TB) (all [][2]string) {
	text, err := os.ReadFile("testdata/cases.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, pair := range strings.Split(strings.TrimSpace(string(text)), "\n\n")[1:] {
		template, want, _ := strings.Cut(pair, "\n")
		all = append(all, [2]string{template, want})
	}
	return all
}

func TestAsRealJinja(t *testing.T) {
	for _, c := range cases(t) {
		got := "error"
		out, err := testEnv().Render("t", c[0], nil)
		if err == nil {
			got = strconv.Quote(out.String())
		}
		if got != c[1] {
			t.Errorf("%s\n got %s (%v)\nwant %s", c[0], got, err, c[1])
		}
	}
}

func TestErrorsAndLimits(t *testing.T) {
	for template, want := range map[string]string{
		"a\n{% include 'bad' %}":                          "bad:2: 'nothing' is undefined",
		"\n{% if 1 %}\n\n":                                "t:2: this has no endif",
		"{% include 'self' %}":                            "nested more than",
		"{{ " + strings.Repeat("(", 100_000):              "has no }}",
		"{{ " + strings.Repeat("-", 100_000) + "1 }}":     "nested more than",
		"{{ 1" + strings.Repeat("+1", 100_000) + " }}":    "too many operators",
		"{{ 'x' * 10**12 }}":                              "limit of 32 MiB",
		"{{ range(10**12) }}":                             "limit of 1000000 items",
		"{% set l = [] %}{% do l.append(l) %}{{ l }}":     "holds itself",
		"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}": "nested more than",
	} {
		if _, err := testEnv().Render("t", template, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %s", template, err, want)
		}
	}
}

func TestLinesLeadToTheSource(t *testing.T) {
	out, err := testEnv().Render("t", "{% set a = 1 %}\n{%- for i in [1, 2] %}\nx{{ i }}\n{%- endfor %}\n{% include 'part' %}\nend\n", nil)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for i, line := range strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")[1:] {
		got = append(got, line+"@"+out.Locate(i+2).File+strconv.Itoa(out.Locate(i+2).Line))
	}
	if want := "x1@t3 x2@t3 <>@part1 end@t6"; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// A template may fail, and must never crash.
func FuzzRender(f *testing.F) {
	for _, c := range cases(f) {
		for _, text := range mutants.Of(c[0], 40) {
			f.Add(text)
		}
	}
	f.Fuzz(func(_ *testing.T, template string) { _, _ = testEnv().Render("t", template, nil) })
}
