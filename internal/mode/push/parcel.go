package push

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/engine"
	"trueup/internal/compat/hclgen"
	"trueup/internal/compat/salt"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/job"
	"trueup/internal/lang"
)

// Parcel is how to load states that have travelled. Its JSON is a stored format.
type Parcel struct {
	// Path is the root module's, and Modules has the place of each source that is a URL.
	Path    string            `json:"path"`
	Modules map[string]string `json:"modules"`
	Inputs  engine.Inputs     `json:"inputs"`
	// Salt is set in the place of all those for a tree of Salt's.
	Salt *salt.Tree `json:"salt,omitempty"`
}

// Translate makes states of a Salt tree whose files have been put in tree, and gives src their path.
// For a parcel that has none, it does nothing.
func (p Parcel) Translate(ctx context.Context, tree string, src *engine.Source) (*hclgen.States, []diag.Diagnostic) {
	if p.Salt == nil {
		return nil, nil
	}
	here := *p.Salt
	for _, roots := range []*[]string{&here.Roots, &here.PillarRoots} {
		*roots = slices.Clone(*roots)
		for i, root := range *roots {
			(*roots)[i] = filepath.Join(tree, root)
		}
	}
	src.Path = filepath.Join(tree, "translated")
	return job.TranslateSalt(ctx, here, *src)
}

// Source returns the states, whose files have been put in tree.
func (p Parcel) Source(tree string) engine.Source {
	src := job.NewSource(filepath.Join(tree, p.Path))
	src.Inputs = p.Inputs
	src.Locate = func(source, checksum string) (string, error) {
		if place, sent := p.Modules[moduleKey(source, checksum)]; sent {
			return filepath.Join(tree, place), nil
		}
		if lang.IsURL(source) || !within(source, tree) {
			return "", errors.New("it has not travelled with the states; name a module by a relative path")
		}
		return source, nil
	}
	return src
}

// Without returns the parcel with no values for the named variables, which a run will then not know.
func (p Parcel) Without(names []string) Parcel {
	named := func(e lang.Entry) bool { return slices.Contains(names, e.Name) }
	sets := func(pair string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(pair, "TRUEUP_VAR_"), "=")
		return slices.Contains(names, name)
	}
	in := &p.Inputs
	in.Inventory = slices.DeleteFunc(slices.Clone(in.Inventory), named)
	in.Values = slices.DeleteFunc(slices.Clone(in.Values), named)
	in.Environ = slices.DeleteFunc(slices.Clone(in.Environ), sets)
	in.Pairs = slices.DeleteFunc(slices.Clone(in.Pairs), sets)
	in.Secret = nil
	in.Withheld = names
	in.Name = ""
	return p
}

// Pack checks states as a push does, with the values of spec.Host or else of no host, and returns a
// function that writes them whole for Unpack. That is nil if any diagnostic is an error. The
// variables in secret are made sensitive.
func Pack(ctx context.Context, spec job.Spec, secret []string) (func(io.Writer) error, []diag.Diagnostic) {
	store := newStore()
	defer store.Close()
	tree, diags := job.Open(ctx, spec, store, nil)
	if tree == nil {
		return nil, diags
	}
	if spec.Host != "" && tree.Inventory.Path == "" {
		_, diags = tree.Identify(spec.Host)
		return nil, diags
	}
	tree.Inputs.Secret = secret
	requests, _, more := (&pusher{Options: Options{Spec: spec}, packing: true}).requests(ctx, store, tree, []inventory.Host{tree.Inventory.Named(spec.Host)})
	diags = append(diags, more...)
	if requests == nil {
		return nil, diags
	}
	return func(w io.Writer) error {
		r := requests[0]
		large := map[*entry]bool{}
		for _, e := range r.Entries {
			large[e] = e.SHA256 != ""
			e.SHA256 = ""
		}
		err := json.NewEncoder(w).Encode(message{Hello: &hello{Protocol: protocolVersion}, Request: &r})
		for _, e := range r.Entries {
			if err == nil && large[e] {
				err = copyFile(w, e)
			} else if err == nil {
				_, err = w.Write(e.data)
			}
		}
		return err
	}, diags
}

func copyFile(w io.Writer, e *entry) error {
	f, err := os.Open(e.local)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.CopyN(w, f, e.Size); err != nil {
		return fmt.Errorf("read %s: %w", e.local, err)
	}
	return nil
}

// Unpack puts the files that Pack wrote in the empty directory tree.
func Unpack(r io.Reader, tree string) (Parcel, error) {
	in := newListener(r)
	m, err := in.next()
	if err != nil {
		return Parcel{}, err
	}
	if m.Request == nil || m.Hello == nil || m.Hello.Protocol != protocolVersion {
		return Parcel{}, errors.New("they were packed by another release of trueup")
	}
	return m.Request.Parcel, (&landing{tree: tree}).receive(m.Request.Entries, in, func([]string) {})
}
