// Package report shows a run's events: as text for people, or as JSON for programs.
package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	"trueup/internal/event"
)

// Reporter takes a run's events, one at a time.
type Reporter interface {
	Event(e event.Event)
	// Close returns the first failure to write, so that a cut-off report is not taken for success.
	Close() error
}

// sticky is a writer that remembers its first error.
type sticky struct {
	w   io.Writer
	err error
}

func (s *sticky) Write(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.w.Write(p)
	}
	return n, s.err
}

func (s *sticky) print(text string) { _, _ = io.WriteString(s, text) }

func (s *sticky) Close() error {
	if s.err != nil {
		return fmt.Errorf("write the report: %w", s.err)
	}
	return nil
}

func (s *sticky) encoder() *json.Encoder {
	encoder := json.NewEncoder(s)
	encoder.SetEscapeHTML(false)
	return encoder
}

// JSON writes one indented document.
func JSON[T any](w io.Writer, document T) error {
	out := &sticky{w: w}
	encoder := out.encoder()
	encoder.SetIndent("", "  ")
	return cmp.Or(encoder.Encode(document), out.Close())
}

type events struct{ sticky }

// Events returns a Reporter that writes each event as a line of JSON.
func Events(w io.Writer) Reporter { return &events{sticky{w: w}} }

func (r *events) Event(e event.Event) {
	if err := r.encoder().Encode(e); r.err == nil {
		r.err = err
	}
}

// PushFinished writes the last event of a push, which holds its document.
func PushFinished(w io.Writer, fleet *Fleet) error {
	out := &sticky{w: w}
	return cmp.Or(out.encoder().Encode(struct {
		event.Event
		Report *Fleet `json:"report"`
	}{event.New(event.PushFinished), fleet}), out.Close())
}

type document struct {
	sticky
	notes io.Writer
}

// Document returns a Reporter that writes the run's report as one JSON document. Progress notes,
// such as whose lock the run waits for, go to notes as text.
func Document(w, notes io.Writer) Reporter { return &document{sticky{w: w}, notes} }

func (r *document) Event(e event.Event) {
	switch e.Type {
	case event.Progress:
		_, _ = io.WriteString(r.notes, noteLine(e))
	case event.RunFinished:
		if err := JSON(r, e.Report); r.err == nil {
			r.err = err
		}
	}
}

func noteLine(e event.Event) string {
	if e.Address == "" {
		return Printable(e.Message) + "\n"
	}
	return Printable(e.Address+": "+e.Message) + "\n"
}
