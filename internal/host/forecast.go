package host

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// ErrPending is wrapped by the error for reading a file whose content a plan cannot know, such as
// one that an earlier resource is yet to download.
var ErrPending = errors.New("its content is not known before apply")

// Forecast is the machine as the changes that a plan has listed so far would leave it. A Reader that
// has one answers every question about paths and accounts from it, so a type or a guard sees the
// earlier changes without knowing that it is in a plan. Programs still see the machine as it is.
//
// The zero Forecast has no changes, and so has a nil one. It is safe for concurrent use.
type Forecast struct {
	mu sync.Mutex
	// paths are filed under their real names, without links. children lists those in each directory.
	paths    map[string]*forecastPath
	children map[string][]string
	// links caches the targets of the machine's own links, with "" for a path that is no link.
	links map[string]string
	// changedBy names who last changes the content of a path, or anything below it. doubts names who
	// may or may not make or remove a path.
	changedBy, doubts map[string]string

	removedUsers, removedGroups, unmounted []string
}

// Planned is what a change would leave at a path.
type Planned struct {
	// By names who makes the change.
	By string
	// Kind is "" if something will be there, and nothing more is known.
	Kind   Kind
	Target string
	Attrs  Attrs
	// Content is nil if it is not known. With AttrsOnly the content stays as it is.
	Content   *Content
	AttrsOnly bool
}

type forecastPath struct {
	// info has no Kind if it is only known that something will be there.
	info Info
	// content is nil for a file that keeps what it holds on the disk.
	content *Content
	// replaced means that nothing which is on the disk at or below the path will be left.
	replaced bool
	// filledBy names who brings things below the path that a plan cannot list, as an archive does.
	filledBy string
}

func (f *Forecast) begin() {
	if f.paths == nil {
		f.paths = map[string]*forecastPath{}
		f.children = map[string][]string{}
		f.links = map[string]string{}
		f.changedBy = map[string]string{}
		f.doubts = map[string]string{}
	}
}

// Doubt records that only apply can tell whether by makes or removes a path.
func (f *Forecast) Doubt(path, by string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.begin()
	f.doubts[f.walk(path, false).path] = by
}

// Expect adds a change to the forecast. Missing directories above the path are taken to be made with it.
func (f *Forecast) Expect(path string, change Planned) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.begin()
	path = f.walk(path, false).path
	f.expect(path, change)
	delete(f.doubts, path)
	for ; !change.AttrsOnly && path != "/"; path = filepath.Dir(path) {
		f.changedBy[path] = change.By
	}
}

func (f *Forecast) expect(path string, change Planned) {
	old := f.paths[path]
	before := f.infoAt(path)
	if change.Kind == "" && old != nil && before.Exists() {
		return
	}
	next := &forecastPath{info: infoAfter(before, change), replaced: old != nil && old.replaced}
	switch {
	case change.Kind == "":
		next.filledBy = change.By
	case change.AttrsOnly && old != nil:
		next.content = old.content
	case change.AttrsOnly:
	case change.Kind == File:
		next.content = cmp.Or(change.Content, pendingContent(path))
		next.info.Size = next.content.Size
	}
	staysADirectory := change.Kind == Directory && before.Kind == Directory
	if old != nil && change.Kind == Directory {
		next.filledBy = old.filledBy
	}
	if change.Kind != "" && !change.AttrsOnly && !staysADirectory {
		next.replaced = true
		f.forgetBelow(path)
	}
	parent := filepath.Dir(path)
	if change.Kind != Absent && change.Kind != "" && !f.infoAt(parent).Exists() {
		f.expect(parent, Planned{Kind: Directory})
	}
	if old == nil {
		f.children[parent] = append(f.children[parent], filepath.Base(path))
	}
	f.paths[path] = next
}

// infoAt describes a path by its real name. It has no Kind if that is not known.
func (f *Forecast) infoAt(path string) Info {
	p := f.paths[path]
	if p != nil && p.info.Kind != "" {
		return p.info
	}
	info := Info{Kind: Absent}
	if !f.hides(path) {
		info, _ = statOnDisk(path) // what cannot be seen is of no known kind
	}
	if p != nil && !info.Exists() {
		return p.info
	}
	return info
}

func (f *Forecast) forgetBelow(dir string) {
	for _, name := range f.children[dir] {
		path := filepath.Join(dir, name)
		f.forgetBelow(path)
		delete(f.paths, path)
	}
	delete(f.children, dir)
}

// infoAfter works out the owner and mode as a Writer would.
func infoAfter(before Info, change Planned) Info {
	if change.Kind == "" || change.Kind == Absent {
		return Info{Kind: change.Kind}
	}
	info := before
	if before.Kind != change.Kind {
		info = Info{Kind: change.Kind, UID: os.Geteuid(), GID: os.Getegid(), Mode: DefaultFileMode}
		if change.Kind == Directory {
			info.Mode = DefaultDirMode
		}
	}
	attrs := change.Attrs.over(info)
	info.UID = *attrs.UID
	info.GID = *attrs.GID
	info.Mode = *attrs.Mode
	info.Changed = time.Now().UnixNano()
	if !change.AttrsOnly {
		info.Target = change.Target
	}
	return info
}

func pendingContent(path string) *Content {
	return &Content{Size: -1, Open: func() (io.ReadCloser, error) {
		return nil, &fs.PathError{Op: "read", Path: path, Err: ErrPending}
	}}
}

// RemoveUser records that a user will be gone.
func (f *Forecast) RemoveUser(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.removedUsers = append(f.removedUsers, name)
}

// Unmount records that by takes away what is mounted on a path.
func (f *Forecast) Unmount(path, by string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.begin()
	path = f.walk(path, false).path
	f.unmounted = append(f.unmounted, path)
	f.changedBy[path] = by
}

func (f *Forecast) isUnmounted(path string) bool {
	if f == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.unmounted, path)
}

// RemoveGroup records that a group will be gone.
func (f *Forecast) RemoveGroup(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.removedGroups = append(f.removedGroups, name)
}
