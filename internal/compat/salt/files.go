package salt

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"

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
	"file.decode":       (*state).decodeFile,
	"file.directory":    (*state).directory,
	"file.exists":       func(s *state) { s.testPath("-e") },
	"file.hardlink":     (*state).hardlink,
	"file.managed":      (*state).managed,
	"file.missing":      func(s *state) { s.testPath("!", "-e") },
	"file.recurse":      (*state).recurse,
	"file.rename":       (*state).rename,
	"file.serialize":    (*state).serialize,
	"file.symlink":      (*state).symlink,
	"file.tidied":       (*state).tidied,
	"file.touch":        (*state).touch,
}

func (s *state) testPath(test ...string) {
	s.add("probe", "").Set("run", hcl.Texts(slices.Concat([]string{"test"}, test, []string{s.expandHome(s.name)})...))
	s.refuseOnly("")
}

func (s *state) removeFile() {
	s.args.Take() // as Salt does, so that a template can choose between this and file.managed
	s.refuseCutPath()
	s.addPath("file").Set("ensure", `"absent"`).Set("force", "true")
}

// expandHome puts a home in the place of a path's ~ or ~user.
func (s *state) expandHome(name string) string {
	if rest, ok := strings.CutPrefix(name, "~"); ok {
		user, below, _ := strings.Cut(rest, "/")
		return path.Join(s.home(user), below)
	}
	return name
}

// absolutePath returns the state's name as a clean path, with ~ expanded. It fails for a relative one.
func (s *state) absolutePath() string {
	name := s.expandHome(s.name)
	if !path.IsAbs(name) {
		s.fault("%s is not a whole path", name)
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
	if n.Str() == "" || strings.EqualFold(n.Text, "keep") {
		return ""
	}
	bits, err := strconv.ParseUint(strings.TrimPrefix(strings.Trim(n.Text, `'"`), "0o"), 8, 12)
	if err != nil {
		n.Errorf("It must be octal digits, such as 644.")
	}
	return octal(uint32(bits))
}

func octal(mode uint32) hcl.Expr { return hcl.Quote(fmt.Sprintf("%04o", mode)) }

// sensitive returns true if the state hides its diff, and otherwise no value.
func (s *state) sensitive() hcl.Expr {
	return hcl.When(!s.arg("show_changes", "show_diff").Flag(true), "true")
}

// addFile adds a block with the arguments of file.managed that are not about its content.
func (s *state) addFile(kind string) *hcl.Block {
	s.ignore("backup allow_empty keep_source source_hash source_hash_name skip_verify verify_ssl use_etag")
	s.ignore("encoding encoding_errors contents_newline contents_delimiter dir_mode tmp_dir tmp_ext")
	name := s.absolutePath()
	// A translation that is kept gets follow only where the path is a symlink now, to keep it short.
	follows := s.flag("follow_symlinks", true) && kind == "file" && (s.here || isLink(name))
	b := s.addFor(kind, "path", name).Set("follow", hcl.When(follows, "true"))
	if kind == "file" {
		b.Set("create", s.ifFalse("create"))
	} else if !s.flag("create", true) {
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
	s.setParents(b, s.parentMode(b.Get("mode")))
	b.Set("validate", hcl.Text(s.fileCheck()))
	replace := s.flag("replace", true)
	sensitive := s.sensitive()
	if b.Type == "file" {
		b.Set("replace", hcl.When(!replace, "false"))
		b.Set("sensitive", sensitive)
		return
	}
	if replace {
		return
	}
	s.skipIfExists(b, s.absolutePath())
	if b.Get("owner")+b.Get("group")+b.Get("mode") != "" {
		attributes := s.addPart("file", "attributes").Set("path", hcl.Quote(s.absolutePath()))
		s.setOwner(attributes).Set("mode", b.Get("mode")).Set("create", "false").Set("shared", "true")
	}
}

// fileCheck returns check_cmd as a command for validate. It gets a copy of the file if that must have some name or place.
func (s *state) fileCheck() string {
	check := strings.ReplaceAll(strings.TrimSpace(s.text("check_cmd")), "%s", "%%s")
	suffix := s.text("tmp_ext")
	dir := s.text("tmp_dir")
	if check == "" || (dir == "" && (suffix == "" || suffix == path.Ext(s.name))) {
		return check
	}
	mktemp := shell("mktemp", "-p", cmp.Or(dir, "/tmp"), "--suffix="+suffix)
	return `copy=$(` + mktemp + `) || exit; trap 'rm -f "$copy"' EXIT; cat %s > "$copy" || exit; ` + check + ` "$copy"`
}

// contents returns what the state has itself, or takes from the pillar or the grains. It is nil if there is none.
func (s *state) contents() (value jinja.Value, problem string) {
	var all []jinja.Value
	if contents := s.args.Get("contents"); contents.Is(yaml11.Map) {
		contents.Str() // records the error, with its hint about quotes
	} else if contents.Given() {
		contents.Strs() // records the same for an item
		all = append(all, jinja.FromYAML(contents, true))
	}
	for what, data := range map[string]*jinja.Dict{"pillar": s.Pillar, "grains": s.Grains} {
		var parts []jinja.Value
		for _, key := range s.arg("contents_" + what).Strs() {
			part := render.Traverse(data, key, cmp.Or(s.text("contents_delimiter"), ":"), nil)
			if part == nil {
				return nil, key + " is not in the " + what
			}
			parts = append(parts, part)
		}
		if len(parts) > 1 {
			parts = []jinja.Value{jinja.Str(strings.Join(jinja.Texts(jinja.NewList(parts...)), "\n"))}
		}
		all = append(all, parts...)
	}
	switch {
	case len(all) > 1:
		return nil, "give only one of contents, contents_pillar and contents_grains"
	case all == nil || all[0] == jinja.None:
		return nil, ""
	}
	if _, isDict := all[0].(*jinja.Dict); isDict {
		return nil, "the contents must be text or a list of lines, not a mapping"
	}
	return all[0], ""
}

// lineEnd matches what Python takes for the end of a line.
var lineEnd = lazy.Regexp(`\r\n|[\n\r\v\f\x1c-\x1e\x{85}\x{2028}\x{2029}]`)

// inlineBytes returns the file that some contents make. Each line ends in \n, and an empty item of a list is no line.
func (s *state) inlineBytes(contents jinja.Value) []byte {
	parts := []string{jinja.Text(contents)}
	if list, isList := contents.(*jinja.List); isList {
		parts = jinja.Texts(list)
	} else if !utf8.ValidString(parts[0]) {
		return []byte(parts[0])
	}
	var lines strings.Builder
	for _, part := range parts {
		if part != "" {
			lines.WriteString(strings.TrimSuffix(lineEnd().ReplaceAllString(part, "\n"), "\n") + "\n")
		}
	}
	text := lines.String()
	if !s.flag("contents_newline", true) {
		text = strings.TrimRight(text, "\n")
	}
	return s.encoded(s.rendered(text))
}

// encoded returns a text in the state's encoding.
func (s *state) encoded(text string) []byte {
	name := strings.ReplaceAll(strings.ToLower(s.text("encoding")), "_", "-")
	switch strings.ReplaceAll(name, "-", "") {
	case "", "utf8":
		return []byte(text)
	case "utf8sig":
		return []byte("\ufeff" + text)
	case "utf16":
		name = "utf-16le"
		text = "\ufeff" + text
	case "ascii":
		name = "us-ascii"
	}
	code, err := ianaindex.IANA.Encoding(strings.NewReplacer("latin-", "latin", "cp125", "windows-125", "16-", "16", "iso8859", "iso-8859").Replace(name))
	if err != nil || code == nil {
		s.Refuse(s.arg("encoding").Place, "The encoding "+s.text("encoding"), "")
		return nil
	}
	return orFail(code.NewEncoder().Bytes([]byte(s.withinEncoding(code, text))))
}

// withinEncoding does as encoding_errors says with the characters that an encoding lacks.
func (s *state) withinEncoding(code encoding.Encoding, text string) string {
	how := cmp.Or(s.text("encoding_errors"), "strict")
	if !slices.Contains([]string{"strict", "ignore", "replace"}, how) {
		s.Refuse(s.arg("encoding_errors").Place, "encoding_errors: "+how, "There are strict, ignore and replace.")
	}
	return strings.Map(func(c rune) rune {
		if _, err := code.NewEncoder().String(string(c)); err == nil || how == "strict" {
			return c
		}
		if how == "ignore" {
			return -1
		}
		return '?'
	}, text)
}

func (s *state) managed() {
	contents, problem := s.contents()
	templated := s.templated()
	hasSource := !isEmpty(s.arg("source"))
	s.charged() // the template may have to wait for them
	switch {
	case problem != "":
		s.failOrRefuse(problem)
		return
	case hasSource && contents != nil:
		s.failOrRefuse("give source or contents, not both")
		return
	case contents != nil && !s.flag("allow_empty", true) && !jinja.Truth(contents):
		s.failAtRun("the contents are empty, and allow_empty is false")
		return
	}
	var src *source
	if hasSource {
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
	case contents != nil:
		s.setContent(b, s.inlineBytes(contents))
		b.Set("sensitive", hcl.When(s.arg("contents_pillar") != nil, "true"))
	case src == nil:
	case templated:
		b.Set("source", hcl.Quote(s.Asset(s.name, s.content(src, s.name), s.assetMode(src))))
	case src.url != "":
		s.fetch(b, src)
		b.Set("recheck", hcl.When(b.Get("checksum_names") != "", "true"))
	case src.inRoots == "":
		b.Set("source", s.path(src)).Set("checksum", s.checksum(src))
	default:
		b.Set("source", s.path(src))
	}
	s.finishFile(b)
	// A source that is read where it lies may be private by then, or beside the translation.
	readInPlace := src != nil && !templated && (src.inRoots == "" || s.here)
	if src != nil && src.url == "" && strings.EqualFold(s.text("mode"), "keep") {
		if readInPlace {
			b.Set("source_mode", "true")
		} else {
			b.Set("mode", octal(uint32(src.mode())))
		}
	}
	if kind == "file" {
		keepSaltMode(b, "mode", readInPlace || (src != nil && s.assetMode(src) != 0o644))
	}
	s.setAttributes()
	s.refuseOnly("selinux")
}

// attributeChanges leaves in $changes what chattr needs to give $path exactly the attributes in $want.
const attributeChanges = `path=$(readlink -f -- "$path") && have=$(lsattr -d "$path") && changes= &&
for a in a A c C d D i j P s S t T u; do
  case ${have%% *}/$want in *$a*/*$a*) ;; *$a*/*) changes="$changes -$a" ;; *$a*) changes="$changes +$a" ;; esac
done && `

// setAttributes carries out the argument attrs.
func (s *state) setAttributes() {
	if s.text("attrs") == "" {
		return
	}
	script := "path=" + shell(s.name) + " want=" + shell(s.text("attrs")) + "\n" + attributeChanges
	s.skipIf(s.addPart("command", "attrs").Set("run", hcl.Script(script+`chattr $changes "$path"`)), script+`test -z "$changes"`)
}

func (s *state) decodeFile() {
	s.ignore("checksum encoding_type") // Salt takes any for base64
	text := s.text("encoded_data")
	key := s.text("contents_pillar")
	if (text == "") == (key == "") {
		s.failAtRun("give one of encoded_data and contents_pillar")
		return
	}
	if key != "" {
		value := render.Traverse(s.Pillar, key, ":", nil)
		if value == nil {
			s.failOrRefuse(key + " is not in the pillar")
			return
		}
		text = jinja.Text(value)
	}
	b := s.addFile("file").Set("content_base64", hcl.Quote(text)).Set("sensitive", hcl.When(key != "", "true"))
	keepSaltMode(b, "mode", false)
}
