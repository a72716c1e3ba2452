package salt

import (
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

var packageFunctions = stateFunctions{
	"pkg.installed":    (*state).pkg,
	"pkg.latest":       (*state).pkg,
	"pkg.removed":      (*state).pkg,
	"pkg.purged":       (*state).pkg,
	"pkg.held":         (*state).pkg,
	"pkg.unheld":       (*state).pkg,
	"pkg.uptodate":     (*state).upgrade,
	"debconf.set":      (*state).debconf,
	"debconf.set_file": (*state).debconfFile,
}

func (s *state) pkg() {
	defer s.refuseOnly("debconf downloadonly download_only force_conf_new repo env all enablerepo disablerepo disableexcludes setopt branch")
	s.ignore("refresh cache_valid_time ignore_epoch update_holds skip_suggestions resolve_capabilities normalize force_yes")
	for _, flag := range []string{"skip_verify", "reinstall", "only_upgrade", "pkg_verify", "replace"} {
		s.requireDefault(flag, false)
	}
	if from := s.text("fromrepo"); from != "" {
		s.installFrom(from)
	}
	options := s.packageOptions()
	version := s.text("version")
	pkgs := s.arg("pkgs")
	sources := s.arg("sources")
	if pkgs == nil && sources == nil {
		s.packages = []string{s.name}
		s.finishPackage(s.add("package", "name"), version, options)
		return
	}
	s.addListedPackages(pkgs, options)
	s.addPackageFiles(sources, options)
}

// packageOptions are what a state says about all of its packages.
type packageOptions struct {
	ensure, hold, recommends hcl.Expr
	// allowUpdates makes a version the lowest one that will do.
	allowUpdates bool
}

func (s *state) packageOptions() packageOptions {
	o := packageOptions{
		hold:         s.boolean("hold"),
		recommends:   s.boolean("install_recommends"),
		allowUpdates: s.flag("allow_updates", false),
	}
	switch s.function {
	case "latest":
		o.ensure = `"latest"`
	case "removed":
		o.ensure = `"absent"`
	case "purged":
		o.ensure = `"purged"`
	case "held":
		o.hold = "true"
	case "unheld":
		o.hold = "false"
	}
	return o
}

func (s *state) finishPackage(b *hcl.Block, version string, o packageOptions) {
	removes := s.function == "removed" || s.function == "purged"
	b.Set("ensure", o.ensure)
	switch {
	case version == "" || version == "None":
	case removes:
		s.Refuse(s.at, "A version for pkg."+s.function, "")
	case version == "latest":
		b.Set("ensure", `"latest"`)
	case o.allowUpdates && !strings.ContainsAny(version, "<>=*"):
		b.Set("version", hcl.Quote(">= "+version))
	default:
		b.Set("version", hcl.Quote(strings.TrimLeft(version, "=")))
	}
	b.Set("hold", o.hold)
	b.Set("recommends", o.recommends)
	// Formulas count on Debian's packages to start their services: sshd -t, for one, fails until sshd has run.
	if !removes && s.runsServices && s.Grain("os_family") == "Debian" {
		b.Set("start_units", "true")
	}
}

// addListedPackages adds one block for the plain names of pkgs, and one for each name that has a version.
func (s *state) addListedPackages(pkgs *yaml11.Node, o packageOptions) {
	for _, item := range pkgs.List() {
		if !item.Is(yaml11.Map) && item.Str() != "" {
			s.packages = append(s.packages, item.Text)
		}
	}
	if s.packages != nil {
		s.finishPackage(s.add("package", "").Set("names", hcl.Texts(s.packages...)), "", o)
	}
	for _, item := range pkgs.List() {
		for _, pair := range item.Take().Pairs {
			name := pair.Key.Text
			s.packages = append(s.packages, name)
			b := s.addPart("package", name).Set("name", hcl.Quote(name))
			s.finishPackage(b, pair.Value.Str(), o)
		}
	}
}

func (s *state) addPackageFiles(sources *yaml11.Node, o packageOptions) {
	for _, item := range sources.List() {
		for _, pair := range item.Entries() {
			name := pair.Key.Text
			s.packages = append(s.packages, name)
			if file := s.packageFile(pair); file != "" {
				b := s.addPart("package", name).Set("name", hcl.Quote(name)).Set("source", file)
				s.finishPackage(b, "", o)
			}
		}
	}
}

// installFrom adds a command that installs the missing packages from one repository. It runs before
// the blocks that declare them.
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
		options := []string{"apt-get", "-qy", "-o", "DPkg::Lock::Timeout=900", "-o", "Dpkg::Options::=--force-confold"}
		options = append(options, "-t", repository)
		if recommends := s.boolean("install_recommends"); recommends != "" {
			options = append(options, "-o", "APT::Install-Recommends="+string(recommends))
		}
		options = append(options, "install", "--no-upgrade", "--")
		run = "apt-get update -q; DEBIAN_FRONTEND=noninteractive " + shell(options...) + " " + all
		done = "for name in " + all + `; do dpkg-query -s -- "$name" | grep -q '^Status: .* installed$' || exit; done`
	}
	if names != nil {
		s.skipIf(s.addPart("command", "fromrepo").Set("run", hcl.Quote(run)), done)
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
	download := s.addPart("download", pair.Key.Text).
		Set("path", hcl.Quote("/var/cache/trueup/packages/"+path.Base(src.url))).
		Set("url", hcl.Quote(src.url)).
		Set("skip_checksum", "true").
		Set("makedirs", "true")
	return download.Ref() + ".path"
}

func (s *state) upgrade() {
	defer s.refuseOnly("pkgs fromrepo skip_verify downloadonly download_only force_conf_new enablerepo disablerepo disableexcludes setopt")
	s.ignore("refresh cache_valid_time")
	verb := "upgrade"
	if s.flag("dist_upgrade", false) {
		verb = "dist-upgrade"
	}
	var run, changedOn string
	switch s.Grain("os_family") {
	case "Debian":
		run = "apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get -qy -o Dpkg::Options::=--force-confold " + verb
		changedOn = `(?m)^Unpacking `
	case "RedHat":
		run = "yum -y upgrade"
		changedOn = `(?m)^Upgraded:`
	default:
		s.Refuse(s.at, "pkg.uptodate on "+s.Grain("os"), "")
	}
	s.add("command", "").
		Set("run", hcl.Quote(run)).
		Set("env", `{ LC_ALL = "C" }`).
		Set("changed_on", hcl.Quote(changedOn))
}

func (s *state) addDebconf(pkg, question, kind string, value hcl.Expr) {
	s.addPart("debconf", question).
		Set("name", hcl.Quote(question)).
		Set("package", hcl.Quote(pkg)).
		Set("type", hcl.Quote(kind)).
		Set("value", value)
}

func (s *state) debconf() {
	defer s.refuseOnly("")
	for _, pair := range s.arg("data").Entries() {
		kind := pair.Value.Get("type").Str()
		value := pair.Value.Get("value")
		text := strings.Join(value.Strs(), ", ")
		if kind == "boolean" {
			text = string(hcl.Bool(value.Flag(false)))
		}
		s.addDebconf(s.name, pair.Key.Text, kind, hcl.Quote(text))
	}
}

func (s *state) debconfFile() {
	defer s.refuseOnly("")
	for line := range strings.Lines(strings.Join(s.texts("text"), "\n")) {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		if len(words) < 3 {
			jinja.Fail("each line of its source must have a package, a question, a type and a value")
		}
		_, rest, _ := strings.Cut(line, words[1])
		_, value, _ := strings.Cut(rest, words[2])
		s.addDebconf(words[0], words[1], words[2], hcl.Quote(strings.TrimSpace(value)))
	}
}
