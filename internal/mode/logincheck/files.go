package logincheck

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"unicode/utf8"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// largest is the size from which a file is taken for a log or a database, and only its owner and mode count.
const largest = 4 << 20

// file is how a path was. The zero file is absent.
type file struct {
	// Place is the index of the one that has led to it.
	Place   int         `json:"place"`
	Kind    host.Kind   `json:"kind"`
	Mode    uint32      `json:"mode"`
	UID     int         `json:"uid"`
	GID     int         `json:"gid"`
	Target  string      `json:"target,omitempty"`
	Xattrs  host.Xattrs `json:"xattrs,omitzero"`
	Content []byte      `json:"content,omitempty"`
	// AttrsOnly means that a file's content was not read. Changed then tells whether it has been replaced.
	AttrsOnly bool  `json:"attrs_only,omitempty"`
	Changed   int64 `json:"changed,omitempty"`
}

func (f file) exists() bool { return f.Kind != "" }

func (f file) hasSameAttrs(other file) bool {
	return f.Kind == other.Kind && f.Mode == other.Mode && f.UID == other.UID && f.GID == other.GID && f.Target == other.Target && f.Xattrs.Agree(other.Xattrs)
}

func (f file) isSame(other file) bool {
	return f.hasSameAttrs(other) && bytes.Equal(f.Content, other.Content) && f.Changed == other.Changed
}

// finder gathers the files of places. What it cannot read, the run cannot be expected to change.
type finder struct {
	host   *host.Reader
	places []place
	found  map[string]file
}

func readFiles(h *host.Reader, places []place) map[string]file {
	f := finder{host: h, places: places, found: map[string]file{}}
	for i, p := range places {
		paths := []string{p.Path}
		if p.IsGlob {
			paths, _ = filepath.Glob(p.Path) // one that is not valid matches nothing, for its program too
		}
		for _, path := range paths {
			f.add(path, i)
		}
	}
	return f.found
}

func (f finder) add(path string, index int) {
	if _, isKnown := f.found[path]; isKnown || !utf8.ValidString(path) {
		return
	}
	p := f.places[index]
	info, err := f.host.Stat(path)
	if err != nil || !info.Exists() || info.Kind == host.Special {
		return
	}
	entry := file{Place: index, Kind: info.Kind, Mode: info.Mode, UID: info.UID, GID: info.GID, Target: info.Target}
	if info.Kind != host.Symlink {
		entry.Xattrs, _ = f.host.Xattrs(path) // a restored file then keeps those that it has
	}
	if info.Kind == host.File && !p.AttrsOnly && info.Size < largest {
		entry.Content, err = f.host.ReadFile(path)
	}
	if info.Kind == host.File && (p.AttrsOnly || info.Size >= largest || err != nil) {
		entry.AttrsOnly = true
		entry.Changed = info.Changed
	}
	f.found[path] = entry

	switch {
	case info.Kind == host.Symlink && !p.KeepsLinks:
		dir, _ := f.host.RealDir(filepath.Dir(path)) // it has just been read
		f.add(resource.Origin{Dir: dir}.Abs(info.Target), index)
	case info.Kind == host.Directory && !p.AttrsOnly:
		names, _ := f.host.List(path)
		for _, name := range names {
			f.add(filepath.Join(path, name), index)
		}
	}
}

// planFile returns the change that makes a path, which is as now says, as wanted says.
func planFile(path string, wanted, now file) resource.Change {
	change := resource.Change{Summary: "restore " + path, Files: []resource.FileChange{{Path: path, AttrsOnly: wanted.AttrsOnly}}}
	if !wanted.exists() {
		change.Summary = "remove " + path
	}
	change.Apply = func(ctx context.Context, w *host.Writer) error {
		if now.exists() && now.Kind != wanted.Kind {
			if err := w.Remove(path); err != nil {
				return err
			}
		}
		if !wanted.exists() {
			return nil
		}
		if err := w.MkdirAll(filepath.Dir(path)); err != nil {
			return err
		}
		return put(ctx, w, path, wanted, now.Kind == wanted.Kind)
	}
	return change
}

func put(ctx context.Context, w *host.Writer, path string, f file, isThere bool) error {
	attrs := host.Attrs{UID: &f.UID, GID: &f.GID, Mode: &f.Mode}
	if os.Geteuid() != 0 { // only root can give a file away
		attrs = host.Attrs{UID: new(os.Geteuid()), GID: new(os.Getegid()), Mode: &f.Mode}
	}
	var err error
	switch {
	case f.Kind == host.Symlink:
		return w.Symlink(path, f.Target, attrs)
	case f.Kind == host.File && !f.AttrsOnly:
		return w.WriteFile(ctx, path, host.Put{Content: host.Bytes(f.Content), Attrs: attrs, Xattrs: f.Xattrs})
	case isThere:
		err = w.SetAttrs(path, attrs)
	default:
		err = w.Mkdir(path, attrs)
	}
	if err != nil || f.Xattrs == nil {
		return err
	}
	return w.SetXattrs(path, f.Xattrs)
}
