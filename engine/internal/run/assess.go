package run

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// assess asks the guards, and then the resource what it would change. o is the turn's outcome so far.
func (r *runner) assess(ctx context.Context, t *turn, o outcome) outcome {
	o = o.then(r.checkGuards(ctx, t))
	if o.ended() {
		return o
	}
	return o.then(r.propose(ctx, t))
}

// propose asks the resource what it would change. Its outcome always has a proposal.
func (r *runner) propose(ctx context.Context, t *turn) outcome {
	if composite, ok := t.resource.(resource.Composite); ok {
		return r.compose(ctx, t, composite)
	}
	o := outcome{proposal: &proposal{}}
	if preparer, ok := t.resource.(resource.Preparer); ok && !r.Plan {
		if err := preparer.Prepare(ctx, r.writer); err != nil {
			return o.fail(err)
		}
	}
	changes, err := r.changesFor(ctx, t, t.debts)
	if unread, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(unread, host.ErrPending) {
		return r.awaitContent(t, o, unread.Path)
	}
	if err == nil {
		err = errors.Join(r.checkRemovals(changes), r.noteSecrets(t, changes))
	}
	if err != nil {
		return o.fail(err)
	}
	for _, change := range changes {
		switch {
		case r.leavesOut(change):
			o.proposal.live = append(o.proposal.live, change)
		case change.Consent != "" && !r.allows(t.node, change.Consent):
			o.proposal.withheld = append(o.proposal.withheld, change)
			if change.Meanwhile != nil {
				o.proposal.changes = append(o.proposal.changes, *change.Meanwhile)
			}
		default:
			o.proposal.changes = append(o.proposal.changes, change)
		}
	}
	return o
}

// changesFor plans the resource, with a refresh if any of the debts calls for one.
func (r *runner) changesFor(ctx context.Context, t *turn, debts []journal.Debt) ([]resource.Change, error) {
	var causes []resource.Cause
	for _, debt := range debts {
		if debt.OnChanges {
			continue
		}
		cause := resource.Cause{Via: debt.Via, Paths: debt.Paths, Done: debt.Done, Eased: debt.Eased}
		if t.rollback != nil {
			cause = t.rollback.revise(cause)
		}
		causes = append(causes, cause)
	}
	if refresher, ok := t.resource.(resource.Refresher); ok && causes != nil {
		return refresher.PlanRefresh(ctx, r.Host, causes)
	}
	return t.resource.Plan(ctx, r.Host)
}

func (r *runner) allows(n *graph.Node, consent resource.Consent) bool {
	// A reboot that is owed again straight after it was made would be owed after the next one too.
	if consent == resource.AllowReboot && slices.Contains(r.Rebooted, n.Address) {
		return false
	}
	return slices.Contains(r.Allow, consent)
}

func needsReboot(c resource.Change) bool { return c.Consent == resource.AllowReboot }

// publish makes the resource's outputs known, if anything reads them.
func (r *runner) publish(ctx context.Context, t *turn) error {
	if !t.node.Read {
		return nil
	}
	if producer, ok := t.resource.(resource.Producer); ok {
		if err := producer.Produce(ctx, r.Host); err != nil {
			return err
		}
	}
	t.node.Publish()
	return nil
}

// passOver closes a turn that a gate or a guard has ended. That answers its onchanges, but a refresh
// stays owed.
func (r *runner) passOver(t *turn, o outcome) error {
	if o.skip.blocked() || o.skip.left || o.skip.untouched || t.node.Off {
		return nil
	}
	if t.node.Read {
		t.node.PublishNulls()
	}
	return r.Journal.Pay(slices.DeleteFunc(slices.Clone(t.debts), func(d journal.Debt) bool { return !d.OnChanges }))
}
