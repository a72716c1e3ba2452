package salt

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/diag"
	"trueup/test/mutants"
)

// Any SLS is either refused, or becomes HCL that parses. These are not rendered, so no command runs.
func FuzzTranslate(f *testing.F) {
	for _, function := range Functions() {
		for _, text := range mutants.Of("/x:\n  "+function+":\n  - name: /y\n  - user: a\n  - mode: 644\n  - require: [{id: z}]\n  - unless: [a, b]\nz: test.nop\n", 8) {
			f.Add(text)
		}
	}
	for _, text := range mutants.Of("a: {pkg.installed: [{names: [b, {c: [{version: 1}]}]}, {listen_in: [d]}]}\nd: {cmd.wait: [{env: [{A: '${x}'}]}]}\nextend: {d: {cmd: [run]}}\n", 300) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "a.sls"), []byte("#!yaml\n"+text), 0o644); err != nil {
			t.Fatal(err)
		}
		m := render.NewMinion(t.Context(), []string{dir}, (&jinja.Dict{}).Put("os_family", jinja.Str("Debian")), nil, nil)
		translated := Tree{SLS: []string{"a"}}.Translate(m, false)
		if diag.HasErrors(m.Diagnostics) {
			return
		}
		if err := translated.Write(filepath.Join(dir, "out")); err != nil {
			t.Fatal(err)
		}
		written, _ := filepath.Glob(filepath.Join(dir, "out", "*.hcl"))
		for _, path := range written {
			data, _ := os.ReadFile(path)
			if _, diags := hclsyntax.ParseConfig(data, path, hcl.InitialPos); diags.HasErrors() {
				t.Fatalf("%v\n%s", diags, data)
			}
		}
	})
}
