package salt

import (
	"cmp"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/lang/pyregexp"
)

func (s *state) directory() {
	s.ignore("follow_symlinks")
	name := s.absolutePath()
	force := s.flag("force", false)
	allowsLink := s.flag("allow_symlink", true)
	if s.arg("max_depth") != nil && s.flag("clean", false) {
		s.failAtRun("give max_depth or clean, not both")
		return
	}
	if backup := s.text("backupname"); backup != "" {
		isInPlace := shell("test", "!", "-f", name)
		if force || !allowsLink {
			isInPlace += " && " + shell("test", "!", "-L", name)
		}
		s.moveAside(backup, isInPlace)
		if s.here {
			s.dependsOnMachine()
		}
		force = force || (exists(name) && !isDir(name)) || !allowsLink // for a plan, in which nothing has been moved
	} else if !allowsLink && !force {
		s.addPart("probe", "no_symlink").Set("run", hcl.Quote(shell("test", "!", "-L", name)+" || "+failure(name+" is a symlink")))
	}
	mode := s.mode("dir_mode", "mode")
	b := s.setOwner(s.addPath("directory")).
		Set("mode", mode).
		Set("force", hcl.When(force, "true")).
		Set("children_only", s.ifTrue("children_only")).
		Set("purge", s.ifTrue("clean"))
	s.setParents(b, mode)
	s.setExclude(b)
	s.setRecursion(b, s.arg("recurse").Strs(), mode)
	s.refuseOnly("")
}

// setRecursion applies the attributes that the argument recurse lists to the directory's contents.
func (s *state) setRecursion(b *hcl.Block, recurse []string, dirMode hcl.Expr) {
	has := func(word string) bool { return slices.Contains(recurse, word) }
	for _, word := range recurse {
		if !slices.Contains([]string{"user", "group", "mode", "ignore_files", "ignore_dirs", "silent"}, word) {
			s.fault("recurse can have user, group, mode, ignore_files, ignore_dirs and silent, but not %s", word)
		}
	}
	fileMode := cmp.Or(s.mode("file_mode"), dirMode)
	maxDepth := s.number("max_depth")
	if (!has("user") && !has("group") && !has("mode")) || (has("ignore_files") && has("ignore_dirs")) {
		return
	}
	// A recursive block passes on both its owner and its group, so one that must not be needs a second block.
	if (s.text("user") != "" && !has("user")) || (s.text("group") != "" && !has("group")) {
		b = s.addPart("directory", "inside").
			Set("path", hcl.Quote(s.absolutePath())).
			Set("shared", "true").
			Set("children_only", "true").
			Set("owner", hcl.When(has("user"), s.quoted("user"))).
			Set("group", hcl.When(has("group"), s.quoted("group")))
	}
	s.refuseCutPath()
	b.Set("recursive", "true").Set("overrule", "true").Set("max_depth", maxDepth)
	b.Set("only", cmp.Or(hcl.When(has("ignore_files"), `"directories"`), hcl.When(has("ignore_dirs"), `"files"`)))
	if has("mode") {
		b.Set("dir_mode", dirMode).Set("file_mode", fileMode)
	}
}

// refuseCutPath keeps an empty value from widening a removal or a recursive change.
func (s *state) refuseCutPath() {
	if s.IsCutShort(s.name) {
		jinja.Fail("an empty value has cut the path down to %s, which would be removed or changed instead", s.name)
	}
}

// setExclude keeps clean from removing what exclude_pat names.
func (s *state) setExclude(b *hcl.Block) {
	var globs, patterns []string
	for _, given := range s.arg("exclude_pat").Strs() {
		if pattern, ok := strings.CutPrefix(given, "E@"); ok {
			patterns = append(patterns, pattern)
		} else { // Salt's * also crosses a slash
			globs = append(globs, strings.NewReplacer("/*", "/**", "*/", "**/").Replace(given))
		}
	}
	if s.flag("clean", false) {
		s.refuseCutPath()
		b.Set("exclude", hcl.Texts(globs...)).Set("exclude_patterns", hcl.Texts(patterns...))
	}
}

func (s *state) recurse() {
	s.ignore("backup sym_mode force_symlinks keep_source makedirs include_pat follow_symlinks")
	if s.arg("mode") != nil {
		s.failAtRun("it takes file_mode and dir_mode, not mode")
		return
	}
	s.templated() // checks the template arguments, even if there are no files
	sources := s.arg("source").Strs()
	top, entries := s.firstTree(sources)
	if entries == nil {
		s.missingSource(sources)
		return
	}
	dir, hasPrivate := s.copyTree(top, entries)
	b := s.addPath("directory").Set("source", hcl.Quote(dir))
	s.setOwner(b).
		Set("mode", s.mode("dir_mode")).
		Set("dir_mode", s.mode("dir_mode")).
		Set("file_mode", s.mode("file_mode")).
		Set("source_modes", cmp.Or(hcl.When(strings.EqualFold(s.text("file_mode"), "keep"), `"files"`), `"none"`)).
		Set("replace", s.ifFalse("replace")).
		Set("overrule", "true").
		Set("makedirs", "true").
		Set("parent_mode", cmp.Or(s.mode("dir_mode"), `"0755"`)).
		Set("purge", s.ifTrue("clean")).
		Set("sensitive", s.sensitive())
	keepSaltMode(b, "file_mode", hasPrivate)
	s.setExclude(b)
	s.refuseOnly("selinux check_cmd")
}

// firstTree returns the name and the entries of the first source that the roots have.
func (s *state) firstTree(sources []string) (top string, entries []render.Entry) {
	for _, url := range sources {
		name, isSalt := inRoots(url)
		if !isSalt {
			s.fault("the source %s must start with salt://", url)
		}
		if entries == nil {
			top = name
			entries = s.Roots.List(name)
		}
	}
	return top, entries
}

// copyTree copies the wanted entries of a directory in the roots to a new asset directory, and returns that.
// hasPrivate tells whether any of the files is private.
func (s *state) copyTree(top string, entries []render.Entry) (dir string, hasPrivate bool) {
	const maxEntries = 100_000 // ends a loop of symlinks
	dir = s.AssetDir(s.name)
	maxDepth := s.arg("maxdepth").Number(math.MaxInt)
	includeEmpty := s.flag("include_empty", false)
	keepSymlinks := s.flag("keep_symlinks", false)
	// The list grows as symlinks to directories are followed.
	for i := 0; i < len(entries) && i < maxEntries; i++ {
		entry := entries[i]
		if entry.Name == "." || strings.Count(entry.Name, "/") > maxDepth || !s.isIncluded(entry.Name) {
			continue
		}
		if keepSymlinks && entry.Type == fs.ModeSymlink {
			target, _ := os.Readlink(entry.Path) // it has just been listed as a symlink
			s.AssetIn(dir, entry.Name, []byte(target), fs.ModeSymlink)
			continue
		}
		name := path.Join(top, entry.Name)
		info, err := os.Stat(entry.Path)
		switch {
		case err != nil:
			jinja.Fail("%v", err)
		case info.IsDir() && entry.Type == fs.ModeSymlink:
			for _, below := range s.Roots.List(name)[1:] {
				below.Name = path.Join(entry.Name, below.Name)
				entries = append(entries, below)
			}
		case info.IsDir() && includeEmpty:
			s.AssetIn(dir, entry.Name, nil, fs.ModeDir)
		case info.Mode().IsRegular():
			src := &source{given: "salt://" + name, inRoots: name, local: entry.Path}
			s.copyTreeFile(dir, entry.Name, src)
			hasPrivate = hasPrivate || s.assetMode(src) != 0o644
		}
	}
	return dir, hasPrivate
}

func (s *state) isIncluded(name string) bool {
	if s.matchesPatterns("exclude_pat", name) {
		return false
	}
	return s.arg("include_pat") == nil || s.matchesPatterns("include_pat", name)
}

// matchesPatterns reports whether a path matches any of an argument's globs, or of its expressions after E@.
func (s *state) matchesPatterns(arg, name string) bool {
	return slices.ContainsFunc(s.arg(arg).Strs(), func(pattern string) bool {
		if expression, ok := strings.CutPrefix(pattern, "E@"); ok {
			return orFail(orFail(pyregexp.Compile(expression, 0)).Search(name)) != nil
		}
		return render.Glob(pattern, name)
	})
}

func (s *state) copyTreeFile(dir, name string, src *source) {
	content := s.content(src, path.Join(s.name, name))
	mode := s.assetMode(src)
	if strings.EqualFold(s.text("file_mode"), "keep") {
		mode = src.mode()
	}
	s.AssetIn(dir, name, content, mode)
}
