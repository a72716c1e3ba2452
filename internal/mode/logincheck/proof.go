package logincheck

import (
	"context"
	"errors"
	"slices"
	"time"

	"trueup/internal/statedir"
)

// Proof is what a new login brings to a host.
type Proof struct {
	Push string `json:"push"`
	// Age is how long ago the login began.
	Age time.Duration `json:"age"`
	// IsTried means that it has come through a trial sshd, or that there can be none.
	IsTried bool `json:"tried,omitempty"`
}

// Verdict is a host's answer to a Proof. The zero Verdict means that it has no check for that push.
type Verdict struct {
	// Outcome is set if the check is over.
	Outcome *Outcome `json:"outcome,omitempty"`
	// TooEarly means that the run ended only after the login had begun.
	TooEarly bool `json:"too_early,omitempty"`
	// NeedsTrial asks for the same login through a trial sshd.
	NeedsTrial bool `json:"needs_trial,omitempty"`
	// Objection says why this login will not work for long.
	Objection string `json:"objection,omitempty"`
}

// Prove is called by the process of a new login. It waits for a run that is still under way, unless
// that has changed nothing so far that a login depends on.
func (d Dir) Prove(ctx context.Context, proof Proof) (Verdict, error) {
	began := time.Now().Add(-proof.Age)
	held, err := d.tryLock()
	if errors.Is(err, statedir.ErrLocked) {
		if p, _ := d.pending(); p != nil && p.After == nil && p.Before.differences(p.Before.again(ctx)) == nil { // an error comes again below
			return Verdict{}, nil
		}
		held, err = d.lock(ctx)
	}
	if err != nil {
		return Verdict{}, err
	}
	defer held.Close()
	p, err := d.pending()
	if p == nil || !slices.Contains(p.Pushes, proof.Push) {
		return Verdict{Outcome: d.OutcomeOf(proof.Push)}, err
	}
	changed, err := d.conclude(ctx, p)
	switch {
	case changed == nil:
		return Verdict{}, err
	case p.Ended.After(began) && p.Ended.Before(time.Now()):
		return Verdict{TooEarly: true}, nil
	}
	if slices.Contains(changed, AreaSSHD) {
		if objection := p.Before.objectionTo(ctx, p.After); objection != "" {
			return Verdict{Objection: objection}, nil
		}
	}
	if !proof.IsTried && d.hasUnreadFiles(p) {
		return Verdict{NeedsTrial: true}, nil
	}
	o := &Outcome{}
	return Verdict{Outcome: o}, d.finish(p, o)
}

// TakeBack ends a push's check at once, without a proof. It returns nil if there is no such check.
func (d Dir) TakeBack(ctx context.Context, push string) (*Outcome, error) {
	held, err := d.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	p, err := d.pending()
	if p == nil || !slices.Contains(p.Pushes, push) {
		return d.OutcomeOf(push), err
	}
	return d.takeBack(ctx, p)
}
