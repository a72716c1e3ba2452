package salt

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/resource"
)

const yumDir = "/etc/yum.repos.d"

// yumSetting is a line of a repository's section. An empty value removes it.
type yumSetting struct{ name, value string }

// yumSettings returns all of the state's arguments that are not Salt's own, since Salt writes any that it is given.
func (s *state) yumSettings() (settings []yumSetting) {
	for _, arg := range s.ownArguments() {
		name := arg.Key.Text
		if slices.Contains(strings.Fields("humanname enabled disabled comments file refresh refresh_db clean_file aptkey ppa copr basedir runas"), name) {
			continue
		}
		value := strings.Join(s.arg(name).Strs(), " ")
		if arg.Value.Is(yaml11.Bool) {
			value = digit(arg.Value.Flag(false))
		}
		settings = append(settings, yumSetting{name, strings.ReplaceAll(strings.TrimSpace(value), "\n", "\n ")})
		switch {
		case name == "baseurl" && value != "":
			settings = append(settings, yumSetting{name: "mirrorlist"})
		case name == "mirrorlist" && value != "":
			settings = append(settings, yumSetting{name: "baseurl"})
		}
	}
	isEnabled := !s.flag("disabled", false) && s.flag("enabled", true)
	return append(settings, yumSetting{"name", cmp.Or(s.text("humanname"), s.name)}, yumSetting{"enabled", digit(isEnabled)})
}

func digit(on bool) string {
	if on {
		return "1"
	}
	return "0"
}

// addYumStep changes the repository in the file that has it, or gives it one.
func (s *state) addYumStep() {
	s.ignore("file")
	settings := s.yumSettings()
	comments := s.arg("comments").Strs()
	isSecret := slices.ContainsFunc(settings, func(each yumSetting) bool {
		return strings.Contains(each.name, "password") || pkgmgr.HasLogin(each.value)
	})
	rewrite := byLines(func(lines []string) []string {
		start, end := yumSection(lines, s.name)
		switch {
		case s.removes() && start < 0:
			return lines
		case s.removes():
			lines = slices.Delete(lines, start, end)
			if !slices.ContainsFunc(lines, startsSection) {
				return nil
			}
			return lines
		case start < 0:
			return slices.Concat(lines, withSettings([]string{"[" + s.name + "]"}, settings, comments), []string{""})
		}
		return slices.Replace(lines, start, end, withSettings(slices.Clone(lines[start:end]), settings, comments)...)
	})
	s.addStep(func(_ context.Context, h *host.Reader) ([]resource.Change, error) {
		e := textEdit{path: yumDir + "/" + s.name + ".repo", rewrite: rewrite, removesEmpty: true, isPrivate: isSecret, hidesDiff: isSecret}
		for _, file := range filesIn(h, yumDir, ".repo") {
			text, _ := readIfAny(h, file) // the package manager reports one that cannot be read
			if start, _ := yumSection(linesOf(text), s.name); start >= 0 {
				e.path = file
			}
		}
		changes, err := e.plan(h)
		for i := range changes {
			changes[i].Opaque = true // it may bring any package
		}
		return changes, err
	})
}

func startsSection(line string) bool { return strings.HasPrefix(line, "[") }

// yumSection returns the lines at which a section starts and has ended. start is -1 if there is none.
func yumSection(lines []string, name string) (start, end int) {
	start = slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "["+name+"]" })
	if length := slices.IndexFunc(lines[start+1:], startsSection); length >= 0 {
		return start, start + 1 + length
	}
	return start, len(lines)
}

func withSettings(section []string, settings []yumSetting, comments []string) []string {
	add := func(lines ...string) {
		end := len(section)
		for strings.TrimSpace(section[end-1]) == "" {
			end--
		}
		section = slices.Insert(section, end, lines...)
	}
	for _, setting := range settings {
		var lines []string
		if setting.value != "" {
			lines = linesOf(setting.name + "=" + setting.value)
		}
		start := slices.IndexFunc(section, func(line string) bool {
			name, _, _ := strings.Cut(line, "=")
			return strings.TrimRight(name, " \t") == setting.name
		})
		if start < 0 {
			add(lines...)
			continue
		}
		end := start + 1
		for end < len(section) && strings.TrimSpace(section[end]) != "" && strings.ContainsAny(section[end][:1], " \t") {
			end++
		}
		_, have, _ := strings.Cut(textOf(section[start:end]), "=")
		if !slices.Equal(strings.Fields(have), strings.Fields(setting.value)) {
			section = slices.Replace(section, start, end, lines...)
		}
	}
	for _, comment := range comments {
		if line := "# " + strings.TrimLeft(comment, "# "); !slices.Contains(section, line) {
			add(line)
		}
	}
	return section
}
