package salt

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

const fstabFile = "/etc/fstab"

// fstabKeys are Salt's names for the fields of a line of fstab.
var fstabKeys = []string{"device", "name", "fstype", "opts", "dump", "pass_num"}

// fstabFields returns the six fields of a line, or nil if it is no entry.
func fstabFields(line string) []string {
	fields := strings.Fields(line)
	if len(fields) < 4 || strings.HasPrefix(fields[0], "#") {
		return nil
	}
	fields[1] = path.Clean(fields[1])
	return append(fields, "0", "0")[:len(fstabKeys)]
}

func fstabEscaped(field string) string {
	return strings.NewReplacer(`\ `, `\040`, " ", `\040`, "\t", `\011`, "\n", `\012`).Replace(field)
}

// fstab returns the file that the state lists its mount in. An import has only /etc/fstab.
func (s *state) fstab() string {
	file := cmp.Or(s.text("config"), fstabFile)
	if file != fstabFile && !s.here {
		s.Refuse(s.at, "An import of the file "+file+" for mounts", "There is /etc/fstab.")
	}
	return file
}

// addFstabEntry adds the step that lists an entry, in the place of those that agree with it in some fields.
func (s *state) addFstabEntry(entry, matchOn []string) {
	for i, field := range entry {
		entry[i] = fstabEscaped(field)
	}
	matches := func(line string) bool {
		fields := fstabFields(line)
		return fields != nil && !slices.ContainsFunc(matchOn, func(key string) bool {
			i := slices.Index(fstabKeys, key)
			return i < 0 || fields[i] != entry[i]
		})
	}
	s.addRewrite(s.fstab(), byLines(func(lines []string) []string {
		if slices.ContainsFunc(lines, func(line string) bool { return slices.Equal(fstabFields(line), entry) }) {
			return lines
		}
		return withOnly(lines, matches, fmt.Sprintf("%s\t\t%s\t%s\t%s\t%s %s", entry[0], entry[1], entry[2], entry[3], entry[4], entry[5]))
	}))
}

func (s *state) mounted() {
	defer s.refuseOnly("user")
	s.ignore("mkmnt match_on device_name_regex extra_mount_invisible_options extra_mount_invisible_keys")
	s.ignore("extra_mount_ignore_fs_keys extra_mount_translate_options hidden_opts bind_mount_copy_active_opts")
	s.fstab()
	persists := s.flag("persist", true)
	options := strings.Join(s.arg("opts").Strs(), ",")
	if !s.here {
		s.requireDefault("mount", true)
	}
	if s.flag("mount", true) {
		s.addPath("mount").
			Set("device", s.quoted("device")).
			Set("type", s.quoted("fstype")).
			Set("options", hcl.Text(options)).
			Set("dump", s.number("dump")).
			Set("pass", s.number("pass_num")).
			Set("keep_fstab", hcl.When(s.here || !persists, "true"))
	} else if s.flag("mkmnt", false) {
		s.addPath("directory").Set("makedirs", "true")
	}
	entry := []string{
		s.text("device"), s.absolutePath(), cmp.Or(s.text("fstype"), "auto"), cmp.Or(options, "defaults"),
		cmp.Or(s.text("dump"), "0"), cmp.Or(s.text("pass_num"), "0"),
	}
	// For "auto" Salt mostly goes by the device, and so drops the entry of one that is mounted twice.
	matchOn := s.arg("match_on").Strs()
	if matchOn == nil || matchOn[0] == "auto" {
		matchOn = []string{"name"}
	}
	if persists && s.here {
		s.addFstabEntry(entry, matchOn)
	}
}

func (s *state) unmounted() {
	defer s.refuseOnly("user")
	file := s.fstab()
	device := fstabEscaped(s.text("device"))
	persists := s.flag("persist", false)
	s.addPath("mount").Set("ensure", `"absent"`).Set("keep_fstab", hcl.When(s.here || !persists, "true"))
	if !persists || !s.here {
		return
	}
	point := fstabEscaped(s.absolutePath())
	s.addRewrite(file, byLines(func(lines []string) []string {
		return slices.DeleteFunc(lines, func(line string) bool {
			fields := fstabFields(line)
			return fields != nil && fields[1] == point && (device == "" || fields[0] == device)
		})
	}))
}

func (s *state) swap() {
	s.fstab()
	persists := s.flag("persist", true)
	if persists && !s.here {
		s.add("swap", "device")
		return
	}
	b := s.add("command", "").Set("run", hcl.Texts("swapon", "--", s.name)).Set("live", "true")
	s.skipIf(b, `cut -d' ' -f1 /proc/swaps | grep -qxF -- "$(`+shell("readlink", "-f", "--", s.name)+`)"`)
	if persists {
		s.addFstabEntry([]string{s.name, "none", "swap", "defaults", "0", "0"}, []string{"device"})
	}
}
