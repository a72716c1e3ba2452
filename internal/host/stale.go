package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ErrStale is wrapped by the error of a write that was not made, because the file is no longer as it was read.
var ErrStale = errors.New("something else has changed it since it was read")

// MaxRereads is how often an edit starts again before it gives up on a file that keeps changing.
const MaxRereads = 20

// Reading is a file as it was read, in order to be changed.
type Reading struct {
	Info Info
	// Content is in memory. It is nil if there was no file.
	Content *Content
}

// holdUnchanged fails unless name is as it was read. It keeps other runs, which may have other state
// directories, from passing the same check until release is called.
func (d dir) holdUnchanged(name string, was *Reading, now *Content) (release func(), err error) {
	release = d.lock()
	info, err := d.stat(name)
	same := err == nil && info == was.Info
	if same && info.Kind == File { // two writes within one tick of the clock leave the same ctime
		same, err = now.Equal(was.Content)
	}
	if err == nil && !same {
		err = fmt.Errorf("write %s: %w", d.join(name), ErrStale)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// oldFile is a file that an edit is about to replace. No lock keeps another program from adding to it
// between the last look and the rename.
type oldFile struct {
	dir  dir
	name string
	// file is nil if there is nothing to carry over, and size is how much of it the edit has read.
	file *os.File
	size int64
}

func (d dir) holdOld(name string, was *Reading) oldFile {
	if was == nil || was.Info.Kind != File {
		return oldFile{}
	}
	file, _ := d.openRegular(name, unix.O_RDONLY) // it has just been read
	return oldFile{dir: d, name: name, file: file, size: was.Info.Size}
}

func (o oldFile) close() {
	if o.file != nil {
		_ = o.file.Close()
	}
}

// carryOver adds to the new file what has been added to the old one since it was read.
func (o oldFile) carryOver() error {
	if o.file == nil {
		return nil
	}
	added, err := io.ReadAll(io.NewSectionReader(o.file, o.size, math.MaxInt64-o.size))
	if err != nil || len(added) == 0 {
		return err
	}
	replacement, err := o.dir.openRegular(o.name, unix.O_WRONLY|unix.O_APPEND)
	if err != nil {
		return err
	}
	_, err = replacement.Write(added)
	return errors.Join(err, replacement.Close())
}

// lock takes the directory's advisory lock. A run holds that only for a moment, but any user may take
// it, so after a while the caller goes on without.
func (d dir) lock() (release func()) {
	f, err := d.open(".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return func() {}
	}
	deadline := time.Now().Add(2 * time.Second)
	for errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	return func() {
		_ = unix.Flock(int(f.Fd()), unix.LOCK_UN) // a child that is being started shares the descriptor
		_ = f.Close()
	}
}

// Edit rewrites a file that others write too. It starts again if one of them does so meanwhile.
func (w *Writer) Edit(ctx context.Context, path string, rewrite func(text string) string) error {
	return UntilFresh(func() error {
		info, err := w.Stat(path)
		if err != nil {
			return err
		}
		data, err := w.ReadFile(path)
		if err != nil {
			return err
		}
		return w.WriteFile(ctx, path, Put{Content: Bytes([]byte(rewrite(string(data)))), Over: &Reading{Info: info, Content: Bytes(data)}})
	})
}

// UntilFresh runs an edit, from its read to its write, again for as long as that fails with ErrStale.
func UntilFresh(edit func() error) error {
	err := edit()
	for tries := 0; errors.Is(err, ErrStale) && tries < MaxRereads; tries++ {
		err = edit()
	}
	return err
}
