package bundle

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// A Bundle is also an fs.FS, rooted at /, that has only what travels, or will if it is named: states
// that load from it will load on the target.

// has reports whether a path travels or may, itself or behind a link.
func (b *Bundle) has(path string) bool {
	at, ours := b.resolve(path)
	_, isOptional := b.optional[at]
	return ours && (b.entries[at] != nil || isOptional)
}

// resolve follows the links that travel. A path is not ours if one of them leads to the target's own files.
func (b *Bundle) resolve(path string) (resolved string, ours bool) {
	const maxLinks = 40
	for range maxLinks {
		e, at := b.nearest(path)
		if e == nil || e.Kind != host.Symlink {
			return path, true
		}
		if filepath.IsAbs(e.Target) {
			break
		}
		path = filepath.Join(filepath.Dir(at), e.Target, strings.TrimPrefix(path, at))
	}
	return "", false
}

// nearest returns the entry of a path, or else of the nearest directory above it that has one.
func (b *Bundle) nearest(path string) (*Entry, string) {
	if e := b.entries[path]; e != nil {
		return e, path
	}
	for dir := range resource.Ancestors(path) {
		if e := b.entries[dir]; e != nil {
			return e, dir
		}
	}
	return nil, ""
}

// Elsewhere reports whether a path is the target's own, rather than among the states.
func (b *Bundle) Elsewhere(path string) bool {
	return !slices.ContainsFunc(b.roots, func(root string) bool { return lang.Within(filepath.Clean(path), root) })
}

// Open implements fs.FS.
func (b *Bundle) Open(name string) (fs.File, error) {
	if _, err := b.Stat(name); err != nil {
		return nil, err
	}
	return b.disk.Open(name)
}

// Stat implements fs.StatFS.
func (b *Bundle) Stat(name string) (fs.FileInfo, error) {
	info, err := fs.Stat(b.disk, name)
	if err == nil && !b.has(filepath.Join("/", name)) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: leftOutError{}}
	}
	return info, err
}

// ReadDir implements fs.ReadDirFS.
func (b *Bundle) ReadDir(name string) ([]fs.DirEntry, error) {
	if _, err := b.Stat(name); err != nil {
		return nil, err
	}
	children, err := fs.ReadDir(b.disk, name)
	return slices.DeleteFunc(children, func(child fs.DirEntry) bool {
		path := filepath.Join("/", name, child.Name())
		return b.entries[path] == nil && !b.has(path)
	}), err
}

// ReadLink implements fs.ReadLinkFS.
func (b *Bundle) ReadLink(name string) (string, error) { return fs.ReadLink(b.disk, name) }

// Lstat implements fs.ReadLinkFS.
func (b *Bundle) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(b.disk, name) }

// leftOutError is a file that is here, and will not exist there.
type leftOutError struct{}

func (leftOutError) Error() string {
	return "it is not sent to the hosts, since it is private, is ignored, holds values, or lies outside the states and their modules"
}

func (leftOutError) Is(target error) bool { return target == fs.ErrNotExist }
