package salt

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang/lazy"
)

var fileFunctions = stateFunctions{
	"archive.extracted": (*state).archive,
	"file.absent":       (*state).removeFile,
	"file.copy":         (*state).copy,
	"file.directory":    (*state).directory,
	"file.exists":       func(s *state) { s.add("probe", "").Set("run", hcl.Texts("test", "-e", s.name)) },
	"file.managed":      (*state).managed,
	"file.missing":      func(s *state) { s.add("probe", "").Set("run", hcl.Texts("test", "!", "-e", s.name)) },
	"file.recurse":      (*state).recurse,
	"file.rename":       (*state).rename,
	"file.serialize":    (*state).serialize,
	"file.symlink":      (*state).symlink,
	"file.touch":        func(s *state) { s.addPath("file").Set("makedirs", s.ifTrue("makedirs")) },
}

func (s *state) removeFile() {
	s.args.Take() // as Salt does, so that a template can choose between this and file.managed
	s.refuseCutPath()
	s.addPath("file").Set("ensure", `"absent"`).Set("force", "true")
}

func (s *state) symlink() {
	s.ignore("mode atomic follow_symlinks")
	b := s.addPath("symlink").Set("target", s.quoted("target"))
	s.setOwner(b)
	b.Set("makedirs", s.ifTrue("makedirs"))
	b.Set("force", s.ifTrue("force"))
	if s.text("backupname") != "" {
		b.Set("force", "true")
	}
}

func (s *state) rename() {
	b := s.transfer("mv", "-fT")
	s.skipIf(b, shell("test", "!", "-e", s.text("source")))
}

// absolutePath returns the state's name as a clean path, with ~ expanded. It fails for a relative one.
func (s *state) absolutePath() string {
	name := s.name
	if rest, ok := strings.CutPrefix(name, "~"); ok {
		user, below, _ := strings.Cut(rest, "/")
		name = path.Join(s.home(user), below)
	} else if !path.IsAbs(name) {
		jinja.Fail("%s is not a whole path", name)
	}
	return path.Clean(name)
}

func (s *state) addPath(kind string) *hcl.Block { return s.addFor(kind, "path", s.absolutePath()) }

func (s *state) setOwner(b *hcl.Block) *hcl.Block {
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
	return octal(fs.FileMode(bits))
}

func octal(mode fs.FileMode) hcl.Expr { return hcl.Quote(fmt.Sprintf("%04o", uint32(mode))) }

// sensitive returns true if the state hides its diff, and otherwise no value.
func (s *state) sensitive() hcl.Expr {
	return hcl.When(!s.arg("show_changes", "show_diff").Flag(true), "true")
}

// addParents adds a path's missing directories with the state's owner and a matching mode, as Salt does.
// Where those are root and 0755, the block's own makedirs is enough.
func (s *state) addParents() {
	mode := s.parentMode()
	isUsual := (mode == "" || mode == `"0755"`) && isRoot(s.text("user")) && isRoot(s.text("group"))
	dir := path.Dir(s.absolutePath())
	if !s.flag("makedirs", false) || isUsual {
		return
	}
	var missing []string
	for !exists(dir) && !s.declares(dir) {
		missing = append(missing, dir)
		dir = path.Dir(dir)
	}
	for _, dir := range slices.Backward(missing) {
		b := s.addPart("directory", "parent").Set("path", hcl.Quote(dir))
		s.setOwner(b).Set("mode", mode).Set("makedirs", "true").Set("creates", hcl.Quote(dir))
	}
}

func isRoot(owner string) bool { return owner == "" || owner == "root" }

// parentMode returns dir_mode, or else the file's mode with x added for everyone who has any access.
func (s *state) parentMode() hcl.Expr {
	dirMode := s.mode("dir_mode")
	bits, err := strconv.ParseUint(strings.Trim(string(s.mode("mode")), `"`), 8, 12)
	if dirMode != "" || err != nil {
		return dirMode
	}
	search := (bits | bits>>1 | bits>>2) & 0o111
	return octal(fs.FileMode(bits&0o777 | search))
}

// declares reports whether a state makes a directory, or a user whose home it is.
func (s *state) declares(dir string) bool {
	for _, other := range s.byName[dir] {
		if other.module == "file" {
			return true
		}
	}
	for _, other := range s.byName[s.text("user")] {
		if other.module == "user" && s.home(other.name) == dir {
			return true
		}
	}
	return false
}

// addFile adds a block with the arguments of file.managed that are not about its content.
func (s *state) addFile(kind string) *hcl.Block {
	s.ignore("backup tmp_dir tmp_ext allow_empty keep_source source_hash source_hash_name skip_verify")
	if encoding := s.arg("encoding"); encoding != nil && !strings.EqualFold(strings.ReplaceAll(encoding.Text, "-", ""), "utf8") {
		s.Refuse(encoding.Place, "The encoding "+encoding.Text, "")
	}
	s.addParents()
	name := s.absolutePath()
	// A translation that is kept gets follow only where the path is a symlink now, to keep it short.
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

// finishFile sets the arguments of file.managed that are written after the content.
func (s *state) finishFile(b *hcl.Block) {
	s.setOwner(b)
	b.Set("mode", s.mode("mode"))
	b.Set("makedirs", s.ifTrue("makedirs"))
	check := strings.TrimSpace(s.text("check_cmd"))
	b.Set("validate", hcl.Text(strings.ReplaceAll(check, "%s", "%%s")))
	replace := s.flag("replace", true)
	sensitive := s.sensitive()
	if b.Type == "file" {
		b.Set("replace", hcl.When(!replace, "false"))
		b.Set("sensitive", sensitive)
	} else if !replace {
		s.skipIf(b, shell("test", "-e", s.absolutePath()))
	}
}

// inline returns the contents that the state has itself, or takes from the pillar or the grains.
func (s *state) inline() (text string, given bool) {
	var parts []jinja.Value
	if contents := s.args.Get("contents"); contents.Is(yaml11.Map) {
		contents.Str() // records the error, with its hint about quotes
	} else if contents.Given() {
		parts = append(parts, jinja.Strs(contents.Strs()...))
	}
	for _, key := range s.arg("contents_pillar").Strs() {
		parts = append(parts, s.lookUp("pillar", s.Pillar, key))
	}
	for _, key := range s.arg("contents_grains").Strs() {
		parts = append(parts, s.lookUp("grains", s.Grains, key))
	}
	var lines []string
	for _, part := range parts {
		switch part.(type) {
		case *jinja.Dict:
			jinja.Fail("the contents must be text or a list of lines, not a mapping")
		case *jinja.List:
			lines = append(lines, jinja.Texts(part)...)
		default:
			lines = append(lines, jinja.Text(part))
		}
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
	var src *source
	if !isEmpty(s.arg("source")) {
		if inline {
			jinja.Fail("give source or contents, not both")
		}
		src = s.source(s.arg("source"))
		if src == nil {
			return
		}
	}
	kind := "file"
	if src != nil && src.url != "" && !templated {
		kind = "download"
	}
	b := s.addFile(kind)
	switch {
	case inline:
		s.setContent(b, []byte(s.rendered(text)))
		b.Set("sensitive", hcl.When(s.arg("contents_pillar") != nil, "true"))
	case src == nil:
	case templated:
		b.Set("source", hcl.Quote(s.Asset(s.name, s.content(src, s.name), s.assetMode(src))))
	case src.url != "":
		s.fetch(b, src)
	default:
		b.Set("source", s.path(src))
	}
	s.finishFile(b)
	if src != nil && s.text("mode") == "keep" {
		b.Set("mode", octal(src.mode()))
	}
	if kind == "file" {
		// A source that is read where it lies may be private by then, or beside the translation.
		readInPlace := src != nil && !templated && (src.inRoots == "" || s.here)
		keepSaltMode(b, "mode", readInPlace || (src != nil && s.assetMode(src) != 0o644))
	}
}

func (s *state) serialize() {
	data := jinja.FromYAML(s.arg("dataset"), true)
	format := strings.ToLower(cmp.Or(s.text("serializer", "formatter"), "yaml"))
	if key := s.text("dataset_pillar"); key != "" {
		data = s.lookUp("pillar", s.Pillar, key)
	}
	options := (&jinja.Dict{}).
		Put("default_flow_style", jinja.Bool(false)).
		Put("sort_keys", jinja.Bool(true)).
		Put("indent", jinja.Int(2))
	for _, item := range s.arg("serializer_opts").List() {
		options.Update(jinja.AsDict(jinja.FromYAML(item, true)))
	}
	b := s.addFile("file")
	s.finishFile(b)
	keepSaltMode(b, "mode", false)
	if s.flag("merge_if_exists", false) || format == "toml" {
		s.addPart("file_setting", "values").
			Set("path", hcl.Quote(s.absolutePath())).
			Set("format", hcl.Quote(format)).
			Set("set", expression(data)).
			Set("sensitive", s.sensitive())
	} else {
		s.setContent(b, []byte(render.Serialize(format, data, jinja.Args{Named: options})+"\n"))
	}
}

// transfer adds a command that moves or copies source to name. Without force, it is skipped if name exists.
func (s *state) transfer(program ...string) *hcl.Block {
	script := shell(append(program, "--", s.text("source"), s.absolutePath())...)
	if s.flag("makedirs", false) {
		script = shell("mkdir", "-p", path.Dir(s.absolutePath())) + " && " + script
	}
	b := s.add("command", "").Set("run", hcl.Quote(script))
	if !s.flag("force", false) {
		s.skipIf(b, shell("test", "-e", s.absolutePath()))
	}
	return b
}

func (s *state) copy() {
	from := s.text("source")
	intoDir := isDir(s.absolutePath())
	if s.flag("subdir", false) && intoDir {
		s.name = path.Join(s.name, path.Base(from))
	}
	switch {
	case s.flag("preserve", false):
		s.ignore("user group mode")
		s.skipIf(s.transfer("cp", "-aT"), shell("diff", "-rq", from, s.absolutePath()))
	case isDir(from):
		b := s.addPath("directory").Set("source", hcl.Quote(from))
		s.setOwner(b).Set("mode", s.mode("mode")).Set("makedirs", s.ifTrue("makedirs"))
		if !s.flag("force", false) {
			s.skipIf(b, shell("test", "-e", s.absolutePath()))
		}
	default:
		b := s.addFile("file").Set("source", hcl.Quote(from))
		b.Set("replace", hcl.When(!s.flag("force", false), "false"))
		if info, err := os.Stat(from); err == nil {
			b.Set("mode", octal(info.Mode().Perm()))
		}
		s.finishFile(b)
	}
}

var (
	stripOption = lazy.Regexp(`--strip(?:-components)?[ =](\d+)`)
	// harmlessTarOptions matches options that ask for nothing but what the archive type does anyway.
	harmlessTarOptions = lazy.Regexp(`^(\s|-?[xvzjJfao]+\b|--no-same-owner|--xz|--gzip|--overwrite)*$`)
)

// archive translates archive.extracted.
func (s *state) archive() {
	s.ignore("archive_format enforce_toplevel enforce_ownership_on overwrite force clean trim_output")
	s.ignore("list_options use_cmd_unzip extract_perms keep_source keep skip_verify skip_files_list_verify source_hash_update")
	src := s.source(s.arg("source"))
	if src == nil {
		return
	}
	b := s.setOwner(s.addPath("archive"))
	if src.url != "" {
		s.fetch(b, src)
	} else {
		b.Set("source", s.path(src))
	}
	options := s.text("options", "tar_options")
	if match := stripOption().FindStringSubmatch(options); match != nil {
		b.Set("strip_components", hcl.Expr(match[1]))
	}
	if others := stripOption().ReplaceAllString(options, ""); !harmlessTarOptions().MatchString(others) {
		s.Refuse(s.at, "The options "+options, "There is --strip-components.")
	}
	if marker := s.text("if_missing"); marker != "" {
		s.skipIf(b, shell("test", "-e", marker))
	}
}
