package salt

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
)

var fileFunctions = map[string]func(*state){
	"file.managed": (*state).managed, "file.serialize": (*state).serialize, "file.directory": (*state).directory, "file.recurse": (*state).recurse,
	"file.copy": (*state).copy, "archive.extracted": (*state).archive,
	"file.absent": func(s *state) {
		s.args.Take() // as Salt does, so that one state can be either this or file.managed
		s.addPath("file").Set("ensure", `"absent"`).Set("force", "true")
	},
	"file.touch": func(s *state) { s.addPath("file").Set("makedirs", s.ifTrue("makedirs")) },
	"file.symlink": func(s *state) {
		s.ignore("mode atomic follow_symlinks")
		s.own(s.addPath("symlink").Set("target", s.quoted("target"))).Set("makedirs", s.ifTrue("makedirs")).Set("force", cmp.Or(s.ifTrue("force"), hcl.When(s.text("backupname") != "", "true")))
	},
	"file.exists":  func(s *state) { s.add("probe", "").Set("run", hcl.Texts("test", "-e", s.name)) },
	"file.missing": func(s *state) { s.add("probe", "").Set("run", hcl.Texts("test", "!", "-e", s.name)) },
	"file.rename": func(s *state) {
		s.skipIf(s.transfer("mv", "-fT"), shell("test", "!", "-e", s.text("source")))
	},
}

// wholeName makes the state's name a clean path.
func (s *state) wholeName() string {
	name := s.name
	if rest, ok := strings.CutPrefix(name, "~"); ok {
		user, below, _ := strings.Cut(rest, "/")
		name = path.Join(s.home(user), below)
	} else if !path.IsAbs(name) {
		jinja.Fail("%s is not a whole path", name)
	}
	return path.Clean(name)
}

func (s *state) addPath(kind string) *hcl.Block { return s.addFor(kind, "path", s.wholeName()) }

func (s *state) own(b *hcl.Block) *hcl.Block {
	if s.arg("owner") != nil {
		s.warn("owner does nothing, as in Salt", "The argument is called user.")
	}
	return b.Set("owner", s.quoted("user")).Set("group", s.quoted("group"))
}

// mode returns the first of some modes that is given. Its digits are octal, however YAML would read them.
func (s *state) mode(names ...string) hcl.Expr {
	n := s.arg(names...)
	if n.Str() == "" || n.Text == "keep" {
		return ""
	}
	bits, err := strconv.ParseUint(strings.TrimPrefix(strings.Trim(n.Text, `'"`), "0o"), 8, 12)
	if err != nil {
		n.Errorf("It must be octal digits, such as 644.")
	}
	return hcl.Quote(fmt.Sprintf("%04o", bits))
}

func (s *state) hidden() hcl.Expr {
	return hcl.When(!s.arg("show_changes", "show_diff").Flag(true), "true")
}

// parent makes a path's missing directories with its owner, and a mode to match, as Salt does.
func (s *state) parent() {
	mode := s.mode("dir_mode")
	if bits, err := strconv.ParseUint(strings.Trim(string(s.mode("mode")), `"`), 8, 12); mode == "" && err == nil {
		mode = hcl.Quote(fmt.Sprintf("%04o", bits&0o777|(bits|bits>>1|bits>>2)&0o111))
	}
	usual := cmp.Or(mode, `"0755"`) == `"0755"` && cmp.Or(s.text("user"), "root") == "root" && cmp.Or(s.text("group"), "root") == "root"
	var missing []string
	for dir := path.Dir(s.wholeName()); s.flag("makedirs", false) && !usual && !exists(dir) && !s.declares(dir); dir = path.Dir(dir) {
		missing = append(missing, dir)
	}
	for _, dir := range slices.Backward(missing) {
		s.own(s.part("directory", "parent").Set("path", hcl.Quote(dir))).Set("mode", mode).Set("makedirs", "true").Set("creates", hcl.Quote(dir))
	}
}

// declares reports whether a state makes a directory, or a user whose home it is.
func (s *state) declares(dir string) bool {
	return slices.ContainsFunc(s.byName[dir], func(other *state) bool { return other.module == "file" }) ||
		slices.ContainsFunc(s.byName[s.text("user")], func(other *state) bool { return other.module == "user" && s.home(other.name) == dir })
}

// addFile adds a block with the arguments of file.managed that are not about its content.
func (s *state) addFile(kind string) *hcl.Block {
	s.ignore("backup tmp_dir tmp_ext allow_empty keep_source source_hash source_hash_name skip_verify")
	if encoding := s.arg("encoding"); encoding != nil && !strings.EqualFold(strings.ReplaceAll(encoding.Text, "-", ""), "utf8") {
		s.Refuse(encoding.Place, "The encoding "+encoding.Text, "")
	}
	s.parent()
	name := s.wholeName()
	// States that are to be kept say so only where it is seen to matter.
	follows := s.flag("follow_symlinks", true) && kind == "file" && (s.here || isLink(name))
	b := s.addFor(kind, "path", name).Set("follow", hcl.When(follows, "true"))
	if !s.flag("create", true) {
		s.skipIf(b, shell("test", "!", "-e", name))
	}
	return b
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func (s *state) finishFile(b *hcl.Block) {
	s.own(b).Set("mode", s.mode("mode")).Set("makedirs", s.ifTrue("makedirs")).Set("validate", hcl.Text(strings.ReplaceAll(strings.TrimSpace(s.text("check_cmd")), "%s", "%%s")))
	if keep := !s.flag("replace", true); b.Type == "file" {
		b.Set("replace", hcl.When(keep, "false")).Set("sensitive", s.hidden())
	} else {
		s.hidden()
		if keep {
			s.skipIf(b, shell("test", "-e", s.wholeName()))
		}
	}
}

// inline returns the contents that the state has itself, or takes from the pillar or the grains.
func (s *state) inline() (text string, given bool) {
	var parts []jinja.Value
	if contents := s.args.Get("contents"); contents.Is(yaml11.Map) {
		contents.Str()
	} else if contents.Given() {
		parts = append(parts, jinja.Strs(contents.Strs()...))
	}
	for name, data := range map[string]*jinja.Dict{"contents_pillar": s.Pillar, "contents_grains": s.Grains} {
		for _, key := range s.arg(name).Strs() {
			parts = append(parts, s.lookUp(data, key))
		}
	}
	var lines []string
	for _, part := range parts {
		if _, isMapping := part.(*jinja.Dict); isMapping {
			jinja.Fail("the contents must be text or a list of lines, not a mapping")
		} else if _, isList := part.(*jinja.List); !isList {
			part = jinja.NewList(part)
		}
		lines = append(lines, jinja.Texts(part)...)
	}
	text = strings.Join(lines, "\n")
	if s.flag("contents_newline", true) && text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text, parts != nil
}

func (s *state) managed() {
	text, inline := s.inline()
	templated := s.templated()
	src := (*source)(nil)
	if !isEmpty(s.arg("source")) {
		if inline {
			jinja.Fail("give source or contents, not both")
		} else {
			src = s.source(s.arg("source"))
			if src == nil {
				return
			}
		}
	}
	b := s.addFile(map[bool]string{true: "download", false: "file"}[src != nil && src.url != "" && !templated])
	switch {
	case inline:
		s.setContent(b, []byte(s.rendered(text)))
		b.Set("sensitive", hcl.When(s.arg("contents_pillar") != nil, "true"))
	case src == nil:
	case templated:
		b.Set("source", hcl.Quote(s.Asset(s.name, s.content(src, s.name), 0o644)))
	case src.url != "":
		s.fetch(b, src)
	default:
		b.Set("source", s.path(src))
	}
	s.finishFile(b)
	if src != nil && s.text("mode") == "keep" {
		b.Set("mode", hcl.Quote(fmt.Sprintf("%04o", src.mode())))
	}
}

func (s *state) serialize() {
	data := jinja.FromYAML(s.arg("dataset"), true)
	format := strings.ToLower(cmp.Or(s.text("serializer", "formatter"), "yaml"))
	if key := s.text("dataset_pillar"); key != "" {
		data = s.lookUp(s.Pillar, key)
	}
	options := (&jinja.Dict{}).Put("default_flow_style", jinja.Bool(false)).Put("sort_keys", jinja.Bool(true)).Put("indent", jinja.Int(2))
	for _, item := range s.arg("serializer_opts").List() {
		options.Update(jinja.AsDict(jinja.FromYAML(item, true)))
	}
	b := s.addFile("file")
	s.finishFile(b)
	if s.flag("merge_if_exists", false) || format == "toml" {
		s.part("file_setting", "values").Set("path", hcl.Quote(s.wholeName())).Set("format", hcl.Quote(format)).Set("set", expression(data)).Set("sensitive", s.hidden())
	} else {
		s.setContent(b, []byte(render.Serialize(format, data, jinja.Args{Named: options})+"\n"))
	}
}

// excluded returns the globs that are safe from clean.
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

func (s *state) directory() {
	s.ignore("allow_symlink force follow_symlinks")
	s.only("children_only", false)
	s.parent()
	recurse := s.arg("recurse").Strs()
	mode := s.mode("dir_mode", "mode")
	has := func(word string) bool { return slices.Contains(recurse, word) }
	b := s.own(s.addPath("directory")).Set("mode", mode).Set("makedirs", s.ifTrue("makedirs")).Set("purge", s.ifTrue("clean"))
	if excluded := s.excluded(); s.flag("clean", false) {
		b.Set("exclude", hcl.Texts(excluded...))
	}
	if (has("ignore_files") || has("ignore_dirs")) && (has("user") || has("group")) {
		s.Refuse(s.at, "An owner for only the files or only the directories", "")
	}
	if fileMode := s.mode("file_mode"); has("user") || has("group") || has("mode") {
		if (s.text("user") != "" && !has("user")) || (s.text("group") != "" && !has("group")) {
			b = s.part("directory", "inside").Set("path", hcl.Quote(s.wholeName())).Set("shared", "true").
				Set("owner", hcl.When(has("user"), s.quoted("user"))).Set("group", hcl.When(has("group"), s.quoted("group")))
		}
		b.Set("recursive", "true").Set("dir_mode", hcl.When(has("mode") && !has("ignore_dirs"), mode)).Set("file_mode", hcl.When(has("mode") && !has("ignore_files"), fileMode))
	}
}

// fits reports whether a path fits any of an argument's globs, or of its expressions after E@.
func (s *state) fits(arg, name string) bool {
	return slices.ContainsFunc(s.arg(arg).Strs(), func(pattern string) bool {
		if expression, ok := strings.CutPrefix(pattern, "E@"); ok {
			return render.Regexp(expression, "").MatchString(name)
		}
		return render.Glob(pattern, name)
	})
}

func (s *state) recurse() {
	s.ignore("backup sym_mode force_symlinks keep_source makedirs include_pat")
	s.only("replace", true)
	s.templated()
	var entries []render.Entry
	top := ""
	sources := s.arg("source").Strs()
	for _, url := range sources {
		if name, ours := inRoots(url); !ours {
			jinja.Fail("the source %s must start with salt://", url)
		} else if entries == nil {
			top = name
			entries = s.Roots.List(name)
		}
	}
	if entries == nil {
		s.missing(sources)
		return
	}
	dir := s.AssetDir(s.name)
	depth := s.arg("maxdepth").Number(1 << 20)
	empty := s.flag("include_empty", false)
	links := s.flag("keep_symlinks", false)
	for i := 0; i < len(entries) && i < 100_000; i++ {
		entry := entries[i]
		src := &source{given: "salt://" + path.Join(top, entry.Name), inRoots: path.Join(top, entry.Name), local: entry.Path}
		switch info, err := os.Stat(entry.Path); {
		case entry.Name == "." || strings.Count(entry.Name, "/") > depth || s.fits("exclude_pat", entry.Name) || (s.arg("include_pat") != nil && !s.fits("include_pat", entry.Name)):
		case links && entry.Type == fs.ModeSymlink:
			target, _ := os.Readlink(entry.Path) // it has just been listed as one
			s.AssetIn(dir, entry.Name, []byte(target), fs.ModeSymlink)
		case err != nil:
			jinja.Fail("%v", err)
		case info.IsDir() && entry.Type == fs.ModeSymlink:
			for _, below := range s.Roots.List(src.inRoots)[1:] {
				entries = append(entries, render.Entry{Name: path.Join(entry.Name, below.Name), Path: below.Path, Type: below.Type})
			}
		case info.IsDir() && empty:
			s.AssetIn(dir, entry.Name, nil, fs.ModeDir)
		case info.Mode().IsRegular():
			s.AssetIn(dir, entry.Name, s.content(src, path.Join(s.name, entry.Name)), map[bool]fs.FileMode{true: src.mode(), false: 0o644}[s.text("file_mode") == "keep"])
		}
	}
	b := s.own(s.addPath("directory").Set("source", hcl.Quote(dir))).Set("mode", s.mode("dir_mode")).Set("dir_mode", s.mode("dir_mode")).Set("file_mode", s.mode("file_mode")).
		Set("makedirs", "true").Set("purge", s.ifTrue("clean")).Set("sensitive", s.hidden())
	if excluded := s.excluded(); s.flag("clean", false) {
		b.Set("exclude", hcl.Texts(excluded...))
	}
}

// transfer adds a command that takes source to name, unless that is there and there is no force.
func (s *state) transfer(program ...string) *hcl.Block {
	script := shell(append(program, "--", s.text("source"), s.wholeName())...)
	if s.flag("makedirs", false) {
		script = shell("mkdir", "-p", path.Dir(s.wholeName())) + " && " + script
	}
	b := s.add("command", "").Set("run", hcl.Quote(script))
	if !s.flag("force", false) {
		s.skipIf(b, shell("test", "-e", s.wholeName()))
	}
	return b
}

func (s *state) copy() {
	from := s.text("source")
	if info, err := os.Stat(s.wholeName()); s.flag("subdir", false) && err == nil && info.IsDir() {
		s.name = path.Join(s.name, path.Base(from))
	}
	if info, err := os.Stat(from); s.flag("preserve", false) {
		s.ignore("user group mode")
		s.skipIf(s.transfer("cp", "-aT"), shell("diff", "-rq", from, s.wholeName()))
	} else if err == nil && info.IsDir() {
		b := s.own(s.addPath("directory").Set("source", hcl.Quote(from))).Set("mode", s.mode("mode")).Set("makedirs", s.ifTrue("makedirs"))
		s.skipIf(b, string(hcl.When(!s.flag("force", false), hcl.Expr(shell("test", "-e", s.wholeName())))))
	} else {
		b := s.addFile("file").Set("source", hcl.Quote(from)).Set("replace", hcl.When(!s.flag("force", false), "false"))
		s.finishFile(b.Set("mode", hcl.When(err == nil, hcl.Quote(fmt.Sprintf("%04o", (&source{local: from}).mode())))))
	}
}

func (s *state) archive() {
	s.ignore("archive_format enforce_toplevel enforce_ownership_on overwrite force clean trim_output list_options use_cmd_unzip extract_perms keep_source keep skip_verify skip_files_list_verify source_hash_update")
	src := s.source(s.arg("source"))
	if src == nil {
		return
	}
	b := s.own(s.addPath("archive"))
	if src.url != "" {
		s.fetch(b, src)
	} else {
		b.Set("source", s.path(src))
	}
	options := s.text("options", "tar_options")
	strip := regexp.MustCompile(`--strip(?:-components)?[ =](\d+)`)
	if match := strip.FindStringSubmatch(options); match != nil {
		b.Set("strip_components", hcl.Expr(match[1]))
	}
	if !regexp.MustCompile(`^(\s|-?[xvzjJfao]+\b|--no-same-owner|--xz|--gzip|--overwrite)*$`).MatchString(strip.ReplaceAllString(options, "")) {
		s.Refuse(s.at, "The options "+options, "There is --strip-components.")
	}
	if marker := s.text("if_missing"); marker != "" {
		s.skipIf(b, shell("test", "-e", marker))
	}
}
