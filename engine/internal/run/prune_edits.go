package run

import (
	"context"
	"slices"

	"trueup/engine/internal/graph"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// pruning is the resource.Pruning that a Reclaimer gets.
type pruning struct {
	*pruner
	runner *runner
}

func (p pruning) HoldsSecret(path string) bool { return p.runner.holdsSecret(path) }

func (p pruning) Objector(ctx context.Context, path string, next host.Planned) string {
	r := p.runner
	supposed := r.Host.Supposing(path, next)
	defer supposed.Close()
	for _, n := range p.writersOf(path) {
		declared := n.Early
		switch f := r.finishedTurn(n); {
		case f != nil && f.resource != nil:
			declared = f.resource
		case len(n.Known.Late) > 0 && f == nil:
			return n.Address
		case len(n.Known.Late) > 0:
			continue
		}
		if !isContent(ctx, supposed, declared, path) && isContent(ctx, r.Host, declared, path) {
			return n.Address
		}
	}
	return ""
}

// writersOf lists the nodes that edit or claim a file, under whatever name.
func (p pruning) writersOf(path string) []*graph.Node {
	if p.writers != nil {
		return p.writers[path]
	}
	p.writers = map[string][]*graph.Node{}
	for _, n := range p.runner.Graph.Nodes {
		things := slices.Clone(n.Edits)
		for _, claim := range n.Claims {
			things = append(things, claim.Thing)
		}
		for _, thing := range things {
			if thing.Kind != resource.Path || n.Off {
				continue
			}
			if resolved, err := p.runner.Host.RealPath(thing.Name); err == nil { // or else it leads to no file
				p.writers[resolved] = append(p.writers[resolved], n)
			}
		}
	}
	return p.writers[path]
}

// isContent reports whether a resource would leave a file as it is.
func isContent(ctx context.Context, h *host.Reader, declared resource.Resource, path string) bool {
	changes, err := declared.Plan(ctx, h)
	isIt := func(file resource.FileChange) bool {
		resolved, _ := h.RealPath(file.Path)
		return resolved == path
	}
	return err == nil && !slices.ContainsFunc(changes, func(c resource.Change) bool {
		return slices.ContainsFunc(c.Files, isIt) || (c.Missing != nil && c.Files == nil)
	})
}
