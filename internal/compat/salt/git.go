package salt

import (
	"cmp"
	"path"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
)

var gitFunctions = stateFunctions{
	"git.latest":       (*state).checkout,
	"git.detached":     (*state).checkout,
	"git.cloned":       (*state).checkout,
	"git.config_set":   (*state).gitConfig,
	"git.config_unset": (*state).gitConfig,
	"git.present":      (*state).gitInit,
}

// gitUser returns who runs git.
func (s *state) gitUser() hcl.Expr {
	s.ignore("password output_encoding")
	return s.quoted("user", "runas")
}

func (s *state) gitInit() {
	dir := s.absolutePath()
	words := []string{"git", "init", "--quiet"}
	marker := path.Join(dir, ".git")
	if s.flag("bare", true) {
		words = append(words, "--bare")
		marker = path.Join(dir, "HEAD")
	}
	for _, name := range []string{"template", "separate_git_dir", "shared"} {
		if value := s.arg(name); value != nil {
			words = append(words, "--"+strings.ReplaceAll(name, "_", "-")+"="+commandText(value))
		}
	}
	isRepository := shell("test", "-e", marker)
	run := shell(append(words, "--", dir)...)
	if s.flag("force", false) {
		s.skipIf(s.addFor("directory", "path", dir).Set("ensure", `"absent"`), isRepository)
	} else {
		run = `[ -z "$(` + shell("ls", "-A", "--", dir) + ` 2> /dev/null)" ] || { echo 'it holds files, and is no repository' >&2; exit 1; }; ` + run
	}
	s.skipIf(s.add("command", "").Set("run", hcl.Quote(run)).Set("user", s.gitUser()), isRepository)
}

// checkout translates the functions that clone. A fetch is always forced, which loses nothing of the checkout's own.
func (s *state) checkout() {
	s.ignore("force_fetch fetch_tags sync_tags fetch_remote refspec_branch refspec_tag branch")
	target := s.text("target")
	if target == "" {
		jinja.Fail("it needs a target")
	}
	if s.ifTrue("bare", "mirror") != "" {
		s.bareClone(target)
		return
	}
	if remote := s.arg("remote"); remote != nil && remote.Str() != "origin" {
		s.Refuse(remote.Place, "A remote other than origin", "")
	}
	if user := s.gitUser(); user != "" { // in Salt, the user's git makes the directories above the checkout
		parent := path.Dir(path.Clean(target))
		b := s.addPart("command", "parent").Set("run", hcl.Quote(shell("mkdir", "-p", "--", parent)+" || true")).Set("user", user)
		s.skipIf(b, shell("test", "-d", parent))
	}
	ref := cmp.Or(s.text("rev"), s.text("branch"))
	if branch := s.text("branch"); branch != "" && branch != ref {
		s.warn("The checkout gets no local branch "+branch, "It has the files of "+ref+", under that name.")
	}
	b := s.addFor("git", "path", target).
		Set("url", hcl.Quote(s.name)).
		Set("ref", hcl.When(ref != "HEAD", hcl.Text(ref))).
		Set("user", s.gitUser()).
		Set("depth", s.number("depth")).
		Set("submodules", s.ifTrue("submodules")).
		Set("replace", s.ifTrue("force_clone")).
		Set("env", s.gitEnvironment())
	onMove := s.ifTrue("force_checkout", "hard_reset")
	switch {
	case s.text("force_reset") == "remote-changes":
		b.Set("force_move", "true")
	case s.flag("force_reset", false):
		b.Set("force", "true")
	default:
		b.Set("force_move", onMove)
	}
	isCloned := shell("test", "-e", path.Join(target, ".git"))
	switch {
	case s.function == "cloned" && ref != "":
		s.skipIf(b, shell("grep", "-qsxF", "--", "ref: refs/heads/"+ref, path.Join(target, ".git/HEAD")))
	case s.function == "cloned":
		s.skipIf(b, isCloned)
	case !s.flag("update_head", true):
		s.skipIf(b, isCloned)
		s.addFetch(target)
	}
}

func (s *state) addFetch(target string) {
	s.addPart("command", "fetch").
		Set("run", hcl.Quote(shell("git", "-C", target, "fetch", "--force", "origin")+" 2>&1")).
		Set("user", s.gitUser()).
		Set("env", s.gitEnvironment()).
		Set("changed_on", `" -> "`)
}

func (s *state) bareClone(target string) {
	s.ignore("rev force_reset force_checkout submodules")
	s.requireDefault("force_clone", false)
	words := []string{"git", "clone", "--quiet", "--bare", "--config", "remote.origin.fetch=+refs/heads/*:refs/heads/*"}
	if s.flag("mirror", false) {
		words = []string{"git", "clone", "--quiet", "--mirror"}
	}
	b := s.add("command", "").
		Set("run", hcl.Texts(append(words, "--", s.name, target)...)).
		Set("user", s.gitUser()).
		Set("env", s.gitEnvironment())
	s.skipIf(b, shell("test", "-e", path.Join(target, "HEAD")))
	s.addFetch(target)
}

// loginHelper has git take its login from the environment, so that no process has it among its arguments.
const loginHelper = `!answer() { printf 'username=%s\npassword=%s\n' "$GIT_LOGIN_USER" "$GIT_LOGIN_PASSWORD"; }; answer`

func (s *state) gitEnvironment() hcl.Expr {
	var env []hcl.Field
	set := func(name, value string) { env = append(env, hcl.Field{Name: name, Value: hcl.Quote(value)}) }
	ssh := []string{"ssh"}
	for _, key := range s.arg("identity").Strs() {
		ssh = append(ssh, "-i", key)
		if strings.HasPrefix(key, "salt://") {
			s.Refuse(s.at, "An identity in the roots", "Put it on the machine with file.managed.")
		}
	}
	if len(ssh) > 1 {
		set("GIT_SSH_COMMAND", shell(ssh...))
	}
	if password := s.text("https_pass"); s.text("https_user") != "" {
		if !strings.HasPrefix(s.name, "https://") {
			jinja.Fail("https_user needs a URL that starts with https://")
		}
		server, _, _ := strings.Cut(strings.TrimPrefix(s.name, "https://"), "/")
		set("GIT_CONFIG_COUNT", "1")
		set("GIT_CONFIG_KEY_0", "credential.https://"+server+".helper")
		set("GIT_CONFIG_VALUE_0", loginHelper)
		set("GIT_LOGIN_USER", s.text("https_user"))
		set("GIT_LOGIN_PASSWORD", password)
	}
	return hcl.Object(env...)
}

func (s *state) gitConfig() {
	git := "git config --global "
	if repository := s.text("repo"); !s.flag("global", false) {
		if repository == "" {
			s.failAtRun("it needs repo, or global: True")
			return
		}
		git = shell("git", "-C", repository, "config", "--local") + " "
	}
	key := []string{"--", s.name}
	if pattern := s.text("value_regex"); pattern != "" {
		key = append(key, pattern)
	}
	get := git + "--get-all " + shell(key...)
	run := git + "--unset " + shell(key...)
	if s.flag("all", false) {
		run = git + "--unset-all " + shell(key...)
	}
	done := "! " + get
	if s.function == "config_set" {
		var commands, values []string
		action := "--replace-all"
		for _, value := range s.arg("multivar", "value").List() {
			values = append(values, pythonText(value))
			commands = append(commands, git+shell(action, "--", s.name, pythonText(value)))
			action = "--add"
		}
		if values == nil {
			s.failAtRun("it needs value or multivar")
			return
		}
		run = strings.Join(commands, " && ")
		done = `test "$(` + get + `)" = ` + shell(strings.Join(values, "\n"))
	}
	b := s.add("command", "").Set("run", hcl.Quote(run)).Set("user", s.gitUser())
	s.skipIf(b, done)
}
