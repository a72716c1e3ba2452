package report

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"trueup/internal/event"
)

func hostWith(results ...event.Result) Host {
	report := &event.Report{Success: true, Resources: results, Summary: event.Summary{Changed: len(results)}, DurationMS: 20}
	return Host{Status: HostChanged, Report: report}
}

func TestWhatHostsShareIsSaidOnce(t *testing.T) {
	install := changed("package.git", "install git")
	restart := changed("service.a", "restart")
	fleet := NewFleet(false)
	fleet.Add("web1", hostWith(install, restart))
	fleet.Add("web2", hostWith(install, changed("file.a", "edit"), restart))
	fleet.Add("db", Host{Status: HostCutOff, Error: "the connection was lost", Report: &event.Report{DurationMS: 5}})
	fleet.Add("spare", Host{Status: HostNotRun, Report: &event.Report{}})
	fleet.Conclude(2 * time.Second)

	var out strings.Builder
	if err := fleet.WriteText(&out, io.Discard, false); err != nil {
		t.Fatal(err)
	}
	same(t, out.String(), `web1, web2:
  changed  package.git: install git

web2:
  changed  file.a: edit

web1, web2:
  changed  service.a: restart

db:
  Cut off:
    the connection was lost

HOST   STATUS   FAILED  CHANGED  DEFERRED  SKIPPED  OK  TIME
web1   changed  0       2        0         0        0   20ms
web2   changed  0       3        0         0        0   20ms
db     cut off  -       -        -         -        -   5ms
spare  not run  -       -        -         -        -   -

Not pushed in full: 1 cut off, 1 not run, 2 changed (2s)
`)
}

func TestPipedProgress(t *testing.T) {
	for command, want := range map[string]string{
		"apply": "web1: file.a: waiting\nweb1: changed file.a\nweb1: failed file.b\nweb1: changed (20ms)\n",
		"plan":  "web1: file.a: waiting\nweb1: failed file.b\nweb1: to change (20ms)\n",
	} {
		var out strings.Builder
		progress := NewProgress(&out)
		progress.Event(event.Event{Type: event.PushStarted, Command: command, Total: 1})
		for _, e := range []event.Event{
			{Type: event.HostStarted},
			{Type: event.RunStarted, Total: 2},
			{Type: event.Progress, Address: "file.a", Message: "waiting"},
			event.NewResult(new(changed("file.a"))),
			event.NewResult(&event.Result{Address: "file.b", Status: event.Failed}),
			{Type: event.HostFinished, Message: string(HostChanged), Report: &event.Report{DurationMS: 20}},
		} {
			e.Host = "web1"
			progress.Event(e)
		}
		progress.Close()
		same(t, out.String(), want)
	}
}

func TestTheDocumentHasEachHostsOwnResults(t *testing.T) {
	for _, count := range []int{0, 1, 20} {
		fleet := NewFleet(false)
		want := fleet.frame()
		for i := range count {
			h := hostWith(changed("package.git", "install"), changed("file.a", fmt.Sprint("edit <", i%10)))
			h.Resources[0].DurationMS = int64(i)
			fleet.Add(fmt.Sprint("web", i), h)
			want.Hosts[fmt.Sprint("web", i)] = h
		}
		var got, plain, last strings.Builder
		if err := errors.Join(fleet.WriteJSON(&got), JSON(&plain, want), PushFinished(&last, fleet)); err != nil {
			t.Fatal(err)
		}
		same(t, got.String(), plain.String())
		line, _ := encode(want, "", "")
		if !strings.HasSuffix(last.String(), `"report":`+string(line)+"}\n") {
			t.Errorf("the last event is %s", &last)
		}
		if count > 1 && fleet.results["web0"][0].shared != fleet.results["web19"][0].shared {
			t.Error("a result that all hosts have is kept more than once")
		}
	}
}
