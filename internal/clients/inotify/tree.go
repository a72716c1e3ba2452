// Package inotify tells which paths may have changed. It follows a path by its name, as a program that
// opens it would: through links, into directories that are yet to be made, and across mounts.
package inotify

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const maxLinks = 40

// Change is what has happened to a path.
type Change int

// The changes.
const (
	// Written is a write to a file that is still open, so more may follow.
	Written Change = iota
	// Closed is the end of the writing.
	Closed
	// Attributes are a path's owner, mode, links and extended attributes.
	Attributes
	// Created is a new file, which is open for writing.
	Created
	// Replaced means that the name has gone, or stands for something else now.
	Replaced
)

// depth is how much a watch hears. Each includes the one before.
type depth int

const (
	unwatched depth = iota
	// names are the comings and goings in a directory.
	names
	// entries are all changes to what is in a directory.
	entries
	// writes are those to a file, by any of its names.
	writes
)

// kernel keeps the watches. Two paths of one inode get the same descriptor.
type kernel interface {
	add(path string, d depth) (descriptor int, err error)
	remove(descriptor int)
}

// place is a path with no link above it.
type place struct {
	parent   *place
	name     string
	children map[string]*place
	// users depend on what is there, and readers on its content too.
	users, readers map[int]struct{}

	descriptor int
	depth      depth
	// isWritten means that a writer has yet to close it.
	isWritten bool
}

// tree has all places that somebody depends on. Its caller has one use it at a time.
type tree struct {
	kernel  kernel
	root    *place
	watched map[int][]*place
	// tell is given each subscriber that a change concerns, and whether its file is still being written.
	tell func(subscriber int, unfinished bool)
	// isShort means that the kernel has run out of watches, so that only directories get one.
	isShort bool
	// failures has the directories that could not be watched.
	failures map[string]error
}

func newTree(k kernel, tell func(int, bool)) *tree {
	return &tree{kernel: k, root: &place{name: "/"}, watched: map[int][]*place{}, tell: tell, failures: map[string]error{}}
}

func (p *place) path() string {
	if p.parent == nil {
		return p.name
	}
	return filepath.Join(p.parent.path(), p.name)
}

func (p *place) child(name string) *place {
	if p.children == nil {
		p.children = map[string]*place{}
	}
	if p.children[name] == nil {
		p.children[name] = &place{parent: p, name: strings.Clone(name)}
	}
	return p.children[name]
}

func with(set map[int]struct{}, member int) map[int]struct{} {
	if set == nil {
		set = map[int]struct{}{}
	}
	set[member] = struct{}{}
	return set
}

// subscribe has each directory on the way watched before it looks into it, so that no change slips between.
func (t *tree) subscribe(subscriber int, path string, content bool) {
	at := t.root
	rest := strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		name := rest[0]
		rest = rest[1:]
		if name == ".." && at.parent != nil {
			at = at.parent
		}
		if name == "" || name == "." || name == ".." {
			continue
		}
		need := names
		if len(rest) == 0 {
			need = entries
		}
		if !t.watch(at, need) {
			break
		}
		next := at.child(name)
		target := next.linkTarget()
		if target == "" || links == maxLinks {
			at = next
			continue
		}
		links++
		next.users = with(next.users, subscriber)
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			at = t.root
		}
	}
	at.users = with(at.users, subscriber)
	if content {
		at.readers = with(at.readers, subscriber)
		t.watchContent(at)
	}
}

func (p *place) linkTarget() string {
	if p.depth != unwatched {
		return ""
	}
	target, _ := os.Readlink(p.path()) // it is no link, or is not there
	return target
}

func (t *tree) watchContent(p *place) {
	if p.depth >= entries {
		return
	}
	info, err := os.Lstat(p.path())
	switch {
	case err != nil:
	case info.IsDir():
		t.watch(p, entries)
	case info.Mode().IsRegular() && !t.isShort:
		t.watch(p, writes)
	}
}

// watch reports whether p is watched to the given depth.
func (t *tree) watch(p *place, d depth) bool {
	if p.depth >= d {
		return p.depth != writes || d == writes // a file has nothing in it
	}
	path := p.path()
	descriptor, err := t.kernel.add(path, d)
	if errors.Is(err, syscall.ENOSPC) && !t.isShort {
		t.giveUpFiles()
		if d == writes {
			return false
		}
		descriptor, err = t.kernel.add(path, d)
	}
	if err != nil {
		if d != writes && !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.ENOTDIR) {
			t.failures[path] = err
		}
		// What is below a directory that cannot be watched may still be.
		return t.failures[path] != nil
	}
	delete(t.failures, path)
	if p.depth == unwatched || p.descriptor != descriptor {
		t.unwatch(p)
		t.watched[descriptor] = append(t.watched[descriptor], p)
	}
	p.descriptor = descriptor
	p.depth = d
	return true
}

// giveUpFiles frees the watches of files. Their directories tell of all but a write that stays open, or goes by another name.
func (t *tree) giveUpFiles() {
	t.isShort = true
	t.root.walk(func(p *place) {
		if p.depth == writes {
			t.unwatch(p)
		}
	})
}

func (t *tree) unwatch(p *place) {
	if p.depth == unwatched {
		return
	}
	p.depth = unwatched
	t.watched[p.descriptor] = slices.DeleteFunc(t.watched[p.descriptor], func(other *place) bool { return other == p })
	if len(t.watched[p.descriptor]) == 0 {
		delete(t.watched, p.descriptor)
		t.kernel.remove(p.descriptor)
	}
}

func (p *place) walk(visit func(*place)) {
	visit(p)
	for _, child := range p.children {
		child.walk(visit)
	}
}

func (t *tree) tellAll(subscribers map[int]struct{}, unfinished bool) {
	for subscriber := range subscribers {
		t.tell(subscriber, unfinished)
	}
}

// drop tells all who depend on p or on anything below it, and forgets them. They subscribe again as they look.
func (t *tree) drop(p *place) {
	p.walk(func(below *place) {
		t.tellAll(below.users, false)
		t.unwatch(below)
	})
	if p.parent == nil {
		t.root = &place{name: "/"}
	} else if p.parent.children[p.name] == p {
		delete(p.parent.children, p.name)
	}
}

// dropPath is drop for a path without links.
func (t *tree) dropPath(path string) {
	at := t.root
	for name := range strings.SplitSeq(path, "/") {
		if name != "" && at != nil {
			at = at.children[name]
		}
	}
	if at != nil {
		t.drop(at)
	}
}

// handle takes an event of a watch: for an entry of a directory, or with no name for the watched thing itself.
func (t *tree) handle(descriptor int, name string, change Change) {
	for _, p := range slices.Clone(t.watched[descriptor]) {
		if name == "" {
			t.change(p, change)
			continue
		}
		if change == Created || change == Replaced {
			t.tellAll(p.readers, false)
		}
		if entry := p.children[name]; entry != nil {
			t.change(entry, change)
		}
	}
}

func (t *tree) change(p *place, change Change) {
	switch change {
	case Written:
		p.isWritten = true
		t.tellAll(p.readers, true)
	case Closed:
		// A file that has a watch of its own is known not to have been written, if it was only opened for that.
		if p.isWritten {
			t.tellAll(p.users, false)
		} else if p.depth != writes {
			t.tellAll(p.readers, false)
		}
		p.isWritten = false
	case Attributes:
		t.tellAll(p.users, p.isWritten)
	case Created:
		if p.children == nil && p.depth == unwatched && isPlainFile(p.path()) {
			p.isWritten = true
			t.tellAll(p.users, true)
			return
		}
		t.drop(p)
	case Replaced:
		if p.readers != nil && p.children == nil { // it stays, to tell when an editor's new file is whole
			p.isWritten = false
			t.unwatch(p)
			t.tellAll(p.users, false)
			return
		}
		t.drop(p)
	}
}

func isPlainFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}
