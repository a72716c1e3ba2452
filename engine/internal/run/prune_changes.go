package run

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"trueup/engine/internal/journal"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// takingBack is the resource of an orphan's turn.
type takingBack struct {
	runner *runner
	orphan *orphan
	// first and err are what has been planned in order to decide on a turn.
	first []resource.Change
	err   error
	plans int
}

func (b *takingBack) Traits() resource.Traits { return resource.Traits{Sensitive: b.orphan.Sensitive} }

// Prepare records that the thing is going, so that the next run finishes if this one is killed.
func (b *takingBack) Prepare(context.Context, *host.Writer) error {
	return b.runner.markGoing(b.orphan)
}

func (r *runner) markGoing(orphans ...*orphan) error {
	register, err := r.owner.register()
	for _, orphan := range orphans {
		if err != nil {
			return err
		}
		o, _ := register.Get(orphan.Thing)
		o.Going = true
		err = register.Put(o)
	}
	return err
}

func (b *takingBack) Plan(ctx context.Context, _ *host.Reader) ([]resource.Change, error) {
	b.plans++
	if b.plans == 1 {
		return b.first, b.err
	}
	again := *b.orphan
	again.Going = b.plans == 2 // what follows from a path is planned once that is back, and only once
	changes, err := b.runner.planTakingBack(ctx, &again)
	if _, stays := errors.AsType[*resource.StaysError](err); stays || errors.Is(err, errGone) {
		return nil, nil
	}
	return changes, err
}

// errGone means that a thing has gone along with another.
var errGone = errors.New("it is gone")

// planTakingBack asks the thing's type, or for a path the backups.
func (r *runner) planTakingBack(ctx context.Context, o *orphan) ([]resource.Change, error) {
	if o.IsPath() {
		return r.planPath(ctx, o)
	}
	if o.wentWithWhole() {
		return nil, errGone
	}
	if r.isCovered(o) {
		return nil, &resource.StaysError{Why: "its file has since been declared whole; it goes after that", Quietly: true}
	}
	reclaimer := r.reclaimerOf(o.Owned)
	if reclaimer == nil {
		return nil, resource.StaysForGood("no type knows how to take it back")
	}
	if exists, err := reclaimer.Exists(ctx, r.Host, r.heldAsOrphan(o)); err != nil || !exists {
		return nil, cmp.Or(err, errGone)
	}
	changes, err := reclaimer.TakeBack(ctx, r.Host, r.heldAsOrphan(o), pruning{&r.owner.pruner, r})
	if err == nil && changes == nil && o.Way == resource.Revoke { // it goes with something else
		err = errGone
	}
	if err != nil || changes == nil {
		return nil, err
	}
	if !o.IsEdit { // an edit has asked, in order to choose its way back
		if err := r.checkUnopposed(ctx, changes); err != nil {
			return nil, err
		}
	}
	if o.Way != resource.PutBack {
		changes[len(changes)-1].Removes = append(changes[len(changes)-1].Removes, o.Thing)
	}
	return append(changes, r.planParents(changes)...), nil
}

// planPath puts a path back as it was found, with what follows from that.
func (r *runner) planPath(ctx context.Context, o *orphan) ([]resource.Change, error) {
	path := o.Thing.Name
	now, err := r.Journal.Describe(journal.Target{Path: path, AttrsOnly: o.AttrsOnly})
	if err != nil {
		return nil, err
	}
	wanted, err := r.wayBack(o, now)
	if err != nil {
		return nil, err
	}
	var restoring resource.Restoring
	AddRestored(&restoring, now.Kind, wanted)
	isBack := now.Same(wanted)
	if isBack && !o.Going {
		return nil, nil
	}
	var before, after []resource.Change
	if !o.isInTree {
		before, after, err = followersOf(ctx, r.Setup, restoring)
	}
	if isBack || err != nil {
		return after, err
	}
	if err := r.checkUnused(ctx, o, now, wanted); err != nil {
		return nil, err
	}
	change, err := r.restoration(now, wanted)
	if o.isInTree {
		return []resource.Change{change}, err
	}
	return r.between(before, []resource.Change{change}, after), err
}

// between returns restorations with the parents that they empty, and with what comes before and after them.
func (r *runner) between(before, restorations, after []resource.Change) []resource.Change {
	changes := slices.Concat(before, restorations, r.planParents(restorations))
	if len(changes) > 0 {
		changes[len(changes)-1].PlanAgain = true
	}
	return append(changes, after...)
}

// emptyDigest is that of a file with nothing in it.
const emptyDigest = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// wayBack returns how a path is to be left, or a *StaysError.
func (r *runner) wayBack(o *orphan, now journal.Snapshot) (journal.Snapshot, error) {
	gone := journal.Snapshot{Path: now.Path, Kind: host.Absent}
	isAsLeft := o.Left.Fits(now) || o.Next.Fits(now)
	switch {
	case now.Kind == host.Absent || (o.Way == resource.Revoke && now.Kind != host.Directory):
		return gone, nil
	case o.Way == resource.RemoveIfEmpty && now.Kind == host.File:
		return gone, nil // checkUnused looks into it
	case o.Provenance != resource.Made && now.Kind == host.Directory:
		return now, resource.StaysForGood("trueup did not make it")
	case o.Provenance == resource.Made && o.AttrsOnly && now.Digest != emptyDigest:
		return now, resource.StaysForGood("it holds what trueup has not written")
	case o.Provenance == resource.Made && isAsLeft:
		return gone, nil
	case o.Before != nil && now.Same(*o.Before):
		return now, nil
	case !isAsLeft || o.Provenance == resource.Made:
		return now, resource.StaysForGood("it has changed since trueup wrote it")
	case o.Before == nil:
		return now, resource.StaysForGood("it is not known how it was before")
	case o.Before.Kind == host.Directory || o.Before.Kind == host.Special:
		return now, resource.StaysForGood("it has replaced a %s, which is not kept", o.Before.Kind)
	}
	found := *o.Before
	found.AttrsOnly = found.Kind == host.File && now.Kind == host.File && (o.AttrsOnly || found.Digest == now.Digest)
	wasPrivate := found.Secret || found.Mode&0o004 == 0
	isSecret := o.Sensitive || r.holdsSecret(now.Path)
	switch {
	case isSecret && found.AttrsOnly:
		return now, resource.StaysForGood("it holds a secret, which its old owner or mode might give away")
	case found.Kind == host.File && found.Mode&^now.Mode&0o022 != 0 && found.AttrsOnly:
		return now, resource.StaysForGood("its old mode would let others write to it")
	case isSecret && wasPrivate:
		return now, resource.StaysForGood("what it has replaced may be an older secret, which pruning never brings back")
	}
	if _, err := r.Journal.Content(found); err != nil {
		return now, resource.StaysForGood("no backup of how it was found is kept")
	}
	return found, nil
}

// checkUnused returns a *StaysError if anything that is declared still lives in a path or on it.
func (r *runner) checkUnused(ctx context.Context, o *orphan, now, wanted journal.Snapshot) error {
	path := now.Path
	stays := func(why string) error { return &resource.StaysError{Why: why, Quietly: true} }
	for _, keeper := range r.Graph.Declared(r.afterAll(o.address)).Survey(ctx, r.Host).Keepers(path) {
		relies := keeper.Own.Has(resource.Relied) && wanted.Kind == host.Absent
		isHome := now.Kind == host.Directory && keeper.Own.Has(resource.Presence)
		if !keeper.Removal && (relies || isHome || keeper.Own.Has(resource.Content|resource.SomeContent)) {
			return stays(keeper.Address + " needs it")
		}
	}
	register, err := r.owner.register()
	if err != nil {
		return err
	}
	for _, part := range register.Within(path) {
		if keeper := r.owner.pruner.Keeper(part.Thing); keeper != "" {
			return stays(keeper + " needs it")
		}
	}
	if isMounted, err := r.Host.IsMountPoint(path); err != nil || (isMounted && wanted.Kind == host.Absent) {
		return cmp.Or(err, stays("it is a mount point"))
	}
	if o.Way == resource.RemoveIfEmpty {
		return r.checkEmpty(o, now)
	}
	if now.Kind != host.Directory {
		return nil
	}
	if resource.IsSystemDir(path) {
		return resource.StaysForGood("it is a system directory")
	}
	remains := func(name string) bool { return !r.owner.pruner.leaving[filepath.Join(path, name)] }
	if names, err := r.Host.List(path); err != nil || slices.ContainsFunc(names, remains) {
		return cmp.Or(err, stays("it is not empty; it goes once it is"))
	}
	return nil
}

func (r *runner) restoration(now, wanted journal.Snapshot) (resource.Change, error) {
	file := resource.FileChange{Path: now.Path, Kind: wanted.Kind, Target: wanted.Target, AttrsOnly: wanted.AttrsOnly}
	summary := "remove " + now.Path
	if wanted.Kind != host.Absent {
		summary = "put " + now.Path + " back as it was found"
		file.Attrs = host.Attrs{UID: &wanted.UID, GID: &wanted.GID, Mode: &wanted.Mode}
	}
	content, err := r.Journal.Content(wanted)
	if content != nil {
		file.New = content
		file.New.Secret = wanted.Secret
		if info, err := r.Host.Stat(now.Path); err == nil && info.Kind == host.File {
			file.Old = r.Host.Content(now.Path, info)
		}
	}
	return resource.Change{Summary: summary, Files: []resource.FileChange{file}, Apply: func(ctx context.Context, w *host.Writer) error {
		return r.Journal.Restore(ctx, w, wanted)
	}}, err
}

// planParents removes the directories that were made only to hold what the changes remove, if that empties them.
func (r *runner) planParents(changes []resource.Change) (more []resource.Change) {
	register, _ := r.owner.register() // it has been read
	going := map[string]bool{}
	targets := targetsOf(changes)
	for _, change := range changes {
		for _, thing := range change.Removes {
			if thing.Kind == resource.Path {
				targets = append(targets, journal.Target{Path: thing.Name, Removed: true})
			}
		}
	}
	for _, target := range targets {
		going[target.Path] = target.Removed
	}
	// Of the paths in one directory, only the last can empty it.
	last := map[string]int{}
	for i, target := range targets {
		last[filepath.Dir(target.Path)] = i
	}
	for i, target := range targets {
		for dir := range resource.Ancestors(target.Path) {
			o, _ := register.Get(resource.Path.Named(dir))
			if last[filepath.Dir(target.Path)] != i || going[dir] || o.Provenance != resource.Made || len(o.Holds) > 0 || resource.IsSystemDir(dir) || r.Graph.Touches(o.Thing) {
				break
			}
			names, err := r.Host.List(dir)
			isMounted, _ := r.Host.IsMountPoint(dir)
			if err != nil || isMounted || slices.ContainsFunc(names, func(name string) bool { return !going[filepath.Join(dir, name)] }) {
				break
			}
			going[dir] = true
			gone := journal.Snapshot{Path: dir, Kind: host.Absent}
			more = append(more, resource.Change{
				Summary: "remove " + dir, Files: []resource.FileChange{{Path: dir, Kind: host.Absent}},
				Apply: func(ctx context.Context, w *host.Writer) error {
					if err := r.Journal.Restore(ctx, w, gone); err != nil {
						return err
					}
					return errors.Join(r.Journal.RecordPruned(o), register.Forget(o.Thing))
				},
			})
		}
	}
	return more
}
