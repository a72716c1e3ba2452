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
	turn    *turn
	changes []resource.Change
	// reports describe the changes. They are made beforehand, while the old side exists.
	reports []event.ChangeReport
	// before is how its paths were, and is nil if they have not been backed up.
	before []journal.Snapshot
	// number is the one that the journal has given to the changes as a whole.
	number int64
	// history is what an undo will need to know.
	history journal.Made

	// begun counts the changes that may have altered the machine, and made has those that succeeded.
	begun int
	made  []event.ChangeReport
	err   error
}

// batchMember is a change that is made together with others.
type batchMember struct {
	work  *work
	index int
}

// executeTogether makes the changes of those turns whose outcomes have any, and returns the new
// outcomes. What can be batched is done last, as one.
func (r *runner) executeTogether(ctx context.Context, turns []*turn, outcomes []outcome) []outcome {
	works := make([]*work, len(turns))
	var members []batchMember
	for i, t := range turns {
		outcomes[i] = r.runChecks(ctx, t, outcomes[i])
		if !outcomes[i].hasWork() {
			continue
		}
		w, err := r.journalWork(ctx, t, outcomes[i].changes())
		if err != nil {
			outcomes[i] = outcomes[i].fail(err)
			continue
		}
		works[i] = w
		members = append(members, r.makeChanges(r.listening(ctx, t), w)...)
	}
	r.runBatch(ctx, members)
	for i, w := range works {
		if w != nil {
			outcomes[i] = outcomes[i].then(outcome{made: w.made, err: r.closeWork(w)})
		}
	}
	return outcomes
}

// runChecks fails a turn unless the checks of all its changes pass, also of those that are held back.
func (r *runner) runChecks(ctx context.Context, t *turn, o outcome) outcome {
	if o.ended() {
		return o
	}
	for _, change := range slices.Concat(o.changes(), o.withheld()) {
		if change.Check == nil {
			continue
		}
		if err := change.Check(r.listening(ctx, t), r.writer); err != nil {
			return o.fail(err)
		}
	}
	return o
}

// journalWork backs up what the changes will replace, and journals what they will owe. From then on
// a stop request waits for them: to stop between an unmount and its mount would do harm.
func (r *runner) journalWork(ctx context.Context, t *turn, changes []resource.Change) (*work, error) {
	if r.stopping(ctx, t) {
		return nil, host.ErrStopped
	}
	r.Host.Touch()
	w := &work{turn: t, changes: changes, reports: r.describe(t, changes)}
	for _, change := range changes {
		if len(change.Missing) > 0 {
			return nil, errors.New(change.Missing[0].Problem)
		}
	}
	if err := r.keepToPlan(ctx, t, changes, w.reports); err != nil {
		return nil, err
	}
	if err := r.recordChanges(); err != nil {
		return nil, err
	}
	before, err := r.Journal.Keep(t.node.Address, r.toKeep(t, changes))
	if err != nil {
		return nil, err
	}
	w.before = before
	if err := r.noteHolds(ctx, t, changes, before); err != nil {
		return nil, err
	}
	if isUnit(t.node) { // the name of another thing, such as a key, may be a secret
		w.history.Thing = t.node.Thing
	}
	intent := r.intent(t, changes, journal.Debt{Before: before})
	w.number, err = r.Journal.Begin(intent)
	if err != nil {
		return nil, err
	}
	if w.before != nil {
		w.history.Watchers = r.watchers(intent.Debts)
	}
	r.tellOfRefresh(t)
	return w, nil
}

// makeChanges makes a turn's changes in order until one fails, and returns those that are for a batch.
func (r *runner) makeChanges(ctx context.Context, w *work) (members []batchMember) {
	for i, change := range w.changes {
		switch {
		case change.Batch != nil:
			members = append(members, batchMember{work: w, index: i})
		case needsReboot(change):
			r.reboot.Store(&w.turn.node.Address)
			r.noteResult(w, i, nil)
			return members
		case r.makeChange(ctx, w, i) != nil:
			return members
		}
	}
	return members
}

func (r *runner) makeChange(ctx context.Context, w *work, i int) error {
	change := w.changes[i]
	// Debts can be withdrawn only if the very first change provably did nothing.
	var before []host.Info
	if w.begun == 0 && !change.Opaque {
		before = r.statAll(change.Files)
	}
	err := r.applyChange(ctx, w.turn, change)
	r.noteResult(w, i, err)
	if errors.Is(err, host.ErrStale) {
		for _, target := range targetsOf(w.changes[i:]) {
			w.history.Unreached = append(w.history.Unreached, target.Path)
		}
	}
	if err != nil && before != nil && slices.Equal(before, r.statAll(change.Files)) {
		w.begun = 0
	}
	return err
}

func (r *runner) applyChange(ctx context.Context, t *turn, change resource.Change) error {
	apply := func(ctx context.Context) error { return change.Apply(ctx, r.writer) }
	if _, isCommand := t.resource.(resource.Judge); isCommand {
		return r.track(ctx, t, apply)
	}
	return apply(ctx)
}

// statAll returns nil if there are no files, or one cannot be seen.
func (r *runner) statAll(files []resource.FileChange) []host.Info {
	var infos []host.Info
	for _, file := range files {
		info, err := r.Host.Stat(file.Path)
		if err != nil {
			return nil
		}
		infos = append(infos, info)
	}
	return infos
}

func (r *runner) runBatch(ctx context.Context, members []batchMember) {
	if members == nil {
		return
	}
	batch := make([]resource.Batch, len(members))
	for i, m := range members {
		batch[i] = m.work.changes[m.index].Batch
	}
	for i, err := range batch[0].Run(r.listening(ctx, members[0].work.turn), r.writer, batch) {
		r.noteResult(members[i].work, members[i].index, err)
	}
}

// noteResult records how the work's change number i has ended.
func (r *runner) noteResult(w *work, i int, err error) {
	if errors.Is(err, resource.ErrUnchanged) {
		return
	}
	if !errors.Is(err, host.ErrStopped) && !errors.Is(err, host.ErrStale) {
		w.begun++
	}
	switch {
	case err == nil:
		w.made = append(w.made, w.reports[i])
		change := w.changes[i]
		w.history.Ended = append(w.history.Ended, change.Ends...)
		if isBeyondFiles(change) || (change.Files != nil && w.before == nil) {
			w.history.Beyond = append(w.history.Beyond, r.scrub(w.reports[i].Summary))
		}
	case w.err == nil:
		w.err = err
	case w.err.Error() != err.Error(): // a batch gives all its members the same one
		w.err = errors.Join(w.err, err)
	}
}

// closeWork tells the journal that the changes are over, and returns their error or the journal's.
func (r *runner) closeWork(w *work) error {
	// The debts come first, since backups that they no longer lead to can then be given back.
	end := r.Journal.End
	if w.begun == 0 {
		end = r.Journal.Withdraw
	}
	err := errors.Join(w.err, end(w.number))
	if w.before != nil || w.history.Beyond != nil {
		recordErr := r.Journal.Record(w.turn.node.Address, w.before, w.history)
		if err == nil {
			err = recordErr
		}
	}
	if err != nil || w.begun == 0 || w.turn.sensitive {
		return err
	}
	return r.Journal.Declassify(rewritten(w.changes))
}

// rewritten lists the paths whose content the changes remove, or replace by some that is no secret.
func rewritten(changes []resource.Change) []string {
	var paths []string
	for _, change := range changes {
		for _, file := range change.Files {
			if !file.AttrsOnly && !file.Partial && !bringsSecret(file) {
				paths = append(paths, file.Path)
			}
		}
	}
	return paths
}
