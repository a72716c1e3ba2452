package salt

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang/lazy"
)

var repositoryFunctions = stateFunctions{"pkgrepo.managed": (*state).repository, "pkgrepo.absent": (*state).repository}

func (s *state) repository() {
	s.ignore("refresh refresh_db clean_file consolidate aptkey comments")
	switch family := s.Grain("os_family"); {
	case family == "Debian":
		s.aptRepository()
		s.refuseOnly("ppa_auth keydir")
	case family == "RedHat" && s.here && !strings.Contains(strings.Join(s.arg("gpgkey").Strs(), " "), "salt://"):
		s.addYumStep()
		s.refuseOnly("basedir copr")
	default:
		s.rpmRepository()
	}
}

func (s *state) setKey(b *hcl.Block, url string) {
	if _, isSalt := inRoots(url); !isSalt {
		b.Set("key_url", hcl.Text(url))
	} else if src := s.source(s.args.Like(yaml11.String, url)); src != nil {
		b.Set("key_source", s.path(src))
	}
}

// fileNameOf replaces everything in a name that is unsafe in a file's name.
func fileNameOf(name string) string {
	return strings.Trim(regexp.MustCompile(`[^A-Za-z0-9_]+`).ReplaceAllString(name, "-"), "-")
}

var (
	// aptLineStart has groups for the type, the URL and the suite of a line of sources.list.
	aptLineStart   = lazy.Regexp(`^\s*(deb(?:-src)?)\s+(?:\[[^\]]*\]\s*)?(\S+?)/?\s+(\S+)`)
	signedByOption = lazy.Regexp(`signed-by=(/[^\s\]]+)`)
)

// aptSource is what tells one apt repository from another. kind is "deb" or "deb-src".
type aptSource struct{ kind, url, suite string }

// pattern returns an expression that matches the repository's lines in a list.
func (a aptSource) pattern() string {
	return `^\s*` + a.kind + `\s+(\[[^\]]*\]\s*)?` + regexp.QuoteMeta(a.url) + `/?\s+` + regexp.QuoteMeta(a.suite) + `(\s|$)`
}

// name returns a file name for the repository, without any credentials of its URL.
func (a aptSource) name() string {
	_, address, _ := strings.Cut(a.url, "//")
	address = address[strings.LastIndexByte(address, '@')+1:]
	return fileNameOf(address + "-" + a.suite + strings.TrimPrefix(a.kind, "deb"))
}

func (s *state) aptRepository() {
	s.ignore("humanname gpgcheck enabled disabled keyid keyserver key_url key_text keyid_ppa")
	if !s.flag("allow_insecure_key", true) && strings.HasPrefix(s.text("key_url"), "http:") {
		s.failAtRun("key_url must be https, unless allow_insecure_key is set")
		return
	}
	remove := s.removes() || s.flag("disabled", false) || !s.flag("enabled", true)
	line := s.aptLine(remove)
	match := aptLineStart().FindStringSubmatch(line)
	if match == nil {
		if !s.removes() {
			jinja.Fail("its name must be a line of sources.list, such as deb https://example.com/debian stable main")
		}
		s.ignore("file dist comps architectures") // no line can match the name, so there is nothing to remove
		return
	}
	repository := aptSource{kind: match[1], url: match[2], suite: cmp.Or(s.text("dist"), match[3])}
	name := s.reserveRepositoryName(repository, remove)
	if s.here {
		s.addAptStep(s.aptEntry(line, remove), name)
		return
	}
	s.removeSaltLine(repository.pattern(), name)
	b := s.addFor("apt_repository", "name", name)
	s.ignore("comps architectures signedby")
	if remove {
		b.Set("ensure", `"absent"`)
		return
	}
	hcl.AptLine(b, line)
	b.Set("suites", hcl.Quote(repository.suite))
	b.Set("components", hcl.Texts(s.words("comps")...))
	b.Set("architectures", hcl.Texts(s.words("architectures")...))
	s.setAptKey(b, line)
}

// aptEntry returns the entry of a line, with what the state's other arguments change in it.
func (s *state) aptEntry(line string, isDisabled bool) aptEntry {
	entry, isEntry := parseAptEntry(line)
	if !isEntry && !s.removes() {
		jinja.Fail("its name must be one line of sources.list, with a URL")
	}
	entry.isDisabled = isDisabled
	entry.suite = cmp.Or(s.text("dist"), entry.suite)
	if components := s.words("comps"); len(components) > 0 {
		entry.components = components
	}
	entry.setOption("arch", strings.Join(s.words("architectures"), ","))
	entry.setOption("signed-by", s.text("signedby"))
	entry.comment = cmp.Or(strings.Join(strings.Fields(strings.Join(s.arg("comments").Strs(), " ")), " "), entry.comment)
	return entry
}

// ppa returns the state's PPA as OWNER/NAME, or "". A name that is a line of sources.list counts first, except on Ubuntu.
func (s *state) ppa() string {
	ppa, isPPA := strings.CutPrefix(s.name, "ppa:")
	given := strings.TrimPrefix(s.text("ppa"), "ppa:")
	switch {
	case given != "" && (s.Grain("os") == "Ubuntu" || !aptLineStart().MatchString(s.name)):
		ppa = given
	case !isPPA:
		return ""
	}
	if !strings.Contains(ppa, "/") {
		ppa += "/ppa"
	}
	return ppa
}

// aptLine returns the state's line of sources.list, which is its name unless it names a PPA.
func (s *state) aptLine(remove bool) string {
	if s.ppa() == "" {
		return s.name
	}
	if !remove && !s.here && s.arg("keyid", "key_url", "key_text") == nil {
		s.Refuse(s.at, "An import of a PPA without its key", "Give keyid, which Launchpad shows as its fingerprint.")
	}
	return "deb " + ppaServer + s.ppa() + "/ubuntu " + s.Grain("oscodename") + " main"
}

// reserveRepositoryName returns the name of the state's file if that is free, or else one made from
// the URL. Only a state that removes a repository may repeat a name.
func (s *state) reserveRepositoryName(repository aptSource, remove bool) string {
	wanted := repository.name()
	file := s.text("file")
	own := strings.TrimSuffix(path.Base(file), ".list")
	if path.Dir(file) == "/etc/apt/sources.list.d" && !s.repositories[own] {
		wanted = own
	}
	name := wanted
	for n := 2; s.repositories[name] && !remove; n++ {
		name = fmt.Sprintf("%s-%d", wanted, n)
	}
	s.repositories[name] = true
	return name
}

func (s *state) setAptKey(b *hcl.Block, line string) {
	ids := s.arg("keyid").Strs()
	switch {
	case s.text("key_url") != "":
		s.setKey(b, s.text("key_url"))
	case s.text("key_text") != "":
		b.Set("key", hcl.Script(s.text("key_text")))
	case len(ids) > 1:
		s.Refuse(s.at, "More than one keyid", "Give key_url or key_text.")
	case ids != nil:
		hcl.KeyserverKey(b, cmp.Or(s.text("keyserver"), "keyserver.ubuntu.com"), ids[0])
	case s.text("signedby") != "":
		b.Set("key_source", s.quoted("signedby"))
	default:
		if match := signedByOption().FindStringSubmatch(line); match != nil {
			b.Set("key_source", hcl.Quote(match[1]))
		}
	}
}

// removeSaltLine has an import remove the line that Salt has written, since apt would refuse the new entry beside it.
func (s *state) removeSaltLine(pattern, name string) {
	if list := cmp.Or(s.text("file"), aptList); list != aptListDir+"/"+name+".list" {
		s.addPart("file_line", "old").Set("path", hcl.Quote(list)).Set("ensure", `"absent"`).Set("match", hcl.Quote(pattern))
	}
}

// rpmOptions are the arguments that go into a .repo file as they are.
var rpmOptions = []string{
	"priority", "cost", "exclude", "includepkgs", "repo_gpgcheck", "sslverify", "sslcacert", "metadata_expire",
	"module_hotfixes", "skip_if_unavailable", "failovermethod", "proxy", "autorefresh", "type",
}

// rpmRepository translates pkgrepo for yum and zypper.
func (s *state) rpmRepository() {
	b := s.add("rpm_repository", "name")
	if s.removes() {
		defer s.refuseOnly("basedir copr")
	}
	s.ignore("file")
	if s.function == "absent" {
		b.Set("ensure", `"absent"`)
		return
	}
	b.Set("url", s.quoted("baseurl")).
		Set("mirrorlist", s.quoted("mirrorlist")).
		Set("metalink", s.quoted("metalink")).
		Set("description", s.quoted("humanname")).
		Set("enabled", hcl.When(s.flag("disabled", false) || !s.flag("enabled", true), "false"))
	keys := strings.Fields(strings.Join(s.arg("gpgkey", "key_url").Strs(), " "))
	switch {
	case !s.flag("gpgcheck", true):
		b.Set("unsigned", "true")
	case len(keys) > 1:
		s.Refuse(s.at, "More than one gpgkey", "")
	case len(keys) == 1:
		s.setKey(b, keys[0])
	}
	var options []hcl.Field
	for _, name := range rpmOptions {
		options = append(options, hcl.Field{Name: name, Value: s.quoted(name)})
	}
	b.Set("options", hcl.Object(options...))
}
