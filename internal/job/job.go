// Package job is a run as the command line words it. It fetches the states, finds this machine's
// values and decrypts them, has the engine run, and keeps what must be kept of the outcome.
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

	"trueup/engine"
	"trueup/internal/compat/ansible"
	"trueup/internal/compat/salt"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/input/inventory"
	"trueup/internal/input/secret"
	"trueup/internal/input/sources"
	"trueup/internal/lang"
	"trueup/internal/statedir"
	"trueup/modules"
	"trueup/states"
)

// Spec says which states to load, and with what values. Its JSON is a stored format.
type Spec struct {
	// Path is a directory, a file or a URL. Checksum is for the URL of an archive.
	Path     string `json:"path"`
	Checksum string `json:"checksum,omitempty"`
	// SignedBy are public keys, or files of them. With any, Path is a git URL whose commit one of them has signed.
	SignedBy []string `json:"signed_by,omitempty"`
	// Environ holds the environment's TRUEUP_VAR_ entries.
	Environ   []string `json:"environ"`
	VarFiles  []string `json:"var_files"`
	Vars      []string `json:"vars"`
	Inventory string   `json:"inventory,omitempty"`
	// Host is this machine's name in the inventory, if not its host name.
	Host    string   `json:"host,omitempty"`
	AgeKeys []string `json:"age_keys,omitempty"`
	// NoSecrets leaves encrypted files unopened. It is only for a check.
	NoSecrets bool `json:"-"`
	// Salt is set if Path is a file root of Salt's, which comes before any others that this has.
	Salt *salt.Tree `json:"salt,omitempty"`
}

// Environ returns the entries of this process's environment that give values to variables.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, "TRUEUP_VAR_") })
}

// Tree is states that have been found or fetched, with their inventory and the values for any host.
type Tree struct {
	States
	// Top is the top of the checkout that the states are in, if they were fetched.
	Top       string
	Inventory *inventory.Inventory
	Values    *inventory.Reader
	// Salt is set for a tree of Salt's, which Open does not translate.
	Salt *salt.Tree

	// fleet is nil if there is no inventory.
	fleet *engine.Fleet
	// place and isOneFile are as for engine.Whence.
	place     string
	isOneFile bool
	kept      keptInventory
}

// NewSource returns the source for states at a path, with all the types and built-in modules.
func NewSource(path string) engine.Source {
	return engine.Source{Path: path, Types: states.Types(), Builtin: modules.Files(), Afterwards: states.AfterUndo}
}

// Open fetches the states if need be, and reads the inventory and the files of values. spareKeys are
// tried for decryption after the usual ones. The Tree is nil if any diagnostic is an error.
func Open(ctx context.Context, spec Spec, store *sources.Store, spareKeys []string) (*Tree, []diag.Diagnostic) {
	t, err := locate(ctx, spec, store)
	if err != nil {
		return nil, diag.Failure("No states to load", err)
	}
	var diags []diag.Diagnostic
	if spec.Salt != nil {
		diags = t.openSalt(spec)
	} else {
		diags = t.translate(ctx, spec, store)
	}
	if diag.HasErrors(diags) {
		return nil, diags
	}
	diags = append(diags, t.readValues(ctx, spec, spareKeys)...)
	t.place = placeOf(spec)
	t.isOneFile = t.hasSiblings()
	if diag.HasErrors(diags) {
		return nil, diags
	}
	return t, diags
}

// locate finds the states, and has the store fetch those that a URL names, now or as they are loaded.
func locate(ctx context.Context, spec Spec, store *sources.Store) (t *Tree, err error) {
	t = &Tree{States: States{Source: NewSource(spec.Path)}, Inventory: &inventory.Inventory{}}
	t.Locate = func(source, checksum string) (string, error) {
		if !lang.IsURL(source) {
			return source, nil
		}
		path, _, err := store.Locate(ctx, source, checksum)
		return path, err
	}
	if lang.IsURL(spec.Path) {
		if len(spec.SignedBy) > 0 {
			t.Path, t.Top, err = store.LocateSigned(ctx, spec.Path, spec.Checksum, spec.SignedBy)
		} else {
			t.Path, t.Top, err = store.Locate(ctx, spec.Path, spec.Checksum)
		}
		t.Checkout = t.Top
		t.MoveStateDir = t.keepOutOfCheckout
		return t, err
	}
	if len(spec.SignedBy) > 0 {
		return nil, errors.New("--signed-by is for a git URL, and this is a path; for a repository here, give file:// and its absolute path")
	}
	if spec.Checksum != "" {
		return nil, errors.New("--checksum is for the URL of an archive, and this is a path")
	}
	t.Path, err = filepath.Abs(spec.Path)
	t.Name = t.Path // also once they are translated
	if err == nil && filepath.Base(t.Path) == VendoredName {
		err = t.openVendored(t.Path)
	}
	return t, err
}

// keepOutOfCheckout passes over a state_dir among fetched states, which the next revision would
// replace. One that already has a journal in it is used for as long as it lasts.
func (t *Tree) keepOutOfCheckout(declared string) string {
	if lang.Within(declared, t.Top) && !statedir.Dir(declared).HasRun() {
		return ""
	}
	return declared
}

// readValues reads the inventory and the files of values, none of which are then taken for states.
func (t *Tree) readValues(ctx context.Context, spec Spec, spareKeys []string) []diag.Diagnostic {
	t.Values = inventory.NewReader(&secret.Keyring{Files: spec.AgeKeys, Spare: spareKeys})
	t.Values.NoSecrets = spec.NoSecrets
	t.Values.Context = ctx
	t.Values.Format = ansible.Format{}
	own := filepath.Join(t.dir(), inventory.DefaultName)
	t.kept = t.readKeptInventory(spec)
	if spec.Inventory != "" {
		t.Inventory = t.Values.Inventory(t.find(spec.Inventory))
	} else if kept := t.findKeptInventory(own); kept != "" {
		t.Inventory = t.Values.Inventory(kept)
	} else if exists(own) {
		t.Inventory = t.Values.Inventory(own)
	}
	t.NotStates = slices.Concat(t.Inventory.Files(), t.Inventory.CommandFiles(), []string{own})
	if t.Inventory.Path != own { // one that is passed over still names files that are no states
		t.NotStates = append(t.NotStates, t.ownInventoryFiles()...)
	}
	if inv := t.Inventory; inv.Path != "" {
		t.fleet = engine.NewFleet(func() ([]engine.Member, []string) { return membersOf(inv) })
	}
	t.Inputs = engine.Inputs{Environ: spec.Environ, Pairs: spec.Vars}
	for _, file := range spec.VarFiles {
		path := t.find(file)
		t.Inputs.Values = append(t.Inputs.Values, t.Values.Values(path)...)
		t.NotStates = append(t.NotStates, path)
	}
	diags := t.Values.Diagnostics()
	for _, name := range []string{"inventory.json", "inventory.ini", "inventory.yaml", "inventory.yml", "inventory"} {
		if t.Inventory.Path == "" && exists(filepath.Join(t.dir(), name)) {
			diags = append(diags, diag.Diagnostic{
				Severity: diag.Warning,
				Summary:  name + " is not used",
				Detail:   "Only " + inventory.DefaultName + " counts without --inventory.",
			})
		}
	}
	return diags
}

// ownInventoryFiles lists the inventory among the states and the files that it names, without reading their values.
func (t *Tree) ownInventoryFiles() []string {
	own := filepath.Join(t.dir(), inventory.DefaultName)
	inv := inventory.NewReader(nil).Inventory(own)
	return slices.Concat(inv.Files(), inv.CommandFiles(), []string{own})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// dir is the directory of the root module.
func (t *Tree) dir() string {
	if info, err := os.Stat(t.Path); err == nil && !info.IsDir() {
		return filepath.Dir(t.Path)
	}
	return t.Path
}

// find makes a file's path absolute. Fetched states are looked in first, since nobody knows where they will be.
func (t *Tree) find(path string) string {
	if t.Top != "" && !filepath.IsAbs(path) && exists(filepath.Join(t.dir(), path)) {
		return filepath.Join(t.dir(), path)
	}
	abs, _ := filepath.Abs(path) // without a working directory, the read fails
	return cmp.Or(abs, path)
}

// InputsFor returns the values for one host. Faults in its files are left in t.Values.
func (t *Tree) InputsFor(h inventory.Host) engine.Inputs {
	inputs := t.Inputs
	inputs.Inventory = inventory.Merge(t.Values.Layers(h))
	inputs.Groups = h.Groups
	inputs.Self = memberOf(h)
	inputs.Fleet = t.fleet
	inputs.IsIncomplete = t.Values.HasUnopened(h)
	if h.Listed {
		inputs.Name = h.Listing
	}
	return inputs
}

// Identify returns the inventory's host of the given name, or for "" the one that this machine is.
func (t *Tree) Identify(name string) (inventory.Host, []diag.Diagnostic) {
	hasInventory := t.Inventory.Path != ""
	if name != "" && !hasInventory {
		return inventory.Host{}, diag.Failure("No inventory",
			fmt.Errorf("there is none to look %s up in; give --inventory, or keep an %s among the states", name, inventory.DefaultName))
	}
	names := []string{name}
	if name == "" && hasInventory {
		names = t.ownNames()
	}
	h, err := t.Inventory.Here(names...)
	if err != nil {
		return inventory.Host{}, diag.Failure("Cannot tell which host this is", fmt.Errorf("--host: %w", err))
	}
	return h, t.Unknown(h)
}

// ownNames lists the names under which the inventory may have this machine, the best first.
func (t *Tree) ownNames() (names []string) {
	// This is the name that a push knew the machine by, which builtin/pull has kept.
	if pushedAs := os.Getenv("TRUEUP_INVENTORY_NAME"); t.Inventory.Named(pushedAs).Listed {
		names = append(names, pushedAs)
	}
	for _, fact := range []string{"hostname", "fqdn"} {
		value, _ := engine.Facts(fact) // a machine with no name is warned of as unknown
		names = append(names, strings.Trim(string(value), `"`))
	}
	return names
}

// Unknown warns of a host that gets only the top level's values from an inventory that has more.
func (t *Tree) Unknown(h inventory.Host) []diag.Diagnostic {
	if t.Inventory.Knows(h) {
		return nil
	}
	return []diag.Diagnostic{{
		Severity: diag.Warning, Summary: "The inventory does not know " + h.Name,
		Detail: "It has no such host and no group that matches, so only its top level counts." + diag.Suggest(h.Name, t.Inventory.Names()),
	}}
}

// Here is Open, with the values for this machine. The Tree is nil if any diagnostic is an error.
func Here(ctx context.Context, spec Spec, store *sources.Store) (*Tree, []diag.Diagnostic) {
	t, diags := Open(ctx, spec, store, nil)
	if t == nil {
		return nil, diags
	}
	if t.Salt != nil {
		t.Whence = engine.Whence{Place: t.place}
		dir, err := store.Scratch()
		if err != nil {
			return nil, diag.Failure("Cannot write the translation", err)
		}
		t.Path = filepath.Join(dir, "translated")
		t.Translation, diags = TranslateSalt(ctx, *t.Salt, t.Source)
		if t.Translation == nil {
			return nil, diags
		}
		return t, diags
	}
	h, unknown := t.Identify(spec.Host)
	t.Inputs = t.InputsFor(h)
	t.Inputs.PullInventory = t.pullInventory(t.Inputs, false)
	t.Whence = t.whence(h)
	diags = slices.Concat(diags, unknown, t.checkKeptInventory(h), t.Values.Diagnostics())
	if diag.HasErrors(diags) {
		return nil, diags
	}
	return t, diags
}

// NewStore returns the store of fetched states for a --state-dir, which may be "". A state_dir among
// the states has no say, since they cannot be read before they are fetched.
func NewStore(flag string, readOnly bool) *sources.Store {
	dir, err := statedir.Choice{Flag: flag}.Resolve()
	prepare := dir.MakePrivate
	if err != nil { // which matters only if there is anything to fetch
		prepare = func() error { return err }
	}
	return &sources.Store{Dir: dir.Path(statedir.Sources, "v1"), ReadOnly: readOnly, FallBack: true, Prepare: prepare}
}

// Load checks the states for this machine, and runs nothing. They are nil if any diagnostic is an error.
func Load(ctx context.Context, spec Spec) (*engine.States, []diag.Diagnostic) {
	store := NewStore("", true)
	defer store.Close()
	t, diags := Here(ctx, spec, store)
	if t == nil {
		return nil, diags
	}
	loaded, more := t.Load()
	notes := event.Report{Diagnostics: append(diags, more...)}
	store.Describe(&notes)
	return loaded, notes.Diagnostics
}
