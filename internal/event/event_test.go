package event

import (
	"errors"
	"testing"
)

func TestStreamEndsWithOneConcludedReport(t *testing.T) {
	var got []Event
	stream := NewStream(func(e Event) { got = append(got, e) })
	report := NewReport("apply")
	report.Resources = []Result{{Status: OK}, {Status: Changed}, {Status: Changed}}
	report.Conclude()
	report.Fail("Cannot seal", errors.New("as planned"))

	stream.Send(NewProgress("before"))
	stream.Finish(report)
	stream.Send(NewProgress("after"))
	if len(got) != 2 || got[1].Type != RunFinished {
		t.Fatalf("the events are %+v", got)
	}
	if last := got[1].Report; last.Success || last.Summary != (Summary{OK: 1, Changed: 2}) {
		t.Errorf("the report is %+v", last)
	}
}
