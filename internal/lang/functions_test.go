package lang

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// evaluate returns the value of an expression as JSON, or its error.
func evaluate(t *testing.T, text string) string {
	t.Helper()
	files := NewFiles(fstest.MapFS{
		"m/a.txt":     {Data: []byte("a\n")},
		"m/sub/b.txt": {Data: []byte("${x}-${templatefile(\"a.txt\", {})}")},
		"m/loop.tmpl": {Data: []byte(`${templatefile("loop.tmpl", {})}`)},
	}, NewSecrets())
	expr, diags := ParseExpression("test", text)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	v, diags := Evaluate(expr, files.Functions("/m"))
	if diags.HasErrors() {
		return "error: " + diags[0].Detail
	}
	encoded, err := ctyjson.SimpleJSONValue{Value: files.secrets.Redact(v)}.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func TestFunctions(t *testing.T) {
	for text, want := range map[string]string{
		`[alltrue([]), alltrue([true, null]), anytrue([false, "true"])]`:                                  `[true,false,true]`,
		`[coalesce(null, "", "a"), coalesce(1, "b")]`:                                                     `["a","1"]`,
		`deepmerge({a = {b = 1, c = [1]}, d = 1}, null, {a = {c = [2]}, d = {}})`:                         `{"a":{"b":1,"c":[2]},"d":{}}`,
		`[index(["a", "b"], "b"), length("héé"), length({a = 1}), sum([1, 2.5])]`:                         `[1,3,1,3.5]`,
		`[lookup({a = 1}, "a"), lookup({a = 1}, "b", null), one([]), one([7])]`:                           `[1,null,null,7]`,
		`matchkeys(["i1", "i2"], ["west", "east"], ["east"])`:                                             `["i2"]`,
		`transpose({a = ["1", "2"], b = ["2"]})`:                                                          `{"1":["a"],"2":["a","b"]}`,
		`[replace("a.b", ".", "-"), replace("ab12", "/(\\d+)/", "<$1")]`:                                  `["a-b","ab\u003c12"]`,
		`[startswith("ab", "a"), endswith("ab", "a"), strcontains("abc", "b")]`:                           `[true,false,true]`,
		`timecmp("2020-01-01T01:00:00+01:00", "2020-01-01T00:00:00Z")`:                                    `0`,
		`[md5(""), base64sha256("")]`:                                                                     `["d41d8cd98f00b204e9800998ecf8427e","47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="]`,
		`[textencodebase64("Hi", "UTF-16LE"), textdecodebase64("SABpAA==", "UTF-16LE")]`:                  `["SABpAA==","Hi"]`,
		`tomlencode({v = 2, f = 0.5, n = null, "a.b" = {s = "x"}})`:                                       `"f = 0.5\nv = 2\n\n['a.b']\ns = 'x'\n"`,
		`tomldecode("a = [1, 'x']\nd = 2020-01-02\n[t]\nb = true")`:                                       `{"a":[1,"x"],"d":"2020-01-02","t":{"b":true}}`,
		`[for v in ["1:1.6.20~ds1-1", "v1.7.0", "1.10", "2.0.0-rc.1"] : version_match(v, ">= 1.7, < 2")]`: `[false,true,true,false]`,
		`[file("a.txt"), filebase64("a.txt"), fileexists("no"), abspath("../x")]`:                         `["a\n","YQo=",false,"/x"]`,
		`[fileset(".", "**/*.txt"), fileset("no", "*"), filesha1("a.txt") == sha1("a\n")]`:                `[["a.txt","sub/b.txt"],[],true]`,
		`[templatefile("sub/b.txt", {x = 1}), templatestring("$${x}!", {x = 2})]`:                         `["1-a\n","2!"]`,
		`[try(tonumber("x"), "fell back"), can(regex("a", "b")), cidrhost("192.0.2.0/24", 5)]`:            `["fell back",false,"192.0.2.5"]`,

		// Sensitivity survives every way through.
		`[upper(sensitive("a")), templatefile("sub/b.txt", {x = sensitive(1)}), lookup(sensitive({a = "q"}), "a")]`: `["(sensitive)","(sensitive)","(sensitive)"]`,
		`[tomlencode({a = sensitive("q")}), deepmerge({a = sensitive("q")}), issensitive(sensitive(true))]`:         `["(sensitive)","(sensitive)",true]`,
	} {
		if got := evaluate(t, text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestFunctionErrors(t *testing.T) {
	for text, want := range map[string]string{
		`version_match(1.10, ">= 1")`:    "must be a string",
		`version_match("1.10", "newer")`: "write one like",
		`lookup({}, "a")`:                `no key "a"`,
		`tomlencode({a = [null]})`:       "TOML has no null",
		`templatefile("loop.tmpl", {})`:  "more than 32 deep",
		`file("missing")`:                "read /m/missing",
	} {
		if got := evaluate(t, text); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("%s gave %s; want an error with %q", text, got, want)
		}
	}
}

// A template that is parsed in chunks must render as the library renders it whole.
func TestChunkedTemplatesRenderAlike(t *testing.T) {
	pieces := []string{
		"text\n", "\n", "  \n", " indented\r\n", "${v}", "${~ v ~}", "$${v}\n", "%%{\n", "$\n", "\ufeffmark\n",
		"%{ if true ~}\na\nb\n%{~ endif ~}\n", "%{ for i in [1, 2] }${i}\nx\n%{ endfor }", "${<<E\nin\nside\nE\n}",
	}
	vars := map[string]cty.Value{"v": cty.StringVal("value")}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := "start\n"
		for range 600 {
			text += pieces[random.IntN(len(pieces))]
		}
		whole, diags := hclsyntax.ParseTemplate([]byte(text), "whole", hcl.InitialPos)
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		want, _ := whole.Value(&hcl.EvalContext{Variables: vars})
		files := NewFiles(fstest.MapFS{"t": {Data: []byte(text)}}, NewSecrets())
		got, err := files.Render("/", "/t", cty.ObjectVal(vars))
		if err != nil || !got.RawEquals(want) || len(files.templates["/t"].chunks) < 2 {
			t.Fatalf("seed %d: the rendering differs, or was not chunked: %v", seed, err)
		}
	}
}

func TestScrub(t *testing.T) {
	secrets := NewSecrets()
	for _, secret := range []string{"abcdef", "defghi", "pin", `quo"te`, "first line\nsecond line\n"} {
		secrets.Mark(cty.StringVal(secret))
	}
	for text, want := range map[string]string{
		"1abcdefghi2":               "1(sensitive)2",
		"pin=pin, but not ping":     "(sensitive)=(sensitive), but not ping",
		fmt.Sprintf("%q", `quo"te`): `"(sensitive)"`,
		"+second line":              "+(sensitive)",
	} {
		if got := secrets.Scrub(text); got != want {
			t.Errorf("Scrub(%q) = %q, want %q", text, got, want)
		}
	}
}
