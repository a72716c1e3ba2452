package salt

import (
	"trueup/internal/clients/systemd"
	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
)

var serviceFunctions = stateFunctions{
	"service.running":   (*state).running,
	"service.dead":      (*state).dead,
	"service.enabled":   (*state).enabled,
	"service.disabled":  func(s *state) { s.service("unmasked").Set("enabled", "false").Set("keep_mask", "true") },
	"service.masked":    (*state).mask,
	"service.unmasked":  (*state).mask,
	"service.mod_watch": (*state).refreshService,
}

func (s *state) service(ensure string) *hcl.Block {
	s.ignore("sig no_block unmask unmask_runtime full_restart force init_delay reload enable timeout")
	s.refuseOnly("root")
	if (s.function == "running" || s.function == "dead") && s.args.Get("enabled") != nil {
		s.failAtRun(s.fullName() + " has no argument enabled; write enable")
	}
	return s.add("service", "name").Set("ensure", hcl.Text(ensure))
}

func (s *state) dead() {
	s.service("stopped").Set("enabled", s.boolean("enable"))
}

// enabled lets a unit pass that needs no enabling, such as a static one.
func (s *state) enabled() {
	b := s.service("unmasked").Set("enabled", "true").Set("keep_mask", hcl.When(!s.unmasks(), "true"))
	s.skipIf(b, shell("systemctl", "is-enabled", "--quiet", "--", s.name))
}

func (s *state) unmasks() bool { return s.ifTrue("unmask", "unmask_runtime") != "" }

// mask does not use the type service, which would also stop the unit.
func (s *state) mask() {
	words := []string{"systemctl", "mask"}
	dir := "/etc/systemd/system/"
	done := ""
	if s.function == "unmasked" {
		words[1] = "unmask"
		done = "! "
	}
	if s.flag("runtime", false) {
		words = append(words, "--runtime")
		dir = "/run/systemd/system/"
	}
	b := s.add("command", "").Set("run", hcl.Texts(append(words, "--", s.name)...)).Set("live", s.ifTrue("runtime"))
	s.skipIf(b, done+shell("test", dir+systemd.FullName(s.name), "-ef", "/dev/null"))
}

func (s *state) running() {
	s.addRunningService()
	s.watchAs = "watch"
	s.listener = (*state).addRunningService
}

func (s *state) addRunningService() *hcl.Block {
	delay := s.arg("init_delay").Number(0)
	b := s.service("")
	switch s.boolean("enable") { // for true it is enabled if it can be, since Salt takes a static unit for enabled
	case "":
		b.Set("auto_enable", "false")
	case "false":
		b.Set("enabled", "false")
	}
	b.Set("keep_mask", hcl.When(!s.unmasks(), "true"))
	b.Set("reload", s.ifTrue("reload"))
	b.Set("settle", hcl.When(delay > 0, seconds(delay)))
	return b
}

// refreshService translates service.mod_watch, which does each time what a watch would.
func (s *state) refreshService() {
	defer s.refuseOnly("")
	s.ignore("sig no_block full_restart force init_delay reload")
	systemctl := func(verb string) string { return shell("systemctl", verb, "--", s.name) }
	isActive := shell("systemctl", "is-active", "--quiet", "--", s.name)
	run := systemctl("restart")
	switch function := s.text("sfun"); {
	case function == "dead":
		s.dead()
		return
	case function != "running":
		s.failAtRun("service.mod_watch needs sfun, which is running or dead")
		return
	case s.flag("reload", false) && s.flag("force", false):
		run = "if " + isActive + "; then " + systemctl("force-reload") + "; else " + systemctl("start") + "; fi"
	case s.flag("reload", false):
		run = "if " + isActive + "; then " + systemctl("reload") + "; else " + systemctl("start") + "; fi"
	}
	if delay := s.arg("init_delay").Number(0); delay > 0 {
		run += " && sleep " + jinja.Text(jinja.Int(delay))
	}
	run = `if [ "$(` + shell("systemctl", "show", "--value", "-p", "NeedDaemonReload", "--", s.name) + `)" = yes ]; then systemctl daemon-reload; fi` + "\n" + run
	s.listener = func(s *state) *hcl.Block { return s.add("command", "").Set("run", hcl.Script(run)).Set("live", "true") }
	s.listener(s)
}
