package run

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"trueup/engine/internal/graph"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// noteSecrets has the journal remember which files hold a secret, whether or not this turn has to write it.
func (r *runner) noteSecrets(t *turn, changes []resource.Change) error {
	var paths []string
	if keeper, ok := t.resource.(resource.SecretKeeper); ok {
		paths = slices.Clone(keeper.SecretFiles())
	}
	if t.sensitive && !t.node.Removal {
		for _, thing := range ownPaths(t.node) {
			paths = append(paths, thing.Name)
		}
	}
	for _, change := range changes {
		for _, file := range change.Files {
			if bringsSecret(file) {
				paths = append(paths, file.Path)
			}
		}
	}
	// Another resource may reach the file by another name.
	for _, path := range slices.Clone(paths) {
		if resolved, err := r.Host.RealPath(path); err == nil && resolved != path {
			paths = append(paths, resolved)
		}
	}
	return r.Journal.Classify(paths)
}

func bringsSecret(file resource.FileChange) bool { return file.New != nil && file.New.Secret }

// holdsSecret reports whether a secret has been declared for a file, under this name or its real one.
func (r *runner) holdsSecret(path string) bool {
	if r.Journal.HoldsSecret(path) {
		return true
	}
	resolved, err := r.Host.RealPath(path)
	return err == nil && r.Journal.HoldsSecret(resolved)
}

// exposures are the resources that would write a secret into a file that everyone may read. A run that
// has any changes nothing.
type exposures struct {
	errs map[*graph.Node]error
	// first is the address of the first of them, or "".
	first string
}

// outcomeFor returns how the turn of any node ends in a run that has exposures.
func (e exposures) outcomeFor(n *graph.Node) outcome {
	if err := e.errs[n]; err != nil {
		return failure(err)
	}
	return skipped("nothing is changed, since "+e.first+" is refused", skip{culprit: e.first})
}

// findExposures looks for those that are certain before the first turn. Any other is refused in its own.
func (r *runner) findExposures(ctx context.Context) exposures {
	found := exposures{errs: map[*graph.Node]error{}}
	for i, n := range r.Nodes {
		writer, ok := n.Early.(resource.SecretWriter)
		if !ok || !isCertain(n) || r.Baking || !writer.MayExposeSecret() {
			continue
		}
		_, err := n.Early.Plan(ctx, r.Host)
		exposed, ok := errors.AsType[*resource.ExposedError](err)
		if !ok || r.mayBeClosed(ctx, exposed.Path, n, r.Nodes[:i]) {
			continue
		}
		found.errs[n] = err
		if found.first == "" {
			found.first = n.Address
		}
	}
	return found
}

// isCertain reports whether a node will have its turn with the arguments that it has now, if nothing fails.
func isCertain(n *graph.Node) bool {
	return !n.Off && !n.Unshaped && !n.IsLate() && n.Guards == nil && n.Gates == nil
}

// mayBeClosed reports whether one of the earlier nodes may take the file at path away, or keep others
// from reading it, before n has its turn.
func (r *runner) mayBeClosed(ctx context.Context, path string, n *graph.Node, earlier []*graph.Node) bool {
	if slices.ContainsFunc(n.After, func(e graph.Edge) bool { return e.Node.Traits.RunsOnRefresh }) {
		return true
	}
	ways := append(slices.Collect(resource.Ancestors(path)), path)
	isOnTheWay := func(thing resource.Thing) bool { return slices.Contains(ways, filepath.Clean(thing.Name)) }
	closes := func(file resource.FileChange) bool {
		closed := file.Attrs.Mode != nil && *file.Attrs.Mode&0o005 == 0
		return slices.Contains(ways, file.Path) && (closed || file.Kind == host.Absent || file.Kind == host.Symlink)
	}
	for _, other := range earlier {
		if other.Off || !slices.ContainsFunc(slices.Concat(other.Edits, claimed(other)), isOnTheWay) {
			continue
		}
		if !isCertain(other) {
			return true
		}
		changes, _ := other.Early.Plan(ctx, r.Host) // its own turn reports the error
		for _, change := range changes {
			if change.Files == nil || slices.ContainsFunc(change.Files, closes) { // a mount has no files
				return true
			}
		}
	}
	return false
}
