package salt

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
)

// source is where a file comes from: the roots, this machine or a server.
type source struct {
	// given is how the state names it. inRoots is its name there, and local its whole path.
	given, inRoots, local string
	url, hash             string
}

func inRoots(url string) (string, bool) {
	name, ok := strings.CutPrefix(url, "salt://")
	return strings.TrimPrefix(path.Clean("/"+strings.TrimSuffix(name, "?saltenv=base")), "/"), ok
}

// source returns the first of a list that there is. Without one, it is nil and the state has been dealt with.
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
		name, ours := inRoots(src.given)
		switch local := strings.TrimPrefix(src.given, "file://"); {
		case ours:
			src.inRoots = name
			src.local = s.Roots.Find(name)
		case strings.HasPrefix(src.given, "http://") || strings.HasPrefix(src.given, "https://"):
			src.url = src.given
		case !path.IsAbs(local):
			jinja.Fail("the source %s is not supported; there are salt://, https://, http:// and whole paths", src.given)
		case exists(local) || i == len(items)-1: // an earlier state may make it
			src.local = local
		}
		tried = append(tried, src.given)
		if src.local+src.url != "" {
			return src
		}
	}
	s.missing(tried)
	return nil
}

// missing fails a state for want of its source: at once, unless it may never run.
func (s *state) missing(tried []string) {
	if problem := "there is no " + strings.Join(tried, ", and no "); s.conditional() {
		s.fail(problem)
	} else {
		jinja.Fail("%s", problem)
	}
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

// path returns where a block finds the file as it is.
func (s *state) path(src *source) hcl.Expr {
	if src.inRoots == "" || s.here {
		return hcl.Quote(src.local)
	}
	return hcl.Quote(s.Asset(src.inRoots, src.read(), 0o644))
}

// templated reports whether the state's files are templates.
func (s *state) templated() bool {
	s.ignore("context defaults")
	if engine := s.arg("template"); engine != nil && engine.Text != "jinja" && engine.Text != "" && !engine.Is(yaml11.Bool) {
		s.Refuse(engine.Place, "The template engine "+engine.Text, "There is jinja.")
	}
	return s.text("template") == "jinja"
}

// passesOn reports whether an argument that we have no other use for is a variable of the state's
// template, as is any that Salt does not know.
func (s *state) passesOn(arg string) bool {
	return s.module == "file" && s.text("template") == "jinja" &&
		!regexp.MustCompile(`^(attrs|selinux|encoding_errors|signature|source_hash_sig|signed_by_\w+|keyring|gnupghome|ignore_\w+|merge|runas|cwd|env|shell|timeout)$`).MatchString(arg)
}

func (s *state) variables(name, source string) *jinja.Dict {
	vars := s.sls.Variables().Put("name", jinja.Str(name)).Put("source", jinja.Str(source))
	for _, arg := range s.args.Pairs {
		if s.passesOn(arg.Key.Text) && vars.Get(jinja.Str(arg.Key.Text)) == nil {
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
	if data := src.read(); !s.templated() || (!utf8.Valid(data) && !strings.HasPrefix(string(data), "\xff\xfe")) {
		return data
	}
	if out := s.Template(cmp.Or(src.inRoots, src.local), s.variables(name, src.given)); out != nil {
		return []byte(out.String())
	}
	return nil
}

// rendered is content for a text that the state itself has.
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

// lookUp returns a value of the pillar or the grains, by a path with colons.
func (s *state) lookUp(data *jinja.Dict, key string) jinja.Value {
	value := render.Traverse(data, key, cmp.Or(s.text("contents_delimiter"), ":"), nil)
	if value == nil {
		jinja.Fail("%s is not in the %s", key, map[bool]string{true: "pillar", false: "grains"}[data == s.Pillar])
	}
	return value
}

// fetch gives a block the URL of a source, and its checksum.
func (s *state) fetch(b *hcl.Block, src *source) {
	b.Set("url", hcl.Quote(src.url))
	s.only("verify_ssl", true)
	s.ignore("keep_source keep use_etag source_hash_update")
	hash := strings.TrimSpace(src.hash)
	file := cmp.Or(s.text("source_hash_name"), path.Base(src.url))
	if name, ours := inRoots(hash); ours {
		hash = ""
		for line := range strings.Lines(string((&source{local: cmp.Or(s.Roots.Find(name), src.hash)}).read())) {
			if words := strings.Fields(line); len(words) == 1 || (len(words) > 1 && path.Base(strings.TrimPrefix(words[1], "*")) == file) {
				hash = words[0]
			}
		}
	}
	digits := strings.ToLower(hash[strings.LastIndexAny(hash, "=:")+1:])
	switch kind := map[int]string{32: "md5", 64: "sha256", 128: "sha512"}[len(digits)]; {
	case s.flag("skip_verify", false):
		b.Set("skip_checksum", "true")
	case strings.Contains(hash, "://"):
		b.Set("checksum", hcl.Quote(hash))
	case hash == "":
		s.invalid("%s needs a source_hash that has its sum, or skip_verify.", src.url)
	case kind == "" || !regexp.MustCompile(`^[0-9a-f]+$`).MatchString(digits):
		s.Refuse(s.at, "The source_hash "+hash, "There are md5, sha256 and sha512.")
	default:
		b.Set("checksum", hcl.Quote(kind+":"+digits))
	}
}
