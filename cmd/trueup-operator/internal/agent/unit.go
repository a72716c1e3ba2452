package agent

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/report"
)

const (
	// stateDir is that of every run, whatever the states say, so that trueup history and trueup pause work on the node.
	stateDir = "/var/lib/trueup"
	// runTime bounds a run, and rebootTime the wait for the reboot that one has asked for.
	runTime    = "1h"
	rebootTime = 30 * time.Minute
	// maxTries is how often a run is started that ends without a report, as when the machine loses power.
	maxTries = 3

	outputFile = "job/output"
	errorsFile = "job/errors"

	// A shell starts the binary, since SELinux lets systemd itself run nothing from there. It takes the host's directory first.
	script = `cd "$0" && exec "$@" > ` + outputFile + ` 2> ` + errorsFile
	// afterReboot prints the history once the run that trueup has resumed by itself is over.
	afterReboot = `while [ -e /etc/systemd/system/trueup-resume.service ] || systemctl --quiet is-active trueup-resume; do sleep 1; done; exec "$0" history --all --json --state-dir "$1"`
)

// Run implements Machine.
func (h *Host) Run(ctx context.Context, job Job) (*report.Document, error) {
	s := h.started()
	if s == nil {
		if err := h.prepare(ctx, job); err != nil {
			return nil, err
		}
		s = &started{Job: job}
	}
	for {
		if err := awaitUnit(ctx, s.Unit); err != nil {
			return nil, err
		}
		doc := h.collect(s)
		switch {
		case doc != nil && doc.Reboot == "":
			return doc, nil
		case doc != nil && s.Boot == bootID():
			return h.awaitReboot(ctx)
		case doc != nil:
			s.HasRebooted = true
		case s.Tries >= maxTries:
			said, _ := os.ReadFile(h.path(errorsFile)) // it may not have got that far
			return report.Failure(commandOf(job), fmt.Errorf("trueup has ended %d times without a report: %s", s.Tries, bytes.TrimSpace(said))), nil
		}
		if err := h.start(ctx, s); err != nil {
			return nil, err
		}
	}
}

func (h *Host) prepare(ctx context.Context, job Job) error {
	if err := errors.Join(h.fetch(ctx, job.Subject), os.RemoveAll(h.path("job")), os.Mkdir(h.path("job"), 0o700)); err != nil {
		return err
	}
	if job.Secrets == nil {
		return nil
	}
	return h.write("job/secrets.json.age", bytes.NewReader(job.Secrets.Data), 0o600)
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, a reboot is never seen, and that is reported
	return strings.TrimSpace(string(id))
}

// awaitReboot returns only if the machine stays up.
func (h *Host) awaitReboot(ctx context.Context) (*report.Document, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(rebootTime):
		return report.Failure("apply", fmt.Errorf("the node has not rebooted within %s", rebootTime)), nil
	}
}

func commandOf(job Job) string {
	if job.Turn == "" {
		return "plan"
	}
	return "apply"
}

func (h *Host) arguments(s *started) []string {
	if s.HasRebooted {
		return []string{"/bin/sh", "-c", afterReboot, h.path(binaryName), stateDir}
	}
	job := s.Job
	states := h.path("revisions", job.Name())
	argv := []string{
		h.path(binaryName), commandOf(job), states + "/" + api.VendoredFile, "--events", "--state-dir", stateDir, "--timeout", runTime,
		"--var-file", states + "/" + api.ValuesFile,
	}
	if job.Secrets != nil {
		argv = append(argv, "--var-file", h.path("job/secrets.json.age"), "--age-key", h.path(keyName))
	}
	if job.Undo {
		argv = append(argv, "--undo-on-failure")
	}
	return append(argv, job.Allow...)
}

// start notes a unit before it starts it, so that none runs unknown.
func (h *Host) start(ctx context.Context, s *started) error {
	systemd, err := dbus.NewSystemdConnectionContext(ctx)
	if err != nil {
		return fmt.Errorf("connect to the host's systemd: %w", err)
	}
	defer systemd.Close()
	s.Unit = "trueup-" + commandOf(s.Job) + "-" + strings.ToLower(rand.Text()[:8]) + ".service"
	s.Boot = bootID()
	s.Tries++
	if err := errors.Join(os.RemoveAll(h.path(outputFile)), h.store(s)); err != nil {
		return err
	}
	argv := slices.Concat([]string{"/bin/sh", "-c", script, h.dir}, h.arguments(s))
	for i := range argv {
		argv[i] = strings.ReplaceAll(argv[i], "$", "$$") // systemd would fill in its variables
	}
	begun := make(chan string, 1)
	_, err = systemd.StartTransientUnitContext(ctx, s.Unit, "fail", []dbus.Property{
		dbus.PropDescription("trueup " + commandOf(s.Job) + " for the NodeState " + s.Job.State),
		dbus.PropExecStart(argv, true),
		{Name: "Environment", Value: godbus.MakeVariant([]string{"HOME=/root", "TRUEUP_INVENTORY_NAME=" + h.node})},
		{Name: "KillMode", Value: godbus.MakeVariant("process")},
		{Name: "CollectMode", Value: godbus.MakeVariant("inactive-or-failed")},
	}, begun)
	if err != nil {
		return fmt.Errorf("start %s: %w", s.Unit, err)
	}
	select {
	case <-begun:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitUnit returns once a unit does not run, and has no job. The name "" is that of none.
func awaitUnit(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	systemd, err := dbus.NewSystemdConnectionContext(ctx)
	if err != nil {
		return fmt.Errorf("connect to the host's systemd: %w", err)
	}
	defer systemd.Close()
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		units, err := systemd.ListUnitsByNamesContext(ctx, []string{name})
		if err != nil {
			return fmt.Errorf("ask for %s: %w", name, err)
		}
		if len(units) == 0 || (units[0].JobId == 0 && slices.Contains([]string{"inactive", "failed"}, units[0].ActiveState)) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// collect returns the report of the job's latest run, or nil if that was cut off or has not begun.
func (h *Host) collect(s *started) *report.Document {
	file, err := os.Open(h.path(outputFile))
	if err != nil {
		return nil
	}
	defer file.Close()
	events := json.NewDecoder(bufio.NewReader(file))
	for {
		var e struct {
			Type   string           `json:"type"`
			Report *report.Document `json:"report"`
			Runs   []pastRun        `json:"runs"`
		}
		switch {
		case events.Decode(&e) != nil:
			return nil
		case s.HasRebooted:
			return resumedRun(e.Runs, s.Job.State)
		case e.Type == "run_finished" && !e.Report.WasInterrupted():
			return e.Report
		}
	}
}

type pastRun struct {
	States string           `json:"states"`
	Report *report.Document `json:"report"`
}

// resumedRun finds a run that has gone on after a reboot in the history, which has the latest first.
func resumedRun(runs []pastRun, state string) *report.Document {
	i := slices.IndexFunc(runs, func(r pastRun) bool { return r.States == state && r.Report != nil })
	if i < 0 || runs[i].Report.Reboot != "" {
		return report.Failure("apply", errors.New("the run has not gone on after the reboot; journalctl -u trueup-resume on the node says why"))
	}
	return runs[i].Report
}
