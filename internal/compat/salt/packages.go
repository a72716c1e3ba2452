package salt

import (
	"path"
	"slices"
	"strings"

	"trueup/internal/clients/pkgmgr"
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

// wantedPackage is a package that a state names. Its version may be "", or "latest".
type wantedPackage struct{ name, version string }

func (s *state) removesPackages() bool { return s.function == "removed" || s.function == "purged" }

func (s *state) pkg() {
	defer s.refuseOnly("env branch")
	s.ignore("refresh cache_valid_time ignore_epoch update_holds skip_suggestions resolve_capabilities normalize force_yes")
	for _, flag := range []string{"pkg_verify", "replace", "all"} {
		s.requireDefault(flag, false)
	}
	packages := s.wantedPackages()
	var (
		options []string
		o       packageOptions
	)
	switch s.function {
	case "installed", "latest":
		if list := s.arg("debconf"); list != nil {
			s.addSelectionsFrom(list)
		}
		options = s.managerOptions()
		o = s.installOptions()
		if s.flag("only_upgrade", false) {
			packages = s.onlyInstalled(packages)
		}
	case "removed":
		o.ensure = `"absent"`
		packages = s.toRemove(packages)
	case "purged":
		o.ensure = `"purged"`
		packages = s.toRemove(packages)
	default:
		o.hold = hcl.Bool(s.function == "held")
		packages = s.toHold(packages)
	}
	for _, p := range packages {
		s.packages = append(s.packages, p.name)
	}
	declared := packages
	if options != nil {
		s.installFirst(options, packages)
		declared = withoutVersions(packages)
	}
	s.addPackages(declared, o)
	s.addPackageFiles(s.arg("sources"), o)
	if s.function == "installed" && s.flag("reinstall", false) && s.arg("sources") == nil && packages != nil {
		s.reinstall(options, packages)
	}
}

// wantedPackages returns those of pkgs, or the one that is the state's name.
func (s *state) wantedPackages() (packages []wantedPackage) {
	add := func(name, version string) {
		switch {
		case s.function == "latest":
			version = "latest"
		case version == "None":
			version = ""
		}
		packages = append(packages, wantedPackage{name, strings.TrimLeft(version, "=")})
	}
	if s.arg("pkgs") == nil && s.arg("sources") == nil {
		add(s.name, s.text("version"))
	}
	for _, item := range s.arg("pkgs").List() {
		if !item.Is(yaml11.Map) && item.Str() != "" {
			add(item.Text, "")
		}
		for _, pair := range item.Take().Pairs {
			add(pair.Key.Text, pair.Value.Str())
		}
	}
	return packages
}

func withoutVersions(packages []wantedPackage) (plain []wantedPackage) {
	for _, p := range packages {
		plain = append(plain, wantedPackage{name: p.name})
	}
	return plain
}

// installedVersions returns the machine's packages as they are in the state's turn.
func (s *state) installedVersions() (*pkgmgr.Manager, map[string]string) {
	s.dependsOnMachine()
	manager, err := pkgmgr.For(s.Machine(), "")
	if err != nil {
		jinja.Fail("%v", err)
	}
	versions, err := manager.Installed(s.Context())
	if err != nil {
		jinja.Fail("%v", err)
	}
	return manager, versions
}

func (s *state) onlyInstalled(packages []wantedPackage) []wantedPackage {
	_, versions := s.installedVersions()
	return slices.DeleteFunc(packages, func(p wantedPackage) bool { return versions[p.name] == "" })
}

// toHold returns the packages whose hold is to be set or lifted. Neither installs one, though an import's blocks do.
func (s *state) toHold(packages []wantedPackage) []wantedPackage {
	if !s.here {
		return packages
	}
	installed := s.onlyInstalled(slices.Clone(packages))
	if len(installed) < len(packages) && s.function == "held" && !s.isPreview() {
		s.failAtRun("only a package that is installed can be held")
	}
	return withoutVersions(installed)
}

// toRemove leaves out the packages whose version is not the one that is installed. Salt takes a glob for a name that no package has.
func (s *state) toRemove(packages []wantedPackage) (left []wantedPackage) {
	for _, p := range packages {
		switch {
		case strings.ContainsAny(p.name, "*?["):
			s.warn("The glob "+p.name+" removes nothing, as in Salt 3006", "Name each package.")
		case p.version == "" || p.version == "latest":
			left = append(left, wantedPackage{name: p.name})
		default:
			pin, err := pkgmgr.ParsePin(p.version)
			if err != nil {
				jinja.Fail("%v", err)
			}
			if manager, versions := s.installedVersions(); versions[p.name] != "" && manager.Allows(pin, versions[p.name]) {
				left = append(left, p)
			}
		}
	}
	return left
}

// packageOptions are what a state says about all of its packages.
type packageOptions struct {
	ensure, hold, recommends, release, liftedExcludes hcl.Expr
	// allowUpdates makes a version the lowest one that will do.
	allowUpdates bool
}

func (s *state) installOptions() packageOptions {
	o := packageOptions{recommends: s.boolean("install_recommends"), allowUpdates: s.flag("allow_updates", false)}
	if s.function == "installed" {
		o.hold = s.boolean("hold")
	}
	if s.Grain("os_family") == "Debian" {
		o.release = s.quoted("fromrepo", "repo")
	} else {
		o.liftedExcludes = s.quoted("disableexcludes")
	}
	return o
}

func (s *state) finishPackage(b *hcl.Block, version string, o packageOptions) {
	b.Set("ensure", o.ensure)
	switch {
	case version == "":
	case version == "latest": // one that is held stays at the version that was the latest then
		b.Set("ensure", hcl.When(o.hold != "true", `"latest"`))
	case o.allowUpdates && !strings.ContainsAny(version, "<>=*"):
		b.Set("version", hcl.Quote(">= "+version))
	default:
		b.Set("version", hcl.Quote(version))
	}
	b.Set("hold", o.hold)
	b.Set("recommends", o.recommends)
	b.Set("target_release", o.release)
	b.Set("disable_excludes", o.liftedExcludes)
	// Formulas count on Debian's packages to start their services: sshd -t, for one, fails until sshd has run.
	if !s.removesPackages() && s.runsServices && s.Grain("os_family") == "Debian" {
		b.Set("start_units", "true")
	}
}

// addPackages adds one block for the packages that have no version of their own, and one for each of the others.
func (s *state) addPackages(packages []wantedPackage, o packageOptions) {
	if s.arg("pkgs") == nil && len(packages) == 1 {
		s.finishPackage(s.add("package", "name"), packages[0].version, o)
		return
	}
	usual := ""
	if s.function == "latest" && len(packages) > 0 {
		usual = packages[0].version
	}
	var names []string
	for _, p := range packages {
		if p.version == usual {
			names = append(names, p.name)
		}
	}
	if names != nil {
		s.finishPackage(s.add("package", "").Set("names", hcl.Texts(names...)), usual, o)
	}
	for _, p := range packages {
		if p.version != usual {
			s.finishPackage(s.addPart("package", p.name).Set("name", hcl.Quote(p.name)), p.version, o)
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
	s.addSelections(strings.Join(s.texts("text"), "\n"))
}

func (s *state) addSelectionsFrom(list *yaml11.Node) {
	if src := s.source(list); src != nil {
		s.addSelections(string(s.content(src, s.name)))
	}
}

// addSelections adds the answers of a text in the form of debconf-set-selections.
func (s *state) addSelections(text string) {
	for line := range strings.Lines(text) {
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
