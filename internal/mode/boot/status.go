package boot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/statedir"
)

const (
	runDir     = "/run/trueup-boot"
	statusPath = runDir + "/status.json"
	finalUnit  = "trueup-boot-final.service"
)

// State is how far this boot is, in cloud-init's words.
type State string

// The states.
const (
	NotStarted State = "not started"
	Running    State = "running"
	Done       State = "done"
	Failed     State = "error"
	Disabled   State = "disabled"
)

// Status says how far this boot is. Every user can read it, so it has no command's output.
type Status struct {
	statedir.Header
	State       State             `json:"status"`
	Stage       cloudconfig.Stage `json:"stage,omitempty"`
	Source      string            `json:"source,omitempty"`
	InstanceID  string            `json:"instance_id,omitempty"`
	NewInstance bool              `json:"new_instance"`
	// PID is that of the stage that runs. Interrupted means that one was stopped, as for a reboot.
	PID         int               `json:"pid,omitempty"`
	Interrupted bool              `json:"interrupted,omitempty"`
	Errors      []diag.Diagnostic `json:"errors"`
	Warnings    []diag.Diagnostic `json:"warnings"`
}

// add records an error or a warning, and reports whether it is new.
func (s *Status) add(d diag.Diagnostic) bool {
	d.Detail, _, _ = strings.Cut(d.Detail, ":\n")
	d.Place = diag.Place{File: d.File, Line: d.Line}
	d.Related = nil
	list := &s.Warnings
	if d.Severity == diag.Error {
		list = &s.Errors
	}
	if slices.ContainsFunc(*list, func(other diag.Diagnostic) bool {
		return other.Summary == d.Summary && other.Detail == d.Detail && other.Place == d.Place
	}) {
		return false
	}
	*list = append(*list, d)
	return true
}

func (s Status) write() error { return statedir.Publish(statusPath, &s) }

func readStatus() (s Status, err error) {
	_, err = read(statusPath, &s)
	return s, err
}

// Current returns the status. A boot that has not ended, and that nothing is going to go on with, has failed.
func Current(ctx context.Context) (Status, error) {
	s, err := readStatus()
	if err != nil || (s.State != "" && s.State != Running) || s.alive() {
		return s.whole(), err
	}
	coming := moreIsComing(ctx)
	// A stage may have begun or ended while we asked.
	s, err = readStatus()
	switch {
	case s.State == "" && coming:
		s.State = NotStarted
	case s.State == "":
		s.State = Disabled
		s.add(diag.Diagnostic{Severity: diag.Warning, Summary: "No stage has run in this boot, and none is waiting to"})
	case s.State == Running && !s.alive() && !coming:
		s.State = Failed
		s.add(diag.Diagnostic{
			Severity: diag.Error,
			Summary:  "The boot has not finished",
			Detail:   fmt.Sprintf("it has ended in or after the %s stage; journalctl -u 'trueup-boot-*' may say why", s.Stage),
		})
	}
	return s.whole(), err
}

// moreIsComing asks systemd whether the last stage is running or queued, or the machine is rebooting.
func moreIsComing(ctx context.Context) bool {
	h := host.NewReader()
	defer h.Close()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	// Without systemd these fail, and nothing is to come.
	unit, _ := h.Run(ctx, host.Tool("systemctl", "show", "--property=Job,ActiveState", finalUnit))
	system, _ := h.Run(ctx, host.Tool("systemctl", "is-system-running"))
	queued := strings.Contains(unit.Stdout, "Job=") && !strings.Contains(unit.Stdout, "Job=\n")
	return queued || strings.Contains(unit.Stdout, "=activating") || strings.HasPrefix(system.Stdout, "stopping")
}

func (s Status) alive() bool { return s.PID > 0 && !errors.Is(syscall.Kill(s.PID, 0), syscall.ESRCH) }

// whole returns the status as it is shown, with empty lists in place of null ones.
func (s Status) whole() Status {
	s.FormatVersion = statedir.FormatVersion
	s.Errors = append([]diag.Diagnostic{}, s.Errors...)
	s.Warnings = append([]diag.Diagnostic{}, s.Warnings...)
	return s
}

// Wait returns the status once the boot has ended.
func Wait(ctx context.Context) (Status, error) {
	for {
		s, err := Current(ctx)
		if err != nil || (s.State != Running && s.State != NotStarted) {
			return s, err
		}
		if s.PID > 0 && descendsFrom(s.PID) {
			return s, errors.New("the boot is waiting for this very command; leave --wait out")
		}
		if err := host.Sleep(ctx, 250*time.Millisecond); err != nil {
			return s, err
		}
	}
}

func descendsFrom(pid int) bool {
	at := os.Getppid()
	for at > 1 && at != pid {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", at)) // then the line ends here
		var state string
		at = 0
		_, _ = fmt.Sscan(string(stat[strings.LastIndexByte(string(stat), ')')+1:]), &state, &at)
	}
	return at == pid
}
