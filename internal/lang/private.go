package lang

import (
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zclconf/go-cty/cty"
)

// Audience is who may read something. A larger one includes the smaller.
type Audience int

// The audiences.
const (
	OwnerOnly Audience = iota
	OwnerAndGroup
	Everyone
)

// AudienceOf returns who may read a file of this mode, or enter such a directory.
func AudienceOf(mode fs.FileMode) Audience {
	if mode.IsDir() {
		mode <<= 2
	}
	switch {
	case mode&0o004 != 0:
		return Everyone
	case mode&0o040 != 0:
		return OwnerAndGroup
	}
	return OwnerOnly
}

// StatesAudience returns who may read the most readable state file in a directory. If it has none, that
// is who may enter it.
func StatesAudience(fsys fs.FS, dir string) Audience {
	entries, _ := fs.ReadDir(fsys, FSName(dir)) // what cannot be listed has no states
	var paths []string
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext == ".hcl" || ext == ".sls" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	if paths == nil {
		paths = []string{dir}
	}
	widest := OwnerOnly
	for _, path := range paths {
		if info, err := fs.Stat(fsys, FSName(path)); err == nil {
			widest = max(widest, AudienceOf(info.Mode()))
		}
	}
	return widest
}

// privateFiles is what a Files knows of who may read what.
type privateFiles struct {
	mu sync.Mutex
	// states has the audience of the states in each directory, and dirs that of the directory itself.
	states, dirs map[string]Audience
	// read means that a function has read a private file.
	read atomic.Bool
}

// IsPrivate reports whether fewer may read the file at path than may read the states beside it, so
// that a tree which was checked out under a strict umask has no private files. dir is the module that
// names the file.
func (f *Files) IsPrivate(dir, path string) bool {
	if !isBelow(path, dir) {
		dir = f.RootDir
	}
	audience := f.audienceFrom(dir, path)
	// A link is no more open than what it leads to.
	const maxLinks = 8
	at := path
	for range maxLinks {
		target, err := fs.ReadLink(f.fsys, FSName(at))
		if err != nil {
			break
		}
		at = Abs(filepath.Dir(at), target)
		audience = min(audience, f.audienceFrom(dir, at))
	}
	if audience == Everyone {
		return false
	}
	// A file in another part of the machine has no states beside it.
	return topLevel(path) != topLevel(dir) || audience < f.statesAudience(dir)
}

// audienceFrom returns who may get to path and read it, of those who may get to dir.
func (f *Files) audienceFrom(dir, path string) Audience {
	audience := f.audience(path)
	for at := filepath.Dir(path); at != "/" && at != dir && !isBelow(dir, at); at = filepath.Dir(at) {
		if own := f.audience(at); own < audience && !f.isTemporary(at) {
			audience = own
		}
	}
	return audience
}

// isTemporary reports whether a directory lies right in one such as /tmp, and so is closed only by habit.
func (f *Files) isTemporary(dir string) bool {
	parent, err := fs.Stat(f.fsys, FSName(filepath.Dir(dir)))
	return err == nil && parent.Mode()&fs.ModeSticky != 0
}

// audience counts what does not exist as open to all.
func (f *Files) audience(path string) Audience {
	f.private.mu.Lock()
	audience, known := f.private.dirs[path]
	f.private.mu.Unlock()
	if known {
		return audience
	}
	info, err := fs.Stat(f.fsys, FSName(path))
	if err != nil {
		return Everyone
	}
	if info.IsDir() {
		f.private.mu.Lock()
		defer f.private.mu.Unlock()
		f.private.dirs[path] = AudienceOf(info.Mode())
	}
	return AudienceOf(info.Mode())
}

func isBelow(path, dir string) bool {
	return dir != "" && path != dir && strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// topLevel returns the first name in an absolute path.
func topLevel(path string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return name
}

func (f *Files) statesAudience(dir string) Audience {
	f.private.mu.Lock()
	defer f.private.mu.Unlock()
	audience, known := f.private.states[dir]
	if !known {
		audience = StatesAudience(f.fsys, dir)
		f.private.states[dir] = audience
	}
	return audience
}

// privateMark is on what is computed from the private file that it names. Only MarkingFunctions set it.
type privateMark string

// madeOf returns a value that a function has made of the file at path, with a mark if that is wanted.
func (f *Files) madeOf(in scopeKey, path string, v cty.Value) cty.Value {
	if !f.IsPrivate(in.dir, path) {
		return v
	}
	f.private.read.Store(true)
	if !in.marking {
		return v
	}
	return v.Mark(privateMark(path))
}

// HasReadPrivate reports whether any function has read a private file so far.
func (f *Files) HasReadPrivate() bool { return f.private.read.Load() }

// PrivateFileAmong returns the first, by name, of the private files that marks stand for, or "".
func PrivateFileAmong(marks cty.ValueMarks) (path string) {
	for mark := range marks {
		if file, ok := mark.(privateMark); ok && (path == "" || string(file) < path) {
			path = string(file)
		}
	}
	return path
}
