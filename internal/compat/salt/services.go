package salt

import (
	hcl "trueup/internal/compat/hclgen"
)

var serviceFunctions = map[string]func(*state){
	"service.running": (*state).running,
	"service.dead":    func(s *state) { s.service("stopped").Set("enabled", s.boolean("enable")) },
	"service.enabled": func(s *state) { s.service("unmasked").Set("enabled", "true") },
	"service.disabled": func(s *state) {
		s.skipIf(s.service("unmasked").Set("enabled", "false"), "! "+shell("systemctl", "is-enabled", "--quiet", "--", s.name))
	},
	"service.masked":   func(s *state) { s.service("masked") },
	"service.unmasked": func(s *state) { s.service("unmasked") },
}

func (s *state) service(ensure string) *hcl.Block {
	s.ignore("sig no_block unmask unmask_runtime full_restart force init_delay reload enable")
	s.only("runtime", false)
	return s.add("service", "name").Set("ensure", hcl.Text(ensure))
}

func (s *state) running() {
	block := func(s *state) *hcl.Block {
		delay := s.arg("init_delay").Number(0)
		return s.service("").Set("enabled", s.boolean("enable")).Set("auto_enable", hcl.When(s.boolean("enable") == "", "false")).
			Set("reload", s.ifTrue("reload")).Set("settle", hcl.When(delay > 0, seconds(delay)))
	}
	block(s)
	s.onWatch = "watch"
	s.listener = block
}
