package run

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// holding is a thing that a resource declares. Its Thing is the real one, with no link among its directories.
type holding struct {
	resource.Holding
	// written is the path that the block has, if the real one is another.
	written   string
	hold      journal.Hold
	sensitive bool
	// isSettled means that its resource has come to be as declared in this run, and hasChanged that this took changes.
	isSettled, hasChanged bool
	// stamp is the ctime of a path that is settled.
	stamp int64
}

// declarations is all that the states declare.
type declarations struct {
	all []holding
	// index has the position in all of each thing, and of each path as it is written.
	index map[resource.Thing]int
	// vague are those that stand for things which cannot be named yet.
	vague []holding
	// sparers are the trees that leave some paths alone.
	sparers []holding
	// unknown are the blocks of which nothing can be told.
	unknown []*graph.Node
}

// surveyor lists the holdings of nodes, and looks at each directory and each watcher only once.
type surveyor struct {
	*runner
	dirs     map[string]string
	watchers map[graph.Edge]journal.Watcher
}

func (r *runner) newSurveyor() *surveyor {
	return &surveyor{runner: r, dirs: map[string]string{}, watchers: map[graph.Edge]journal.Watcher{}}
}

// realThing returns a path with no link among its directories, and any other thing as it is.
func (s *surveyor) realThing(thing resource.Thing) resource.Thing {
	if thing.Kind != resource.Path || thing.Name == "/" {
		return thing
	}
	return resource.Path.Named(filepath.Join(s.realDir(filepath.Dir(thing.Name)), filepath.Base(thing.Name)))
}

func (s *surveyor) realDir(dir string) string {
	if s.dirs[dir] == "" {
		resolved, err := s.Host.RealDir(dir)
		if err != nil { // it is yet to be made
			resolved = s.realThing(resource.Path.Named(dir)).Name
		}
		s.dirs[dir] = resolved
	}
	return s.dirs[dir]
}

// holdingsOf asks a node's resource, of which the arguments that known calls late are missing.
func (s *surveyor) holdingsOf(ctx context.Context, n *graph.Node, of resource.Resource, known resource.Known) []holding {
	holder, ok := of.(resource.Holder)
	if !ok {
		return nil
	}
	var all []holding
	hold := s.holdOf(cmp.Or(s.composite, n))
	for rank, declared := range holder.Holdings(ctx, s.Host, known) {
		if !declared.Part {
			hold.Rank = rank
		}
		declared.By = cmp.Or(declared.By, n.Type.Name)
		all = append(all, s.resolve(declared, hold))
	}
	return all
}

func (s *surveyor) resolve(declared resource.Holding, hold journal.Hold) holding {
	h := holding{Holding: declared, hold: hold}
	h.Thing = s.realThing(declared.Thing)
	if h.Thing != declared.Thing {
		h.written = declared.Thing.Name
	}
	return h
}

func (s *surveyor) holdOf(n *graph.Node) journal.Hold {
	hold := journal.Hold{Set: s.owner.set, Address: n.Address, Line: n.Range.Start.Line, Order: n.Position, Keep: n.Keep}
	hold.File = s.Config.Files.DisplayPath(n.Range.Filename)
	if root := s.Config.Files.RootDir; lang.Within(n.Range.Filename, root) { // the states may lie elsewhere in each run
		hold.File, _ = filepath.Rel(root, n.Range.Filename)
	}
	for _, edge := range owingEdges(n) {
		alike := graph.Edge{Node: edge.Node, Kind: edge.Kind, Why: edge.Why, Gate: edge.Gate}
		if _, isKnown := s.watchers[alike]; !isKnown {
			s.watchers[alike] = watcherOf(edge.Node, debtTo(edge, journal.Debt{}))
		}
		hold.Watchers = append(hold.Watchers, s.watchers[alike])
	}
	return hold
}

// holdingsAfter lists a node's holdings as far as its turn, if it has had one, lets them be known.
func (s *surveyor) holdingsAfter(ctx context.Context, n *graph.Node, f *finished) []holding {
	if f == nil || f.resource == nil {
		return s.holdingsOf(ctx, n, n.Early, n.Known)
	}
	all := s.holdingsOf(ctx, n, f.resource, resource.Known{})
	for i := range all {
		h := &all[i]
		h.sensitive = f.sensitive
		h.isSettled = f.isSettled()
		h.hasChanged = len(f.result.Changes) > 0
		if h.isSettled && h.Thing.Kind == resource.Path && !h.Part && !h.AttrsOnly && !h.Tree && h.Way != resource.Leave {
			if info, _ := s.Host.Stat(h.Thing.Name); info.Kind != host.Directory { // its turn has been able to look
				h.stamp = info.Changed
			}
		}
	}
	return all
}

// isSettled reports whether the resource has come to be as declared, as far as this run can see to that.
func (f *finished) isSettled() bool {
	return f != nil && f.reached && (f.result.Status == event.OK || f.result.Status == event.Changed)
}

// declarations lists what the states declare, whether or not this run is limited to a part of them.
func (r *runner) declarations(ctx context.Context) *declarations {
	d := &declarations{index: map[resource.Thing]int{}}
	s := r.newSurveyor()
	for _, n := range r.Graph.Nodes {
		f := r.finishedTurn(n)
		_, isComposite := n.Early.(resource.Composite)
		if n.Unshaped || (isComposite && !f.isSettled()) {
			d.unknown = append(d.unknown, n)
		}
		if !n.Off {
			d.add(s.holdingsAfter(ctx, n, f))
		}
	}
	r.owner.mu.Lock()
	defer r.owner.mu.Unlock()
	d.add(r.owner.parts)
	return d
}

// declareParts adds what the parts of a composite hold, once they have had their turns.
func (r *runner) declareParts(ctx context.Context) {
	if r.owner == nil {
		return
	}
	s := r.newSurveyor()
	for _, n := range r.Nodes {
		if !n.Off {
			held := s.holdingsAfter(ctx, n, r.finishedTurn(n))
			r.owner.mu.Lock()
			r.owner.parts = append(r.owner.parts, held...)
			r.owner.mu.Unlock()
		}
	}
}

func (d *declarations) add(holdings []holding) {
	for _, h := range holdings {
		if h.Spares != nil {
			d.sparers = append(d.sparers, h)
		}
		if h.Unnamed || (h.Tree && !h.isSettled) {
			d.vague = append(d.vague, h)
		}
		if h.Unnamed {
			continue
		}
		i, isRepeat := d.index[h.Thing]
		if isRepeat && d.all[i].Thing == h.Thing {
			d.all[i].merge(h)
		} else {
			i = len(d.all)
			d.all = append(d.all, h)
		}
		d.index[h.Thing] = i
		if _, isTaken := d.index[resource.Path.Named(h.written)]; h.written != "" && !isTaken {
			d.index[resource.Path.Named(h.written)] = i
		}
	}
}

// merge takes in a later holding of the same thing. The one that manages more counts, and the more careful way.
func (h *holding) merge(later holding) {
	first := *h
	if (h.Ends && !later.Ends) || (h.Part && !later.Part) || (h.AttrsOnly && !later.AttrsOnly) || (!h.isSettled && later.isSettled) {
		*h = later
	}
	h.Ends = first.Ends && later.Ends
	h.hold.Keep = first.hold.Keep || later.hold.Keep
	h.hold.Watchers = slices.Concat(first.hold.Watchers, later.hold.Watchers)
	h.hasChanged = first.hasChanged || later.hasChanged
	h.sensitive = first.sensitive || later.sensitive
	for _, other := range []holding{first, later} {
		if other.Way == resource.Leave {
			h.Way = other.Way
			h.Why = other.Why
		}
	}
}

// has reports whether a thing is declared, under its real name or the one by which it was.
func (d *declarations) has(o journal.Owned) bool {
	_, byThing := d.index[o.Thing]
	_, asWritten := d.index[resource.Path.Named(o.Written)]
	return byThing || asWritten
}

// mayHave returns the address of a block that may turn out to declare a thing, or "".
func (d *declarations) mayHave(o journal.Owned) string {
	for _, h := range d.vague {
		like := h.Thing
		isBelow := h.Tree && o.IsPath() && lang.Within(o.Thing.Name, like.Name)
		isAlike := h.Unnamed && !h.Tree && like.Kind == o.Thing.Kind && like.Type == o.Thing.Type &&
			cmp.Or(like.Path, o.Thing.Path) == o.Thing.Path && cmp.Or(like.User, o.Thing.User) == o.Thing.User
		if isBelow || isAlike {
			return h.hold.Address
		}
	}
	return ""
}

// spares reports whether the block that had a thing now excludes it.
func (d *declarations) spares(o *orphan) bool {
	return o.Part && slices.ContainsFunc(d.sparers, func(h holding) bool {
		return h.hold.Address == o.hold.Address && h.Spares(cmp.Or(o.Written, o.Thing.Name))
	})
}

// isInDoubt reports whether the states may declare more than is known.
func (d *declarations) isInDoubt() bool { return d.vague != nil || d.unknown != nil }

// digestOf changes whenever the record would have to.
func (r *runner) digestOf(d *declarations) string {
	all := fmt.Appendln(nil, r.owner.Whence, string(resource.Encode(r.setAsSeen())))
	standalones := map[*resource.Declaration]bool{}
	for _, h := range d.all {
		all = fmt.Appendln(all, h.Thing.Kind, h.Thing.Name, h.Thing.Path, h.Thing.User, h.Thing.Type, h.Words, h.Way, h.By, string(h.Terms),
			h.Ends, h.AttrsOnly, h.sensitive, h.isSettled, h.stamp, h.hold.Address, h.hold.File, h.hold.Line, h.hold.Order, h.hold.Keep)
		for _, w := range h.hold.Watchers {
			all = fmt.Appendln(all, w.Key, w.Via, w.Gate)
			if !standalones[w.Standalone] {
				standalones[w.Standalone] = true
				all = append(all, resource.Encode(w.Standalone)...)
			}
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256(all))
}
