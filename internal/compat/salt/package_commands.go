package salt

import (
	"cmp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

// What the type package has no argument for is done by a command of the package manager.

const aptGet = "DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=900 "

// managerOptions returns the options for apt-get or yum that a package block lacks.
func (s *state) managerOptions() (options []string) {
	isDebian := s.Grain("os_family") == "Debian"
	skipsCheck := s.flag("skip_verify", false) && s.arg("sources") == nil // the signature of a file is not checked anyway
	if s.ifTrue("downloadonly", "download_only") != "" {
		s.Refuse(s.at, "downloadonly for "+s.fullName(), "")
	}
	switch {
	case isDebian && skipsCheck:
		return []string{"--allow-unauthenticated"}
	case isDebian:
		return nil
	case skipsCheck:
		options = append(options, "--nogpgcheck")
	}
	if from := s.text("fromrepo", "repo"); from != "" {
		s.ignore("enablerepo disablerepo")
		options = append(options, "--disablerepo=*", "--enablerepo="+from)
	} else {
		for _, name := range []string{"disablerepo", "enablerepo"} {
			for _, repository := range s.words(name) {
				options = append(options, "--"+name+"="+repository)
			}
		}
	}
	for _, setting := range s.arg("setopt").Strs() {
		options = append(options, "--setopt="+setting)
	}
	if options != nil && s.Grain("os_family") != "RedHat" {
		s.Refuse(s.at, "The option "+options[0]+" of "+s.fullName()+" on "+s.Grain("os"), "")
	}
	return options
}

// addManagerCommand adds a command that counts as a change if it has installed something.
func (s *state) addManagerCommand(run string) *hcl.Block {
	return s.add("command", "").
		Set("run", hcl.Quote(run)).
		Set("env", `{ LC_ALL = "C" }`).
		Set("changed_on", hcl.Quote(`(?m)^(Unpacking |Running transaction)`))
}

// installCommand returns the command that does something to some packages.
func (s *state) installCommand(verb string, options []string, packages []wantedPackage) string {
	isDebian := s.Grain("os_family") == "Debian"
	var operands []string
	for _, p := range packages {
		switch {
		case strings.ContainsAny(p.version, "<>!,"):
			s.Refuse(s.at, "A range of versions with "+strings.Join(options, " "), "")
		case p.version == "" || p.version == "latest":
			operands = append(operands, p.name)
		case isDebian:
			operands = append(operands, p.name+"="+p.version)
		default:
			operands = append(operands, p.name+"-"+p.version)
		}
	}
	if !isDebian {
		if excludes := s.text("disableexcludes"); excludes != "" {
			options = append(slices.Clip(options), "--disableexcludes="+excludes)
		}
		return shell(slices.Concat([]string{"yum", "-y"}, options, []string{verb, "--"}, operands)...)
	}
	options = append(slices.Clip(options), "-o", "Dpkg::Options::=--force-confold", "--allow-downgrades")
	if from := s.text("fromrepo", "repo"); from != "" {
		options = append(options, "-t", from)
	}
	if recommends := s.boolean("install_recommends"); recommends != "" {
		options = append(options, "-o", "APT::Install-Recommends="+string(recommends))
	}
	return "apt-get update -q; " + aptGet + shell(slices.Concat(options, []string{verb, "--"}, operands)...)
}

// installFirst adds a command for each package, which installs it with some options before the block that declares it.
func (s *state) installFirst(options []string, packages []wantedPackage) {
	for _, p := range packages {
		run := s.installCommand("install", options, []wantedPackage{p})
		isDebian := s.Grain("os_family") == "Debian"
		switch {
		case p.version == "latest" && isDebian:
			s.addManagerCommand(run)
		case p.version == "latest":
			s.addManagerCommand(run + " && " + s.installCommand("upgrade", options, []wantedPackage{p}))
		case isDebian:
			status := shell("dpkg-query", "-W", "-f", "${db:Status-Status} ${Version}", "--", p.name)
			pattern := strings.ReplaceAll(shell("installed "+cmp.Or(p.version, "*")), "*", "'*'")
			s.skipIf(s.addManagerCommand(run), `case "$(`+status+`)" in `+pattern+") ;; *) false;; esac")
		case p.version == "":
			s.skipIf(s.addManagerCommand(run), shell("rpm", "-q", "--whatprovides", "--", p.name))
		default:
			version := p.version[strings.IndexByte(p.version, ':')+1:]
			s.skipIf(s.addManagerCommand(run), shell("rpm", "-qa", "--", p.name+"-"+version)+" | grep -q .")
		}
	}
}

func (s *state) reinstall(options []string, packages []wantedPackage) {
	switch s.Grain("os_family") {
	case "Debian":
		s.addManagerCommand(s.installCommand("install", append(options, "--reinstall"), packages))
	case "RedHat":
		s.addManagerCommand(s.installCommand("reinstall", options, packages))
	default:
		s.Refuse(s.at, "reinstall on "+s.Grain("os"), "")
	}
}

// upgrade translates pkg.uptodate. With apt, pkgs only decides whether everything is upgraded.
func (s *state) upgrade() {
	defer s.refuseOnly("env minimal obsoletes")
	s.ignore("cache_valid_time")
	options := s.managerOptions()
	names := s.arg("pkgs").Strs()
	refreshes := s.flag("refresh", false)
	switch s.Grain("os_family") {
	case "Debian":
		s.addManagerCommand(s.aptUpgrade(options, names, refreshes))
	case "RedHat":
		run := shell(slices.Concat([]string{"yum", "-y"}, options, []string{"upgrade"}, names)...)
		if refreshes {
			run = "yum -q clean expire-cache; " + run
		}
		s.addManagerCommand(run)
	default:
		s.Refuse(s.at, "pkg.uptodate on "+s.Grain("os"), "")
	}
}

func (s *state) aptUpgrade(options, names []string, refreshes bool) string {
	files := "--force-confold"
	if s.flag("force_conf_new", false) {
		files = "--force-confnew"
	}
	options = append(options, "-o", "Dpkg::Options::="+files, "-o", "Dpkg::Options::=--force-confdef")
	if from := s.text("fromrepo"); from != "" {
		options = append(options, "-t", from)
	}
	verb := "upgrade"
	if s.flag("dist_upgrade", false) {
		verb = "dist-upgrade"
	}
	run := aptGet + shell(append(options, verb)...)
	if names != nil {
		isListed := `apt-get -s dist-upgrade | awk '$1 == "Inst" { print $2 }' | ` + shell("grep", "-qxF", "--", strings.Join(names, "\n"))
		run = "if " + isListed + "; then " + run + "; fi"
	}
	if refreshes {
		run = "apt-get update -q && " + run
	}
	return run
}
