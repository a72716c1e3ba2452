package demand

import (
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// An evaluation is the judge: each expression must have the same value with only what the trace keeps.
func TestWhatIsCutAwayIsNotRead(t *testing.T) {
	whole, err := lang.DecodeJSON([]byte(`{
		"list": [{"a": 1, "b": {"c": 2, "d": 3}}, {"a": 4, "b": {"c": 5}}],
		"map": {"x": {"a": 6, "b": 7}, "y": {"a": 8, "b": 9}},
		"key": "y"}`))
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		`v.list[*].a`:                                         `{list:[{a:1},{a:4}]}`,
		`v.list.*.b.c`:                                        `{list:[{b:{c:2}},{b:{c:5}}]}`,
		`v.map.x[*].a`:                                        `{map:{x:{a:6,b:7}}}`,
		`v.list[1].b`:                                         `{list:[{},{b:{c:5}}]}`,
		`v.map[v.key].a`:                                      `{key:y,map:{x:{a:6},y:{a:8}}}`,
		`"${v.map}".x.b`:                                      `{map:{x:{b:7}}}`,
		`[for v in v.list : v.a]`:                             `{list:[{a:1},{a:4}]}`,
		`[for k, item in v.map : k]`:                          `{map:{x:{},y:{}}}`,
		`[for i in v.list : i if i.a > 1][0].b.c`:             `{list:[{a:1,b:{c:2}},{a:4,b:{c:5}}]}`,
		`{ for i in v.list : "k${i.a}" => i.b }.k4.c`:         `{list:[{a:1,b:{c:2}},{a:4,b:{c:5}}]}`,
		`{ (v.key) = v.map.x }.y.a`:                           `{key:y,map:{x:{a:6}}}`,
		`[v.map.x, v.map.y][1].b`:                             `{map:{x:{},y:{b:9}}}`,
		`v.list[*].b[*].c`:                                    `{list:[{b:{c:2,d:3}},{b:{c:5}}]}`,
		`[for i in v.list : try(i.b.d, 0)]`:                   `{list:[{b:{d:3}},{b:{}}]}`,
		`[for i in v.list : can(i.b.d)]`:                      `{list:[{b:{d:3}},{b:{}}]}`,
		`lookup(v.map.x, "z", 0)`:                             `{map:{x:{}}}`,
		`merge(v.map.x, v.map.y).a`:                           `{map:{x:{a:6},y:{a:8}}}`,
		`element(reverse(slice(v.list, 0, 2)), 0).a`:          `{list:[{a:1},{a:4}]}`,
		`values(v.map)[0].b`:                                  `{map:{x:{b:7},y:{b:9}}}`,
		`length(v.list[0].b)`:                                 `{list:[{b:{c:2,d:3}},{}]}`,
		`v.map.x == null ? 0 : 1`:                             `{map:{x:{}}}`,
		`v.map.x == v.map.y`:                                  `{map:{x:{a:6,b:7},y:{a:8,b:9}}}`,
		`(v.key == "y" ? v.list : [])[0].a`:                   `{key:y,list:[{a:1},{a:4}]}`,
		`merge(values(v.map)...).a`:                           `{map:{x:{a:6,b:7},y:{a:8,b:9}}}`,
		`"%{for i in v.list}%{if i.a > 1}x%{endif}%{endfor}"`: `{list:[{a:1},{a:4}]}`,
	} {
		expr, diags := lang.ParseExpression("test", text)
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		var read *Demand
		tracer := Tracer{
			Read: func(_ hcl.TraverseRoot, d *Demand) { read = Union(read, d) },
			Keys: func(hclsyntax.Expression) []string { return nil },
		}
		tracer.Trace(expr, All())
		kept := read.Cut(whole)
		if got := spell(t, kept); got != want {
			t.Errorf("%s keeps %s, want %s", text, got, want)
		}
		uncut := valueWith(t, expr, whole)
		if got := valueWith(t, expr, kept); got != uncut {
			t.Errorf("%s is %s, and with nothing cut away %s", text, got, uncut)
		}
	}
}

func valueWith(t *testing.T, expr hclsyntax.Expression, v cty.Value) string {
	t.Helper()
	ctx := lang.NewFiles(os.DirFS("/"), lang.NewSecrets()).Functions("/").NewChild()
	ctx.Variables = map[string]cty.Value{"v": v}
	value, diags := lang.Evaluate(expr, ctx)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return spell(t, value)
}

func spell(t *testing.T, v cty.Value) string {
	t.Helper()
	data, err := lang.EncodeJSON(v)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), `"`, "")
}
