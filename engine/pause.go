package engine

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
)

// StateDir returns the absolute path of the given state directory, or for "" of the default one.
func StateDir(dir string) (string, error) {
	if dir == "" {
		return journal.DefaultDir()
	}
	return filepath.Abs(dir)
}

// MakeStateDir makes sure that a state directory exists, and is private.
func MakeStateDir(dir string) error {
	h := host.NewReader()
	defer h.Close()
	return journal.MakePrivate(dir, h)
}

// SetPause holds the runs that see a state directory, or with nil lets them go on. It returns the pause that was in force.
func SetPause(dir string, pause *event.Pause) (*event.Pause, error) {
	h := host.NewReader()
	defer h.Close()
	old, _ := journal.ReadPause(dir) // a damaged one must not stand in the way of its own removal
	return old, journal.SetPause(dir, h, pause)
}

// Paused returns the pause that holds a run with this state directory, or nil. One in the machine's
// own directory holds every run, wherever that keeps its state.
func Paused(dir string) (*event.Pause, error) {
	machines, _ := journal.DefaultDir() // a user with no home has none
	for _, candidate := range []string{dir, os.Getenv("TRUEUP_STATE_DIR"), machines} {
		if candidate == "" {
			continue
		}
		if pause, err := journal.ReadPause(candidate); pause != nil || err != nil {
			return pause, err
		}
	}
	return nil, nil
}

// brake stops a run when its caller asks for that, or when the machine is paused.
type brake struct {
	stop  chan struct{}
	pull  func()
	done  chan struct{}
	pause atomic.Pointer[event.Pause]
}

func newBrake(asked <-chan struct{}) *brake {
	b := &brake{stop: make(chan struct{}), done: make(chan struct{})}
	b.pull = sync.OnceFunc(func() { close(b.stop) })
	select {
	case <-asked: // a run that is stopped before it begins must begin nothing
		b.pull()
	default:
	}
	go func() {
		select {
		case <-asked:
			b.pull()
		case <-b.done:
		}
	}()
	return b
}

// watch looks for a pause until the run is over.
func (b *brake) watch(dir string) {
	ticks := time.NewTicker(250 * time.Millisecond)
	defer ticks.Stop()
	for {
		select {
		case <-b.done:
			return
		case <-ticks.C:
			if pause, _ := Paused(dir); pause != nil { // the next run reports a damaged one
				b.pause.Store(pause)
				b.pull()
				return
			}
		}
	}
}
