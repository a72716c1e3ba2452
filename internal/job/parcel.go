package job

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"trueup/engine"
	"trueup/internal/compat/hclgen"
	"trueup/internal/compat/salt"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/input/bundle"
	"trueup/internal/lang"
)

// Parcel is how to load states that have travelled. Its JSON is a stored format.
type Parcel struct {
	// Path is the root module's, and Modules has the place of each source that is a URL.
	Path    string            `json:"path"`
	Modules map[string]string `json:"modules"`
	Inputs  engine.Inputs     `json:"inputs"`
	// Salt is set in the place of all those for a tree of Salt's.
	Salt   *salt.Tree    `json:"salt,omitempty"`
	Whence engine.Whence `json:"whence,omitzero"`
	// Left are the places of what has not travelled.
	Left []string `json:"left,omitempty"`
}

func moduleKey(source, checksum string) string { return source + "\n" + checksum }

// Open returns the states, whose files have been put in tree. A Salt tree is translated for this
// machine, or with bake for its image. They are of no use if any diagnostic is an error.
func (p Parcel) Open(ctx context.Context, tree string, bake bool) (States, []diag.Diagnostic) {
	src := NewSource(filepath.Join(tree, p.Path))
	src.Inputs = p.Inputs
	src.Bake = bake
	src.Whence = p.Whence
	src.MoveStateDir = func(declared string) string {
		if lang.Within(declared, tree) {
			return ""
		}
		return declared
	}
	src.Locate = func(source, checksum string) (string, error) {
		if place, sent := p.Modules[moduleKey(source, checksum)]; sent {
			return filepath.Join(tree, place), nil
		}
		if lang.IsURL(source) || !lang.Within(source, tree) {
			return "", errors.New("it has not travelled with the states; name a module by a relative path")
		}
		return source, nil
	}
	if p.Left != nil {
		src.Travel = bundle.NewLeft(tree, p.Left)
	}
	if p.Salt == nil {
		return States{Source: src}, nil
	}
	inTree := func(place string) string { return filepath.Join(tree, place) }
	here := *p.Salt
	here.MapRoots(inTree, inTree)
	src.Path = inTree("translated")
	rendering, cancel := host.UntilStopped(ctx)
	defer cancel()
	translation, diags := host.UnlessStopped(ctx, func() (*hclgen.States, []diag.Diagnostic) { return TranslateSalt(rendering, here, src) })
	return States{Source: src, Translation: translation}, diags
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
