package watch

import (
	"sync"
	"time"
)

const (
	// settleTime lets a program finish what it does in several steps, as a rename and a chmod.
	settleTime = 5 * time.Millisecond
	// writeTime is how long a file that is open for writing is left to its writer.
	writeTime = 500 * time.Millisecond
	// A resource that has had maxChecks within a checkWindow is then checked only once in each
	// restTime, so that a busy directory cannot keep the watch busy.
	maxChecks   = 50
	checkWindow = 10 * time.Second
	restTime    = time.Second
)

// schedule has the resources that may have drifted, by number, and when each is due for its check. It is safe for concurrent use.
type schedule struct {
	mu       sync.Mutex
	suspects map[int]suspicion
	paces    map[int]pace
	// wake is signalled when there is something new.
	wake chan struct{}
}

type suspicion struct{ first, due time.Time }

// pace counts a resource's recent checks.
type pace struct {
	since, notBefore time.Time
	checks           int
}

func newSchedule() *schedule {
	return &schedule{suspects: map[int]suspicion{}, paces: map[int]pace{}, wake: make(chan struct{}, 1)}
}

func (s *schedule) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// suspect has a resource checked soon. The latest event decides when, but no stream of them puts that off for long.
func (s *schedule) suspect(id int, unfinished bool, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was, known := s.suspects[id]
	if !known {
		was.first = now
	}
	due := was.first.Add(writeTime)
	if !unfinished && now.Add(settleTime).Before(due) {
		due = now.Add(settleTime)
	}
	due = later(due, s.paces[id].notBefore)
	s.suspects[id] = suspicion{first: was.first, due: due}
	if !known || due.Before(was.due) {
		s.signal()
	}
}

// checkAt has a resource checked at the given time, unless it is due earlier.
func (s *schedule) checkAt(id int, due time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if was, known := s.suspects[id]; !known || due.Before(was.due) {
		s.suspects[id] = suspicion{first: due, due: due}
	}
}

// putOff has a resource checked at the given time, and no sooner whatever happens to it.
func (s *schedule) putOff(id int, due time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.paces[id]
	p.notBefore = due
	s.paces[id] = p
	s.suspects[id] = suspicion{first: due, due: due}
}

// next returns when the next check is due, or false if none is.
func (s *schedule) next() (due time.Time, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, suspect := range s.suspects {
		if !found || suspect.due.Before(due) {
			due = suspect.due
			found = true
		}
	}
	return due, found
}

// take returns the resources that are due, with those that are about to be, and forgets them.
func (s *schedule) take(now time.Time) (ids []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, suspect := range s.suspects {
		if suspect.due.After(now.Add(settleTime)) {
			continue
		}
		ids = append(ids, id)
		delete(s.suspects, id)
		p := s.paces[id]
		if now.Sub(later(p.since, p.notBefore)) > checkWindow {
			p = pace{since: now}
		}
		p.checks++
		if p.checks >= maxChecks {
			p.notBefore = now.Add(restTime)
		}
		s.paces[id] = p
	}
	return ids
}

// reset forgets all resources, whose numbers are about to change.
func (s *schedule) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.suspects)
	clear(s.paces)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
