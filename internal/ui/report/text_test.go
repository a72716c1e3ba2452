package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"trueup/internal/diag"
	"trueup/internal/event"
)

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func changed(address string, summaries ...string) event.Result {
	r := event.Result{Address: address, Status: event.Changed}
	for _, summary := range summaries {
		r.Changes = append(r.Changes, event.ChangeReport{Summary: summary})
	}
	return r
}

// play sends the events of a run that ends in a report.
func play(r Reporter, report *event.Report) error {
	r.Event(event.Event{Type: event.RunStarted, Command: report.Command})
	r.Event(event.NewProgress("waiting for the lock"))
	for i := range report.Resources {
		r.Event(event.NewResult(&report.Resources[i]))
	}
	r.Event(event.Event{Type: event.RunFinished, Report: report})
	return r.Close()
}

func TestARunAsText(t *testing.T) {
	edited := changed("file.motd", "edit", "set mode 0600")
	edited.Changes[0].Diff = "--- old\n+++ new\n@@ -1 +1 @@\n-a\n+b\r\n"
	ran := changed("command.hello", "run")
	ran.Output = &event.Output{Stdout: "\x1b[2Jhello\n"}
	report := &event.Report{
		Command: "apply", DurationMS: 1234,
		Resources: []event.Result{
			{Address: "user.quiet", Status: event.OK},
			{Address: "user.guarded", Status: event.Skipped},
			changed("package.git", "install git", "hold git"),
			edited,
			ran,
			{Address: "service.a", Status: event.Failed, Error: "it died\nat once", File: "main.hcl", Line: 7, Attempts: 3},
			{Address: "service.b", Status: event.Skipped, Blocked: true, Reason: "service.a failed"},
		},
		Summary: event.Summary{Failed: 1, Changed: 3, Skipped: 2, OK: 1},
		Owed:    []event.Owed{{Address: "service.a", Causes: []string{"a", "b", "c", "d", "e"}, Reason: "it failed"}},
		Outputs: map[string]json.RawMessage{"port": []byte("80")},
	}
	var out, errs strings.Builder
	if err := play(Text(&out, &errs, false), report); err != nil {
		t.Fatal(err)
	}
	same(t, errs.String(), "waiting for the lock\n")
	same(t, out.String(), `changed  package.git: install git, hold git
changed  file.motd
    edit
      --- old
      +++ new
      @@ -1 +1 @@
      -a
      +b\r
    set mode 0600
changed  command.hello: run
    | \x1b[2Jhello
failed   service.a
skipped  service.b (service.a failed)

Failed: service.a (main.hcl:7, after 3 attempts)
  it died
  at once

Still owed: a refresh of service.a, for a, b, c, 2 more (it failed)
port = 80

Not applied in full: 1 failed, 3 changed, 2 skipped, 1 ok (1.2s)
`)
}

func TestOnlyTheFirstBlockedResourcesAreListed(t *testing.T) {
	report := &event.Report{Command: "apply"}
	for range maxBlocked + 2 {
		report.Resources = append(report.Resources, event.Result{Address: "file.a", Status: event.Skipped, Blocked: true})
	}
	for verbose, want := range map[bool]string{
		false: strings.Repeat("skipped  file.a\n", maxBlocked) + "skipped  and 2 more, which --verbose lists",
		true:  strings.Repeat("skipped  file.a\n", maxBlocked+1) + "skipped  file.a",
	} {
		var out strings.Builder
		if err := play(Text(&out, io.Discard, verbose), report); err != nil {
			t.Fatal(err)
		}
		listed, _, _ := strings.Cut(out.String(), "\n\n")
		same(t, listed, want)
	}
}

func TestTheLastLine(t *testing.T) {
	for want, report := range map[string]*event.Report{
		"Plan: 0 to change":                         {Command: "plan"},
		"Applied: 0 changed":                        {Command: "apply", Success: true},
		"Rebooting, to go on afterwards: 0 changed": {Command: "apply", Success: true, Reboot: "reboot.now"},
		"Baked: 0 changed":                          {Command: "bake", Success: true},
		"Not applied in full: 0 changed":            {Command: "bake"},
		"Undone: 0 changed":                         {Command: "undo", Success: true},
		"Not undone in full: 0 changed":             {Command: "undo"},
	} {
		same(t, Style{}.summary(report), want+", 0 ok (1ms)\n")
	}
}

func TestADiffColoursOnlyItsFirstLinesAsTheHeader(t *testing.T) {
	got := Style{colour: true}.Diff("", "--- old\n+++ new\n@@\n--- removed\n+++ added\n same\n")
	same(t, strings.ReplaceAll(got, "\x1b", ""), "[2m--- old[0m\n[2m+++ new[0m\n[36m@@[0m\n[31m--- removed[0m\n[32m+++ added[0m\n same\n")
}

func TestADiagnosticMarksItsPlace(t *testing.T) {
	var out strings.Builder
	Diagnostics(&out, []diag.Diagnostic{{
		Severity: diag.Warning, Summary: "Odd", Detail: "Mend it.",
		Place:   diag.Place{File: "a.hcl", Line: 3, Column: 6, EndColumn: 9, Source: "\té = 1.0"},
		Related: []diag.Place{{File: "b.yaml", Line: 1}},
	}})
	same(t, out.String(), "Warning: Odd\n  a.hcl:3:6\n      3 | \té = 1.0\n        | \t    ^^^\n  b.yaml:1\n  Mend it.\n\n")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestAFailedWriteIsReported(t *testing.T) {
	for _, r := range []Reporter{Text(fullDisk{}, io.Discard, false), Events(fullDisk{}), Document(fullDisk{}, io.Discard)} {
		same(t, fmt.Sprint(play(r, &event.Report{Command: "apply"})), "write the report: no space left")
	}
}

func TestLiveRows(t *testing.T) {
	var doing activities
	for _, e := range []event.Event{
		{Type: event.RunStarted, Total: 3},
		{Type: event.ResourceStarted, Address: "file.a"},
		{Type: event.ResourceStarted, Address: "file.b"},
		{Type: event.Transfer, Address: "file.b", Bytes: 5, TotalBytes: 10},
		{Type: event.ResourceFinished, Address: "file.a"},
	} {
		doing.track(e)
	}
	rows := doing.rows('|', 24)
	if len(rows) != 2 || !strings.Contains(rows[0], "[==========          ]") || !strings.HasSuffix(rows[0], "file.b") {
		t.Fatalf("the rows are %q", rows)
	}
	same(t, rows[1], "  1 of 3 done, 1 running")
	same(t, clip("ab日本", 5), "ab日")
}
