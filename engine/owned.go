package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/engine/internal/run"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

func owningOf(src Source, h *host.Reader) run.Owning {
	return run.Owning{
		Whence: src.Whence,
		Reload: func(facts map[string]json.RawMessage) *graph.Graph {
			opts, _ := src.options(h) // they have loaded once
			opts.Facts = facts
			if states, _ := build(opts, ""); states != nil {
				return states.graph
			}
			return nil
		},
		LoadWatcher: func(watcher resource.Declaration) (*config.Config, *graph.Graph) {
			if states, _ := loadWatchers(src.Afterwards([]resource.Declaration{watcher}), src.Types, h); states != nil {
				return states.config, states.graph
			}
			return nil, nil
		},
	}
}

// loadWatchers makes states of resources that a record has kept.
func loadWatchers(watchers []resource.Declaration, types []*resource.Type, h *host.Reader) (*States, []diag.Diagnostic) {
	declared := append([]resource.Declaration{}, watchers...)
	return build(config.Options{Path: "/watchers.hcl", Declarations: declared, Files: os.DirFS("/"), Types: types, Host: h}, "")
}

// Possession is one set's hold on a thing. Its JSON is a public interface.
type Possession struct {
	// States is the set's name, or else its place.
	States string `json:"states"`
	// Address, File and Line are those of the block that last declared it.
	Address string `json:"address"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Thing   string `json:"thing"`
	// Path is the file or directory that the thing is, or is in.
	Path       string              `json:"path,omitempty"`
	Provenance resource.Provenance `json:"provenance"`
	// Declared is false for an orphan, and Kept true for what is never pruned.
	Declared bool `json:"declared"`
	Kept     bool `json:"kept"`

	thing resource.Thing
	order int
	// isTree means that all below its path is part of it.
	isTree bool
}

// Owned lists what the sets of states manage, each in the order of its run.
func Owned(dir statedir.Dir) ([]Possession, error) {
	h := host.NewReader()
	defer h.Close()
	j, err := journal.Peek(dir, h)
	if err != nil {
		return nil, err
	}
	register, err := j.Register()
	if err != nil {
		return nil, err
	}
	return possessions(register), nil
}

// OwnedAt is Owned for just an absolute path, which something must manage, or with "" for everything.
func OwnedAt(dir statedir.Dir, path string) ([]Possession, error) {
	owned, err := Owned(dir)
	if err != nil || path == "" {
		return owned, err
	}
	owned = At(owned, filepath.Clean(path))
	if len(owned) == 0 {
		return nil, fmt.Errorf("no block manages %s, as far as the runs in %s go", path, dir)
	}
	return owned, nil
}

func possessions(register *journal.Register) []Possession {
	all := []Possession{}
	for _, o := range register.All() {
		for _, hold := range o.Holds {
			p := Possession{
				States: hold.Set, Address: hold.Address, File: hold.File, Line: hold.Line, Thing: o.Name(), Path: o.Thing.Path,
				Provenance: o.Provenance, Declared: hold.Dropped == "", Kept: hold.Keep || o.Disowned,
				thing: o.Thing, order: hold.Order, isTree: !o.IsPath(),
			}
			if o.IsPath() {
				p.Path = o.Thing.Name
			}
			all = append(all, p)
		}
	}
	slices.SortStableFunc(all, func(a, b Possession) int {
		return cmp.Or(cmp.Compare(a.States, b.States), cmp.Compare(a.order, b.order))
	})
	return all
}

// At returns those that are a path or are in it, under any of its names, or that it is part of.
func At(all []Possession, path string) []Possession {
	h := host.NewReader()
	defer h.Close()
	names := []string{path}
	if dir, err := h.RealDir(filepath.Dir(path)); err == nil {
		names = append(names, filepath.Join(dir, filepath.Base(path)))
	}
	if target, err := h.RealPath(path); err == nil {
		names = append(names, target)
	}
	return slices.DeleteFunc(slices.Clone(all), func(p Possession) bool {
		isIt := func(name string) bool {
			return name == p.Path || (p.isTree && p.Path != "" && lang.Within(name, p.Path))
		}
		return !slices.ContainsFunc(names, isIt)
	})
}

// Disowning says what to leave for good.
type Disowning struct {
	// What are the addresses of resources or modules, and absolute paths.
	What []string
	// States limits those to one set. With nothing else, all that is known of that set is dropped.
	States string
}

// Disown has things left as they are, whatever the states go on to say, and returns them.
func Disown(ctx context.Context, dir statedir.Dir, d Disowning) (_ []Possession, err error) {
	// This comes before the lock, which would make a state directory where there is none.
	known, err := Owned(dir)
	if err != nil {
		return nil, err
	}
	if _, err := d.pick(known); err != nil {
		return nil, err
	}
	h := host.NewReader()
	defer h.Close()
	j, err := journal.Open(ctx, dir, h, "disown")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	register, err := j.Register()
	if err != nil {
		return nil, err
	}
	picked, err := d.pick(possessions(register))
	if err != nil {
		return nil, err
	}
	if d.What == nil {
		return picked, register.EndSet(d.States, "")
	}
	for _, p := range picked {
		o, _ := register.Get(p.thing)
		o.Disowned = true
		if p.Declared {
			err = register.Put(o)
		} else {
			err = register.Release(o, p.States)
		}
		if err != nil {
			return nil, err
		}
	}
	return picked, nil
}

func (d Disowning) pick(all []Possession) (picked []Possession, _ error) {
	if d.States != "" {
		sets := namesOf(all, func(p Possession) string { return p.States })
		all = slices.DeleteFunc(all, func(p Possession) bool { return p.States != d.States })
		if len(all) == 0 {
			return nil, fmt.Errorf("no states called %s own anything here; trueup owned lists those that do.%s", d.States, diag.Suggest(d.States, sets))
		}
	}
	if d.What == nil {
		return all, nil
	}
	for _, what := range d.What {
		found := slices.DeleteFunc(slices.Clone(all), func(p Possession) bool { return !config.IsWithin(p.Address, what) })
		if filepath.IsAbs(what) {
			found = At(all, filepath.Clean(what))
		}
		switch sets := namesOf(found, func(p Possession) string { return p.States }); {
		case len(found) == 0:
			addresses := namesOf(all, func(p Possession) string { return p.Address })
			return nil, fmt.Errorf("nothing is owned at %s; trueup owned lists what is.%s", what, diag.Suggest(what, addresses))
		case len(sets) > 1 && !filepath.IsAbs(what):
			return nil, fmt.Errorf("both %s and %s have a %s; say which with --states", sets[0], sets[1], what)
		}
		picked = append(picked, found...)
	}
	return picked, nil
}

func namesOf(all []Possession, name func(Possession) string) []string {
	names := map[string]bool{}
	for _, p := range all {
		names[name(p)] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// SealRecord drops from the record of what is owned all that a sealed image must not keep.
func SealRecord(dir statedir.Dir) error { return journal.SealRecord(dir) }
