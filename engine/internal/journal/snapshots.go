package journal

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"trueup/internal/host"
)

// Target is a path to take a snapshot of.
type Target struct {
	Path string
	// AttrsOnly spares the copy of a file whose content will not change.
	AttrsOnly bool
	// Removed means that the file is about to go, so that it can be moved among the backups.
	Removed bool
	// ForUndo means that only an undo will ask for the copy. That goes back to the start of the run, so
	// it needs none of what the run itself has written.
	ForUndo bool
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
	// Xattrs are nil where they were not recorded. A restored file then keeps those of the one that it replaces.
	Xattrs host.Xattrs `json:"xattrs,omitzero"`
	// Within is where the directory of Path led to, for an undo to compare.
	Within string `json:"within,omitempty"`

	// interim marks a content that this run has written, and of which no copy is kept.
	interim bool
}

func (s Snapshot) attrs() host.Attrs { return host.Attrs{UID: &s.UID, GID: &s.GID, Mode: &s.Mode} }

// ToRestore returns the Target for a change that puts the path back as s has it.
func (s Snapshot) ToRestore() Target {
	return Target{Path: s.Path, AttrsOnly: s.AttrsOnly, Removed: s.Kind == host.Absent}
}

// Same reports whether two snapshots of a path agree in all that both tell.
func (s Snapshot) Same(other Snapshot) bool {
	sameContent := s.AttrsOnly || other.AttrsOnly || s.Digest == other.Digest
	sameMode := s.Kind == host.Symlink || s.Mode == other.Mode
	samePlace := s.Within == "" || other.Within == "" || s.Within == other.Within
	return s.Kind == other.Kind && s.UID == other.UID && s.GID == other.GID && s.Target == other.Target &&
		sameContent && sameMode && samePlace && s.Xattrs.Agree(other.Xattrs)
}

// outline returns a snapshot without its digest.
func (j *Journal) outline(t Target) (Snapshot, host.Info, error) {
	info, err := j.reader.Stat(t.Path)
	s := Snapshot{
		Path: t.Path, Kind: info.Kind, Mode: info.Mode, UID: info.UID, GID: info.GID, Target: info.Target,
		AttrsOnly: t.AttrsOnly && info.Kind == host.File, Secret: j.HoldsSecret(t.Path),
	}
	if info.Exists() && info.Kind != host.Symlink {
		s.Xattrs, _ = j.reader.Xattrs(t.Path) // its owner may change the mode of a file that they cannot open
	}
	return s, info, err
}

func (s Snapshot) hasContent() bool { return s.Kind == host.File && !s.AttrsOnly }

// Describe says how a path is, and keeps no copy of it.
func (j *Journal) Describe(t Target) (Snapshot, error) {
	s, info, err := j.outline(t)
	// The content of a small file is worth a look even if only its attributes change.
	if info.Size <= 1<<20 {
		s.AttrsOnly = false
	}
	if err == nil && s.hasContent() {
		s.Digest, err = digestOf(j.reader.Open, t.Path)
	}
	s.Within, _ = j.reader.RealDir(filepath.Dir(t.Path)) // it may be gone
	return s, err
}

func digestOf(open func(string) (*os.File, error), path string) (string, error) {
	f, err := open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return copyAndHash(io.Discard, f)
}

func copyAndHash(to io.Writer, from io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(io.MultiWriter(to, hash), from)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Content returns what a file held, once its backup has been checked against its hash. It is nil for a
// snapshot of anything else.
func (j *Journal) Content(s Snapshot) (*host.Content, error) {
	if !s.hasContent() {
		return nil, nil
	}
	backup := j.backupPath(s.Digest)
	info, err := os.Stat(backup)
	if err != nil {
		return nil, fmt.Errorf("the backup of %s cannot be used: %w", s.Path, err)
	}
	if !j.isIntact(s.Digest) {
		return nil, fmt.Errorf("the backup of %s cannot be used: %s is damaged, since its hash is not its name", s.Path, backup)
	}
	return &host.Content{Size: info.Size(), Open: func() (io.ReadCloser, error) { return os.Open(backup) }}, nil
}

// Restore puts a path back as a snapshot has it. A directory that has come since is removed only
// if it is empty.
func (j *Journal) Restore(ctx context.Context, w *host.Writer, s Snapshot) error {
	content, err := j.Content(s)
	if err != nil {
		return err
	}
	now, err := w.Stat(s.Path)
	if err != nil {
		return err
	}
	switch {
	case s.Kind == now.Kind && (s.AttrsOnly || s.Kind == host.Directory || s.Kind == host.Special):
		return restoreAttrs(w, s)
	case s.AttrsOnly || s.Kind == host.Special:
		return fmt.Errorf("restore %s: no copy of it was kept", s.Path)
	case now.Kind == host.Directory:
		if names, err := w.List(s.Path); err != nil || (len(names) > 0 && s.Kind == host.Absent) {
			return err
		}
	}
	if now.Kind == host.Directory || s.Kind == host.Directory || s.Kind == host.Absent {
		if err := w.Remove(s.Path); err != nil || s.Kind == host.Absent {
			return err
		}
	}
	if err := w.MkdirAll(filepath.Dir(s.Path)); err != nil {
		return err
	}
	switch s.Kind {
	case host.Directory:
		if err := w.Mkdir(s.Path, s.attrs()); err != nil {
			return err
		}
		return restoreAttrs(w, s)
	case host.Symlink:
		return w.Symlink(s.Path, s.Target, s.attrs())
	}
	return w.WriteFile(ctx, s.Path, host.Put{Content: content, Attrs: s.attrs(), Xattrs: s.Xattrs})
}

func restoreAttrs(w *host.Writer, s Snapshot) error {
	if err := w.SetAttrs(s.Path, s.attrs()); err != nil || s.Xattrs == nil {
		return err
	}
	return w.SetXattrs(s.Path, s.Xattrs)
}
