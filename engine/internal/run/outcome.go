package run

import (
	"cmp"
	"fmt"
	"slices"

	"trueup/internal/event"
	"trueup/internal/resource"
)

// outcome is what a turn has come to after some steps. It has ended once it has a status or an error.
type outcome struct {
	status event.Status
	reason string
	err    error
	// skip says more of why it was skipped.
	skip skip
	// deferReason is why a plan cannot tell whether the changes will be made.
	deferReason string
	// proposal is nil until gates and guards have let the turn through.
	proposal *proposal
	// made has the changes that were made, or in a plan would be.
	made       []event.ChangeReport
	attempts   int
	rolledBack bool
}

// skip is the cause of a turn that was not taken. It is zero if a gate or a guard decided so.
type skip struct {
	// culprit is the failed resource that it is skipped for, and awaited the reboot that has not happened.
	culprit, awaited string
	// interrupted means that the run was asked to stop, and rebooting that it stops for a reboot.
	interrupted, rebooting bool
	// left means that it is for another run to do, since this one has an image or lacks a value.
	left bool
	// untouched means that the run's Leaver has objected.
	untouched bool
}

// blocked reports whether work was left undone that this run should have done.
func (s skip) blocked() bool {
	return s.culprit != "" || s.awaited != "" || s.interrupted || s.rebooting
}

// proposal is what a resource would change, sorted by what this run does with each change.
type proposal struct {
	// changes are to be made now.
	changes []resource.Change
	// withheld wait for the user's consent.
	withheld []resource.Change
	// live need the running machine, so a bake leaves them out.
	live []resource.Change
}

func ended(status event.Status, reason string) outcome {
	return outcome{status: status, reason: reason}
}

func failure(err error) outcome { return outcome{err: err} }

func skipped(reason string, why skip) outcome {
	return outcome{status: event.Skipped, reason: reason, skip: why}
}

func (o outcome) ended() bool { return o.status != "" || o.err != nil }

// reached reports whether gates and guards have let the turn through.
func (o outcome) reached() bool { return o.proposal != nil }

func (o outcome) changes() []resource.Change {
	if o.proposal == nil {
		return nil
	}
	return o.proposal.changes
}

func (o outcome) withheld() []resource.Change {
	if o.proposal == nil {
		return nil
	}
	return o.proposal.withheld
}

func (o outcome) live() []resource.Change {
	if o.proposal == nil {
		return nil
	}
	return o.proposal.live
}

func (o outcome) hasWork() bool { return !o.ended() && len(o.changes()) > 0 }

// end returns o with a status.
func (o outcome) end(status event.Status, reason string) outcome {
	o.status = status
	o.reason = reason
	return o
}

// fail returns o with an error. With nil, the turn goes on.
func (o outcome) fail(err error) outcome {
	o.err = err
	return o
}

// then returns the outcome of a later step, which keeps what o has proposed, made and deferred.
func (o outcome) then(next outcome) outcome {
	next.deferReason = cmp.Or(next.deferReason, o.deferReason)
	next.proposal = cmp.Or(next.proposal, o.proposal)
	next.made = slices.Concat(o.made, next.made)
	next.attempts = o.attempts
	next.rolledBack = o.rolledBack
	return next
}

// heldBack words what waits for the user's consent, if anything does.
func (o outcome) heldBack() string {
	withheld := o.withheld()
	if withheld == nil {
		return ""
	}
	return fmt.Sprintf("%s is owed, and waits for %s", withheld[0].Summary, withheld[0].Consent)
}
