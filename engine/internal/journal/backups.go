package journal

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"trueup/internal/host"
	"trueup/internal/statedir"
)

// layout is the directory, within the backups and the cache, that has their present format.
const layout = "v1"

// Target is a path to take a snapshot of.
type Target struct {
	Path string
	// AttrsOnly spares the copy of a file whose content will not change.
	AttrsOnly bool
}

// Snapshot is how a path was.
type Snapshot struct {
	Path      string    `json:"path"`
	Kind      host.Kind `json:"kind"`
	Mode      uint32    `json:"mode,omitempty"`
	UID       int       `json:"uid,omitempty"`
	GID       int       `json:"gid,omitempty"`
	Target    string    `json:"target,omitempty"`
	Digest    string    `json:"sha256,omitempty"`
	AttrsOnly bool      `json:"attrs_only,omitempty"`
	Secret    bool      `json:"secret,omitempty"`
	// Within is where the directory of Path led to, for an undo to compare.
	Within string `json:"within,omitempty"`
}

func (s Snapshot) attrs() host.Attrs { return host.Attrs{UID: &s.UID, GID: &s.GID, Mode: &s.Mode} }

func (j *Journal) backupPath(digest string) string {
	return j.dir.Path(statedir.Backups, layout, digest)
}

// Snapshot describes a path, and makes sure that its content is among the backups.
func (j *Journal) Snapshot(t Target) (Snapshot, error) {
	s, err := j.snapshot(t, j.backUp)
	if err != nil {
		err = fmt.Errorf("back up %s: %w", t.Path, err)
	}
	return s, err
}

func (j *Journal) snapshot(t Target, digest func(path string) (string, error)) (Snapshot, error) {
	info, err := j.reader.Stat(t.Path)
	s := Snapshot{
		Path: t.Path, Kind: info.Kind, Mode: info.Mode, UID: info.UID, GID: info.GID, Target: info.Target,
		AttrsOnly: t.AttrsOnly && info.Kind == host.File, Secret: j.HoldsSecret(t.Path),
	}
	if err == nil && info.Kind == host.File && !t.AttrsOnly {
		s.Digest, err = digest(t.Path)
	}
	return s, err
}

// backUp copies a file to a name made of its hash, so that equal contents are stored once.
func (j *Journal) backUp(path string) (digest string, err error) {
	scratch, err := j.dir.MakeSubdir(statedir.Scratch)
	if err != nil {
		return "", err
	}
	dir, err := j.dir.MakeSubdir(statedir.Backups, layout)
	if err != nil {
		return "", err
	}
	src, err := j.reader.Open(path)
	if err != nil {
		return "", err
	}
	defer src.Close()
	copied, err := os.CreateTemp(scratch, "backup")
	if err != nil {
		return "", err
	}
	defer func() {
		_ = copied.Close()
		_ = os.Remove(copied.Name()) // gone already, if it was renamed
	}()
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(copied, hash), src); err != nil {
		return "", err
	}
	digest = hex.EncodeToString(hash.Sum(nil))
	if _, err := os.Stat(j.backupPath(digest)); err == nil {
		return digest, nil
	}
	if err := copied.Sync(); err != nil {
		return "", err
	}
	return digest, errors.Join(os.Rename(copied.Name(), j.backupPath(digest)), statedir.Sync(dir))
}

// Restore puts a path back as a snapshot has it. A directory that has come since is removed only
// if it is empty.
func (j *Journal) Restore(ctx context.Context, w *host.Writer, s Snapshot) error {
	now, err := w.Stat(s.Path)
	if err != nil {
		return err
	}
	if now.Kind == host.Directory && s.Kind != host.Directory {
		if names, err := w.List(s.Path); err != nil || (len(names) > 0 && s.Kind == host.Absent) {
			return err
		}
	}
	if now.Kind != s.Kind && (now.Kind == host.Directory || s.Kind == host.Directory || s.Kind == host.Absent) {
		if err := w.Remove(s.Path); err != nil {
			return err
		}
	}
	switch {
	case s.Kind == host.Absent:
		return nil
	case s.Kind == now.Kind && (s.AttrsOnly || s.Kind == host.Directory || s.Kind == host.Special):
		return w.SetAttrs(s.Path, s.attrs())
	case s.AttrsOnly || s.Kind == host.Special:
		return fmt.Errorf("restore %s: no copy of it was kept", s.Path)
	}
	if err := w.MkdirAll(filepath.Dir(s.Path)); err != nil {
		return err
	}
	switch s.Kind {
	case host.Directory:
		return w.Mkdir(s.Path, s.attrs())
	case host.Symlink:
		return w.Symlink(s.Path, s.Target, s.attrs())
	}
	backup := j.backupPath(s.Digest)
	info, err := os.Stat(backup)
	if err != nil {
		return fmt.Errorf("restore %s: %w", s.Path, err)
	}
	content := &host.Content{Size: info.Size(), Open: func() (io.ReadCloser, error) { return os.Open(backup) }}
	return w.WriteFile(ctx, s.Path, host.Put{Content: content, Attrs: s.attrs()})
}
