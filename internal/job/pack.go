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
	Bundle *bundle.Bundle
	// Cargoes has one for each host.
	Cargoes []Cargo
	// States are as they load with nothing known of the machine. A Salt tree has none.
	States *engine.States
}

// Cargo is what one host is sent.
type Cargo struct {
	Entries []*bundle.Entry
	Parcel  Parcel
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
	if t.Salt != nil {
		packed, more := t.packSalt(t.newBundle(private), p)
		return packed, append(diags, more...)
	}

	b := t.newBundle(private)
	alike := common(inputs)
	states, shared, more := t.packStates(ctx, store, b, alike)
	diags = append(diags, more...)
	if states == nil {
		return nil, diags
	}
	diags = append(diags, checkEach(states, p.Hosts, inputs, diags)...)
	if diag.HasErrors(diags) {
		return nil, diags
	}
	packed := &Packed{Bundle: b, States: states}
	for i, own := range inputs {
		cargo := shared
		if mayNameMore(b, own, alike) {
			// A fault that shows only with this host's values is for that host to report.
			if loaded, more, _ := t.packStates(ctx, store, t.newBundle(private), own); loaded != nil {
				cargo = more
			}
		}
		cargo.Parcel.Inputs = only(own, states.Variables())
		cargo.Parcel.Whence = t.whenceFromHere(p.Hosts[i])
		packed.Cargoes = append(packed.Cargoes, cargo)
	}
	return packed, diags
}

func (t *Tree) newBundle(private []string) *bundle.Bundle {
	b := bundle.New(private)
	if t.Top != "" {
		b.AddCheckout(t.Top)
	}
	return b
}

// mayNameMore reports whether a host has a value of its own that may name something which b leaves behind.
func mayNameMore(b *bundle.Bundle, own, alike engine.Inputs) bool {
	for _, entry := range own.Inventory {
		isAlike := func(e lang.Entry) bool { return e.Name == entry.Name && e.Value.IsKnown() }
		if slices.ContainsFunc(alike.Inventory, isAlike) {
			continue
		}
		plain, _ := entry.Value.UnmarkDeep()
		for _, part := range cty.DeepValues(plain) {
			if part.Type() == cty.String && part.IsKnown() && !part.IsNull() && b.MayName(filepath.Base(part.AsString())) {
				return true
			}
		}
	}
	return false
}

// packStates loads the states from the bundle, which takes in each module as it is called, and each file
// as it is named. The cargo has no values yet. The states are nil if any diagnostic is an error.
func (t *Tree) packStates(ctx context.Context, store *sources.Store, b *bundle.Bundle, inputs engine.Inputs) (*engine.States, Cargo, []diag.Diagnostic) {
	if err := b.AddStates(t.Path); err != nil {
		return nil, Cargo{}, diag.Failure("No states to load", err)
	}
	modules := map[string]string{}
	src := t.Source
	src.Inputs = inputs
	src.Files = b
	src.Travel = b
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
		return nil, Cargo{}, diags
	}
	b.NeedSpelledOut(t.dir())
	loadAgain, err := b.Settle()
	if err != nil {
		return nil, Cargo{}, diag.Failure("Cannot send the states", err)
	}
	if loadAgain {
		states, diags = engine.Load(src)
	}
	entries := b.Seal()
	for key, path := range modules {
		modules[key] = b.Place(path)
	}
	return states, Cargo{Entries: entries, Parcel: Parcel{Path: b.Place(t.Path), Modules: modules, Left: b.Left()}}, diags
}

// packSalt packs a Salt tree, which only its target can render.
func (t *Tree) packSalt(b *bundle.Bundle, p Packing) (*Packed, []diag.Diagnostic) {
	sent := *t.Salt
	roots, pillarRoots := sent.AllRoots()
	if !p.WithPillar {
		for _, root := range roots {
			if slices.ContainsFunc(pillarRoots, func(pillar string) bool { return lang.Within(root, pillar) }) {
				return nil, diag.Failure("Cannot send the states", errors.New(root+" lies within a pillar root, which no host may see whole"))
			}
		}
		b.Withhold(append(pillarRoots, sent.KeyDir()))
		sent.PillarRoots = nil
		sent.PillarEnvironments = nil
		pillarRoots = nil
		sent.Pillar = ""
	}
	for _, root := range slices.Concat(roots, pillarRoots) {
		if err := b.AddStates(root); err != nil {
			return nil, diag.Failure("No states to load", err)
		}
	}
	for _, name := range sent.SLS {
		b.NeedSLS(roots, name)
	}
	b.NeedNamedBySalt(roots)
	b.NeedNamedBySalt(pillarRoots)
	if _, err := b.Settle(); err != nil {
		return nil, diag.Failure("Cannot send the states", err)
	}
	packed := &Packed{Bundle: b}
	entries := b.Seal()
	left := b.Left()
	sent.MapRoots(b.Place, b.Place)
	sent.ConfigDir = salt.DefaultConfigDir
	for _, h := range p.Hosts {
		own := sent
		own.ID = cmp.Or(own.ID, h.Name)
		packed.Cargoes = append(packed.Cargoes, Cargo{Entries: entries, Parcel: Parcel{Salt: &own, Left: left, Whence: t.whenceFromHere(h)}})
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
			entry.AsTyped = cty.NilVal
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
