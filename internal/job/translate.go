package job

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"trueup/engine"
	"trueup/internal/clients/fetch"
	"trueup/internal/compat/cloudconfig"
	"trueup/internal/compat/hclgen"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/input/sources"
	"trueup/internal/lang"
)

// Include returns a function that fetches the URLs which user-data includes, with the given number of retries.
func Include(ctx context.Context, retries int) func(url string, once bool) ([]byte, error) {
	return func(url string, _ bool) ([]byte, error) {
		if err := fetch.CheckURL(url); err != nil {
			return nil, err
		}
		return fetch.Client{Host: host.NewReader(), Retries: retries, Stall: 5 * time.Second}.Bytes(ctx, url)
	}
}

// translate turns a file of user-data into the states that the tree then has. It leaves all else alone.
func (t *Tree) translate(ctx context.Context, spec Spec, store *sources.Store) []diag.Diagnostic {
	if _, err := os.Stat(filepath.Join(t.Path, "top.sls")); err == nil {
		if own, _ := filepath.Glob(filepath.Join(t.Path, "*.hcl")); own == nil { // if the path is no valid pattern, it has none
			return diag.Failure("No states to load", errors.New(spec.Path+" holds no .hcl file, but a top.sls; for a tree of Salt's, give --salt"))
		}
	}
	if info, err := os.Stat(t.Path); err != nil || !info.Mode().IsRegular() || filepath.Ext(t.Path) == ".hcl" {
		return nil
	}
	data, err := lang.ReadLocal(t.Path)
	if err != nil || !cloudconfig.Recognizes(t.Path, data) {
		return nil // the engine says what is wrong with it
	}
	in, err := cloudconfig.LocalInput(spec.Path, data)
	if err != nil {
		return diag.Failure("Cannot translate", err)
	}
	in.Fetch = Include(ctx, 1)
	plan := cloudconfig.Translate(in)
	if diag.HasErrors(plan.Diagnostics) {
		return plan.Diagnostics
	}
	return append(plan.Diagnostics, t.adopt(&plan.States, store)...)
}

func (t *Tree) adopt(states *hclgen.States, store *sources.Store) []diag.Diagnostic {
	dir, err := store.Scratch()
	t.Path = filepath.Join(dir, "translated")
	t.Translation = states
	if err == nil {
		_, err = WriteTranslation(states, t.Source)
	}
	if err != nil {
		return diag.Failure("Cannot write the translation", err)
	}
	return nil
}

// WriteForRun is WriteTranslation for states that are run at once. It leaves `shared` to the run's own load, which saves one.
func WriteForRun(states *hclgen.States, src *engine.Source) error {
	dir := src.Path
	states.IsScratch = true
	src.Mend = func(diags []diag.Diagnostic) bool { return states.Share(diags) && states.Write(dir) == nil }
	return states.Write(dir)
}

// WriteTranslation writes states to src.Path, with `shared` on the blocks that need it. It returns
// what else a load finds in them.
func WriteTranslation(states *hclgen.States, src engine.Source) ([]diag.Diagnostic, error) {
	src.Types = slices.Concat(src.Types, states.Types)
	for {
		if err := states.Write(src.Path); err != nil {
			return nil, err
		}
		if _, diags := engine.Load(src); !states.Share(diags) {
			states.Trace(diags)
			return diags, nil
		}
	}
}
