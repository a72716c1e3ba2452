package usertype

import (
	"testing"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/lang"
)

func TestMatches(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		declared, want, printed string
		same                    bool
	}{
		{"string", `"5"`, `5`, true},
		{"string", `"1.10"`, `1.10`, false},
		{"string", `"1.1"`, `1.10`, false},
		{"string", `""`, `null`, false},
		{"string", `"e\u0301"`, `"e\u0301"`, true},
		{"string", `"e\u0301"`, `"\u00e9"`, false},
		{"number", `0.1`, `"0.10"`, true},
		{"number", `9007199254740993`, `9007199254740992`, false},
		{"bool", `true`, `"true"`, true},
		{"bool", `false`, `0`, false},
		{"list(string)", `["a", "b"]`, `["b", "a"]`, false},
		{"list(string)", `[]`, `[]`, true},
		{"list(string)", `["a"]`, `["a", "b"]`, false},
		{"set(string)", `["a", "b"]`, `["b", "a", "b"]`, true},
		{"set(string)", `["a"]`, `["b", "a"]`, false},
		{"set(number)", `[]`, `[]`, true},
		{"set(number)", `[1, 2]`, `["2", 1]`, true},
		{"map(string)", `{"a": "1"}`, `{"a": 1, "b": 2}`, false},
		{"map(string)", `{}`, `{}`, true},
		{"any", `{"a": 1}`, `{"a": 1, "b": 2}`, false},
		{"any", `{"a": [1]}`, `{"a": 1}`, false},
		{"object({a = number, b = optional(bool)})", `{"a": 1}`, `{"a": 1, "b": true, "c": 3}`, true},
		{"object({a = number, b = optional(bool)})", `{"a": 1, "b": false}`, `{"a": 1}`, false},
		{"set(object({a = number}))", `[{"a": 1}, {"a": 2}]`, `[{"a": 2, "id": 7}, {"a": 1}]`, true},
		{"set(object({a = number}))", `[{"a": 1}]`, `[{"a": 2}, {"a": 1}]`, false},
	} {
		expr, _ := lang.ParseExpression("", c.declared)
		declared, _, diags := typeexpr.TypeConstraintWithDefaults(expr)
		want, wantErr := lang.DecodeJSON([]byte(c.want))
		printed, printedErr := lang.DecodeJSON([]byte(c.printed))
		if diags != nil || wantErr != nil || printedErr != nil {
			t.Fatal(c, diags, wantErr, printedErr)
		}
		want, err := convert.Convert(want, declared)
		if err != nil {
			t.Fatal(c, err)
		}
		if matches(want, printed, declared) != c.same {
			t.Errorf("as %s, %s matches %s: want %t", c.declared, c.want, c.printed, c.same)
		}
	}
}
