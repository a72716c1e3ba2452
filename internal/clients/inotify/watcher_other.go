//go:build !linux

package inotify

import "errors"

// Watcher is for Linux only.
type Watcher struct{}

// New is for Linux only.
func New(func(subscriber int, unfinished bool), func()) (*Watcher, error) {
	return nil, errors.New("only Linux has inotify")
}

// Subscribe is for Linux only.
func (*Watcher) Subscribe(int, string, bool) {}

// Unwatched is for Linux only.
func (*Watcher) Unwatched() map[string]error { return nil }

// IsShort is for Linux only.
func (*Watcher) IsShort() bool { return false }

// Close is for Linux only.
func (*Watcher) Close() {}
