package bundle

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// A Bundle is also a lang.Travel, so that it takes in what the states name as they are loaded.

// optional is a path that travels only if a state names it.
type optional struct {
	kind  fs.FileMode
	scope scope
}

// selfAndAncestors returns a path, and then the directories above it.
func selfAndAncestors(path string) []string {
	return slices.AppendSeq([]string{path}, resource.Ancestors(path))
}

// nearestOptional returns the optional path that keeps path back, or "".
func (b *Bundle) nearestOptional(path string) string {
	at, ours := b.resolve(path)
	if !ours || b.entries[at] != nil {
		return ""
	}
	for _, above := range selfAndAncestors(at) {
		if _, found := b.optional[above]; found {
			return above
		}
	}
	return ""
}

// admit has an optional path travel. What a directory holds is then optional in its turn.
func (b *Bundle) admit(path string) {
	o := b.optional[path]
	delete(b.optional, path)
	o.scope.unnamed = true
	b.err = cmp.Or(b.err, b.take(path, o.kind, o.scope))
}

// Need implements lang.Travel.
func (b *Bundle) Need(path string) {
	if len(b.optional) == 0 || !exists(path) {
		return
	}
	if b.frozen {
		b.isWanting = b.isWanting || b.nearestOptional(path) != ""
		return
	}
	for at := b.nearestOptional(path); at != ""; at = b.nearestOptional(path) {
		b.admit(at)
	}
}

// needAll is Need for a path and all below it.
func (b *Bundle) needAll(path string) {
	if !exists(path) {
		return
	}
	b.Need(path)
	at, ours := b.resolve(path)
	for more := ours; more; {
		below := b.optionalBelow(at)
		for _, path := range below {
			b.Need(path)
			delete(b.optional, path) // in case it has gone since it was listed
		}
		more = below != nil
	}
}

func (b *Bundle) optionalBelow(dir string) (paths []string) {
	for path := range b.optional {
		if lang.Within(path, dir) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// reconsider decides anew on what is optional in a module's directory, by who may read that module's states.
func (b *Bundle) reconsider(dir string) error {
	below := b.optionalBelow(dir)
	if below == nil {
		return nil
	}
	own := b.scopeOf(dir, nil)
	for _, path := range below {
		o := b.optional[path]
		delete(b.optional, path)
		s := own
		s.rules = o.scope.rules
		for _, above := range slices.Backward(slices.Collect(resource.Ancestors(path))) {
			if !lang.Within(above, dir) {
				continue
			}
			s.git = s.git.enter(above)
			if info, err := os.Stat(above); err == nil && above != dir {
				s.private = s.private || lang.AudienceOf(info.Mode()) < s.audience
				s.unnamed = s.unnamed || s.git.match(above, true)
			}
		}
		// A repository or a .gitignore further out still counts, unless it ignores the module as a whole.
		s.unnamed = s.unnamed || (!o.scope.unnamed && o.scope.git.match(path, o.kind.IsDir()))
		if err := b.add(path, o.kind, s); err != nil {
			return err
		}
	}
	return nil
}

// approach admits the optional directories above a path, so that the target can tell what is in them from what is not.
func (b *Bundle) approach(path string) {
	for dir := range resource.Ancestors(path) {
		if exists(dir) {
			b.Need(dir)
			return
		}
	}
}

// IsLeft implements lang.Travel. A state may yet name an optional path, so that counts only once the bundle is strict.
func (b *Bundle) IsLeft(path string) bool {
	b.approach(path)
	if !exists(path) {
		return false
	}
	b.isWanting = b.isWanting || (b.frozen && b.nearestOptional(path) != "")
	if b.nearestOptional(path) != "" && !b.strict {
		b.doubts = append(b.doubts, path)
		return false
	}
	at, ours := b.resolve(path)
	return ours && b.entries[at] == nil
}

// LeftIn implements lang.Travel.
func (b *Bundle) LeftIn(dir string) []string {
	at, _ := b.resolve(dir)
	return b.barred[at]
}

// LeftMatching implements lang.Travel.
func (b *Bundle) LeftMatching(dir, pattern string) string {
	base, _ := doublestar.SplitPattern(pattern)
	b.approach(filepath.Join(dir, base, "*"))
	names, _ := doublestar.Glob(os.DirFS(dir), pattern, doublestar.WithFilesOnly()) // fileset reports what is wrong
	for _, name := range names {
		path := filepath.Join(dir, name)
		isUnlisted := slices.ContainsFunc(selfAndAncestors(path), func(above string) bool { return b.unlisted[above] })
		if !isUnlisted && b.IsLeft(path) {
			return path
		}
	}
	return ""
}

// Settle ends the naming of paths. It reports whether the states have asked about one that does not
// travel after all: a second load then says where.
func (b *Bundle) Settle() (loadAgain bool, err error) {
	b.strict = true
	return slices.ContainsFunc(b.doubts, b.IsLeft), b.err
}

// Freeze keeps a sealed bundle from taking in anything more, so that it can be tried with other values.
func (b *Bundle) Freeze() { b.frozen = true }

// WasWanting reports whether states have asked a frozen bundle for something that would travel if it
// were named, since the last call.
func (b *Bundle) WasWanting() bool {
	was := b.isWanting
	b.isWanting = false
	return was
}

// MayName reports whether a text is part of the path of something that travels only if it is named.
func (b *Bundle) MayName(text string) bool {
	for path, o := range b.optional {
		if strings.Contains(b.Place(path), text) {
			return true
		}
		if o.kind.IsDir() {
			entries, _ := os.ReadDir(path) // what cannot be read cannot be sent
			if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.Contains(e.Name(), text) }) {
				return true
			}
		}
	}
	return false
}

// Left returns the places of what a sealed bundle leaves behind, for NewLeft. That of a directory ends in a slash.
func (b *Bundle) Left() (places []string) {
	paths := slices.Collect(maps.Keys(b.optional))
	for dir, names := range b.barred {
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	for _, path := range paths {
		place := b.Place(path)
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			place += "/"
		}
		places = append(places, place)
	}
	slices.Sort(places)
	return places
}
