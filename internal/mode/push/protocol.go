package push

import (
	"bufio"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/input/bundle"
	"trueup/internal/job"
	"trueup/internal/mode/logincheck"
)

// Once the bootstrap has started the agent, both ends send lines of JSON:
//
//	workstation                         agent
//	                                    hello
//	grains_of, for a Salt tree
//	                                    grains
//	request, and the small files
//	                                    need, if there are large files
//	those of them
//	                                    events
//	                                    ask, before the first change
//	leave
//	                                    events
//	                                    ending, and the event that has the report
//	follow_up, if the ending calls for any
//	                                    followed_up
//
// A new login starts with its follow_up, or with trial.
//
// Either sends an empty message when it has been silent for a while, and takes a long silence of the
// other's for a cut connection. The workstation may send stop at any time.

const (
	// AgentCommand is the hidden command that the bootstrap starts.
	AgentCommand = "push-agent"

	// protocolVersion matters only for a sibling binary, which may be of another release.
	protocolVersion = 3

	heartbeat = 5 * time.Second
	silence   = time.Minute
	// gather is how long events wait for others to share a packet with.
	gather = 20 * time.Millisecond
)

type message struct {
	Hello      *hello         `json:"hello,omitempty"`
	Request    *request       `json:"request,omitempty"`
	Need       *[]string      `json:"need,omitempty"`
	Event      *event.Event   `json:"event,omitempty"`
	Ask        bool           `json:"ask,omitempty"`
	Leave      *leave         `json:"leave,omitempty"`
	Ending     *ending        `json:"ending,omitempty"`
	Trial      bool           `json:"trial,omitempty"`
	FollowUp   *followUp      `json:"follow_up,omitempty"`
	FollowedUp *followUpReply `json:"followed_up,omitempty"`
	// GrainsOf is the id of the minion that the host is, and Grains are YAML.
	GrainsOf string    `json:"grains_of,omitempty"`
	Grains   string    `json:"grains,omitempty"`
	Stop     stopLevel `json:"stop,omitempty"`
	Errand   *Errand   `json:"errand,omitempty"`
	Answer   *answer   `json:"answer,omitempty"`
}

// stopLevel is how urgently the workstation wants a run to end.
type stopLevel int

const (
	// stopSoon lets the changes in progress finish, and stopNow ends those too.
	stopSoon stopLevel = 1
	stopNow  stopLevel = 2
)

type hello struct {
	Protocol int    `json:"protocol"`
	BootID   string `json:"boot_id"`
}

type request struct {
	Entries []*bundle.Entry `json:"entries"`
	job.Parcel
	Settings engine.Settings `json:"settings"`
	// Ask has the agent wait for the workstation before its first change.
	Ask bool `json:"ask"`
	// Drains means that the host is owed --after-host from then on.
	Drains bool `json:"drains,omitempty"`
	// Check is the push's id, or "" if it is not to prove a new login.
	Check  string        `json:"check,omitempty"`
	Sender engine.Sender `json:"sender"`
}

// leave is the workstation's answer before the first change.
type leave struct {
	Refused     bool                   `json:"refused,omitempty"`
	Credentials logincheck.Credentials `json:"credentials"`
}

// ending is what is still to be done once a run is over. Unless it is zero, the agent waits for follow-ups.
type ending struct {
	Demand *logincheck.Demand `json:"demand,omitempty"`
	Drain  *drain             `json:"drain,omitempty"`
	// Outcome is set in place of a run, if the host has taken back changes from before its reboot.
	Outcome *logincheck.Outcome `json:"outcome,omitempty"`
}

// listener reads the other end, and notes when it last heard from it.
type listener struct {
	*bufio.Reader
	heard atomic.Int64
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func newListener(r io.Reader) *listener {
	l := &listener{}
	l.Reader = bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
		defer l.touch()
		return r.Read(p)
	}), 64<<10)
	return l
}

// began gives times that a change of the clock, which states may well make, does not move.
var began = time.Now()

func (l *listener) touch() { l.heard.Store(int64(time.Since(began))) }

// watch calls cut if the other end falls silent before done is closed.
func (l *listener) watch(done <-chan struct{}, cut func()) {
	l.touch()
	ticks := time.NewTicker(heartbeat)
	defer ticks.Stop()
	for time.Since(began)-time.Duration(l.heard.Load()) < silence {
		select {
		case <-done:
			return
		case <-ticks.C:
		}
	}
	cut()
}

// next returns the next message that says anything.
func (l *listener) next() (m message, err error) {
	for m == (message{}) && err == nil {
		var line []byte
		line, err = l.ReadBytes('\n')
		if err == nil && line[0] == '{' { // a profile may have left something running that talks
			err = json.Unmarshal(line, &m)
		}
	}
	return m, err
}

// speaker writes to the other end from a queue, so that a connection which hangs holds nobody up.
type speaker struct {
	mu     sync.Mutex
	queue  []func(io.Writer) error
	closed bool
	wake   chan struct{}
	// done is closed once all has been written, or nothing more can be. err then says which.
	done chan struct{}
	err  error
}

func newSpeaker(w io.Writer) *speaker {
	s := &speaker{wake: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer close(s.done)
		out := bufio.NewWriterSize(w, 64<<10)
		ticks := time.NewTicker(heartbeat)
		defer ticks.Stop()
		for closed := false; !closed && s.err == nil; {
			select {
			case <-s.wake:
			case <-ticks.C:
				s.say(message{})
			}
			s.mu.Lock()
			queue := s.queue
			s.queue = nil
			closed = s.closed
			s.mu.Unlock()
			for _, write := range queue {
				if s.err == nil {
					s.err = write(out)
				}
			}
			if s.err == nil {
				s.err = out.Flush()
			}
		}
	}()
	return s
}

func (s *speaker) flush() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// stream queues a write, before which and within which no message comes.
func (s *speaker) stream(write func(io.Writer) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, write)
	if len(s.queue) == 1 {
		time.AfterFunc(gather, s.flush)
	}
}

// soon sends a message together with those that follow it closely.
func (s *speaker) soon(m message) {
	line, err := json.Marshal(m)
	s.stream(func(w io.Writer) error {
		if err == nil {
			_, err = w.Write(append(line, '\n'))
		}
		return err
	})
}

func (s *speaker) say(m message) {
	s.soon(m)
	s.flush()
}

// close waits for the queue to be written, but not for a connection that hangs.
func (s *speaker) close(patience time.Duration) {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.flush()
	select {
	case <-s.done:
	case <-time.After(patience):
	}
}
