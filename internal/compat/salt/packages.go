package salt

import (
	"cmp"
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

var packageFunctions = map[string]func(*state){
	"pkg.installed": (*state).pkg, "pkg.latest": (*state).pkg, "pkg.removed": (*state).pkg, "pkg.purged": (*state).pkg, "pkg.held": (*state).pkg, "pkg.unheld": (*state).pkg,
	"pkg.uptodate": (*state).upgrade, "debconf.set": (*state).debconf, "debconf.set_file": (*state).debconfFile,
}

func (s *state) pkg() {
	s.ignore("refresh cache_valid_time ignore_epoch update_holds skip_suggestions resolve_capabilities normalize force_yes")
	for _, flag := range []string{"skip_verify", "reinstall", "only_upgrade", "pkg_verify", "replace"} {
		s.only(flag, false)
	}
	if from := s.text("fromrepo"); from != "" {
		s.installFrom(from)
	}
	hold := cmp.Or(map[string]hcl.Expr{"held": "true", "unheld": "false"}[s.function], s.boolean("hold"))
	recommends := s.boolean("install_recommends")
	atLeast := s.flag("allow_updates", false)
	finish := func(b *hcl.Block, version string) {
		b.Set("ensure", map[string]hcl.Expr{"latest": `"latest"`, "removed": `"absent"`, "purged": `"purged"`}[s.function])
		switch {
		case version == "" || version == "None":
		case b.Get("ensure") != "" && s.function != "latest":
			s.Refuse(s.at, "A version for pkg."+s.function, "")
		case version == "latest":
			b.Set("ensure", `"latest"`)
		case atLeast && !strings.ContainsAny(version, "<>=*"):
			b.Set("version", hcl.Quote(">= "+version))
		default:
			b.Set("version", hcl.Quote(strings.TrimLeft(version, "=")))
		}
		// Formulas count on it: sshd -t, for one, fails until sshd has run.
		starts := s.runsServices && s.Grain("os_family") == "Debian" && (b.Get("ensure") == "" || b.Get("ensure") == `"latest"`)
		b.Set("hold", hold).Set("recommends", recommends).Set("start_units", hcl.When(starts, "true"))
	}
	version := s.text("version")
	pkgs := s.arg("pkgs")
	sources := s.arg("sources")
	if pkgs == nil && sources == nil {
		s.packages = []string{s.name}
		finish(s.add("package", "name"), version)
	}
	for _, item := range pkgs.List() {
		if !item.Is(yaml11.Map) && item.Str() != "" {
			s.packages = append(s.packages, item.Text)
		}
	}
	if pkgs != nil && s.packages != nil {
		finish(s.add("package", "").Set("names", hcl.Texts(s.packages...)), "")
	}
	for _, item := range pkgs.List() {
		for _, pair := range item.Take().Pairs {
			s.packages = append(s.packages, pair.Key.Text)
			finish(s.part("package", pair.Key.Text).Set("name", hcl.Quote(pair.Key.Text)), pair.Value.Str())
		}
	}
	for _, item := range sources.List() {
		for _, pair := range item.Entries() {
			s.packages = append(s.packages, pair.Key.Text)
			if file := s.packageFile(pair); file != "" {
				finish(s.part("package", pair.Key.Text).Set("name", hcl.Quote(pair.Key.Text)).Set("source", file), "")
			}
		}
	}
}

// installFrom has a command install what is missing from one repository, ahead of the blocks that declare it.
func (s *state) installFrom(repository string) {
	names := []string{s.name}
	family := s.Grain("os_family")
	pinned := slices.ContainsFunc(s.arg("pkgs").List(), func(item *yaml11.Node) bool { return item.Is(yaml11.Map) })
	if s.function != "installed" || pinned || s.arg("version", "sources") != nil || (family != "Debian" && family != "RedHat") {
		s.Refuse(s.arg("fromrepo").Place, "This use of fromrepo", "It works for pkg.installed without versions, with apt or yum.")
		return
	}
	if s.arg("pkgs") != nil {
		names = s.arg("pkgs").Strs()
	}
	all := shell(names...)
	run := shell("yum", "-y", "--disablerepo=*", "--enablerepo="+repository, "install", "--") + " " + all
	done := "rpm -q --whatprovides -- " + all
	if family == "Debian" {
		options := []string{"apt-get", "-qy", "-o", "DPkg::Lock::Timeout=900", "-o", "Dpkg::Options::=--force-confold", "-t", repository}
		if recommends := s.boolean("install_recommends"); recommends != "" {
			options = append(options, "-o", "APT::Install-Recommends="+string(recommends))
		}
		run = "apt-get update -q; DEBIAN_FRONTEND=noninteractive " + shell(append(options, "install", "--no-upgrade", "--")...) + " " + all
		done = "for name in " + all + `; do dpkg-query -s -- "$name" | grep -q '^Status: .* installed$' || exit; done`
	}
	if names != nil {
		s.skipIf(s.part("command", "fromrepo").Set("run", hcl.Quote(run)), done)
	}
}

// packageFile returns where a package's file is, after it has been fetched if it must be.
func (s *state) packageFile(pair yaml11.Pair) hcl.Expr {
	src := s.source(pair.Value)
	if src == nil {
		return ""
	}
	if src.url == "" {
		return s.path(src)
	}
	kept := hcl.Quote("/var/cache/trueup/packages/" + path.Base(src.url))
	return s.part("download", pair.Key.Text).Set("path", kept).Set("url", hcl.Quote(src.url)).Set("skip_checksum", "true").Set("makedirs", "true").Ref() + ".path"
}

func (s *state) upgrade() {
	s.ignore("refresh cache_valid_time")
	verb := map[bool]string{true: "dist-upgrade", false: "upgrade"}[s.flag("dist_upgrade", false)]
	commands := map[string][2]string{
		"Debian": {"apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get -qy -o Dpkg::Options::=--force-confold " + verb, `(?m)^Unpacking `},
		"RedHat": {"yum -y upgrade", `(?m)^Upgraded:`},
	}[s.Grain("os_family")]
	if commands[0] == "" {
		s.Refuse(s.at, "pkg.uptodate on "+s.Grain("os"), "")
	}
	s.add("command", "").Set("run", hcl.Quote(commands[0])).Set("env", `{ LC_ALL = "C" }`).Set("changed_on", hcl.Quote(commands[1]))
}

func (s *state) answer(pkg, question, kind string, value hcl.Expr) {
	s.part("debconf", question).Set("name", hcl.Quote(question)).Set("package", hcl.Quote(pkg)).Set("type", hcl.Quote(kind)).Set("value", value)
}

func (s *state) debconf() {
	for _, pair := range s.arg("data").Entries() {
		kind := pair.Value.Get("type").Str()
		value := pair.Value.Get("value")
		text := strings.Join(value.Strs(), ", ")
		if kind == "boolean" {
			text = string(hcl.Bool(value.Flag(false)))
		}
		s.answer(s.name, pair.Key.Text, kind, hcl.Quote(text))
	}
}

func (s *state) debconfFile() {
	for line := range strings.Lines(strings.Join(s.texts("text"), "\n")) {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' && len(words) < 3 {
			jinja.Fail("each line of its source must have a package, a question, a type and a value")
		} else if len(words) > 0 && words[0][0] != '#' {
			_, rest, _ := strings.Cut(line, words[1])
			_, value, _ := strings.Cut(rest, words[2])
			s.answer(words[0], words[1], words[2], hcl.Quote(strings.TrimSpace(value)))
		}
	}
}
