package push

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"trueup/internal/host"
	"trueup/internal/input/bundle"
)

// keptFor is how long a large file or a binary stays on a target that no push has used it on.
const keptFor = 30 * 24 * time.Hour

// landing is where a target keeps what it is sent:
//
//	bin/SHA256             our binaries
//	files/v1/SHA256[.x]    large files, which are linked into the tree
//	tree/                  the states, while a push runs. It is always the same path, so that path.module is too.
type landing struct {
	dir, tree string
	lock      *os.File
}

// openLanding waits for any other push to end, and clears up after one that was killed. It calls
// waiting if it has to wait.
func openLanding(ctx context.Context, dir string, waiting func()) (*landing, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	l := &landing{dir: dir, tree: filepath.Join(dir, "tree"), lock: lock}
	err = l.takeLock(ctx, sync.OnceFunc(waiting))
	if err == nil {
		err = errors.Join(os.RemoveAll(l.tree), os.Mkdir(l.tree, 0o700))
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return l, nil
}

func (l *landing) takeLock(ctx context.Context, waiting func()) error {
	for {
		err := unix.Flock(int(l.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		waiting()
		if err := host.Wait(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

// close removes the states, and what has long been unused. It ignores errors: what it leaves, the next push removes.
func (l *landing) close() {
	_ = os.RemoveAll(l.tree)
	self, _ := os.Executable()
	for _, dir := range []string{"bin", "files/v1"} {
		entries, _ := os.ReadDir(filepath.Join(l.dir, dir))
		for _, entry := range entries {
			if path := filepath.Join(l.dir, dir, entry.Name()); path != self && isUnused(path) {
				_ = os.Remove(path)
			}
		}
	}
	_ = l.lock.Close()
}

// isUnused goes by a file's time of change, which each use moves by linking it.
func isUnused(path string) bool {
	var st unix.Stat_t
	return unix.Lstat(path, &st) == nil && time.Since(time.Unix(st.Ctim.Unix())) > keptFor
}

func (l *landing) kept(e *bundle.Entry) string {
	path := filepath.Join(l.dir, "files/v1", filepath.Base(e.SHA256))
	if e.Executable {
		path += ".x"
	}
	return path
}

// untouched is the time that a kept file is given. With any other, a command has written to it.
var untouched = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// has reports whether a large file has been kept from an earlier push, and is still as it came.
func (l *landing) has(e *bundle.Entry) bool {
	info, err := os.Stat(l.kept(e))
	return err == nil && info.Size() == e.Size && info.ModTime().Equal(untouched) && info.Mode() == e.Mode()
}

// receive builds the tree. If there are large files, it asks for those that it lacks.
func (l *landing) receive(entries []*bundle.Entry, in *listener, ask func(paths []string)) error {
	large, err := bundle.Unpack(in, entries, l.tree)
	if err != nil || large == nil {
		return err
	}
	var lacking []*bundle.Entry
	need := []string{}
	asked := map[string]bool{}
	for _, e := range large {
		if !l.has(e) && !asked[l.kept(e)] {
			asked[l.kept(e)] = true
			lacking = append(lacking, e)
			need = append(need, e.Path)
		}
	}
	ask(need)
	if lacking != nil {
		// Whatever was said while the question travelled comes first.
		if err := awaitFiles(in); err != nil {
			return err
		}
	}
	for _, e := range lacking {
		if err := l.keep(e, in); err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
	}
	for _, e := range large {
		if err := os.Link(l.kept(e), filepath.Join(l.tree, e.Path)); err != nil {
			return err
		}
	}
	return nil
}

func awaitFiles(in *listener) error {
	m, err := in.next()
	if err == nil && m.Need == nil {
		return host.ErrStopped
	}
	return err
}

func (l *landing) keep(e *bundle.Entry, in io.Reader) error {
	partial := filepath.Join(l.tree, "partial")
	f, err := os.Create(partial)
	if err != nil {
		return err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.CopyN(io.MultiWriter(f, hash), in, e.Size); err != nil {
		return err
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != e.SHA256 {
		return errors.New("it was changed on the workstation during the push")
	}
	if err := errors.Join(f.Chmod(e.Mode()), os.Chtimes(partial, untouched, untouched), f.Sync()); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(l.kept(e)), 0o700); err != nil {
		return err
	}
	return os.Rename(partial, l.kept(e))
}
