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
	"trueup/internal/lang"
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
	// ifNamed are the real paths of files that travel only if a state names them.
	ifNamed []string
	// base is the directory here that stands for the target's "states".
	base string

	// optional are the paths that travel only if a state names them.
	optional map[string]optional
	// barred has the names in each directory that never travel. Those that are nobody's input, as .git is, are in unlisted.
	barred   map[string][]string
	unlisted map[string]bool
	// modules are the directories of the modules that have been added.
	modules map[string]bool
	// doubts are the optional paths that the states have asked about. With strict, that is an error.
	doubts []string
	strict bool
	// frozen means that nothing more is admitted, and isWanting that something would have been.
	frozen, isWanting bool
	// err is the first failure to add a path that was named.
	err error
}

// scope is what decides whether the entries of a directory travel.
type scope struct {
	rules ignores
	git   gitIgnores
	// audience is who may read the states. What fewer may read is private, and so is all in such a directory.
	audience lang.Audience
	private  bool
	// unnamed means that the entries travel only if they are named, and included that they all do.
	unnamed, included bool
}

// New returns an empty Bundle that will leave out the private files.
func New(private []string) *Bundle {
	return &Bundle{
		disk: os.DirFS("/"), entries: map[string]*Entry{}, private: realPaths(private),
		optional: map[string]optional{}, barred: map[string][]string{}, unlisted: map[string]bool{}, modules: map[string]bool{},
	}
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
func (b *Bundle) Withhold(dirs []string) { b.withheld = append(b.withheld, realPaths(dirs)...) }

// SendOnlyIfNamed has the bundle leave out some files, unless a state names them.
func (b *Bundle) SendOnlyIfNamed(files []string) { b.ifNamed = append(b.ifNamed, realPaths(files)...) }

// AddCheckout says that top is the top of fetched states. No link leads out of those.
func (b *Bundle) AddCheckout(top string) { b.checkouts = append(b.checkouts, top) }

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

// scopeOf returns the scope at the top of a module.
func (b *Bundle) scopeOf(dir string, rules ignores) scope {
	s := scope{rules: rules, audience: lang.StatesAudience(b.disk, dir)}
	if b.checkoutOf(dir) == "" {
		s.git = gitIgnoresIn(dir)
	}
	return s
}

// addLoneFile adds only those neighbours that the file names, since it may lie in a home directory.
func (b *Bundle) addLoneFile(path string, rules ignores) error {
	dir := filepath.Dir(path)
	text, readErr := os.ReadFile(path)
	neighbours, listErr := os.ReadDir(dir)
	rules, rulesErr := rules.read(dir, ignoreFile)
	if err := errors.Join(rulesErr, readErr, listErr); err != nil {
		return err
	}
	b.lone = dir
	b.roots = append(b.roots, dir)
	b.entries[dir] = &Entry{Kind: host.Directory, local: dir}
	b.modules[dir] = true
	s := b.scopeOf(dir, rules)
	s.git = s.git.enter(dir)
	if info, err := os.Stat(path); err == nil {
		s.audience = max(s.audience, lang.AudienceOf(info.Mode()))
	}
	for _, neighbour := range neighbours {
		name := neighbour.Name()
		s.unnamed = name != filepath.Base(path) && !namesPath(string(text), name)
		if err := b.add(filepath.Join(dir, name), neighbour.Type(), s); err != nil {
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

// AddModule adds a module's directory. That it is private or that git ignores it does not keep it back,
// since the states name it.
func (b *Bundle) AddModule(path string) error {
	ignoredBelow := func(root string) bool { return lang.Within(path, root) && b.leftOut(path, root) }
	if _, err := os.Stat(path); err != nil || b.modules[path] || slices.ContainsFunc(b.roots, ignoredBelow) {
		return nil //nolint:nilerr // the loader says what is wrong with it
	}
	b.Need(path)
	at, _ := b.resolve(path)
	if b.entries[at] == nil {
		return b.addRoot(path, nil)
	}
	b.modules[path] = true
	return b.reconsider(at)
}

// leftOut reports whether the ignore files from root down keep path from travelling.
func (b *Bundle) leftOut(path, root string) bool {
	var rules ignores
	at := root
	for name := range strings.SplitSeq(strings.TrimPrefix(path, root+"/"), "/") {
		rules, _ = rules.read(at, ignoreFile) // it has been read before
		at = filepath.Join(at, name)
		if rules.match(at, true) {
			return true
		}
	}
	return false
}

func (b *Bundle) addRoot(path string, rules ignores) error {
	info, err := os.Stat(path)
	if err != nil || b.staysHere(path, info.IsDir(), rules) {
		return err
	}
	if !info.IsDir() {
		b.bases = append(b.bases, filepath.Dir(path))
		b.modules[filepath.Dir(path)] = true
		return b.take(path, info.Mode().Type(), scope{})
	}
	b.roots = append(b.roots, path)
	b.modules[path] = true
	if b.entries[path] != nil {
		return nil
	}
	return b.take(path, fs.ModeDir, b.scopeOf(path, rules))
}

// add decides whether a path travels: never, only if it is named, or in any case.
func (b *Bundle) add(path string, kind fs.FileMode, s scope) error {
	if b.entries[path] != nil || (kind != fs.ModeDir && kind != fs.ModeSymlink && !kind.IsRegular()) { // a socket or a pipe is no state
		return nil
	}
	if b.staysHere(path, kind.IsDir(), s.rules) {
		b.bar(path)
		return nil
	}
	if info, err := os.Lstat(path); err == nil && kind != fs.ModeSymlink {
		s.private = s.private || lang.AudienceOf(info.Mode()) < s.audience
	}
	s.included = s.included || s.rules.include(path, kind.IsDir())
	if isAmong(b.ifNamed, path) || (!s.included && (s.unnamed || s.private || s.git.match(path, kind.IsDir()))) {
		b.optional[path] = optional{kind: kind, scope: s}
		return nil
	}
	return b.take(path, kind, s)
}

// bar notes a path that never travels.
func (b *Bundle) bar(path string) {
	dir := filepath.Dir(path)
	name := filepath.Base(path)
	if name == ".git" || (backupName().MatchString(name) && b.isPrivate(path)) {
		b.unlisted[path] = true
	} else if !slices.Contains(b.barred[dir], name) {
		b.barred[dir] = append(b.barred[dir], name)
	}
}

// take adds a path that travels.
func (b *Bundle) take(path string, kind fs.FileMode, s scope) (err error) {
	if len(b.entries) >= maxEntries {
		return fmt.Errorf("the states have more than %d files, the last of them %s; list what need not travel in %s", maxEntries, path, ignoreFile)
	}
	delete(b.optional, path)
	e := &Entry{local: path}
	b.entries[path] = e
	switch kind {
	case fs.ModeDir:
		e.Kind = host.Directory
		return b.addChildren(path, s)
	case fs.ModeSymlink:
		e.Kind = host.Symlink
		e.Target, err = os.Readlink(path)
		if err != nil {
			return err
		}
		return b.follow(e, s)
	}
	e.Kind = host.File
	e.Private = s.private
	return e.read()
}

func (b *Bundle) staysHere(path string, isDir bool, rules ignores) bool {
	return filepath.Base(path) == ".git" || rules.match(path, isDir) || (!isDir && b.isPrivate(path)) || b.isWithheld(path)
}

func (b *Bundle) isPrivate(path string) bool { return isAmong(b.private, path) }

// isAmong reports whether a path is one of some real paths, or an editor's copy of one.
func isAmong(files []string, path string) bool {
	if match := backupName().FindStringSubmatch(filepath.Base(path)); match != nil {
		original := filepath.Join(filepath.Dir(path), strings.Join(match[1:], ""))
		if isAmong(files, original) {
			return true
		}
	}
	return slices.ContainsFunc(files, func(private string) bool {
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
		return resolved != "" && lang.Within(resolved, dir)
	})
}

func (b *Bundle) addChildren(dir string, s scope) error {
	children, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(children, func(child fs.DirEntry) bool { return child.Name() == name })
	}
	// A state directory's backups are copies of this machine's files, secrets and all.
	isStateDir := has(string(statedir.Lock)) && statedir.Dir(dir).HasRun()
	if has(ignoreFile) {
		s.rules, err = s.rules.read(dir, ignoreFile)
		if err != nil {
			return err
		}
	}
	isFetched := b.checkoutOf(dir) != ""
	if has(".git") && !isFetched && !slices.Contains(b.roots, dir) {
		s.git = gitIgnoresIn(dir)
	}
	if has(".gitignore") && !isFetched {
		s.git = s.git.enter(dir)
	}
	for _, child := range children {
		path := filepath.Join(dir, child.Name())
		if isStateDir && statedir.IsOwn(child.Name()) {
			b.unlisted[path] = true
		} else if err := b.add(path, child.Type(), s); err != nil {
			return err
		}
	}
	return nil
}

// follow sends what a relative link leads to along with it. An absolute one is about the target's files.
func (b *Bundle) follow(link *Entry, s scope) error {
	to := filepath.Join(filepath.Dir(link.local), link.Target)
	info, err := os.Lstat(to)
	overlaps := func(root string) bool { return (lang.Within(to, root) && root != b.lone) || lang.Within(root, to) }
	inGit := slices.Contains(strings.Split(to, "/"), ".git")
	if filepath.IsAbs(link.Target) || err != nil || inGit || slices.ContainsFunc(b.roots, overlaps) {
		return nil //nolint:nilerr // one that dangles travels as it is
	}
	// A link in someone else's repository must not send our own files to the hosts.
	if top := b.checkoutOf(link.local); top != "" && !lang.Within(to, top) {
		return nil
	}
	b.bases = append(b.bases, filepath.Dir(to))
	return b.add(to, info.Mode().Type(), s)
}

func (b *Bundle) checkoutOf(path string) string {
	if i := slices.IndexFunc(b.checkouts, func(top string) bool { return lang.Within(path, top) }); i >= 0 {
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
		for !lang.Within(dir, b.base) {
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
