package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"trueup/internal/host"
)

// largeFile is the size from which a target keeps a file, so that it is sent only once.
const largeFile = 256 << 10

// Entry is a path that travels.
type Entry struct {
	// Path is where it goes, below the target's directory of states.
	Path       string    `json:"path"`
	Kind       host.Kind `json:"kind"`
	Executable bool      `json:"executable,omitempty"`
	// Private keeps a file private on the target, so that its copies are too.
	Private bool   `json:"private,omitempty"`
	Target  string `json:"target,omitempty"`
	Size    int64  `json:"size,omitempty"`
	// SHA256 is set for a large file, which is sent only to a target that asks for it.
	SHA256 string `json:"sha256,omitempty"`

	// local is its path here, and data the bytes of a small file.
	local string
	data  []byte
}

// Mode is the one that a file gets on the target.
func (e *Entry) Mode() fs.FileMode {
	mode := fs.FileMode(0o644)
	if e.Executable {
		mode = 0o755
	}
	if e.Private {
		mode &= 0o700
	}
	return mode
}

// Open opens a file where it is here.
func (e *Entry) Open() (*os.File, error) { return os.Open(e.local) }

func (e *Entry) read() error {
	f, err := e.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	e.Executable = info.Mode()&0o111 != 0
	// Small ones are read now, so that an edit during a long push does not reach only its last hosts.
	if info.Size() < largeFile || strings.HasSuffix(e.local, ".hcl") {
		e.data, err = io.ReadAll(f)
		e.Size = int64(len(e.data))
		return err
	}
	if e.Private { // a target keeps no secret once the run is over
		e.Size = info.Size()
		return nil
	}
	hash := sha256.New()
	e.Size, err = io.Copy(hash, f)
	e.SHA256 = hex.EncodeToString(hash.Sum(nil))
	return err
}

// Inline returns the entries with none marked as large, for a target that keeps nothing and cannot ask.
func Inline(entries []*Entry) []*Entry {
	inline := make([]*Entry, len(entries))
	for i, e := range entries {
		inline[i] = new(*e)
		inline[i].SHA256 = ""
	}
	return inline
}

// Write writes the bytes of the files that are not marked as large, one after another.
func Write(w io.Writer, entries []*Entry) error {
	for _, e := range entries {
		if e.Kind != host.File || e.SHA256 != "" {
			continue
		}
		if err := e.writeTo(w); err != nil {
			return err
		}
	}
	return nil
}

func (e *Entry) writeTo(w io.Writer) error {
	if e.data != nil {
		_, err := w.Write(e.data)
		return err
	}
	f, err := e.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.CopyN(w, f, e.Size); err != nil {
		return fmt.Errorf("read %s: %w", e.local, err)
	}
	return nil
}

// Unpack makes the entries in the empty directory tree, from the bytes that Write wrote. It returns
// the large files, which are left to the caller.
func Unpack(r io.Reader, entries []*Entry, tree string) (large []*Entry, err error) {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	made := map[string]bool{}
	for _, e := range entries {
		dir := filepath.Dir(e.Path)
		if e.Kind == host.Directory {
			dir = e.Path
		}
		if err := makeDirs(root, dir, made); err != nil {
			return nil, err
		}
		switch {
		case e.Kind == host.Symlink:
			err = root.Symlink(e.Target, e.Path)
		case e.SHA256 != "":
			large = append(large, e)
		case e.Kind == host.File:
			err = e.create(root, r)
		}
		if err != nil {
			return nil, err
		}
	}
	return large, nil
}

// makeDirs makes dir and those above it that are not yet made. The umask has no say in their modes, or in
// a file's, since those tell what is private.
func makeDirs(root *os.Root, dir string, made map[string]bool) error {
	if made[dir] || dir == filepath.Dir(dir) {
		return nil
	}
	made[dir] = true
	if err := makeDirs(root, filepath.Dir(dir), made); err != nil {
		return err
	}
	return errors.Join(root.MkdirAll(dir, 0o755), root.Chmod(dir, 0o755))
}

func (e *Entry) create(root *os.Root, r io.Reader) error {
	f, err := root.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.Mode())
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Chmod(e.Mode()); err != nil {
		return err
	}
	// The wrapper hides ReadFrom, so that a small file takes a small buffer.
	size, err := io.CopyBuffer(struct{ io.Writer }{f}, io.LimitReader(r, e.Size), make([]byte, min(e.Size+1, largeFile)))
	if err == nil && size != e.Size {
		return io.ErrUnexpectedEOF
	}
	return err
}
