package report

import (
	"regexp"
	"strings"
	"testing"

	"trueup/internal/event"
)

func TestHostThatOnlyDefers(t *testing.T) {
	fleet := NewFleet(false)
	fleet.Add("waits", Host{Status: HostChanged, Report: &event.Report{Success: true, Summary: event.Summary{Deferred: 1}}})
	fleet.Add("both", Host{Status: HostChanged, Report: &event.Report{Success: true, Summary: event.Summary{Changed: 1, Deferred: 1}}})
	fleet.Conclude(0)
	var out strings.Builder
	if err := fleet.WriteText(&out, &out, false); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`(?s)waits +deferred .*both +changed .*1 changed, 1 deferred`).MatchString(out.String()) {
		t.Error(out.String())
	}
	if fleet.Summary[HostChanged] != 2 || !fleet.HasChanges() {
		t.Errorf("the document's summary is %v", fleet.Summary)
	}
}
