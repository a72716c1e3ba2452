package systemd

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"trueup/internal/host"
)

// FileOf returns the file that defines a unit, through any alias, or "". It does not ask systemd.
func FileOf(h *host.Reader, name string) string {
	for _, file := range []string{name, Template(name)} {
		for _, dir := range unitDirs {
			path, err := h.RealPath(filepath.Join(dir, file))
			if err != nil {
				continue
			}
			if info, _ := h.Stat(path); info.Kind == host.File { // what cannot be seen defines nothing
				return path
			}
		}
	}
	return ""
}

// FilesOf returns the file that defines a unit, if it has one, and then its drop-ins.
func FilesOf(h *host.Reader, name string) []string {
	var files []string
	if own := FileOf(h, name); own != "" {
		files = append(files, own)
	}
	for _, dir := range unitDirs {
		dropIns := filepath.Join(dir, name+".d")
		names, _ := h.List(dropIns) // mostly there is none
		for _, dropIn := range names {
			files = append(files, filepath.Join(dropIns, dropIn))
		}
	}
	return files
}

// textOf returns what a unit's files hold together. What cannot be read says nothing.
func textOf(h *host.Reader, name string) string {
	var text strings.Builder
	for _, file := range FilesOf(h, name) {
		data, _ := h.ReadFile(file)
		text.WriteString(string(data) + "\n")
	}
	return text.String()
}

// valuesOf returns the words of each line that gives a setting, as far as the text can be parsed.
func valuesOf(text, setting string) (values [][]string) {
	options, _ := unit.DeserializeOptions(strings.NewReader(text))
	for _, option := range options {
		if words := strings.Fields(option.Value); option.Name == setting && len(words) > 0 {
			values = append(values, words)
		}
	}
	return values
}

// ProgramsOf returns the programs that a service's file and its drop-ins start.
func ProgramsOf(h *host.Reader, name string) []string {
	var programs []string
	for _, words := range valuesOf(textOf(h, name), "ExecStart") {
		programs = append(programs, h.Which(strings.Trim(strings.TrimLeft(words[0], "@-:+!"), `"'`)))
	}
	return programs
}

// UserOf returns the account that a service's file and its drop-ins have it run as, or "".
func UserOf(h *host.Reader, name string) (user string) {
	for _, words := range valuesOf(textOf(h, name), "User") {
		user = words[0]
	}
	return user
}

// LinksOf returns the links that enable, mask or alias a unit, or one that is enabled along with it.
func LinksOf(h *host.Reader, name string) []string {
	var candidates []string
	names := []string{name}
	for i := 0; i < len(names); i++ {
		text := textOf(h, names[i])
		more := slices.Concat(valuesOf(text, "Also")...)
		if file := FileOf(h, names[i]); file != "" && !IsTemplate(filepath.Base(file)) {
			more = append(more, filepath.Base(file)) // the name may be an alias
		}
		for _, other := range more {
			if !slices.Contains(names, other) {
				names = append(names, other)
			}
		}
		candidates = append(candidates, possibleLinks(h, names[i], text)...)
	}
	return slices.DeleteFunc(candidates, func(path string) bool {
		have, _ := h.Stat(path) // what cannot be seen is no link
		return have.Kind != host.Symlink
	})
}

func possibleLinks(h *host.Reader, name, text string) []string {
	links, _ := InstallLinks(name, text)
	links = append(links, filepath.Join(unitDirs[0], name))
	for _, dir := range *host.Shared(h, "directories of links to units", func() *[]string { return linkDirs(h) }) {
		links = append(links, filepath.Join(dir, name))
	}
	if found, _ := h.Exists("/etc/init.d/" + Stem(name)); !found {
		return links
	}
	for _, level := range "0123456S" {
		dir := "/etc/rc" + string(level) + ".d"
		scripts, _ := h.List(dir) // a level may have none
		for _, script := range scripts {
			if len(script) > 3 && script[3:] == Stem(name) { // after S or K, and two digits
				links = append(links, filepath.Join(dir, script))
			}
		}
	}
	return links
}

// linkDirs returns the directories in which a unit may have links that its [Install] section does not spell out.
func linkDirs(h *host.Reader) *[]string {
	var dirs []string
	names, _ := h.List(unitDirs[0]) // it may be missing
	for _, name := range names {
		if slices.Contains([]string{".wants", ".requires", ".upholds"}, filepath.Ext(name)) {
			dirs = append(dirs, filepath.Join(unitDirs[0], name))
		}
	}
	return &dirs
}
