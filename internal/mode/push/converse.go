package push

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"

	"trueup/internal/event"
	"trueup/internal/input/bundle"
)

// talk returns the speaker for an agent that has started, and ends the connection if that falls silent before hangUp.
func (c *connection) talk() (out *speaker, hangUp func()) {
	out = newSpeaker(c.stdin)
	over := make(chan struct{})
	go c.in.watch(over, func() { c.end(fmt.Errorf("nothing has come from it for %s", silence)) })
	return out, func() {
		close(over)
		out.close(0)
	}
}

// converse sends the states, follows the run until its report comes, and sees to what follows from
// that. It passes its speaker to begun once the run has begun.
func (s *session) converse(ctx context.Context, c *connection, begun chan<- *speaker) error {
	out, hangUp := c.talk()
	defer hangUp()
	if s.request.Salt != nil {
		if err := s.fetchPillar(ctx, c, out); err != nil {
			return err
		}
	}
	s.partial = nil
	s.sendRequest(out)
	var (
		asked sync.WaitGroup
		end   ending
	)
	defer asked.Wait()
	for {
		m, err := c.in.next()
		switch {
		case err != nil:
			return err
		case m.Need != nil:
			s.sendLarge(c, out, *m.Need)
		case m.Ask:
			asked.Go(func() { s.giveLeave(ctx, out) })
		case m.Ending != nil:
			end = *m.Ending
		case m.Event == nil:
		case m.Event.Type == event.RunFinished:
			asked.Wait()
			s.conclude(ctx, m.Event.Report, end, newFollowUps(c, out))
			return nil
		case m.Event.Type == event.RunStarted:
			begun <- out
			s.emit(*m.Event)
		default:
			s.relay(*m.Event)
		}
	}
}

func (s *session) sendRequest(out *speaker) {
	out.stream(func(w io.Writer) error {
		if err := json.NewEncoder(w).Encode(message{Request: &s.request}); err != nil {
			return err
		}
		return bundle.Write(w, s.request.Entries)
	})
	out.flush()
}

// giveLeave tells the agent whether to make its first change.
func (s *session) giveLeave(ctx context.Context, out *speaker) {
	s.hookErr = s.runBeforeHost(ctx)
	l := &leave{Refused: s.hookErr != nil}
	if s.request.Check != "" && !l.Refused {
		l.Credentials = s.door.ssh.credentials(s.door.host)
	}
	out.say(message{Leave: l})
}

// conclude takes a run's report. Unless the host is to reboot first, it proves a new login and puts the host back, as far as it is to.
func (s *session) conclude(ctx context.Context, r *event.Report, end ending, first *followUps) {
	if end.Outcome != nil {
		s.failure = s.lockOut(nil, end.Outcome, nil)
		return
	}
	s.adopt(r)
	s.demand = end.Demand
	s.drain = end.Drain
	if r.Reboot != "" {
		return
	}
	if s.demand != nil {
		s.failure = s.checkLogin(ctx, first)
		s.demand = nil
	}
	if s.failure == nil && r.Success {
		s.failure = s.putBack(ctx, first)
	}
}

// relay passes on an event of the host's run.
func (s *session) relay(e event.Event) {
	if e.Result != nil {
		e.Result.File = s.localPath(e.Result.File)
		s.partial = append(s.partial, *e.Result)
	}
	s.emit(e)
}

// sendLarge sends the large files that the agent has asked for.
func (s *session) sendLarge(c *connection, out *speaker, paths []string) {
	if len(paths) == 0 {
		return
	}
	out.stream(func(w io.Writer) error {
		if err := json.NewEncoder(w).Encode(message{Need: &paths}); err != nil {
			return err
		}
		for _, e := range s.request.Entries {
			if e.SHA256 == "" || !slices.Contains(paths, e.Path) {
				continue
			}
			if err := s.sendFile(w, e); err != nil {
				c.end(fmt.Errorf("send %s: %w", s.localPath(e.Path), err))
				return err
			}
		}
		return nil
	})
	out.flush()
}

func (s *session) sendFile(w io.Writer, e *bundle.Entry) error {
	f, err := e.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	tell := s.transfers(s.localPath(e.Path))
	return send(w, f, e.Size, func(done int64) { tell(done, e.Size) })
}

// adopt makes a run's report the host's, and adds what the runs before a reboot have changed.
func (s *session) adopt(r *event.Report) {
	earlier := map[string]event.Result{}
	for _, result := range s.result.Resources {
		earlier[result.Address] = result
	}
	for i := range r.Resources {
		now := &r.Resources[i]
		now.File = s.localPath(now.File)
		if earlier[now.Address].Status == event.Changed {
			now.Changes = append(earlier[now.Address].Changes, now.Changes...)
			if now.Status == event.OK || (now.Status == event.Skipped && !now.Blocked) {
				now.Status = event.Changed
				now.Reason = ""
			}
		}
	}
	for i := range r.Diagnostics {
		d := &r.Diagnostics[i]
		d.File = s.localPath(d.File)
		for j := range d.Related {
			d.Related[j].File = s.localPath(d.Related[j].File)
		}
	}
	r.Diagnostics = slices.Insert(r.Diagnostics, 0, s.result.Diagnostics...)
	r.Sources = s.fetched
	s.saved = r.Saved
	r.Saved = nil
	r.Conclude()
	s.result.Report = r
	s.partial = nil
}
