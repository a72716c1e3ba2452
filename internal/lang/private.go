package lang

import (
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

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
	// texts has what functions have read from private files, each with its file.
	texts map[string]string
}

// IsPrivate reports whether fewer may read the file at path than may read the states beside it, so
// that a tree which was checked out under a strict umask has no private files. dir is the module that
// names the file. top is path, or the directory above it that the module names.
func (f *Files) IsPrivate(dir, top, path string) bool {
	if !isBelow(path, dir) {
		dir = f.RootDir
	}
	above := filepath.Dir(top)
	if isBelow(path, dir) {
		above = dir
	}
	audience := Everyone
	for at := path; isBelow(at, above); at = filepath.Dir(at) {
		audience = min(audience, f.audience(at))
	}
	if audience == Everyone {
		return false
	}
	// A file in another part of the machine has no states beside it.
	return topLevel(path) != topLevel(dir) || audience < f.statesAudience(dir)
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

// noteIfPrivate remembers the text that a function of the module in dir has made of a file, if that is private.
func (f *Files) noteIfPrivate(dir, path, text string) {
	text = strings.TrimSpace(text)
	if text == "" || !f.IsPrivate(dir, path, path) {
		return
	}
	f.private.mu.Lock()
	defer f.private.mu.Unlock()
	f.private.texts[text] = path
}

// PrivateFileIn returns a private file whose text, as a function has read it, is in an unmarked value, or "".
func (f *Files) PrivateFileIn(v cty.Value) string {
	f.private.mu.Lock()
	defer f.private.mu.Unlock()
	if len(f.private.texts) == 0 {
		return ""
	}
	for _, leaf := range cty.DeepValues(v) {
		text, _ := leafText(leaf)
		if path, whole := f.private.texts[strings.TrimSpace(text)]; whole {
			return path
		}
		for private, path := range f.private.texts {
			if len(private) >= minDerived && strings.Contains(text, private) {
				return path
			}
		}
	}
	return ""
}
