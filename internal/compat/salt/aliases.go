package salt

import (
	"regexp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

const aliasesFile = "/etc/aliases"

func (s *state) alias() {
	var targets []string
	if !s.removes() {
		targets = s.arg("target").Strs()
	}
	if targets == nil && !s.removes() {
		s.fault("it needs a target")
	}
	line := s.name + ": " + strings.Join(targets, ", ")
	var entry *hcl.Block
	if s.here {
		entry = s.addRewrite(aliasesFile, byLines(func(lines []string) []string { return withAlias(lines, s.name, targets) }))
	} else {
		entry = s.add("file_line", "").
			Set("path", hcl.Quote(aliasesFile)).
			Set("match", hcl.Quote(`^`+regexp.QuoteMeta(s.name)+`\s*:`)).
			Set("ensure", s.ensure()).
			Set("line", hcl.When(!s.removes(), hcl.Quote(line))).
			Set("create", hcl.When(!s.removes(), "true"))
		s.warn("The alias "+s.name+" is imported as one line", "Lines that continue it in "+aliasesFile+" would stay. Join them first.")
	}
	rebuild := s.addPart("command", "newaliases").
		Set("run", hcl.Texts("newaliases")).
		Set("onchanges", hcl.List(entry.Ref()))
	s.skipIf(rebuild, "! command -v newaliases")
}

// withAlias gives a name its targets, or with none removes it. An entry goes on in the lines that start with a space.
func withAlias(lines []string, name string, targets []string) (edited []string) {
	isLeft := targets != nil
	wanted := name + ": " + strings.Join(targets, ", ")
	for i := 0; i < len(lines); i++ {
		key, have, _ := strings.Cut(lines[i], ":")
		if strings.TrimRight(key, " \t") != name {
			edited = append(edited, lines[i])
			continue
		}
		entry := lines[i : i+1 : i+1]
		var remarks []string
		for next := i + 1; next < len(lines); next++ {
			if text := strings.TrimSpace(lines[next]); text == "" || text[0] == '#' {
				continue
			}
			if lines[next][0] != ' ' && lines[next][0] != '\t' {
				break
			}
			remarks = append(remarks, lines[i+1:next]...)
			entry = append(entry, lines[i+1:next+1]...)
			have += lines[next]
			i = next
		}
		have, comment, hasComment := strings.Cut(have, " #")
		switch {
		case !isLeft:
			edited = append(edited, remarks...)
		case slices.Equal(aliasTargets(have), aliasTargets(strings.Join(targets, ","))):
			edited = append(edited, entry...)
		case hasComment:
			edited = append(append(edited, wanted+" #"+comment), remarks...)
		default:
			edited = append(append(edited, wanted), remarks...)
		}
		isLeft = false
	}
	if isLeft {
		edited = append(edited, wanted)
	}
	return edited
}

func aliasTargets(text string) []string {
	targets := strings.Split(text, ",")
	for i := range targets {
		targets[i] = strings.TrimSpace(targets[i])
	}
	return targets
}
