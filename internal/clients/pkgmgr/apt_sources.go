package pkgmgr

import (
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

// AptSource is one address and suite that a file lists for apt.
type AptSource struct {
	File string
	Line int
	// Release is what apt tells repositories apart by: the address without its scheme or login, and the suite.
	Release string
	// Options are by their names in lower case.
	Options map[string]string
}

var (
	aptOneLine = lazy.Regexp(`^\s*deb(?:-src)?\s+(?:\[([^\]]*)\]\s*)?(\S+)\s+(\S+)`)
	aptScheme  = lazy.Regexp(`^[\w+.-]+:/*([^/@]*@)?`)
)

// ParseAptSources reads a .list or a .sources file.
func ParseAptSources(path, text string) (all []AptSource) {
	add := func(line int, address, suite string, options map[string]string) {
		release := strings.TrimRight(aptScheme().ReplaceAllString(strings.Trim(address, `"`), ""), "/") + " " + suite
		all = append(all, AptSource{File: path, Line: line, Release: release, Options: options})
	}
	if filepath.Ext(path) == ".sources" {
		for line, fields := range aptStanzas(text) {
			for address := range strings.FieldsSeq(fields["uris"]) {
				for suite := range strings.FieldsSeq(fields["suites"]) {
					add(line, address, suite, fields)
				}
			}
		}
		return all
	}
	for i, line := range strings.Split(text, "\n") {
		if match := aptOneLine().FindStringSubmatch(line); match != nil {
			options := map[string]string{}
			for option := range strings.FieldsSeq(match[1]) {
				name, value, _ := strings.Cut(option, "=")
				options[strings.ToLower(name)] = value
			}
			add(i+1, match[2], match[3], options)
		}
	}
	return all
}

// aptStanzas yields the enabled stanzas of a .sources file, each with its first line.
func aptStanzas(text string) func(yield func(int, map[string]string) bool) {
	return func(yield func(int, map[string]string) bool) {
		fields := map[string]string{}
		first := 0
		name := ""
		for i, line := range strings.Split(text+"\n\n", "\n") {
			switch {
			case strings.HasPrefix(line, "#"):
			case strings.TrimSpace(line) == "":
				if len(fields) > 0 && meanAptOption(fields["enabled"]) != "no" && !yield(first, fields) {
					return
				}
				fields = map[string]string{}
			case line[0] == ' ' || line[0] == '\t':
				fields[name] = strings.TrimSpace(fields[name] + " " + strings.TrimSpace(line))
			default:
				if len(fields) == 0 {
					first = i + 1
				}
				field, value, _ := strings.Cut(line, ":")
				name = strings.ToLower(field)
				fields[name] = strings.TrimSpace(value)
			}
		}
	}
}

func meanAptOption(value string) string {
	switch strings.ToLower(value) {
	case "yes", "true", "on", "1":
		return "yes"
	case "no", "false", "off", "0":
		return "no"
	}
	return strings.Join(strings.Fields(strings.ReplaceAll(value, ",", " ")), ",")
}

// ConflictWith names an option on which apt would refuse all its sources, when it reads s and then a later
// entry. It is "" if there is none.
func (s AptSource) ConflictWith(later AptSource) string {
	if s.Release != later.Release {
		return ""
	}
	mustAgree := []string{"allow-insecure", "allow-weak", "allow-downgrade-to-insecure", "inrelease-path"}
	// The first entry that gives one of these settles it.
	settled := []string{"signed-by", "trusted", "check-valid-until", "valid-until-min", "valid-until-max", "check-date", "date-max-future"}
	for _, name := range slices.Concat(settled, mustAgree) {
		first := meanAptOption(s.Options[name])
		second := meanAptOption(later.Options[name])
		if slices.Contains(mustAgree, name) && strings.TrimPrefix(first, "no") != strings.TrimPrefix(second, "no") {
			return name
		}
		if slices.Contains(settled, name) && first != "" && first != second {
			return name
		}
	}
	return ""
}
