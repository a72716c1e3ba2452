package pkgmgr

import (
	"path/filepath"
	"slices"
	"strings"
)

// withoutArch returns the name in name.arch.
func withoutArch(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }

// listed is a row of dnf list. Its name ends in the architecture.
type listed struct{ name, version, repository string }

// parseList reads rows of name.arch, version and repository. A long row wraps onto the next line.
func parseList(text string) []listed {
	var (
		rows []listed
		row  []string
	)
	for line := range strings.Lines(text) {
		if line[0] != ' ' {
			row = nil
		}
		row = append(row, strings.Fields(line)...)
		if len(row) == 3 && strings.Contains(row[0], ".") && !strings.HasSuffix(row[0], ".src") {
			rows = append(rows, listed{name: row[0], version: strings.TrimPrefix(row[1], "0:"), repository: row[2]})
			row = nil
		}
	}
	return rows
}

// parseProvides returns the packages in the headings of yum provides, sorted.
func parseProvides(text string) []string {
	var providers []string
	for line := range strings.Lines(text) {
		fullName, _, isHeading := strings.Cut(line, " : ")
		if isHeading && nameOf(fullName) != "" {
			providers = append(providers, nameOf(fullName))
		}
	}
	slices.Sort(providers)
	return slices.Compact(providers)
}

// parseTransaction reads the table that the manager shows before it asks.
func parseTransaction(text string) (e effects) {
	heading := ""
	var row []string
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		switch {
		case len(fields) == 0 || line[0] != ' ':
			heading = strings.ToLower(strings.TrimSpace(line))
			continue
		case fields[0] == "replacing" && len(fields) > 1:
			e.replace(fields[1:])
			continue
		case line[1] != ' ':
			row = fields
		case len(row) < 3: // a deeper indent is the rest of a wrapped row
			row = append(row, fields...)
		default:
			continue
		}
		verb, what, _ := strings.Cut(strings.TrimSuffix(heading, ":"), " ")
		listsPackages := what == "" || strings.HasSuffix(what, "packages") || strings.HasSuffix(what, "dependencies")
		if len(row) < 3 || !listsPackages {
			continue
		}
		version := strings.TrimPrefix(row[2], "0:")
		switch verb {
		case "installing", "upgrading", "updating", "downgrading":
			e.add(Move{Name: row[0], arch: row[1], To: version, asked: what == ""})
		case "removing":
			e.add(Move{Name: row[0], arch: row[1], From: version})
		}
	}
	return e
}

// replace takes in a row that names what the last package replaces. That may be its own older version.
func (e *effects) replace(fields []string) {
	old := Move{Name: withoutArch(fields[0]), From: fields[len(fields)-1], replaced: true}
	if len(fields) > 2 { // dnf 5 has more columns, and one of them is the architecture
		old.Name = fields[0]
		old.From = strings.TrimPrefix(fields[2], "0:")
	}
	if !slices.Contains(e.installs, old.Name) {
		e.add(old)
	}
}
