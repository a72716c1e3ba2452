package salt

import (
	"cmp"
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

var gitFunctions = map[string]func(*state){
	"git.latest": (*state).checkout, "git.detached": (*state).checkout, "git.cloned": (*state).checkout,
	"git.config_set": (*state).gitConfig, "git.config_unset": (*state).gitConfig,
	"git.present": func(s *state) {
		run := []string{"git", "init", "--quiet", "--bare", s.wholeName()}
		marker := path.Join(s.wholeName(), "HEAD")
		if !s.flag("bare", true) {
			run = slices.Delete(run, 3, 4)
			marker = path.Join(s.wholeName(), ".git")
		}
		s.skipIf(s.add("command", "").Set("run", hcl.Texts(run...)).Set("user", s.quoted("user")), shell("test", "-e", marker))
	},
}

func (s *state) checkout() {
	s.ignore("force_fetch fetch_tags sync_tags update_head branch")
	s.only("bare", false)
	s.only("mirror", false)
	s.only("force_clone", false)
	ref := cmp.Or(s.text("rev"), s.text("branch"))
	b := s.addFor("git", "path", s.text("target")).Set("url", hcl.Quote(s.name)).Set("ref", hcl.When(ref != "HEAD", hcl.Text(ref))).Set("user", s.quoted("user")).
		Set("depth", s.number("depth")).Set("submodules", s.ifTrue("submodules"))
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
	b.Set("env", hcl.Object(hcl.Field{Name: "GIT_SSH_COMMAND", Value: hcl.When(len(ssh) > 1, hcl.Quote(shell(ssh...)))}))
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
	run := git + shell("--unset-all", "--", s.name)
	done := "! " + git + shell("--get-all", "--", s.name)
	if s.function == "config_set" {
		done = `test "$(` + git + shell("--get-all", "--", s.name) + `)" = ` + shell(strings.Join(values, "\n"))
		for i, value := range values {
			values[i] = git + shell(map[bool]string{true: "--replace-all", false: "--add"}[i == 0], "--", s.name, value)
		}
		run = strings.Join(values, " && ")
	}
	s.skipIf(s.add("command", "").Set("run", hcl.Quote(run)).Set("user", s.quoted("user")), done)
}
