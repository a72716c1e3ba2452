package watch

import "time"

const (
	// freeRepairs is how many repairs of one resource come at once, if each follows the last within calmTime.
	freeRepairs = 5
	calmTime    = 5 * time.Minute
	firstDelay  = time.Second
	maxDelay    = 10 * time.Minute
)

// backoff spaces out the repairs of a resource that keeps drifting, or keeps failing.
type backoff struct {
	// repairs counts those since it was last calm, and failures those in a row that have failed.
	repairs, failures int
	// until is the earliest time for the next.
	until time.Time
	// isReported means that the user has been told of the fight.
	isReported bool
	// tried has the kinds of drift that have been met since the failures began, and isDelayTold means that the user knows of until.
	tried       []string
	isDelayTold bool
}

// mended returns the backoff once the resource is as declared, by whatever means. That counts as a repair,
// so that one which keeps failing and recovering is still slowed down.
func (b backoff) mended(now time.Time) backoff {
	if b.failures == 0 {
		return b
	}
	return b.after(false, now)
}

// after returns the backoff once another repair has ended.
func (b backoff) after(failed bool, now time.Time) backoff {
	if b.isCalm(now) {
		b = backoff{}
	}
	if failed {
		b.failures++
	} else {
		b.failures = 0
		b.tried = nil
		b.repairs++
	}
	b.isDelayTold = false
	b.until = now.Add(delayAfter(max(b.failures, b.repairs-freeRepairs+1)))
	return b
}

func (b backoff) isCalm(now time.Time) bool { return now.Sub(b.until) > calmTime }

func (b backoff) isFight() bool { return b.repairs >= freeRepairs }

// delayAfter doubles with each time from the first.
func delayAfter(times int) time.Duration {
	if times < 1 {
		return 0
	}
	return min(firstDelay<<min(times-1, 20), maxDelay)
}
