package watch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"trueup/internal/clients/inotify"
	"trueup/internal/clients/systemd"
	"trueup/internal/diag"
	"trueup/internal/host"
)

// housekeeping is the subscriber for what the watch itself goes by: the pause, the history and its own files.
const housekeeping = -1

// senses turns the machine's events into checks of the resources that have looked at what changed.
type senses struct {
	schedule *schedule
	files    *inotify.Watcher
	// stirred is set by an event for housekeeping, and overflowed by a loss of events.
	stirred, overflowed atomic.Bool
	// lostSystemd has the error that keeps systemd's signals from coming, until the user has been told.
	lostSystemd atomic.Pointer[error]

	addresses []string
	ids       map[string]int

	mu sync.Mutex
	// byUnit has the resources that have looked at each unit, by its key, and unitsOf the reverse, by name.
	byUnit  map[string][]int
	unitsOf map[int][]string
	// followSystemd starts listening, when the first unit is looked at.
	followSystemd func()
}

func newSenses(ctx context.Context) *senses {
	s := &senses{schedule: newSchedule()}
	lost := func(err error) {
		s.lostSystemd.Store(&err)
		s.schedule.signal()
	}
	s.followSystemd = sync.OnceFunc(func() {
		if running, _ := systemd.Running(host.NewReader()); !running { // the resource reports that
			return
		}
		if err := systemd.Follow(ctx, s.unitChanged, lost); err != nil {
			lost(err)
		}
	})
	return s
}

// reset starts afresh, for the given resources. Each is followed once it has had a check.
func (s *senses) reset(addresses []string) (err error) {
	s.close()
	s.mu.Lock()
	s.byUnit = map[string][]int{}
	s.unitsOf = map[int][]string{}
	s.mu.Unlock()
	s.schedule.reset()
	s.addresses = addresses
	s.ids = make(map[string]int, len(addresses))
	for id, address := range addresses {
		s.ids[address] = id
	}
	s.stirred.Store(true)
	s.files, err = inotify.New(s.pathChanged, func() { s.overflowed.Store(true) })
	return err
}

func (s *senses) close() {
	if s.files != nil {
		s.files.Close()
		s.files = nil
	}
}

func (s *senses) pathChanged(id int, unfinished bool) {
	if id == housekeeping {
		s.stirred.Store(true)
		s.schedule.signal()
		return
	}
	s.schedule.suspect(id, unfinished, time.Now())
}

func (s *senses) unitChanged(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := s.byUnit[key]
	if key == "" {
		ids = slices.Collect(maps.Keys(s.unitsOf))
	}
	for _, id := range ids {
		s.schedule.suspect(id, false, time.Now())
	}
}

// takeDue returns the resources that are due for a check.
func (s *senses) takeDue(now time.Time) (addresses []string) {
	for _, id := range s.schedule.take(now) {
		addresses = append(addresses, s.addresses[id])
	}
	return addresses
}

// checkAt and putOff are those of the schedule, for a resource that may not be among those that can drift.
func (s *senses) checkAt(address string, due time.Time) {
	if id, known := s.ids[address]; known {
		s.schedule.checkAt(id, due)
	}
}

func (s *senses) putOff(address string, due time.Time) {
	if id, known := s.ids[address]; known {
		s.schedule.putOff(id, due)
	}
}

// units returns those that a resource has looked at in its latest check.
func (s *senses) units(address string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.unitsOf[s.ids[address]])
}

// observe returns the Observer for a check of one resource.
func (s *senses) observe(address string) host.Observer {
	id := s.ids[address]
	s.mu.Lock()
	defer s.mu.Unlock()
	if units, known := s.unitsOf[id]; known {
		s.unitsOf[id] = units[:0]
	}
	return observer{senses: s, id: id}
}

type observer struct {
	*senses
	id int
}

func (o observer) Path(path string, content bool) { o.files.Subscribe(o.id, path, content) }

func (o observer) Unit(name string) {
	o.followSystemd()
	o.mu.Lock()
	defer o.mu.Unlock()
	if key := systemd.UnitKey(name); !slices.Contains(o.byUnit[key], o.id) {
		o.byUnit[key] = append(o.byUnit[key], o.id)
	}
	if !slices.Contains(o.unitsOf[o.id], name) {
		o.unitsOf[o.id] = append(o.unitsOf[o.id], name)
	}
}

// gaps returns a warning for each way in which changes go unseen.
func (s *senses) gaps() (warnings []diag.Diagnostic) {
	const raise = "Raise the sysctl fs.inotify.max_user_watches; the next full run then watches all."
	if s.files.IsShort() {
		warnings = append(warnings, warning("There are too few inotify watches",
			"Only directories are watched, so a write is seen once its file is closed. "+raise))
	}
	if unwatched := s.files.Unwatched(); len(unwatched) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(unwatched)))
		warnings = append(warnings, warning("Some directories are not watched",
			fmt.Sprintf("There are %d, such as %s: %v. Only the full runs find drift in them.", len(unwatched), first, unwatched[first])))
	}
	if err := s.lostSystemd.Swap(nil); err != nil {
		warnings = append(warnings, warning("systemd's signals do not arrive",
			fmt.Sprintf("%s Until they do, only the full runs find a unit that has started or stopped.", diag.Sentence(*err))))
	}
	return warnings
}

func warning(summary, detail string) diag.Diagnostic {
	return diag.Diagnostic{Severity: diag.Warning, Summary: summary, Detail: detail}
}
