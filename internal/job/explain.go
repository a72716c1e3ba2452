package job

import (
	"context"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/lang"
)

// Explain returns the values that spec.Host gets, each with its origin. It needs no states, but hides what they call sensitive.
func Explain(ctx context.Context, spec Spec) (inventory.Host, []inventory.Leaf, []diag.Diagnostic) {
	store := NewStore("", true)
	defer store.Close()
	t, diags := Open(ctx, spec, store, nil)
	if t == nil {
		return inventory.Host{}, nil, diags
	}
	h, unknown := t.Identify(spec.Host)

	// Of these, the last to name a variable wins whole. The environment is how secrets are given.
	winners := map[string]inventory.Given{}
	for _, entry := range spec.Environ {
		variable, text, _ := strings.Cut(entry, "=")
		name := strings.TrimPrefix(variable, "TRUEUP_VAR_")
		winners[name] = inventory.Given{Entry: lang.Entry{Name: name, Value: lang.NewSecrets().MarkLeaves(guess(text))}, Origin: variable}
	}
	for _, entry := range t.Inputs.Values {
		winners[entry.Name] = inventory.Given{Entry: entry, Origin: "--var-file"}
	}
	for _, pair := range spec.Vars {
		name, text, _ := strings.Cut(pair, "=")
		winners[name] = inventory.Given{Entry: lang.Entry{Name: name, Value: guess(text)}, Origin: "--var"}
	}
	layers := t.Values.Layers(h)
	for _, given := range winners {
		layers = append(layers, given)
	}
	src := t.Source
	src.Inputs = t.InputsFor(h)
	src.Locate = nil
	src.Elsewhere = func(path string) bool { return !strings.HasPrefix(path, t.dir()) }
	secret := engine.Inspect(src).Sensitive
	for i, given := range layers {
		if slices.Contains(secret, given.Name) {
			layers[i].Value = lang.NewSecrets().MarkLeaves(given.Value)
		}
	}
	return h, t.Values.Explain(layers), slices.Concat(diags, unknown, t.Values.Diagnostics())
}

// guess reads a value whose variable's type is not known: what looks like a list or an object is one.
func guess(text string) cty.Value {
	if !strings.HasPrefix(strings.TrimSpace(text), "[") && !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return cty.StringVal(text)
	}
	expr, diags := lang.ParseExpression("", text)
	if diags.HasErrors() {
		return cty.StringVal(text)
	}
	v, diags := expr.Value(nil)
	if diags.HasErrors() {
		return cty.StringVal(text)
	}
	return v
}
