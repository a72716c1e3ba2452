package lang

import (
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/test/mutants"
)

// A template that is parsed in pieces and metered gives what HCL makes of it whole.
func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{"a ${x}\nb\n", "%{ for i in [1, 2] ~}\n${i}%{ if x != \"\" }y%{ endif }\n%{~ endfor }", "$${x} ${{for k in [x]: k => k}[x]}"} {
		for _, text := range mutants.Of(seed, 300) {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		vars := map[string]cty.Value{"x": cty.StringVal("1")}
		got, err := NewFiles(fstest.MapFS{"t": {Data: []byte(text)}}, &Secrets{}).Render("/", "/t", cty.ObjectVal(vars))
		whole, diags := hclsyntax.ParseTemplate([]byte(text), "t", hcl.InitialPos)
		if err != nil || diags.HasErrors() {
			return
		}
		if want, diags := whole.Value(&hcl.EvalContext{Variables: vars}); !diags.HasErrors() && want.Type() == cty.String && !got.RawEquals(want) {
			t.Fatalf("it gave %#v, not %#v", got, want)
		}
	})
}

// A file of values is read, or has an error with a place.
func FuzzReadData(f *testing.F) {
	names := []string{"v.hcl", "v.json", "v.yaml", "v.toml"}
	for i, seed := range []string{"a = [1, { b = 2 }]\r\n", `{"a": [1.10, null]}`, "\xef\xbb\xbfa: &x [0644]\nb: *x\n", "[a]\nb = 1979-05-27\n"} {
		for _, text := range mutants.Of(seed, 200) {
			f.Add(uint8(i), []byte(text))
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		_, diags := NewFiles(fstest.MapFS{}, &Secrets{}).ReadData(names[int(kind)%len(names)], data)
		for _, d := range diags {
			if d.Subject == nil {
				t.Fatalf("%v has no place", d)
			}
		}
	})
}
