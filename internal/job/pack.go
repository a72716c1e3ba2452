package job

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
	// Resources counts those that are known to be on for some host.
	Resources int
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
	// ForImage means that the states may yet be given other values. It sends a Salt tree's pillar along, since
	// an image has no host to render that for.
	ForImage bool
	// Targets, Tags and Exclude must each match something in the states of some host.
	Targets, Tags, Exclude []string
	// AskFacts is nil unless other hosts can be asked.
	AskFacts AskFacts

	// looksAhead also checks what other facts would turn on, and supposed are hosts that are only to be checked.
	looksAhead bool
	supposed   []inventory.Host
}

// NewCacheStore keeps fetched states in the user's cache, for a command that sends them elsewhere. An
// old copy never stands in, since the user is there to be told.
func NewCacheStore() *sources.Store {
	dir, err := os.UserCacheDir()
	return &sources.Store{Dir: filepath.Join(dir, "trueup", "sources", "v1"), ReadOnly: err != nil}
}

// Pack gathers the files that travel, and checks the states for each host. The result
// is nil if any diagnostic is an error.
func (t *Tree) Pack(ctx context.Context, store *sources.Store, p Packing) (*Packed, []diag.Diagnostic) {
	if t.Translation != nil {
		return nil, diag.Failure("Cannot send user-data",
			errors.New("its translation depends on the machine; make states of it with trueup import cloud-config"))
	}
	var diags []diag.Diagnostic
	hosts := make([]*checkedHost, len(p.Hosts))
	// A state may name a value command's file, unless the host would take that for states.
	ifNamed := slices.DeleteFunc(t.Inventory.CommandFiles(), func(path string) bool { return engine.IsStateFile(filepath.Base(path)) })
	private := slices.Clone(t.NotStates)
	for _, path := range ifNamed {
		if i := slices.Index(private, path); i >= 0 { // it stays if it is there for another reason too
			private = slices.Delete(private, i, i+1)
		}
	}
	private = append(private, p.Private...)
	for i, h := range p.Hosts {
		hosts[i] = t.newCheckedHost(h, p)
		private = append(private, h.IdentityFile)
		if h.Name != "" && t.Salt == nil {
			diags = append(diags, t.Unknown(h)...)
		}
	}
	var supposed []*checkedHost
	for _, h := range p.supposed {
		supposed = append(supposed, t.newSupposedHost(h))
	}
	diags = append(diags, t.Values.Diagnostics()...)
	if diag.HasErrors(diags) {
		return nil, diags
	}
	if t.Salt != nil {
		packed, more := t.packSalt(t.newBundle(private, ifNamed), p)
		return packed, append(diags, more...)
	}

	check := newFleetCheck(p, func(inputs engine.Inputs) (*packedStates, []diag.Diagnostic) {
		return t.packStates(ctx, store, t.newBundle(private, ifNamed), inputs)
	})
	shared, more := check.run(hosts, supposed)
	diags = append(diags, more...)
	if diag.HasErrors(diags) {
		return nil, diags
	}
	packed := &Packed{Bundle: shared.bundle, States: shared.states, Resources: len(check.addresses)}
	if p.looksAhead { // nothing is sent
		return packed, diags
	}
	var err error
	packed.Cargoes, err = t.cargoes(ctx, hosts, shared.states.Variables(), p.AskFacts)
	if err != nil {
		return nil, append(diags, diag.Failure("Cannot send the inventory", err)...)
	}
	return packed, diags
}

// cargoes adds to each host's files its values, and what it can read of the inventory and of other hosts' facts.
func (t *Tree) cargoes(ctx context.Context, hosts []*checkedHost, variables []string, ask AskFacts) ([]Cargo, error) {
	excerpts := engine.Excerpts{Fleet: t.fleet}
	if ask != nil {
		for _, h := range hosts {
			excerpts.Expect(h.needs)
		}
		excerpts.Answers = t.askAll(ctx, ask, excerpts.Questions())
	}
	cargoes := make([]Cargo, len(hosts))
	for i, h := range hosts {
		excerpt, err := excerpts.For(h.inputs.Self, h.needs)
		if err != nil {
			return nil, err
		}
		cargoes[i] = h.cargo
		cargoes[i].Parcel.Inputs = only(h.inputs, variables)
		cargoes[i].Parcel.Inputs.PullInventory = t.pullInventory(cargoes[i].Parcel.Inputs, true)
		cargoes[i].Parcel.Inputs.Excerpt = excerpt
		cargoes[i].Parcel.Whence = t.whenceFromHere(h.Host)
	}
	return cargoes, nil
}

func (t *Tree) newBundle(private, ifNamed []string) *bundle.Bundle {
	b := bundle.New(private)
	b.SendOnlyIfNamed(ifNamed)
	b.Withhold(t.Inventory.Dirs())
	if t.Top != "" {
		b.AddCheckout(t.Top)
	}
	return b
}

// packedStates is states that have loaded from a bundle with some inputs. The cargo has no values yet.
type packedStates struct {
	states *engine.States
	bundle *bundle.Bundle
	inputs engine.Inputs
	cargo  Cargo
}

// packStates loads the states from the bundle, which takes in each module as it is called, and each file
// as it is named. The result is nil if any diagnostic is an error.
func (t *Tree) packStates(ctx context.Context, store *sources.Store, b *bundle.Bundle, inputs engine.Inputs) (*packedStates, []diag.Diagnostic) {
	if err := b.AddStates(t.Path); err != nil {
		return nil, diag.Failure("No states to load", err)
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
		return nil, diags
	}
	b.NeedSpelledOut(t.dir())
	loadAgain, err := b.Settle()
	if err != nil {
		return nil, diag.Failure("Cannot send the states", err)
	}
	if loadAgain {
		states, diags = engine.Load(src)
	}
	if states == nil {
		return nil, diags
	}
	entries := b.Seal()
	for key, path := range modules {
		modules[key] = b.Place(path)
	}
	cargo := Cargo{Entries: entries, Parcel: Parcel{Path: b.Place(t.Path), Modules: modules, Left: b.Left()}}
	return &packedStates{states: states, bundle: b, inputs: inputs, cargo: cargo}, diags
}

// packSalt packs a Salt tree, which only its target can render.
func (t *Tree) packSalt(b *bundle.Bundle, p Packing) (*Packed, []diag.Diagnostic) {
	sent := *t.Salt
	roots, pillarRoots := sent.AllRoots()
	if !p.ForImage {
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

// CheckAnywhere checks states as a push does: for each host, and with nothing known of its machine. It also
// looks into what other facts would turn on, and a group that has no host yet. It returns how many resources
// are known to be on for some host.
func CheckAnywhere(ctx context.Context, spec Spec, needsInventory bool) (int, []diag.Diagnostic) {
	store := NewCacheStore()
	defer store.Close()
	t, diags := Open(ctx, spec, store, nil)
	if t == nil {
		return 0, diags
	}
	if needsInventory && t.Inventory.Path == "" {
		return 0, diag.Failure("No inventory", errors.New("there is none to take the hosts from; give --inventory, or keep an "+inventory.DefaultName+" among the states"))
	}
	count, more := t.checkAnywhere(ctx, spec, store)
	return count, append(diags, more...)
}

func (t *Tree) checkAnywhere(ctx context.Context, spec Spec, store *sources.Store) (int, []diag.Diagnostic) {
	p := Packing{Hosts: t.Inventory.All(), Private: spec.AgeKeys, looksAhead: true}
	if spec.Host != "" || len(p.Hosts) == 0 {
		h, err := t.Inventory.Lookup(spec.Host)
		if err != nil {
			return 0, diag.Failure("Cannot tell which host this is", err)
		}
		h.IsSupposed = spec.Host == ""
		p.Hosts = []inventory.Host{h}
	}
	for _, group := range t.Inventory.Groups() {
		if spec.Host == "" && len(group.Hosts) == 0 {
			p.supposed = append(p.supposed, t.Inventory.Supposed(group.Name))
		}
	}
	packed, diags := t.Pack(ctx, store, p)
	if packed == nil {
		return 0, diags
	}
	return packed.Resources, diags
}

// only leaves out the inventory's hosts, and the values that no variable takes, which are meant for other states.
func only(inputs engine.Inputs, variables []string) engine.Inputs {
	inputs.Fleet = nil
	inputs.IsOneHost = false
	inputs.Inventory = slices.DeleteFunc(inputs.Inventory, func(e lang.Entry) bool { return !slices.Contains(variables, e.Name) })
	inputs.Environ = slices.DeleteFunc(slices.Clone(inputs.Environ), func(entry string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(entry, "TRUEUP_VAR_"), "=")
		return !slices.Contains(variables, name)
	})
	return inputs
}
