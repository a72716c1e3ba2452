package run

import (
	"slices"

	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A file may have been edited, then declared whole, and then edited again. Putting the whole back takes the
// later edits with it, and uncovers the earlier ones, which are then taken back in their turn.

// coversEdits reports whether putting a path back restores all of its content.
func coversEdits(o journal.Owned) bool {
	isFile := o.IsPath() && o.Left != nil && o.Left.Kind != host.Directory
	return isFile && o.Way == resource.PutBack && !o.AttrsOnly && !o.Disowned && len(o.Holds) > 0
}

// cover notes the edits that a file had when it came to be declared whole.
func (n *noting) cover(path string) error {
	for _, within := range n.register.Within(path) {
		part := *within
		part.IsCovered = part.IsEdit
		if err := n.register.Put(part); err != nil {
			return err
		}
	}
	return nil
}

// isCovered reports whether an edit lies under a whole file that is yet to be put back.
func (r *runner) isCovered(o *orphan) bool {
	if !o.IsCovered || o.Way != resource.PutBack || (o.whole != nil && (o.whole.fate == event.Pruned || o.whole.fate == event.Left)) {
		return false
	}
	register, _ := r.owner.register() // it has been read
	whole, _ := register.Get(resource.Path.Named(o.Thing.Path))
	return coversEdits(whole)
}

// wentWithWhole reports whether an edit has gone when its file was put back.
func (o *orphan) wentWithWhole() bool {
	return o.IsEdit && o.Way == resource.PutBack && !o.IsCovered && o.whole != nil && o.whole.fate == event.Pruned && coversEdits(o.whole.Owned)
}

// orderLayers puts a whole file before the things in it, or after them if it can only go once it is empty.
// The other orphans keep their places.
func orderLayers(orphans []*orphan) {
	places := map[string][]int{}
	for i, o := range orphans {
		if o.IsEdit || o.Thing.Kind == resource.AuthorizedKey {
			places[o.Thing.Path] = append(places[o.Thing.Path], i)
		}
	}
	for at, whole := range slices.Clone(orphans) {
		if !whole.IsPath() || places[whole.Thing.Name] == nil || (!coversEdits(whole.Owned) && whole.Way != resource.RemoveIfEmpty) {
			continue
		}
		own := places[whole.Thing.Name]
		var layers []*orphan
		for _, i := range own {
			orphans[i].whole = whole
			layers = append(layers, orphans[i])
		}
		if whole.Way == resource.RemoveIfEmpty {
			layers = append(layers, whole)
		} else {
			layers = slices.Insert(layers, 0, whole)
		}
		own = append(own, at)
		slices.Sort(own)
		for i, o := range layers {
			orphans[own[i]] = o
		}
	}
}
