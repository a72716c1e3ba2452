package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/engine"
	"trueup/internal/compat/salt"
	"trueup/internal/diag"
	"trueup/internal/input/bundle"
	"trueup/internal/input/inventory"
	"trueup/internal/input/sources"
	"trueup/internal/lang"
)

// Packed is states that are ready to travel, to hosts or into an image.
type Packed struct {
	Bundle  *bundle.Bundle
	Entries []*bundle.Entry
	// Parcels has one for each host. Only their values differ.
	Parcels []Parcel
	// States are as they load with nothing known of the machine. A Salt tree has none.
	States *engine.States
}

// Packing says whom to pack states for.
type Packing struct {
	Hosts []inventory.Host
	// Private are files that must stay here, beside the inventory and the files of values.
	Private []string
	// WithPillar sends a Salt tree's pillar along, for an image that has no host to render it for.
	WithPillar bool
}

// NewCacheStore keeps fetched states in the user's cache, for a command that sends them elsewhere. An
// old copy never stands in, since the user is there to be told.
func NewCacheStore() *sources.Store {
	dir, err := os.UserCacheDir()
	return &sources.Store{Dir: filepath.Join(dir, "trueup", "sources", "v1"), ReadOnly: err != nil}
}

// Pack gathers the files that travel, and checks the states once and each host's values. The result
// is nil if any diagnostic is an error.
func (t *Tree) Pack(ctx context.Context, store *sources.Store, p Packing) (*Packed, []diag.Diagnostic) {
	if t.Translation != nil {
		return nil, diag.Failure("Cannot send user-data",
			errors.New("its translation depends on the machine; make states of it with trueup import cloud-config"))
	}
	var diags []diag.Diagnostic
	inputs := make([]engine.Inputs, len(p.Hosts))
	private := slices.Concat(t.NotStates, p.Private)
	for i, h := range p.Hosts {
		inputs[i] = t.InputsFor(h)
		private = append(private, h.IdentityFile)
		if h.Name != "" && t.Salt == nil {
			diags = append(diags, t.Unknown(h)...)
		}
	}
	diags = append(diags, t.Values.Diagnostics()...)
	if diag.HasErrors(diags) {
		return nil, diags
	}
	b := bundle.New(private)
	if t.Top != "" {
		b.AddCheckout(t.Top)
	}
	if t.Salt != nil {
		packed, more := t.packSalt(b, p)
		return packed, append(diags, more...)
	}

	packed, shared, more := t.packStates(ctx, store, b, common(inputs))
	diags = append(diags, more...)
	if packed == nil {
		return nil, diags
	}
	diags = append(diags, checkEach(packed.States, p.Hosts, inputs, diags)...)
	if diag.HasErrors(diags) {
		return nil, diags
	}
	for _, own := range inputs {
		shared.Inputs = only(own, packed.States.Variables())
		packed.Parcels = append(packed.Parcels, shared)
	}
	return packed, diags
}

// packStates loads the states from the bundle, which takes in each module as it is called. It also
// returns the parcel without any values.
func (t *Tree) packStates(ctx context.Context, store *sources.Store, b *bundle.Bundle, inputs engine.Inputs) (*Packed, Parcel, []diag.Diagnostic) {
	if err := b.AddStates(t.Path); err != nil {
		return nil, Parcel{}, diag.Failure("No states to load", err)
	}
	modules := map[string]string{}
	src := t.Source
	src.Inputs = inputs
	src.Files = b
	src.Elsewhere = b.Elsewhere
	src.Locate = func(source, checksum string) (string, error) {
		if !lang.IsURL(source) {
			return source, b.AddModule(source)
		}
		path, top, err := store.Locate(ctx, source, checksum)
		if err != nil {
			return "", err
		}
		b.AddCheckout(top)
		modules[moduleKey(source, checksum)] = path
		return path, b.AddModule(path)
	}
	states, diags := engine.Load(src)
	if states == nil {
		return nil, Parcel{}, diags
	}
	packed := &Packed{Bundle: b, Entries: b.Seal(), States: states}
	for key, path := range modules {
		modules[key] = b.Place(path)
	}
	return packed, Parcel{Path: b.Place(t.Path), Modules: modules}, diags
}

// packSalt packs a Salt tree, which only its target can render.
func (t *Tree) packSalt(b *bundle.Bundle, p Packing) (*Packed, []diag.Diagnostic) {
	sent := *t.Salt
	if !p.WithPillar {
		for _, root := range sent.Roots {
			if slices.ContainsFunc(sent.PillarRoots, func(pillar string) bool { return bundle.Within(root, pillar) }) {
				return nil, diag.Failure("Cannot send the states", errors.New(root+" lies within a pillar root, which no host may see whole"))
			}
		}
		b.Withhold(sent.PillarRoots)
		sent.PillarRoots = nil
		sent.Pillar = ""
	}
	for _, root := range slices.Concat(sent.Roots, sent.PillarRoots) {
		if err := b.AddStates(root); err != nil {
			return nil, diag.Failure("No states to load", err)
		}
	}
	packed := &Packed{Bundle: b, Entries: b.Seal()}
	sent.Roots = mapPaths(sent.Roots, b.Place)
	sent.PillarRoots = mapPaths(sent.PillarRoots, b.Place)
	sent.ConfigDir = salt.DefaultConfigDir
	for _, h := range p.Hosts {
		own := sent
		own.ID = cmp.Or(own.ID, h.Name)
		packed.Parcels = append(packed.Parcels, Parcel{Salt: &own})
	}
	return packed, nil
}

// LoadAnywhere is Load as a push checks states: for each host, and with nothing known of its machine.
func LoadAnywhere(ctx context.Context, spec Spec) (*engine.States, []diag.Diagnostic) {
	store := NewCacheStore()
	defer store.Close()
	t, diags := Open(ctx, spec, store, nil)
	if t == nil {
		return nil, diags
	}
	names := t.Inventory.Names()
	if spec.Host != "" || names == nil {
		names = []string{spec.Host}
	}
	p := Packing{Private: spec.AgeKeys}
	for _, name := range names {
		p.Hosts = append(p.Hosts, t.Inventory.Named(name))
	}
	packed, more := t.Pack(ctx, store, p)
	diags = append(diags, more...)
	if packed == nil {
		return nil, diags
	}
	return packed.States, diags
}

// common returns the values that all hosts have alike. The others are unknown.
func common(all []engine.Inputs) engine.Inputs {
	shared := all[0]
	shared.Inventory = nil
	shared.Groups = nil
	index := map[string]int{}
	agreeing := map[string]int{}
	for _, inputs := range all {
		for _, entry := range inputs.Inventory {
			i, seen := index[entry.Name]
			if !seen {
				index[entry.Name] = len(shared.Inventory)
				shared.Inventory = append(shared.Inventory, entry)
			}
			if !seen || shared.Inventory[i].Value.RawEquals(entry.Value) {
				agreeing[entry.Name]++
			}
		}
	}
	for i := range shared.Inventory {
		if entry := &shared.Inventory[i]; agreeing[entry.Name] < len(all) {
			entry.Value = cty.DynamicVal
			entry.Literal = ""
		}
	}
	return shared
}

// checkEach checks every host's own values against the variables, and says each fault once.
func checkEach(states *engine.States, hosts []inventory.Host, inputs []engine.Inputs, said []diag.Diagnostic) (diags []diag.Diagnostic) {
	var whose [][]string
	for i, h := range hosts {
		for _, d := range states.CheckInputs(inputs[i]) {
			same := func(other diag.Diagnostic) bool { return other.Place == d.Place && other.Detail == d.Detail }
			if at := slices.IndexFunc(diags, same); at >= 0 {
				whose[at] = append(whose[at], h.Name)
			} else if d.Severity == diag.Error && !slices.ContainsFunc(said, same) {
				diags = append(diags, d)
				whose = append(whose, []string{h.Name})
			}
		}
	}
	for i := range diags {
		diags[i].Detail += fmt.Sprintf("\nThis is for %s.", strings.Join(whose[i], ", "))
	}
	return diags
}

// only leaves out the values that no variable takes, which are meant for other states.
func only(inputs engine.Inputs, variables []string) engine.Inputs {
	inputs.Inventory = slices.DeleteFunc(inputs.Inventory, func(e lang.Entry) bool { return !slices.Contains(variables, e.Name) })
	inputs.Environ = slices.DeleteFunc(slices.Clone(inputs.Environ), func(entry string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(entry, "TRUEUP_VAR_"), "=")
		return !slices.Contains(variables, name)
	})
	return inputs
}
