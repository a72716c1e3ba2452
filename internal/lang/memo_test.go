package lang

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// largeValues returns values of each shape with n items, whose keys are "k0", "k1" and so on.
func largeValues(n int) map[string]cty.Value {
	sites := map[string]cty.Value{}
	words := map[string]cty.Value{}
	secretWords := map[string]cty.Value{}
	var names, mixed []cty.Value
	for i := range n {
		key := fmt.Sprint("k", i)
		number := cty.NumberIntVal(int64(i))
		sites[key] = cty.ObjectVal(map[string]cty.Value{"name": cty.StringVal(key), "port": number})
		words[key] = cty.StringVal("word " + key)
		secretWords[key] = words[key].Mark(sensitiveMark{})
		names = append(names, cty.StringVal(key))
		mixed = append(mixed, cty.StringVal(key), number)
	}
	return map[string]cty.Value{
		"object": cty.ObjectVal(sites), "map": cty.MapVal(sites), "words": cty.ObjectVal(words),
		"secret": cty.MapVal(words).Mark(sensitiveMark{}), "leaves": cty.ObjectVal(secretWords),
		"tuple": cty.TupleVal(names), "list": cty.ListVal(names), "set": cty.SetVal(names), "mixed": cty.TupleVal(mixed),
		"hidden": cty.ListVal(names).Mark(sensitiveMark{}),
		"late":   cty.ListVal(append(names, cty.UnknownVal(cty.String))),
	}
}

var (
	mappings  = []string{"object", "map", "words", "secret", "leaves"}
	sequences = []string{"tuple", "list", "set", "mixed", "hidden", "late"}
)

// uses are expressions that take a small part of a large X, or the same from it each time.
var uses = []struct {
	of    []string
	texts []string
}{
	{mappings, []string{
		`lookup(X, key)`, `lookup(X, "${key}!", null)`, `lookup(X, sensitive(key), 1)`, `try(X[key], null)`, `try(X, {})[key]`, `can(X[key])`,
		`length(X)`, `keys(X)[i]`, `values(X)[i]`, `contains(keys(X), key)`, `index(keys(X), key)`, `merge(X, { a = 1 })[key]`, `merge(X, X)[key]`,
		`tomap(X)[key]`, `(i >= 0 ? X : {})[key]`, `X == {}`, `coalesce(X, {})[key]`, `{ for k, v in X : k => v }[key]`, `deepmerge(X, {})[key]`,
		`zipmap(keys(X), values(X))[key]`, `nonsensitive(X)[key]`, `sensitive(X)[key]`, `sha256(jsonencode(X))`,
		`templatestring("$${jsonencode(all[key])}", { all = X, key = key })`,
	}},
	{sequences, []string{
		`contains(X, key)`, `contains(X, i)`, `contains(X, sensitive(key))`, `contains(toset(X), key)`, `length(distinct(X))`, `length(X[*])`,
		`setintersection(X, [key, "none"])`, `setsubtract([key, "none"], X)`, `length(sort(X))`, `length(concat(tolist(X), ["a"]))`, `max(length(X), i)`,
	}},
	{[]string{"tuple", "list", "hidden"}, []string{
		`index(X, key)`, `element(X, i)`, `element(X, sensitive(i))`, `slice(X, i, i + 1)`, `matchkeys(X, X, [key])`, `coalescelist(X, [key])[i]`,
	}},
}

// faults are expressions that fail, or that may, for a large X.
var faults = []string{
	`lookup(X, "none")`, `lookup(X, null, 1)`, `lookup(X, key, 1, 2)`, `index(X, "none")`, `element(X, -1)`, `element(X, 0.5)`, `slice(X, 2, 1)`,
	`contains(X, null)`, `contains(X, [key])`, `merge(X, 1)`, `merge(X, null)`, `merge(X...)`, `max(X...)`, `try(X.none, X.neither)`, `tolist(X)`, `toset(X)`,
	`tomap(X)`, `i > 0 ? X : "a"`, `i > 0 ? X : []`, `i > 0 ? X : { a = 1 }`, `i > 0 ? X : [1]`, `i > 0 ? X : null`, `coalesce(X, [])`, `coalesce(X, { a = 1 })`,
	`coalescelist(X, 1)`, `setintersection(X, [1])`, `setintersection(X, [])`, `setsubtract(X, [key])`, `matchkeys(X, X, [i])`, `join(",", X)`,
}

type evaluator struct {
	files *Files
	vars  map[string]cty.Value
}

func newEvaluator(n int) evaluator {
	return evaluator{files: NewFiles(fstest.MapFS{}, NewSecrets()), vars: largeValues(n)}
}

func parsePlain(t *testing.T, text, value string) hclsyntax.Expression {
	t.Helper()
	expr, diags := hclsyntax.ParseExpression([]byte(strings.ReplaceAll(text, "X", value)), "test", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return expr
}

func (e evaluator) at(i int, expr hclsyntax.Expression) (cty.Value, hcl.Diagnostics) {
	ctx := e.files.Functions("/").NewChild()
	ctx.Variables = e.vars
	e.vars["i"] = cty.NumberIntVal(int64(i))
	e.vars["key"] = cty.StringVal(fmt.Sprint("k", i))
	return expr.Value(ctx)
}

func TestAMemoChangesNoResult(t *testing.T) {
	e := newEvaluator(largeCost + 1)
	texts := faults
	for _, use := range uses {
		texts = append(texts, use.texts...)
	}
	for _, text := range texts {
		for _, value := range append(mappings, sequences...) {
			rewritten := e.files.Memo.rewrite(parsePlain(t, text, value))
			for _, i := range []int{0, 7, 7} {
				want, wantDiags := e.at(i, parsePlain(t, text, value))
				got, diags := e.at(i, rewritten)
				if diags.HasErrors() != wantDiags.HasErrors() || (!diags.HasErrors() && !got.RawEquals(want)) {
					t.Errorf("%s of %s:\n got %.300s %v\nwant %.300s %v", text, value, got.GoString(), diags, want.GoString(), wantDiags)
					break
				}
			}
		}
	}
}

// Allocations stand for the work, since they do not depend on how busy the machine is.
func TestAFurtherUseCostsTheSameAtAnySize(t *testing.T) {
	cost := func(e evaluator, text, value string) float64 {
		expr := e.files.Memo.rewrite(parsePlain(t, text, value))
		i := 0
		return testing.AllocsPerRun(3, func() {
			i++
			if _, diags := e.at(i, expr); diags.HasErrors() {
				t.Fatalf("%s of %s: %v", text, value, diags)
			}
		})
	}
	small := newEvaluator(40)
	large := newEvaluator(160)
	for _, use := range uses {
		for _, text := range use.texts {
			for _, value := range use.of {
				if value == "late" || value == "mixed" {
					continue
				}
				less := cost(small, text, value)
				if more := cost(large, text, value); more > less+100 {
					t.Errorf("%s of %s takes %.0f allocations, and %.0f at four times the size", text, value, less, more)
				}
			}
		}
	}
}

func TestConvertAgreesWithTheLibrary(t *testing.T) {
	site := cty.ObjectWithOptionalAttrs(map[string]cty.Type{"name": cty.String, "port": cty.String, "tags": cty.List(cty.String)}, []string{"tags"})
	open := cty.ObjectWithOptionalAttrs(map[string]cty.Type{"name": cty.DynamicPseudoType, "more": cty.DynamicPseudoType}, []string{"more"})
	var memo Memo
	for name, v := range largeValues(largeCost + 1) {
		for _, element := range []cty.Type{cty.String, cty.Number, cty.DynamicPseudoType, site, open, cty.Map(cty.String)} {
			for _, to := range []cty.Type{cty.Map(element), cty.List(element), cty.Set(element)} {
				want, wantErr := convert.Convert(v, to)
				got, err := memo.Convert(v, to)
				if (err == nil) != (wantErr == nil) || (err == nil && !got.RawEquals(want)) {
					t.Errorf("%s to %#v:\n got %.300s %v\nwant %.300s %v", name, to, got.GoString(), err, want.GoString(), wantErr)
				}
			}
		}
	}
}

func TestFilesAreReadAgainOnceTheyMayHaveChanged(t *testing.T) {
	file := &fstest.MapFile{}
	files := NewFiles(fstest.MapFS{"f": file}, NewSecrets())
	expr := files.Memo.rewrite(parsePlain(t, `[for i in range(40) : file("f")][0]`, ""))
	for _, letter := range []string{"a", "b"} {
		file.Data = []byte(strings.Repeat(letter, 2000))
		files.Memo.FilesMayHaveChanged()
		if got, _ := expr.Value(files.Functions("/")); got.AsString() != string(file.Data) {
			t.Errorf("got %.10s… from a file of %s", got.AsString(), letter)
		}
	}
}

func TestFunctionsKeepWithinTheLimits(t *testing.T) {
	const megabyte = `format("%1000000s", "")`
	for text, want := range map[string]string{
		`format("%999999999999s", "")`:                        "MiB of text",
		`format("%.999999999f", 1)`:                           "MiB of text",
		`format("%d", 1e600000000)`:                           "MiB of text",
		`formatlist("%999999s", range(100))`:                  "MiB of text",
		`indent(999999999999, "a\nb")`:                        "MiB of text",
		`[[1]][*][length(indent(99999999, ""))]`:              "MiB of text",
		`join(M, range(100))`:                                 "MiB of text",
		`replace(M, " ", M)`:                                  "MiB of text",
		`replace(M, "/ /", M)`:                                "MiB of text",
		`format(join("", [for i in range(99) : "%[1]s"]), M)`: "MiB of text",
		`jsonencode([for i in range(100) : [M]])`:             "MiB of text",
		`split("", "${M}${M}")`:                               "1000000 items",
		`flatten([for all in [[for row in [range(1000)] : [for i in row : row]]] : [all, all]])`: "1000000 items",
	} {
		if got := evaluate(t, strings.ReplaceAll(text, "M", megabyte)); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("%s gave %.100s; want an error with %q", text, got, want)
		}
	}
	if got := evaluate(t, `[length(indent(2, format("%100000s\n", ""))), format("%.2s", "abc"), format("100%%")]`); got != `[100003,"ab","100%"]` {
		t.Errorf("within the limits, got %s", got)
	}
}
