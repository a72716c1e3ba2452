package states

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"trueup/internal/clients/langpkg"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

var _ reclaims = (*pythonVenv)(nil)

// realOrGiven returns a path with its links resolved, as far as it exists.
func realOrGiven(h *host.Reader, path string) string {
	if resolved, err := h.RealPath(path); err == nil {
		return resolved
	}
	return path
}

// heldVenv is an environment in the record, where it is a neighbour of its packages.
func heldVenv(path string) resource.Thing { return virtualEnvironment.Named(path).In(path) }

func (v *pythonVenv) Holdings(_ context.Context, h *host.Reader, _ resource.Known) []resource.Holding {
	path := realOrGiven(h, v.Path)
	return []resource.Holding{{Thing: heldVenv(path), Words: "virtual environment " + path, Way: resource.Remove, Ends: v.Ensure == absent}}
}

func (*pythonVenv) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	return h.Exists(filepath.Join(held.Thing.Path, langpkg.VenvConfig))
}

// checkVenvUnused returns a *StaysError if anything that stays lives on an environment. held is it, or one of its packages.
func checkVenvUnused(ctx context.Context, h *host.Reader, held resource.Held, declared resource.Declared, pruning resource.Pruning) error {
	path := held.Thing.Path
	keeper := ""
	for _, other := range held.Neighbours() {
		keeper = cmp.Or(keeper, pruning.Keeper(other.Thing))
	}
	for thing, address := range declared.Needed(virtualEnvironment) {
		if realOrGiven(h, thing.Name) == path {
			keeper = address
		}
	}
	for thing, address := range declared.Needed(resource.Path) {
		if lang.Within(thing.Name, filepath.Join(path, "bin")) {
			keeper = address
		}
	}
	if keeper != "" {
		return &resource.StaysError{Why: keeper + " needs it", Quietly: true}
	}
	return checkNotRunFrom(ctx, h, path, declared, pruning)
}

// TakeBack removes what venv and pip have put there, and leaves any other file.
func (v *pythonVenv) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	path := held.Thing.Path
	if err := checkVenvUnused(ctx, h, held, v.declared, pruning); err != nil {
		return nil, err
	}
	if err := (&pythonVenv{Path: path}).refusePackaged(ctx, h); err != nil {
		return nil, resource.StaysForGood("%v", err)
	}
	own, others, err := langpkg.Venv{Path: path}.Sort(h)
	if err != nil {
		return nil, err
	}
	change := removeWithoutBackup("remove the virtual environment "+path, path, own)
	if others != nil {
		change.Summary += "; what pip has not installed stays: " + firstFew(others)
	}
	return []resource.Change{change}, nil
}

// removeWithoutBackup removes, in their order, paths below dir that can be built or fetched again.
func removeWithoutBackup(summary, dir string, paths []string) resource.Change {
	change := resource.Change{Summary: summary, Apply: removeInOrder(paths)}
	for _, path := range paths {
		if filepath.Dir(path) == dir {
			change.Removes = append(change.Removes, resource.Path.Named(path))
		}
	}
	return change
}

// missingAbove lists the directories above a path that are yet to be made, for a change's Makes.
func missingAbove(h *host.Reader, path string) (missing []resource.Thing) {
	for dir := range resource.Ancestors(path) {
		if found, err := h.Exists(dir); found || err != nil {
			break
		}
		missing = slices.Insert(missing, 0, resource.Path.Named(dir))
	}
	return missing
}

func removeInOrder(paths []string) func(context.Context, *host.Writer) error {
	return func(ctx context.Context, w *host.Writer) error {
		for _, path := range paths {
			if err := cmp.Or(context.Cause(ctx), w.Remove(path)); err != nil {
				return err
			}
		}
		return nil
	}
}
