package salt

import (
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"trueup/internal/clients/fetch"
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
	return render.NameOf(name), ok
}

// source returns the first source of a list that exists. If none does, it fails the state and returns nil.
func (s *state) source(list *yaml11.Node) *source {
	var tried []string
	items := list.Take().List()
	for i, item := range items {
		src := &source{hash: s.text("source_hash")}
		if item.Is(yaml11.Map) && len(item.Pairs) == 1 {
			src.hash = cmp.Or(item.Pairs[0].Value.Str(), src.hash)
			item = item.Pairs[0].Key
		}
		src.given = item.Str()
		name, isSalt := inRoots(src.given)
		switch local := s.expandHome(strings.TrimPrefix(src.given, "file://")); {
		case isSalt:
			src.inRoots = name
			src.local = s.Roots.Find(name)
		case strings.HasPrefix(src.given, "http://") || strings.HasPrefix(src.given, "https://"):
			if i == len(items)-1 || s.isServed(src.given) {
				src.url = src.given
			}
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
		tried = append(tried, fetch.Show(src.given))
		if src.local != "" || src.url != "" {
			return src
		}
	}
	s.missingSource(tried)
	return nil
}

// isServed reports whether a server has a file. It asks only in the state's turn.
func (s *state) isServed(url string) bool {
	s.dependsOnMachine()
	return s.turn == nil || s.fetchClient().Has(s.Context(), url)
}

func (s *state) fetchClient() fetch.Client {
	return fetch.Client{Host: s.Host, Retries: 3, Stall: time.Minute}
}

// download returns a small file from a server. Before the run, it leaves the state to its turn.
func (s *state) download(url string) []byte {
	s.dependsOnMachine()
	if s.isPreview() {
		jinja.Fail("it is fetched in its turn")
	}
	return orFail(s.fetchClient().Bytes(s.Context(), url))
}

// orFail returns a value, or fails the state.
func orFail[T any](value T, err error) T {
	if err != nil {
		jinja.Fail("%v", err)
	}
	return value
}

func (s *state) missingSource(tried []string) {
	s.failOrRefuse("there is no " + strings.Join(tried, ", and no "))
}

// failOrRefuse fails a state that cannot succeed: at once, or when it runs if it may be skipped.
func (s *state) failOrRefuse(problem string) {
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
	if charged := s.charged(); charged != nil {
		vars.Put("accumulator", textsByName(charged))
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
	data := s.verified(src)
	isText := utf8.Valid(data) || bytes.HasPrefix(data, []byte("\xff\xfe")) // the latter is UTF-16
	if !s.templated() || !isText {
		return data
	}
	var out *jinja.Output
	if src.url != "" {
		out = s.Text(fetch.Show(src.url), string(data), s.variables(name, src.given))
	} else {
		out = s.Template(cmp.Or(src.inRoots, src.local), s.variables(name, src.given))
	}
	if out != nil {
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

// verified returns a source's bytes. Those of one outside the roots must fit its source_hash, if it has one.
func (s *state) verified(src *source) (data []byte) {
	if src.url != "" {
		data = s.download(src.url)
	} else {
		data = src.read()
	}
	if src.inRoots != "" {
		return data
	}
	if want := s.digest(src); want.IsSet() {
		if got := orFail(fetch.Sum(want.Algorithm, bytes.NewReader(data))); got != want {
			s.fault("the checksum of %s is %s, not %s", fetch.Show(src.given), got, want)
		}
	} else if src.url != "" && s.function == "managed" && !s.skipsVerifying() {
		s.fault("%s needs a source_hash that has its sum, or skip_verify", fetch.Show(src.url))
	}
	return data
}

func (s *state) skipsVerifying() bool {
	return s.flag("skip_verify", false) || s.flag("use_etag", false)
}

// fetch gives a block the URL of a source, and its checksum.
func (s *state) fetch(b *hcl.Block, src *source) {
	b.Set("url", hcl.Quote(src.url))
	s.requireDefault("verify_ssl", true)
	s.ignore("keep_source keep use_etag source_hash_update source_hash_name")
	switch {
	case s.flag("skip_verify", false) || (src.hash == "" && s.skipsVerifying()):
		b.Set("skip_checksum", "true")
	case src.hash == "":
		s.fault("%s needs a source_hash that has its sum, or skip_verify", fetch.Show(src.url))
	case isURL(src.hash):
		b.Set("checksum", hcl.Quote(src.hash)).Set("checksum_names", hcl.Texts(s.sumNames(src)...))
	default:
		b.Set("checksum", s.checksum(src))
	}
}

func isURL(text string) bool {
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}

// sumNames returns the names that a list of sums may have for a source, the best first.
func (s *state) sumNames(src *source) []string {
	names := []string{s.text("source_hash_name"), "", path.Base(fetch.Show(src.given))}
	if s.function == "managed" {
		names[1] = path.Base(s.name)
	}
	return slices.Compact(slices.DeleteFunc(names, func(name string) bool { return name == "" }))
}

// checksum returns digest as an argument.
func (s *state) checksum(src *source) hcl.Expr {
	digest := s.digest(src)
	return hcl.When(digest.IsSet(), hcl.Quote(digest.String()))
}

// digest returns the sum that a source must have, if any. It reads a source_hash that is a list of sums.
func (s *state) digest(src *source) fetch.Digest {
	given := strings.TrimSpace(src.hash)
	var list []byte
	switch name, isSalt := inRoots(given); {
	case given == "" || s.flag("skip_verify", false):
		return fetch.Digest{}
	case isSalt:
		list = (&source{local: cmp.Or(s.Roots.Find(name), given)}).read()
	case isURL(given):
		list = s.download(given)
	case path.IsAbs(strings.TrimPrefix(given, "file://")):
		s.dependsOnMachine()
		list = (&source{local: strings.TrimPrefix(given, "file://")}).read()
	default:
		digest, ok := fetch.DigestOf(strings.TrimSpace(given[strings.LastIndexAny(given, "=:")+1:]))
		if !ok {
			s.fault("the source_hash %s is no sum of md5, sha1, sha224, sha256, sha384 or sha512, and no list of sums", given)
		}
		return digest
	}
	digest, err := fetch.FindSumByNames(string(list), s.sumNames(src))
	if err != nil {
		s.fault("read %s: %v", fetch.Show(given), err)
	}
	return digest
}
