package salt

import (
	"regexp"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

var systemFunctions = stateFunctions{
	"sysctl.present":  (*state).sysctl,
	"kmod.present":    (*state).kmod,
	"kmod.absent":     (*state).kmod,
	"mount.mounted":   (*state).mounted,
	"mount.unmounted": (*state).unmounted,
	"mount.swap": func(s *state) {
		s.requireDefault("persist", true)
		s.add("swap", "device")
	},
	"host.present":  (*state).host,
	"host.absent":   (*state).host,
	"host.only":     (*state).onlyHosts,
	"alias.present": (*state).alias,
	"alias.absent":  (*state).alias,
	"timezone.system": func(s *state) {
		s.requireDefault("utc", true)
		s.add("timezone", "name")
	},
	"locale.system":    func(s *state) { s.add("locale", "name") },
	"locale.present":   (*state).locale,
	"alternatives.set": func(s *state) { s.add("alternative", "name").Set("path", s.quoted("path")) },
	"alternatives.remove": func(s *state) {
		s.add("alternative", "name").Set("path", s.quoted("path")).Set("ensure", `"absent"`)
	},
	"alternatives.install": (*state).installAlternative,
	"alternatives.auto":    func(s *state) { s.updateAlternatives("auto", "--auto", s.name) },
}

func (s *state) installAlternative() {
	path := s.text("path")
	priority := s.text("priority")
	s.updateAlternatives(path+" - priority "+priority, "--install", s.text("link"), s.name, path, priority)
}

// updateAlternatives runs that program, unless its --display shows the wanted text. The type alternative
// would not do, because it does not leave the choice to the priorities.
func (s *state) updateAlternatives(wanted string, args ...string) {
	b := s.add("command", "").Set("run", hcl.Texts(append([]string{"update-alternatives"}, args...)...))
	display := "LC_ALL=C " + shell("update-alternatives", "--display", s.name)
	s.skipIf(b, display+" | "+shell("grep", "-qwF", "--", strings.TrimSpace(wanted)))
}

func (s *state) alias() {
	line := s.name + ": " + strings.Join(s.arg("target").Strs(), ", ")
	entry := s.add("file_line", "").
		Set("path", `"/etc/aliases"`).
		Set("match", hcl.Quote(`^`+regexp.QuoteMeta(s.name)+`\s*:`)).
		Set("ensure", s.ensure()).
		Set("line", hcl.When(!s.removes(), hcl.Quote(line))).
		Set("create", "true")
	rebuild := s.addPart("command", "newaliases").
		Set("run", hcl.Texts("newaliases")).
		Set("onchanges", hcl.List(entry.Ref()))
	s.skipIf(rebuild, "! command -v newaliases")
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

func (s *state) sysctl() {
	s.requireDefault("ignore", false)
	value := strings.TrimSpace(s.text("value"))
	file := s.text("config")
	s.add("sysctl", "name").Set("value", hcl.Quote(value)).Set("persist", hcl.When(file != "", "false"))
	if file != "" {
		s.addPart("file_line", "config").
			Set("path", hcl.Quote(file)).
			Set("match", hcl.Quote(`^\s*`+regexp.QuoteMeta(s.name)+`\s*=`)).
			Set("line", hcl.Quote(s.name+" = "+value)).
			Set("create", "true")
	}
}

func (s *state) kmod() {
	s.ignore("comment")
	names := s.arg("mods").Strs()
	if names == nil {
		names = []string{s.name}
	}
	for _, name := range names {
		s.addFor("kernel_module", "name", name).
			Set("ensure", s.ensure()).
			Set("persist", hcl.When(!s.flag("persist", false) && !s.removes(), "false"))
	}
}

func (s *state) requireFstab() {
	if config := s.text("config"); config != "" && config != "/etc/fstab" {
		s.Refuse(s.at, "The file "+config+" for mounts", "There is /etc/fstab.")
	}
}

func (s *state) mounted() {
	defer s.refuseOnly("user")
	s.ignore("mkmnt match_on device_name_regex extra_mount_invisible_options extra_mount_invisible_keys")
	s.ignore("extra_mount_ignore_fs_keys extra_mount_translate_options hidden_opts")
	s.requireFstab()
	s.addPath("mount").
		Set("device", s.quoted("device")).
		Set("type", s.quoted("fstype")).
		Set("options", hcl.Text(strings.Join(s.arg("opts").Strs(), ","))).
		Set("dump", s.number("dump")).
		Set("pass", s.number("pass_num")).
		Set("persist", s.ifFalse("persist"))
	s.requireDefault("mount", true)
}

func (s *state) unmounted() {
	defer s.refuseOnly("user")
	s.ignore("device")
	s.requireFstab()
	if s.flag("persist", false) {
		s.addPath("mount").Set("ensure", `"absent"`)
	} else {
		b := s.add("command", "").Set("run", hcl.Texts("umount", s.absolutePath())).Set("live", "true")
		s.skipIf(b, "! "+shell("mountpoint", "-q", s.absolutePath()))
	}
}

func (s *state) host() {
	s.ignore("clean comment")
	addresses := s.arg("ip").Strs()
	if !s.removes() {
		s.add("host_entry", "name").Set("ip", oneOrMore(addresses))
		return
	}
	// The name stays on the lines of other addresses. A line that has no other name is removed.
	for _, ip := range addresses {
		start := `^[ \t]*` + regexp.QuoteMeta(ip)
		name := `[ \t]+` + regexp.QuoteMeta(s.name)
		alone := start + name + `[ \t]*(?:#.*)?\n`
		amongOthers := `(` + start + `(?:[ \t]+[^\s#]+)*?)` + name + `([ \t]|$)`
		s.add("file_replace", "").
			Set("path", `"/etc/hosts"`).
			Set("replacement", hcl.Quote("${1}${2}")).
			Set("pattern", hcl.Quote(alone+"|"+amongOthers))
	}
}

// onlyHosts translates host.only, whose name is an address.
func (s *state) onlyHosts() {
	names := s.arg("hostnames").Strs()
	b := s.add("file_line", "").
		Set("path", `"/etc/hosts"`).
		Set("match", hcl.Quote(`^\s*`+regexp.QuoteMeta(s.name)+`\s`))
	if names == nil {
		b.Set("ensure", `"absent"`)
	} else {
		b.Set("line", hcl.Quote(s.name+"\t"+strings.Join(names, " ")))
	}
}
