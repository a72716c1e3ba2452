package states

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

// sysctlDirs are read at boot, their files in the order of their names. A file hides any of its name in a later one.
var sysctlDirs = []string{"/etc/sysctl.d", "/run/sysctl.d", "/usr/local/lib/sysctl.d", "/usr/lib/sysctl.d", "/lib/sysctl.d"}

// sysctlConf is what `sysctl --system` reads after all of those.
const sysctlConf = "/etc/sysctl.conf"

// sysctlAliases maps a setting's second name to its first.
var sysctlAliases = map[string]string{
	"net.ipv4.conf.all.forwarding": "net.ipv4.ip_forward",
	"net.nf_conntrack_max":         "net.netfilter.nf_conntrack_max",
}

// planBoot plans the file that sets it at boot, under the name with which it wins.
func (s *sysctl) planBoot(h *host.Reader) ([]resource.Change, error) {
	path := ""
	var all steps
	if s.Persist && s.Ensure != absent {
		var err error
		path, err = s.winningFile(h)
		if err != nil {
			return nil, err
		}
		text := managedNotice + s.dotted() + " = " + *s.Value + "\n"
		all.add(ownedFile{path: path, ensure: present, text: text, whySecret: s.WhySecret("value")}.plan(h))
		all.add(s.planSysctlConf(h))
	}
	for _, other := range []string{s.file(), s.lateFile()} {
		if other != path {
			all.add(planOwned(h, other, absent, "", 0))
		}
	}
	return all.result()
}

func (s *sysctl) winningFile(h *host.Reader) (string, error) {
	rival, line, err := s.lastRival(h)
	switch {
	case err != nil || rival == "":
		return s.file(), err
	case filepath.Base(rival) < filepath.Base(s.lateFile()):
		return s.lateFile(), nil
	}
	return "", fmt.Errorf("at boot it is overridden by %s:%d; remove it there, or give that file an earlier name", rival, line)
}

// lastRival returns the last line that gives the setting another value after our usual file, if there is one.
func (s *sysctl) lastRival(h *host.Reader) (path string, line int, _ error) {
	later := map[string]string{}
	for _, dir := range sysctlDirs {
		names, _ := h.List(dir) // most are missing
		for _, name := range names {
			if name > filepath.Base(s.file()) && strings.HasSuffix(name, ".conf") && !strings.Contains(name, "-trueup-") {
				later[name] = cmp.Or(later[name], filepath.Join(dir, name))
			}
		}
	}
	for name, file := range later {
		text, err := readText(h, file)
		if err != nil {
			return "", 0, fmt.Errorf("see whether another file overrides it: %w", err)
		}
		if i := slices.IndexFunc(lines.Split(text).Lines, s.isContradictedBy); i >= 0 && (path == "" || name > filepath.Base(path)) {
			path = file
			line = i + 1
		}
	}
	return path, line, nil
}

// isContradictedBy reports whether a line of a sysctl file gives the setting another value.
func (s *sysctl) isContradictedBy(line string) bool {
	name, value, isSet := strings.Cut(line, "=")
	name = (&sysctl{Name: strings.TrimPrefix(strings.TrimSpace(name), "-")}).dotted()
	isOurs := cmp.Or(sysctlAliases[name], name) == cmp.Or(sysctlAliases[s.dotted()], s.dotted())
	return isSet && isOurs && !sameSetting(strings.TrimSpace(value), *s.Value)
}

// planSysctlConf comments out another value in the one file that nothing can be read after.
func (s *sysctl) planSysctlConf(h *host.Reader) ([]resource.Change, error) {
	if s.declared != nil {
		if owner, isDeclared := s.declared.Claimant(resource.Path.Named(sysctlConf)); isDeclared {
			s.awaits = owner.Address
			return nil, nil
		}
	}
	return edit{path: sysctlConf, summary: "comment out the other value in " + sysctlConf, rereads: true, rewrite: byLine(func(t *lines.Text) error {
		for i, line := range t.Lines {
			if s.isContradictedBy(line) {
				t.Lines[i] = "# " + line
			}
		}
		return nil
	})}.plan(h)
}

func (s *sysctl) CheckInEffect(h *host.Reader, mayHaveChanged bool) error {
	if s.Ensure == absent || !s.Persist || (!mayHaveChanged && s.awaits == "") {
		return nil
	}
	text, err := readText(h, sysctlConf)
	if i := slices.IndexFunc(lines.Split(text).Lines, s.isContradictedBy); i >= 0 {
		return fmt.Errorf("it is overridden by %s:%d, which `sysctl --system` reads last; remove it there", sysctlConf, i+1)
	}
	if err != nil {
		return err
	}
	wanted, err := s.winningFile(h)
	if found, _ := h.Exists(wanted); err != nil || found || wanted == s.file() {
		return err
	}
	rival, line, err := s.lastRival(h)
	return cmp.Or(err, fmt.Errorf("at boot it is overridden by %s:%d, which this run brings; remove it there", rival, line))
}
