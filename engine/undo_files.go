package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"trueup/engine/internal/journal"
	"trueup/engine/internal/run"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// restoration is one path on its way back.
type restoration struct {
	*alteration
	now journal.Snapshot
	// result has a status once it is known how the path has fared. Until then it has the change to make.
	result event.Result
}

// restoreAll goes through the run backwards, so that a new directory is empty by the time that it goes.
// The paths of one resource are backed up and journalled together.
func (u *undoer) restoreAll(ctx context.Context) {
	all := alterations(u.past)
	slices.Reverse(all)
	parents := map[string]bool{}
	for _, a := range all {
		for dir := range resource.Ancestors(a.before.Path) {
			parents[dir] = true
		}
	}
	var batch []*restoration
	going := map[string]bool{}
	for i, a := range all {
		r := u.assess(ctx, a, going)
		batch = append(batch, r)
		going[a.before.Path] = r.result.Status == "" && a.before.Kind == host.Absent
		// What lies below a link cannot be seen until that is back.
		redirects := parents[a.before.Path] && (r.now.Kind == host.Symlink || a.before.Kind == host.Symlink)
		if redirects || i+1 == len(all) || all[i+1].address != a.address {
			u.restoreBatch(ctx, batch)
			batch = nil
			clear(going)
		}
	}
}

// assess decides whether a path is to be put back. going has the paths that will have been removed by then.
func (u *undoer) assess(ctx context.Context, a *alteration, going map[string]bool) *restoration {
	path := a.before.Path
	now, err := u.Journal.Describe(a.before.ToRestore())
	r := &restoration{alteration: a, now: now}
	switch {
	case err != nil:
		r.result = failedResult(err)
	case now.Same(a.before):
		r.result = event.Result{Status: event.OK}
	case host.Stopping(ctx):
		r.result = failedResult(host.ErrStopped)
	case a.before.Kind == host.Special && now.Kind != host.Special:
		r.result = skippedResult(path + " was a pipe, a socket or a device, which cannot be restored")
	default:
		r.result = u.propose(r, going)
	}
	return r
}

// propose returns the change that restores a path, or else the result that says why it is not.
func (u *undoer) propose(r *restoration, going map[string]bool) event.Result {
	path := r.before.Path
	isOwnWork := u.midway[path] && r.isHalfway()
	if err := r.checkUntouched(); err != nil && !u.what.Force && !isOwnWork {
		return failedResult(err)
	}
	if r.now.Kind == host.Directory && r.before.Kind != host.Directory {
		names, err := u.Host.List(path)
		if err != nil || slices.ContainsFunc(names, func(name string) bool { return !going[filepath.Join(path, name)] }) {
			return skippedResult(path + " stays, since it is not empty")
		}
	}
	content, err := u.Journal.Content(r.before)
	if err != nil {
		return failedResult(err)
	}
	file := resource.FileChange{Path: path, Kind: r.before.Kind, Attrs: host.Attrs{Mode: &r.before.Mode}}
	if content != nil && r.before.Digest != r.now.Digest {
		file.New = content
		file.New.Secret = r.before.Secret || r.now.Secret
	}
	if info, err := u.Host.Stat(path); err == nil && info.Kind == host.File {
		file.Old = u.Host.Content(path, info)
	}
	return event.Result{Changes: []event.ChangeReport{{Summary: r.summary(), Diff: u.differ.Diff(file)}}}
}

// checkUntouched fails unless the path is as the run left it.
func (r *restoration) checkUntouched() error {
	if r.after == nil {
		return fmt.Errorf("the run was cut off before it recorded what it wrote to %s, so that may have changed since; "+
			"--force restores it all the same", r.now.Path)
	}
	if !r.now.Same(*r.after) {
		return fmt.Errorf("%s has changed since; --force restores it all the same, after backing it up, and a run's id leads past this one", r.now.Path)
	}
	return nil
}

// isHalfway reports whether the path is as a restoring in two steps leaves it after the first: gone, or
// without all of its attributes.
func (r *restoration) isHalfway() bool {
	hasOnlyAttrs := r.before.Kind == host.Directory || r.before.AttrsOnly
	sameContent := r.after == nil || r.now.Kind != host.File || r.now.Digest == r.after.Digest
	return r.now.Kind == host.Absent || (hasOnlyAttrs && r.now.Kind == r.before.Kind && sameContent)
}

func (r *restoration) summary() string {
	switch {
	case r.before.Kind == host.Absent:
		return "remove " + r.now.Path
	case r.now.Kind == r.before.Kind && r.now.Mode != r.before.Mode:
		return fmt.Sprintf("restore %s (mode %04o -> %04o)", r.now.Path, r.now.Mode, r.before.Mode)
	}
	return "restore " + r.now.Path
}

// restoreBatch puts back those of one resource's paths that have no result yet, and reports them all.
func (u *undoer) restoreBatch(ctx context.Context, batch []*restoration) {
	address := batch[0].address
	due := slices.DeleteFunc(slices.Clone(batch), func(r *restoration) bool { return r.result.Status != "" })
	var restoring resource.Restoring
	for _, r := range due {
		run.AddRestored(&restoring, r.now.Kind, r.before)
	}
	made, err := u.followers.Before(ctx, address, restoring)
	u.tellChanges(address, made, nil)
	if err == nil && len(due) > 0 {
		err = u.change(ctx, address, due)
	}
	for _, r := range due {
		if err != nil && r.result.Status != event.Failed {
			r.result = failedResult(err)
		}
	}
	for _, r := range batch {
		// What an undo that was cut off has restored may still lack what follows from it.
		if r.result.Status == event.Changed || (r.result.Status == event.OK && u.resumes) {
			u.noteRestored(r)
		}
		u.tell(address, r.result)
	}
}

func (u *undoer) noteRestored(r *restoration) {
	was := r.now.Kind
	if r.result.Status == event.OK && r.after != nil {
		was = r.after.Kind
	}
	run.AddRestored(&u.restored, was, r.before)
	for _, w := range r.watchers {
		if w.Standalone != nil {
			u.standalone[w.Key] = *w.Standalone
		}
	}
}

// change journals what the paths owe before it restores them, as any change does. It gives each its result.
func (u *undoer) change(ctx context.Context, address string, due []*restoration) error {
	if u.Plan {
		return u.expect(address, due)
	}
	var (
		targets []journal.Target
		wanted  []journal.Snapshot
	)
	for _, r := range due {
		targets = append(targets, r.before.ToRestore())
		wanted = append(wanted, r.before)
	}
	kept, err := u.Journal.Keep(address, targets)
	if err == nil {
		err = u.Journal.KeepSecret(wanted)
	}
	if err != nil {
		return err
	}
	intent, watchers := intentOf(address, due, kept)
	change, err := u.Journal.Begin(intent)
	if err != nil {
		return err
	}
	w := host.NewWriter(u.Host, u.Journal)
	for _, r := range due {
		err := host.ErrStopped
		if !host.Stopping(ctx) {
			err = u.Journal.Restore(ctx, w, r.before)
		}
		r.result.Status = event.Changed
		if err != nil {
			r.result = failedResult(err)
		}
	}
	return errors.Join(u.Journal.End(change), u.Journal.Record(address, kept, journal.Made{Watchers: watchers}))
}

// expect is change for a plan.
func (u *undoer) expect(address string, due []*restoration) error {
	for _, r := range due {
		r.result.Status = event.Changed
		if r.before.Kind == host.Absent {
			u.Forecast.Expect(r.before.Path, host.Planned{By: address, Kind: host.Absent})
		}
	}
	intent, _ := intentOf(address, due, nil)
	_, err := u.Journal.Begin(intent)
	return err
}

// intentOf returns one debt for each way in which the paths are watched. kept, if given, is how each path is now.
func intentOf(address string, due []*restoration, kept []journal.Snapshot) (intent journal.Intent, watchers []journal.Watcher) {
	type identity struct{ key, via, gate string }
	index := map[identity]int{}
	for i, r := range due {
		path := r.before.Path
		intent.Paths = append(intent.Paths, path)
		for _, w := range r.watchers {
			id := identity{w.Key, w.Via, w.Gate}
			if _, seen := index[id]; !seen {
				index[id] = len(watchers)
				w.Cause = "the undoing of " + address
				watchers = append(watchers, w)
				intent.Debts = append(intent.Debts, w.Debt)
			}
			debt := &intent.Debts[index[id]]
			debt.Paths = append(debt.Paths, path)
			if kept != nil && w.Standalone != nil { // it may roll back, as sshd does
				debt.Before = append(debt.Before, kept[i])
			}
		}
	}
	return intent, watchers
}
