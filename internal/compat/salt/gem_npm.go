package salt

import (
	"cmp"
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/lang/lazy"
)

var gemAndNPMFunctions = stateFunctions{
	"gem.installed":      (*state).gemInstalled,
	"gem.removed":        func(s *state) { s.addGem().Set("ensure", `"absent"`) },
	"gem.sources_add":    (*state).gemSource,
	"gem.sources_remove": (*state).gemSource,
	"npm.installed":      (*state).npmInstalled,
	"npm.removed":        (*state).npmRemoved,
	"npm.bootstrap":      (*state).npmBootstrap,
}

// ruby returns the interpreter that belongs to gem_bin, or that rvm or rbenv has for `ruby`. It is "" for the usual one.
func (s *state) ruby() string {
	version := s.text("ruby")
	if gem := s.text("gem_bin"); gem != "" {
		dir, program := path.Split(gem)
		return dir + strings.Replace(program, "gem", "ruby", 1)
	}
	if version == "" {
		return ""
	}
	s.dependsOnMachine()
	home := s.home(s.text("user"))
	for _, rvm := range []string{path.Join(home, ".rvm"), "/usr/local/rvm"} {
		if ruby := path.Join(rvm, "wrappers", "ruby-"+strings.TrimPrefix(version, "ruby-"), "ruby"); exists(ruby) {
			return ruby
		}
		if isDir(rvm) {
			return path.Join(rvm, "wrappers", version, "ruby")
		}
	}
	for _, rbenv := range []string{s.setting("rbenv.root"), path.Join(home, ".rbenv"), "/usr/local/rbenv"} {
		if isDir(rbenv) {
			return path.Join(rbenv, "versions", strings.TrimPrefix(version, "ruby-"), "bin/ruby")
		}
	}
	return ""
}

func (s *state) addGem() *hcl.Block {
	return s.add("gem_package", "name").Set("ruby", hcl.Text(s.ruby())).Set("user", s.toolUser())
}

func (s *state) gemInstalled() {
	s.addGem().
		Set("version", s.quoted("version")).
		Set("index_url", s.quoted("source")).
		Set("proxy", s.quoted("proxy")).
		Set("prereleases", s.ifTrue("pre_releases")).
		Set("documentation", s.ifTrue("rdoc", "ri"))
}

func (s *state) gemSource() {
	if urlLogin().MatchString(s.name) {
		s.Refuse(s.at, "A source of gems with a login", "It would be in gem's arguments. Give it as the source of gem.installed.")
	}
	gem := "gem"
	if ruby := s.ruby(); ruby != "" {
		gem = path.Join(path.Dir(ruby), gem)
	}
	isListed := shell(gem, "sources") + " | " + shell("grep", "-qxF", "--", s.name)
	option := "--add"
	if s.function == "sources_remove" {
		option = "--remove"
		isListed = "! " + isListed
	}
	s.skipIf(s.add("command", "").Set("run", hcl.Texts(gem, "sources", option, s.name)).Set("user", s.toolUser()), isListed)
}

// npmName matches a package of a registry, with or without a version.
var npmName = lazy.Regexp(`^(@[\w.-]+/)?\w[\w.-]*(@[^/:]+)?$`)

func (s *state) npmPackages() []string {
	if packages := s.arg("pkgs").Strs(); packages != nil {
		return packages
	}
	return []string{s.name}
}

func (s *state) npmInstalled() {
	packages := s.npmPackages()
	env := s.variableFields("env")
	isElsewhere := func(name string) bool { return !npmName().MatchString(name) || strings.HasSuffix(name, ".tgz") }
	if !s.flag("force_reinstall", false) && !slices.ContainsFunc(packages, isElsewhere) {
		s.add("npm_package", "").
			Set("names", hcl.Texts(packages...)).
			Set("directory", s.quoted("dir")).
			Set("user", s.toolUser()).
			Set("index_url", s.quoted("registry")).
			Set("env", hcl.Object(env...)).
			Set("force", "true")
		return
	}
	// Salt installs these in every run.
	if slices.ContainsFunc(packages, urlLogin().MatchString) {
		s.Refuse(s.at, "A package's URL with a login", "It would be in npm's arguments.")
	}
	words := []string{"npm", "install"}
	if s.text("dir") == "" {
		words = append(words, "--global")
	}
	s.add("command", "").
		Set("run", hcl.Texts(slices.Concat(words, []string{"--"}, packages)...)).
		Set("cwd", hcl.Quote(cmp.Or(s.text("dir"), "/"))).
		Set("user", s.toolUser()).
		Set("env", hcl.Object(append(env, hcl.Field{Name: "npm_config_registry", Value: s.quoted("registry")})...)).
		Set("sensitive", hcl.When(urlLogin().MatchString(s.text("registry")), "true"))
}

func (s *state) npmRemoved() {
	s.add("npm_package", "name").
		Set("ensure", `"absent"`).
		Set("directory", s.quoted("dir")).
		Set("user", s.toolUser()).
		Set("force", "true")
}

func (s *state) npmBootstrap() {
	s.ignore("silent")
	s.add("npm_package", "").
		Set("package_json", "true").
		Set("development", "true").
		Set("directory", hcl.Quote(s.name)).
		Set("user", s.toolUser())
}
