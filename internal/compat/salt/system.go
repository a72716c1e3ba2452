package salt

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

var systemFunctions = stateFunctions{
	"sysctl.present":   (*state).sysctl,
	"kmod.present":     (*state).kmod,
	"kmod.absent":      (*state).kmod,
	"mount.mounted":    (*state).mounted,
	"mount.unmounted":  (*state).unmounted,
	"mount.swap":       (*state).swap,
	"host.present":     (*state).host,
	"host.absent":      (*state).host,
	"host.only":        (*state).onlyHosts,
	"alias.present":    (*state).alias,
	"alias.absent":     (*state).alias,
	"timezone.system":  (*state).timezone,
	"locale.system":    func(s *state) { s.add("locale", "name") },
	"locale.present":   (*state).locale,
	"alternatives.set": func(s *state) { s.add("alternative", "name").Set("path", s.quoted("path")) },
	"alternatives.remove": func(s *state) {
		s.add("alternative", "name").Set("path", s.quoted("path")).Set("ensure", `"absent"`)
	},
	"alternatives.install": (*state).installAlternative,
	"alternatives.auto":    func(s *state) { s.updateAlternatives(" (auto mode|is auto.)$", "--auto", s.name) },
}

// updateAlternatives runs that program, unless its --display has a line that matches. The type alternative
// would not do, because it does not leave the choice to the priorities.
func (s *state) updateAlternatives(wanted string, args ...string) {
	b := s.add("command", "").Set("run", hcl.Texts(append([]string{"update-alternatives"}, args...)...))
	display := "LC_ALL=C " + shell("update-alternatives", "--display", s.name)
	s.skipIf(b, display+" | "+shell("grep", "-qE", "--", wanted))
}

func (s *state) locale() {
	name, charset, _ := strings.Cut(s.name, " ")
	if charset != "" && !strings.Contains(name, ".") {
		name += "." + charset
	}
	// A locale.system state for the same locale generates it already.
	for _, other := range s.byName[name] {
		if other.module == "locale" && other.function == "system" {
			return
		}
	}
	s.addFor("locale", "name", name).Set("default", "false")
}

// installAlternative leaves one that is installed as it is, whatever its priority.
func (s *state) installAlternative() {
	path := s.text("path")
	s.updateAlternatives("^"+regexp.QuoteMeta(path)+" - ", "--install", s.text("link"), s.name, path, s.text("priority"))
}

// timezone leaves the hardware clock alone for utc: False, as Salt does.
func (s *state) timezone() {
	s.add("timezone", "name")
	if s.flag("utc", true) && s.here {
		s.addRewrite("/etc/adjtime", strings.NewReplacer("\nLOCAL", "\nUTC").Replace)
	}
}

func (s *state) sysctl() {
	s.requireDefault("ignore", false)
	value := strings.TrimSpace(s.text("value"))
	file := s.text("config")
	s.add("sysctl", "name").Set("value", hcl.Quote(value)).Set("persist", hcl.When(file != "" || s.here, "false"))
	line := s.name + " = " + value
	switch {
	case s.here:
		s.addRewrite(cmp.Or(file, "/etc/sysctl.d/99-salt.conf"), byLines(func(lines []string) []string {
			if lines == nil {
				lines = []string{"#", "# Kernel sysctl configuration", "#"}
			}
			return withSysctl(lines, s.name, value)
		}))
	case file != "":
		s.addPart("file_line", "config").
			Set("path", hcl.Quote(file)).
			Set("match", hcl.Quote(`^\s*`+regexp.QuoteMeta(s.name)+`\s*=`)).
			Set("line", hcl.Quote(line)).
			Set("create", "true")
	}
}

func withSysctl(lines []string, name, value string) []string {
	isThere := false
	for i, line := range lines {
		if key, have, isSetting := strings.Cut(line, "="); isSetting && strings.TrimSpace(key) == name {
			isThere = true
			if !slices.Equal(strings.Fields(have), strings.Fields(value)) {
				lines[i] = name + " = " + value
			}
		}
	}
	if isThere {
		return lines
	}
	return append(lines, name+" = "+value)
}

func (s *state) kmod() {
	comments := s.flag("comment", true)
	persists := s.flag("persist", false)
	names := s.arg("mods").Strs()
	if names == nil {
		names = []string{s.name}
	}
	for _, name := range names {
		s.addFor("kernel_module", "name", name).
			Set("ensure", s.ensure()).
			Set("persist", hcl.When((s.here || !persists) && !s.removes(), "false"))
	}
	if !persists || !s.here {
		return
	}
	s.addRewrite("/etc/modules-load.d/salt_managed.conf", byLines(func(lines []string) []string {
		for _, name := range names {
			listed := slices.Index(lines, name)
			switch {
			case !s.removes():
				lines = withOnly(lines, func(line string) bool { return strings.Trim(line, "# \t") == name }, name)
			case listed >= 0 && comments:
				lines[listed] = "#" + name
			case listed >= 0:
				lines = slices.Delete(lines, listed, listed+1)
			}
		}
		return lines
	}))
}
