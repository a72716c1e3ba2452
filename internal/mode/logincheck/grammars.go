package logincheck

import (
	"encoding/base64"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"trueup/internal/lang/lazy"
)

// grammarName names a kind of file that lets people in, or keeps them out. Its values are stored.
type grammarName string

const (
	keysGrammar        grammarName = "keys"
	revokedKeysGrammar grammarName = "revoked keys"
	namesGrammar       grammarName = "names"
	deniedNamesGrammar grammarName = "denied names"
	sshdGrammar        grammarName = "sshd"
	accessGrammar      grammarName = "access"
	sudoersGrammar     grammarName = "sudoers"
)

// rule is a line about some people, or about their keys or groups.
type rule struct {
	// terms are what it says of each of the names.
	terms string
	names []string
	// denies means that it takes something away from them. excludes means that it keeps out all whom no such rule names.
	denies, excludes bool
	// head and tail are the line's text around the names, which separator joins.
	head, separator, tail string
}

// grammar reads one kind of file.
type grammar struct {
	// parse returns nil for a line that is no rule, and so may concern everybody.
	parse func(line string) *rule
	// isAside reports whether a line concerns nobody by itself.
	isAside func(line string) bool
	// isList means that each line stands alone, so that those which a run has added can stay.
	isList bool
	// lastWins says that a later rule overrides an earlier one. continues says that a line may end in a backslash.
	lastWins, continues bool
}

func grammarOf(name grammarName) grammar {
	switch name {
	case keysGrammar:
		return grammar{parse: parseKey, isAside: isComment, isList: true}
	case revokedKeysGrammar:
		return grammar{parse: denying(parseKey), isAside: isComment, isList: true}
	case namesGrammar:
		return grammar{parse: parseName, isAside: isComment, isList: true}
	case deniedNamesGrammar:
		return grammar{parse: denying(parseName), isAside: isComment, isList: true}
	case sshdGrammar:
		return grammar{parse: parseSSHDRule, isAside: isComment}
	case accessGrammar:
		return grammar{parse: parseAccessRule, isAside: isComment}
	}
	return grammar{parse: parseSudoRule, isAside: isSudoAside, lastWins: true, continues: true}
}

// split returns the lines of a text, each with its end.
func (g grammar) split(text string) (lines []string) {
	isContinued := false
	for line := range strings.Lines(text) {
		if isContinued {
			lines[len(lines)-1] += line
		} else {
			lines = append(lines, line)
		}
		isContinued = g.continues && strings.HasSuffix(line, "\\\n")
	}
	return lines
}

func isComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

func denying(parse func(string) *rule) func(string) *rule {
	return func(line string) *rule {
		r := parse(line)
		if r != nil {
			r.denies = true
		}
		return r
	}
}

func parseKey(line string) *rule {
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return nil
	}
	return &rule{terms: strings.Join(options, ","), names: []string{base64.StdEncoding.EncodeToString(key.Marshal())}}
}

func parseName(line string) *rule {
	if isComment(line) {
		return nil
	}
	words := strings.Fields(line) // a principal may follow options
	return &rule{terms: strings.Join(words[:len(words)-1], " "), names: words[len(words)-1:]}
}

var sshdRule = lazy.Regexp(`(?i)^(\s*((allow|deny)(?:users|groups))[\s=]+)([^#\r\n]*?)(\s*(?:#.*)?\s*)$`)

// revokedTerms are those of a rule whose one name is a file of revoked keys.
const revokedTerms = "revokedkeys"

var revokedRule = lazy.Regexp(`(?i)^\s*RevokedKeys[\s=]+"?(/[^\s"]+)`)

func parseSSHDRule(line string) *rule {
	if m := revokedRule().FindStringSubmatch(line); m != nil {
		return &rule{terms: revokedTerms, names: m[1:], denies: true}
	}
	m := sshdRule().FindStringSubmatch(line)
	if m == nil {
		return nil
	}
	denies := strings.EqualFold(m[3], "deny")
	return &rule{terms: strings.ToLower(m[2]), names: strings.Fields(m[4]), denies: denies, excludes: !denies, head: m[1], separator: " ", tail: m[5]}
}

var accessRule = lazy.Regexp(`(?s)^(\s*([+-])\s*:\s*)([^:]*?)(\s*:(.*))$`)

func parseAccessRule(line string) *rule {
	m := accessRule().FindStringSubmatch(line)
	if m == nil || slices.Contains(strings.Fields(m[3]), "EXCEPT") {
		return nil
	}
	return &rule{terms: m[2] + squeezed(m[5]), names: strings.Fields(m[3]), denies: m[2] == "-", head: m[1], separator: " ", tail: m[4]}
}

const (
	sudoName  = `(?:"[^"]*"|#?[^\s,#=:"]+|%#\d+)`
	sudoNames = `(` + sudoName + `(?:\s*,\s*` + sudoName + `)*)`
	// aliasTerms starts the terms of a User_Alias, and its name follows.
	aliasTerms = "User_Alias "
)

var (
	sudoAlias    = lazy.Regexp(`^(\s*User_Alias\s+(\w+)\s*=\s*)` + sudoNames + `(\s*(?:#.*)?\s*)$`)
	sudoDefaults = lazy.Regexp(`(?s)^(\s*Defaults:\s*)` + sudoNames + `(\s.*)$`)
	sudoSpec     = lazy.Regexp(`(?s)^(\s*)` + sudoNames + `(\s.*=.*)$`)
	sudoKeyword  = lazy.Regexp(`^\s*(Defaults|\w+_Alias\s|[#@]include|#\D)`)
	sudoAside    = lazy.Regexp(`^\s*($|#($|\D)|(Cmn?d|Host|Runas)_Alias\s)`)
)

func isSudoAside(line string) bool {
	return sudoAside().MatchString(line) && !sudoInclude().MatchString(line)
}

func parseSudoRule(line string) *rule {
	line = strings.ReplaceAll(line, "\\\n", " ")
	made := func(head, names, tail, terms string) *rule {
		r := &rule{terms: terms, head: head, separator: ", ", tail: tail}
		for name := range strings.SplitSeq(names, ",") {
			r.names = append(r.names, strings.TrimSpace(name))
		}
		return r
	}
	if m := sudoAlias().FindStringSubmatch(line); m != nil {
		return made(m[1], m[3], m[4], aliasTerms+m[2])
	}
	if m := sudoDefaults().FindStringSubmatch(line); m != nil {
		return made(m[1], m[2], m[3], "Defaults"+squeezed(m[3]))
	}
	m := sudoSpec().FindStringSubmatch(line)
	if m == nil || sudoKeyword().MatchString(line) {
		return nil
	}
	r := made(m[1], m[2], m[3], squeezed(m[3]))
	r.denies = strings.Contains(r.terms, "!ALL")
	return r
}

func squeezed(text string) string { return strings.Join(strings.Fields(text), "") }
