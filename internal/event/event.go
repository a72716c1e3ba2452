package event

import (
	"sync"
	"time"
)

// Type says what an Event reports.
type Type string

// The events of a run. It always ends with RunFinished, even if it never got to RunStarted.
const (
	RunStarted       Type = "run_started"
	ResourceStarted  Type = "resource_started"
	Progress         Type = "progress"
	Transfer         Type = "transfer"
	OutputLines      Type = "output"
	ResourceFinished Type = "resource_finished"
	RunFinished      Type = "run_finished"
)

// The events that a push sends around those of its hosts' runs, in which HostFinished stands for RunFinished.
const (
	PushStarted  Type = "push_started"
	HostStarted  Type = "host_started"
	HostFinished Type = "host_finished"
	PushFinished Type = "push_finished"
)

// Event is one moment of a run. Secrets are gone from it before anyone receives it.
type Event struct {
	FormatVersion int       `json:"format_version"`
	Type          Type      `json:"type"`
	Time          time.Time `json:"time"`
	// Host is set in a push.
	Host       string  `json:"host,omitempty"`
	Address    string  `json:"address,omitempty"`
	Message    string  `json:"message,omitempty"`
	Command    string  `json:"command,omitempty"`
	Total      int     `json:"total,omitempty"`
	Bytes      int64   `json:"bytes,omitempty"`
	TotalBytes int64   `json:"total_bytes,omitempty"`
	Result     *Result `json:"result,omitempty"`
	Report     *Report `json:"report,omitempty"`
	// Lines are the latest of a running program's Stream. Omitted means that some before them are left out.
	Stream  string   `json:"stream,omitempty"`
	Lines   []string `json:"lines,omitempty"`
	Omitted bool     `json:"omitted,omitempty"`
}

// New returns an event of the present moment.
func New(t Type) Event {
	return Event{FormatVersion: FormatVersion, Type: t, Time: time.Now().UTC()}
}

// NewProgress returns an event with a message about the run as a whole.
func NewProgress(message string) Event {
	e := New(Progress)
	e.Message = message
	return e
}

// NewResult returns the event for the end of a resource's turn.
func NewResult(result *Result) Event {
	e := New(ResourceFinished)
	e.Address = result.Address
	e.Result = result
	return e
}

// Stream carries the events of one command to whoever shows them. It is safe for concurrent use.
type Stream struct {
	mu   sync.Mutex
	take func(Event)
	over bool
}

// NewStream returns a Stream that gives take one event at a time.
func NewStream(take func(Event)) *Stream { return &Stream{take: take} }

// Send passes an event on, unless the stream has finished.
func (s *Stream) Send(e Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.over {
		s.take(e)
	}
}

// Finish concludes the report and sends it, as the last event. This is the one place where a run ends:
// all that comes before only returns the report, or adds to it.
func (s *Stream) Finish(report *Report) {
	report.Conclude()
	finished := New(RunFinished)
	finished.Report = report

	s.mu.Lock()
	defer s.mu.Unlock()
	s.take(finished)
	s.over = true
}
