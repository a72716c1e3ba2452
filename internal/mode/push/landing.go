package push

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"trueup/internal/host"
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

// openLanding waits for any other push to end, and clears up after one that was killed.
func openLanding(dir string, stop <-chan struct{}, waiting func()) (*landing, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for told := false; ; told = true {
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		if !told {
			waiting()
		}
		select {
		case <-stop:
			return nil, errors.Join(host.ErrStopped, lock.Close())
		case <-time.After(20 * time.Millisecond):
		}
	}
	l := &landing{dir, filepath.Join(dir, "tree"), lock}
	if err == nil {
		err = errors.Join(os.RemoveAll(l.tree), os.Mkdir(l.tree, 0o700))
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return l, nil
}

// close is as good as it can be: what it leaves, the next push removes.
func (l *landing) close() {
	_ = os.RemoveAll(l.tree)
	self, _ := os.Executable()
	for _, dir := range []string{"bin", "files/v1"} {
		entries, _ := os.ReadDir(filepath.Join(l.dir, dir))
		for _, entry := range entries {
			// Each use links a file, which moves its time of change.
			var st unix.Stat_t
			if path := filepath.Join(l.dir, dir, entry.Name()); path != self && unix.Lstat(path, &st) == nil && time.Since(time.Unix(st.Ctim.Unix())) > keptFor {
				_ = os.Remove(path)
			}
		}
	}
	_ = l.lock.Close()
}

func (e *entry) mode() fs.FileMode {
	if e.Executable {
		return 0o755
	}
	return 0o644
}

func (l *landing) kept(e *entry) string {
	path := filepath.Join(l.dir, "files/v1", filepath.Base(e.SHA256))
	if e.Executable {
		path += ".x"
	}
	return path
}

// untouched is the time that a kept file is given. With any other, a command has written to it.
var untouched = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// receive builds the tree. If there are large files, it asks for those that it lacks.
func (l *landing) receive(entries []*entry, in *listener, ask func(paths []string)) error {
	root, err := os.OpenRoot(l.tree)
	if err != nil {
		return err
	}
	defer root.Close()
	var large, lacking []*entry
	made := map[string]bool{}
	for _, e := range entries {
		if dir := filepath.Dir(e.Path); !made[dir] {
			made[dir] = true
			err = root.MkdirAll(dir, 0o755)
			if err != nil {
				return err
			}
		}
		switch {
		case e.Kind == host.Directory:
			made[e.Path] = true
			err = root.MkdirAll(e.Path, 0o755)
		case e.Kind == host.Symlink:
			err = root.Symlink(e.Target, e.Path)
		case e.SHA256 != "":
			large = append(large, e)
		default:
			err = writeSmall(root, e, in)
		}
		if err != nil {
			return err
		}
	}
	if large == nil {
		return nil
	}
	need := []string{}
	for _, e := range large {
		info, err := os.Stat(l.kept(e))
		if (err != nil || info.Size() != e.Size || !info.ModTime().Equal(untouched) || info.Mode() != e.mode()) &&
			!slices.ContainsFunc(lacking, func(other *entry) bool { return l.kept(other) == l.kept(e) }) {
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

func writeSmall(root *os.Root, e *entry, in io.Reader) error {
	f, err := root.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.mode())
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, io.LimitReader(in, e.Size), make([]byte, min(e.Size+1, largeFile)))
	if size, _ := f.Seek(0, io.SeekCurrent); err == nil && size != e.Size {
		err = io.ErrUnexpectedEOF
	}
	return err
}

func (l *landing) keep(e *entry, in io.Reader) error {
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
	if err := errors.Join(f.Chmod(e.mode()), os.Chtimes(partial, untouched, untouched), f.Sync(), os.MkdirAll(filepath.Dir(l.kept(e)), 0o700)); err != nil {
		return err
	}
	return os.Rename(partial, l.kept(e))
}
