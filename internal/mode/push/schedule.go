package push

import (
	"cmp"
	"fmt"

	"trueup/internal/ui/report"
)

// rules say when each of a command's hosts may have its turn. Hosts are known by their indexes.
type rules struct {
	names    []string
	parallel int
	// waits is nil, or has for each host those that must have succeeded first. It has no cycle.
	waits   [][]int
	batches []batchRule
}

// batchRule limits how many of some hosts are at stake.
type batchRule struct {
	hosts []int
	// size is how many begin before all of those must have finished.
	size int
	// Once more than allowed have failed, no more of them begin, and halt is why.
	allowed int
	halt    string
}

// batch is a batchRule as it is followed. Its members are not fixed beforehand: it takes whichever
// hosts are ready, and the next one opens when none of those is running. So no batch ever waits for a
// host that has not begun, and rules cannot block each other.
type batch struct {
	batchRule
	taken, running, failed int
}

// schedule decides which hosts begin when. It does no work and reads no clock.
type schedule struct {
	rules
	waiting []int
	running int
	// ends is "" for a host that has not ended.
	ends []report.HostStatus
	// batchesOf has the batches that each host is in.
	batchesOf [][]*batch
	// waited counts the first of each host's waits that have ended.
	waited []int
}

// skip is a host that will not have its turn.
type skip struct {
	host int
	why  string
}

func newSchedule(r rules) *schedule {
	count := len(r.names)
	s := &schedule{rules: r, ends: make([]report.HostStatus, count), batchesOf: make([][]*batch, count), waited: make([]int, count)}
	if s.waits == nil {
		s.waits = make([][]int, count)
	}
	for i := range count {
		s.waiting = append(s.waiting, i)
	}
	for _, rule := range r.batches {
		b := &batch{batchRule: rule}
		for _, i := range rule.hosts {
			s.batchesOf[i] = append(s.batchesOf[i], b)
		}
	}
	return s
}

// next returns the hosts that begin now, and those that never will. With a reason to stop, that is all
// that have not begun. If no host is running afterwards, none is left.
func (s *schedule) next(stop string) (begin []int, skips []skip) {
	for again := true; again; {
		again = false
		var waiting []int
		for _, i := range s.waiting {
			switch why := cmp.Or(stop, s.obstacle(i)); {
			case why != "":
				s.ends[i] = report.HostNotRun
				skips = append(skips, skip{host: i, why: why})
				again = true // an earlier host may wait for this one
			case s.isReady(i):
				s.begin(i)
				begin = append(begin, i)
			default:
				waiting = append(waiting, i)
			}
		}
		s.waiting = waiting
	}
	return begin, skips
}

// hasWaited reports whether all hosts that one waits for have ended.
func (s *schedule) hasWaited(i int) bool {
	for s.waited[i] < len(s.waits[i]) && s.ends[s.waits[i][s.waited[i]]] != "" {
		s.waited[i]++
	}
	return s.waited[i] == len(s.waits[i])
}

// obstacle returns why a host can never begin, or "".
func (s *schedule) obstacle(i int) string {
	if !s.hasWaited(i) {
		return ""
	}
	if why := s.failedBefore(i); why != "" {
		return why
	}
	for _, b := range s.batchesOf[i] {
		if b.failed > b.allowed {
			return b.halt
		}
	}
	return ""
}

// failedBefore names a host that one has waited for in vain: if it can, one that has failed itself.
func (s *schedule) failedBefore(i int) (why string) {
	for _, other := range s.waits[i] {
		switch name := s.names[other]; s.ends[other] {
		case report.HostFailed:
			return fmt.Sprintf("it comes after %s, which has failed", name)
		case report.HostUnreachable:
			return fmt.Sprintf("it comes after %s, which is unreachable", name)
		case report.HostCutOff:
			return fmt.Sprintf("it comes after %s, which was cut off", name)
		case report.HostNotRun:
			why = cmp.Or(why, fmt.Sprintf("it comes after %s, which has not run", name))
		case report.HostOK, report.HostChanged:
		}
	}
	return why
}

func (s *schedule) isReady(i int) bool {
	for _, b := range s.batchesOf[i] {
		if b.taken == b.size {
			return false
		}
	}
	return s.running < s.parallel && s.hasWaited(i)
}

func (s *schedule) begin(i int) {
	s.running++
	for _, b := range s.batchesOf[i] {
		b.taken++
		b.running++
	}
}

// finish takes the end of a host's turn.
func (s *schedule) finish(i int, status report.HostStatus) {
	s.ends[i] = status
	s.running--
	for _, b := range s.batchesOf[i] {
		if !status.Succeeded() {
			b.failed++
		}
		b.running--
		if b.running == 0 {
			b.taken = 0
		}
	}
}
