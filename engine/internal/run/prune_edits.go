package run

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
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
	writers := p.writersOf(ctx, path)
	if writers == nil {
		return ""
	}
	differing, isKnown := differingLines(r.Host, path, next)
	var supposed *host.Reader
	for _, n := range writers {
		declared := n.Early
		switch f := r.finishedTurn(n); {
		case f != nil && f.resource != nil:
			declared = f.resource
		case len(n.Known.Late) > 0 && f == nil:
			return n.Address
		case len(n.Known.Late) > 0:
			continue
		}
		if minder, ok := declared.(resource.LineMinder); ok && isKnown && !slices.ContainsFunc(differing, minder.Minds) {
			continue
		}
		if supposed == nil {
			supposed = r.Host.Supposing(path, next)
			defer supposed.Close()
		}
		if !isContent(ctx, supposed, declared, path) && isContent(ctx, r.Host, declared, path) {
			return n.Address
		}
	}
	return ""
}

// differingLines returns the lines between the first and the last that a change alters, as they are before and after it.
// It reports whether those are all that changes.
func differingLines(h *host.Reader, path string, next host.Planned) (differing []string, isKnown bool) {
	if next.Kind != host.File || next.Content == nil || next.Attrs != (host.Attrs{}) {
		return nil, false
	}
	before, errBefore := h.ReadFile(path)
	after, errAfter := next.Content.ReadAll()
	for len(before) > 0 {
		size := bytes.IndexByte(before, '\n') + 1
		if size == 0 || !bytes.HasPrefix(after, before[:size]) {
			break
		}
		before = before[size:]
		after = after[size:]
	}
	for len(before) > 0 {
		from := bytes.LastIndexByte(before[:len(before)-1], '\n')
		if from < 0 || !bytes.HasSuffix(after, before[from:]) {
			break
		}
		after = after[:len(after)-len(before)+from+1]
		before = before[:from+1]
	}
	if len(after) > 0 && bytes.HasSuffix(before, append([]byte("\n"), after...)) {
		before = before[:len(before)-len(after)]
		after = nil
	}
	for _, text := range [][]byte{before, after} {
		for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
			differing = append(differing, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
		}
	}
	return differing, errBefore == nil && errAfter == nil
}

// checkUnopposed returns a *StaysError if a declared block would undo what the changes write.
func (r *runner) checkUnopposed(ctx context.Context, changes []resource.Change) error {
	// A block would be asked about half of such changes, as about a firewall's file without its table in the kernel.
	if slices.ContainsFunc(changes, func(c resource.Change) bool { return c.Files == nil || c.NeedsRunningMachine }) {
		return nil
	}
	for _, change := range changes {
		for _, file := range change.Files {
			if file.Kind != host.File || file.New == nil {
				continue
			}
			next := host.Planned{Kind: host.File, Content: file.New, Attrs: file.Attrs}
			if address := (pruning{&r.owner.pruner, r}).Objector(ctx, file.Path, next); address != "" {
				return &resource.StaysError{Why: address + " needs it", Quietly: true}
			}
		}
	}
	return nil
}

// checkEmpty returns a *StaysError if a file has anything but comments that trueup has written.
func (r *runner) checkEmpty(o *orphan, now journal.Snapshot) error {
	register, _ := r.owner.register()  // it has been read
	latest, _ := register.Get(o.Thing) // which follows the turns of the things in it
	data, err := r.Host.ReadFile(now.Path)
	for line := range strings.Lines(string(data)) {
		line = strings.TrimSpace(line)
		if line != "" && (line[0] != '#' || !latest.Left.Fits(now)) {
			return &resource.StaysError{Why: "it is not empty; it goes once it is", Quietly: true}
		}
	}
	return err
}

// writersOf lists the nodes that manage any of a file's content, under whatever name.
func (p pruning) writersOf(ctx context.Context, path string) []*graph.Node {
	r := p.runner
	if p.writers == nil {
		p.findWriters()
	}
	if !p.implied[path] {
		p.implied[path] = true
		for _, keeper := range r.Graph.Declared(r.afterAll("")).Survey(ctx, r.Host).Keepers(path) {
			n := r.ledger.byAddress[keeper.Address]
			if n != nil && !n.Off && keeper.Own.Has(resource.Content|resource.SomeContent) && !slices.Contains(p.writers[path], n) {
				p.writers[path] = append(p.writers[path], n)
			}
		}
	}
	return p.writers[path]
}

// findWriters notes the nodes that edit or claim each file.
func (p pruning) findWriters() {
	p.writers = map[string][]*graph.Node{}
	p.implied = map[string]bool{}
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
