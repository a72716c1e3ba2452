package report

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/event"
)

// Answer is what one host has said to a command that runs no states. Only that command's fields are set.
type Answer struct {
	Status HostStatus `json:"status"`
	Error  string     `json:"error,omitempty"`

	Facts json.RawMessage     `json:"facts,omitempty"`
	Runs  []engine.Past       `json:"runs,omitzero"`
	Owned []engine.Possession `json:"owned,omitzero"`
	// Paused is the pause that was made, and Lifted the one that was in force before.
	Paused *event.Pause `json:"paused,omitempty"`
	Lifted *event.Pause `json:"lifted,omitempty"`
	// NotRoot means that a pause concerns only the runs of the user who logs in.
	NotRoot bool `json:"not_root,omitempty"`
	*Chain
	*CommandOutput
}

// Answers is the outcome of such a command on all its hosts.
type Answers struct {
	FormatVersion int                `json:"format_version"`
	Command       string             `json:"command"`
	Success       bool               `json:"success"`
	Summary       map[HostStatus]int `json:"summary"`
	Hosts         map[string]Answer  `json:"hosts"`
	Diagnostics   []diag.Diagnostic  `json:"diagnostics"`
	DurationMS    int64              `json:"duration_ms"`

	order []string
	mu    sync.Mutex
}

// NewAnswers returns the outcome of a command that no host has answered yet. names are its hosts, in order.
func NewAnswers(command string, names []string) *Answers {
	return &Answers{
		FormatVersion: event.FormatVersion, Command: command, order: names,
		Summary: map[HostStatus]int{HostOK: 0, HostFailed: 0, HostUnreachable: 0, HostCutOff: 0, HostNotRun: 0},
		Hosts:   map[string]Answer{}, Diagnostics: []diag.Diagnostic{},
	}
}

// Add takes a host's answer. It is safe for concurrent use.
func (a *Answers) Add(name string, answer Answer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Hosts[name] = answer
	a.Summary[answer.Status]++
}

// Conclude decides whether the command succeeded.
func (a *Answers) Conclude(took time.Duration) {
	a.Success = a.Summary[HostOK] == len(a.Hosts) && !diag.HasErrors(a.Diagnostics)
	a.DurationMS = took.Milliseconds()
}

// WriteJSON writes one indented document.
func (a *Answers) WriteJSON(w io.Writer) error {
	frame := &Answers{
		FormatVersion: a.FormatVersion, Command: a.Command, Success: a.Success, Summary: a.Summary,
		Hosts: map[string]Answer{}, Diagnostics: a.Diagnostics, DurationMS: a.DurationMS,
	}
	return writeByHost(w, frame, "  ", slices.Sorted(maps.Keys(a.Hosts)), func(name string) Answer { return a.Hosts[name].withBase64() })
}

// Table says how a command's answers are laid out.
type Table struct {
	// Columns come after HOST and STATUS.
	Columns []string
	// Rows returns a host's rows, with a cell for each column. It is not called for a host that has an error.
	Rows func(Answer) [][]string
	// Details, if set, returns a text that does not fit in a row.
	Details func(Answer) string
}

// WriteTable writes at least one row for each host.
func (a *Answers) WriteTable(w io.Writer, t Table) error {
	out := &stickyWriter{w: w}
	if len(a.order) == 0 {
		return nil
	}
	if t.Details != nil {
		a.writeOnce(out, t.Details)
	}
	header := append([]string{"HOST", "STATUS"}, t.Columns...)
	widths := make([]int, len(header))
	widen(widths, header)
	for _, name := range a.order {
		for _, row := range a.rows(name, t) {
			widen(widths, row)
		}
	}
	style := StyleFor(w)
	out.print(style.paint(bold, padded(header, widths)) + "\n")
	for _, name := range a.order {
		colour := ""
		if status := a.Hosts[name].Status; status != HostOK {
			colour = status.colour()
		}
		for _, row := range a.rows(name, t) {
			out.print(style.paint(colour, padded(row, widths)) + "\n")
		}
	}
	return out.Close()
}

// rows returns a host's rows, in which each cell is one printable line.
func (a *Answers) rows(name string, t Table) [][]string {
	answer := a.Hosts[name]
	rows := [][]string{{answer.Error}}
	if answer.Error == "" {
		rows = t.Rows(answer)
	}
	if len(rows) == 0 {
		rows = [][]string{{"-"}}
	}
	oneLine := strings.NewReplacer("\n", "; ", "\t", " ")
	for i := range rows {
		rows[i] = append([]string{name, answer.Status.words(false)}, rows[i]...)
		for j, cell := range rows[i] {
			rows[i][j] = Printable(spellBytes(oneLine.Replace(cell)))
		}
	}
	return rows
}

// widen makes room for a row. Its last cell may run on, so that a long error widens no column.
func widen(widths []int, row []string) {
	for i, cell := range row[:len(row)-1] {
		widths[i] = max(widths[i], utf8.RuneCountInString(cell))
	}
}

func padded(row []string, widths []int) string {
	var line strings.Builder
	for i, cell := range row {
		fmt.Fprintf(&line, "%-*s  ", widths[i], cell)
	}
	return strings.TrimRight(line.String(), " ")
}

// writeOnce writes each distinct text under the hosts that have it.
func (a *Answers) writeOnce(out *stickyWriter, textOf func(Answer) string) {
	var texts []string
	hosts := map[string][]string{}
	for _, name := range a.order {
		text := textOf(a.Hosts[name])
		if hosts[text] == nil && text != "" {
			texts = append(texts, text)
		}
		hosts[text] = append(hosts[text], name)
	}
	for _, text := range texts {
		out.print(heading(hosts[text], len(a.order)) + indent("  ", text) + "\n")
	}
}
