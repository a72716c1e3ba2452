package salt

import (
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// source is where a file comes from: the roots, this machine or a server.
type source struct {
	// given is the source as the state spells it.
	given string
	// inRoots is the file's name within the roots, if it is there. local is its absolute path on this machine.
	inRoots, local string
	// url and hash are set for a file on a server.
	url, hash string
}

// inRoots returns the name within the roots that a URL stands for, and whether it is a salt:// URL.
func inRoots(url string) (string, bool) {
	name, ok := strings.CutPrefix(url, "salt://")
	return strings.TrimPrefix(path.Clean("/"+strings.TrimSuffix(name, "?saltenv=base")), "/"), ok
}

// source returns the first source of a list that exists. If none does, it fails the state and returns nil.
func (s *state) source(list *yaml11.Node) *source {
	var tried []string
	items := list.Take().List()
	for i, item := range items {
		src := &source{hash: s.text("source_hash")}
		if item.Is(yaml11.Map) && len(item.Pairs) == 1 {
			src.hash = item.Pairs[0].Value.Str()
			item = item.Pairs[0].Key
		}
		src.given = item.Str()
		name, isSalt := inRoots(src.given)
		switch local := strings.TrimPrefix(src.given, "file://"); {
		case isSalt:
			src.inRoots = name
			src.local = s.Roots.Find(name)
		case strings.HasPrefix(src.given, "http://") || strings.HasPrefix(src.given, "https://"):
			src.url = src.given
		case !path.IsAbs(local):
			jinja.Fail("the source %s is not supported; there are salt://, https://, http:// and whole paths", src.given)
		case i == len(items)-1: // an earlier state may make it
			src.local = local
		default:
			s.dependsOnMachine()
			if exists(local) {
				src.local = local
			}
		}
		tried = append(tried, src.given)
		if src.local != "" || src.url != "" {
			return src
		}
	}
	s.missingSource(tried)
	return nil
}

// missingSource fails a state that has no source: at once, or when it runs if it may be skipped.
func (s *state) missingSource(tried []string) {
	problem := "there is no " + strings.Join(tried, ", and no ")
	if !s.conditional() {
		s.fault("%s", problem)
	}
	s.failAtRun(problem)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (src *source) read() []byte {
	if src.url != "" {
		jinja.Fail("%s would have to be fetched before the run; keep the file in the roots", src.given)
	}
	data, err := os.ReadFile(src.local)
	if err != nil {
		jinja.Fail("%v", err)
	}
	return data
}

func (src *source) mode() fs.FileMode {
	if info, err := os.Stat(src.local); err == nil {
		return info.Mode().Perm()
	}
	return 0o644
}

// assetMode returns the mode for what is made of a source. It is private if the source is, which hides its diff.
func (s *state) assetMode(src *source) fs.FileMode {
	sls := &source{local: s.Roots.Find(s.sls.File)}
	if lang.AudienceOf(src.mode()) < lang.AudienceOf(sls.mode()) {
		return 0o600
	}
	return 0o644
}

// keepSaltMode gives a file that has no declared mode the one that Salt would, even if it holds a secret.
func keepSaltMode(b *hcl.Block, modeArgument string, mayBeSecret bool) {
	if b.Get(modeArgument) == "" && (mayBeSecret || b.Get("sensitive") != "") {
		b.Set("allow_readable", "true")
	}
}

// path returns the path from which a block reads a source unchanged. A translation that is kept gets a copy.
func (s *state) path(src *source) hcl.Expr {
	if src.inRoots == "" || s.here {
		return hcl.Quote(src.local)
	}
	return hcl.Quote(s.Asset(src.inRoots, src.read(), s.assetMode(src)))
}

// templated reports whether the state's files are templates.
func (s *state) templated() bool {
	s.ignore("context defaults")
	if engine := s.arg("template"); engine != nil && engine.Text != "jinja" && engine.Text != "" && !engine.Is(yaml11.Bool) {
		s.Refuse(engine.Place, "The template engine "+engine.Text, "There is jinja.")
	}
	if s.changesTemplates && s.text("template") == "jinja" {
		s.dependsOnMachine()
	}
	return s.text("template") == "jinja"
}

// unsupportedFileArgument matches arguments that Salt's file states act on, and that are not translated.
var unsupportedFileArgument = lazy.Regexp(`^(attrs|selinux|encoding_errors|signature|source_hash_sig|signed_by_\w+|` +
	`keyring|gnupghome|ignore_\w+|merge|runas|cwd|env|shell|timeout)$`)

// isTemplateVariable reports whether an argument is passed to the state's template. Salt does that with
// any argument that it does not know.
func (s *state) isTemplateVariable(arg string) bool {
	return s.module == "file" && s.text("template") == "jinja" && !unsupportedFileArgument().MatchString(arg)
}

// variables returns the variables of the template for the file of some name.
func (s *state) variables(name, source string) *jinja.Dict {
	vars := s.sls.Variables().Put("name", jinja.Str(name)).Put("source", jinja.Str(source))
	for _, arg := range s.args.Pairs {
		if s.isTemplateVariable(arg.Key.Text) && vars.Get(jinja.Str(arg.Key.Text)) == nil {
			vars.Put(arg.Key.Text, jinja.FromYAML(arg.Value.Copy(), true))
		}
	}
	for _, arg := range []string{"user", "group", "mode"} {
		vars.Put(arg, jinja.FromYAML(s.arg(arg), true))
	}
	for _, arg := range []string{"defaults", "context"} {
		if given := s.arg(arg); given.Entries() != nil {
			vars.Update(jinja.AsDict(jinja.FromYAML(given, true)))
		}
	}
	return vars
}

// content returns what a source gives for the file of some name, rendered if it is a template.
func (s *state) content(src *source, name string) []byte {
	if src.inRoots == "" {
		s.dependsOnMachine()
	}
	data := src.read()
	isText := utf8.Valid(data) || bytes.HasPrefix(data, []byte("\xff\xfe")) // the latter is UTF-16
	if !s.templated() || !isText {
		return data
	}
	if out := s.Template(cmp.Or(src.inRoots, src.local), s.variables(name, src.given)); out != nil {
		return []byte(out.String())
	}
	return nil
}

// rendered returns a text from the state's own arguments, rendered if the state has a template engine.
func (s *state) rendered(text string) string {
	if !s.templated() {
		return text
	}
	if out := s.Text(s.sls.File, text, s.variables(s.name, "")); out != nil {
		return out.String()
	}
	return ""
}

// setContent gives a file its bytes: in its block if they are short, and HCL would keep them as they are.
func (s *state) setContent(b *hcl.Block, data []byte) {
	if len(data) > 400 || !utf8.Valid(data) || !norm.NFC.IsNormal(data) {
		b.Set("source", hcl.Quote(s.Asset(s.name, data, 0o644)))
	} else {
		b.Set("content", cmp.Or(hcl.Script(string(data)), `""`))
	}
}

// lookUp returns the value at a path such as a:b. what names the data in the error if there is none.
func (s *state) lookUp(what string, data *jinja.Dict, key string) jinja.Value {
	value := render.Traverse(data, key, cmp.Or(s.text("contents_delimiter"), ":"), nil)
	if value == nil {
		s.fault("%s is not in the %s", key, what)
	}
	return value
}

// fetch gives a block the URL of a source, and its checksum.
func (s *state) fetch(b *hcl.Block, src *source) {
	b.Set("url", hcl.Quote(src.url))
	s.requireDefault("verify_ssl", true)
	s.ignore("keep_source keep use_etag source_hash_update")
	hash := s.sourceHash(src)
	digits := strings.ToLower(hash[strings.LastIndexAny(hash, "=:")+1:])
	kind := hashByLength[len(digits)]
	switch {
	case s.flag("skip_verify", false):
		b.Set("skip_checksum", "true")
	case strings.Contains(hash, "://"):
		b.Set("checksum", hcl.Quote(hash))
	case hash == "":
		s.invalid("%s needs a source_hash that has its sum, or skip_verify.", src.url)
	case kind == "" || strings.Trim(digits, "0123456789abcdef") != "":
		s.Refuse(s.at, "The source_hash "+hash, "There are md5, sha256 and sha512.")
	default:
		b.Set("checksum", hcl.Quote(kind+":"+digits))
	}
}

// hashByLength names the algorithm whose sum has some number of hexadecimal digits.
var hashByLength = map[int]string{32: "md5", 64: "sha256", 128: "sha512"}

// sourceHash returns a source's source_hash. If that is a list of sums in the roots, it returns the
// file's sum from the list, or "".
func (s *state) sourceHash(src *source) string {
	given := strings.TrimSpace(src.hash)
	file := cmp.Or(s.text("source_hash_name"), path.Base(src.url))
	name, isSalt := inRoots(given)
	if !isSalt {
		return given
	}
	list := &source{local: cmp.Or(s.Roots.Find(name), src.hash)}
	sum := ""
	for line := range strings.Lines(string(list.read())) {
		words := strings.Fields(line)
		namesFile := len(words) > 1 && path.Base(strings.TrimPrefix(words[1], "*")) == file
		if namesFile || len(words) == 1 {
			sum = words[0]
		}
	}
	return sum
}
