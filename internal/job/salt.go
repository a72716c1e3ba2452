package job

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"trueup/engine"
	"trueup/internal/compat/hclgen"
	"trueup/internal/compat/salt"
	"trueup/internal/diag"
	"trueup/internal/host"
)

// openSalt makes the tree one of Salt's, whose first file root is at its path.
func (t *Tree) openSalt(spec Spec) []diag.Diagnostic {
	if spec.Vars != nil || spec.VarFiles != nil {
		return diag.Failure("A Salt tree has no variables", errors.New("give --pillar-root or --pillar in the place of --var and --var-file"))
	}
	t.Salt = new(*spec.Salt)
	t.Salt.Roots = append([]string{t.Path}, t.Salt.Roots...)
	if t.Top != "" {
		t.Salt.MapRoots(func(root string) string { return root }, t.find)
	}
	// Without its pillar, a tree would quietly write its defaults.
	beside := filepath.Join(t.Path, "..", "pillar")
	if _, err := os.Stat(filepath.Join(beside, "top.sls")); err == nil && t.Salt.PillarRoots == nil && t.Salt.PillarEnvironments == nil && t.Salt.Pillar == "" {
		return diag.Failure("No pillar is given", errors.New("there is one beside the tree: give --pillar-root "+beside+", or --pillar '{}' to do without"))
	}
	if err := t.Salt.Locate(); err != nil {
		return diag.Failure("No states to load", err)
	}
	return nil
}

// TranslateSalt renders a tree for this machine, and writes it to src.Path. That is nil if any diagnostic is an error.
func TranslateSalt(ctx context.Context, tree salt.Tree, src engine.Source) (*hclgen.States, []diag.Diagnostic) {
	h := host.Machine{Image: src.Bake}.NewReader()
	defer h.Close()
	m := tree.Minion(ctx, h)
	if src.Travel != nil {
		m.SetTravel(src.Travel)
	}
	if !tree.LoadPillar(m) {
		return nil, m.Diagnostics
	}
	translated := tree.Translate(m, true)
	if diag.HasErrors(m.Diagnostics) {
		return nil, m.Diagnostics
	}
	if _, err := WriteTranslation(&translated.States, src); err != nil {
		return nil, append(m.Diagnostics, diag.Failure("Cannot write the translation", err)...)
	}
	return &translated.States, m.Diagnostics
}
