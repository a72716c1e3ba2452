package salt

import (
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

const (
	aptList    = "/etc/apt/sources.list"
	aptListDir = "/etc/apt/sources.list.d"
)

// aptEntry is a line of sources.list.
type aptEntry struct {
	aptSource
	options, components []string
	comment             string
	isDisabled          bool
}

var aptEntryLine = lazy.Regexp(`^\s*(#*)\s*(deb(?:-src)?)\s+(?:\[([^\]]*)\]\s*)?(\S+:\S+)\s+([^\s#]+)([^#]*)(?:#(.*))?$`)

func parseAptEntry(line string) (e aptEntry, isEntry bool) {
	match := aptEntryLine().FindStringSubmatch(strings.TrimSpace(line))
	if match == nil {
		return e, false
	}
	return aptEntry{
		aptSource:  aptSource{kind: match[2], url: match[4], suite: match[5]},
		isDisabled: match[1] != "", options: strings.Fields(match[3]), components: strings.Fields(match[6]), comment: match[7],
	}, true
}

func (e aptEntry) String() string {
	words := []string{e.kind}
	if e.isDisabled {
		words = []string{"#", e.kind}
	}
	if len(e.options) > 0 {
		words = append(words, "["+strings.Join(e.options, " ")+"]")
	}
	words = append(append(words, e.url, e.suite), e.components...)
	if e.comment != "" {
		words = append(words, "#"+e.comment)
	}
	return strings.Join(words, " ")
}

func (e aptEntry) option(name string) string {
	for _, option := range e.options {
		if value, isIt := strings.CutPrefix(option, name+"="); isIt {
			return value
		}
	}
	return ""
}

func (e *aptEntry) setOption(name, value string) {
	if value != "" {
		e.options = withOnly(e.options, func(option string) bool { return strings.HasPrefix(option, name+"=") }, name+"="+value)
	}
}

// comparableURL leaves out the differences between two spellings of one repository's URL.
func comparableURL(url string) string {
	url, _ = pkgmgr.SplitAptLogin(url)
	for _, former := range []string{"http://ppa.launchpad.net/", "http://ppa.launchpadcontent.net/"} {
		if rest, isPPA := strings.CutPrefix(url, former); isPPA {
			url = ppaServer + rest
		}
	}
	return strings.TrimRight(url, "/")
}

// overlaps reports whether two entries list a component of the same repository.
func (e aptEntry) overlaps(other aptEntry) bool {
	isShared := func(component string) bool { return slices.Contains(other.components, component) }
	return e.kind == other.kind && e.suite == other.suite && comparableURL(e.url) == comparableURL(other.url) &&
		(len(e.components) == 0 || len(other.components) == 0 || slices.ContainsFunc(e.components, isShared))
}

func (e aptEntry) saysTheSame(other aptEntry) bool {
	sameSet := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	return e.isDisabled == other.isDisabled && pkgmgr.HasLogin(e.url) == pkgmgr.HasLogin(other.url) &&
		sameSet(e.options, other.options) && sameSet(e.components, other.components) &&
		(e.comment == "" || strings.TrimSpace(e.comment) == strings.TrimSpace(other.comment))
}

// filesIn returns the paths in a directory that have some extension.
func filesIn(h *host.Reader, dir, extension string) (paths []string) {
	names, _ := h.List(dir) // it may be missing
	for _, name := range names {
		if filepath.Ext(name) == extension {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// listedEntry is an entry and where it is.
type listedEntry struct {
	aptEntry
	file, line string
}

// findAptEntries returns the entries of all lists that overlap one. Those that are in use come first.
func findAptEntries(h *host.Reader, wanted aptEntry, file string) ([]listedEntry, error) {
	var enabled, disabled []listedEntry
	paths := append([]string{aptList}, filesIn(h, aptListDir, ".list")...)
	if file != "" && !slices.Contains(paths, file) {
		paths = append(paths, file)
	}
	for _, path := range paths {
		text, err := readIfAny(h, path)
		if err != nil {
			return nil, err
		}
		for _, line := range linesOf(text) {
			switch e, isEntry := parseAptEntry(line); {
			case !isEntry || !e.overlaps(wanted):
			case e.isDisabled:
				disabled = append(disabled, listedEntry{e, path, line})
			default:
				enabled = append(enabled, listedEntry{e, path, line})
			}
		}
	}
	return append(enabled, disabled...), nil
}

// withoutComponents takes an entry's components off the lines that have them, and removes a line that has no others.
func withoutComponents(lines []string, unwanted aptEntry) (kept []string) {
	for _, line := range lines {
		e, isEntry := parseAptEntry(line)
		if !isEntry || !e.overlaps(unwanted) {
			kept = append(kept, line)
			continue
		}
		e.components = slices.DeleteFunc(e.components, func(component string) bool { return slices.Contains(unwanted.components, component) })
		if len(e.components) > 0 && len(unwanted.components) > 0 {
			kept = append(kept, e.String())
		}
	}
	return kept
}
