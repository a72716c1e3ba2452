package yaml11

import (
	"testing"

	"trueup/test/mutants"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a: &x [1, 0644, 1:30, .5, yes]\nb: *x\n", "<<: {a: ~}\nc: !!binary aGk=\n", "- |\n  text\n- ? k\n---\n"} {
		for _, text := range mutants.Of(seed, 500) {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		var findings Findings
		n := findings.Parse(Source{Name: "f", Text: []byte(text)})
		if (n == nil) != (len(findings.Diagnostics) > 0) {
			t.Fatalf("it gave %v with the findings %v", n, findings.Diagnostics)
		} else if n != nil && n.Copy().Kind != n.Kind {
			t.Fatal("a copy is of another kind")
		}
	})
}
