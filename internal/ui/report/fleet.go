package report

import (
	"sync"
	"time"

	"trueup/internal/diag"
	"trueup/internal/event"
)

// HostStatus is how a push ended for one host.
type HostStatus string

// The statuses of a host. In a plan, HostChanged means "would change".
const (
	HostOK          HostStatus = "ok"
	HostChanged     HostStatus = "changed"
	HostFailed      HostStatus = "failed"
	HostUnreachable HostStatus = "unreachable"
	HostCutOff      HostStatus = "cut_off"
	HostNotRun      HostStatus = "not_run"
)

var hostStatuses = []HostStatus{HostFailed, HostUnreachable, HostCutOff, HostNotRun, HostChanged, HostOK}

// Succeeded reports whether all went well for the host.
func (s HostStatus) Succeeded() bool { return s == HostOK || s == HostChanged }

// Host is one host's own report, as far as it came, and what the workstation has to add.
type Host struct {
	Status HostStatus `json:"status"`
	// Error is a failure outside the run, such as ssh's.
	Error string `json:"error,omitempty"`
	*event.Report
}

// hostDeferred is what text calls a host on which an apply has only deferred something. In JSON it is HostChanged.
const hostDeferred HostStatus = "deferred"

func (h Host) shownStatus(plan bool) HostStatus {
	if !plan && h.Status == HostChanged && h.Report != nil && h.Summary.Changed == 0 && h.Summary.Deferred > 0 {
		return hostDeferred
	}
	return h.Status
}

// Fleet is the outcome of a push, or of an undo on other hosts. Its Hosts lack their resources, so only
// WriteJSON gives its whole document.
type Fleet struct {
	FormatVersion int                `json:"format_version"`
	Command       string             `json:"command"`
	Plan          bool               `json:"plan"`
	Success       bool               `json:"success"`
	Summary       map[HostStatus]int `json:"summary"`
	Hosts         map[string]Host    `json:"hosts"`
	Diagnostics   []diag.Diagnostic  `json:"diagnostics"`
	DurationMS    int64              `json:"duration_ms"`

	order   []string
	mu      sync.Mutex
	pool    resultPool
	results map[string][]keptResult
}

// NewFleet returns the report of a push to no hosts yet.
func NewFleet(plan bool) *Fleet {
	f := &Fleet{
		FormatVersion: event.FormatVersion, Command: "push", Plan: plan,
		Summary: map[HostStatus]int{}, Hosts: map[string]Host{}, Diagnostics: []diag.Diagnostic{},
		pool: resultPool{}, results: map[string][]keptResult{},
	}
	for _, status := range hostStatuses {
		f.Summary[status] = 0
	}
	return f
}

// Add adds a host, after those that it has. It is safe for concurrent use.
func (f *Fleet) Add(name string, h Host) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.results[name] = f.pool.keep(h.Resources)
	h.Report = new(*h.Report)
	h.Resources = nil
	f.Hosts[name] = h
	f.order = append(f.order, name)
	f.Summary[h.Status]++
}

// SetOrder gives the order in which all hosts are shown.
func (f *Fleet) SetOrder(names []string) { f.order = names }

// whole returns a host with its resources.
func (f *Fleet) whole(name string) Host {
	h := f.Hosts[name]
	h.Report = new(*h.Report)
	h.Resources = restore(f.results[name])
	return h
}

// Conclude decides whether the push succeeded.
func (f *Fleet) Conclude(took time.Duration) {
	f.Success = f.Summary[HostOK]+f.Summary[HostChanged] == len(f.Hosts) && !diag.HasErrors(f.Diagnostics)
	f.DurationMS = took.Milliseconds()
}

// HasChanges reports whether any host has changes, made, pending or owed.
func (f *Fleet) HasChanges() bool {
	for _, h := range f.Hosts {
		if h.HasChanges() {
			return true
		}
	}
	return false
}
