package push

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/input/sources"
	"trueup/internal/job"
	"trueup/internal/lang"
)

// newStore keeps fetched states in the user's cache. An old copy never stands in: whoever pushes is there to be told.
func newStore() *sources.Store {
	dir, err := os.UserCacheDir()
	return &sources.Store{Dir: filepath.Join(dir, "trueup", "sources", "v1"), ReadOnly: err != nil}
}

// prepare does all that comes before the first connection. There are no sessions if any diagnostic is an error.
func (p *pusher) prepare(ctx context.Context, store *sources.Store) ([]*session, []diag.Diagnostic) {
	tree, diags := job.Open(ctx, p.Spec, store, p.SSH.Identities)
	if tree == nil {
		return nil, diags
	}
	hosts, err := tree.Inventory.Select(p.Hosts, p.Limits)
	if err != nil {
		return nil, append(diags, diag.Failure("No hosts to push to", err)...)
	}
	requests, _, more := p.requests(ctx, store, tree, hosts)
	var sessions []*session
	for i, r := range requests {
		sessions = append(sessions, &session{pusher: p, host: hosts[i], request: r})
	}
	return sessions, append(diags, more...)
}

// requests checks the states once and each host's values, and returns what to send to each. After an error there are none.
func (p *pusher) requests(ctx context.Context, store *sources.Store, tree *job.Tree, hosts []inventory.Host) (all []request, _ *engine.States, diags []diag.Diagnostic) {
	if tree.Translation != nil {
		return nil, nil, diag.Failure("Cannot send user-data", errors.New("its translation depends on the machine; make states of it with trueup import cloud-config"))
	}
	inputs := make([]engine.Inputs, len(hosts))
	private := slices.Concat(tree.NotStates, p.Spec.AgeKeys, p.SSH.Identities)
	for i, h := range hosts {
		inputs[i] = tree.InputsFor(h)
		private = append(private, h.IdentityFile)
		if h.Name != "" && tree.Salt == nil {
			diags = append(diags, tree.Unknown(h)...)
		}
	}
	diags = append(diags, tree.Values.Diagnostics()...)
	if diag.HasErrors(diags) {
		return nil, nil, diags
	}
	if tree.Salt != nil {
		all, more := p.saltRequests(tree, hosts, private)
		return all, nil, append(diags, more...)
	}
	shared, states, more := p.check(ctx, store, tree, common(inputs), private)
	diags = append(diags, more...)
	if states == nil {
		return nil, nil, diags
	}
	diags = append(diags, checkEach(states, hosts, inputs, diags)...)
	if diag.HasErrors(diags) {
		return nil, nil, diags
	}
	for _, own := range inputs {
		shared.Inputs = only(own, states.Variables())
		all = append(all, shared)
	}
	return all, states, diags
}

// check gathers the files that travel, and loads the states from them with the facts unknown.
func (p *pusher) check(ctx context.Context, store *sources.Store, tree *job.Tree, inputs engine.Inputs, private []string) (request, *engine.States, []diag.Diagnostic) {
	b := newBundle(private)
	p.bundle = b
	if tree.Top != "" {
		b.checkouts = append(b.checkouts, tree.Top)
	}
	if err := b.addStates(tree.Path); err != nil {
		return request{}, nil, diag.Failure("No states to load", err)
	}
	modules := map[string]string{}
	src := tree.Source
	src.Inputs = inputs
	src.Files = b
	src.Elsewhere = b.elsewhere
	src.Locate = func(source, checksum string) (path string, err error) {
		path = source
		if lang.IsURL(source) {
			var top string
			path, top, err = store.Locate(ctx, source, checksum)
			if err != nil {
				return "", err
			}
			b.checkouts = append(b.checkouts, top)
			modules[moduleKey(source, checksum)] = path
		}
		return path, b.addModule(path)
	}
	states, diags := engine.Load(src)
	b.seal()
	for key, path := range modules {
		modules[key] = b.place(path)
	}
	return request{Entries: b.sorted, Parcel: Parcel{Path: b.place(tree.Path), Modules: modules}, Settings: p.Settings}, states, diags
}

// Check loads states as a push does, with nothing known of the machine that they are for.
func Check(ctx context.Context, spec job.Spec) (*engine.States, []diag.Diagnostic) {
	store := newStore()
	defer store.Close()
	tree, diags := job.Open(ctx, spec, store, nil)
	if tree == nil {
		return nil, diags
	}
	names := tree.Inventory.Names()
	if spec.Host != "" || names == nil {
		names = []string{spec.Host}
	}
	var hosts []inventory.Host
	for _, name := range names {
		hosts = append(hosts, tree.Inventory.Named(name))
	}
	_, states, more := (&pusher{Options: Options{Spec: spec}}).requests(ctx, store, tree, hosts)
	return states, append(diags, more...)
}

// common returns the values that all hosts have alike. The others are unknown.
func common(all []engine.Inputs) engine.Inputs {
	shared := all[0]
	shared.Inventory = nil
	shared.Groups = nil
	count := map[string]int{}
	for _, inputs := range all {
		for _, entry := range inputs.Inventory {
			if i := slices.IndexFunc(shared.Inventory, func(e lang.Entry) bool { return e.Name == entry.Name }); i < 0 {
				shared.Inventory = append(shared.Inventory, entry)
				count[entry.Name] = 1
			} else if shared.Inventory[i].Value.RawEquals(entry.Value) {
				count[entry.Name]++
			}
		}
	}
	for i, entry := range shared.Inventory {
		if count[entry.Name] < len(all) {
			shared.Inventory[i].Value, shared.Inventory[i].Literal = cty.DynamicVal, ""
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

// localPath turns a path as a target shows it into the one that the user knows.
func (p *pusher) localPath(path string) string {
	if rest, ok := strings.CutPrefix(path, "states/"); ok {
		path = filepath.Join(p.bundle.base, rest)
	}
	return strings.TrimPrefix(path, p.cwd+"/")
}
