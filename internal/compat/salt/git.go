package salt

import (
	"cmp"
	"path"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

var gitFunctions = stateFunctions{
	"git.latest":       (*state).checkout,
	"git.detached":     (*state).checkout,
	"git.cloned":       (*state).checkout,
	"git.config_set":   (*state).gitConfig,
	"git.config_unset": (*state).gitConfig,
	"git.present":      (*state).gitInit,
}

func (s *state) gitInit() {
	dir := s.absolutePath()
	run := hcl.Texts("git", "init", "--quiet", dir)
	marker := path.Join(dir, ".git")
	if s.flag("bare", true) {
		run = hcl.Texts("git", "init", "--quiet", "--bare", dir)
		marker = path.Join(dir, "HEAD")
	}
	b := s.add("command", "").Set("run", run).Set("user", s.quoted("user"))
	s.skipIf(b, shell("test", "-e", marker))
}

func (s *state) checkout() {
	s.ignore("force_fetch fetch_tags sync_tags update_head branch")
	s.requireDefault("bare", false)
	s.requireDefault("mirror", false)
	s.requireDefault("force_clone", false)
	ref := cmp.Or(s.text("rev"), s.text("branch"))
	b := s.addFor("git", "path", s.text("target")).
		Set("url", hcl.Quote(s.name)).
		Set("ref", hcl.When(ref != "HEAD", hcl.Text(ref))).
		Set("user", s.quoted("user")).
		Set("depth", s.number("depth")).
		Set("submodules", s.ifTrue("submodules"))
	if s.text("force_reset") != "remote-changes" {
		b.Set("force", s.ifTrue("force_reset", "force_checkout", "hard_reset"))
	}
	ssh := []string{"ssh"}
	for _, key := range s.arg("identity").Strs() {
		ssh = append(ssh, "-i", key)
		if strings.HasPrefix(key, "salt://") {
			s.Refuse(s.at, "An identity in the roots", "Put it on the machine with file.managed.")
		}
	}
	if len(ssh) > 1 {
		b.Set("env", hcl.Object(hcl.Field{Name: "GIT_SSH_COMMAND", Value: hcl.Quote(shell(ssh...))}))
	}
	if s.function == "cloned" {
		s.skipIf(b, shell("test", "-e", path.Join(s.text("target"), ".git")))
	}
}

func (s *state) gitConfig() {
	s.ignore("all")
	git := "git config --global "
	if !s.flag("global", false) {
		git = shell("git", "-C", s.text("repo"), "config", "--local") + " "
	}
	values := s.arg("multivar", "value").Strs()
	get := git + shell("--get-all", "--", s.name)
	run := git + shell("--unset-all", "--", s.name)
	done := "! " + get
	if s.function == "config_set" {
		var commands []string
		action := "--replace-all"
		for _, value := range values {
			commands = append(commands, git+shell(action, "--", s.name, value))
			action = "--add"
		}
		run = strings.Join(commands, " && ")
		done = `test "$(` + get + `)" = ` + shell(strings.Join(values, "\n"))
	}
	b := s.add("command", "").Set("run", hcl.Quote(run)).Set("user", s.quoted("user"))
	s.skipIf(b, done)
}
