package settings

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

var (
	sshdLine    = lazy.Regexp(`^\s*([^\s=]+)(?:(?:\s*=\s*|\s+)(.*?))?\s*$`)
	sshdKeyword = lazy.Regexp(`^[A-Za-z][A-Za-z0-9]*$`)
	sshdMatch   = lazy.Regexp(`(?i)^\s*match(?:\s*=\s*|\s+)(\S.*)$`)

	sshdRepeats    = isAmong("acceptenv allowgroups allowusers denygroups denyusers hostcertificate hostkey include listenaddress port subsystem")
	sshdTakesWords = isAmong("acceptenv allowgroups allowusers denygroups denyusers")
	// sshdTakesLine has the keywords whose value is all the rest of the line, with any #.
	sshdTakesLine = isAmong("authorizedkeyscommand authorizedprincipalscommand forcecommand versionaddendum")
)

// sshdAliases maps older keywords to those that have taken their place.
var sshdAliases = map[string]string{
	"challengeresponseauthentication": "kbdinteractiveauthentication",
	"skeyauthentication":              "kbdinteractiveauthentication",
	"dsaauthentication":               "pubkeyauthentication",
	"hostbasedacceptedkeytypes":       "hostbasedacceptedalgorithms",
	"pubkeyacceptedkeytypes":          "pubkeyacceptedalgorithms",
	"keepalive":                       "tcpkeepalive",
}

func sshdDialect() dialect {
	d := plainDialect("sshd", parseSSHD)
	d.locate = locateSSHD
	d.foldSection = foldMatch
	d.foldName = strings.ToLower
	d.mean = meanSSHD
	d.spell = spellSSHD
	d.title = func(section string) string { return section }
	d.separator = " "
	d.yes = "yes"
	d.no = "no"
	d.firstWins = true
	d.usesSuggestions = true
	d.repeats = sshdRepeats
	d.spoils = addsToSSHD
	d.vet = vetSSHD
	d.removesSynonyms = true
	d.wordsOf = func(key string) wording {
		if key == "ciphers" || key == "macs" || strings.HasSuffix(key, "algorithms") {
			return wording{separator: ","}
		}
		return wording{separator: " ", startsEmpty: isAmong("acceptenv denygroups denyusers include")(key), onePerLine: sshdRepeats(key) && !sshdTakesWords(key)}
	}
	return d
}

func vetSSHD(d *draft, t target) (target, error) {
	if t.Words != nil && d.wordsOf(t.key).separator == "," {
		isRelative := func(value string) bool { return strings.IndexAny(value, "+-^") == 0 }
		if slices.ContainsFunc(slices.Concat(valuesOf(d.live(t)), t.Words.Add, t.Words.Remove), isRelative) {
			return t, errors.New("with +, - or ^ the list is relative to sshd's default, which words cannot see; give the whole value with set")
		}
	}
	if t.key != "subsystem" || t.isList || len(t.values) != 1 {
		return t, nil
	}
	// Subsystems go by their names, so one value leaves the others.
	declared := t.values[0]
	nameOf := func(value string) string { return strings.Join(sshdArguments(value + " ''")[:1], "") }
	t.values = nil
	t.isList = true
	for _, st := range d.own(t) {
		if nameOf(st.value) == nameOf(declared) {
			st.value = declared
		}
		t.values = append(t.values, st.value)
	}
	if !slices.Contains(t.values, declared) {
		t.values = append(t.values, declared)
	}
	return t, nil
}

// CheckMatchRemoval refuses to take a Match line away from the lines below it, which would then count for others.
func CheckMatchRemoval(all []string, goes func(string) bool) error {
	header := 0
	for i, text := range all {
		switch {
		case IsMatchLine(text) && goes(text):
			header = i + 1
		case IsMatchLine(text):
			header = 0
		case header > 0 && !goes(text) && !(line{text: text}).isBlank() && !(line{text: text}).isComment("#"):
			return fmt.Errorf(`without the Match on line %d, line %d would count for other connections; remove the whole block with file_setting`, header, i+1)
		}
	}
	return nil
}

// IsMatchLine reports whether a line of sshd's configuration opens a Match block.
func IsMatchLine(text string) bool { return sshdMatch().MatchString(text) }

// AboveMatch returns the index at which a line of sshd's configuration counts for every connection.
func AboveMatch(all []string) int {
	first := slices.IndexFunc(all, IsMatchLine)
	if first < 0 {
		return len(all)
	}
	above := strings.Join(all[:first], "\n") + "\n"
	if first == 0 {
		above = ""
	}
	return strings.Count(above[:startOfComments(above, len(above))], "\n")
}

// MakeLineWin moves a line that is outside any Match block up above whatever would override it.
func (f File) MakeLineWin(text, wanted string) (string, error) {
	body := strings.TrimPrefix(text, byteOrderMark)
	d, err := f.newDraft(sshdDialect(), body)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(d.all, func(st statement) bool {
		return st.role == assignment && strings.TrimRight(body[st.start:st.end], "\r\n") == wanted
	})
	if i < 0 || d.all[i].adds {
		return text, nil
	}
	own := d.all[i]
	t := target{Setting: Setting{Key: Key{own.name}, Value: own.value}, key: own.key, values: []string{own.value}}
	winner, loses := d.beats(t)
	switch {
	case !loses:
		return text, nil
	case winner.via == nil || winner.strong:
		return "", d.overrides([]target{t})[0]
	}
	d.insertLines(winner.via.start, wanted)
	err = d.remove(own)
	edited, renderErr := d.render()
	return strings.TrimSuffix(text, body) + edited, errors.Join(err, renderErr)
}

func parseSSHD(text string) (all []statement) {
	section := ""
	for _, l := range splitLines(text) {
		if l.isComment("#") {
			if section == "" && l.text[0] == '#' && strings.Count(strings.TrimSpace(l.text), " ") < 4 {
				all = l.suggest(all, section, " \t")
			}
			continue
		}
		match := sshdLine().FindStringSubmatchIndex(l.text)
		if match == nil {
			continue
		}
		if match[4] >= 0 && !sshdTakesLine(strings.ToLower(l.text[match[2]:match[3]])) {
			match[5] = match[4] + len(beforeSSHDComment(l.text[match[4]:match[5]]))
		}
		st := l.assignment(section, match)
		switch strings.ToLower(st.name) {
		case "match":
			section = "Match " + st.spelt
			st = l.heading(section)
		case "include":
			for _, pattern := range sshdArguments(st.spelt) {
				if !filepath.IsAbs(pattern) {
					pattern = "/etc/ssh/" + pattern
				}
				st.includes = append(st.includes, pattern)
			}
		}
		st.strong = section != "" && foldMatch(section) == ""
		all = append(all, st)
	}
	return all
}

func beforeSSHDComment(value string) string {
	for _, each := range splitWords(value, " ") {
		if each.text[0] == '#' {
			return strings.TrimRight(value[:each.at], " \t")
		}
	}
	return value
}

func sshdArguments(value string) (all []string) {
	for _, each := range splitWords(value, " ") {
		all = append(all, withoutQuotes(each.text))
	}
	return all
}

// foldMatch gives "Match all" the scope of the lines before any block. Its lines are strong, since
// those of a block that matches beat the others.
func foldMatch(section string) string {
	words := strings.FieldsFunc(section, func(c rune) bool { return strings.ContainsRune(" \t=\"", c) })
	for i := range words {
		if i == 0 || i%2 == 1 { // the others are names, whose case counts
			words[i] = strings.ToLower(words[i])
		}
	}
	if folded := strings.Join(words, " "); folded != "match all" {
		return folded
	}
	return ""
}

func locateSSHD(s Setting, _ []statement) (section, name string, err error) {
	name = s.Key.name()
	section = s.Key.parent().String()
	switch {
	case s.Value == nil && s.Words == nil && IsMatchLine(s.Key.String()) && (section == "" || !sshdKeyword().MatchString(name)):
		return "", s.Key.String(), nil // an address has dots
	case !sshdKeyword().MatchString(name) || strings.EqualFold(name, "match") || (section != "" && !IsMatchLine(section)):
		err = errors.New(`a key is one of sshd's keywords, or a block of them such as { "Match User ada" = { X11Forwarding = true } }`)
	}
	return section, name, err
}

func meanSSHD(scope, key, value string) (subject, meaning string) {
	if current, isOld := sshdAliases[key]; isOld {
		key = current
	}
	if sshdTakesLine(key) {
		return scope + "\n" + key, value
	}
	meaning = strings.Join(sshdArguments(value), "\n")
	switch lower := strings.ToLower(meaning); lower {
	case "yes", "no":
		meaning = lower
	case "without-password":
		meaning = "prohibit-password"
	}
	return scope + "\n" + key, meaning
}

// spellSSHD takes a value as sshd's arguments, with any quotes that they need.
func spellSSHD(value string, old statement) (string, error) {
	switch {
	case value == "":
		return "", errNeedsValue
	case sshdTakesLine(old.key):
	case beforeSSHDComment(value) != value:
		return "", errors.New("sshd would take the # for the start of a comment; put that argument in double quotes")
	case strings.Count(strings.ReplaceAll(value, `\"`, ""), `"`)%2 == 1:
		return "", errors.New("it has a quote that is not closed")
	}
	return spellPlainly(value, old)
}

// addsToSSHD reports whether another file's line lets in, or listens on, more than is declared.
func addsToSSHD(t target, other statement, _ bool) bool {
	declared := sshdArguments(strings.Join(t.values, " "))
	switch theirs := sshdArguments(other.value); t.key {
	case "include":
		return false
	case "subsystem": // only one of the same name clashes
		return len(theirs) > 0 && slices.ContainsFunc(t.values, func(value string) bool { return strings.HasPrefix(value, theirs[0]+" ") })
	default:
		return slices.ContainsFunc(theirs, func(argument string) bool { return !slices.Contains(declared, argument) })
	}
}
