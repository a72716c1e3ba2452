package push

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/input/inventory"
	"trueup/internal/ui/report"
)

// An errand takes the place of a run. It has push's connection, binary and sudo, but no states:
//
//	workstation                         agent
//	                                    hello
//	errand
//	                                    events, if it has any
//	                                    answer

// errand is one thing for an agent to do. One of its fields is set.
type errand struct {
	// Facts are names such as os.id. The empty name stands for all facts.
	Facts []string `json:"facts,omitempty"`
}

// answer is what an errand has brought. With an Error, it may still have a part of that.
type answer struct {
	Error string                     `json:"error,omitempty"`
	Facts map[string]json.RawMessage `json:"facts,omitempty"`
}

// reply is how an errand to one host has ended.
type reply struct {
	answer
	// status is HostOK unless there is an Error.
	status report.HostStatus
}

func failedReply(status report.HostStatus, err error) reply {
	return reply{answer: answer{Error: err.Error()}, status: status}
}

// HostFacts are the facts that a host has given, by the names that it was asked for, or why it could not.
type HostFacts struct {
	Facts map[string]json.RawMessage
	Err   error
}

// askFacts asks hosts for facts such as "os" or "os.id", or with "" for all, as many at a time as
// --parallel allows. The result has one entry for each host, in their order.
func (p *pusher) askFacts(ctx context.Context, hosts []inventory.Host, names []string) []HostFacts {
	all := make([]HostFacts, len(hosts))
	turns := make(chan struct{}, max(p.Parallel, 1))
	var asking sync.WaitGroup
	for i, h := range hosts {
		turns <- struct{}{}
		asking.Go(func() {
			defer func() { <-turns }()
			r := p.sendErrand(ctx, h, &errand{Facts: names}, func(event.Event) {})
			all[i].Facts = r.Facts
			if r.Error != "" {
				all[i].Err = errors.New(r.Error)
			}
		})
	}
	asking.Wait()
	return all
}

// sendErrand makes one connection to a host, and has its agent do an errand.
func (p *pusher) sendErrand(ctx context.Context, h inventory.Host, e *errand, events func(event.Event)) reply {
	if host.Stopping(ctx) {
		return failedReply(report.HostNotRun, errors.New("interrupted before it was asked"))
	}
	ssh := p.SSH.forHost(h)
	c, err := dial(ssh, h)
	if err != nil {
		return failedReply(report.HostUnreachable, err)
	}
	begun := make(chan *speaker, 1)
	over := make(chan struct{})
	defer close(over)
	s := &session{pusher: p, host: h}
	go s.relayStops(ctx, c, begun, over)

	status := report.HostUnreachable
	err = c.logIn(ssh)
	if err == nil {
		status = report.HostFailed
		added, _ := c.keyNews()
		for _, news := range added {
			s.note("a host key was accepted without a check: " + news)
		}
		_, err = c.startAgent(&p.binaries, func(_, _ int64) {})
	}
	var got *answer
	if err == nil {
		status = report.HostCutOff
		got, err = c.awaitAnswer(e, begun, events)
	}
	code, early, late := c.close()
	switch {
	case err == nil && got.Error == "":
		return reply{answer: *got, status: report.HostOK}
	case err == nil:
		return reply{answer: *got, status: report.HostFailed}
	}
	status, err = s.explain(status, c.reason(), code, early, late)
	if status == report.HostCutOff { // a push's advice does not hold here
		why := cmp.Or(c.reason(), errors.New("the connection ended before the answer came"))
		err = errors.New(strings.TrimSpace(why.Error() + "\n" + late))
	}
	return failedReply(status, err)
}

// awaitAnswer sends an errand to an agent that has started. It passes its speaker to begun.
func (c *connection) awaitAnswer(e *errand, begun chan<- *speaker, events func(event.Event)) (*answer, error) {
	out := newSpeaker(c.stdin)
	defer out.close(0)
	over := make(chan struct{})
	defer close(over)
	go c.in.watch(over, func() { c.end(fmt.Errorf("nothing has come from it for %s", silence)) })
	out.say(message{Errand: e})
	begun <- out
	for {
		m, err := c.in.next()
		switch {
		case err != nil:
			return nil, err
		case m.Answer != nil:
			return m.Answer, nil
		case m.Event != nil:
			events(*m.Event)
		}
	}
}
