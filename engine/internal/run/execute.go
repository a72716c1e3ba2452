package run

import (
	"context"
	"errors"
	"slices"

	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// work is a turn whose changes are journalled, and about to be made.
type work struct {
	*turn
	change  int64
	reports []event.ChangeReport
	made    int
	targets []journal.Target
	// history is what an undo will need to know.
	history journal.Made
}

// execute makes the changes of the given turns. What can be batched is done last, as one.
func (r *runner) execute(ctx context.Context, turns []*turn) {
	type member struct {
		*work
		index int
	}
	var (
		all     []*work
		members []member
		batch   []resource.Batch
	)
	for _, t := range turns {
		w := t.record()
		if w == nil {
			continue
		}
		all = append(all, w)
		for i, change := range t.changes {
			if change.Batch != nil {
				members = append(members, member{w, i})
				batch = append(batch, change.Batch)
			} else if !w.make(t.noting(ctx), i) {
				break
			}
		}
	}
	if batch != nil {
		for i, err := range batch[0].Run(members[0].noting(ctx), r.writer, batch) {
			members[i].done(members[i].index, err)
		}
	}
	for _, w := range all {
		w.close()
	}
}

// record backs up what the changes will replace, and journals what they will owe. From then on they
// are the change in hand: to stop between an unmount and its mount would do harm.
func (t *turn) record() *work {
	if len(t.changes) == 0 {
		return nil
	}
	if t.stopping() {
		t.err = host.ErrStopped
		return nil
	}
	t.Host.Touch()
	w := &work{turn: t}
	for _, change := range t.changes {
		if len(change.Lacks) > 0 {
			t.err = errors.New(change.Lacks[0].Problem)
			return nil
		}
		w.reports = append(w.reports, t.describe(change))
		for _, file := range change.Files {
			w.targets = append(w.targets, journal.Target{Path: file.Path, AttrsOnly: file.AttrsOnly})
		}
	}
	var before []journal.Snapshot
	before, t.err = t.Journal.Keep(t.node.Address, w.targets)
	if t.err != nil {
		return nil
	}
	intent := t.intent(before)
	w.change, t.err = t.Journal.Begin(intent)
	if t.err != nil {
		return nil
	}
	if w.targets != nil {
		w.history.Watchers = t.watchers(intent.Debts)
	}
	return w
}

// make applies one change, and reports whether to go on to the next.
func (w *work) make(ctx context.Context, i int) bool {
	change := w.changes[i]
	// Debts can be withdrawn only if the very first change provably did nothing.
	var before []host.Info
	if w.made == 0 && !change.Opaque {
		before = w.look(change.Files)
	}
	if needsReboot(change) {
		w.reboot.Store(&w.node.Address)
		w.done(i, nil)
		return false
	}
	err := change.Apply(ctx, w.writer)
	w.done(i, err)
	if err != nil && before != nil && slices.Equal(before, w.look(change.Files)) {
		w.made = 0
	}
	return err == nil
}

// look returns nil if there are no files, or one cannot be seen.
func (w *work) look(files []resource.FileChange) []host.Info {
	var infos []host.Info
	for _, file := range files {
		info, err := w.Host.Stat(file.Path)
		if err != nil {
			return nil
		}
		infos = append(infos, info)
	}
	return infos
}

func (w *work) done(i int, err error) {
	if errors.Is(err, resource.ErrUnchanged) {
		return
	}
	if !errors.Is(err, host.ErrStopped) {
		w.made++
	}
	switch {
	case err != nil && w.err == nil:
		w.err = err
	case err != nil && w.err.Error() != err.Error():
		w.err = errors.Join(w.err, err)
	case err == nil:
		w.result.Changes = append(w.result.Changes, w.reports[i])
		if change := w.changes[i]; change.Files == nil && !change.Refresh {
			w.history.Beyond = append(w.history.Beyond, w.scrub(w.reports[i].Summary))
		}
	}
}

func (w *work) close() {
	if w.targets != nil || w.history.Beyond != nil {
		if err := w.Journal.Record(w.node.Address, w.targets, w.history); w.err == nil {
			w.err = err
		}
	}
	if w.made == 0 {
		w.err = errors.Join(w.err, w.Journal.Withdraw(w.change))
		return
	}
	if err := w.Journal.End(w.change); err != nil {
		w.err = errors.Join(w.err, err)
	}
	if w.err == nil && !w.sensitive {
		w.err = w.Journal.Declassify(rewritten(w.changes))
	}
}

// rewritten lists the paths whose content the changes replace or remove.
func rewritten(changes []resource.Change) []string {
	var paths []string
	for _, change := range changes {
		for _, file := range change.Files {
			if !file.AttrsOnly && !file.Partial {
				paths = append(paths, file.Path)
			}
		}
	}
	return paths
}
