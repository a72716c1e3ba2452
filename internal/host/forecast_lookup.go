package host

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// sighting is the answer to a lookup.
type sighting struct {
	// path is the real name. The disk is to be asked by diskPath, which is the name as it was given
	// unless a planned link has changed where that leads.
	path, diskPath string
	// planned is nil if no change is to this very path. hidden means that the disk no longer counts.
	planned *forecastPath
	hidden  bool
	// via is the last planned link on the way, or else what hides the path.
	via string
	// loops means that the links on the way lead in a circle.
	loops bool
}

// described returns what is at the path, if the forecast and not the disk has the answer.
func (s sighting) described() (Info, bool) {
	if s.planned != nil && s.planned.info.Kind != "" {
		return s.planned.info, true
	}
	return Info{Kind: Absent}, s.hidden
}

// lookUp is the one way into the forecast. It follows the links on the way to path, planned or real,
// and with follow the last one too.
func (f *Forecast) lookUp(path string, follow bool) sighting {
	if f == nil || !filepath.IsAbs(path) {
		return sighting{path: path, diskPath: path}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.paths == nil {
		return sighting{path: path, diskPath: path}
	}
	return f.walk(path, follow)
}

func (f *Forecast) walk(path string, follow bool) sighting {
	at := "/"
	names := strings.Split(filepath.Clean(path), "/")
	via := ""
	links := 0
	for len(names) > 0 {
		next := filepath.Join(at, names[0])
		names = names[1:]
		target, planned := f.linkTarget(next)
		if target == "" || (len(names) == 0 && !follow) || links == maxLinks {
			at = next
			continue
		}
		links++
		if planned {
			via = next
		}
		names = append(strings.Split(target, "/"), names...)
		if filepath.IsAbs(target) {
			at = "/"
		}
	}
	hider := f.hider(at)
	s := sighting{path: at, diskPath: path, planned: f.paths[at], hidden: hider != "", via: cmp.Or(via, hider), loops: links == maxLinks}
	if via != "" {
		s.diskPath = at
	}
	return s
}

// linkTarget returns "" for a path that is no link.
func (f *Forecast) linkTarget(path string) (target string, planned bool) {
	if p := f.paths[path]; p != nil && p.info.Kind != "" {
		return p.info.Target, true
	}
	if f.hides(path) {
		return "", false
	}
	target, seen := f.links[path]
	if !seen {
		target, _ = os.Readlink(path) // what cannot be read is left for the real call to report
		f.links[path] = target
	}
	return target, false
}

// hider returns the nearest path, from path upwards, that has been replaced, or "".
func (f *Forecast) hider(path string) string {
	for ; path != "/"; path = filepath.Dir(path) {
		if p := f.paths[path]; p != nil && p.replaced {
			return path
		}
	}
	return ""
}

func (f *Forecast) hides(path string) bool { return f.hider(path) != "" }

// RealNames returns the name of path without links on the way, and if it is itself a link, also that of
// what it leads to. Neither need exist. Each link on the machine is read only once.
func (f *Forecast) RealNames(path string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.begin()
	own := f.walk(path, false).path
	if target, _ := f.linkTarget(own); target != "" {
		return []string{own, f.walk(own, true).path}
	}
	return []string{own}
}

// Prospect is what a plan has in store for a path, beyond what a Reader can tell of it.
type Prospect struct {
	// Supplied means that a change brings the path, or alters it and leaves it there.
	Supplied bool
	// ChangedBy names who changes its content or anything below it, if anyone does.
	ChangedBy string
	// DependsOn names who may or may not make or remove it, if anyone does.
	DependsOn string
}

// Prospect looks a path up, through any links.
func (f *Forecast) Prospect(path string) Prospect {
	seen := f.lookUp(path, true)
	f.mu.Lock()
	defer f.mu.Unlock()
	p := Prospect{ChangedBy: cmp.Or(f.changedBy[seen.path], f.changedBy[seen.via])}
	if seen.planned != nil || seen.via != "" {
		p.Supplied = f.infoAt(seen.path).Exists()
	}
	for at := seen.path; p.DependsOn == "" && at != filepath.Dir(at); at = filepath.Dir(at) {
		p.DependsOn = f.doubts[at]
	}
	if p.DependsOn == "" && seen.planned == nil {
		p.DependsOn = f.filler(seen.path)
	}
	return p
}

// filler names who brings things that a plan cannot list into a directory above path, or "".
func (f *Forecast) filler(path string) string {
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if p := f.paths[dir]; p != nil && p.filledBy != "" {
			return p.filledBy
		}
	}
	return ""
}

// user returns u, or nil if it will be gone.
func (f *Forecast) user(u *User) *User {
	if f == nil || u == nil {
		return u
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.Contains(f.removedUsers, u.Name) {
		return nil
	}
	return u
}

// group returns g, or nil if it will be gone.
func (f *Forecast) group(g *Group) *Group {
	if f == nil || g == nil {
		return g
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.Contains(f.removedGroups, g.Name) {
		return nil
	}
	return g
}

// list returns the names that a directory will have, given those on the disk.
func (f *Forecast) list(dir string, onDisk []string) []string {
	if f == nil {
		return onDisk
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.children[dir] == nil {
		return onDisk
	}
	names := slices.DeleteFunc(slices.Concat(onDisk, f.children[dir]), func(name string) bool {
		p := f.paths[filepath.Join(dir, name)]
		return p != nil && p.info.Kind == Absent
	})
	slices.Sort(names)
	return slices.Compact(names)
}

// notThere is the error that the kernel would give for a path that is not of the wanted kind.
func notThere(path string, found Info) error {
	switch found.Kind {
	case Absent:
		return &fs.PathError{Op: "open", Path: path, Err: unix.ENOENT}
	case Directory:
		return &fs.PathError{Op: "read", Path: path, Err: unix.EISDIR}
	}
	return &fs.PathError{Op: "open", Path: path, Err: unix.ENOTDIR}
}
