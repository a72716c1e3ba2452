// Package bundle packs a tree of states to travel, to another machine or into an image, and unpacks it there.
package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/statedir"
)

const maxEntries = 100_000

// backupName matches an editor's copy of a file, with that file's name as its one group that is not empty.
var backupName = lazy.Regexp(`^(?:(.+)(?:~|\.bak|\.orig|\.draft)|\.(.+)\.sw[a-p]|#(.+)#)$`)

// Bundle is the files that travel.
type Bundle struct {
	disk    fs.FS
	entries map[string]*Entry // by their path here
	// roots are the directories that travel whole. bases are the other directories that something travels from.
	roots, bases []string
	// lone is the directory of the states if they are one file. It is among roots, but does not travel whole.
	lone string
	// checkouts are the tops of fetched states.
	checkouts []string
	// private are the real paths of files that are not for every host to see, and withheld those of directories.
	private, withheld []string
	// base is the directory here that stands for the target's "states".
	base string
}

// New returns an empty Bundle that will leave out the private files.
func New(private []string) *Bundle {
	return &Bundle{disk: os.DirFS("/"), entries: map[string]*Entry{}, private: realPaths(private)}
}

// realPaths leaves out a path that cannot be found, since that cannot be sent either.
func realPaths(paths []string) (found []string) {
	for _, path := range paths {
		abs, _ := filepath.Abs(path)
		if resolved, err := filepath.EvalSymlinks(abs); err == nil {
			found = append(found, resolved)
		}
	}
	return found
}

// Withhold has the bundle leave out all that is in some directories.
func (b *Bundle) Withhold(dirs []string) { b.withheld = realPaths(dirs) }

// AddCheckout says that top is the top of fetched states. No link leads out of those.
func (b *Bundle) AddCheckout(top string) { b.checkouts = append(b.checkouts, top) }

// Within reports whether path is dir, or lies below it.
func Within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// AddStates adds the root module, which is a directory or one file.
func (b *Bundle) AddStates(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	rules := ignores{}.with(path, "/inventory/\n/inventories/\n/inventory.*\n/roster\n")
	if info.IsDir() {
		return b.addRoot(path, rules)
	}
	return b.addLoneFile(path, rules)
}

// addLoneFile adds only those neighbours that the file names, since it may lie in a home directory.
func (b *Bundle) addLoneFile(path string, rules ignores) error {
	dir := filepath.Dir(path)
	text, readErr := os.ReadFile(path)
	neighbours, listErr := os.ReadDir(dir)
	rules, rulesErr := rules.read(dir)
	if err := errors.Join(rulesErr, readErr, listErr); err != nil {
		return err
	}
	b.lone = dir
	b.roots = append(b.roots, dir)
	b.entries[dir] = &Entry{Kind: host.Directory, local: dir}
	for _, neighbour := range neighbours {
		name := neighbour.Name()
		if name != filepath.Base(path) && !namesPath(string(text), name) {
			continue
		}
		if err := b.add(filepath.Join(dir, name), neighbour.Type(), rules); err != nil {
			return err
		}
	}
	return nil
}

// namesPath reports whether a text has a relative path that starts with name.
func namesPath(text, name string) bool {
	for _, before := range []string{`"`, "./", "}/"} {
		for _, after := range []string{`"`, "/", " ", "\n", "\r"} {
			if strings.Contains(text, before+name+after) {
				return true
			}
		}
	}
	return false
}

// AddModule adds a module's directory, unless it lies within what travels already.
func (b *Bundle) AddModule(path string) error {
	ignoredBelow := func(root string) bool { return Within(path, root) && b.leftOut(path, root) }
	if _, err := os.Stat(path); err != nil || b.has(path) || slices.ContainsFunc(b.roots, ignoredBelow) {
		return nil //nolint:nilerr // the loader says what is wrong with it
	}
	return b.addRoot(path, nil)
}

// leftOut reports whether the ignore files from root down keep path from travelling.
func (b *Bundle) leftOut(path, root string) bool {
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

func (b *Bundle) addRoot(path string, rules ignores) error {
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

func (b *Bundle) add(path string, kind fs.FileMode, rules ignores) (err error) {
	if b.entries[path] != nil || b.staysHere(path, kind.IsDir(), rules) {
		return nil
	}
	if len(b.entries) >= maxEntries {
		return fmt.Errorf("the states have more than %d files, the last of them %s; list what need not travel in %s", maxEntries, path, ignoreFile)
	}
	e := &Entry{local: path}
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

func (b *Bundle) staysHere(path string, isDir bool, rules ignores) bool {
	return filepath.Base(path) == ".git" || rules.match(path, isDir) || (!isDir && b.isPrivate(path)) || b.isWithheld(path)
}

func (b *Bundle) isPrivate(path string) bool {
	if match := backupName().FindStringSubmatch(filepath.Base(path)); match != nil {
		original := filepath.Join(filepath.Dir(path), strings.Join(match[1:], ""))
		if b.isPrivate(original) {
			return true
		}
	}
	return slices.ContainsFunc(b.private, func(private string) bool {
		if filepath.Base(private) != filepath.Base(path) {
			return false
		}
		resolved, _ := filepath.EvalSymlinks(path) // one that leads nowhere is not it
		return resolved == private
	})
}

func (b *Bundle) isWithheld(path string) bool {
	return slices.ContainsFunc(b.withheld, func(dir string) bool {
		resolved, _ := filepath.EvalSymlinks(path) // one that leads nowhere is not in it
		return resolved != "" && Within(resolved, dir)
	})
}

func (b *Bundle) addChildren(dir string, rules ignores) error {
	children, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(children, func(child fs.DirEntry) bool { return child.Name() == name })
	}
	// A state directory's backups are copies of this machine's files, secrets and all.
	if has(string(statedir.Lock)) && statedir.Dir(dir).HasRun() {
		children = slices.DeleteFunc(children, func(child fs.DirEntry) bool { return statedir.IsOwn(child.Name()) })
	}
	if has(ignoreFile) {
		rules, err = rules.read(dir)
		if err != nil {
			return err
		}
	}
	for _, child := range children {
		if err := b.add(filepath.Join(dir, child.Name()), child.Type(), rules); err != nil {
			return err
		}
	}
	return nil
}

// follow sends what a relative link leads to along with it. An absolute one is about the target's files.
func (b *Bundle) follow(link *Entry, rules ignores) error {
	to := filepath.Join(filepath.Dir(link.local), link.Target)
	info, err := os.Lstat(to)
	overlaps := func(root string) bool { return (Within(to, root) && root != b.lone) || Within(root, to) }
	inGit := slices.Contains(strings.Split(to, "/"), ".git")
	if filepath.IsAbs(link.Target) || err != nil || inGit || slices.ContainsFunc(b.roots, overlaps) {
		return nil //nolint:nilerr // one that dangles travels as it is
	}
	// A link in someone else's repository must not send our own files to the hosts.
	if top := b.checkoutOf(link.local); top != "" && !Within(to, top) {
		return nil
	}
	b.bases = append(b.bases, filepath.Dir(to))
	return b.add(to, info.Mode().Type(), rules)
}

func (b *Bundle) checkoutOf(path string) string {
	if i := slices.IndexFunc(b.checkouts, func(top string) bool { return Within(path, top) }); i >= 0 {
		return b.checkouts[i]
	}
	return ""
}

// Seal gives each entry its place on the target, and returns all in order. Those that were not
// fetched keep their places relative to each other.
func (b *Bundle) Seal() []*Entry {
	for _, dir := range slices.Concat(b.roots, b.bases) {
		if b.checkoutOf(dir) != "" {
			continue
		}
		b.base = cmp.Or(b.base, dir)
		for !Within(dir, b.base) {
			b.base = filepath.Dir(b.base)
		}
	}
	var sorted []*Entry
	for _, path := range slices.Sorted(maps.Keys(b.entries)) {
		e := b.entries[path]
		e.Path = b.Place(path)
		sorted = append(sorted, e)
	}
	return sorted
}

// Place returns where a path here is on the target.
func (b *Bundle) Place(path string) string {
	if top := b.checkoutOf(path); top != "" {
		return filepath.Join("fetched", filepath.Base(filepath.Dir(top)), strings.TrimPrefix(path, top))
	}
	return filepath.Join("states", strings.TrimPrefix(path, b.base))
}

// Origin undoes Place for a file that was not fetched. Any other path comes back as it is.
func (b *Bundle) Origin(place string) string {
	if rest, ok := strings.CutPrefix(place, "states/"); ok {
		return filepath.Join(b.base, rest)
	}
	return place
}
