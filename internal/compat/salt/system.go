package salt

import (
	"cmp"
	"regexp"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

var systemFunctions = map[string]func(*state){
	"sysctl.present": (*state).sysctl, "kmod.present": (*state).kmod, "kmod.absent": (*state).kmod,
	"mount.mounted": (*state).mounted, "mount.unmounted": (*state).unmounted,
	"mount.swap": func(s *state) {
		s.only("persist", true)
		s.add("swap", "device")
	},
	"host.present": (*state).host, "host.absent": (*state).host,
	"host.only": func(s *state) {
		names := s.arg("hostnames").Strs()
		s.add("file_line", "").Set("path", `"/etc/hosts"`).Set("match", hcl.Quote(`^\s*`+regexp.QuoteMeta(s.name)+`\s`)).
			Set("line", hcl.When(names != nil, hcl.Quote(s.name+"\t"+strings.Join(names, " ")))).Set("ensure", hcl.When(names == nil, `"absent"`))
	},
	"alias.present": (*state).alias, "alias.absent": (*state).alias,
	"timezone.system": func(s *state) {
		s.only("utc", true)
		s.add("timezone", "name")
	},
	"locale.system":       func(s *state) { s.add("locale", "name") },
	"locale.present":      (*state).locale,
	"alternatives.set":    func(s *state) { s.add("alternative", "name").Set("path", s.quoted("path")) },
	"alternatives.remove": func(s *state) { s.add("alternative", "name").Set("path", s.quoted("path")).Set("ensure", `"absent"`) },
	// These two leave the choice to the priorities, which the type alternative does not.
	"alternatives.install": func(s *state) {
		s.alternatives(s.text("path")+" - priority "+s.text("priority"), "--install", s.text("link"), s.name, s.text("path"), s.text("priority"))
	},
	"alternatives.auto": func(s *state) { s.alternatives(" auto", "--auto", s.name) },
}

func (s *state) alternatives(shown string, args ...string) {
	s.skipIf(s.add("command", "").Set("run", hcl.Texts(append([]string{"update-alternatives"}, args...)...)),
		"LC_ALL=C "+shell("update-alternatives", "--display", s.name)+" | "+shell("grep", "-qwF", "--", strings.TrimSpace(shown)))
}

func (s *state) alias() {
	s.add("file_line", "").Set("path", `"/etc/aliases"`).Set("match", hcl.Quote(`^`+regexp.QuoteMeta(s.name)+`\s*:`)).Set("ensure", s.absent()).
		Set("line", hcl.When(s.absent() == "", hcl.Quote(s.name+": "+strings.Join(s.arg("target").Strs(), ", ")))).Set("create", "true")
	s.skipIf(s.part("command", "newaliases").Set("run", hcl.Texts("newaliases")).Set("onchanges", hcl.List(s.blocks[0].Ref())), "! command -v newaliases")
}

func (s *state) locale() {
	name, charset, _ := strings.Cut(s.name, " ")
	if charset != "" && !strings.Contains(name, ".") {
		name += "." + charset
	}
	// Where locale.system names it too, that does both.
	for _, other := range s.byName[name] {
		if other.module == "locale" && other.function == "system" {
			return
		}
	}
	s.addFor("locale", "name", name).Set("default", "false")
}

func (s *state) sysctl() {
	s.only("ignore", false)
	value := strings.TrimSpace(s.text("value"))
	file := s.text("config")
	s.add("sysctl", "name").Set("value", hcl.Quote(value)).Set("persist", hcl.When(file != "", "false"))
	if file != "" {
		s.part("file_line", "config").Set("path", hcl.Quote(file)).Set("match", hcl.Quote(`^\s*`+regexp.QuoteMeta(s.name)+`\s*=`)).
			Set("line", hcl.Quote(s.name+" = "+value)).Set("create", "true")
	}
}

func (s *state) kmod() {
	s.ignore("comment")
	names := s.arg("mods").Strs()
	if names == nil {
		names = []string{s.name}
	}
	for _, name := range names {
		s.addFor("kernel_module", "name", name).Set("ensure", s.absent()).Set("persist", hcl.When(!s.flag("persist", false) && s.absent() == "", "false"))
	}
}

func (s *state) fstab() {
	if config := s.text("config"); cmp.Or(config, "/etc/fstab") != "/etc/fstab" {
		s.Refuse(s.at, "The file "+config+" for mounts", "There is /etc/fstab.")
	}
}

func (s *state) mounted() {
	s.ignore("mkmnt match_on device_name_regex extra_mount_invisible_options extra_mount_invisible_keys extra_mount_ignore_fs_keys extra_mount_translate_options hidden_opts")
	s.fstab()
	s.addPath("mount").Set("device", s.quoted("device")).Set("type", s.quoted("fstype")).Set("options", hcl.Text(strings.Join(s.arg("opts").Strs(), ","))).
		Set("dump", s.number("dump")).Set("pass", s.number("pass_num")).Set("persist", hcl.When(!s.flag("persist", true), "false"))
	s.only("mount", true)
}

func (s *state) unmounted() {
	s.ignore("device")
	s.fstab()
	if s.flag("persist", false) {
		s.addPath("mount").Set("ensure", `"absent"`)
	} else {
		s.skipIf(s.add("command", "").Set("run", hcl.Texts("umount", s.wholeName())).Set("live", "true"), "! "+shell("mountpoint", "-q", s.wholeName()))
	}
}

func (s *state) host() {
	s.ignore("clean comment")
	if addresses := s.arg("ip").Strs(); s.absent() == "" {
		s.add("host_entry", "name").Set("ip", oneOrMore(addresses))
	} else {
		// It stays on the lines of other addresses.
		for _, ip := range addresses {
			line := `^[ \t]*` + regexp.QuoteMeta(ip)
			name := `[ \t]+` + regexp.QuoteMeta(s.name)
			s.add("file_replace", "").Set("path", `"/etc/hosts"`).Set("replacement", hcl.Quote("${1}${2}")).
				Set("pattern", hcl.Quote(line+name+`[ \t]*(?:#.*)?\n|(`+line+`(?:[ \t]+[^\s#]+)*?)`+name+`([ \t]|$)`))
		}
	}
}
