package job

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
)

const (
	// A file's content is kept if it is no larger than maxPinnedFile, as long as all fit in maxPinned. Of
	// any other, a change is noticed and refused.
	maxPinnedFile = 1 << 20
	maxPinned     = 12 << 20
)

// pinnedFiles is the file system that states are read from. It remembers each answer, and once it is
// frozen it gives the same again, so that an edit of the states is not taken up piecemeal.
type pinnedFiles struct {
	disk fs.FS

	mu sync.Mutex
	// isLive is nil until it is frozen. It is true for the absolute paths that are still read from the disk.
	isLive   func(path string) bool
	infos    map[string]answer[fs.FileInfo]
	ownInfos map[string]answer[fs.FileInfo]
	links    map[string]answer[string]
	listings map[string]answer[[]fs.DirEntry]
	contents map[string][]byte
	size     int
}

type answer[T any] struct {
	value T
	err   error
}

var _ interface {
	fs.StatFS
	fs.ReadDirFS
	fs.ReadLinkFS
} = (*pinnedFiles)(nil)

func newPinnedFiles(disk fs.FS) *pinnedFiles {
	return &pinnedFiles{
		disk: disk, infos: map[string]answer[fs.FileInfo]{}, ownInfos: map[string]answer[fs.FileInfo]{},
		links: map[string]answer[string]{}, listings: map[string]answer[[]fs.DirEntry]{}, contents: map[string][]byte{},
	}
}

func (p *pinnedFiles) freeze(isLive func(path string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isLive = isLive
}

// isPinned reports whether an earlier answer about a name stands. The caller holds the lock.
func (p *pinnedFiles) isPinned(name string) bool { return p.isLive != nil && !p.isLive("/"+name) }

func remember[T any](p *pinnedFiles, answers map[string]answer[T], name string, ask func(fs.FS, string) (T, error)) (T, error) {
	p.mu.Lock()
	a, known := answers[name]
	known = known && p.isPinned(name)
	p.mu.Unlock()
	if !known {
		a.value, a.err = ask(p.disk, name)
		p.mu.Lock()
		answers[name] = a
		p.mu.Unlock()
	}
	return a.value, a.err
}

func (p *pinnedFiles) Stat(name string) (fs.FileInfo, error) {
	return remember(p, p.infos, name, fs.Stat)
}

func (p *pinnedFiles) Lstat(name string) (fs.FileInfo, error) {
	return remember(p, p.ownInfos, name, fs.Lstat)
}

func (p *pinnedFiles) ReadLink(name string) (string, error) {
	return remember(p, p.links, name, fs.ReadLink)
}

func (p *pinnedFiles) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := remember(p, p.listings, name, fs.ReadDir)
	return slices.Clone(entries), err
}

func (p *pinnedFiles) Open(name string) (fs.File, error) {
	p.mu.Lock()
	pinned := p.isPinned(name)
	was := p.infos[name].value
	content, kept := p.contents[name]
	p.mu.Unlock()
	if pinned && kept && was != nil {
		return memoryFile{Reader: bytes.NewReader(content), info: was}, nil
	}
	file, err := p.disk.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return file, nil // its reader meets the error
	}
	if pinned && was != nil && !isSameVersion(was, info) {
		_ = file.Close()
		return nil, fmt.Errorf("/%s has changed since the last full run, and no copy was kept; the next full run takes it up", name)
	}
	if !p.makeRoom(name, info) {
		return file, nil
	}
	defer file.Close()
	content, err = io.ReadAll(io.LimitReader(file, info.Size()))
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size += len(content) - len(p.contents[name])
	p.contents[name] = content
	return memoryFile{Reader: bytes.NewReader(content), info: info}, nil
}

// makeRoom notes a file that has been opened, drops any older copy, and reports whether to keep this one.
func (p *pinnedFiles) makeRoom(name string, info fs.FileInfo) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.infos[name] = answer[fs.FileInfo]{value: info}
	p.size -= len(p.contents[name])
	delete(p.contents, name)
	if top, _, _ := strings.Cut(name, "/"); top == "proc" || top == "sys" { // their sizes mean nothing
		return false
	}
	return path.Ext(name) == ".hcl" || (info.Size() <= maxPinnedFile && p.size+int(info.Size()) <= maxPinned)
}

func isSameVersion(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// files returns the absolute paths of the regular files that have been looked at.
func (p *pinnedFiles) files() (paths []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name := range p.infos {
		if info := p.infos[name].value; info != nil && info.Mode().IsRegular() {
			paths = append(paths, "/"+name)
		}
	}
	return paths
}

type memoryFile struct {
	*bytes.Reader
	info fs.FileInfo
}

func (f memoryFile) Stat() (fs.FileInfo, error) { return f.info, nil }

func (memoryFile) Close() error { return nil }
