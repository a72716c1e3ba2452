package salt

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
)

const hostsFile = "/etc/hosts"

// hostLine is a line of /etc/hosts. One without an address is a comment or blank, and comment is then all of it.
type hostLine struct {
	address, comment string
	names            []string
}

func parseHostLine(line string) hostLine {
	data, comment, _ := strings.Cut(line, "#")
	fields := strings.Fields(data)
	if len(fields) == 0 {
		return hostLine{comment: strings.TrimSpace(line)}
	}
	return hostLine{address: fields[0], names: fields[1:], comment: strings.TrimSpace(comment)}
}

func (l hostLine) String() string {
	if l.address == "" {
		return l.comment
	}
	line := l.address + "\t\t" + strings.Join(l.names, " ")
	if l.comment != "" {
		line += "\t\t# " + l.comment
	}
	return strings.TrimSpace(line)
}

// mergedHosts returns one line for each address, and the comments, as Salt writes the file when it adds to it.
func mergedHosts(lines []string) (merged []hostLine) {
	positions := map[string]int{}
	for _, text := range lines {
		line := parseHostLine(text)
		i, isKnown := positions[line.address]
		switch {
		case line.address == "" && line.comment == "":
		case line.address == "" || !isKnown:
			positions[line.address] = len(merged)
			merged = append(merged, line)
		default:
			merged[i].names = append(merged[i].names, line.names...)
			if line.comment != "" {
				merged[i].comment = line.comment
			}
		}
	}
	return merged
}

func withHost(lines []string, address, name, comment string) []string {
	merged := mergedHosts(lines)
	i := slices.IndexFunc(merged, func(l hostLine) bool { return l.address == address })
	if i < 0 {
		i = len(merged)
		merged = append(merged, hostLine{address: address})
	}
	hasName := slices.Contains(merged[i].names, name)
	if hasName && (comment == "" || comment == merged[i].comment) {
		return lines
	}
	if !hasName {
		merged[i].names = append(merged[i].names, name)
	}
	if comment != "" {
		merged[i].comment = comment
	}
	var written []string
	for _, line := range merged {
		written = append(written, line.String())
	}
	return written
}

// withoutHost takes a name off the lines of some addresses, and spaces what is left of those as Salt does.
func withoutHost(lines []string, name string, isMeant func(address string) bool) (kept []string) {
	for _, text := range lines {
		line := parseHostLine(text)
		if !isMeant(line.address) || !slices.Contains(line.names, name) {
			kept = append(kept, text)
			continue
		}
		others := slices.DeleteFunc(line.names, func(other string) bool { return other == name })
		text = line.address + "\t\t" + strings.Join(others, " ") + " "
		if line.comment != "" {
			text += "# " + line.comment
		}
		if len(others) > 0 {
			kept = append(kept, text)
		}
	}
	return kept
}

func (s *state) host() {
	addresses := s.arg("ip").Strs()
	comment := strings.Join(strings.Fields(s.text("comment")), " ")
	cleans := s.flag("clean", false)
	isInvalid := func(address string) bool {
		_, err := netip.ParseAddr(address)
		return err != nil
	}
	switch {
	case addresses == nil || (!s.removes() && slices.ContainsFunc(addresses, isInvalid)):
		s.failAtRun("ip must be an IP address, or a list of them")
	case strings.ContainsAny(s.name, "#\n"):
		s.failAtRun("the name of a host cannot hold # or a newline")
	case !s.here:
		s.importHost(addresses, cleans)
	case s.removes():
		s.addRewrite(hostsFile, byLines(func(lines []string) []string {
			return withoutHost(lines, s.name, func(address string) bool { return slices.Contains(addresses, address) })
		}))
	default:
		s.addRewrite(hostsFile, byLines(func(lines []string) []string {
			for _, address := range addresses {
				for name := range strings.FieldsSeq(s.name) {
					lines = withHost(lines, address, name, comment)
				}
			}
			return withoutHost(lines, s.name, func(address string) bool { return cleans && !slices.Contains(addresses, address) })
		}))
	}
}

func (s *state) importHost(addresses []string, cleans bool) {
	if cleans && !s.removes() {
		s.add("host_entry", "name").Set("ip", oneOrMore(addresses))
		return
	}
	// The name stays on the lines of other addresses. A line that has no other name is removed.
	for _, ip := range addresses {
		start := `^[ \t]*` + regexp.QuoteMeta(ip)
		name := `[ \t]+` + regexp.QuoteMeta(s.name)
		alone := start + name + `[ \t]*(?:#.*)?\n`
		amongOthers := `(` + start + `(?:[ \t]+[^\s#]+)*?)` + name + `([ \t]|$)`
		b := s.add("file_replace", "").Set("path", hcl.Quote(hostsFile))
		if s.removes() {
			b.Set("replacement", hcl.Quote("${1}${2}")).Set("pattern", hcl.Quote(alone+"|"+amongOthers))
		} else {
			b.Set("replacement", `"$0"`).Set("pattern", hcl.Quote(amongOthers)).Set("otherwise", hcl.Quote(ip+"\t"+s.name))
		}
	}
}

// onlyHosts translates host.only, whose name is an address.
func (s *state) onlyHosts() {
	names := strings.Fields(strings.Join(s.arg("hostnames").Strs(), " "))
	wanted := hostLine{address: s.name, names: names}.String()
	if !s.here {
		s.add("file_line", "").
			Set("path", hcl.Quote(hostsFile)).
			Set("match", hcl.Quote(`^\s*`+regexp.QuoteMeta(s.name)+`\s`)).
			Set("ensure", hcl.When(len(names) == 0, `"absent"`)).
			Set("line", hcl.When(len(names) > 0, hcl.Quote(wanted)))
		return
	}
	s.addRewrite(hostsFile, byLines(func(lines []string) []string {
		isIt := func(text string) bool { return parseHostLine(text).address == s.name }
		var have []string
		for _, text := range lines {
			if isIt(text) {
				have = append(have, parseHostLine(text).names...)
			}
		}
		switch {
		case slices.Equal(have, names):
			return lines
		case len(names) == 0:
			return slices.DeleteFunc(lines, isIt)
		}
		return withOnly(lines, isIt, wanted)
	}))
}

// withOnly puts a line in the place of the first that matches, or else at the end, and removes the others that do.
func withOnly(lines []string, matches func(string) bool, line string) []string {
	first := slices.IndexFunc(lines, matches)
	if first < 0 {
		return append(lines, line)
	}
	return slices.Insert(slices.DeleteFunc(lines, matches), first, line)
}
