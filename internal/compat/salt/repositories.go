package salt

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

var repositoryFunctions = map[string]func(*state){"pkgrepo.managed": (*state).repository, "pkgrepo.absent": (*state).repository}

func (s *state) repository() {
	s.ignore("refresh refresh_db clean_file consolidate aptkey comments")
	if s.Grain("os_family") == "Debian" {
		s.aptRepository()
	} else {
		s.rpmRepository()
	}
}

func (s *state) setKey(b *hcl.Block, url string) {
	if _, ours := inRoots(url); !ours {
		b.Set("key_url", hcl.Text(url))
	} else if src := s.source(s.args.Like(yaml11.String, url)); src != nil {
		b.Set("key_source", s.path(src))
	}
}

// stem makes a name fit for a file's.
func stem(name string) string {
	return strings.Trim(regexp.MustCompile(`[^A-Za-z0-9_]+`).ReplaceAllString(name, "-"), "-")
}

func (s *state) aptRepository() {
	s.ignore("humanname gpgcheck enabled disabled keyid keyserver key_url key_text keyid_ppa")
	line := s.name
	gone := s.function == "absent" || s.flag("disabled", false) || !s.flag("enabled", true)
	if ppa := cmp.Or(s.text("ppa"), strings.TrimPrefix(s.name, "ppa:")); s.text("ppa") != "" || ppa != s.name {
		line = "deb https://ppa.launchpadcontent.net/" + ppa + "/ubuntu " + s.Grain("oscodename") + " main"
		if !gone && s.arg("keyid", "key_url", "key_text") == nil {
			s.Refuse(s.at, "A PPA without its key", "Give keyid, which Launchpad shows as its fingerprint.")
		}
	}
	parts := regexp.MustCompile(`^\s*(deb(?:-src)?)\s+(?:\[[^\]]*\]\s*)?(\S+?)/?\s+(\S+)`).FindStringSubmatch(line)
	if parts == nil && s.function == "absent" { // no line can match it
		s.ignore("file dist comps architectures")
		return
	}
	if parts == nil {
		jinja.Fail("its name must be a line of sources.list, such as deb https://example.com/debian stable main")
	}
	_, address, _ := strings.Cut(parts[2], "//")
	suite := cmp.Or(s.text("dist"), parts[3])
	file := s.text("file")
	name := stem(address[strings.LastIndexByte(address, '@')+1:] + "-" + suite + strings.TrimPrefix(parts[1], "deb"))
	if own := strings.TrimSuffix(path.Base(file), ".list"); path.Dir(file) == "/etc/apt/sources.list.d" && !s.repositories[own] {
		name = own
	}
	for n, wanted := 2, name; s.repositories[name] && !gone; n++ {
		name = fmt.Sprintf("%s-%d", wanted, n)
	}
	s.repositories[name] = true
	s.retireLines(`^\s*`+parts[1]+`\s+(\[[^\]]*\]\s*)?`+regexp.QuoteMeta(parts[2])+`/?\s+`+regexp.QuoteMeta(suite)+`(\s|$)`, name)

	b := s.addFor("apt_repository", "name", name)
	s.ignore("comps architectures signedby")
	if gone {
		b.Set("ensure", `"absent"`)
		return
	}
	hcl.AptLine(b, line)
	list := func(arg string) hcl.Expr {
		return hcl.Texts(strings.Fields(strings.ReplaceAll(strings.Join(s.arg(arg).Strs(), " "), ",", " "))...)
	}
	b.Set("suites", hcl.Quote(suite)).Set("components", list("comps")).Set("architectures", list("architectures"))
	signedBy := append(regexp.MustCompile(`signed-by=(/[^\s\]]+)`).FindStringSubmatch(line), "", "")[1]
	switch ids := s.arg("keyid").Strs(); {
	case s.text("key_url") != "":
		s.setKey(b, s.text("key_url"))
	case s.text("key_text") != "":
		b.Set("key", hcl.Script(s.text("key_text")))
	case len(ids) > 1:
		s.Refuse(s.at, "More than one keyid", "Give key_url or key_text.")
	case ids != nil:
		hcl.KeyserverKey(b, cmp.Or(s.text("keyserver"), "keyserver.ubuntu.com"), ids[0])
	default:
		b.Set("key_source", hcl.Text(cmp.Or(s.text("signedby"), signedBy)))
	}
}

// retireLines removes the lines that Salt has written for a repository, beside which apt would refuse ours.
func (s *state) retireLines(pattern, name string) {
	lists, _ := filepath.Glob("/etc/apt/sources.list.d/*.list") // the pattern is valid
	for _, list := range append(lists, "/etc/apt/sources.list") {
		if text, err := os.ReadFile(list); err == nil && s.here && path.Base(list) != name+".list" && regexp.MustCompile("(?m)"+pattern).Match(text) {
			s.part("file_line", "old").Set("path", hcl.Quote(list)).Set("ensure", `"absent"`).Set("match", hcl.Quote(pattern))
		}
	}
}

func (s *state) rpmRepository() {
	b := s.add("rpm_repository", "name")
	s.ignore("file")
	if s.function == "absent" {
		b.Set("ensure", `"absent"`)
		return
	}
	b.Set("url", s.quoted("baseurl")).Set("mirrorlist", s.quoted("mirrorlist")).Set("metalink", s.quoted("metalink")).Set("description", s.quoted("humanname")).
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
	for name := range strings.FieldsSeq("priority cost exclude includepkgs repo_gpgcheck sslverify sslcacert metadata_expire module_hotfixes skip_if_unavailable failovermethod proxy autorefresh type") {
		options = append(options, hcl.Field{Name: name, Value: s.quoted(name)})
	}
	b.Set("options", hcl.Object(options...))
}
