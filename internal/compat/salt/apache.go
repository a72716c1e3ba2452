package salt

import (
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

var apacheFunctions = stateFunctions{
	"apache_module.enabled":  (*state).apache,
	"apache_module.disabled": (*state).apache,
	"apache_conf.enabled":    (*state).apache,
	"apache_conf.disabled":   (*state).apache,
	"apache_site.enabled":    (*state).apache,
	"apache_site.disabled":   (*state).apache,
}

// apacheKind has the end of the names of a2enmod and its kin, and where their links are.
type apacheKind struct{ program, dir, suffix string }

var apacheKinds = map[string]apacheKind{
	"apache_module": {program: "mod", dir: "/etc/apache2/mods-enabled/", suffix: ".load"},
	"apache_conf":   {program: "conf", dir: "/etc/apache2/conf-enabled/", suffix: ".conf"},
	"apache_site":   {program: "site", dir: "/etc/apache2/sites-enabled/", suffix: ".conf"},
}

func (s *state) apache() {
	kind := apacheKinds[s.module]
	file := s.name
	if !strings.HasSuffix(file, ".conf") && !strings.HasSuffix(file, kind.suffix) {
		file += kind.suffix
	}
	isEnabled := shell("test", "-L", kind.dir+file)
	switch {
	case s.module == "apache_module" && s.Grain("os_family") == "Suse":
		isEnabled = shell("a2enmod", "-q", s.name)
	case s.module == "apache_site" && s.name == "default":
		isEnabled = joined("||", isEnabled, shell("test", "-L", kind.dir+"000-"+file))
	}
	b := s.add("command", "")
	if s.function == "enabled" {
		s.skipIf(b.Set("run", hcl.Texts("a2en"+kind.program, s.name)), isEnabled)
	} else {
		s.skipIf(b.Set("run", hcl.Texts("a2dis"+kind.program, s.name)), "! "+grouped(isEnabled))
	}
}
