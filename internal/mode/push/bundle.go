package push

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

const (
	// largeFile is the size from which a target keeps a file, so that it is sent only once.
	largeFile  = 256 << 10
	maxEntries = 100_000
)

// backupName matches an editor's copy of a file, with that file's name as its one group that is not empty.
var backupName = lazy.Regexp(`^(?:(.+)(?:~|\.bak|\.orig|\.draft)|\.(.+)\.sw[a-p]|#(.+)#)$`)

// entry is a path that travels.
type entry struct {
	// Path is where it goes, below the target's directory of states.
	Path       string    `json:"path"`
	Kind       host.Kind `json:"kind"`
	Executable bool      `json:"executable,omitempty"`
	Target     string    `json:"target,omitempty"`
	Size       int64     `json:"size,omitempty"`
	// SHA256 is set for a large file. The bytes of the others follow the request.
	SHA256 string `json:"sha256,omitempty"`

	local string
	data  []byte
}

// bundle is the files that travel.
type bundle struct {
	disk    fs.FS
	entries map[string]*entry // by their path here
	// roots are the directories that travel whole, but for lone, which is that of a lone file of
	// states. bases are the other directories that something travels from.
	roots, bases []string
	lone         string
	// checkouts are the tops of fetched states.
	checkouts []string
	// private are the real paths of files that are not for every host to see.
	private []string
	// withheld are likewise those of directories.
	withheld []string
	// base is the directory here that stands for the target's "states".
	base   string
	sorted []*entry
}

func newBundle(private []string) *bundle {
	b := &bundle{disk: os.DirFS("/"), entries: map[string]*entry{}}
	for _, path := range private {
		path, _ = filepath.Abs(path) // one that cannot be found cannot be sent
		if real, err := filepath.EvalSymlinks(path); err == nil {
			b.private = append(b.private, real)
		}
	}
	return b
}

func within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// addStates adds the root module. A lone file may lie in a home directory, so of its neighbours only
// those go that it names.
func (b *bundle) addStates(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	rules := ignores{}.with(path, "/inventory/\n/inventories/\n/inventory.*\n/roster\n")
	if info.IsDir() {
		return b.addRoot(path, rules)
	}
	dir := filepath.Dir(path)
	text, readErr := os.ReadFile(path)
	neighbours, listErr := os.ReadDir(dir)
	rules, err = rules.read(dir)
	err = errors.Join(err, readErr, listErr)
	b.lone = dir
	b.roots = append(b.roots, dir)
	b.entries[dir] = &entry{Kind: host.Directory, local: dir}
	for _, neighbour := range neighbours {
		if name := neighbour.Name(); err == nil && (name == filepath.Base(path) || namesPath(string(text), name)) {
			err = b.add(filepath.Join(dir, name), neighbour.Type(), rules)
		}
	}
	return err
}

// namesPath reports whether a text has a relative path that starts with name.
func namesPath(text, name string) bool {
	return slices.ContainsFunc([]string{`"`, "./", "}/"}, func(before string) bool {
		return slices.ContainsFunc([]string{`"`, "/", " ", "\n", "\r"}, func(after string) bool { return strings.Contains(text, before+name+after) })
	})
}

// addModule adds a module's directory, unless it lies within what travels already.
func (b *bundle) addModule(path string) error {
	if _, err := os.Stat(path); err != nil || b.has(path) || slices.ContainsFunc(b.roots, func(root string) bool { return within(path, root) && b.leftOut(path, root) }) {
		return nil //nolint:nilerr // the loader says what is wrong with it
	}
	return b.addRoot(path, nil)
}

// leftOut reports whether the ignore files from root down keep path from travelling.
func (b *bundle) leftOut(path, root string) bool {
	var rules ignores
	at := root
	for name := range strings.SplitSeq(strings.TrimPrefix(path, root+"/"), "/") {
		rules, _ = rules.read(at) // it has been read before
		at = filepath.Join(at, name)
		if rules.match(at, true) {
			return true
		}
	}
	return false
}

func (b *bundle) addRoot(path string, rules ignores) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		b.roots = append(b.roots, path)
	} else {
		b.bases = append(b.bases, filepath.Dir(path))
	}
	return b.add(path, info.Mode().Type(), rules)
}

func (b *bundle) add(path string, kind fs.FileMode, rules ignores) (err error) {
	if b.entries[path] != nil || filepath.Base(path) == ".git" || rules.match(path, kind.IsDir()) || (!kind.IsDir() && b.isPrivate(path)) || b.isWithheld(path) {
		return nil
	}
	if len(b.entries) >= maxEntries {
		return fmt.Errorf("the states have more than %d files, the last of them %s; list what need not travel in %s", maxEntries, path, ignoreFile)
	}
	e := &entry{local: path}
	switch kind {
	case fs.ModeDir:
		b.entries[path] = e
		e.Kind = host.Directory
		return b.addChildren(path, rules)
	case fs.ModeSymlink:
		e.Target, err = os.Readlink(path)
		if err != nil {
			return err
		}
		b.entries[path] = e
		e.Kind = host.Symlink
		return b.follow(e, rules)
	case 0:
		b.entries[path] = e
		e.Kind = host.File
		return e.read()
	}
	return nil // a socket or a pipe is no state
}

func (b *bundle) isPrivate(path string) bool {
	if match := backupName().FindStringSubmatch(filepath.Base(path)); match != nil && b.isPrivate(filepath.Join(filepath.Dir(path), strings.Join(match[1:], ""))) {
		return true
	}
	return slices.ContainsFunc(b.private, func(private string) bool {
		if filepath.Base(private) != filepath.Base(path) {
			return false
		}
		real, _ := filepath.EvalSymlinks(path) // one that leads nowhere is not it
		return real == private
	})
}

func (b *bundle) isWithheld(path string) bool {
	return slices.ContainsFunc(b.withheld, func(dir string) bool {
		real, _ := filepath.EvalSymlinks(path) // one that leads nowhere is not in it
		return real != "" && within(real, dir)
	})
}

func (b *bundle) addChildren(dir string, rules ignores) error {
	children, err := os.ReadDir(dir)
	if err == nil && slices.ContainsFunc(children, func(child fs.DirEntry) bool { return child.Name() == ignoreFile }) {
		rules, err = rules.read(dir)
	}
	for _, child := range children {
		if err == nil {
			err = b.add(filepath.Join(dir, child.Name()), child.Type(), rules)
		}
	}
	return err
}

// follow sends what a relative link leads to along with it. An absolute one is about the target's files.
func (b *bundle) follow(link *entry, rules ignores) error {
	to := filepath.Join(filepath.Dir(link.local), link.Target)
	info, err := os.Lstat(to)
	if filepath.IsAbs(link.Target) || err != nil || slices.Contains(strings.Split(to, "/"), ".git") ||
		slices.ContainsFunc(b.roots, func(root string) bool { return (within(to, root) && root != b.lone) || within(root, to) }) {
		return nil //nolint:nilerr // one that dangles travels as it is
	}
	// A link in someone else's repository must not send our own files to the hosts.
	if top := b.checkoutOf(link.local); top != "" && !within(to, top) {
		return nil
	}
	b.bases = append(b.bases, filepath.Dir(to))
	return b.add(to, info.Mode().Type(), rules)
}

func (e *entry) read() error {
	f, err := os.Open(e.local)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// Small ones are read now, so that an edit during a long push does not reach only its last hosts.
	e.Executable = info.Mode()&0o111 != 0
	if info.Size() < largeFile || strings.HasSuffix(e.local, ".hcl") {
		e.data, err = io.ReadAll(f)
		e.Size = int64(len(e.data))
		return err
	}
	hash := sha256.New()
	e.Size, err = io.Copy(hash, f)
	e.SHA256 = fmt.Sprintf("%x", hash.Sum(nil))
	return err
}

func (b *bundle) checkoutOf(path string) string {
	if i := slices.IndexFunc(b.checkouts, func(top string) bool { return within(path, top) }); i >= 0 {
		return b.checkouts[i]
	}
	return ""
}

// seal gives each entry its place on the target. Local ones keep their places relative to each other.
func (b *bundle) seal() {
	for _, dir := range slices.Concat(b.roots, b.bases) {
		for b.checkoutOf(dir) == "" && (b.base == "" || !within(dir, b.base)) {
			if b.base == "" {
				b.base = dir
			} else {
				b.base = filepath.Dir(b.base)
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(b.entries)) {
		e := b.entries[path]
		e.Path, b.sorted = b.place(path), append(b.sorted, e)
	}
}

// place returns where a path here is on the target.
func (b *bundle) place(path string) string {
	if top := b.checkoutOf(path); top != "" {
		return filepath.Join("fetched", filepath.Base(filepath.Dir(top)), strings.TrimPrefix(path, top))
	}
	return filepath.Join("states", strings.TrimPrefix(path, b.base))
}
