package render

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/lang"
)

// Roots are directories that are seen as one, in which the first that has a file wins.
type Roots struct {
	Dirs []string
	// environment is the one that Dirs are of. base and others have the directories of all.
	environment string
	base        []string
	others      []Environment
	// travel is set for roots that have come from another machine. onLeft is then told of each name that
	// is looked for, and has stayed there.
	travel lang.Travel
	onLeft func(name string)
}

func (r Roots) String() string {
	if r.Dirs == nil && r.Environment() != Base {
		return "the environment " + r.Environment() + ", which has no roots"
	}
	return strings.Join(r.Dirs, ", ")
}

func cleanName(name string) string { return strings.TrimPrefix(path.Join("/", name), "/") }

// checkLeft reports a file below dir that matches a glob, and has not travelled.
func (r Roots) checkLeft(dir, glob string) {
	if r.travel == nil {
		return
	}
	for _, root := range r.Dirs {
		if left := r.travel.LeftMatching(filepath.Join(root, path.Join("/", dir)), glob); left != "" {
			r.onLeft(strings.TrimPrefix(left, root+"/"))
		}
	}
}

// Find returns the real path of a file, or "".
func (r Roots) Find(name string) string {
	environment, name := splitName(name)
	for _, root := range r.In(environment).Dirs {
		absolute := filepath.Join(root, path.Join("/", name))
		if r.travel != nil && r.travel.IsLeft(absolute) {
			r.onLeft(name)
		}
		if info, err := os.Stat(absolute); err == nil && !info.IsDir() {
			return absolute
		}
	}
	return ""
}

// Entry is a file, a directory or a symlink in the roots.
type Entry struct {
	// Name is relative to the directory that was listed. Path is absolute.
	Name, Path string
	Type       fs.FileMode
}

// List returns everything below a directory, sorted by name and with "." first. It is nil if no root has that directory.
func (r Roots) List(dir string) []Entry {
	environment, dir := splitName(dir)
	r = r.In(environment)
	r.checkLeft(dir, "**")
	return r.listPresent(dir)
}

// listPresent is List, for a caller that checks by itself for what has not travelled.
func (r Roots) listPresent(dir string) (found []Entry) {
	seen := map[string]bool{}
	for _, root := range r.Dirs {
		top, err := filepath.EvalSymlinks(filepath.Join(root, path.Join("/", dir)))
		if err != nil {
			continue
		}
		_ = filepath.WalkDir(top, func(absolute string, d fs.DirEntry, err error) error {
			if err != nil {
				return nil //nolint:nilerr // what cannot be read is not listed
			}
			if d.Name() == ".git" && d.IsDir() {
				return fs.SkipDir
			}
			name, _ := filepath.Rel(top, absolute) // it is below top
			if !seen[name] {
				seen[name] = true
				found = append(found, Entry{Name: name, Path: absolute, Type: d.Type()})
			}
			return nil
		})
	}
	slices.SortFunc(found, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// SLS is a file of states or of pillar, by its dotted name and by its path in the roots.
type SLS struct{ Name, File, Environment string }

// Locate finds an SLS. Its File is "" if there is none.
func (r Roots) Locate(name string) SLS {
	stem := strings.ReplaceAll(name, ".", "/")
	for _, file := range []string{stem + ".sls", stem + "/init.sls"} {
		if r.Find(file) != "" {
			return SLS{Name: strings.ReplaceAll(name, "/", "."), File: file, Environment: r.Environment()}
		}
	}
	return SLS{Name: name}
}

// Expand returns the SLS files that a name stands for. The name may be a glob, and leading dots make it
// relative to the SLS that it is written in.
func (r Roots) Expand(name string, within SLS) (found []SLS) {
	name = within.resolve(name)
	if !strings.ContainsAny(name, "*?[") {
		if sls := r.Locate(name); sls.File != "" {
			found = append(found, sls)
		}
		return found
	}
	stem := strings.ReplaceAll(name, ".", "/")
	r.checkLeft("", stem+"{.sls,/init.sls}")
	for _, entry := range r.listPresent("") {
		stem, isSLS := strings.CutSuffix(entry.Name, ".sls")
		if !isSLS || lang.Ignored(path.Base(stem)) {
			continue
		}
		dotted := strings.ReplaceAll(strings.TrimSuffix(stem, "/init"), "/", ".")
		if Glob(name, dotted) {
			found = append(found, r.Locate(dotted))
		}
	}
	return found
}

// resolve returns the full name for one that starts with dots. One dot is the directory of this SLS,
// and each further dot goes up a level.
func (s SLS) resolve(name string) string {
	rest := strings.TrimLeft(name, ".")
	if rest == name {
		return name
	}
	up := strings.Repeat("../", len(name)-len(rest)-1)
	full := path.Join("/", path.Dir(s.File), up, strings.ReplaceAll(rest, ".", "/"))
	return strings.Trim(strings.ReplaceAll(full, "/", "."), ".")
}
