package inotify

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const mountTable = "/proc/self/mountinfo"

// Watcher follows paths for its subscribers, which are numbers. It is safe for concurrent use.
type Watcher struct {
	mu   sync.Mutex
	tree *tree
	// mounts has the mount point of each line of the mount table.
	mounts     map[string]string
	overflowed func()

	events descriptor
	// table becomes ready when the mounts change, and stop when the other end of its pipe is closed.
	table int
	stop  [2]int
	ended chan struct{}
}

// New starts a Watcher. tell is called for each subscriber that a change concerns, with whether a file is
// still being written. If the kernel has lost events, overflowed is called and every subscriber is told. Neither may
// call the Watcher. A subscriber that was told must subscribe again.
func New(tell func(subscriber int, unfinished bool), overflowed func()) (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if errors.Is(err, unix.EMFILE) {
		return nil, fmt.Errorf("start inotify: %w; raise the sysctl fs.inotify.max_user_instances", err)
	} else if err != nil {
		return nil, fmt.Errorf("start inotify: %w", err)
	}
	w := &Watcher{events: descriptor(fd), overflowed: overflowed, ended: make(chan struct{})}
	if err := unix.Pipe2(w.stop[:], unix.O_CLOEXEC); err != nil {
		return nil, errors.Join(os.NewSyscallError("pipe", err), unix.Close(fd))
	}
	w.tree = newTree(w.events, tell)
	w.table, _ = unix.Open(mountTable, unix.O_RDONLY|unix.O_CLOEXEC, 0) // without /proc it is -1, which poll passes over
	w.mounts = readMounts()
	go w.listen()
	return w, nil
}

// Subscribe has a subscriber told when what is at an absolute path changes, or with content what that holds.
func (w *Watcher) Subscribe(subscriber int, path string, content bool) {
	if top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/"); top == "proc" || top == "sys" || !strings.HasPrefix(path, "/") {
		return // the kernel's own files have no events
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tree.subscribe(subscriber, path, content)
}

// Unwatched returns the directories that could not be watched, each with the reason.
func (w *Watcher) Unwatched() map[string]error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.tree.failures)
}

// IsShort reports whether the kernel has run out of watches, so that files have none of their own.
func (w *Watcher) IsShort() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tree.isShort
}

// Close ends all watches. Nobody is told anything once it has returned.
func (w *Watcher) Close() {
	_ = unix.Close(w.stop[1])
	<-w.ended
	for _, fd := range []int{w.stop[0], w.table, int(w.events)} {
		_ = unix.Close(fd) // nothing was written to them
	}
}

func (w *Watcher) listen() {
	defer close(w.ended)
	buffer := make([]byte, 64<<10)
	for {
		ready := []unix.PollFd{{Fd: int32(w.stop[0])}, {Fd: int32(w.events), Events: unix.POLLIN}, {Fd: int32(w.table), Events: unix.POLLPRI}}
		_, _ = unix.Poll(ready, -1) // after a signal, nothing is ready
		if ready[0].Revents != 0 {
			return
		}
		if ready[1].Revents != 0 {
			n, _ := unix.Read(int(w.events), buffer) // likewise
			w.dispatch(buffer[:max(n, 0)])
		}
		if ready[2].Revents != 0 {
			w.compareMounts()
		}
	}
}

// dispatch takes a sequence of struct inotify_event: a descriptor, a mask, a cookie, and a name after its length.
func (w *Watcher) dispatch(events []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(events) >= unix.SizeofInotifyEvent {
		watch := int(int32(binary.NativeEndian.Uint32(events)))
		mask := binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
		name := unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end])
		events = events[end:]
		if mask&unix.IN_Q_OVERFLOW != 0 {
			w.overflowed()
			w.tree.drop(w.tree.root)
			continue
		}
		w.tree.handle(watch, name, changeOf(mask))
	}
}

func changeOf(mask uint32) Change {
	switch {
	case mask&unix.IN_MODIFY != 0:
		return Written
	case mask&unix.IN_CLOSE_WRITE != 0:
		return Closed
	case mask&unix.IN_ATTRIB != 0:
		return Attributes
	case mask&unix.IN_CREATE != 0:
		return Created
	}
	return Replaced
}

// compareMounts drops what lies below each mount that has come, gone or changed. inotify says nothing of one that hides a path.
func (w *Watcher) compareMounts() {
	now := readMounts()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, pair := range [][2]map[string]string{{w.mounts, now}, {now, w.mounts}} {
		for line, point := range pair[0] {
			if pair[1][line] == "" {
				w.tree.dropPath(point)
			}
		}
	}
	w.mounts = now
}

func readMounts() map[string]string {
	table, _ := os.ReadFile(mountTable) // without it, no mount is noticed
	mounts := map[string]string{}
	for line := range strings.Lines(string(table)) {
		const mountPoint = 4
		if fields := strings.Fields(line); len(fields) > mountPoint {
			// A space or a backslash in it is an octal escape.
			mounts[line], _ = strconv.Unquote(`"` + strings.ReplaceAll(fields[mountPoint], `"`, `\"`) + `"`)
		}
	}
	maps.DeleteFunc(mounts, func(_, point string) bool { return point == "" })
	return mounts
}

// descriptor is an inotify instance. It implements kernel.
type descriptor int

func (fd descriptor) add(path string, d depth) (int, error) {
	const (
		always = unix.IN_MASK_ADD | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK
		naming = unix.IN_ONLYDIR | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	)
	mask := uint32(naming)
	switch d {
	case entries:
		mask = naming | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE
	case writes:
		mask = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE
	}
	return unix.InotifyAddWatch(int(fd), path, mask|always)
}

func (fd descriptor) remove(watch int) {
	_, _ = unix.InotifyRmWatch(int(fd), uint32(watch)) // the kernel has removed that of a deleted file
}
