package salt

import (
	"cmp"
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang/lazy"
)

var pipFunctions = stateFunctions{
	"pip.installed":          (*state).pipInstalled,
	"pip.removed":            (*state).pipRemoved,
	"pip.uptodate":           (*state).pipUpToDate,
	"virtualenv.managed":     (*state).virtualenv,
	"virtualenv.manage":      (*state).virtualenv,
	"virtualenv_mod.managed": (*state).virtualenv,
}

// pythonPlace is where packages go: a virtual environment, or else an interpreter. Neither means python3.
type pythonPlace struct{ venv, python string }

func (p pythonPlace) interpreter() string {
	if p.venv != "" {
		return path.Join(p.venv, "bin/python")
	}
	return cmp.Or(p.python, "python3")
}

var (
	pythonProgram = lazy.Regexp(`^(?:pip|python)-?([\d.]*)$`)
	// namedURL and eggURL match the two ways to give a URL the name of its package.
	namedURL = lazy.Regexp(`^([\w.\[\],-]+)\s*@\s*(\S+://\S+)$`)
	eggURL   = lazy.Regexp(`://.*[#&]egg=([\w.-]+)`)
	// urlLogin matches a URL that holds a password or a token.
	urlLogin = lazy.Regexp(`https?://[^/\s]+@`)
)

// pythonPlace reads bin_env, which is an environment's directory, a pip or a Python.
func (s *state) pythonPlace() pythonPlace {
	given := s.text("bin_env", "pip_bin")
	if given == "" {
		return pythonPlace{}
	}
	prefix := path.Clean(given)
	python := path.Join(prefix, "bin/python")
	dir := path.Dir(prefix)
	if program := pythonProgram().FindStringSubmatch(path.Base(prefix)); program != nil && (dir == "." || path.Base(dir) == "bin" || path.Base(dir) == "shims") {
		name := "python" + cmp.Or(program[1], "3")
		if slices.Contains([]string{".", "/bin", "/usr/bin", "/usr/local/bin"}, dir) {
			return pythonPlace{python: name}
		}
		prefix = path.Dir(dir)
		python = path.Join(dir, name)
	}
	isManaged := func(other *state) bool { return strings.HasPrefix(other.module, "virtualenv") }
	if !slices.ContainsFunc(slices.Concat(s.byName[prefix], s.byName[prefix+"/"]), isManaged) {
		s.dependsOnMachine()
		if exists(python) && !exists(path.Join(prefix, "pyvenv.cfg")) { // as pyenv and conda make them
			return pythonPlace{python: python}
		}
	}
	return pythonPlace{venv: prefix}
}

// pipOptions has pip's long options by their names, as in {"index-url": "…"}. A flag's value is "1".
type pipOptions map[string]string

// pipTexts and pipFlags have pip's option for each argument of the states.
var (
	pipTexts = map[string]string{
		"index_url": "index-url", "extra_index_url": "extra-index-url", "find_links": "find-links", "trusted_host": "trusted-host",
		"proxy": "proxy", "cert": "cert", "timeout": "timeout", "log": "log", "no_binary": "no-binary", "source": "src", "target": "target",
		"exists_action": "exists-action", "pip_exists_action": "exists-action", "pip_cache_dir": "cache-dir",
		"global_options": "global-option", "install_options": "install-option",
	}
	pipFlags = map[string]string{
		"no_index": "no-index", "pre_releases": "pre", "no_deps": "no-deps", "no_cache_dir": "no-cache-dir", "pip_no_cache_dir": "no-cache-dir",
		"upgrade": "upgrade", "pip_upgrade": "upgrade", "force_reinstall": "force-reinstall",
		"ignore_installed": "ignore-installed", "pip_ignore_installed": "ignore-installed",
	}
)

// pipOptions reads the arguments that become options of pip.
func (s *state) pipOptions() pipOptions {
	options := pipOptions{}
	for argument, option := range pipTexts {
		if n := s.arg(argument); !isEmpty(n) && !n.Is(yaml11.Bool) {
			options[option] = strings.Join(n.Strs(), " ")
		}
	}
	for _, option := range []string{"extra-index-url", "find-links", "trusted-host"} {
		if options[option] != "" {
			options[option] = strings.ReplaceAll(options[option], ",", " ")
		}
	}
	for argument, option := range pipFlags {
		if s.flag(argument, false) {
			options[option] = "1"
		}
	}
	last := ""
	for _, word := range s.extraPipWords() {
		name, isOption := strings.CutPrefix(word, "--")
		switch {
		case isOption:
			var value string
			last, value, _ = strings.Cut(name, "=")
			options[last] = cmp.Or(value, "1")
		case last == "" || strings.HasPrefix(word, "-"):
			s.Refuse(s.arg("extra_args").Place, "The word "+word+" in extra_args", "Use the option's long name.")
		default:
			options[last] = word
		}
	}
	return options
}

func (s *state) extraPipWords() (words []string) {
	for _, item := range s.arg("extra_args").List() {
		if !item.Is(yaml11.Map) {
			words = append(words, item.Str())
			continue
		}
		for _, pair := range item.Entries() {
			words = append(words, pair.Key.Text, pair.Value.Str())
		}
	}
	return words
}

// take removes an option, and returns its value.
func (o pipOptions) take(name string) string {
	value := o[name]
	delete(o, name)
	return value
}

// needsCommand reports whether an option has pip install in every run, or where pip_package would not look.
func (o pipOptions) needsCommand() bool {
	return slices.ContainsFunc([]string{"force-reinstall", "ignore-installed", "target", "prefix", "root", "user"}, func(name string) bool { return o[name] != "" })
}

// pipEnvironment returns the state's variables, and those by which pip takes the options.
func (s *state) pipEnvironment(options pipOptions) hcl.Expr {
	fields := s.variableFields("env_vars")
	for name, value := range options {
		if name == "no-build-isolation" { // pip reads this variable the wrong way round
			value = "0"
		}
		fields = append(fields, hcl.Field{Name: "PIP_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")), Value: hcl.Quote(value)})
	}
	slices.SortStableFunc(fields, func(a, b hcl.Field) int { return cmp.Compare(a.Name, b.Name) })
	return hcl.Object(slices.CompactFunc(fields, func(a, b hcl.Field) bool { return a.Name == b.Name })...)
}

// variableFields reads environment variables from a mapping, or a list of mappings.
func (s *state) variableFields(argument string) (fields []hcl.Field) {
	for _, item := range s.arg(argument).List() {
		for _, pair := range item.Entries() {
			fields = append(fields, hcl.Field{Name: pair.Key.Text, Value: hcl.Quote(pair.Value.Str())})
		}
	}
	return fields
}

// addNext adds a block under the state's id if it is its first, and otherwise as a part.
func (s *state) addNext(kind, word string) *hcl.Block {
	if s.blocks == nil {
		return s.add(kind, "")
	}
	return s.addPart(kind, word)
}

func (s *state) addPip(place pythonPlace, word string) *hcl.Block {
	return s.addNext("pip_package", word).
		Set("venv", hcl.Text(place.venv)).
		Set("python", hcl.Text(place.python)).
		Set("user", s.toolUser())
}

// toolUser returns who runs a language's package manager. Root needs no naming, and would mean its own directory.
func (s *state) toolUser() hcl.Expr {
	user := s.text("user", "runas")
	return hcl.When(user != "root", hcl.Text(user))
}

// addPipInstall adds a pip_package that has the state's options, and as yet nothing to install.
func (s *state) addPipInstall(place pythonPlace, word string) *hcl.Block {
	options := s.pipOptions()
	flag := func(name string, value hcl.Expr) hcl.Expr { return hcl.When(options.take(name) != "", value) }
	list := func(name string) hcl.Expr { return hcl.Texts(strings.Fields(options.take(name))...) }
	b := s.addPip(place, word).
		Set("ensure", flag("upgrade", `"latest"`)).
		Set("index_url", hcl.Text(options.take("index-url"))).
		Set("extra_index_urls", list("extra-index-url")).
		Set("find_links", list("find-links")).
		Set("no_index", flag("no-index", "true")).
		Set("trusted_hosts", list("trusted-host")).
		Set("ca_file", hcl.Text(options.take("cert"))).
		Set("proxy", hcl.Text(options.take("proxy"))).
		Set("constraints", hcl.Text(options.take("constraint"))).
		Set("prereleases", flag("pre", "true")).
		Set("dependencies", flag("no-deps", "false")).
		Set("break_system_packages", flag("break-system-packages", "true"))
	env := s.pipEnvironment(options)
	if strings.Contains(string(env), "PIP_BREAK_SYSTEM_PACKAGES") {
		b.Set("break_system_packages", "true")
	}
	return b.Set("env", env)
}

// requirementFiles returns the state's files of requirements. It reports false if one is missing from the roots.
func (s *state) requirementFiles() (files []hcl.Expr, found bool) {
	for _, name := range s.commaList("requirements") {
		if !strings.Contains(name, "://") {
			if !path.IsAbs(name) {
				name = path.Join(cmp.Or(s.text("cwd"), s.home(s.text("user"))), name)
			}
			files = append(files, hcl.Quote(name))
			continue
		}
		src := s.source(s.args.Like(yaml11.String, name))
		if src == nil {
			return nil, false
		}
		if src.url != "" {
			s.Refuse(s.arg("requirements").Place, "A file of requirements on a server", "Fetch it with file.managed.")
		}
		files = append(files, s.path(src))
	}
	return files, true
}

// commaList returns the items of an argument that is a list, or a text with commas.
func (s *state) commaList(name string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(s.arg(name).Strs(), ","), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// installWithPip adds the blocks for some packages, and for the state's requirements and editable projects.
func (s *state) installWithPip(place pythonPlace, packages []string) {
	s.ignore("cwd use_vt use_wheel no_use_wheel cache_dir repo no_chown")
	options := s.pipOptions()
	s.pipEnvironment(options)
	files, found := s.requirementFiles()
	if !found {
		return
	}
	var names, unnamed []string
	var urls [][2]string
	for _, given := range packages {
		named := namedURL().FindStringSubmatch(given)
		egg := eggURL().FindStringSubmatch(given)
		switch {
		case options.needsCommand():
			unnamed = append(unnamed, given)
		case named != nil:
			urls = append(urls, [2]string{named[1], named[2]})
		case egg != nil:
			urls = append(urls, [2]string{egg[1], given})
		case strings.Contains(given, "/") || strings.HasPrefix(given, ".") || strings.HasSuffix(given, ".whl") || strings.HasSuffix(given, ".tar.gz"):
			unnamed = append(unnamed, given)
		default:
			names = append(names, given)
		}
	}
	for _, project := range s.commaList("editable") {
		unnamed = append(unnamed, "-e "+project)
	}
	if options.needsCommand() {
		s.addPipCommand(place, unnamed, files)
		return
	}
	for _, file := range files {
		s.addPipInstall(place, "requirements").Set("requirements", file)
	}
	if names != nil {
		s.addPipInstall(place, "packages").Set("names", hcl.Texts(names...))
	}
	for _, url := range urls {
		s.addPipInstall(place, "url").Set("name", hcl.Quote(url[0])).Set("url", hcl.Quote(url[1]))
	}
	if unnamed != nil {
		s.addPipCommand(place, unnamed, nil)
	}
}

// listFromInput keeps the standard input in the file $list, so that no login in it becomes an argument.
const listFromInput = `list=$(mktemp) || exit
trap 'rm -f "$list"' EXIT
cat > "$list" && `

// addPipCommand has pip install in every run, as Salt does where it cannot tell what is installed.
func (s *state) addPipCommand(place pythonPlace, lines []string, files []hcl.Expr) {
	env := s.pipEnvironment(s.pipOptions())
	input := strings.Join(lines, "\n") + "\n"
	script := listFromInput + shell(place.interpreter()) + ` -m pip install -r "$list" "$@"` + "\n"
	run := hcl.Script(script)
	if files != nil {
		words := []hcl.Expr{`"sh"`, `"-c"`, hcl.Quote(script), `"sh"`}
		for _, file := range files {
			words = append(words, `"-r"`, "abspath("+file+")")
		}
		run = hcl.List(words...)
	}
	s.addNext("command", "install").
		Set("run", run).
		Set("stdin", hcl.Quote(input)).
		Set("user", s.toolUser()).
		Set("cwd", s.quoted("cwd")).
		Set("env", env).
		Set("changed_on", `"Successfully installed"`).
		Set("sensitive", hcl.When(urlLogin().MatchString(input+string(env)), "true"))
}

// oldPipArguments are for options that pip no longer has.
const oldPipArguments = "mirrors build download download_cache pip_download pip_download_cache no_install no_download " +
	"allow_all_external allow_external allow_unverified process_dependency_links"

// refuseIfSet is refuseOnly, where an argument that is false asks for nothing.
func (s *state) refuseIfSet(names string) {
	set := slices.DeleteFunc(strings.Fields(names), func(name string) bool {
		value, isFlag := s.arg(name).AsFlag()
		return isFlag && !value
	})
	s.refuseOnly(strings.Join(set, " "))
}

func (s *state) pipInstalled() {
	packages := s.packageTexts("pkgs")
	switch {
	case !isEmpty(s.arg("requirements", "editable")):
		packages = nil
	case packages == nil:
		packages = []string{s.name}
	}
	s.installWithPip(s.pythonPlace(), packages)
	s.refuseIfSet(oldPipArguments)
}

// packageTexts reads a list of packages, in which one with a version may be a mapping.
func (s *state) packageTexts(argument string) (packages []string) {
	for _, item := range s.arg(argument).List() {
		if !item.Is(yaml11.Map) {
			packages = append(packages, item.Strs()...)
			continue
		}
		for _, pair := range item.Entries() {
			packages = append(packages, strings.TrimSpace(pair.Key.Text+" "+pair.Value.Str()))
		}
	}
	return packages
}

// pythonName matches a package's name with nothing else.
var pythonName = lazy.Regexp(`^[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$`)

func (s *state) pipRemoved() {
	s.ignore("log proxy timeout cwd use_vt user")
	place := s.pythonPlace()
	if pythonName().MatchString(s.name) { // Salt finds no other installed
		s.addPip(place, "").Set("name", hcl.Quote(s.name)).Set("ensure", `"absent"`).Set("force", "true")
	}
}

func (s *state) pipUpToDate() {
	s.ignore("use_vt")
	pip := shell(s.pythonPlace().interpreter()) + " -m pip --disable-pip-version-check"
	list := "old=$(" + pip + " list --outdated --format=columns)"
	b := s.add("command", "").
		Set("run", hcl.Script(list+" || exit\n"+`for name in $(echo "$old" | awk 'NR > 2 { print $1 }'); do `+pip+` install --upgrade "$name" || exit; done`+"\n")).
		Set("user", s.toolUser()).
		Set("cwd", s.quoted("cwd"))
	s.skipIf(b, list+` && test -z "$old"`)
}

func (s *state) virtualenv() {
	if !path.IsAbs(s.name) {
		jinja.Fail("%s is not an absolute path", s.name)
	}
	s.ignore("venv_bin distribute never_download extra_search_dir pip symlinks")
	place := pythonPlace{venv: path.Clean(s.name)}
	s.addFor("python_venv", "path", place.venv).
		Set("python", s.quoted("python")).
		Set("user", s.toolUser()).
		Set("system_site_packages", s.ifTrue("system_site_packages")).
		Set("prompt", s.quoted("prompt")).
		Set("creates", hcl.Quote(place.interpreter())) // Salt leaves one that exists as it is
	packages := s.packageTexts("pip_pkgs")
	if s.arg("pip_pkgs").Is(yaml11.String) {
		packages = s.commaList("pip_pkgs")
	}
	if packages != nil || !isEmpty(s.arg("requirements")) {
		s.installWithPip(place, packages)
	} else {
		s.ignore("cwd use_vt use_wheel no_use_wheel env_vars")
		s.pipOptions()
	}
	s.refuseIfSet("clear " + oldPipArguments)
}
