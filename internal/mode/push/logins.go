package push

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"trueup/internal/lang/lazy"
)

// A stock sshd drops new connections at random while ten others have yet to authenticate (MaxStartups). A
// jump host sees all logins of a push, and so does an sshd that is many hosts. Nothing tells beforehand which
// hosts share one, so logins begin unhindered, and only after a drop do they go a few at a time.

const (
	// fewLogins is how many go at a time after a drop. It leaves a stock sshd room for other people's.
	fewLogins = 8
	// slowLogin is how long a login holds others up. One that takes longer mostly waits for a dead host.
	slowLogin = 5 * time.Second
)

// drop is what ssh's words tell of why a login has failed.
type drop int

const (
	// notDropped is any failure with another cause, such as a refused key or a dead host.
	notDropped drop = iota
	// maybeDropped is a connection that has ended with no reason given, as with a ProxyCommand that is quiet.
	maybeDropped
	// surelyDropped is an sshd that has closed the connection before its greeting.
	surelyDropped
)

var (
	otherCause = lazy.Regexp(`Permission denied \(|Received disconnect|Host key verification failed|Unable to negotiate|` +
		`open failed: |stdio forwarding failed|ssh: connect to host |Could not resolve|: not found`)
	// ssh has UNKNOWN for the address of a ProxyCommand.
	closedByPeer = lazy.Regexp(`Connection (closed|reset) by (\S+) port`)
)

func classifyDrop(said string) drop {
	closings := closedByPeer().FindAllStringSubmatch(said, -1)
	byAddress := slices.ContainsFunc(closings, func(match []string) bool { return match[2] != "UNKNOWN" })
	beforeGreeting := strings.Contains(said, "_exchange_identification:")
	switch {
	case otherCause().MatchString(said):
		return notDropped
	case beforeGreeting && byAddress:
		return surelyDropped
	case beforeGreeting, closings != nil:
		return maybeDropped
	}
	return notDropped
}

// worthRetrying decides on a login that has failed for the given number of times. crowd is the most logins
// that were under way during its last try, and limited means that waiting has already helped another one.
func worthRetrying(why drop, tries, crowd int, limited bool) bool {
	switch {
	case why == surelyDropped:
		return tries < 6
	case why == maybeDropped && limited:
		return crowd > 1 && tries < 4
	case why == maybeDropped:
		return crowd > 2 && tries < 2
	}
	return false
}

// loginGate limits how many logins are under way at a time. The zero loginGate has no limit yet.
type loginGate struct {
	mu sync.Mutex
	// active are under way, and retrying have been dropped and are not finished.
	active, retrying []*login
	// limit is set for good once a login that was dropped in a crowd has got through.
	limit int
	// changed is closed when a login that waits may have room.
	changed chan struct{}
}

// login is the tries of one connection.
type login struct {
	gate *loginGate
	// began and crowd are those of the latest try, and crowded means that any was dropped in a crowd.
	began   time.Time
	crowd   int
	crowded bool
	tries   int
}

// wants is the limit that a login asks for while it is retrying.
func (l *login) wants() int { return max(fewLogins>>(l.tries-1), 2) }

// hasRoom reports whether one more login may begin.
func (g *loginGate) hasRoom() bool {
	limit := g.limit
	for _, l := range g.retrying {
		if limit == 0 || l.wants() < limit {
			limit = l.wants()
		}
	}
	recent := 0
	for _, l := range g.active {
		if time.Since(l.began) < slowLogin {
			recent++
		}
	}
	return limit == 0 || recent < limit
}

func (g *loginGate) wake() {
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

// enter waits until a try may begin. It returns false if giveUp is closed first.
func (l *login) enter(giveUp <-chan struct{}) bool {
	for {
		entered, changed := l.tryEnter()
		if entered {
			return true
		}
		select {
		case <-changed:
		case <-time.After(slowLogin / 10):
		case <-giveUp:
			return false
		}
	}
}

func (l *login) tryEnter() (entered bool, changed <-chan struct{}) {
	g := l.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.hasRoom() {
		if g.changed == nil {
			g.changed = make(chan struct{})
		}
		return false, g.changed
	}
	l.began = time.Now()
	l.crowd = 0
	g.active = append(g.active, l)
	for _, other := range g.active {
		other.crowd = max(other.crowd, len(g.active))
	}
	return true, nil
}

// leave ends a try.
func (l *login) leave() {
	g := l.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	g.active = slices.DeleteFunc(g.active, l.is)
	g.wake()
}

func (l *login) is(other *login) bool { return l == other }

// dropped takes the failure of a try, and says whether to make another, and after how long.
func (l *login) dropped(why drop) (pause time.Duration, again bool) {
	g := l.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	l.tries++
	if !worthRetrying(why, l.tries, l.crowd, g.limit > 0) {
		return 0, false
	}
	l.crowded = l.crowded || l.crowd > 2
	if l.tries == 1 {
		g.retrying = append(g.retrying, l)
	}
	pause = 20 * time.Millisecond << l.tries
	return pause + rand.N(pause), true
}

// finish ends the last try. So a host that is only broken slows the others no longer than it is tried.
func (l *login) finish(loggedIn bool) {
	g := l.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if loggedIn && l.crowded {
		g.limit = fewLogins
	}
	g.retrying = slices.DeleteFunc(g.retrying, l.is)
	g.wake()
}
