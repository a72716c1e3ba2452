package boot

import (
	"encoding/json"
	"strings"
	"testing"

	"trueup/internal/diag"
)

func TestStatusHasEachProblemOnceAndNoOutput(t *testing.T) {
	var s Status
	failure := diag.Diagnostic{Severity: diag.Error, Summary: "runcmd has failed", Detail: "it exited with code 1:\nthe password is hunter2"}
	failure.Place = diag.Place{File: "user-data", Line: 3, Source: "  - login hunter2"}
	if !s.add(failure) || s.add(failure) {
		t.Error("the failure is not new once and only once")
	}
	text, _ := json.Marshal(s)
	if lines := Lines(s.Errors); strings.Contains(string(text), "hunter2") || lines[0] != "user-data:3: runcmd has failed: it exited with code 1" {
		t.Errorf("the status is %s", text)
	}
}

func TestANewInstanceRepeatsAllButWhatIsOnce(t *testing.T) {
	b := &booter{instance: &instance{}}
	b.records(true)["script"] = record{Done: true}
	runs := 0
	for _, id := range []string{"one", "one", "two"} {
		b.instance.InstanceID = id
		b.once("step", func() error {
			runs++
			return nil
		})
	}
	if runs != 2 || !b.records(true)["script"].Done {
		t.Errorf("the step ran %d times for two instances, and the machine's records are %v", runs, b.records(true))
	}
}
