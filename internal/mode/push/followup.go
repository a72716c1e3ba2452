package push

import (
	"context"
	"errors"
	"io"

	"trueup/internal/mode/logincheck"
)

// followUp is what a workstation asks of an agent once a run is over, on that run's connection or on a
// new one. One of its fields is set.
type followUp struct {
	Proof *logincheck.Proof `json:"proof,omitempty"`
	// TakeBack is the id of a push whose new login has failed.
	TakeBack string `json:"take_back,omitempty"`
	// PutBack says that the host is no longer drained.
	PutBack bool `json:"put_back,omitempty"`
}

type followUpReply struct {
	logincheck.Verdict
	Error string `json:"error,omitempty"`
}

// followUp answers one, on the target.
func (a *agent) followUp(ctx context.Context, f *followUp) {
	var (
		reply followUpReply
		err   error
	)
	if a.closePorts != nil {
		a.closePorts()
	}
	switch {
	case f.Proof != nil:
		reply.Verdict, err = logincheck.In(a.dir).Prove(ctx, *f.Proof)
	case f.TakeBack != "":
		// A stop request that has ended the run must not end this.
		reply.Outcome, err = logincheck.In(a.dir).TakeBack(context.Background(), f.TakeBack) //nolint:contextcheck // as said
	case f.PutBack:
		err = forgetDrain(a.dir)
	}
	if err != nil && reply.Outcome == nil {
		reply.Error = err.Error()
	}
	a.out.say(message{FollowedUp: &reply})
}

// linger answers follow-ups until the workstation has gone, or fallen silent.
func (a *agent) linger(ctx context.Context) {
	silent := make(chan struct{})
	go a.in.watch(a.gone, func() { close(silent) })
	for {
		select {
		case f := <-a.followUps:
			a.followUp(ctx, f)
		case <-a.gone:
			return
		case <-silent:
			return
		}
	}
}

// followUps is the workstation's end. It goes on reading, so that the connection is not taken for silent.
type followUps struct {
	out     *speaker
	replies chan *followUpReply
}

func newFollowUps(c *connection, out *speaker) *followUps {
	f := &followUps{out: out, replies: make(chan *followUpReply, 2)}
	in := c.in
	go func() {
		defer close(f.replies)
		for m, err := in.next(); err == nil; m, err = in.next() {
			if m.FollowedUp != nil {
				f.replies <- m.FollowedUp
			}
		}
	}()
	return f
}

func (f *followUps) ask(ctx context.Context, what followUp) (*followUpReply, error) {
	f.out.say(message{FollowUp: &what})
	select {
	case reply := <-f.replies:
		if reply == nil {
			return nil, io.ErrUnexpectedEOF
		}
		if reply.Error != "" {
			return reply, errors.New(reply.Error)
		}
		return reply, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
