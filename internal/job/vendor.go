package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/input/sources"
	"trueup/internal/lang"
	"trueup/internal/statedir"
)

// VendoredName is the file at the top of a directory that Vendor has filled. A run takes it as its PATH.
const VendoredName = "trueup-vendored.json"

// vendored says what is where in such a directory. It is a stored format.
type vendored struct {
	statedir.Header
	// Name takes the place of the states' own.
	Name string `json:"name"`
	// Path is the root module's, and Modules has the place of each source that is a URL.
	Path    string            `json:"path"`
	Modules map[string]string `json:"modules,omitempty"`
	// Revision is the commit or the checksum, if the states themselves were fetched.
	Revision string `json:"revision,omitempty"`
}

// Vendor checks states for any machine, and copies them into a new directory with all the modules that they
// fetch. Machines that are given that need no access to the sources, and all run the same. It decrypts nothing.
func Vendor(ctx context.Context, spec Spec, name, out string) []diag.Diagnostic {
	store := NewCacheStore()
	defer store.Close()
	located := map[string]sources.Located{}
	store.Note = func(l sources.Located) { located[moduleKey(l.Source, l.Checksum)] = l }
	spec.NoSecrets = true
	t, diags := Open(ctx, spec, store, nil)
	if t == nil {
		return diags
	}
	t.SetName = name
	_, more := t.checkAnywhere(ctx, spec, store)
	diags = append(diags, more...)
	if diag.HasErrors(diags) {
		return diags
	}
	v := &vendored{Name: name, Modules: map[string]string{}}
	var notes event.Report
	store.Describe(&notes)
	if t.Top != "" {
		v.Revision = notes.Sources[0].Revision
	}
	if err := v.fill(out, t, located); err != nil {
		return append(diags, diag.Failure("Cannot copy the states", err)...)
	}
	return diags
}

func (v *vendored) fill(out string, t *Tree, located map[string]sources.Located) (err error) {
	if err := os.Mkdir(out, 0o755); err != nil {
		return err
	}
	places := map[string]string{}
	place := func(path, top string) (string, error) {
		if places[top] == "" {
			places[top] = strconv.Itoa(len(places))
			if err := os.CopyFS(filepath.Join(out, places[top]), os.DirFS(top)); err != nil {
				return "", err
			}
		}
		within, err := filepath.Rel(top, path)
		return filepath.Join(places[top], within), err
	}
	top := t.Top
	if top == "" {
		top = t.dir()
	}
	v.Path, err = place(t.Path, top)
	for _, key := range slices.Sorted(maps.Keys(located)) {
		if l := located[key]; err == nil {
			v.Modules[key], err = place(l.Path, l.Top)
		}
	}
	if err != nil {
		return err
	}
	return statedir.Publish(filepath.Join(out, VendoredName), v)
}

// openVendored makes a tree of the directory whose VendoredName is at path.
func (t *Tree) openVendored(path string) error {
	var v vendored
	if found, err := statedir.Read(path, &v); !found {
		return errors.Join(err, fmt.Errorf("%s cannot be read", path))
	}
	t.Top = filepath.Dir(path)
	t.Checkout = t.Top
	t.MoveStateDir = t.keepOutOfCheckout
	t.Path = filepath.Join(t.Top, v.Path)
	t.Name = v.Name
	t.SetName = v.Name
	t.Locate = func(source, checksum string) (string, error) {
		if place, ok := v.Modules[moduleKey(source, checksum)]; ok {
			return filepath.Join(t.Top, place), nil
		}
		if lang.IsURL(source) {
			return "", errors.New("it was not fetched along with the states")
		}
		return source, nil
	}
	return nil
}
