package salt

import (
	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
)

var serviceFunctions = stateFunctions{
	"service.running":  (*state).running,
	"service.dead":     func(s *state) { s.service("stopped").Set("enabled", s.boolean("enable")) },
	"service.enabled":  func(s *state) { s.service("unmasked").Set("enabled", "true") },
	"service.disabled": (*state).disabled,
	"service.masked":   func(s *state) { s.service("masked") },
	"service.unmasked": func(s *state) { s.service("unmasked") },
}

func (s *state) service(ensure string) *hcl.Block {
	s.ignore("sig no_block unmask unmask_runtime full_restart force init_delay reload enable")
	if s.function == "masked" || s.function == "unmasked" {
		s.requireDefault("runtime", false)
	} else {
		s.refuseOnly("root")
	}
	if (s.function == "running" || s.function == "dead") && s.args.Get("enabled") != nil {
		jinja.Fail("it has no argument enabled; write enable")
	}
	return s.add("service", "name").Set("ensure", hcl.Text(ensure))
}

func (s *state) disabled() {
	b := s.service("unmasked").Set("enabled", "false")
	s.skipIf(b, "! "+shell("systemctl", "is-enabled", "--quiet", "--", s.name))
}

func (s *state) running() {
	s.addRunningService()
	s.watchAs = "watch"
	s.listener = (*state).addRunningService
}

func (s *state) addRunningService() *hcl.Block {
	delay := s.arg("init_delay").Number(0)
	b := s.service("")
	if enable := s.boolean("enable"); enable != "" {
		b.Set("enabled", enable)
	} else {
		b.Set("auto_enable", "false")
	}
	b.Set("reload", s.ifTrue("reload"))
	b.Set("settle", hcl.When(delay > 0, seconds(delay)))
	return b
}
