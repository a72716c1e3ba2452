package statedir

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"trueup/internal/event"
)

// Paused returns the pause that holds a run with this state directory, or nil. One in the machine's
// own directory holds every run, wherever that keeps its state.
func (d Dir) Paused() (*event.Pause, error) {
	for _, candidate := range (Choice{Flag: string(d)}).All() {
		if pause, err := candidate.readPause(); pause != nil || err != nil {
			return pause, err
		}
	}
	return nil, nil
}

// readPause returns the pause that is in force in d itself, or nil. Another user's directory has none for us.
func (d Dir) readPause() (*event.Pause, error) {
	var pause *event.Pause
	_, err := ReadLines(d.Path(Pause), func(line event.Pause) { pause = &line })
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR):
		return nil, nil
	case err == nil && pause != nil && pause.Expired():
		return nil, nil
	}
	return pause, err
}

// SetPause puts a pause in force, or with nil lifts it, and returns the one that was in force. It takes
// no lock, since it must not wait for the run that it is to stop.
func (d Dir) SetPause(pause *event.Pause) (old *event.Pause, err error) {
	old, _ = d.readPause() // a damaged one must not stand in the way of its own removal
	if pause == nil {
		if err := os.Remove(d.Path(Pause)); !errors.Is(err, fs.ErrNotExist) {
			return old, err
		}
		return old, nil
	}
	if err := d.MakePrivate(); err != nil {
		return old, err
	}
	return old, replaceLines(d.Path(Pause), []*event.Pause{pause}, "")
}
