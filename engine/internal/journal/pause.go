package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"trueup/internal/event"
	"trueup/internal/host"
)

const pauseName = "pause.jsonl"

// ReadPause returns the pause that is in force in a state directory, or nil. Another user's directory has none for us.
func ReadPause(dir string) (pause *event.Pause, err error) {
	_, err = readLines(filepath.Join(dir, pauseName), func(line event.Pause) { pause = &line })
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) || (err == nil && pause != nil && pause.Expired()) {
		return nil, nil
	}
	return pause, unlessMissing(err)
}

// SetPause puts a pause in force, or with nil lifts it. It takes no lock, since it must not wait for the run that it is to stop.
func SetPause(dir string, h *host.Reader, pause *event.Pause) error {
	path := filepath.Join(dir, pauseName)
	if pause == nil {
		return unlessMissing(os.Remove(path))
	}
	if err := MakePrivate(dir, h); err != nil {
		return err
	}
	fresh := filepath.Join(dir, pauseName+".new")
	if err := unlessMissing(os.Remove(fresh)); err != nil {
		return err
	}
	file, err := openLines(fresh)
	if err != nil {
		return err
	}
	if err := errors.Join(add(file, pause), file.file.Sync(), file.file.Close()); err != nil {
		return err
	}
	return errors.Join(os.Rename(fresh, path), syncDir(dir))
}
