package bundle

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Left is the lang.Travel of states that have arrived. Of a directory that was left behind it knows
// only the name, so any path in that counts as left.
type Left struct {
	// isDir has each path, and names those in each directory.
	isDir map[string]bool
	names map[string][]string
	paths []string
}

// NewLeft takes the places that Bundle.Left has returned, for states that have been put in tree.
func NewLeft(tree string, places []string) *Left {
	l := &Left{isDir: map[string]bool{}, names: map[string][]string{}}
	tree = realPath(tree)
	for _, place := range places {
		path := filepath.Join(tree, place)
		l.isDir[path] = strings.HasSuffix(place, "/")
		l.names[filepath.Dir(path)] = append(l.names[filepath.Dir(path)], filepath.Base(path))
		l.paths = append(l.paths, path)
	}
	return l
}

// realPath follows the links in a path, even if they lead to nothing.
func realPath(path string) string {
	const maxLinks = 40
	for range maxLinks {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return resolved
		}
		ways := selfAndAncestors(path)
		i := slices.IndexFunc(ways, exists)
		dir, _ := filepath.EvalSymlinks(filepath.Dir(ways[i])) // what is in it exists
		rest := strings.TrimPrefix(path, ways[i])
		target, err := os.Readlink(ways[i])
		if err != nil {
			return filepath.Join(dir, filepath.Base(ways[i]), rest)
		}
		if filepath.IsAbs(target) {
			dir = "/"
		}
		path = filepath.Join(dir, target, rest)
	}
	return path
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil || path == "/"
}

// Need implements lang.Travel. It is too late for that.
func (*Left) Need(string) {}

// IsLeft implements lang.Travel.
func (l *Left) IsLeft(path string) bool {
	if len(l.isDir) == 0 {
		return false
	}
	path = realPath(path)
	return !exists(path) && slices.ContainsFunc(selfAndAncestors(path), func(above string) bool {
		isDir, left := l.isDir[above]
		return left && (isDir || above == path)
	})
}

// LeftIn implements lang.Travel.
func (l *Left) LeftIn(dir string) []string {
	if len(l.isDir) == 0 {
		return nil
	}
	return l.names[realPath(dir)]
}

// LeftMatching implements lang.Travel.
func (l *Left) LeftMatching(dir, pattern string) string {
	base, rest := doublestar.SplitPattern(pattern)
	dir = realPath(filepath.Join(dir, base))
	if l.IsLeft(dir) {
		return dir
	}
	for _, path := range l.paths {
		// Of a directory only the name is known, which is enough if the pattern takes all in it.
		mayMatch := !l.isDir[path] || strings.HasSuffix(rest, "**")
		if inner, ok := strings.CutPrefix(path, dir+"/"); ok && mayMatch && doublestar.MatchUnvalidated(rest, inner) {
			return path
		}
	}
	return ""
}
