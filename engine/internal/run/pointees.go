package run

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"trueup/engine/internal/journal"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// An old link, unit or configuration file is of no use without what it points to, such as the release
// that a purge has taken away.

// maxPointerSize bounds the files in which paths are looked for.
const maxPointerSize = 1 << 20

// removals are the paths that have been removed since a change, as each was before, by its real path.
type removals map[string]journal.Snapshot

// removedSince looks through the run with the given id and all later ones.
func (r *runner) removedSince(run string) (removals, error) {
	runs, err := r.Journal.RunsSince(run)
	removed := removals{}
	seen := map[string]bool{}
	for _, past := range slices.Backward(runs) {
		for _, step := range past.Steps {
			for _, was := range step.Before {
				if seen[was.Path] || was.AttrsOnly {
					continue
				}
				seen[was.Path] = true
				if now, err := r.Host.Stat(was.Path); err == nil && !now.Exists() && was.Kind != host.Absent && was.Kind != host.Special {
					removed[r.placeOf(was.Path)] = was
				}
			}
		}
	}
	return removed, err
}

// placeOf follows the links in as much of a path's directory as exists.
func (r *runner) placeOf(path string) string {
	for dir := range resource.Ancestors(path) {
		if resolved, err := r.Host.RealDir(dir); err == nil && resolved != "" {
			return filepath.Join(resolved, strings.TrimPrefix(path, dir))
		}
	}
	return path
}

// take returns, and forgets, the whole removed tree that path was in.
func (removed removals) take(path string) (tree []journal.Snapshot) {
	if _, ok := removed[path]; !ok {
		return nil
	}
	root := path
	for dir := range resource.Ancestors(path) {
		if _, ok := removed[dir]; ok {
			root = dir
		}
	}
	maps.DeleteFunc(removed, func(other string, was journal.Snapshot) bool {
		within := other == root || strings.HasPrefix(other, root+"/")
		if within {
			tree = append(tree, was)
		}
		return within
	})
	return tree
}

// pointees returns what the files point to, directly or not, and has been removed since the given run
// began. A directory follows what is in it, as in a removal.
func (r *runner) pointees(files []journal.Snapshot, since string) ([]journal.Snapshot, error) {
	removed, err := r.removedSince(since)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		delete(removed, r.placeOf(file.Path))
	}
	all := slices.Clone(files)
	for i := 0; i < len(all) && len(removed) > 0; i++ {
		for _, path := range r.pathsIn(all[i]) {
			all = append(all, removed.take(r.placeOf(path))...)
		}
	}
	found := all[len(files):]
	slices.SortFunc(found, func(a, b journal.Snapshot) int { return strings.Compare(b.Path, a.Path) })
	return found, nil
}

// pathsIn returns the absolute paths that a link or a file of text may point to.
func (r *runner) pathsIn(file journal.Snapshot) (paths []string) {
	dir := filepath.Dir(r.placeOf(file.Path))
	if file.Kind == host.Symlink && filepath.IsAbs(file.Target) {
		return []string{filepath.Clean(file.Target)}
	}
	if file.Kind == host.Symlink {
		return []string{filepath.Join(dir, file.Target)}
	}
	content, _ := r.Journal.Content(file) // its restoring reports a damaged backup
	if content == nil || content.Size > maxPointerSize {
		return nil
	}
	text, _ := content.ReadAll()
	for _, name := range namesIn(string(text)) {
		if filepath.IsAbs(name) {
			paths = append(paths, filepath.Clean(name))
		} else { // a daemon's own directory is often the one above
			paths = append(paths, filepath.Join(dir, name), filepath.Join(dir, "..", name))
		}
	}
	return paths
}

// namesIn returns the words of a text that look like names of files, outside its comments.
func namesIn(text string) (names []string) {
	if strings.ContainsRune(text, 0) {
		return nil
	}
	separates := func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune("\"'`;=,:()[]{}<>", c) }
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		includes := strings.HasPrefix(strings.ToLower(line), "include")
		for _, word := range strings.FieldsFunc(line, separates) {
			if includes || strings.Contains(word, "/") {
				names = append(names, strings.TrimLeft(word, "-+@!")) // systemd's prefixes
			}
		}
	}
	return names
}
