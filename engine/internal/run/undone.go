package run

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"time"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A resource is as declared when its turn ends, but a later one may take that back, and then the two
// would undo each other on every run. So at the end of an apply, whatever a later change may have
// touched is planned once more.

// clockTick is how far a file's ctime may lag behind the clock.
const clockTick = 20 * time.Millisecond

// deed is what a turn that went well has done, as far as that matters to other turns.
type deed struct {
	node           *graph.Node
	resource       resource.Resource
	started, ended time.Time
	// paths are those that it has altered. blind means that it has changed something else, or may have.
	paths []string
	blind bool
}

func deedOf(t *turn, o outcome) *deed {
	if !o.reached() || o.err != nil || o.withheld() != nil {
		return nil
	}
	d := &deed{node: t.node, resource: t.resource, started: t.started, ended: time.Now()}
	for _, change := range o.changes() {
		d.blind = d.blind || change.Opaque || change.Files == nil
		for _, file := range change.Files {
			d.paths = append(d.paths, file.Path)
		}
	}
	return d
}

func (d *deed) isCommand() bool { return d.node.Traits.RunsOnRefresh }

// insists reports whether the node declares a lasting state, and does so in every run.
func (d *deed) insists() bool {
	n := d.node
	return !n.Shared && n.Guards == nil && n.Gates == nil && !d.isCommand() && !n.Traits.Observes
}

// deeds indexes the changes of a run.
type deeds struct {
	// blind are in the order of their starts, and lastWriter has the last to alter each path, by its place.
	blind      []*deed
	lastWriter map[string]*deed
	// dirs has where each directory leads.
	dirs map[string]string
}

// place is placeOf, which looks at each directory only once.
func (index deeds) place(r *runner, path string) string {
	dir := filepath.Dir(path)
	if index.dirs[dir] == "" {
		index.dirs[dir] = filepath.Dir(r.placeOf(path))
	}
	return filepath.Join(index.dirs[dir], filepath.Base(path))
}

// failUndone fails the resources that a later one has taken out of their declared state.
func (r *runner) failUndone(ctx context.Context) {
	if r.Config.AsSalt || r.Host.Untouched() || r.rollbacks.done != nil || r.rebootFor() != "" {
		return
	}
	var all []*deed
	for _, n := range r.Nodes {
		if d := r.finishedTurn(n).deed; d != nil {
			all = append(all, d)
		}
	}
	slices.SortStableFunc(all, func(a, b *deed) int { return a.started.Compare(b.started) })
	index := deeds{lastWriter: map[string]*deed{}, dirs: map[string]string{}}
	for _, d := range all {
		if d.blind {
			index.blind = append(index.blind, d)
		}
		for _, path := range d.paths {
			index.lastWriter[index.place(r, path)] = d
		}
	}
	for _, d := range all {
		if host.Stopping(ctx) || ctx.Err() != nil {
			return
		}
		if !d.insists() {
			continue
		}
		if err := r.checkStillDone(ctx, d, index); err != nil {
			r.amend(d.node, failure(err))
		}
	}
}

func (r *runner) checkStillDone(ctx context.Context, d *deed, index deeds) error {
	first := sort.Search(len(index.blind), func(i int) bool { return index.blind[i].started.After(d.ended) })
	later := index.blind[first:]
	suspects := r.writersAfter(d, index, later)
	inDoubt := (d.blind || isUnit(d.node)) && slices.ContainsFunc(later, d.mayBeUndoneBy)
	if suspects == nil && !inDoubt {
		return nil
	}
	left := r.leftToDo(ctx, d)
	if left == "" {
		return nil
	}
	if suspects == nil {
		suspects = d.likeliest(later)
	}
	var names []string
	for _, suspect := range suspects {
		if suspect.isExcusedFrom(d) {
			return nil
		}
		names = append(names, suspect.node.Address)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	const named = 3
	if len(names) > named {
		names = append(names[:named], "another")
	}
	return fmt.Errorf("%s has undone %s, which has this left to do again: %s\n"+
		"make the two agree; if it is meant, set shared = true on one, or have a command require what it undoes",
		strings.Join(names, " or "), d.node.Address, left)
}

// writersAfter returns the later deeds that have altered one of d's paths, or were under way when one was altered.
func (r *runner) writersAfter(d *deed, index deeds, later []*deed) (writers []*deed) {
	paths := slices.Clone(d.paths)
	for _, thing := range ownPaths(d.node) {
		paths = append(paths, thing.Name)
	}
	for _, path := range paths {
		if writer := index.lastWriter[index.place(r, path)]; writer != nil && writer.started.After(d.ended) {
			writers = append(writers, writer)
		} else if len(later) > 0 {
			writers = append(writers, r.blindWriters(d, path, later)...)
		}
	}
	return writers
}

// blindWriters tells by a path's ctime which of the later deeds may have altered it.
func (r *runner) blindWriters(d *deed, path string, later []*deed) (writers []*deed) {
	info, err := r.Host.Stat(path)
	if err != nil || (!info.Exists() && (d.node.Removal || !slices.Contains(ownPaths(d.node), resource.Path.Named(path)))) {
		return nil
	}
	changed := time.Unix(0, info.Changed)
	for _, other := range later {
		if info.Exists() && changed.Add(clockTick).Before(other.started) {
			break
		}
		wasUnderWay := !info.Exists() || !changed.After(other.ended)
		// A daemon may keep its own files in a directory, but one that rewrites a file is restarted for that in turn.
		rewrites := info.Kind == host.File && isUnit(other.node) && follows(other.node, d.node)
		if wasUnderWay && (rewrites || d.mayBeUndoneBy(other)) {
			writers = append(writers, other)
		}
	}
	return writers
}

// mayBeUndoneBy leaves out packages and services, which act only once, unless d is of their own kind.
func (d *deed) mayBeUndoneBy(other *deed) bool {
	actsOnce := other.node.Lane == resource.Packages || isUnit(other.node)
	return !actsOnce || other.node.Type == d.node.Type
}

func isUnit(n *graph.Node) bool { return n.Thing != nil && n.Thing.Kind == resource.Unit }

// likeliest returns those of the later deeds that have to do with d's thing, or else all that may have undone it.
func (d *deed) likeliest(later []*deed) []*deed {
	possible := slices.DeleteFunc(slices.Clone(later), func(other *deed) bool { return !d.mayBeUndoneBy(other) })
	related := slices.DeleteFunc(slices.Clone(possible), func(other *deed) bool {
		return !other.isCommand() && other.node.Type != d.node.Type && !follows(other.node, d.node)
	})
	if len(related) > 0 {
		return related
	}
	return possible
}

// leftToDo returns the summary of a change that the resource would make now, or "".
func (r *runner) leftToDo(ctx context.Context, d *deed) string {
	changes, _ := d.resource.Plan(ctx, r.Host) // what can no longer be planned, as without its source, is not known to be undone
	for _, change := range changes {
		if (!change.Action || isUnit(d.node)) && change.Consent == "" && !r.leavesOut(change) {
			return change.Summary
		}
	}
	return ""
}

// isExcusedFrom reports whether the states say that d may undo the other.
func (d *deed) isExcusedFrom(other *deed) bool {
	n := d.node
	return n.Shared || n.HasGate(config.Prereq) || n.HasGate(config.OnFail) || (d.isCommand() && follows(n, other.node))
}

// follows reports whether n depends on an earlier node, directly or not.
func follows(n, earlier *graph.Node) bool {
	seen := map[*graph.Node]bool{}
	var reaches func(from *graph.Node) bool
	reaches = func(from *graph.Node) bool {
		if from.Position <= earlier.Position || seen[from] {
			return from == earlier
		}
		seen[from] = true
		return slices.ContainsFunc(from.After, func(e graph.Edge) bool { return reaches(e.Node) })
	}
	return reaches(n)
}

// amend adds to the result of a node whose turn is over. The event tells only of what is added.
func (r *runner) amend(n *graph.Node, o outcome) {
	first := r.finishedTurn(n)
	added := r.close(r.begin(n), o.end(event.Changed, ""))
	r.finish(added)

	both := *first
	both.result.Changes = slices.Concat(first.result.Changes, added.result.Changes)
	if len(added.result.Changes) > 0 && first.result.Status == event.OK {
		both.result.Status = event.Changed
	}
	if added.failed() {
		both.result.Status = event.Failed
		both.result.Reason = ""
		both.result.RolledBack = both.result.RolledBack || added.result.RolledBack
		both.result.Error = strings.TrimSpace(first.result.Error + "\n" + added.result.Error)
	}
	r.finished[n.Position].Store(&both)
}
