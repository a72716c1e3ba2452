package cloudconfig

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// usualKeysFile is where in a home sshd looks for keys, unless it is told otherwise.
const usualKeysFile = "/.ssh/authorized_keys"

// keysFile returns the first file of a user's own in which sshd looks for that user's keys. A file that
// all users share is passed over, since a key in it would open every account.
func (t *translator) keysFile(a *account) string {
	search := t.searchSSHD(&sshdSearch{keyword: "authorizedkeysfile", account: a})
	uid := a.fields.Get("uid").Str()
	if entry := t.fieldsOf("/etc/passwd", a.name, 3); entry != nil {
		uid = entry[2]
	}
	tokens := strings.NewReplacer("%%", "%", "%h", a.home(), "%u", a.name, "%U", uid)
	patterns := orElse(search.matched, search.global...)
	for _, pattern := range patterns {
		file := tokens.Replace(strings.Replace(pattern, "~/", "%h/", 1))
		if !path.IsAbs(file) {
			file = path.Join(a.home(), file)
		}
		hasToken := strings.Contains(pattern, "%u") || (strings.Contains(pattern, "%U") && uid != "")
		lacksUID := strings.Contains(pattern, "%U") && uid == ""
		if pattern != "none" && !lacksUID && (hasToken || search.isAlone || strings.HasPrefix(file, a.home()+"/")) {
			return path.Clean(file)
		}
	}
	if patterns != nil && a.declared {
		t.Add(diag.Warning, a.from, "sshd does not read the SSH keys of "+a.name,
			"Its AuthorizedKeysFile names no file of that user's own, so they go in ~"+usualKeysFile+".")
	}
	return a.home() + usualKeysFile
}

// audience is whom the lines of sshd's configuration at some place are for.
type audience uint8

const (
	everyone audience = iota
	// thisUserAlone, thisUserToo and others are within a Match block.
	thisUserAlone
	thisUserToo
	others
)

// sshdSearch finds the value of a keyword, given in lower case, for a user. The first in a Match block that
// applies wins over the first outside any.
type sshdSearch struct {
	t               *translator
	account         *account
	global, matched []string
	// isAlone means that the value is in a block for this user alone.
	isAlone bool
	keyword string
	// globalFile is the file that has the global value.
	globalFile string
	// planned is a file that is about to set the keyword, whether or not it exists yet. The search ends there.
	planned  string
	hasEnded bool
}

// sshdDropIn takes the options that cloud-config gives sshd.
const sshdDropIn = "/etc/ssh/sshd_config.d/50-cloud-init.conf"

func (t *translator) searchSSHD(search *sshdSearch) *sshdSearch {
	search.t = t
	for _, main := range []string{"/etc/ssh/sshd_config", "/usr/etc/ssh/sshd_config"} {
		if t.exists(main) {
			search.read(main, everyone, 0)
			break
		}
	}
	return search
}

// sshdWord matches a word of sshd's configuration, which may be in quotes.
var sshdWord = lazy.Regexp(`"[^"]*"|[^\s"=]+`)

func (s *sshdSearch) read(file string, within audience, depth int) {
	const maxDepth = 16
	now := within
	s.hasEnded = s.hasEnded || file == s.planned
	for line := range strings.Lines(s.t.readFile(file)) {
		words := sshdWords(line)
		if len(words) < 2 || s.hasEnded {
			continue
		}
		switch strings.ToLower(words[0]) {
		case "match":
			now = max(within, s.audienceOf(words[1:]))
		case "include":
			for _, name := range s.included(words[1:]) {
				if depth < maxDepth {
					s.read(name, now, depth+1)
				}
			}
		case s.keyword:
			s.found(words[1:], now, file)
		}
	}
}

func sshdWords(line string) (words []string) {
	for _, word := range sshdWord().FindAllString(line, -1) {
		if word[0] == '#' {
			break
		}
		words = append(words, strings.Trim(word, `"`))
	}
	return words
}

func (s *sshdSearch) found(patterns []string, within audience, file string) {
	if within == everyone {
		s.globalFile = cmp.Or(s.globalFile, file)
		s.global = orElse(s.global, patterns...)
	} else if within != others && s.matched == nil {
		s.matched = patterns
		s.isAlone = within == thisUserAlone
	}
}

func (s *sshdSearch) included(patterns []string) (files []string) {
	for _, pattern := range patterns {
		if !path.IsAbs(pattern) {
			pattern = "/etc/ssh/" + pattern
		}
		names, _ := fs.Glob(s.t.Root, lang.FSName(pattern)) // sshd finds nothing for a bad pattern either
		if fits, _ := path.Match(pattern, s.planned); fits && !s.t.exists(s.planned) {
			names = append(names, lang.FSName(s.planned))
			slices.Sort(names)
		}
		for _, name := range names {
			files = append(files, "/"+name)
		}
	}
	return files
}

// audienceOf judges the criteria of a Match line. One that depends on the connection counts as not met.
func (s *sshdSearch) audienceOf(criteria []string) audience {
	if strings.EqualFold(criteria[0], "all") {
		return thisUserToo
	}
	a := s.account
	groups := append(slices.Clone(a.groups), cmp.Or(a.fields.Get("primary_group").Str(), a.name))
	for line := range strings.Lines(s.t.readFile("/etc/group")) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); slices.Contains(strings.Split(fields[len(fields)-1], ","), a.name) {
			groups = append(groups, fields[0])
		}
	}
	result := thisUserToo
	for pair := range slices.Chunk(criteria, 2) {
		kind := strings.ToLower(pair[0])
		patterns := pair[len(pair)-1]
		switch {
		case kind == "user" && patterns == a.name:
			result = thisUserAlone
		case kind == "user" && matchesList(patterns, a.name):
		case kind == "group" && matchesList(patterns, groups...):
		default:
			return others
		}
	}
	return result
}

// matchesList reports whether one of the names fits a list of sshd's patterns, and none fits a negated one.
func matchesList(patterns string, names ...string) (fits bool) {
	for pattern := range strings.SplitSeq(patterns, ",") {
		bare, negated := strings.CutPrefix(pattern, "!")
		hit := slices.ContainsFunc(names, func(name string) bool {
			matches, _ := path.Match(bare, name) // a bad pattern fits nothing
			return matches
		})
		if hit && negated {
			return false
		}
		fits = fits || hit
	}
	return fits
}

// makeKeysFile makes a user's file of keys if it is missing, and in a home also its directory.
func (t *translator) makeKeysFile(step *Step, a *account, file string) {
	var group hcl.Expr
	if slices.Contains(step.Blocks, a.block) { // a boot loads each step alone
		group = "tostring(" + a.block.Ref() + ".gid)"
	}
	inHome := strings.HasPrefix(file, a.home()+"/")
	add := func(kind, name, mode string) {
		if !t.exists(name) {
			step.Add(kind, name, "path", a.from).
				Set("owner", hcl.Quote(a.name)).
				Set("group", group).
				Set("mode", hcl.Quote(mode)).
				Set("makedirs", "true").
				Set("creates", hcl.Quote(name))
		}
	}
	hasNoHome := a.block != nil && a.block.Get("create_home") == "false" && !t.exists(a.home())
	if inHome && hasNoHome {
		return
	}
	if inHome && path.Dir(file) != a.home() {
		add("directory", path.Dir(file), "0700")
	}
	add("file", file, "0600")
}
