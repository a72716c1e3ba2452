package salt

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
)

func (s *state) directory() {
	s.ignore("allow_symlink force follow_symlinks")
	s.requireDefault("children_only", false)
	s.addParents()
	recurse := s.arg("recurse").Strs()
	mode := s.mode("dir_mode", "mode")
	b := s.setOwner(s.addPath("directory")).
		Set("mode", mode).
		Set("makedirs", s.ifTrue("makedirs")).
		Set("purge", s.ifTrue("clean"))
	s.setExclude(b)
	s.setRecursion(b, recurse, mode)
}

// setRecursion applies the attributes that the argument recurse lists to the directory's contents.
func (s *state) setRecursion(b *hcl.Block, recurse []string, dirMode hcl.Expr) {
	has := func(word string) bool { return slices.Contains(recurse, word) }
	ownership := has("user") || has("group")
	if ownership && (has("ignore_files") || has("ignore_dirs")) {
		s.Refuse(s.at, "An owner for only the files or only the directories", "")
	}
	fileMode := s.mode("file_mode")
	if !ownership && !has("mode") {
		return
	}
	// A recursive block passes on both its owner and its group, so one that must not be needs a second block.
	if (s.text("user") != "" && !has("user")) || (s.text("group") != "" && !has("group")) {
		b = s.addPart("directory", "inside").
			Set("path", hcl.Quote(s.absolutePath())).
			Set("shared", "true").
			Set("owner", hcl.When(has("user"), s.quoted("user"))).
			Set("group", hcl.When(has("group"), s.quoted("group")))
	}
	s.refuseCutPath()
	b.Set("recursive", "true")
	if has("mode") {
		b.Set("dir_mode", hcl.When(!has("ignore_dirs"), dirMode))
		b.Set("file_mode", hcl.When(!has("ignore_files"), fileMode))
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
	globs := s.excluded()
	if s.flag("clean", false) {
		s.refuseCutPath()
		b.Set("exclude", hcl.Texts(globs...))
	}
}

// excluded returns the globs of exclude_pat, which name what clean must keep.
func (s *state) excluded() (globs []string) {
	for _, pattern := range s.arg("exclude_pat").Strs() {
		if strings.HasPrefix(pattern, "E@") && s.flag("clean", false) {
			jinja.Fail("with clean, exclude_pat must be a glob")
		}
		// Salt's * also crosses a slash.
		globs = append(globs, strings.NewReplacer("/*", "/**", "*/", "**/").Replace(pattern))
	}
	return globs
}

func (s *state) recurse() {
	s.ignore("backup sym_mode force_symlinks keep_source makedirs include_pat")
	s.requireDefault("replace", true)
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
		Set("makedirs", "true").
		Set("purge", s.ifTrue("clean")).
		Set("sensitive", s.sensitive())
	keepSaltMode(b, "file_mode", hasPrivate && s.text("file_mode") != "keep")
	s.setExclude(b)
}

// firstTree returns the name and the entries of the first source that the roots have.
func (s *state) firstTree(sources []string) (top string, entries []render.Entry) {
	for _, url := range sources {
		name, isSalt := inRoots(url)
		if !isSalt {
			jinja.Fail("the source %s must start with salt://", url)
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
			return render.Regexp(expression, "").MatchString(name)
		}
		return render.Glob(pattern, name)
	})
}

func (s *state) copyTreeFile(dir, name string, src *source) {
	content := s.content(src, path.Join(s.name, name))
	mode := s.assetMode(src)
	if s.text("file_mode") == "keep" {
		mode = src.mode()
	}
	s.AssetIn(dir, name, content, mode)
}
