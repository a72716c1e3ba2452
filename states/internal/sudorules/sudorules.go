// Package sudorules reads sudoers files as far as it takes to tell who may run any command as root. It takes
// every rule to be for this host.
package sudorules

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

// maxDepth ends a loop of includes or of aliases.
const maxDepth = 16

// Rules are those of a sudoers file and of all that it includes.
type Rules struct {
	read    func(path string) string
	list    func(dir string) []string
	aliases map[string][]string
	grants  []grant
	// trusted are those for whom a Defaults line turns the password off. "ALL" is everybody.
	trusted []string
}

// grant is a rule that allows every command as root, or takes that back.
type grant struct {
	who                     []string
	isDenial, needsPassword bool
}

// Read follows the includes of a file. read returns "" for a file that is missing.
func Read(path string, read func(path string) string, list func(dir string) []string) *Rules {
	r := &Rules{read: read, list: list, aliases: map[string][]string{}}
	r.readFile(path, 0)
	return r
}

var (
	include  = lazy.Regexp(`^[#@]include(dir)?\s+"?([^"]+)"?$`)
	comment  = lazy.Regexp(`(^|\s)#(\D.*)?$`)
	defaults = lazy.Regexp(`^Defaults(?::(\S+(?:\s*,\s*\S+)*))?\s.*!\s*authenticate\b`)
	rule     = lazy.Regexp(`^([^\s,]+(?:\s*,\s*[^\s,]+)*)\s+[^=]+=(.*)$`)
	// command is one item of a rule: whom it runs as, its tags, and the command.
	command = lazy.Regexp(`(?:\(([^)]*)\))?\s*((?:[A-Z_]+\s*:\s*)*)((?:\\.|[^,\\])+),?\s*`)
)

func (r *Rules) readFile(path string, depth int) {
	if depth > maxDepth {
		return
	}
	for line := range strings.Lines(strings.ReplaceAll(r.read(path), "\\\n", " ")) {
		line = strings.TrimSpace(line)
		match := include().FindStringSubmatch(line)
		if match == nil {
			r.readLine(strings.TrimSpace(comment().ReplaceAllString(line, "")))
			continue
		}
		target := match[2]
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		if match[1] == "" {
			r.readFile(target, depth+1)
			continue
		}
		for _, name := range slices.Sorted(slices.Values(r.list(target))) {
			if !strings.Contains(name, ".") && !strings.HasSuffix(name, "~") {
				r.readFile(filepath.Join(target, name), depth+1)
			}
		}
	}
}

func (r *Rules) readLine(line string) {
	word := strings.Fields(line + " .")[0]
	switch {
	case word == "User_Alias":
		for definition := range strings.SplitSeq(line[len(word):], ":") {
			name, members, _ := strings.Cut(definition, "=")
			r.aliases[strings.TrimSpace(name)] = items(members)
		}
	case strings.HasPrefix(word, "Defaults"):
		if match := defaults().FindStringSubmatch(line); match != nil {
			r.trusted = append(r.trusted, items(cmp.Or(match[1], "ALL"))...)
		}
	case !strings.HasSuffix(word, "_Alias"):
		if match := rule().FindStringSubmatch(line); match != nil {
			r.readCommands(items(match[1]), strings.TrimSpace(match[2]))
		}
	}
}

// readCommands goes through a rule's list, in which whom a command runs as and its tags hold for those that follow.
func (r *Rules) readCommands(who []string, list string) {
	asRoot := true
	needsPassword := true
	for _, item := range command().FindAllStringSubmatch(list, -1) {
		if strings.HasPrefix(item[0], "(") {
			users, _, _ := strings.Cut(item[1], ":")
			asRoot = slices.ContainsFunc(items(users), func(name string) bool { return name == "ALL" || name == "root" || name == "#0" })
		}
		if strings.Contains(item[2], "PASSWD") {
			needsPassword = !strings.Contains(item[2], "NOPASSWD")
		}
		if name := strings.TrimSpace(item[3]); asRoot && strings.TrimLeft(name, "! ") == "ALL" {
			r.grants = append(r.grants, grant{who: who, isDenial: name != "ALL", needsPassword: needsPassword})
		}
	}
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c == ' ' || c == '\t' || c == '"' })
}

// MakeRoot reports whether a user may run any command as root. As in sudo, the last rule that matches decides.
func (r *Rules) MakeRoot(user string, groups []string, hasPassword bool) bool {
	for _, g := range slices.Backward(r.grants) {
		if r.matches(g.who, user, groups, 0) {
			return !g.isDenial && (hasPassword || !g.needsPassword || r.matches(r.trusted, user, groups, 0))
		}
	}
	return false
}

func (r *Rules) matches(who []string, user string, groups []string, depth int) (isMatch bool) {
	for _, item := range who {
		name, isNegated := strings.CutPrefix(item, "!")
		group, isGroup := strings.CutPrefix(name, "%")
		if name == "ALL" || name == user || (isGroup && slices.Contains(groups, group)) || (depth < maxDepth && r.matches(r.aliases[name], user, groups, depth+1)) {
			isMatch = !isNegated
		}
	}
	return isMatch
}
