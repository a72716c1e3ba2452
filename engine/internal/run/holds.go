package run

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"trueup/engine/internal/journal"
	"trueup/engine/internal/usertype"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// noteHolds records, before a turn's changes are made, how its things are found. kept are the backups of its paths.
func (r *runner) noteHolds(ctx context.Context, t *turn, changes []resource.Change, kept []journal.Snapshot) error {
	if r.owner == nil {
		return nil
	}
	s := r.newSurveyor()
	holdings := s.holdingsOf(ctx, t.node, t.resource, resource.Known{})
	if holdings == nil {
		return nil
	}
	register, err := r.owner.register()
	if err != nil {
		return err
	}
	n := &noting{runner: r, register: register, changes: changes, files: map[resource.Thing]resource.FileChange{}, kept: map[resource.Thing]journal.Snapshot{}}
	for _, file := range kept {
		n.kept[s.realThing(resource.Path.Named(file.Path))] = file
	}
	for _, change := range changes {
		for _, file := range change.Files {
			n.files[s.realThing(resource.Path.Named(file.Path))] = file
		}
		if err := n.noteParents(s, change); err != nil {
			return err
		}
	}
	for _, h := range n.withTrees(holdings) {
		if _, isChanged := n.files[h.Thing]; h.Ends || h.Unnamed || (h.Part && !isChanged) {
			continue
		}
		h.sensitive = t.sensitive
		if err := n.note(ctx, h); err != nil {
			return fmt.Errorf("record how %s is found: %w", h.Thing, err)
		}
	}
	if n.isPrecious {
		return register.Sync()
	}
	return nil
}

// noting is the work of adding to the record.
type noting struct {
	*runner
	register *journal.Register
	// changes are about to be made, files has what they make of each path, and kept how it is now.
	changes []resource.Change
	files   map[resource.Thing]resource.FileChange
	kept    map[resource.Thing]journal.Snapshot
	// isPrecious means that what was added must outlast a power cut. A path that is new need not: it would only be left.
	isPrecious bool
}

// withTrees adds the paths that the changes write below a tree.
func (n *noting) withTrees(holdings []holding) []holding {
	all := slices.Clone(holdings)
	listed := map[resource.Thing]bool{}
	for _, h := range holdings {
		listed[h.Thing] = true
	}
	for _, top := range holdings {
		for thing, file := range n.files {
			if top.Tree && !top.Ends && !listed[thing] && file.Kind != host.Absent && !file.AttrsOnly && lang.Within(thing.Name, top.Thing.Name) {
				all = append(all, holding{Holding: resource.Holding{Thing: thing, Way: top.Way, Why: top.Why, By: top.By, Part: true}, hold: top.hold})
			}
		}
	}
	return all
}

// noteParents records the directories that a change makes only to hold its files.
func (n *noting) noteParents(s *surveyor, change resource.Change) error {
	for _, thing := range change.Makes {
		holdsIt := func(file resource.FileChange) bool {
			return file.Path != thing.Name && lang.Within(file.Path, thing.Name)
		}
		if thing.Kind != resource.Path || (!slices.ContainsFunc(change.Files, holdsIt) && !n.isNewParent(thing, change.Makes)) {
			continue
		}
		thing = s.realThing(thing)
		if _, isKnown := n.register.Get(thing); !isKnown {
			parent := journal.Owned{Thing: thing, Way: resource.Remove, Provenance: resource.Made, Left: &journal.Outline{Kind: host.Directory}}
			if err := n.register.Put(parent); err != nil {
				return err
			}
		}
	}
	return nil
}

// isNewParent reports whether a directory is yet to be made, and is above another path that a change makes.
func (n *noting) isNewParent(dir resource.Thing, made []resource.Thing) bool {
	isBelow := func(t resource.Thing) bool {
		return t.Kind == resource.Path && t != dir && lang.Within(t.Name, dir.Name)
	}
	if !slices.ContainsFunc(made, isBelow) {
		return false
	}
	info, err := n.Host.Stat(dir.Name)
	return err == nil && !info.Exists()
}

func (n *noting) note(ctx context.Context, h holding) error {
	o, isKnown := n.register.Get(h.Thing)
	if !isKnown {
		var err error
		o, _, err = n.firstSight(ctx, h)
		if err != nil {
			return err
		}
	}
	if err := n.take(ctx, &o, h, !isKnown); err != nil {
		return err
	}
	if file, isChanged := n.files[h.Thing]; isChanged && !file.AttrsOnly {
		o.Next = outlineOf(file)
	}
	n.isPrecious = n.isPrecious || !o.IsPath() || o.Before != nil
	n.owner.mu.Lock()
	n.owner.noted[h.Thing] = true
	n.owner.mu.Unlock()
	return n.register.Put(o)
}

// outlineOf returns what a change is to make of a path. A large content is not worth reading twice.
func outlineOf(file resource.FileChange) *journal.Outline {
	outline := &journal.Outline{Kind: file.Kind, Target: file.Target}
	if file.New != nil && file.New.Size <= maxDiffInput {
		if data, err := file.New.ReadAll(); err == nil { // the change itself reports an error
			sum := sha256.Sum256(data)
			outline.Digest = hex.EncodeToString(sum[:])
		}
	}
	return outline
}

// firstSight returns the record of a thing that it lacks, and reports whether that is on the machine.
func (n *noting) firstSight(ctx context.Context, h holding) (o journal.Owned, exists bool, err error) {
	o = journal.Owned{Thing: h.Thing, By: h.By, Terms: h.Terms, AttrsOnly: h.AttrsOnly, Provenance: resource.Found}
	exists = h.Sighted == resource.Found
	if h.Sighted == "" {
		exists, err = n.exists(ctx, o)
	}
	switch {
	case err != nil && n.changes != nil: // it may be about to be made
		o.Provenance = resource.Unproven
		return o, true, nil
	case err != nil:
	case !exists:
		o.Provenance = resource.Made
		return o, false, nil
	case h.CameAlong != nil:
		if isMade, err := h.CameAlong(ctx); err == nil && isMade { // or else it is left, as what is found is
			o.Provenance = resource.Made
			return o, true, nil
		}
	}
	if o.IsPath() && h.Way == resource.PutBack {
		o.Before, err = n.asFound(h)
		if err != nil {
			return o, true, err
		}
	}
	proofs, err := n.owner.proofs()
	if err == nil {
		proofs.correct(&o, h, n.owner.isNew)
	}
	return o, true, err
}

// asFound returns how a path is now.
func (n *noting) asFound(h holding) (*journal.Snapshot, error) {
	now, isKept := n.kept[h.Thing]
	var err error
	if !isKept || now.AttrsOnly {
		now, err = n.Journal.Describe(journal.Target{Path: h.Thing.Name, AttrsOnly: h.AttrsOnly})
	}
	if errors.Is(err, fs.ErrPermission) { // its owner may manage a file that they cannot read
		return nil, nil
	}
	now.Path = h.Thing.Name
	now.Within = ""
	return &now, err
}

// take gives the record of a thing what its block says now.
func (n *noting) take(ctx context.Context, o *journal.Owned, h holding, isNew bool) (err error) {
	if !isNew && o.IsPath() && h.Way == resource.PutBack && !h.AttrsOnly && (o.AttrsOnly || o.Way == resource.Leave) {
		if err := n.takeOverContent(o, h); err != nil {
			return err
		}
	}
	if o.IsPath() && h.Way == resource.PutBack && !h.AttrsOnly && (isNew || o.AttrsOnly || o.Way == resource.Leave) {
		if err := n.cover(o.Thing.Name); err != nil {
			return err
		}
	}
	o.Words = n.scrub(h.Words)
	o.Way = h.Way
	o.Why = h.Why
	o.By = h.By
	o.Terms = h.Terms
	o.Written = h.written
	o.Part = h.Part
	o.IsEdit = h.IsEdit
	o.AttrsOnly = h.AttrsOnly
	o.Sensitive = h.sensitive
	o.Going = false
	n.hold(o, h)
	if h.Note == nil || (!isNew && n.changes == nil) {
		return nil
	}
	proofs, err := n.owner.proofs()
	if err != nil {
		return err
	}
	isSecret := func(text string) bool { return n.scrub(text) != text }
	o.Was, err = h.Note(ctx, n.Host, resource.Sight{Held: n.held(*o), IsNew: isNew, Changes: n.changes, Original: proofs.original, IsSecret: isSecret})
	return err
}

// takeOverContent is for a file whose content was somebody else's until now. What they have put there is its original.
func (n *noting) takeOverContent(o *journal.Owned, h holding) error {
	now, err := n.asFound(h)
	if err != nil || now == nil || now.Kind != host.File || (o.Provenance == resource.Made && o.Left.Fits(*now)) {
		return err
	}
	if o.Before != nil {
		now.Mode = o.Before.Mode
		now.UID = o.Before.UID
		now.GID = o.Before.GID
	}
	o.Provenance = resource.Found
	o.Before = now
	return nil
}

// hold sets the states' hold. One file of a directory cannot tell who in the others watches it.
func (n *noting) hold(o *journal.Owned, h holding) {
	switch have := o.HoldOf(h.hold.Set); {
	case have == nil:
		o.Holds = append(o.Holds, h.hold)
		n.owner.mu.Lock()
		defer n.owner.mu.Unlock()
		n.owner.added[h.Thing] = true
	case !n.owner.IsOneFile || have.Dropped != "":
		*have = h.hold
	}
}

// updateHolds brings the record of all that is declared up to date, at the end of an apply.
func (r *runner) updateHolds(ctx context.Context, register *journal.Register, declared *declarations) error {
	n := &noting{runner: r, register: register}
	for _, h := range declared.all {
		if err := n.update(ctx, h); err != nil {
			return fmt.Errorf("record %s: %w", h.Thing, err)
		}
	}
	return nil
}

func (n *noting) update(ctx context.Context, h holding) (err error) {
	o, isKnown := n.register.Get(h.Thing)
	isFresh := n.owner.added[h.Thing]
	switch {
	case h.Ends && h.isSettled && isKnown:
		return n.register.Forget(h.Thing)
	case h.Ends || (!isKnown && !h.isSettled):
		return nil
	case !isKnown && ctx.Err() != nil:
		return nil //nolint:nilerr // nothing more can be asked of the machine, and the next run records it
	case isFresh && o.Provenance == resource.Made:
		// What the change has not brought after all would be somebody else's if it came later.
		if exists, err := n.exists(ctx, o); err == nil && !exists {
			return n.register.Forget(h.Thing)
		}
	case !isKnown:
		var exists bool
		o, exists, err = n.firstSight(ctx, h)
		if err != nil || !exists {
			return err
		}
	}
	if !h.isSettled {
		if o.HoldOf(n.owner.set) != nil {
			n.hold(&o, h)
		}
		return n.register.Put(o)
	}
	if err := n.take(ctx, &o, h, !isKnown); err != nil {
		return err
	}
	if err := n.markAsLeft(ctx, &o, h, !isKnown); err != nil {
		return err
	}
	return n.register.Put(o)
}

// markAsLeft records how a thing is that is as declared, if that may be news.
func (n *noting) markAsLeft(ctx context.Context, o *journal.Owned, h holding, isNew bool) (err error) {
	if h.Mark != nil && (isNew || h.hasChanged || o.Mark == nil) {
		o.Mark, err = h.Mark(ctx, n.Host)
	}
	isUnseen := o.Left == nil || o.Next != nil || (o.Stamp != h.stamp && !h.hasChanged)
	o.Stamp = h.stamp
	if err != nil || !o.IsPath() || !isUnseen || o.Way == resource.Leave {
		return err
	}
	o.Next = nil
	if isNew && o.Left == nil && o.Provenance == resource.Found && o.Before != nil {
		o.Left = o.Before.Outline()
	} else if now, err := n.Journal.Describe(journal.Target{Path: o.Thing.Name, AttrsOnly: o.AttrsOnly}); err == nil { // or else it counts as changed since
		o.Left = now.Outline()
	}
	return nil
}

var errNoReclaimer = errors.New("its type cannot tell whether it is there")

// exists reports whether a thing is on the machine.
func (r *runner) exists(ctx context.Context, o journal.Owned) (bool, error) {
	if o.IsPath() {
		info, err := r.Host.Stat(o.Thing.Name)
		return info.Exists(), err
	}
	reclaimer := r.reclaimerOf(o)
	if reclaimer == nil {
		return false, errNoReclaimer
	}
	return reclaimer.Exists(ctx, r.Host, r.held(o))
}

func (r *runner) reclaimerOf(o journal.Owned) resource.Reclaimer {
	if o.Thing.Kind == resource.UserDefined {
		return usertype.Reclaimer{}
	}
	reclaimer, _ := r.blank(o.By).(resource.Reclaimer)
	return reclaimer
}

// heldAsOrphan is held for a thing that is no longer declared.
func (r *runner) heldAsOrphan(o *orphan) resource.Held {
	held := r.held(o.Owned)
	held.IsOrphan = !o.Going
	return held
}

// isLeftOver reports whether anything of an orphan may be on the machine.
func (r *runner) isLeftOver(ctx context.Context, o *orphan) bool {
	var (
		exists bool
		err    error
	)
	if reclaimer := r.reclaimerOf(o.Owned); reclaimer != nil && !o.IsPath() {
		exists, err = reclaimer.Exists(ctx, r.Host, r.heldAsOrphan(o))
	} else {
		exists, err = r.exists(ctx, o.Owned)
	}
	return exists || err != nil || r.isCovered(o)
}

// held returns the record of a thing as its type sees it.
func (r *runner) held(o journal.Owned) resource.Held {
	thing := o.Thing
	return resource.Held{
		Thing: thing, Provenance: o.Provenance, Terms: o.Terms, Was: o.Was, Mark: o.Mark,
		Neighbours: func() []resource.Held {
			register, _ := r.owner.register() // it has been read
			within := register.Within(thing.Path)
			all := make([]resource.Held, 0, len(within))
			for _, other := range within {
				if other.Thing.Name != thing.Name || other.Thing != thing { // the names tell most apart, and faster
					all = append(all, resource.Held{Thing: other.Thing, Provenance: other.Provenance, Terms: other.Terms, Was: other.Was, Mark: other.Mark})
				}
			}
			return all
		},
	}
}
