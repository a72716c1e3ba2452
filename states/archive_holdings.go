package states

import (
	"context"
	"path/filepath"
	"slices"

	"trueup/internal/clients/unpack"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

var _ interface {
	reclaims
	resource.Prover
	resource.Protector
} = (*archive)(nil)

// Holdings has each path that the archive lists, which the engine takes back, and the listing itself.
func (a *archive) Holdings(ctx context.Context, h *host.Reader, _ resource.Known) []resource.Holding {
	held := []resource.Holding{{
		Thing: resource.Archive.Named(a.Name).In(a.Path), Words: "listing of the archive in " + a.Path, Way: resource.Revoke, Ends: a.Ensure == absent, Part: true,
	}}
	if a.Ensure == absent {
		return held
	}
	memo := a.planned.Load()
	if memo == nil {
		stored, _ := resource.Recall[archiveMemo](ctx, a.memoKey()) // Plan reports an error
		memo = &stored
	}
	root := realOrGiven(h, a.Path)
	if a.planned.Load() == nil { // it has had no turn, or this is a plan, which does not download
		held = append(held, resource.Holding{Thing: resource.Path.Named(root), Tree: true, Unnamed: true})
	}
	for _, e := range withRoot(slices.Concat(memo.Entries, memo.Leftovers)) {
		path := filepath.Join(root, e.Path)
		part := resource.Holding{Thing: resource.Path.Named(path), Way: wayOfPath(path), Part: e.Path != "."}
		if e.Kind == host.Directory {
			part.Way = resource.Remove
		}
		if !resource.IsSystemDir(path) {
			held = append(held, part)
		}
	}
	return held
}

func (*archive) Prove(deed resource.Deed) []resource.Proof { return provesPaths{}.Prove(deed) }

func archiveOf(held resource.Held) *archive {
	return &archive{Name: held.Thing.Name, Path: held.Thing.Path}
}

func (*archive) Exists(ctx context.Context, _ *host.Reader, held resource.Held) (bool, error) {
	memo, err := resource.Recall[*archiveMemo](ctx, archiveOf(held).memoKey())
	return memo != nil, err
}

// TakeBack forgets the listing, so that a later archive of that name takes nothing there for its own.
func (*archive) TakeBack(_ context.Context, _ *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	forget := func(ctx context.Context, _ *host.Writer) error {
		return resource.Remember[archiveMemo](ctx, archiveOf(held).memoKey(), nil)
	}
	return []resource.Change{{Summary: "forget the listing of the archive in " + held.Thing.Path, Inert: true, Apply: forget}}, nil
}

// Protect keeps what an archive has come to exclude, which it promises not to remove.
func (a *archive) Protect(_ context.Context, h *host.Reader, thing resource.Thing, _ []resource.Change, _ resource.Pruning) error {
	for _, block := range a.declared.All(resource.Archive) {
		other, _ := block.Resource.(*archive)
		if other == nil || thing.Kind != resource.Path || len(other.Exclude) == 0 {
			continue
		}
		root := realOrGiven(h, other.Path)
		if relative, _ := filepath.Rel(root, thing.Name); lang.Within(thing.Name, root) && unpack.Excludes(other.Exclude, relative) {
			return resource.StaysForGood("%s excludes it", block.Address)
		}
	}
	return nil
}
