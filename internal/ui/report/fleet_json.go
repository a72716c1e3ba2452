package report

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"trueup/internal/event"
)

// WriteJSON writes the fleet as one indented document.
func (f *Fleet) WriteJSON(w io.Writer) error {
	return writeByHost(w, f.frame(), "  ", slices.Sorted(maps.Keys(f.Hosts)), f.whole)
}

// PushFinished writes the last event of a push, which holds its document.
func PushFinished(w io.Writer, f *Fleet) error {
	type lastEvent struct {
		event.Event
		Report *Fleet `json:"report"`
	}
	return writeByHost(w, lastEvent{Event: event.New(event.PushFinished), Report: f.frame()}, "", slices.Sorted(maps.Keys(f.Hosts)), f.whole)
}

// frame returns the document without its hosts.
func (f *Fleet) frame() *Fleet {
	return &Fleet{
		FormatVersion: f.FormatVersion, Command: f.Command, Plan: f.Plan, Success: f.Success, Summary: f.Summary,
		Hosts: map[string]Host{}, Diagnostics: f.Diagnostics, DurationMS: f.DurationMS,
	}
}

// writeByHost writes a document whose "hosts" is empty, and fills that in one host at a time, since
// all of them may not fit in memory as text. With an indent, "hosts" must be a key of the top level.
func writeByHost[Frame, Entry any](w io.Writer, frame Frame, indent string, names []string, entry func(name string) Entry) error {
	colon := ":"
	newline := ""
	if indent != "" {
		colon = ": "
		newline = "\n" + indent
	}
	whole, err := encode(frame, "", indent)
	if err != nil {
		return err
	}
	opening := `"hosts"` + colon + "{"
	before, after, _ := bytes.Cut(whole, []byte(opening))
	out := &stickyWriter{w: w}
	out.print(string(before) + opening)
	for i, name := range names {
		key, _ := json.Marshal(name) // any string can be encoded
		value, err := encode(entry(name), indent+indent, indent)
		out.fail(err)
		if i > 0 {
			out.print(",")
		}
		out.print(newline + indent + string(key) + colon)
		_, _ = out.Write(value) // Close tells of a failure
	}
	if names != nil {
		out.print(newline)
	}
	out.print(string(after) + "\n")
	return out.Close()
}

// encode returns JSON without a final newline.
func encode[T any](value T, prefix, indent string) ([]byte, error) {
	var text bytes.Buffer
	encoder := newEncoder(&text)
	encoder.SetIndent(prefix, indent)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}
