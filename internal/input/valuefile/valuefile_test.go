package valuefile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

func TestTextStaysText(t *testing.T) {
	texts := []string{
		"${x}", "$${x} %{if} %%{ $$", "007", "1.10", "1e3", "true", "null", "~", "no", "2024-01-01", "a: b # c", `"\'`, "*a", " a ", "\ta\x01",
		"one\ntwo\n", "one\r\ntwo", "\n\n a\n\n", "é 🔑}", "{{ x }}", "<&>", "\u2028\u0085",
	}
	for _, name := range []string{"v.hcl", "v.yaml", "v.json", "v.toml"} {
		for _, want := range texts {
			var text []byte
			for _, key := range []Key{{"a"}, {"b", "c.d"}, {"b", "e"}} {
				var err error
				for _, value := range []string{"earlier\nvalue\n", want} {
					text, err = Set(name, text, key, cty.StringVal(value))
					if err != nil {
						t.Errorf("%s, %s = %q: %v", name, key, want, err)
					}
				}
				if got, err := Get(name, text, key, true); err != nil || lang.Text(got) != want {
					t.Errorf("%s, %s = %q gives %#v, %v", name, key, want, got, err)
				}
			}
		}
	}
}

func TestTextThatWouldChangeIsRefused(t *testing.T) {
	for _, text := range []string{"e\u0301", "\xff", "a\x00"} {
		if _, err := FromText(text); err == nil {
			t.Errorf("%q is taken", text)
		}
	}
}

func TestSetKeepsTheRest(t *testing.T) {
	for _, c := range []struct{ name, text, key, value, want string }{
		{"v.hcl", "# top\na   = 1 # one\nb = 2", "a", `"x"`, "# top\na   = \"x\" # one\nb = 2\n"},
		{"v.hcl", "a = {\n  # b\n  b = 1\n}\n", "a.c.d", "[1, true]", "a = {\n  # b\n  b = 1\n  c = { d = [1, true] }\n}\n"},
		{"v.hcl", "a = { b = 1 }\r\n", `a["x y"]`, "12345678901234567890123", "a = { b = 1, \"x y\" = 12345678901234567890123 }\r\n"},
		{"v.hcl", "a = {}\n", "a.b", "1", "a = { b = 1 }\n"},
		{"v.hcl", "a = <<-E\n  x\n  E\nb = 1\n", "a", `"y"`, "a = \"y\"\nb = 1\n"},
		{"v.yaml", "# top\na:\n  b: 007 # bond\n\nc: 1\n", "a.d", `"x"`, "# top\na:\n  b: 007 # bond\n  d: x\n\nc: 1\n"},
		{"v.yaml", "a: 7\n", "a", `"7"`, "a: \"7\"\n"},
		{"v.yaml", "a: {b: 1}\nc: 1\n", "a", `{"d": 2}`, "d: 2"},
		{"v.toml", "# top\n[a]\nb = 1 # one\n", "a.b", `"x"`, "# top\n[a]\nb = 'x' # one\n"},
		{"v.json", "{\n    \"z\": 1.10,\n    \"a\": 1\n}\n", "a", `"x"`, "{\n    \"z\": 1.10,\n    \"a\": \"x\"\n}\n"},
		{"v.hcl", "a = { b = 1 }\n", "a", `"x"`, "error: a holds several values"},
		{"v.hcl", "a = [1]\n", "a.0", `"x"`, "error: a is no mapping"},
		{"v.hcl", "a = merge({ b = 1 }, { c = 2 })\n", "a.b", `"x"`, "error: a.b cannot be given this value in place"},
		{"v.yaml", "a: &p x\nb: *p\n", "a", `"y"`, "error: a cannot be given this value in place"},
		{"v.yaml", "a: [hunter2\n", "a", `"y"`, "error: its text is not a valid"},
	} {
		key, _, _ := CutKey(c.key)
		value, err := FromJSON(c.value)
		if err != nil {
			t.Fatal(err)
		}
		text, err := Set(c.name, []byte(c.text), key, value)
		got := string(text)
		if err != nil {
			got = "error: " + err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s = %s in %q gives %q, want %q", c.key, c.value, c.text, got, c.want)
		}
	}
}

func TestCutKey(t *testing.T) {
	for text, want := range map[string]string{
		"a": `["a"] ""`, "a.b-c=x=y": `["a" "b-c"] "=x=y"`, `a["b.=c"][0]`: `["a" "b.=c" "0"] ""`,
		"a..b": `[] ""`, "=x": `[] ""`, "a b": `[] ""`, "a.": `[] ""`,
	} {
		key, rest, _ := CutKey(text)
		if got := fmt.Sprintf("%q %q", []string(key), rest); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}
