// Package report shows a run's events: as text for people, or as JSON for programs.
package report

import (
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

// stickyWriter remembers its first error, and writes nothing after it.
type stickyWriter struct {
	w   io.Writer
	err error
}

func (s *stickyWriter) Write(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.w.Write(p)
	}
	return n, s.err
}

func (s *stickyWriter) print(text string) { _, _ = io.WriteString(s, text) }

func (s *stickyWriter) Close() error {
	if s.err != nil {
		return fmt.Errorf("write the report: %w", s.err)
	}
	return nil
}

// fail records an error, unless there has been one already.
func (s *stickyWriter) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// newEncoder returns an encoder that leaves <, > and & as they are.
func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// JSON writes one indented document.
func JSON[T any](w io.Writer, document T) error {
	encoder := newEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

type events struct{ stickyWriter }

// Events returns a Reporter that writes each event as a line of JSON.
func Events(w io.Writer) Reporter { return &events{stickyWriter{w: w}} }

func (r *events) Event(e event.Event) { r.fail(newEncoder(r).Encode(e)) }

type document struct {
	stickyWriter
	notes io.Writer
}

// Document returns a Reporter that writes the run's report as one JSON document. Progress notes,
// such as whose lock the run waits for, go to notes as text.
func Document(w, notes io.Writer) Reporter {
	return &document{stickyWriter: stickyWriter{w: w}, notes: notes}
}

func (r *document) Event(e event.Event) {
	switch e.Type {
	case event.Progress:
		_, _ = io.WriteString(r.notes, noteLine(e)+"\n")
	case event.RunFinished:
		r.fail(JSON(r, e.Report))
	}
}

// noteLine returns a progress note as text, without a final newline.
func noteLine(e event.Event) string {
	if e.Address == "" {
		return Printable(e.Message)
	}
	return Printable(e.Address + ": " + e.Message)
}
