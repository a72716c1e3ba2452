package watch

import (
	"testing"
	"time"
)

func TestWhenACheckIsDue(t *testing.T) {
	const ms = time.Millisecond
	type change struct {
		at         time.Duration
		unfinished bool
	}
	for name, test := range map[string]struct {
		changes []change
		due     time.Duration
	}{
		"soon after a change":            {[]change{{}}, settleTime},
		"after the last of several":      {[]change{{}, {at: 3 * ms}}, 3*ms + settleTime},
		"not while the file is open":     {[]change{{}, {at: ms, unfinished: true}}, writeTime},
		"soon after it is closed":        {[]change{{unfinished: true}, {at: 40 * ms}}, 40*ms + settleTime},
		"a stream does not put that off": {[]change{{}, {at: writeTime}, {at: 2 * writeTime, unfinished: true}}, writeTime},
	} {
		s := newSchedule()
		began := time.Now()
		for _, c := range test.changes {
			s.suspect(1, c.unfinished, began.Add(c.at))
		}
		if due, _ := s.next(); due.Sub(began) != test.due {
			t.Errorf("%s: it is due after %s", name, due.Sub(began))
		}
	}
}

func TestEndlessEventsLeadToFewChecks(t *testing.T) {
	s := newSchedule()
	began := time.Now()
	checks := 0
	for now := began; now.Sub(began) < time.Minute; now = now.Add(10 * time.Millisecond) {
		s.suspect(1, false, now)
		checks += len(s.take(now))
	}
	if checks < 60 || checks > maxChecks+60 {
		t.Errorf("there were %d checks in a minute", checks)
	}
}

func TestNoEventShortensABackoff(t *testing.T) {
	s := newSchedule()
	now := time.Now()
	s.putOff(1, now.Add(time.Minute))
	s.suspect(1, false, now)
	s.suspect(2, false, now)
	if due := s.take(now.Add(time.Second)); len(due) != 1 || due[0] != 2 {
		t.Errorf("%v are due", due)
	}
	if due := s.take(now.Add(time.Minute)); len(due) != 1 || due[0] != 1 {
		t.Errorf("%v are due after the backoff", due)
	}
}
