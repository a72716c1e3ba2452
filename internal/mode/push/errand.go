package push

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/input/inventory"
	"trueup/internal/statedir"
	"trueup/internal/ui/report"
)

// An errand takes the place of a run. It has push's connection, binary and sudo, but no states:
//
//	workstation                         agent
//	                                    hello
//	errand
//	                                    events, if it has any
//	                                    answer

// Errand is one thing for an agent to do. One of its fields is set, and perhaps StateDir.
type Errand struct {
	// Facts are names such as os.id. The empty name stands for all facts.
	Facts   []string       `json:"facts,omitzero"`
	Command *Command       `json:"command,omitempty"`
	History *HistoryErrand `json:"history,omitempty"`
	Undo    *UndoErrand    `json:"undo,omitempty"`
	Pause   *PauseErrand   `json:"pause,omitempty"`
	Resume  bool           `json:"resume,omitempty"`
	Owned   *OwnedErrand   `json:"owned,omitempty"`
	Runtime *RuntimeErrand `json:"runtime,omitempty"`

	StateDir statedir.Choice `json:"state_dir"`
}

// HistoryErrand is as for engine.ListRuns.
type HistoryErrand struct {
	Run string `json:"run"`
	All bool   `json:"all"`
}

// UndoErrand is as for engine.Undoing.
type UndoErrand struct {
	Run      string          `json:"run"`
	Force    bool            `json:"force"`
	Settings engine.Settings `json:"settings"`
}

// PauseErrand makes a pause, which lasts for good if For is zero.
type PauseErrand struct {
	Reason string        `json:"reason"`
	By     string        `json:"by"`
	For    time.Duration `json:"for"`
}

// OwnedErrand is as for engine.OwnedAt.
type OwnedErrand struct {
	Path string `json:"path"`
}

// RuntimeErrand is as for kubelet.InspectUnit.
type RuntimeErrand struct {
	Unit      string `json:"unit"`
	FlagsFile string `json:"flags_file"`
}

// answer is what an errand has brought. With an Error, it may still have a part of that.
type answer struct {
	Error string                     `json:"error,omitempty"`
	Facts map[string]json.RawMessage `json:"facts,omitempty"`
	// Outcome is a command's, Report an undo's, and Found any other errand's.
	Outcome commandOutcome `json:"outcome,omitzero"`
	Report  *event.Report  `json:"report,omitempty"`
	Found   report.Answer  `json:"found,omitzero"`
}

// reply is how an errand to one host has ended.
type reply struct {
	answer
	// status is HostOK unless there is an Error.
	status report.HostStatus
	took   time.Duration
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
			r := p.sendErrand(ctx, h, &Errand{Facts: names}, func(event.Event) {}, func(_, _ int64) {})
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
func (p *pusher) sendErrand(ctx context.Context, h inventory.Host, e *Errand, events func(event.Event), sending func(done, total int64)) reply {
	if host.Stopping(ctx) {
		return failedReply(report.HostNotRun, errors.New("interrupted before it was asked"))
	}
	ssh := p.SSH.forHost(h)
	c, err := dial(h)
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
		_, err = c.startAgent(&p.binaries, sending)
	}
	var got *answer
	if err == nil {
		status = report.HostCutOff
		events(event.New(event.RunStarted)) // a live view then no longer says that it is connecting
		got, err = c.awaitAnswer(ctx, e, begun, events)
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
func (c *connection) awaitAnswer(ctx context.Context, e *Errand, begun chan<- *speaker, events func(event.Event)) (*answer, error) {
	out := newSpeaker(c.stdin)
	defer out.close(0)
	over := make(chan struct{})
	defer close(over)
	go c.in.watch(over, func() { c.end(fmt.Errorf("nothing has come from it for %s", silence)) })
	begun <- out
	if host.Stopping(ctx) { // the request may have found nobody to tell
		c.end(errors.New("interrupted before it was asked"))
		return nil, host.ErrStopped
	}
	out.say(message{Errand: e})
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
