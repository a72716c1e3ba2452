package lang

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

func TestDataFiles(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"v.hcl", "\ufeff\r\na = upper(\"x\")", `line 2: a = "X"`},
		{"v.json", `{"a": "${x}"}`, `line 1: a = "${x}"`},
		{"v.json", "{\n\"a\": }", "line 2: Invalid JSON"},
		{"v.toml", "# note\n[a]\nb = 1\n", `line 2: a = {"b":1}`},
		{"v.yaml", "---\na: [0644, 1.10, 1.5, 2025-01-06, {1: true}]\n---\n", `line 2: a = ["0644","1.10",1.5,"2025-01-06",{"1":true}]`},
		{"v.yaml", "a: 1\n---\nb: 2\n", "line 2: Invalid YAML: a file of values holds one document"},
		{"v.yaml", "- a\n", "line 1: Invalid YAML: the document must map names to values"},
		{"v.yaml", "a: 1\nb: !hunter2\n", "line 2: Invalid YAML: a value starts with ! or &"},
		{"v.yaml", "a: &hunter2\n", "line 1: Invalid YAML: a value starts with ! or &"},
		{"v.yaml", "a: *hunter2\n", "line 1: Invalid YAML: a value starts with *"},
		{"v.yaml", "a: !!int hunter2\n", "line 1: Invalid YAML"},
		{"v.yaml", "a: 1\nb: \xff\n", "line 2: Not UTF-8"},
	} {
		entries, diags := NewFiles(fstest.MapFS{}, NewSecrets()).ReadData("/"+c.name, []byte(c.text))
		got := ""
		for _, d := range diags {
			got += fmt.Sprintf("line %d: %s: %s", d.Subject.Start.Line, d.Summary, d.Detail)
		}
		for _, e := range entries {
			value, _ := ctyjson.SimpleJSONValue{Value: e.Value}.MarshalJSON()
			got += fmt.Sprintf("line %d: %s = %s", e.Range.Start.Line, e.Name, value)
		}
		if !strings.HasPrefix(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s with %q:\ngot  %s\nwant %s", c.name, c.text, got, c.want)
		}
	}
}

func TestAnEntryKeepsItsSecretsOnTheWire(t *testing.T) {
	sent := Entry{Name: "a", Value: cty.ObjectVal(map[string]cty.Value{
		"password": NewSecrets().Mark(cty.StringVal("hunter2")),
		"others":   cty.TupleVal([]cty.Value{cty.NumberIntVal(1), cty.False, cty.StringVal(""), cty.EmptyTupleVal}),
		"none":     cty.NullVal(cty.DynamicPseudoType),
	})}
	data, err := json.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	var received Entry
	if err := json.Unmarshal(data, &received); err != nil || !received.Value.RawEquals(sent.Value) {
		t.Fatalf("received %#v, %v", received.Value, err)
	}
	secrets := NewSecrets()
	secrets.Learn(received.Value)
	if got := secrets.Scrub("1 hunter2"); got != "1 "+Redacted {
		t.Errorf("the receiver scrubs to %q", got)
	}
}

func TestScrubbingShortOverlappingAndQuotedSecrets(t *testing.T) {
	secrets := NewSecrets()
	for _, secret := range []string{"ab", "hunter2", "r2d2", `x"<y`, "first line\nend"} {
		secrets.Mark(cty.StringVal(secret))
	}
	for text, want := range map[string]string{
		"ab, table, Cab":       "#, table, Cab",
		"Xhunter2X":            "X#X",
		"hunter2d2!":           "#!",
		`x\"<y x\"\u003cy`:     "# #",
		"first line / the end": "# / the end",
	} {
		if got := strings.ReplaceAll(secrets.Scrub(text), Redacted, "#"); got != want {
			t.Errorf("%q is scrubbed to %q, want %q", text, got, want)
		}
	}
}
